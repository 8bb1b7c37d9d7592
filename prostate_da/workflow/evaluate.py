"""The ROC report for a folder of maps, ours or another tool's."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from prostate_da.errors import Finding, InputError, listed, located, raise_errors
from prostate_da.evaluation.exam_results import ExamResult, measure_exam
from prostate_da.evaluation.map_folder import MapFolder, read_map_folder
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.loading import load_anatomy, load_exam, load_lesions, load_on_grid
from prostate_da.files import require_folder
from prostate_da.imaging.source import Source
from prostate_da.manifest.checks import has_sequence, partly_labelled, quick_findings
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.parallel import map_naming_all_faults
from prostate_da.report.content import ReportContext
from prostate_da.report.exams import ReportedExam, draw_exam
from prostate_da.report.write import write_report
from prostate_da.store.feature_files import read_feature_file

DEFAULT_THRESHOLD = 0.5
_ROUNDING = 1e-5  # Scaled integers and interpolation can carry a probability just past 1.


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
) -> Evaluation:
    """Score the maps against the manifest's lesions, and write the report into `out`.

    The threshold and the lesion labels default to those of the run that made the maps.
    """
    _check_out(Path(out))
    study = read_manifest(manifest)
    cases = [record.case for record in study.exams]
    given = [maps] if compare is None else [maps, compare]
    folders = _by_name([read_map_folder(Path(folder), cases) for folder in given])
    run = next(iter(folders.values())).run
    threshold, threshold_origin = _threshold(threshold, run)
    lesion_labels = lesion_labels or run.get("settings", {}).get("lesion_labels", ())

    findings = [*study.findings, *(f for folder in folders.values() for f in folder.findings)]
    records = _mapped(study.of_scanner(scanner) if scanner else study.exams, folders, findings)
    findings += quick_findings([_only_what_is_read(record) for record in records])
    raise_errors(findings)
    findings += partly_labelled(records)
    if not scanner and run.get("command") != "run":  # A run maps none of its source's exams.
        findings += _pooled_scanners(records)

    with TemporaryDirectory(prefix="prostate-da-") as scratch:
        job = _Job(folders, run.get("sequences"), lesion_labels, threshold, Path(scratch))
        results = map_naming_all_faults(job.measure, records, "Reading maps")
        findings += [finding for _, found in results for finding in found]
        exams = [exam for exam, _ in results]
        findings += _score_findings([exam.result for exam in exams])
        context = ReportContext(
            target=", ".join(dict.fromkeys(record.scanner for record in records)),
            target_simulated=any(record.simulated for record in records),
            source_simulated=bool(run.get("source_simulated")),
            threshold_origin=threshold_origin,
            pipeline=_description(folders, lesion_labels),
            findings=findings,
        )
        return Evaluation(write_report(Path(out), exams, context), findings)


@dataclass(frozen=True)
class _Job:
    folders: dict[str, MapFolder]
    run_sequences: Sequence[str] | None  # Empty for a run on features computed elsewhere.
    lesion_labels: Sequence[int]
    threshold: float
    scratch: Path

    def measure(self, record: ExamRecord) -> tuple[ReportedExam, list[Finding]]:
        findings: list[Finding] = []
        with located(case=record.case):
            anatomy, scores = self._read_scores(record, findings)
            lesions = load_lesions(record, anatomy, findings, self.lesion_labels)
        result = measure_exam(
            record.case,
            record.patient,
            anatomy,
            scores,
            lesions,
            threshold=self.threshold,
            scratch=self.scratch,
        )
        drawn = draw_exam(result, anatomy, next(iter(scores.values())), lesions, self.scratch)
        return drawn, [finding.located(case=record.case) for finding in findings]

    def _read_scores(
        self, record: ExamRecord, findings: list[Finding]
    ) -> tuple[Anatomy, dict[str, np.ndarray]]:
        """The anatomy, with only the mask voxels that every map covers, and their scores."""
        anatomy = load_anatomy(record, findings)
        mask, maps = anatomy.mask, {}
        for name, folder in self.folders.items():
            maps[name], covered = _read_map(folder.paths[record.case], anatomy, findings)
            mask = mask & covered
        if self.run_sequences is not None and not next(iter(maps.values()))[mask].all():
            mask = mask & _scored_by_run(record, self.run_sequences, anatomy, findings)
        if not mask.any():
            raise InputError("its maps share no voxel of the mask", "Check their positions.")
        return replace(anatomy, mask=mask), {name: values[mask] for name, values in maps.items()}


def _scored_by_run(
    record: ExamRecord, sequences: Sequence[str], anatomy: Anatomy, findings: list[Finding]
) -> np.ndarray:
    """A run writes 0 where its inputs do not cover the gland, and does not score there."""
    if sequences and all(has_sequence(record, name) for name in sequences):
        exam = load_exam(record, sequences)
        findings += exam.findings
        return exam.anatomy.mask
    if record.features:
        return read_feature_file(record, (), findings)[0].mask
    message = "its map is 0 in part of the mask, which counts as a score of 0"
    findings.append(Finding("warning", message, "Give the manifest that the run read."))
    return anatomy.mask


def _read_map(
    path: Path, anatomy: Anatomy, findings: list[Finding]
) -> tuple[np.ndarray, np.ndarray]:
    found: list[Finding] = []
    values, covered = load_on_grid(Source(path), anatomy, found)
    findings += [replace(each, message=f"in its map, {each.message}") for each in found]
    if values.ndim > 3:
        raise InputError(
            f"the map has {values.shape[3]} values for each voxel; expected one",
            "Save only the channel of the cancer class.",
            file=path,
        )
    values[(values > 1) & (values < 1 + _ROUNDING)] = 1
    return values, covered


def _check_out(out: Path) -> None:
    require_folder(out)
    if (out / "run.json").exists():
        raise InputError(
            "this folder holds a run, whose report would be replaced",
            f"Choose another folder, such as --out {out / 'evaluation'}.",
            file=out,
        )


def _by_name(folders: list[MapFolder]) -> dict[str, MapFolder]:
    if len({folder.name for folder in folders}) == len(folders):
        return {folder.name: folder for folder in folders}
    first, second = folders
    return {first.name: first, f"{second.name} (compared)": second}


def _threshold(given: float | None, run: dict[str, Any]) -> tuple[float, str]:
    if given is not None:
        if not math.isfinite(given):
            raise InputError(f"the threshold is {given}; expected a number", "Give one, as 0.3.")
        return given, "It was given by the user."
    if "threshold" in run:
        return run["threshold"], "It is that of the run that made the maps, chosen on its source."
    return DEFAULT_THRESHOLD, "It is only a default; set another with --threshold."


def _mapped(
    records: Sequence[ExamRecord], folders: dict[str, MapFolder], findings: list[Finding]
) -> list[ExamRecord]:
    """The exams with a map in every folder. A gap within a scanner may hide a tool's failures."""
    mapped = [r for r in records if all(r.case in folder.paths for folder in folders.values())]
    if not mapped:
        raise InputError(
            f"none of the {len(records)} exams ({listed(r.case for r in records)}) has a map in "
            + " and also in ".join(folders),
            "Check the folders, and --scanner if you gave it.",
        )
    scanners = {record.scanner for record in mapped}
    for name, folder in folders.items():
        for scanner in dict.fromkeys(record.scanner for record in records):
            cases = [record.case for record in records if record.scanner == scanner]
            if missing := [case for case in cases if case not in folder.paths]:
                message = (
                    f"{name} has no map for {len(missing)} of the {len(cases)} exams of scanner "
                    f"{scanner}, so they are left out: {listed(missing)}"
                )
                findings.append(Finding("warning" if scanner in scanners else "note", message))
    return mapped


