"""Rank the features of any two tables by how stable they are between the two."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from prostate_da.errors import Finding, InputError, located
from prostate_da.files import write_csv
from prostate_da.outputs import staged_file
from prostate_da.progress import progress
from prostate_da.tables.pairs import read_feature_pair
from prostate_da.transport.inputs import paired_tables
from prostate_da.transport.ranking import (
    Ranking,
    RankingWarning,
    default_draws,
    rank_features,
)

PLOT_SUFFIXES = (".png", ".svg", ".pdf")


@dataclass(frozen=True)
class TableRanking:
    ranking: Ranking
    source_rows: int
    target_rows: int
    findings: list[Finding]

    def rows(self) -> list[tuple[str, int, float, float | None]]:
        """Feature, rank, stability and its SD over draws (None after one), most stable first."""
        ranking, stability = self.ranking, self.ranking.stability.tolist()
        deviations = ranking.spread.tolist() if ranking.draws > 1 else [None] * len(stability)
        return [
            (ranking.feature_names[column], rank, stability[column], deviations[column])
            for rank, column in enumerate(ranking.order, start=1)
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
    findings: list[Finding] = []
    with progress("Reading the tables"):
        source, target = read_feature_pair(source_table, target_table, ignore, findings)
    with progress("Ranking the features"), located(file=f"{source_table} and {target_table}"):
        tables = paired_tables(source, target)
        draws = default_draws(len(source), len(target)) if draws is None else draws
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
    if out is not None and Path(out).suffix.lower() in (".xlsx", ".xls", ".parquet", ".json"):
        raise InputError("The ranking is written as CSV", "End its name in .csv.", file=out)
    for path in (Path(name) for name in (out, plot) if name is not None):
        if path.is_dir() or path.resolve() in {Path(name).resolve() for name in inputs}:
            raise InputError(
                "The output is a folder or one of the two tables", "Name a new file.", file=path
            )
