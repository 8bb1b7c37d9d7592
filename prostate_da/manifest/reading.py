"""The manifest: a table with one row an exam. data_manifest/README.md is its reference."""

import os
import re
import unicodedata
from collections import Counter
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path

from prostate_da.delimited import Row
from prostate_da.errors import Finding, InputError, located, raise_errors
from prostate_da.files import safe_name
from prostate_da.imaging.source import Source
from prostate_da.manifest.records import BENIGN, FILE_COLUMNS, SEQUENCES, ExamRecord, is_sequence
from prostate_da.manifest.spreadsheet import column_name, names_all, read_sheet

COLUMNS = ("case", "patient", "scanner", *SEQUENCES, *FILE_COLUMNS, "simulated")
MAX_CASE_BYTES = 64 * 2  # Twice DICOM's longest PatientID.
# A file name has at most 255 bytes, of which the prefixes and endings of outputs take some.
_MAX_ESCAPED_CASE_BYTES = 190

_REQUIRED = ("case", "scanner")
_SYNONYMS = {
    **dict.fromkeys(("id", "exam", "study"), "case"),
    **dict.fromkeys(("subject", "pid"), "patient"),
    **dict.fromkeys(("site", "domain"), "scanner"),
    **dict.fromkeys(("t2w", "t2_weighted"), "t2"),
    **dict.fromkeys(("hbv", "high_b", "diffusion"), "dwi"),
    **dict.fromkeys(("gland", "prostate"), "mask"),
    **dict.fromkeys(("label", "tumor", "tumour", "cancer", "ground_truth", "gt"), "lesions"),
}
_PLACEHOLDERS = {"na", "n/a", "#n/a", "nan", "null", "-", "–", "—", BENIGN}
_YES_NO = dict.fromkeys(("yes", "y", "true", "1"), True) | dict.fromkeys(
    ("no", "n", "false", "0", ""), False
)
_PATIENT_ID = re.compile(r"(patient|pat|subject|participant)s?_?(id|no|nr|number)?|pid|mrn")
# Either kind would make one patient of several.
_UNKNOWN_PATIENT = re.compile(r"unknown|anon(ymi[sz]ed|ymous)?|tbd|n\.a\.?|<na>|#nv|[?.-]+")
_DAMAGED_PATIENT = re.compile(r'\d([.,]\d+)?[eE]\+\d+|#([A-Z/0]+[!?]|#+)|=[A-Z]+(\(.*|\d+)|["〃]')
_FIELD_STRENGTH = re.compile(r"(\d+(?:\.\d+)?)[\s-]*t(?:esla)?(?![a-z0-9])")


@dataclass(frozen=True)
class Manifest:
    path: Path
    exams: list[ExamRecord]
    findings: list[Finding]

    def of_scanner(self, name: str) -> list[ExamRecord]:
        """The exams of a scanner. Where none is named just `3T`, that means every `3T <model>`."""
        if not isinstance(name, str):
            raise InputError(f"the scanner is {name!r}; expected one name", "Give one, as '3T'.")
        exams = [exam for exam in self.exams if scanner_key(exam.scanner) == scanner_key(name)]
        exams = exams or self.of_field_strength(name)
        if not exams:
            counts = Counter(exam.scanner for exam in self.exams)
            present = ", ".join(f"{scanner!r} ({count})" for scanner, count in counts.items())
            raise InputError(
                f"no exam has the scanner {name!r}; the scanners, with their exams, are {present}",
                "Name one of those.",
                file=self.path,
            )
        return exams

    def of_field_strength(self, name: str) -> list[ExamRecord]:
        """The exams of `3T` and every `3T <model>`; none if `name` is not just a field strength."""
        wanted = scanner_key(name)
        if not _FIELD_STRENGTH.fullmatch(wanted):
            return []
        return [exam for exam in self.exams if wanted in _field_strengths(exam.scanner)]


def name_key(name: str) -> str:
    """Equal for names that some file system or reader would not tell apart."""
    return unicodedata.normalize("NFC", " ".join(name.split())).casefold()


def read_manifest(path: str | Path) -> Manifest:
    """Read a CSV or .xlsx manifest. One InputError lists all the rows that are at fault."""
    path = Path(path)
    if path.is_dir():
        raise InputError(
            "this is a folder; expected a manifest file",
            "Write one with `prostate-da scan FOLDER --out manifest.csv`.",
            file=path,
        )
    findings: list[Finding] = []
    with located(file=path):
        header, *rows = read_sheet(path, COLUMNS, _REQUIRED, findings)
        columns = _columns(header)
        # The header comes again where two manifests were joined.
        rows = [row for row in rows if row.cells != header.cells]
        if other := next((row for row in rows if names_all(row, _REQUIRED)), None):
            raise InputError(
                f"row {other.number} is a second header, and differs from row {header.number}",
                "Move the cells below it into the first header's columns, then delete it.",
            )
        if not rows:
            raise InputError("there is a header but no exam", "Add one row for each exam.")
        folder = path.absolute().parent
        findings += _ignored_columns(columns, rows, folder)
        exams = _exams(columns, rows, folder, findings)
        raise_errors(findings)
    findings = [finding.located(file=path) for finding in findings]
    return Manifest(path, _with_one_spelling(exams), findings)


