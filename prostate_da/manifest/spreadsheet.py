"""The rows of a CSV or Excel file as text, from its header on. No cell is read as a number."""

import io
import re
import warnings
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path
from typing import Any

from prostate_da.delimited import Row, read_rows
from prostate_da.errors import InputError
from prostate_da.files import spreadsheet_text

MAX_FILE_MB = 50
MAX_ROWS = 100_000
MAX_TITLE_ROWS = 50
_SAVE_AS = "Save it as 'CSV UTF-8' or as .xlsx."
_OUTER_BLANKS = re.compile(r"^[\s\ufeff\u200b]+|(?<![\s\ufeff\u200b])[\s\ufeff\u200b]+$")


def column_name(heading: str) -> str:
    """`Image T1` and `image-t1` are both `image_t1`."""
    return re.sub(r"\W+", "_", heading.casefold()).strip("_")


def read_sheet(path: Path, known_columns: Collection[str], required: Collection[str]) -> list[Row]:
    """The header and the filled rows after it.

    The header is the first row to name all of `required`, else the one with most `known_columns`.
    """
    try:
        if (size_mb := path.stat().st_size / 1e6) > MAX_FILE_MB:
            raise InputError(f"the file has {size_mb:.0f} MB; the limit is {MAX_FILE_MB} MB")
        if path.suffix.lower() in (".xls", ".xlsb", ".ods", ".numbers"):
            raise InputError(f"{path.suffix} workbooks are not read", _SAVE_AS)
        is_workbook = path.suffix.lower() in (".xlsx", ".xlsm")
        rows = _workbook_rows(path, known_columns) if is_workbook else _filled(read_rows(path)[0])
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


def _workbook_rows(path: Path, known_columns: Collection[str]) -> list[Row]:
    sheets = _sheets(path)
    tables = [
        title
        for title, rows in sheets.items()
        if any(_known_count(row.cells, known_columns) > 2 for row in rows[:MAX_TITLE_ROWS])
    ]
    if len(tables) > 1:
        raise InputError(
            f"the sheets {', '.join(map(repr, tables))} each hold a manifest; expected one",
            "Put all exams on one sheet.",
        )
    return sheets[tables[0]] if tables else next(filter(None, sheets.values()), [])


def _sheets(path: Path) -> dict[str, list[Row]]:
    import openpyxl

    content = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, which we do not read.
            shown, typed = (
                openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=data_only)
                for data_only in (True, False)
            )
            return {
                sheet.title: _filled(_sheet_rows(sheet, typed[sheet.title]))
                for sheet in shown.worksheets
            }
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile or the XML parser raises.
        raise InputError(f"not a readable Excel workbook ({error})", _SAVE_AS) from error


def _sheet_rows(shown: Any, typed: Any) -> Iterator[Row]:
    shown.reset_dimensions()  # Some programs store a wrong size, which would cut rows off.
    typed.reset_dimensions()
    for number, (cells, formulas) in enumerate(zip(shown.rows, typed.rows, strict=True), start=1):
        yield Row(number, list(map(_cell_text, cells, formulas, strict=True)))


def _cell_text(cell: Any, formula: Any) -> str:
    if cell.value is None:
        never_calculated = formula.data_type == "f" and cell.data_type == "n"
        return str(formula.value) if never_calculated else ""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value)
