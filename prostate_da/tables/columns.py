"""Which columns of a table are features, and which identify, locate or label a row."""

import re
from collections import Counter
from collections.abc import Collection

import pandas as pd

from prostate_da.errors import InputError

# Kept as text, so that case 007 is not read as 7.
IDENTIFIER_COLUMNS = ("case", "patient", "scanner")
POSITIONS = ["x_mm", "y_mm", "z_mm"]
# pyradiomics describes each extraction in such columns; before version 2.1 it used the second name.
DIAGNOSTICS = re.compile(r"(?:^|[_.])(?:diagnostics|general_info)_", re.IGNORECASE)
_OWNER = "case|patient|pat|subject|participant|study|exam|series|sample|lesion|finding|roi|reader"
_NOT_FEATURE = re.compile(
    "|".join(
        [
            *IDENTIFIER_COLUMNS,
            rf"(?:{_OWNER}|accession)[ _.-]?(?:u?id|no\.?|nr|num|number|name|#)",
            rf"id[ _.-]?(?:{_OWNER})|subject|reader|pid|mrn|proxid",
            r"id|index|unnamed: 0(?:\.\d+)*",
            *POSITIONS,
            "[ijk]|zone",
            "lesions?|labels?|label_channel|class|target",
        ]
    ),
    re.IGNORECASE,
)
# Only in a table to rank. Among a voxel's features, another model's score may have such a name.
_OUTCOME = re.compile(
    r"cancer|cs_?pca|clinsig|diagnosis|outcome|ggg|gnd|(gleason|isup)[ _.]?(score|grade)?"
)
_LEAST_NUMBERED_ROWS = 10
_NUMBER_WITH_ANY_UNIT = r"[\s$€£]*[+-]?[\d.,]*\d(?:[eE][+-]?\d+)?(?:\s*%|\s+[^\d\s]\S*)?\s*"


def is_feature(column: str) -> bool:
    """False for the names of columns that identify, locate or label a row."""
    return not (_NOT_FEATURE.fullmatch(column) or DIAGNOSTICS.search(column))


def other_columns(table: pd.DataFrame, ignored: Collection[str]) -> list[str]:
    """Those that are no features by their name or hold no number. `ignored` is in lower case."""
    # Beside a column x, y is a coordinate and not a label.
    ignored = {*ignored} | (set() if {"x", "X"} & set(table) else {"y"})
    ignored |= set(filter(_OUTCOME.fullmatch, map(str.lower, table)))
    return [
        name
        for name in table
        if name.lower() in ignored or not is_feature(name) or not _has_numbers(table[name])
    ]


def row_numbers(table: pd.DataFrame) -> list[str]:
    """The columns that count the rows, under whatever name a program gave them."""
    numbers = table.select_dtypes("number")
    if len(table) < _LEAST_NUMBERED_ROWS:
        return []
    likely = numbers.loc[:, (numbers.head(3).diff()[1:] == 1).all()]
    return list(likely.columns[(likely.diff()[1:] == 1).all()])


def with_clean_names(table: pd.DataFrame) -> pd.DataFrame:
    names = [str(name).strip() or f"Unnamed: {at}" for at, name in enumerate(table.columns)]
    repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        raise InputError(
            f"More than one column is named {repeated[0]!r}", "Give each column its own name."
        )
    return table.set_axis(names, axis="columns")


def _has_numbers(column: pd.Series) -> bool:
    """Whether a column is numeric. One that mixes numbers with text is refused."""
    if pd.api.types.is_numeric_dtype(column):
        return bool(column.notna().any())
    if not pd.api.types.is_string_dtype(column.dtype):
        return False
    cells = column.dropna().drop_duplicates().astype(str)
    if not cells.str.fullmatch(_NUMBER_WITH_ANY_UNIT).any():
        return False
    is_number = pd.to_numeric(cells, errors="coerce").notna()
    if is_number.all():
        return True
    row = is_number.idxmin()
    raise InputError(
        f"Column {column.name!r} holds {cells[row]!r} in data row {row + 1}; "
        "expected plain numbers",
        "Correct that column, or leave it out with --ignore.",
    )
