"""All the exams in a folder or ZIP: known layouts first, then DICOM studies, then named files."""

from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.dicom.archive import is_zip
from prostate_da.imaging.dicom.series import as_skipped
from prostate_da.imaging.dicom.tree import walk
from prostate_da.imaging.read import format_of
from prostate_da.manifest.reading import name_key
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.layouts import i2cvb, link_prostatex, picai, prostate158
from prostate_da.scanning.names import NamedFiles, choose_named
from prostate_da.scanning.nnunet import nnunet
from prostate_da.scanning.scanner import name_scanner_from_file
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
    named = NamedFiles(path for path in loose if path not in taken)
    exams += dicom_exams(root, files, named, taken, findings, model_b_values)
    exams += list(_named_exams(named, exams, findings))
    if not exams:
        raise _nothing_found(folder, findings)
    _make_cases_distinct(exams)
    link_prostatex(exams, files)
    for exam in exams:
        if "mask" not in exam.sources:
            message = "no gland mask was found, so the gland will be segmented automatically"
            exam.findings.append(Finding("note", message))
        findings += [finding.located(case=exam.case) for finding in exam.findings]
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


def _named_exams(
    named: NamedFiles, earlier: list[FoundExam], findings: list[Finding]
) -> Iterator[FoundExam]:
    """An exam for each file named as a T2, unless it was converted from an earlier exam's."""
    cases = {name_key(exam.case) for exam in earlier}
    t2_paths = (exam.sources["t2"].path for exam in earlier if "t2" in exam.sources)
    homes = {path.parent for path in t2_paths if path.is_dir()}
    t2_files = [file for file in named.all if file.column == "t2"]
    counts = Counter(name_key(file.owner or file.folder.name) for file in t2_files)
    for t2 in t2_files:
        case = t2.owner or t2.folder.name
        if t2.folder in homes and (not t2.owner or name_key(case) in cases):
            continue
        if name_key(case) in cases:
            message = "it gets no row, as it and its masks are taken for the exam of the same name"
            remedy = "If it is another exam, rename it and its masks, and scan again."
            findings.append(Finding("warning", message, remedy, file=str(t2.path)))
            continue
        exam = FoundExam("named files", case, case)
        exam.choose("t2", t2.path)
        elsewhere = named.of_case(case) if counts[name_key(case)] == 1 else []
        choose_named(exam, named.in_folder(t2.folder, t2.owner) + elsewhere)
        name_scanner_from_file(exam, t2.path)
        yield exam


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
