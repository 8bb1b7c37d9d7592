"""Exams from image files that are named for what they hold, and the files that are left over."""

import hashlib
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from prostate_da.errors import Finding, listed
from prostate_da.manifest.reading import name_key
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.names import MASK_COLUMNS, NamedFile, NamedFiles, choose_named, image_stem
from prostate_da.scanning.scanner import name_scanner_from_file

_OF_PATIENT = "(?:(?P<patient>.+?)[ _.-])??"
_VISIT = re.compile(rf"{_OF_PATIENT}(?:ses-.+|(?:visit|tp|v).?\d|baseline|follow.?up.?\d*)", re.I)
_DATE = re.compile(rf"{_OF_PATIENT}(?:19|20)\d\d[_.-]?[01]\d[_.-]?[0-3]\d(?:[_T]?\d{{6}})?")


def named_exams(
    root: Path, named: NamedFiles, earlier: list[FoundExam], findings: list[Finding]
) -> Iterator[FoundExam]:
    """An exam for each file named as a T2, unless it was converted from an earlier exam's."""
    cases, homes = {name_key(exam.case) for exam in earlier}, _dicom_homes(earlier)
    t2_files = _one_t2_an_exam(named)
    t2_folders = {file.folder for file in t2_files}
    counts = Counter(name_key(file.case) for file in t2_files)
    patients = Counter(_patient(file, root, _DATE) for file in t2_files)
    for t2 in t2_files:
        case = t2.case
        if t2.folder in homes and (not t2.owner or name_key(case) in cases):
            continue
        if name_key(case) in cases:
            message = "it gets no row, as it and its masks are taken for the exam of the same name"
            remedy = "If it is another exam, rename it and its masks, and scan again."
            findings.append(Finding("warning", message, remedy, file=str(t2.path)))
            continue
        exam = FoundExam("named files", case, _patient(t2, root, _VISIT) or case)
        if (dated := _patient(t2, root, _DATE)) and patients[dated] > 1:
            message = "other exams differ from it only by a date, and count as other patients"
            exam.warn(message, "If they are one patient's visits, give them one patient cell.")
        exam.choose("t2", t2.path)
        elsewhere = named.of_case(case) if counts[name_key(case)] == 1 else []
        # Among other exams' T2s, a file of the same name may only share its series number.
        elsewhere = [f for f in elsewhere if f.folder == t2.folder or f.folder not in t2_folders]
        choose_named(exam, named.in_folder(t2.folder, t2.owner) + elsewhere)
        name_scanner_from_file(exam, t2.path)
        yield exam


def unused_images(
    root: Path, files: Iterable[Path], named: NamedFiles, exams: list[FoundExam], told: set[str]
) -> list[Finding]:
    """A warning on the image files that are in no row, but for those `told` of already."""
    homes = _dicom_homes(exams)
    known = {source.path for exam in exams for source in exam.sources.values()}
    known |= {f.path for f in named.all if f.folder in homes and f.column not in MASK_COLUMNS}
    unused = [p for p in files if image_stem(p) and p not in known and str(p) not in told]
    if not unused:
        return []
    message = f"image files that are in no row ({len(unused):,})"
    remedy = "To use one, name it as docs/own-data.md shows, or put it in the manifest yourself."
    paths = listed(path.relative_to(root).as_posix() for path in unused)
    return [Finding("warning", message, remedy, file=paths)]


def _dicom_homes(exams: list[FoundExam]) -> set[Path]:
    """The folders in which an image file is a converted copy of a DICOM series."""
    t2_paths = (exam.sources["t2"].path for exam in exams if "t2" in exam.sources)
    homes = Counter(path.parent for path in t2_paths if path.is_dir())
    of_one_exam = (home for home, exams in homes.items() if exams == 1)
    return {*homes, *(home.parent for home in of_one_exam if home.name.lower() == "dicom")}


def _one_t2_an_exam(named: NamedFiles) -> list[NamedFile]:
    """Of `t2` and `t2_tse_tra` side by side, the plainer."""
    files = [file for file in named.all if file.column == "t2"]
    longest_first = sorted(files, key=lambda file: len(file.path.name), reverse=True)
    chosen = {(file.folder, file.owner): file for file in longest_first}
    return [file for file in files if chosen[file.folder, file.owner] is file]


def _patient(t2: NamedFile, root: Path, visit: re.Pattern) -> str | None:
    """Whose visit it is, if any: `sub-01` for `sub-01_ses-2_T2w`, a code for `p1/baseline/t2`."""
    if not (match := visit.fullmatch(t2.case)):
        return None
    above = t2.folder if t2.owner else t2.folder.parent
    if match["patient"] or root not in above.parents:
        return match["patient"]
    # That folder may bear the patient's name.
    return f"patient-{hashlib.sha256(os.fsencode(above.relative_to(root))).hexdigest()[:8]}"
