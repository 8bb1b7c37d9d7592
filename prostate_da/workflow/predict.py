"""Maps for new exams from a saved model, with no training data at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prostate_da import __version__
from prostate_da.errors import Finding, raise_errors
from prostate_da.evaluation.candidates import Candidate, write_candidate_table
from prostate_da.exams.hashes import HashedRecord, hash_record
from prostate_da.exams.map_names import probability_path
from prostate_da.export.job_folder import claimed, record_failures
from prostate_da.export.nifti_maps import write_maps
from prostate_da.files import file_hash
from prostate_da.manifest.checks import quick_findings, study_sequences
from prostate_da.manifest.new_exams import other_b_values, other_scanners, without_unused_cells
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.model.drift import Drift, drift_findings, drift_of
from prostate_da.model.loading import load_model
from prostate_da.model.model import Model
from prostate_da.parallel import map_keeping_faults
from prostate_da.segmentation.blank_masks import copy_masks, fill_masks_keeping_faults
from prostate_da.store.plans import require_column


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
    """Map the manifest's exams, or those of one `scanner`. No label is read.

    Faulty exams are raised together, after all the outputs of the others are written.
    """
    fitted, out, rows = load_model(Path(model)), Path(out), read_manifest(manifest)
    sequences, origin = fitted.plan.sequences, fitted.origin
    chosen = rows.of_scanner(scanner) if scanner else rows.exams
    records = [without_unused_cells(record, sequences) for record in chosen]
    findings = [*rows.findings, *quick_findings(records)]
    findings += other_scanners(records, origin.target_scanners)
    hashed = _readable_exams(records, fitted, findings)
    job = {
        "command": "predict",
        "versions": {"prostate-da": __version__},
        "model": file_hash(Path(model)),
        "exams": [each.description() for each in hashed],
    }
    with claimed(out, job, overwrite=overwrite) as (output, record):
        task = partial(_map_exam, model=fitted, maps=output.staging / "maps")
        mapped, errors = map_keeping_faults(task, [each.record for each in hashed], "Writing maps")
        findings += errors + [finding for _, each in mapped for finding in each.findings]
        candidates = {row.case: each.candidates for row, each in mapped}
        record_failures(out, record, [r.case for r in records], list(candidates), findings)
        copy_masks([row for row, _ in mapped], output.staging / "masks")
        write_candidate_table(output.staging / "candidates.csv", candidates)
        drift = {row.case: each.drift for row, each in mapped}
        record["threshold"] = fitted.threshold
        record["source_simulated"] = origin.source_simulated
        record["trained_on"] = origin.source_scanners
        record["sequences"] = sequences
        record["drift"] = {case: vars(each) for case, each in drift.items()}
    b_values = [(row, each.b_value) for row, each in mapped]
    findings += other_b_values(b_values, origin.target_scanners, origin.target_b_values)
    findings += drift_findings(drift)
    raise_errors(findings, f"The other exams ({len(mapped)}) are complete in {out}.")
    return Prediction(
        {case: probability_path(out / "maps", case) for case in drift}, drift, findings
    )


def _readable_exams(
    records: list[ExamRecord], model: Model, findings: list[Finding]
) -> list[HashedRecord]:
    """The exams with no error among `findings`, nor in segmenting or hashing, which add more."""
    faulty = {finding.case for finding in findings if finding.severity == "error"}
    records = [record for record in records if record.case not in faulty]
    if "" in faulty or not records:
        raise_errors(findings)
    if not model.plan.sequences:
        require_column(records, "features", "the model was trained on features computed elsewhere")
    else:
        raise_errors(study_sequences(records, model.plan.sequences)[1])
    records, errors = fill_masks_keeping_faults(records)
    findings += errors
    hashing = partial(hash_record, sequences=model.plan.sequences)
    hashed, errors = map_keeping_faults(hashing, records, None)
    findings += errors
    return [each for _, each in hashed]


@dataclass(frozen=True)
class _Mapped:
    findings: list[Finding]
    candidates: Sequence[Candidate]
    drift: Drift
    b_value: float | None


def _map_exam(record: ExamRecord, model: Model, maps: Path) -> _Mapped:
    features = model.features_of(record)
    anatomy = features.anatomy
    probability = model.probability(features.table, features.names, anatomy)
    _, candidates = write_maps(maps, record.case, anatomy, probability)
    return _Mapped(
        [finding.located(case=record.case) for finding in features.findings],
        candidates,
        drift_of(features.profile, model.usual_profile),
        features.b_value,
    )
