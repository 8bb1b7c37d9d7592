"""Which exams and which threshold an evaluation of saved maps uses, and what limits its result."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from prostate_da.errors import Finding, InputError, listed
from prostate_da.evaluation.exam_results import ExamResult
from prostate_da.evaluation.map_folder import MapFolder
from prostate_da.manifest.reading import name_key, scanner_key
from prostate_da.manifest.records import ExamRecord

DEFAULT_THRESHOLD = 0.5
DEFAULT_ORIGIN = "It is only a default; set another with --threshold."


def choose_threshold(given: float | None, run: dict[str, Any]) -> tuple[float, str]:
    """The threshold, and a sentence on where it is from."""
    if given is not None:
        if not math.isfinite(given):
            raise InputError(f"the threshold is {given}; expected a number", "Give one, as 0.3.")
        return given, "It was given by the user."
    if "threshold" in run:
        return run["threshold"], "It is that of the run that made the maps, chosen on its source."
    return DEFAULT_THRESHOLD, DEFAULT_ORIGIN


def mapped_exams(
    records: Sequence[ExamRecord], folders: Mapping[str, MapFolder], findings: list[Finding]
) -> list[ExamRecord]:
    """The exams with a map in every folder. A gap within a scanner may hide a tool's failures."""
    mapped = [r for r in records if all(r.case in folder.paths for folder in folders.values())]
    if not mapped:
        raise InputError(
            f"none of the {len(records)} exams ({listed(r.case for r in records)}) has a map in "
            + " and also in ".join(str(folder.path) for folder in folders.values()),
            "Check the folders, and --scanner if you gave it.",
        )
    scanners = {record.scanner for record in mapped}
    for name, folder in folders.items():
        for scanner in dict.fromkeys(record.scanner for record in records):
            cases = [record.case for record in records if record.scanner == scanner]
            if missing := [case for case in cases if case not in folder.paths]:
                message = (
                    f"the {name} lack {len(missing)} of the {len(cases)} exams of scanner "
                    f"{scanner}, so they are left out: {listed(missing)}"
                )
                findings.append(Finding("warning" if scanner in scanners else "note", message))
    return mapped


def without_training_scanners(
    records: Sequence[ExamRecord], folders: Mapping[str, MapFolder], findings: list[Finding]
) -> list[ExamRecord]:
    """`predict` also maps the exams that its model was trained on, which flatter every figure."""
    trained_on = {
        scanner_key(name)
        for folder in folders.values()
        for name in folder.run.get("trained_on", ())
    }
    suspect = [r for r in records if r.labelled and scanner_key(r.scanner) in trained_on]
    if not suspect:
        return list(records)
    message = (
        f"the model was trained on exams of {listed(dict.fromkeys(r.scanner for r in suspect))}"
    )
    if len(suspect) == sum(record.labelled for record in records):
        remedy = "If these exams were among them, they flatter every figure."
        findings.append(Finding("warning", message, remedy))
        return list(records)
    remedy = "If the model has not seen them, score them with --scanner."
    findings.append(
        Finding("warning", f"{message}, so its {len(suspect)} labelled exams are left out", remedy)
    )
    return [record for record in records if record not in suspect]


def without_trained_labels(
    records: Sequence[ExamRecord], folders: Mapping[str, MapFolder], findings: list[Finding]
) -> list[ExamRecord]:
    """A run maps the exams of `--also-train` too. Here as there, their patients get no figure."""
    cases = {name_key(case) for folder in folders.values() for case in folder.trained_cases}
    patients = {record.patient for record in records if name_key(record.case) in cases}
    if trained := [record.case for record in records if record.patient in patients]:
        message = f"the run trained on the patients of {listed(trained)}, who count in no figure"
        findings.append(Finding("note", message))
    return [
        replace(record, lesions=None, benign=False) if record.patient in patients else record
        for record in records
    ]


def pooled_scanners(records: Sequence[ExamRecord], run: dict[str, Any]) -> list[Finding]:
    scanners = dict.fromkeys(record.scanner for record in records if record.labelled)
    if len(scanners) < 2 or run.get("command") == "run":  # A run maps none of its source's exams.
        return []
    message = f"the figures pool the exams of several scanners: {listed(scanners)}"
    remedy = "Exams that the model was trained on flatter them; pick the others with --scanner."
    return [Finding("warning", message, remedy)]


def score_findings(exams: Sequence[ExamResult]) -> list[Finding]:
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
