"""The rows of a CSV or Excel file as text, from its header on. No cell is read as a number."""

import re
from collections.abc import Collection, Iterable
from pathlib import Path

from prostate_da.delimited import Row, read_rows
from prostate_da.errors import Finding, InputError, listed
from prostate_da.files import spreadsheet_text
from prostate_da.manifest.workbook import SAVE_AS, Sheet, filled_sheets

MAX_FILE_MB = 50
MAX_ROWS = 100_000
MAX_TITLE_ROWS = 50
_OUTER_BLANKS = re.compile(r"^[\s\ufeff\u200b]+|(?<![\s\ufeff\u200b])[\s\ufeff\u200b]+$")


def column_name(heading: str) -> str:
    """`Image T1` and `image-t1` are both `image_t1`."""
    return re.sub(r"\W+", "_", heading.casefold()).strip("_")


def read_sheet(
    path: Path, known_columns: Collection[str], required: Collection[str], findings: list[Finding]
) -> list[Row]:
    """The header and the filled rows after it.

    The header is the first row to name all of `required`, else the one with most `known_columns`.
    """
    try:
        if (size_mb := path.stat().st_size / 1e6) > MAX_FILE_MB:
            raise InputError(f"the file has {size_mb:.0f} MB; the limit is {MAX_FILE_MB} MB")
        if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
            raise InputError(f"{path.suffix} workbooks are not read", SAVE_AS)
        if path.suffix.lower() in (".xlsx", ".xlsm"):
            rows = _manifest_sheet(path, known_columns, findings)
        else:
            rows = _filled(read_rows(path)[0])
    except OSError as error:
        raise InputError(f"cannot be read ({error.strerror})", "Check the path.") from error
    if not rows:
        raise InputError("the file is empty", "Write a header row, then one row an exam.")
    top = rows[:MAX_TITLE_ROWS]
    likeliest = max(top, key=lambda row: _known_count(row.cells, known_columns))
    header = next((row for row in top if names_all(row, required)), likeliest)
    return [row for row in rows if row.number >= header.number]


def names_all(row: Row, columns: Collection[str]) -> bool:
    return _known_count(row.cells, columns) == len(columns)


def _known_count(cells: list[str], known_columns: Collection[str]) -> int:
    return len({column_name(cell) for cell in cells}.intersection(known_columns))


def _filled(rows: Iterable[Row]) -> list[Row]:
    filled = []
    for number, cells in rows:
        if number > MAX_ROWS and any(cells):
            raise InputError(f"the file has over {MAX_ROWS:,} rows, which is the limit")
        if any(cleaned := [_cleaned(cell) for cell in cells]):
            filled.append(Row(number, cleaned))
    return filled


def _cleaned(cell: str) -> str:
    """Without outer blanks, or the apostrophe with which our own CSV files guard a formula."""
    cell = _OUTER_BLANKS.sub("", cell)
    return cell[1:] if spreadsheet_text(cell[1:]) == cell else cell


def _manifest_sheet(path: Path, columns: Collection[str], findings: list[Finding]) -> list[Row]:
    sheets = filled_sheets(path, _filled)
    manifests = [sheet for sheet in sheets if _most_named(sheet, columns) > 2]
    # Beside the manifest, a workbook may hold clinical data, or a hidden copy.
    manifests = [sheet for sheet in manifests if _most_named(sheet, ["t2"])] or manifests
    manifests = [sheet for sheet in manifests if sheet.is_visible] or manifests
    if len(manifests) > 1:
        titles = ", ".join(repr(sheet.title) for sheet in manifests)
        raise InputError(
            f"the sheets {titles} each hold a manifest; expected one", "Put all exams on one sheet."
        )
    if not sheets:
        return []
    _, rows, hidden, _ = (manifests or sheets)[0]
    if hidden:
        message = f"these rows are hidden or filtered out, but are read: {listed(map(str, hidden))}"
        findings.append(Finding("warning", message, "Delete a row to leave its exam out."))
    return rows


def _most_named(sheet: Sheet, columns: Collection[str]) -> int:
    return max(_known_count(row.cells, columns) for row in sheet.rows[:MAX_TITLE_ROWS])
