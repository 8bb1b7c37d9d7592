"""The rows of a CSV file as text, for manifests and feature tables alike."""

import csv
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

from prostate_da.errors import InputError

# The comma comes last, since it alone may also stand inside a number.
DELIMITERS = "\t;|,"
HEAD_LINES = 60


class Row(NamedTuple):
    """`number` is the line on which the row starts, from 1."""

    number: int
    cells: list[str]


def read_rows(path: Path, limit: int | None = None) -> tuple[list[Row], str]:
    """The first `limit` rows of a UTF-8 file, and the delimiter that gives most rows one width.

    `csv.Sniffer` gives up on a file with a title above its header.
    """
    rows: list[Row] = []
    number = 1
    try:
        with path.open(encoding="utf-8-sig") as stream:
            head = list(islice(stream, HEAD_LINES))
            delimiter = max(DELIMITERS, key=lambda mark: _rows_of_one_width(head, mark))
            stream.seek(0)
            reader = csv.reader(stream, delimiter=delimiter, skipinitialspace=True, strict=True)
            for cells in islice(reader, limit):
                if any("\0" in cell for cell in cells):
                    raise UnicodeError
                rows.append(Row(number, cells))
                number = reader.line_num + 1
    except UnicodeError as error:
        raise InputError(
            "the file is not UTF-8 text: it has another encoding, such as UTF-16, or is no CSV",
            "Save it as UTF-8, which Excel calls 'CSV UTF-8'.",
        ) from error
    except csv.Error as error:
        raise InputError(
            f"row {number} is not valid CSV ({error})", "Look for a stray quotation mark there."
        ) from error
    return rows, delimiter


def _rows_of_one_width(lines: list[str], delimiter: str) -> int:
    widths = Counter(len(row) for row in csv.reader(lines, delimiter=delimiter) if len(row) > 1)
    return max(widths.values(), default=0)
