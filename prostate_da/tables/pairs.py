"""The features of a source's and a target's table file, ready to be ranked."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from prostate_da.errors import Finding, InputError, listed, located
from prostate_da.tables.columns import DIAGNOSTICS, other_columns, row_numbers
from prostate_da.tables.reading import read_table

MIN_ROWS = MIN_FEATURES = 3
_SUMMED_COLUMNS = 20


def read_feature_pair(
    source_path: str | Path, target_path: str | Path, ignore: Sequence[str], findings: list[Finding]
) -> list[pd.DataFrame]:
    """Both tables without their other columns. The target's names take the source's letter case."""
    source, target = read_table(source_path), read_table(target_path)
    spelling = {name.lower(): name for name in source if name not in target}
    target = target.rename(
        columns={name: spelling.get(name.lower(), name) for name in target if name not in source}
    )
    ignored = {name.lower() for name in ignore}
    if unknown := sorted(ignored - {name.lower() for name in [*source, *target]}):
        raise InputError(f"Neither table has a column {listed(map(repr, unknown))} to ignore")
    ignored |= {name.lower() for name in row_numbers(source) + row_numbers(target)}
    kept, left_out = [], []
    for path, table in ((source_path, source), (target_path, target)):
        with located(file=path):
            others = other_columns(table, ignored)
            features = table.drop(columns=others)
            # pyradiomics keeps a row for each case on which it failed.
            is_blank = features.isna().all(axis="columns")
            samples = features[~is_blank]
            _check_shape(samples if features.size else features)
            _check_no_total(samples)
        if is_blank.any():
            rows = listed(str(row + 1) for row in features.index[is_blank])
            message = f"Left out, as they hold no feature: data rows {rows}"
            findings.append(Finding("warning", message, file=str(path)))
        kept.append(samples)
        left_out += others
    if left_out:
        findings.append(Finding("note", f"Left out, as not features: {_summarised(left_out)}"))
    return kept


def _summarised(columns: list[str]) -> str:
    names = [name for name in dict.fromkeys(columns) if not DIAGNOSTICS.search(name)]
    if count := len(set(columns)) - len(names):
        names.append(f"{count} diagnostics columns of pyradiomics")
    return ", ".join(names)


def _check_no_total(features: pd.DataFrame) -> None:
    """A spreadsheet's sums may have no word beside them. A few columns are enough to tell."""
    values = features.iloc[:, :_SUMMED_COLUMNS].to_numpy(float, na_value=0)
    is_sum = np.isclose(values[:-1].sum(axis=0), values[-1], rtol=1e-3, atol=0) & (values[-1] != 0)
    if is_sum.mean() > 0.5:
        raise InputError("The last row is the sum of the others; expected a sample", "Delete it.")


def _check_shape(features: pd.DataFrame) -> None:
    rows, columns = features.shape
    # Two values always have the z-scores -1 and 1, so there would be nothing to rank by.
    if rows < MIN_ROWS or columns < MIN_FEATURES:
        raise InputError(
            f"The table has {rows} rows and {columns} numeric features; "
            f"expected at least {MIN_ROWS} rows and {MIN_FEATURES} features",
            "Give one row a sample and one column a feature.",
        )
