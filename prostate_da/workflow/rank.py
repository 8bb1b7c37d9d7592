"""Rank the features of any two tables by how stable they are between the two."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from prostate_da.errors import Finding, InputError, located
from prostate_da.files import write_csv
from prostate_da.outputs import staged_file
from prostate_da.progress import progress
from prostate_da.tables import is_feature, read_table
from prostate_da.transport.inputs import paired_tables, quoted
from prostate_da.transport.ranking import (
    DRAWS_FOR_LARGE_TABLES,
    Ranking,
    RankingWarning,
    rank_features,
)

MAX_PAIRS_MATCHED_WHOLE = 2_000 * 2_000
MIN_ROWS = MIN_FEATURES = 3
PLOT_SUFFIXES = (".png", ".svg", ".pdf")
_NUMBER_WITH_ANY_UNIT = r"[\s$€£]*[+-]?[\d.,]*\d(?:[eE][+-]?\d+)?(?:\s*%|\s+[^\d\s]\S*)?\s*"


@dataclass(frozen=True)
class TableRanking:
    ranking: Ranking
    source_rows: int
    target_rows: int
    findings: list[Finding]

    def rows(self) -> list[tuple[str, int, float, float | None]]:
        """Feature, rank, stability and spread (None after one draw), most stable first."""
        ranking, stability = self.ranking, self.ranking.stability.tolist()
        spread = ranking.spread.tolist() if ranking.draws > 1 else [None] * len(stability)
        return [
            (ranking.feature_names[column], place, stability[column], spread[column])
            for place, column in enumerate(ranking.order, start=1)
        ]


def rank(
    source_table: str | Path,
    target_table: str | Path,
    *,
    out: str | Path | None = None,
    plot: str | Path | None = None,
    ignore: Sequence[str] = (),
    draws: int | None = None,
    seed: int = 0,
    overwrite: bool = False,
) -> TableRanking:
    """Rank the columns of two table files; write the ranking to `out` and a figure to `plot`.

    By default, small tables are matched whole and large ones in ten draws.
    """
    _check_outputs(out, plot, inputs=[source_table, target_table])
    with progress("Reading the tables"):
        source, target, findings = _read_features(source_table, target_table, ignore)
    with progress("Ranking the features"), located(file=f"{source_table} and {target_table}"):
        tables = paired_tables(source, target)
        if draws is None:
            is_small = len(source) * len(target) <= MAX_PAIRS_MATCHED_WHOLE
            draws = 1 if is_small else DRAWS_FOR_LARGE_TABLES
        with warnings.catch_warnings(action="ignore", category=RankingWarning):
            ranking = rank_features(source, target, draws=draws, seed=seed)
    result = TableRanking(ranking, len(source), len(target), findings + ranking.findings)
    if out is not None:
        with staged_file(Path(out), "rank", overwrite=overwrite) as staged:
            write_csv(staged, ["feature", "rank", "stability", "spread"], result.rows())
    if plot is not None:
        from prostate_da.report.ranking_plot import plot_ranking

        with staged_file(Path(plot), "rank", overwrite=overwrite) as staged:
            plot_ranking(staged, ranking, tables.source, tables.target)
    return result


def _check_outputs(
    out: str | Path | None, plot: str | Path | None, inputs: Sequence[str | Path]
) -> None:
    if plot is not None and Path(plot).suffix.lower() not in PLOT_SUFFIXES:
        expected = ", ".join(PLOT_SUFFIXES)
        raise InputError(f"A plot's name must end in one of {expected}", "Rename it.", file=plot)
    for path in (Path(name) for name in (out, plot) if name is not None):
        if path.is_dir() or path.resolve() in {Path(name).resolve() for name in inputs}:
            raise InputError(
                "The output is a folder or one of the two tables", "Name a new file.", file=path
            )


def _read_features(
    source_path: str | Path, target_path: str | Path, ignore: Sequence[str]
) -> tuple[pd.DataFrame, pd.DataFrame, list[Finding]]:
    source, target = read_table(source_path), read_table(target_path)
    spelling = {name.lower(): name for name in source if name not in target}
    target = target.rename(
        columns={name: spelling.get(name.lower(), name) for name in target if name not in source}
    )
    ignored = {name.lower() for name in ignore}
    if unknown := sorted(ignored - {name.lower() for name in [*source, *target]}):
        raise InputError(f"Neither table has a column {quoted(unknown)} to ignore")

    kept, left_out = [], []
    for path, table in ((source_path, source), (target_path, target)):
        with located(file=path):
            others = _other_columns(table, ignored)
            kept.append(table.drop(columns=others))
            _check_shape(kept[-1])
        left_out += others
    names = ", ".join(dict.fromkeys(left_out))
    findings = [Finding("note", f"Left out, as not features: {names}")] if names else []
    return kept[0], kept[1], findings


def _other_columns(table: pd.DataFrame, ignored: set[str]) -> list[str]:
    """The columns that identify, place or label a row, and those with no number in them."""
    # Beside a column x, y is a coordinate and not a label.
    ignored = ignored | (set() if {"x", "X"} & set(table) else {"y"})
    return [
        name
        for name in table
        if name.lower() in ignored or not is_feature(name) or not _has_numbers(table[name])
    ]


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


def _check_shape(features: pd.DataFrame) -> None:
    rows, columns = features.shape
    # Two values always have the z-scores -1 and 1, so there would be nothing to rank by.
    if rows < MIN_ROWS or columns < MIN_FEATURES:
        raise InputError(
            f"The table has {rows} rows and {columns} numeric features; "
            f"expected at least {MIN_ROWS} rows and {MIN_FEATURES} features",
            "Give one row a sample and one column a feature.",
        )
