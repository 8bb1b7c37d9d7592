"""A table saved as text: where its header is, and how its numbers are written."""

import re
from collections import Counter
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pyarrow.csv

from prostate_da.delimited import DELIMITERS, HEAD_LINES, Row, read_rows
from prostate_da.errors import InputError
from prostate_da.tables.columns import IDENTIFIER_COLUMNS, POSITIONS, is_feature, with_clean_names

_NUMBER = r"[+-]?(?:\d+\.?|\d*[.,]\d+)(?:[eE][+-]?\d+)?"
_MAYBE_THOUSANDS = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_SUMMARY = re.compile(r"((grand )?totals?|sum|summe|mean|average)( \(.*\))?")
_MOST_SUMMARY_ROWS = 8  # Those of pandas' `describe`.
_MISSING = pyarrow.csv.ConvertOptions().null_values


def read_csv(path: Path) -> pd.DataFrame:
    head, delimiter = read_rows(path, HEAD_LINES)
    header = _header(head, delimiter)
    identifiers = [name for name in header.cells if name.strip().lower() in IDENTIFIER_COLUMNS]
    table = _parsed(path, header, delimiter, as_text=identifiers)
    _check_no_summary_row(table)
    with_commas = [name for name, cells in _number_cells(table).items() if _with(cells, ",").any()]
    if not with_commas and delimiter != ";":
        return table
    # Once parsed, 1.000 cannot be told from 1, so the marks are judged on the text.
    numbers = _number_cells(_parsed(path, header, delimiter, as_text=header.cells))
    _check_marks_are_decimal(numbers, delimiter)
    for name in with_commas:
        table[name] = numbers[name].str.replace(",", ".").astype(float)
    return table


def _header(head: list[Row], delimiter: str) -> Row:
    """The fullest row above the numbers. Titles fill fewer cells, and units come after it."""
    rows = [row for row in head if _filled(row)]
    if not rows:
        raise InputError("The file is empty", "Give a header row, then one row a sample.")
    numbers = [_number_positions(row) for row in rows]
    if _counts_columns(rows[0]):
        numbers[0] = set()
    counts = Counter(at for positions in numbers for at in positions)
    numeric = {at for at, count in counts.items() if 2 * count > max(counts.values())}
    width = max(map(_filled, rows))
    is_sample = [
        2 * len(positions & numeric) > len(numeric) and 2 * _filled(row) > width
        for row, positions in zip(rows, numbers, strict=True)
    ]
    above = rows[: is_sample.index(True)] if any(is_sample) else rows
    most = max(map(_filled, above), default=0)
    if 2 * most < width:
        first = rows[len(above)]
        raise InputError(
            f"Line {first.number}, the first full row, holds numbers "
            f"({delimiter.join(first.cells)[:40]}); expected column names",
            "Put a row above the numbers that names every column.",
        )
    fullest = [row for row in above if _filled(row) == most]
    return fullest[0] if most == width else fullest[-1]


def _filled(row: Row) -> int:
    return sum(cell.strip() not in _MISSING for cell in row.cells)


def _number_positions(row: Row) -> set[int]:
    return {at for at, cell in enumerate(row.cells) if re.fullmatch(_NUMBER, cell.strip())}


def _counts_columns(row: Row) -> bool:
    """pandas names the columns of an array 0, 1, 2 and so on."""
    numbers = [row.cells[at].strip() for at in sorted(_number_positions(row))]
    return numbers == [str(at) for at in range(len(numbers))]


def _parsed(path: Path, header: Row, delimiter: str, as_text: list[str]) -> pd.DataFrame:
    header_lines = 1 + sum(cell.count("\n") for cell in header.cells)
    columns = pyarrow.csv.read_csv(
        path,
        pyarrow.csv.ReadOptions(
            skip_rows=header.number - 1 + header_lines, column_names=header.cells
        ),
        pyarrow.csv.ParseOptions(delimiter=delimiter, invalid_row_handler=_skip_if_blank),
        pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(as_text, pa.string())),
    )
    return _without_blanks(with_clean_names(columns.to_pandas()))


def _skip_if_blank(row: pyarrow.csv.InvalidRow) -> str:
    return "error" if row.text.strip(DELIMITERS + " ") else "skip"


def _without_blanks(table: pd.DataFrame) -> pd.DataFrame:
    """Without the empty rows, and unnamed empty columns, that spreadsheets leave."""
    blank = table.isna()
    for name in _text_columns(table):
        blank[name] |= table[name].str.strip() == ""
    unused = table.columns[blank.all() & table.columns.str.startswith("Unnamed: ")]
    return table[~blank.all(axis="columns")].drop(columns=unused).reset_index(drop=True)


def _check_no_summary_row(table: pd.DataFrame) -> None:
    for position, name in enumerate(_text_columns(table)):
        # Further from the end, such a word in a later column is as likely a sample's own value.
        ends = [table[name].head(1), table[name].tail(_MOST_SUMMARY_ROWS)]
        for cell in (table[name].tail(3) if position else pd.concat(ends)).dropna():
            if _SUMMARY.fullmatch(cell.strip(" :").lower()) and (table[name] == cell).sum() == 1:
                raise InputError(
                    f"A row is marked {cell!r}; expected only samples",
                    "Delete the rows that summarise the others.",
                )


def _text_columns(table: pd.DataFrame) -> list[str]:
    return [name for name in table if pd.api.types.is_string_dtype(table[name])]


def _number_cells(table: pd.DataFrame) -> dict[str, pd.Series]:
    """The features and positions that are text, yet hold only numbers with a point or a comma."""
    columns = {}
    for name in (n for n in _text_columns(table) if is_feature(n) or n.lower() in POSITIONS):
        cells = table[name].str.strip()
        cells = cells.mask(cells.isin(_MISSING))
        if cells.dropna().str.fullmatch(_NUMBER).all():
            columns[name] = cells
    return columns


def _with(cells: pd.Series, mark: str) -> pd.Series:
    return cells.str.contains(mark, regex=False, na=False)


def _check_marks_are_decimal(numbers: dict[str, pd.Series], delimiter: str) -> None:
    """1.234 and 1,234 may mean 1234. The other numbers settle it, or else the delimiter may."""
    doubtful: dict[str, str] = {}
    decimal: set[str] = set()
    for name, cells in numbers.items():
        for mark in ".,":
            marked = cells[_with(cells, mark)]
            is_doubtful = marked.str.fullmatch(_MAYBE_THOUSANDS)
            if is_doubtful.any():
                doubtful.setdefault(mark, f"Column {name!r} holds {marked[is_doubtful].iloc[0]!r}")
            if not is_doubtful.all():
                decimal.add(mark)
    # Spreadsheets write semicolons where the comma marks decimals.
    decimal = decimal or ({","} if delimiter == ";" else set())
    for mark, found in doubtful.items():
        if decimal != {mark}:
            raise InputError(
                f"{found}, where the {'point' if mark == '.' else 'comma'} may mark decimals or "
                "thousands",
                "Save the table with commas between its cells, decimal points and no thousands "
                "separators.",
            )
