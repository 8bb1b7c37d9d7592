"""Write a manifest for a folder of DICOM studies, named image files or a public data set."""

from dataclasses import dataclass
from pathlib import Path

from prostate_da.errors import Finding
from prostate_da.manifest.checks import partly_labelled
from prostate_da.progress import progress
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.saving import require_csv_name, save_manifest
from prostate_da.scanning.tree import find_exams


@dataclass(frozen=True)
class Scan:
    """`findings` is all that needs a person, for the exams and for what was left out."""

    manifest: Path
    exams: list[FoundExam]
    findings: list[Finding]


def scan(folder: str | Path, out: str | Path, *, overwrite: bool = False) -> Scan:
    """Write the manifest `out`. One that has been edited is replaced only with `overwrite`."""
    require_csv_name(Path(out))
    findings: list[Finding] = []
    with progress("Reading headers"):
        exams = find_exams(Path(folder), findings)
    records = [exam.record() for exam in exams]
    findings += partly_labelled(records)
    save_manifest(Path(out), records, overwrite=overwrite)
    return Scan(Path(out), exams, findings)
