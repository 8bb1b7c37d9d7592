"""Maps for new exams from a saved model, with no training data at hand."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from prostate_da import __version__
from prostate_da.errors import Finding, raise_errors
from prostate_da.evaluation.candidates import Candidate, write_candidate_table
from prostate_da.exams.hashes import file_hash, hash_record
from prostate_da.exams.map_names import probability_path
from prostate_da.export.nifti_maps import write_maps
from prostate_da.features.extract import needs_zones
from prostate_da.manifest.checks import differing_b_values, quick_findings, study_sequences
from prostate_da.manifest.reading import read_manifest, scanner_key
from prostate_da.manifest.records import ExamRecord
from prostate_da.model.drift import Drift, drift_findings, drift_of
from prostate_da.model.file import load_model
from prostate_da.model.model import Model
from prostate_da.parallel import map_exams, map_naming_all_faults
from prostate_da.store.exam_features import compute_features
from prostate_da.store.plans import require_column
from prostate_da.workflow.folder import claimed


@dataclass(frozen=True)
class Prediction:
    """`maps` and `drift` are keyed by case."""

    maps: dict[str, Path]
    drift: dict[str, Drift]
    findings: list[Finding]


def predict(
    model: str | Path,
    manifest: str | Path,
    out: str | Path,
    *,
    scanner: str | None = None,
    overwrite: bool = False,
) -> Prediction:
    """Map the manifest's exams, or those of one `scanner`. No label is read."""
    fitted, out, rows = load_model(Path(model)), Path(out), read_manifest(manifest)
    chosen = rows.of_scanner(scanner) if scanner else rows.exams
    records = [_only_what_is_read(record, fitted) for record in chosen]
    findings = [*rows.findings, *_checked(records, fitted)]
    hashed = map_exams(partial(hash_record, sequences=fitted.plan.sequences), records, None)
    job = {
        "command": "predict",
        "versions": {"prostate-da": __version__},
        "model": file_hash(Path(model)),
        "exams": [each.description() for each in hashed],
    }
    with claimed(out, job, overwrite=overwrite) as record:
        task = partial(_map_exam, model=fitted, maps=out / "maps")
        mapped = map_naming_all_faults(task, records, "Writing maps")
        results = {each.case: result for each, result in zip(records, mapped, strict=True)}
        write_candidate_table(out / "candidates.csv", {c: r.candidates for c, r in results.items()})
        drift = {case: each.drift for case, each in results.items()}
        record["threshold"] = fitted.threshold
        record["source_simulated"] = fitted.origin.source_simulated
        record["sequences"] = fitted.plan.sequences
        record["drift"] = {case: vars(each) for case, each in drift.items()}
    findings += [finding for each in mapped for finding in each.findings]
    findings += _other_b_values(records, mapped, fitted) + drift_findings(drift)
    return Prediction(
        {case: probability_path(out / "maps", case) for case in results}, drift, findings
    )


def _only_what_is_read(record: ExamRecord, model: Model) -> ExamRecord:
    read = record.columns_read_for(model.plan.sequences)
    return replace(
        record,
        sequences={name: source for name, source in record.sequences.items() if name in read},
        features=None if model.plan.sequences else record.features,
        lesions=None,
        benign=False,
    )


def _checked(records: list[ExamRecord], model: Model) -> list[Finding]:
    findings = quick_findings(records)
    raise_errors(findings)
    if not model.plan.sequences:
        require_column(records, "features", "the model was trained on features computed elsewhere")
    else:
        raise_errors(study_sequences(records, model.plan.sequences)[1])
        if needs_zones(model.whole_plan.names):
            require_column(records, "zones", "the model uses the zone of each voxel")
    adapted = model.origin.target_scanners
    for scanner in dict.fromkeys(record.scanner for record in records):
        if scanner_key(scanner) not in map(scanner_key, adapted):
            message = f"the model was adapted to {', '.join(adapted)}, not to {scanner}"
            remedy = "Unless these are one scanner, adapt to it with `run`, or pick with --scanner."
            findings.append(Finding("warning", message, remedy))
    return findings


@dataclass(frozen=True)
class _Mapped:
    findings: list[Finding]
    candidates: Sequence[Candidate]
    drift: Drift
    b_value: float | None


def _other_b_values(
    records: list[ExamRecord], mapped: list[_Mapped], model: Model
) -> list[Finding]:
    adapted = model.origin.target_b_values
    found = [
        (record.case, record.scanner, each.b_value)
        for record, each in zip(records, mapped, strict=True)
        if each.b_value not in adapted
    ]
    target = ", ".join(model.origin.target_scanners)
    expected = [("the model", target, b_value) for b_value in adapted]
    return differing_b_values([*expected, *found]) if any(each[2] for each in found) else []


def _map_exam(record: ExamRecord, model: Model, maps: Path) -> _Mapped:
    (features,) = compute_features(record, [model.whole_plan])
    probability = model.probability(features.table, features.names, features.anatomy)
    _, candidates = write_maps(maps, record.case, features.anatomy, probability)
    return _Mapped(
        [finding.located(case=record.case) for finding in features.findings],
        candidates,
        drift_of(features.profile, model.usual_profile),
        features.b_value,
    )
