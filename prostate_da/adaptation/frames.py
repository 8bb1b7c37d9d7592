"""Data frames in the estimators, whose columns are matched by name after `fit` too."""

from typing import Any


def columns_of(table: Any) -> list:
    return list(getattr(table, "columns", ()))


def in_column_order(table: Any, columns: list) -> Any:
    """scikit-learn itself would take columns that are named by numbers by their position."""
    own = columns_of(table)
    return table[columns] if own != columns and set(own) == set(columns) else table
