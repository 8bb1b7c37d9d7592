"""Maps for new exams from a saved model, with no training data at hand."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from prostate_da import __version__
from prostate_da.errors import Finding, raise_errors
from prostate_da.evaluation.candidates import Candidate, write_candidate_table
from prostate_da.evaluation.exam_results import measure_exam
from prostate_da.exams.hashes import HashedRecord, hash_record
from prostate_da.exams.map_names import probability_path
from prostate_da.export.caveats import notice
from prostate_da.export.dicom import Exported, require_outside_series
from prostate_da.export.job_folder import claimed, exported_names, model_facts, record_failures
from prostate_da.export.nifti_maps import write_maps
from prostate_da.files import file_hash
from prostate_da.manifest.checks import quick_findings
from prostate_da.manifest.new_exams import (
    lacking_sequences,
    other_b_values,
    other_scanners,
    without_unused_cells,
)
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord, sources_of
from prostate_da.model.drift import Drift, drift_findings, drift_of
from prostate_da.model.loading import load_model
from prostate_da.model.model import Model
from prostate_da.parallel import map_keeping_faults
from prostate_da.progress import progress
from prostate_da.report.exams import ReportedExam, draw_exam
from prostate_da.report.of_prediction import calibration_findings, report_context
from prostate_da.report.summary import grouped_findings
from prostate_da.report.write import write_report
from prostate_da.scanning.on_the_fly import MANIFEST_NAME, holds_images, scan_for
from prostate_da.scanning.saving import save_manifest
from prostate_da.segmentation.blank_masks import copy_masks, fill_masks_keeping_faults
from prostate_da.store.plans import require_column
from prostate_da.workflow.export import export_job


@dataclass(frozen=True)
class Prediction:
    """The dicts are keyed by case. `chosen` tells, by column, the series picked from a folder.

    `notice` says what the maps are for, and what is to be known of their model.
    """

    maps: dict[str, Path]
    drift: dict[str, Drift]
    findings: list[Finding]
    candidates: dict[str, Sequence[Candidate]]
    chosen: dict[str, dict[str, str]]
    dicom: list[Path]
    threshold: float
    notice: str


def predict(
    model: str | Path,
    manifest: str | Path,
    out: str | Path,
    *,
    scanner: str | None = None,
    dicom: bool = False,
    overwrite: bool = False,
) -> Prediction:
    """Map and report on the exams of a manifest, a folder or a ZIP, or those of one `scanner`.

    No label is read. `dicom` also exports each map that can be. Faulty exams are raised together,
    after all the outputs of the others are written.
    """
    fitted, out, given = load_model(Path(model)), Path(out), Path(manifest)
    if holds_images(given):
        rows, chosen = scan_for(out, given, fitted.origin.target_b_values)
    else:
        rows, chosen = read_manifest(given), {}
    exams = rows.of_scanner(scanner) if scanner else rows.exams
    if dicom:
        require_outside_series(out / "dicom", exams)
    records = [without_unused_cells(record, fitted.plan.sequences) for record in exams]
    findings = [*rows.findings, *quick_findings(records), *calibration_findings(fitted)]
    findings += other_scanners(records, fitted.origin.target_scanners)
    hashed = _readable_exams(records, fitted, findings)
    job = {
        "command": "predict",
        "versions": {"prostate-da": __version__},
        "model": file_hash(Path(model)),
        "exams": [each.description() for each in hashed],
    }
    cases = [record.case for record in records]
    names = ["report.html", *exported_names(cases) * dicom]
    with (
        claimed(out, job, names, rows.exams, overwrite=overwrite) as (output, record),
        TemporaryDirectory(dir=output.staging) as scratch,
    ):
        if holds_images(given):  # At once, so that a choice that fails can be corrected in it.
            save_manifest(out / MANIFEST_NAME, rows.exams, overwrite=overwrite)
        task = partial(_map_exam, model=fitted, maps=output.staging / "maps", scratch=Path(scratch))
        mapped, errors = map_keeping_faults(task, [each.record for each in hashed], "Writing maps")
        findings += errors + _findings_of(mapped, fitted)
        done = [row for row, _ in mapped]
        record_failures(out, record, cases, [row.case for row in done], findings)
        copy_masks(done, output)
        candidates = {row.case: each.reported.result.candidates for row, each in mapped}
        write_candidate_table(output.staging / "candidates.csv", candidates)

        drift = {row.case: each.drift for row, each in mapped}
        record |= model_facts(fitted) | {
            "trained_on": fitted.origin.source_scanners,
            "drift": {case: vars(each) for case, each in drift.items()},
            "findings": grouped_findings(findings + drift_findings(drift)),
        }
        exported = export_job(done, output.staging, record) if dicom else Exported()
        findings += exported.findings
        record["findings"] += grouped_findings(exported.findings)
        with progress("Writing the report"):
            context = report_context(fitted, done, drift, findings)
            write_report(output.staging, [each.reported for _, each in mapped], context)
    findings += drift_findings(drift)
    raise_errors(findings, f"The other exams ({len(done)}) are complete in {out}. {notice(record)}")
    return Prediction(
        maps={case: probability_path(out / "maps", case) for case in drift},
        drift=drift,
        findings=findings,
        candidates=dict(candidates),
        chosen={
            row.case: {c: why for c, why in chosen[row.case].items() if c in sources_of(row)}
            for row in done
            if chosen
        },
        dicom=[output.placed(path) for path in exported.paths],
        threshold=fitted.threshold,
        notice=notice(record),
    )


def _readable_exams(
    records: list[ExamRecord], model: Model, findings: list[Finding]
) -> list[HashedRecord]:
    """The exams with no error among `findings`, nor in segmenting or hashing, which add more."""
    faulty = {finding.case for finding in findings if finding.severity == "error"}
    records = [record for record in records if record.case not in faulty]
    if "" in faulty:
        raise_errors(findings)
    if not model.plan.sequences:
        require_column(records, "features", "the model was trained on features computed elsewhere")
    lacking = [
        error for record in records for error in lacking_sequences(record, model.plan.sequences)
    ]
    faulty = {error.case for error in lacking}
    records, errors = fill_masks_keeping_faults([r for r in records if r.case not in faulty])
    findings += lacking + errors
    hashing = partial(hash_record, sequences=model.plan.sequences)
    hashed, errors = map_keeping_faults(hashing, records, None)
    findings += errors
    return [each for _, each in hashed]


@dataclass(frozen=True)
class _Mapped:
    findings: list[Finding]
    reported: ReportedExam
    drift: Drift
    b_value: float | None


def _map_exam(record: ExamRecord, model: Model, maps: Path, scratch: Path) -> _Mapped:
    features = model.features_of(record)
    anatomy = features.anatomy
    probability = model.probability(features.table, features.names, anatomy)
    found = write_maps(maps, record.case, anatomy, probability)
    exam = record.case, record.patient, anatomy, {"saved model": probability}, None
    result = measure_exam(*exam, threshold=model.threshold, scratch=scratch, found=found)
    shown = result, anatomy, probability, None, scratch
    return _Mapped(
        [finding.located(case=record.case) for finding in features.findings],
        draw_exam(*shown, detections=found[0], previews=features.previews),
        drift_of(features.profile, model.usual_profile),
        features.b_value,
    )


def _findings_of(mapped: Sequence[tuple[ExamRecord, _Mapped]], model: Model) -> list[Finding]:
    b_values, origin = [(row, each.b_value) for row, each in mapped], model.origin
    own = [finding for _, each in mapped for finding in each.findings]
    return own + other_b_values(b_values, origin.target_scanners, origin.target_b_values)
