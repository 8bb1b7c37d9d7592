"""All the exams under a folder: known layouts first, then DICOM studies, then named files."""

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from prostate_da.errors import Finding
from prostate_da.imaging.dicom.series import folder_files
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import name_key
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.layouts import LAYOUTS, name_scanner_from_file
from prostate_da.scanning.names import NamedFiles, choose_named
from prostate_da.scanning.studies import dicom_exams


def find_exams(root: Path, findings: list[Finding]) -> list[FoundExam]:
    """`findings` gets what concerns no exam that was found; each exam carries its own."""
    files = folder_files(Source(root))
    exams = [exam for layout in LAYOUTS for exam in layout(files)]
    taken = {source.path for exam in exams for source in exam.sources.values()}
    named = NamedFiles(path for path in files if path not in taken)
    exams += dicom_exams(root, files, named, taken, findings)
    exams += list(_named_exams(named, exams, findings))
    _make_cases_distinct(exams)
    return exams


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
