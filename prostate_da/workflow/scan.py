"""Write a manifest for a folder of DICOM studies, named image files or a public data set."""

from dataclasses import dataclass
from pathlib import Path

from prostate_da.errors import Finding, InputError
from prostate_da.manifest.checks import GLAND_MASK_REMEDY, partly_labelled
from prostate_da.manifest.records import ExamRecord, is_sequence
from prostate_da.manifest.writing import write_manifest
from prostate_da.outputs import staged_file
from prostate_da.progress import progress
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.tree import find_exams


@dataclass(frozen=True)
class Scan:
    """`findings` is all that needs a person, for the exams and for what was left out."""

    manifest: Path
    exams: list[FoundExam]
    findings: list[Finding]


def scan(folder: str | Path, out: str | Path, *, overwrite: bool = False) -> Scan:
    """Write the manifest `out`. One that has been edited is replaced only with `overwrite`."""
    root, out = Path(folder).resolve(), Path(out)
    if not root.is_dir():
        raise InputError("this is not a folder", "Name the folder of the exams.", file=folder)
    if out.is_dir() or out.suffix.lower() != ".csv":
        raise InputError("expected the name of a CSV file", "Try --out manifest.csv.", file=out)
    findings: list[Finding] = []
    with progress("Reading headers"):
        exams = find_exams(root, findings)
    if not exams:
        raise _nothing_found(folder, findings)
    for exam in exams:
        if "mask" not in exam.sources:
            exam.warn("no gland mask was found", GLAND_MASK_REMEDY)
        findings += [finding.located(case=exam.case) for finding in exam.findings]
    records = [_record(exam) for exam in exams]
    findings += partly_labelled(records)
    try:
        with staged_file(out, "scan", overwrite=overwrite) as staged:
            write_manifest(staged, records, base=out.parent)
    except UnicodeEncodeError as error:
        raise InputError(
            f"a file or folder name is not UTF-8: {error.object.strip()!a}", "Rename it.", file=root
        ) from error
    return Scan(out, exams, findings)


def _nothing_found(folder: str | Path, findings: list[Finding]) -> InputError:
    error = InputError(
        "no exam was found; expected DICOM MR studies, files named like t2.nii.gz, or the layout "
        "of PI-CAI, Prostate158, I2CVB or nnU-Net",
        "Unpack any archives, or write the manifest yourself: see data_manifest/README.md.",
        file=folder,
    )
    error.findings += findings
    return error


def _record(exam: FoundExam) -> ExamRecord:
    sequences = {name: source for name, source in exam.sources.items() if is_sequence(name)}
    mask, zones, lesions = map(exam.sources.get, ("mask", "zones", "lesions"))
    return ExamRecord(
        exam.case, exam.scanner, exam.patient, sequences, mask, zones, lesions, exam.benign
    )
