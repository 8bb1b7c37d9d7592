"""A folder or ZIP that is given in place of a manifest."""

from collections.abc import Collection
from pathlib import Path

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.dicom.archive import is_zip
from prostate_da.manifest.reading import Manifest
from prostate_da.progress import progress
from prostate_da.scanning.tree import find_exams

MANIFEST_NAME = "manifest.csv"


def holds_images(path: Path) -> bool:
    return path.is_dir() or is_zip(path)


def scan_for(
    out: Path, folder: Path, model_b_values: Collection[float]
) -> tuple[Manifest, dict[str, dict[str, str]]]:
    """The manifest to save in `out`, and by case and column why each series was chosen."""
    if out.resolve().is_relative_to(folder.resolve()):
        raise InputError(
            "--out lies in the folder of images, where its masks would later pass for inputs",
            "Choose a folder outside it.",
            file=out,
        )
    findings: list[Finding] = []
    with progress("Reading headers"):
        exams = find_exams(folder, findings, model_b_values)
    if (folder / MANIFEST_NAME).is_file():
        message = f"the folder's own {MANIFEST_NAME} is not read"
        findings.append(Finding("warning", message, "To use it, name it in place of the folder."))
    manifest = Manifest(folder, [exam.record() for exam in exams], findings)
    return manifest, {exam.case: exam.reasons for exam in exams}
