"""The paper's Office-Caltech study: every pair of domains, every method, three feature orders.

    python -m pipelines.office_caltech DATA [--out results/office-caltech] [--draws 10]

DATA has one folder for each kind of feature (surf, GoogleNet1024, CaffeNet4096), each with one
.mat file a domain, holding `fts` and `labels`. Every such folder that is present is studied.

A draw takes 20 source rows a class (8 from DSLR) and the whole target, and is ranked once. After
selection and adaptation, the nearest neighbour labels the target. Each domain is z-scored as a
whole, so `scaling` only centres the drawn rows again.
"""

import sys
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import permutations
from pathlib import Path
from typing import Annotated

import numpy as np
import pandas as pd
import typer
from matplotlib.figure import Figure
from sklearn.metrics import pairwise_distances_argmin
from sklearn.preprocessing import StandardScaler, normalize
from threadpoolctl import threadpool_limits

from pipelines.recipes import markdown_table
from prostate_da import InputError, align, match_samples
from prostate_da.adaptation.aligners import METHODS
from prostate_da.files import write_csv, write_text
from prostate_da.progress import progress
from prostate_da.report.drawing import save_figure
from prostate_da.tables import read_table
from prostate_da.transport.ranking import rank_matched

# k is the number of features divided by each of these.
DIVISORS = (2, 4, 8, 16)
ORDER_COLOURS = {"most stable": "#0072B2", "random": "#777777", "least stable": "#D55E00"}
SETTING = ["features", "method", "order", "k"]
TRIAL_COLUMNS = [*SETTING, "source", "target", "draw", "accuracy", "cpu_s", "ranking_cpu_s"]


@dataclass(frozen=True)
class Domain:
    kind: str
    name: str
    rows: np.ndarray
    labels: np.ndarray


def read_domain(path: Path) -> Domain:
    """One domain, z-scored as a whole. SURF histograms are first divided by their sums."""
    table = read_table(path)
    if "labels" not in table:
        raise InputError("There is no `labels` beside `fts`", "Add the classes.", file=path)
    labels, rows = table.pop("labels").to_numpy(), np.ascontiguousarray(table, dtype=float)
    if "surf" in path.parent.name.lower():
        rows = normalize(rows, norm="l1")
    return Domain(path.parent.name, path.stem, StandardScaler().fit_transform(rows), labels)


def read_pairs(data: Path) -> list[tuple[Domain, Domain]]:
    """Every ordered pair of domains within each kind of feature."""
    pairs: list[tuple[Domain, Domain]] = []
    for folder in sorted({path.parent for path in data.glob("*/*.mat")}):
        pairs += permutations(map(read_domain, sorted(folder.glob("*.mat"))), 2)
    if not pairs:
        raise InputError(
            "No folder here holds two or more .mat files",
            "Name the folder that contains surf/amazon.mat, surf/webcam.mat and so on.",
            file=data,
        )
    return pairs


def run_pair(
    source: Domain,
    target: Domain,
    draws: int,
    methods: Sequence[str] = METHODS,
    divisors: Sequence[int] = DIVISORS,
) -> pd.DataFrame:
    """One row for each draw, feature subset and method. A draw's ranking serves them all."""
    trials = []
    for draw in range(draws):
        rng = np.random.default_rng([draw, *f"{source.name} {target.name}".encode()])
        rows, labels = _draw_source(source, rng)
        start_s = time.process_time()
        # The two steps apart, since rank_features would z-score the few drawn rows again.
        source_matched, target_matched = match_samples(rows, target.rows)
        stable_first = rank_matched(rows[source_matched], target.rows[target_matched]).order
        place, ranking_s = (source.name, target.name, draw), time.process_time() - start_s
        for order, columns in _subsets(stable_first, divisors, rng):
            source_rows, target_rows = rows.take(columns, 1), target.rows.take(columns, 1)
            for method in methods:
                start_s = time.process_time()
                predicted = _classify(method, source_rows, labels, target_rows)
                cpu_s = time.process_time() - start_s
                accuracy = 100 * np.mean(predicted == target.labels)
                setting = source.kind, method, order, len(columns)
                trials.append((*setting, *place, accuracy, cpu_s, ranking_s))
    return pd.DataFrame(trials, columns=TRIAL_COLUMNS)


