"""Data frames in the estimators, whose columns are matched by name after `fit` too."""

from typing import Any


def columns_of(table: Any) -> list:
    """Of a pandas frame, the one kind whose columns may be named by numbers."""
    return list(table.columns) if hasattr(table, "iloc") else []


def in_column_order(table: Any, columns: list) -> Any:
    """scikit-learn itself would take columns that are named by numbers by their position."""
    own = columns_of(table)
    return table[columns] if own != columns and set(own) == set(columns) else table