def scanner_key(name: str) -> str:
    key = re.sub(r"(?<=\d),(?=\d)", ".", name_key(name))
    return _FIELD_STRENGTH.sub(lambda match: f"{float(match[1]):g}t", key)


def _field_strengths(scanner: str) -> list[str]:
    return [match[0] for match in _FIELD_STRENGTH.finditer(scanner_key(scanner))]


def _is_known(column: str) -> bool:
    return column in COLUMNS or is_sequence(column)


def _columns(header: Row) -> list[str]:
    columns = [column_name(cell) for cell in header.cells]
    for required in _REQUIRED:
        if required not in columns:
            near = [column for column in columns if _meant_column(column) == required]
            found = ", ".join(repr(cell[:40]) for cell in header.cells[:20])
            raise InputError(
                f"there is no column {required!r}; row {header.number} has {found}",
                f"Rename {near[0]!r} to {required!r}."
                if near
                else "Start the file with a header such as case,scanner,t2,adc,mask,lesions.",
            )
    for column, count in Counter(filter(_is_known, columns)).items():
        if count > 1:
            raise InputError(f"{count} columns are named {column!r}", "Keep one of them.")
    return columns


def _meant_column(column: str) -> str | None:
    if _PATIENT_ID.fullmatch(column):
        return "patient"
    stem = re.sub(r"(?<=.{2})_?(path|file|filename|dir|folder|id|name|map|mask|seg)s?$", "", column)
    names = {name: name for name in COLUMNS} | _SYNONYMS
    near = get_close_matches(stem, names, n=1, cutoff=0.75)
    return names[near[0]] if near else None


def _ignored_columns(columns: list[str], rows: list[Row], folder: Path) -> list[Finding]:
    findings, ignored = [], []
    for index, column in enumerate(columns):
        if not column or _is_known(column):
            continue
        meant = _meant_column(column)
        if meant is None or meant in columns:
            ignored.append(column)
            continue
        cells = [cell for row in rows for cell in row.cells[index : index + 1] if cell]
        names_files = meant not in ("patient", "simulated") and any(
            os.path.lexists(source_named(cell, folder).path) for cell in cells
        )
        # Ignored, it would let one patient's exams fall on both sides of a split.
        groups_exams = _PATIENT_ID.fullmatch(column) and len(set(cells)) < len(cells)
        remedy = f"Rename it to {meant!r} to have it read, or to 'not_used_{column}'."
        if meant == "patient" and "name" in column:
            remedy = "To group exams, add a column 'patient' with codes. Reports would show names."
        findings.append(
            Finding(
                "error" if names_files or groups_exams else "warning",
                f"the column {column!r} is unknown, and there is no column {meant!r}",
                remedy,
            )
        )
    if ignored:
        remedy = "A further image goes in a column named image_<name>."
        findings.append(Finding("note", f"columns not read: {', '.join(ignored)}", remedy))
    return findings


def _exams(
    columns: list[str], rows: list[Row], folder: Path, findings: list[Finding]
) -> list[ExamRecord]:
    exams = []
    first_rows: dict[str, int] = {}
    for row in rows:
        try:
            exam = _exam(_cells_by_column(columns, row), row.number, folder)
        except InputError as error:
            findings += error.findings
            continue
        if (first := first_rows.setdefault(name_key(exam.case), row.number)) != row.number:
            message = f"rows {first} and {row.number} have the same case, letter case aside"
            remedy = "Give each exam its own case; the patient column groups a patient's exams."
            findings.append(Finding("error", message, remedy, exam.case))
        if exam.case.startswith("#"):
            message = f"row {row.number} starts with # and is read as an exam, not as a comment"
            findings.append(Finding("warning", message, "Delete it to leave it out.", exam.case))
        exams.append(exam)
    return exams


