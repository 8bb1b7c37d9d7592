"""All the exams in a folder or ZIP: known layouts first, then DICOM studies, then named files."""

from collections.abc import Collection
from pathlib import Path

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.dicom.archive import is_zip
from prostate_da.imaging.dicom.series import as_skipped
from prostate_da.imaging.dicom.tree import walk
from prostate_da.imaging.read import format_of
from prostate_da.manifest.reading import name_key
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.layouts import i2cvb, link_prostatex, picai, prostate158
from prostate_da.scanning.named_exams import named_exams, unused_images
from prostate_da.scanning.names import NamedFiles
from prostate_da.scanning.nnunet import nnunet
from prostate_da.scanning.studies import dicom_exams

_LAYOUTS = (picai, prostate158, i2cvb, nnunet)
_ARCHIVES = (".zip", ".tar", ".tar.gz", ".tgz", ".7z", ".rar")


def find_exams(
    folder: Path, findings: list[Finding], model_b_values: Collection[float] = ()
) -> list[FoundExam]:
    """`findings` gets all that needs a person, for the exams and for what was left out.

    A diffusion series of one of `model_b_values` is preferred to one of a higher b.
    """
    root = folder.resolve()
    if not (root.is_dir() or is_zip(root)):
        message = "this is not a folder or a ZIP"
        raise InputError(message, "Name the folder of the exams.", file=folder)
    files, _, unopened = walk(root)
    findings += map(as_skipped, unopened)
    findings += _unopened_archives(files)
    loose = files
    if is_zip(root):
        loose = []
        findings += _images_in_zip(root, files)
    exams = [exam for layout in _LAYOUTS for exam in layout(loose)]
    taken = {source.path for exam in exams for source in exam.sources.values()}
    named = NamedFiles([path for path in loose if path not in taken])
    exams += dicom_exams(root, files, named, taken, findings, model_b_values)
    exams += list(named_exams(root, named, exams, findings))
    if not exams:
        raise _nothing_found(folder, findings + unused_images(root, loose, named, [], set()))
    _make_cases_distinct(exams)
    link_prostatex(exams, files)
    for exam in exams:
        if "mask" not in exam.sources:
            message = "no gland mask was found, so the gland will be segmented automatically"
            exam.findings.append(Finding("note", message))
        findings += [finding.located(case=exam.case) for finding in exam.findings]
    if not taken:  # A public data set has thousands of images that are rightly left out.
        findings += unused_images(root, loose, named, exams, {each.file for each in findings})
    return exams


def _unopened_archives(files: list[Path]) -> list[Finding]:
    message, remedy = "archives are not opened", "If one holds exams, unpack it and scan again."
    archives = (path for path in files if path.name.lower().endswith(_ARCHIVES))
    return [Finding("warning", message, remedy, file=str(path)) for path in archives]


def _images_in_zip(root: Path, files: list[Path]) -> list[Finding]:
    if not (count := sum(format_of(path) != "dicom" for path in files)):
        return []
    message = f"only DICOM is read from a ZIP, so its other images or masks ({count}) are not used"
    return [Finding("warning", message, "To use them, unpack it.", file=str(root))]


def _nothing_found(folder: Path, findings: list[Finding]) -> InputError:
    error = InputError(
        "no exam was found; expected DICOM MR studies, files named like t2.nii.gz, or the layout "
        "of PI-CAI, Prostate158, I2CVB, nnU-Net or the Decathlon",
        "Unpack any archives, or write the manifest yourself: see data_manifest/README.md.",
        file=folder,
    )
    error.findings += findings
    return error


def _make_cases_distinct(exams: list[FoundExam]) -> None:
    used = {name_key(exam.case) for exam in exams}
    seen = set()
    for exam in exams:
        case, number = exam.case, 1
        if name_key(case) in seen:
            while name_key(exam.case) in used:
                number += 1
                exam.case = f"{case}_{number}"
            remedy = "Drop it if it is a copy; correct its patient cell if it is someone else's."
            exam.warn(f"another exam is named {case} too, so this one is numbered", remedy)
        seen.add(name_key(case))
        used.add(name_key(exam.case))