def _draw_source(source: Domain, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    per_class = 8 if "dslr" in source.name.lower() else 20
    classes = [np.flatnonzero(source.labels == label) for label in np.unique(source.labels)]
    chosen = np.concatenate([rng.permutation(members)[:per_class] for members in classes])
    return source.rows[chosen], source.labels[chosen]


def _subsets(
    stable_first: np.ndarray, divisors: Sequence[int], rng: np.random.Generator
) -> Iterator[tuple[str, np.ndarray]]:
    yield "all", stable_first
    orders = stable_first, rng.permutation(len(stable_first)), stable_first[::-1]
    for name, order in zip(ORDER_COLOURS, orders, strict=True):
        for divisor in divisors:
            yield name, order[: len(order) // divisor]


def _classify(
    method: str, source: np.ndarray, labels: np.ndarray, target: np.ndarray
) -> np.ndarray:
    """The label of each target row's nearest source row, after adaptation."""
    # The protocol z-scores whole domains, not the few source rows drawn from one.
    alignment = align(method, source, labels, target, rescale=False)
    return labels[pairwise_distances_argmin(alignment.target_map.apply(target), alignment.source)]


def summarise(trials: pd.DataFrame) -> pd.DataFrame:
    """Means over pairs and draws. `sd` is the SD over draws of the mean over pairs."""
    values = ["accuracy", "cpu_s", "ranking_cpu_s"]
    by_draw = trials.groupby([*SETTING, "draw"], sort=False)[values].mean()
    grouped = by_draw.groupby(SETTING, sort=False)
    summary = grouped.mean()
    summary.insert(1, "sd", grouped["accuracy"].std().fillna(0.0))
    return summary.reset_index()


def markdown_tables(summary: pd.DataFrame) -> str:
    """For each kind of feature: accuracy at d/2 and d/8, and the time that d/8 saves."""
    lines = []
    for kind, rows in summary.groupby("features", sort=False):
        d = rows["k"].max()
        shown = [("all", d), ("most stable", d // 2), *((name, d // 8) for name in ORDER_COLOURS)]
        header = ["method", *(f"{order} {k}" for order, k in shown)]
        header += [f"CPU ms, {d}", f"CPU ms, {d // 8}", "times faster"]
        lines += [
            f"## {kind}\n",
            "Accuracy in % ± its SD over draws. Times are for adapting and classifying one pair; "
            f"the ranking takes {1000 * rows['ranking_cpu_s'].mean():.0f} ms more, once.\n",
        ]
        table = []
        for method, results in rows.groupby("method", sort=False):
            picked = results.set_index(["order", "k"]).loc[shown]
            cells = [f"{row.accuracy:.1f} ± {row.sd:.1f}" for row in picked.itertuples()]
            all_ms, few_ms = 1000 * picked["cpu_s"].iloc[[0, 2]]
            cells += [f"{all_ms:.1f}", f"{few_ms:.1f}", f"{all_ms / few_ms:.1f}"]
            table.append([method, *cells])
        lines.append(markdown_table(header, table))
    return "\n".join(lines)


def accuracy_figure(summary: pd.DataFrame) -> Figure:
    kinds, methods = summary["features"].unique(), summary["method"].unique()
    figure = Figure(figsize=(1.9 * len(methods), 0.6 + 2.7 * len(kinds)), layout="constrained")
    grid = figure.subplots(len(kinds), len(methods), sharey="row", squeeze=False)
    for kind, row_of_axes in zip(kinds, grid, strict=True):
        for method, axes in zip(methods, row_of_axes, strict=True):
            rows = summary[(summary["features"] == kind) & (summary["method"] == method)]
            for order, colour in ORDER_COLOURS.items():
                curve = rows[rows["order"].isin([order, "all"])].sort_values("k")
                k, accuracy, sd = curve["k"], curve["accuracy"], curve["sd"]
                axes.errorbar(k, accuracy, sd, marker=".", color=colour, label=order)
            axes.set_xscale("log", base=2)
            axes.set_xticks(k, k.astype(str), fontsize=8)
            axes.set_title(method)
            axes.grid(alpha=0.3)
        row_of_axes[0].set_ylabel(f"{kind}: accuracy (%)")
    grid[0, 0].legend(fontsize=8)
    figure.supxlabel("features kept")
    figure.suptitle("Office-Caltech (real data): 1-nearest-neighbour accuracy, mean over all pairs")
    return figure


def main(
    data: Annotated[Path, typer.Argument(help="The folder that holds surf/ and the others.")],
    out: Path = Path("results/office-caltech"),
    draws: Annotated[int, typer.Option(min=1)] = 10,
) -> None:
    """Run the study, and write its tables and figure."""
    pairs, results = read_pairs(data), []
    # One thread, so that CPU time counts work and not waiting.
    with threadpool_limits(1):
        for number, (source, target) in enumerate(pairs, start=1):
            with progress(f"{number}/{len(pairs)} {source.kind}: {source.name} to {target.name}"):
                results.append(run_pair(source, target, draws))
    trials = pd.concat(results)
    summary = summarise(trials)
    by_pair = trials.groupby([*SETTING, "source", "target"], sort=False)["accuracy"]
    pair_table = by_pair.agg(accuracy="mean", sd="std").fillna(0.0).reset_index()
    for name, table in (("summary.csv", summary), ("pairs.csv", pair_table)):
        write_csv(out / name, list(table), table.round(5).itertuples(index=False))
    tables = markdown_tables(summary)
    write_text(out / "tables.md", tables)
    save_figure(out / "accuracy.png", accuracy_figure(summary))
    print(f"{tables}\nWrote tables.md, summary.csv, pairs.csv and accuracy.png in {out}")


if __name__ == "__main__":
    try:
        typer.run(main)
    except InputError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
