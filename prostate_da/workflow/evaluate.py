"""The ROC report for a folder of maps, ours or another tool's."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from prostate_da.errors import Finding, located, raise_errors
from prostate_da.evaluation.candidate_terms import described
from prostate_da.evaluation.exam_results import measure_exam, search
from prostate_da.evaluation.map_folder import MapFolder, read_map_folder
from prostate_da.evaluation.map_reading import read_scores, with_t2_alone
from prostate_da.evaluation.scope import (
    DEFAULT_ORIGIN,
    choose_threshold,
    mapped_exams,
    pooled_scanners,
    score_findings,
    without_trained_labels,
    without_training_scanners,
)
from prostate_da.exams.loading import load_outlines
from prostate_da.exams.viewing import load_previews
from prostate_da.export.job_folder import require_no_job
from prostate_da.manifest.checks import partly_labelled, quick_findings
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.outputs import staged_output
from prostate_da.parallel import map_naming_all_faults
from prostate_da.report.content import ReportContext
from prostate_da.report.exams import ReportedExam, draw_exam
from prostate_da.report.write import report_names, write_report
from prostate_da.segmentation.blank_masks import fill_masks, with_masks_in

# Not the folders' names, which may hold a patient's: reports get passed on.
EVALUATED, COMPARED = "evaluated maps", "compared maps"


@dataclass(frozen=True)
class Evaluation:
    """`metrics` is the content of metrics.json, or None if no exam is labelled."""

    metrics: dict[str, Any] | None
    findings: list[Finding]


def evaluate(
    maps: str | Path,
    manifest: str | Path,
    out: str | Path,
    *,
    compare: str | Path | None = None,
    threshold: float | None = None,
    scanner: str | None = None,
    lesion_labels: Sequence[int] = (),
    overwrite: bool = False,
) -> Evaluation:
    """Score the maps against the manifest's lesions, and write the report into `out`.

    The threshold and the lesion labels default to those of the run that made the maps.
    """
    require_no_job(Path(out))
    study = read_manifest(manifest)
    cases = [record.case for record in study.exams]
    folders = {EVALUATED: read_map_folder(Path(maps), cases)}
    if compare is not None:
        folders[COMPARED] = read_map_folder(Path(compare), cases)
    run = folders[EVALUATED].run
    threshold, threshold_origin = choose_threshold(threshold, run)
    lesion_labels = list(map(int, lesion_labels)) or folders[EVALUATED].lesion_labels

    findings = [*study.findings, *(f for folder in folders.values() for f in folder.findings)]
    records = mapped_exams(study.of_scanner(scanner) if scanner else study.exams, folders, findings)
    records = without_training_scanners(records, folders, findings)
    findings += quick_findings([with_t2_alone(record) for record in records])
    raise_errors(findings)
    records = fill_masks(with_masks_in(folders[EVALUATED].masks, records))
    findings += partly_labelled(records) + ([] if scanner else pooled_scanners(records, run))
    records = without_trained_labels(records, folders, findings)

    with (
        staged_output(Path(out), "evaluate", overwrite=overwrite) as output,
        TemporaryDirectory(dir=output.staging) as scratch,
    ):
        output.reserve(report_names(of_run=False))
        job = _Job(folders, lesion_labels, threshold, Path(scratch))
        results = map_naming_all_faults(job.measure, records, "Reading maps")
        exams = [exam for exam, _ in results]
        findings += [finding for _, found in results for finding in found]
        findings += score_findings([exam.result for exam in exams])
        context = ReportContext(
            target=", ".join(dict.fromkeys(record.scanner for record in records)),
            target_simulated=any(record.simulated for record in records),
            source_simulated=bool(run.get("source_simulated")),
            threshold_origin=threshold_origin,
            threshold_is_default=threshold_origin == DEFAULT_ORIGIN,
            pipeline=_description(lesion_labels),
            findings=findings,
            zone_names=folders[EVALUATED].zone_names,
        )
        metrics = write_report(output.staging, exams, context)
    return Evaluation(metrics, findings)


@dataclass(frozen=True)
class _Job:
    folders: dict[str, MapFolder]
    lesion_labels: Sequence[int]
    threshold: float
    scratch: Path

    def measure(self, record: ExamRecord) -> tuple[ReportedExam, list[Finding]]:
        findings: list[Finding] = []
        with located(case=record.case):
            anatomy, scores = read_scores(record, self.folders, findings)
            outlines = load_outlines(record, anatomy, findings, self.lesion_labels)
        exam = record.case, record.patient, anatomy, scores, outlines
        found = search(anatomy, scores[EVALUATED])
        found = found and described(found, anatomy, self.folders[EVALUATED].zone_names)
        result = measure_exam(*exam, threshold=self.threshold, scratch=self.scratch, found=found)
        lesions = None if outlines is None else outlines.painted(anatomy.grid.shape)
        shown = anatomy, scores[EVALUATED], lesions, self.scratch
        previews = load_previews(record, findings, register=self.folders[EVALUATED].undid_motion)
        drawn = draw_exam(result, *shown, detections=found[0] if found else None, previews=previews)
        return drawn, [finding.located(case=record.case) for finding in findings]


def _description(lesion_labels: Sequence[int]) -> list[str]:
    return [
        "The maps were placed on each T2 by physical position, with linear interpolation where the "
        "grids differ.",
        f"Lesion labels that count as cancer: {', '.join(map(str, lesion_labels)) or 'all but 0'}.",
    ]
