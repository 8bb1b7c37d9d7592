"""Read every exam of a manifest, and list all that is wrong with each."""

from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import get_args

from prostate_da.errors import Finding, Severity
from prostate_da.exams.checking import check_exam, collecting_errors
from prostate_da.files import require_folder, safe_name
from prostate_da.manifest.checks import (
    ExamFacts,
    cohort_findings,
    quick_findings,
    study_sequences,
    with_readable_files,
)
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.records import ExamRecord
from prostate_da.model.prior_inputs import inversion_findings
from prostate_da.outputs import staged_output
from prostate_da.parallel import map_exams
from prostate_da.segmentation.blank_masks import fill_masks_keeping_faults


@dataclass(frozen=True)
class Checked:
    """`findings` has the errors first. `sheets` are the contact sheets that were written."""

    exams: list[ExamRecord]
    findings: list[Finding]
    sheets: list[Path]

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == "error"]


def check(
    manifest: str | Path, sheets: str | Path | None = None, *, overwrite: bool = False
) -> Checked:
    """Problems with exams are returned, not raised. `sheets` is a folder for a PNG of each."""
    if sheets is not None:
        require_folder(Path(sheets), "--sheets")
    read = read_manifest(manifest)
    records = read.exams
    findings = read.findings + quick_findings(records) + study_sequences(records, None)[1]
    # A mask file that is missing is an error, and not a blank cell.
    blank = [with_readable_files(record) for record in records if record.mask is None]
    filled = _segmented(blank, findings)
    exams = [filled.get(record.case) or with_readable_files(record) for record in records]
    if sheets is None:
        results, written = map_exams(_check_exam, exams, "Checking exams"), []
    else:
        with staged_output(Path(sheets), "check", overwrite=overwrite) as output:
            work = partial(_check_exam, sheets=output.staging)
            results = map_exams(work, exams, "Checking exams")
        written = [output.placed(sheet) for _, _, sheet in results if sheet]
    findings += [finding for found, _, _ in results for finding in found]
    findings += cohort_findings(records, [facts for _, facts, _ in results])
    findings = sorted(dict.fromkeys(findings), key=lambda f: get_args(Severity).index(f.severity))
    return Checked(records, findings, written)


def _segmented(records: list[ExamRecord], findings: list[Finding]) -> dict[str, ExamRecord]:
    """By case, the exams for which a mask can be made."""
    filled: list[ExamRecord] = []
    with collecting_errors(findings):  # Without the segmenter's weights, all else is still checked.
        filled, errors = fill_masks_keeping_faults([r for r in records if "t2" in r.sequences])
        findings += errors
    return {record.case: record for record in filled}


def _check_exam(
    record: ExamRecord, sheets: Path | None = None
) -> tuple[list[Finding], ExamFacts, Path | None]:
    sheet = None
    findings: list[Finding] = []
    exam = check_exam(record, findings)
    if exam:  # Only a warning here, as a run turns back a whole scanner's images.
        inverted = inversion_findings(exam.profile, exam.anatomy.mask_mm3)
        findings += [replace(each, severity="warning") for each in inverted]
    if exam and record.features is not None:
        from prostate_da.exams.feature_files import read_feature_file

        with collecting_errors(findings):
            read_feature_file(record, (), findings)
    if exam and sheets is not None:
        from prostate_da.report.contact_sheet import write_contact_sheet

        sheet = sheets / f"{safe_name(record.case)}.png"
        title = f"{record.case} · {record.scanner}" + " · simulated" * record.simulated
        title += " · automatic mask" * record.segmented
        write_contact_sheet(sheet, title, exam.anatomy, exam.images, exam.lesions)
    findings = [finding.located(case=record.case) for finding in findings]
    return findings, exam.facts() if exam else ExamFacts(), sheet
