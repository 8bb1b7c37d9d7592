"""The sheets of an Excel file, with each cell as the text that it shows."""

import io
import warnings
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from prostate_da.delimited import Row
from prostate_da.errors import InputError

SAVE_AS = "Save it as 'CSV UTF-8' or as .xlsx."


class Sheet(NamedTuple):
    title: str
    rows: list[Row]
    hidden_rows: list[int]
    is_visible: bool


def filled_sheets(path: Path, kept: Callable[[Iterable[Row]], list[Row]]) -> list[Sheet]:
    """`kept` takes a sheet's rows one by one, so that it can refuse one that is too long."""
    import openpyxl

    content = path.read_bytes()
    try:
        with warnings.catch_warnings(action="ignore"):  # They concern styles, which we do not read.
            shown = openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)
            sheets = [each for each in shown.worksheets if kept(_shown_rows(each))]
            typed = openpyxl.load_workbook(io.BytesIO(content))
            return [_sheet(each, typed[each.title], kept) for each in sheets]
    except InputError:
        raise
    except Exception as error:  # openpyxl passes on whatever zipfile or the XML parser raises.
        raise InputError(f"not a readable Excel workbook ({error})", SAVE_AS) from error


def _sheet(shown: Any, typed: Any, kept: Callable[[Iterable[Row]], list[Row]]) -> Sheet:
    rows = dict(kept(_shown_rows(shown, typed)))
    # A cell that is merged over several rows, such as a patient's, holds for each of them.
    for merged in typed.merged_cells.ranges:
        column = merged.min_col - 1
        if value := rows.get(merged.min_row, [])[column : column + 1]:
            for cells in filter(None, map(rows.get, range(merged.min_row, merged.max_row + 1))):
                cells += [""] * (column - len(cells))
                cells[column : column + 1] = value
    hidden = [number for number in rows if typed.row_dimensions[number].hidden]
    return Sheet(
        shown.title, [Row(*each) for each in rows.items()], hidden, typed.sheet_state == "visible"
    )


def _shown_rows(shown: Any, typed: Any = None) -> Iterator[Row]:
    shown.reset_dimensions()  # Some programs store a wrong size, which would cut rows off.
    for number, cells in enumerate(shown.rows, start=1):
        yield Row(number, [_cell_text(cell, typed) for cell in cells])


def _cell_text(cell: Any, typed: Any) -> str:
    if cell.value is None:
        is_stored = typed is not None and cell.data_type == "n" and hasattr(cell, "coordinate")
        never_calculated = is_stored and typed[cell.coordinate].data_type == "f"
        return str(typed[cell.coordinate].value) if never_calculated else ""
    if type(cell.value) is int and set(cell.number_format) == {"0"}:
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value)
