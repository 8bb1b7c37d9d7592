"""Users' tables, checked and turned into arrays whose columns correspond."""

import warnings
from collections import Counter
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from prostate_da.errors import InputError, listed


class TablePair(NamedTuple):
    """Two finite float tables with the same columns. Unnamed columns are called x0, x1, ..."""

    source: np.ndarray
    target: np.ndarray
    feature_names: tuple[str, ...]


def paired_tables(source: Any, target: Any) -> TablePair:
    """Check two arrays or data frames. Two frames are matched by name, in the source's order."""
    source_names, target_names = _column_names(source, "source"), _column_names(target, "target")
    source = _numbers(source, source_names, "source")
    target = _numbers(target, target_names, "target")
    if source_names and target_names and source_names != target_names:
        target = target[:, _positions(source_names, target_names)]
    if source.shape[1] != target.shape[1]:
        raise InputError(
            f"The source has {source.shape[1]} features and the target has {target.shape[1]}; "
            "expected the same features in both",
            "Give both tables one row a sample and the same columns.",
        )
    _warn_of_other_columns(source_names or target_names)
    return TablePair(source, target, source_names or target_names or _unnamed(source.shape[1]))


def column_positions(names: Sequence[str], target: Any) -> list[int]:
    """Where each of `names` is in a data frame, which must have those columns and no other."""
    return _positions(names, _column_names(target, "target"))


def quoted(names: Sequence[str]) -> str:
    return listed(map(repr, names))


def _warn_of_other_columns(names: tuple[str, ...]) -> None:
    if not names:
        return
    from prostate_da.tables import is_feature  # It loads pandas, which arrays do without.

    if others := [name for name in names if not is_feature(name)]:
        message = f"These columns count as features: {quoted(others)}. Drop identifiers and labels."
        warnings.warn(message, stacklevel=4)


def _unnamed(count: int) -> tuple[str, ...]:
    return tuple(f"x{column}" for column in range(count))


def _column_names(table: Any, side: str) -> tuple[str, ...]:
    is_arrow = hasattr(type(table), "column_names")
    names = tuple(map(str, table.column_names if is_arrow else getattr(table, "columns", ())))
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(
            f"The {side} table has more than one column named {quoted(repeated)}",
            "Give each feature its own name.",
        )
    return names


def _positions(source_names: Sequence[str], target_names: Sequence[str]) -> list[int]:
    position = {name: column for column, name in enumerate(target_names)}
    known = set(source_names)
    missing = [name for name in source_names if name not in position]
    unexpected = [name for name in target_names if name not in known]
    if missing or unexpected:
        parts = [f"Missing from the target: {quoted(missing)}"] if missing else []
        parts += [f"Unexpected in the target: {quoted(unexpected)}"] if unexpected else []
        raise InputError(
            ". ".join(["The two tables have different columns", *parts]),
            "Rename or drop columns until both have the same features.",
        )
    return [position[name] for name in source_names]


def _numbers(table: Any, names: tuple[str, ...], side: str) -> np.ndarray:
    values = _rectangle(table, side)
    if values.dtype.kind not in "biuf":
        columns = zip(names or _unnamed(values.shape[1]), values.T, strict=True)
        if text := [name for name, column in columns if not _is_numeric(column)]:
            raise InputError(
                f"The {side} table has text, blanks or other values that are not real numbers "
                f"in {quoted(text)}",
                "Drop identifier and label columns, and fill or drop rows with blanks.",
            )
    if values.dtype != np.float32:
        values = values.astype(np.float64, copy=False)
    finite = np.isfinite(values)
    if not finite.all():
        names = names or _unnamed(values.shape[1])
        columns_at_fault = [names[column] for column in np.flatnonzero(~finite.all(axis=0))]
        raise InputError(
            f"The {side} table has NaN or infinite values in {quoted(columns_at_fault)}, first in "
            f"row {finite.all(axis=1).argmin()} (counting from 0); expected finite numbers",
            "Fill or drop those rows, or drop those columns.",
        )
    return values


def _rectangle(table: Any, side: str) -> np.ndarray:
    remedy = "Pass an array or a data frame with one row a sample and one column a feature."
    if np.ma.is_masked(table):
        table = table.astype(np.float64).filled(np.nan)
    try:
        values = table.toarray() if sparse.issparse(table) else np.asarray(table)
    except ValueError as error:
        raise InputError(f"The rows of the {side} table differ in length", remedy) from error
    if values.ndim != 2:
        found = f"of shape {values.shape}" if values.ndim else f"a {type(table).__name__}"
        raise InputError(f"The {side} is {found}; expected a table of two dimensions", remedy)
    if values.size == 0:
        rows, columns = values.shape
        raise InputError(f"The {side} table is empty: {rows} rows, {columns} columns", remedy)
    return values


def _is_numeric(column: np.ndarray) -> bool:
    if column.dtype.kind in "cmM":
        return False
    try:
        column.astype(np.float64)
    except TypeError, ValueError:
        return False
    return True