def _cells_by_column(columns: list[str], row: Row) -> dict[str, str]:
    if any(row.cells[len(columns) :]):
        raise InputError(
            f"row {row.number} has {len(row.cells)} cells, but the header has {len(columns)}",
            'Put quotation marks around a cell that holds the separator, as in "1,5T".',
        )
    cells = dict(zip(columns, row.cells, strict=False))
    for column, cell in cells.items():
        if _is_known(column) and re.search(r"[\x00-\x1f]", cell):
            raise InputError(
                f"row {row.number} has a line break or control character in its {column} cell",
                "Remove it, or the stray quotation mark that joins two rows.",
            )
    return cells


def _exam(cells: dict[str, str], number: int, folder: Path) -> ExamRecord:
    case = cells.get("case", "")
    with located(case=case[:MAX_CASE_BYTES]):
        _check_cells(cells, number)
    filled = {c: cell for c, cell in cells.items() if cell and cell.casefold() not in _PLACEHOLDERS}
    sources = {
        column: source_named(cell, folder)
        for column, cell in filled.items()
        if is_sequence(column) or column in FILE_COLUMNS
    }
    patient = filled.get("patient", case)
    return ExamRecord(
        case=case,
        scanner=cells["scanner"],
        patient=case if _UNKNOWN_PATIENT.fullmatch(patient.casefold()) else patient,
        sequences={column: source for column, source in sources.items() if is_sequence(column)},
        mask=sources.get("mask"),
        zones=sources.get("zones"),
        lesions=sources.get("lesions"),
        benign=cells.get("lesions", "").casefold() == BENIGN,
        features=sources.get("features"),
        simulated=_YES_NO[cells.get("simulated", "").casefold()],
    )


def _check_cells(cells: dict[str, str], number: int) -> None:
    if blank := [column for column in _REQUIRED if not cells.get(column)]:
        raise InputError(
            f"row {number} has no {' and no '.join(blank)}",
            "Fill it in, or delete the row if it is not an exam.",
        )
    if len(cells["case"].encode()) > MAX_CASE_BYTES:
        raise InputError(
            f"row {number} has a case of over {MAX_CASE_BYTES} bytes, too long for a file name",
            "Shorten it.",
        )
    if (size := len(safe_name(cells["case"]).encode())) > _MAX_ESCAPED_CASE_BYTES:
        raise InputError(
            f"row {number} has a case too long for a file name: {size} bytes once characters such "
            f"as / : and % are escaped; expected at most {_MAX_ESCAPED_CASE_BYTES}",
            "Shorten it.",
        )
    if cells.get("lesions", "").casefold() in _PLACEHOLDERS - {BENIGN}:
        raise InputError(
            f"row {number} has lesions {cells['lesions']!r}, which may mean benign or unlabelled",
            f"Write {BENIGN} for an exam without cancer; leave the cell blank if that is unknown.",
        )
    if _DAMAGED_PATIENT.fullmatch(cells.get("patient", "")):
        raise InputError(
            f"row {number} has patient {cells['patient']!r}, which is a rounded number, a formula "
            "or a mark; expected the patient's own code",
            "Write it out, in a column that is formatted as text.",
        )
    if cells.get("simulated", "").casefold() not in _YES_NO:
        raise InputError(f"row {number} has simulated {cells['simulated']!r}", "Write yes or no.")


def source_named(cell: str, folder: Path) -> Source:
    """`#` starts a selector only where it is not part of a name on disk."""
    if cell.startswith('"') and cell.endswith('"'):  # As Windows' "Copy as path" gives it.
        cell = cell[1:-1]
    marks = [index for index, character in enumerate(cell) if character == "#"]
    for end in (len(cell), *reversed(marks)):
        if path := _existing_path(cell[:end], folder):
            return Source(path, cell[end + 1 :].strip())
    return Source(folder / cell.replace("\\", "/"))


def _existing_path(text: str, folder: Path) -> Path | None:
    """The path, also when typed on Windows or with accents composed as on another system."""
    slashed = os.path.expanduser(text.replace("\\", "/").rstrip())  # noqa: PTH111 (never raises)
    spellings = text, unicodedata.normalize("NFC", slashed), unicodedata.normalize("NFD", slashed)
    return next(filter(os.path.lexists, (folder / spelling for spelling in spellings)), None)


def _with_one_spelling(exams: list[ExamRecord]) -> list[ExamRecord]:
    """Scanners and patients keep their first spelling, so that later steps can compare with ==."""
    scanners: dict[str, str] = {}
    patients: dict[str, str] = {}
    return [
        replace(
            exam,
            scanner=scanners.setdefault(scanner_key(exam.scanner), exam.scanner),
            patient=patients.setdefault(_patient_key(exam.patient), exam.patient),
        )
        for exam in exams
    ]


def _patient_key(patient: str) -> str:
    """A spreadsheet drops a number's leading zeros, maybe in just one of two merged lists."""
    return patient.lstrip("0") if patient.isdecimal() else name_key(patient)
