"""Read every exam of a manifest, and list all that is wrong with each."""

import hashlib
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path

import numpy as np

from prostate_da.errors import Finding, InputError, listed, located
from prostate_da.exams.exam import Anatomy, Exam
from prostate_da.exams.loading import load_anatomy, load_exam, load_lesions
from prostate_da.features.dce import analyse_dce
from prostate_da.files import require_folder, safe_name
from prostate_da.imaging.labels import read_labels
from prostate_da.imaging.read import read_3d, read_diffusion, read_dynamic
from prostate_da.imaging.volume import Grid
from prostate_da.manifest.checks import (
    differing_b_values,
    has_sequence,
    partly_labelled,
    quick_findings,
    repeated_exams,
    sources_of,
    study_sequences,
)
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.outputs import staged_output
from prostate_da.parallel import map_exams

_SEVERITIES = ("error", "warning", "note")


@dataclass(frozen=True)
class Checked:
    """`findings` has the errors first. `sheets` are the contact sheets that were written."""

    exams: list[ExamRecord]
    findings: list[Finding]
    sheets: list[Path]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


@dataclass
class _Outcome:
    findings: list[Finding] = field(default_factory=list)
    b_value: float | None = None
    t2_hash: str | None = None
    has_cancer: bool | None = None
    sheet: Path | None = None

    @contextmanager
    def noting_errors(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            self.findings += error.findings


def check(
    manifest: str | Path, sheets: str | Path | None = None, *, overwrite: bool = False
) -> Checked:
    """Problems with exams are returned, not raised. `sheets` is a folder for a PNG of each."""
    if sheets is not None:
        require_folder(Path(sheets), "--sheets")
    read = read_manifest(manifest)
    records = read.exams
    quick = quick_findings(records)
    missing = {(f.case, f.file) for f in quick if f.severity == "error"}
    readable = [_without(record, missing) for record in records]
    staged = (
        nullcontext()
        if sheets is None
        else staged_output(Path(sheets), "check", overwrite=overwrite)
    )
    with staged as output:
        work = partial(_check_exam, sheets=output.staging if output else None)
        outcomes = map_exams(work, readable, "Checking exams")
    written = [output.placed(each.sheet) for each in outcomes if output and each.sheet]
    findings = read.findings + quick + study_sequences(records, None)[1]
    for record, outcome in zip(records, outcomes, strict=True):
        findings += [finding.located(case=record.case) for finding in outcome.findings]
    b_values = [(r.case, r.scanner, o.b_value) for r, o in zip(records, outcomes, strict=True)]
    findings += differing_b_values(b_values) + _scanner_findings(records, outcomes)
    findings += repeated_exams(records, [outcome.t2_hash for outcome in outcomes])
    findings += partly_labelled(records)
    findings = sorted(dict.fromkeys(findings), key=lambda f: _SEVERITIES.index(f.severity))
    return Checked(records, findings, written)


def _without(record: ExamRecord, missing: set[tuple[str, str]]) -> ExamRecord:
    kept = {c: s for c, s in sources_of(record).items() if (record.case, str(s)) not in missing}
    return replace(
        record,
        sequences={name: kept[name] for name in record.sequences if name in kept},
        mask=kept.get("mask"),
        zones=kept.get("zones"),
        lesions=kept.get("lesions"),
        features=kept.get("features"),
    )


def _check_exam(record: ExamRecord, sheets: Path | None) -> _Outcome:
    outcome = _Outcome()
    anatomy = _anatomy(record, outcome)
    if anatomy is None:
        _read_each_file(record, outcome)
        return outcome
    outcome.t2_hash = hashlib.sha256(anatomy.t2.tobytes()).hexdigest()
    images = {"t2": anatomy.t2}
    for exam in _exams(replace(record, zones=None), outcome):
        outcome.findings += exam.findings
        outcome.b_value = exam.b_value or outcome.b_value
        images |= exam.images | _checked_dce(exam, record, outcome)
    if record.features is not None:
        from prostate_da.store.feature_files import read_feature_file

        with outcome.noting_errors():
            read_feature_file(record, (), outcome.findings)
    lesions = None
    with outcome.noting_errors():
        lesions = load_lesions(record, anatomy, outcome.findings)
    if lesions is not None:
        outcome.has_cancer = bool(lesions.any())
    if sheets is not None:
        from prostate_da.report.contact_sheet import write_contact_sheet

        outcome.sheet = sheets / f"{safe_name(record.case)}.png"
        title = f"{record.case} · {record.scanner}" + " · simulated" * record.simulated
        write_contact_sheet(outcome.sheet, title, anatomy, images, lesions)
    return outcome


def _anatomy(record: ExamRecord, outcome: _Outcome) -> Anatomy | None:
    if record.mask is not None and "t2" in record.sequences:
        for attempt in (record, replace(record, zones=None))[: 2 if record.zones else 1]:
            with outcome.noting_errors():
                return load_anatomy(attempt, outcome.findings)
    return None


def _exams(record: ExamRecord, outcome: _Outcome) -> list[Exam]:
    """The whole exam or, if that fails, each sequence alone, so that no fault hides another."""
    names = [n for n in dict.fromkeys(["adc", *record.sequences]) if has_sequence(record, n)]
    with outcome.noting_errors():
        return [load_exam(record, names)]
    exams = []
    for name in names:
        with outcome.noting_errors():
            exams.append(load_exam(record, [name]))
    return exams


def _read_each_file(record: ExamRecord, outcome: _Outcome) -> None:
    """Without a T2 and a mask nothing can be placed, but each file can still be read."""
    grid = Grid((1, 1, 1), np.eye(4))
    readers = {"dwi": read_diffusion, "dce": read_dynamic}
    for column, source in sources_of(record).items():
        with outcome.noting_errors(), located(case=record.case, file=source):
            if column == "t2":
                grid = read_3d(source, outcome.findings).grid
            elif column in readers:
                readers[column](source, outcome.findings)
            elif column in record.sequences:
                read_3d(source, outcome.findings, adc=column == "adc")
            elif column != "features":
                read_labels(source, grid, outcome.findings)


def _checked_dce(exam: Exam, record: ExamRecord, outcome: _Outcome) -> dict[str, np.ndarray]:
    """Test the curve. Gives the first time point, and the one at which the gland is brightest."""
    if exam.dce is None or exam.dce_times_s is None:
        return {}
    with outcome.noting_errors(), located(file=record.sequences["dce"]):
        analyse_dce(exam.dce, exam.dce_times_s, exam.anatomy.mask, outcome.findings, curves=False)
    peak = int(exam.dce[exam.anatomy.mask].mean(axis=0).argmax())
    return {f"dce at {exam.dce_times_s[i]:.0f} s": exam.dce[..., i] for i in (0, peak)}


def _scanner_findings(records: list[ExamRecord], outcomes: list[_Outcome]) -> list[Finding]:
    cancer_by_scanner, scanners_by_patient = defaultdict(set), defaultdict(set)
    for record, outcome in zip(records, outcomes, strict=True):
        is_unread = record.labelled and outcome.has_cancer is None
        cancer_by_scanner[record.scanner].add(is_unread or outcome.has_cancer)
        scanners_by_patient[record.patient].add(record.scanner)
    findings = [
        Finding("note", f"no exam of {scanner!r} has cancer labelled, so it can only be a target")
        for scanner, has_cancer in cancer_by_scanner.items()
        if not any(has_cancer)
    ]
    if shared := [patient for patient, names in scanners_by_patient.items() if len(names) > 1]:
        message = f"patients with exams on several scanners: {listed(shared)}"
        remedy = "A patient in both source and target flatters the AUC; keep each on one side."
        findings.append(Finding("warning", message, remedy))
    return findings