def _pooled_scanners(records: Sequence[ExamRecord]) -> list[Finding]:
    scanners = dict.fromkeys(record.scanner for record in records if record.labelled)
    if len(scanners) < 2:
        return []
    message = f"the figures pool the exams of several scanners: {listed(scanners)}"
    remedy = "Exams that the model was trained on flatter them; pick the others with --scanner."
    return [Finding("warning", message, remedy)]


def _only_what_is_read(record: ExamRecord) -> ExamRecord:
    t2 = {name: source for name, source in record.sequences.items() if name == "t2"}
    return replace(record, sequences=t2, features=None)


def _score_findings(exams: Sequence[ExamResult]) -> list[Finding]:
    findings = []
    if cases := [exam.case for exam in exams if not exam.is_probability]:
        message = (
            f"some scores lie outside 0 to 1 ({listed(cases)}), so they are not probabilities: "
            "calibration and lesion detection are not measured"
        )
        remedy = "A higher score must mean cancer. Give --threshold on the scores' own scale."
        findings.append(Finding("warning", message, remedy))
    if not any(exam.labelled for exam in exams):
        message = "no exam with a map has lesion labels, so the report only shows the maps"
        remedy = "Fill in the manifest's lesions column: a mask, or `none` for a benign exam."
        findings.append(Finding("warning", message, remedy))
    return findings


def _description(folders: dict[str, MapFolder], lesion_labels: Sequence[int]) -> list[str]:
    labels = ", ".join(map(str, lesion_labels)) or "all but 0"
    return [
        f"The maps are those of {' and '.join(folders)}, placed on each T2 by physical position, "
        "with linear interpolation where the grids differ.",
        f"Lesion labels that count as cancer: {labels}.",
    ]
