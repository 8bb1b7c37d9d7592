"""The figures of what shifted between the scanners. They need no target labels."""

from collections.abc import Iterator, Sequence
from itertools import groupby

import numpy as np
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from prostate_da.report.content import MOST_SHIFTED, FeatureShift
from prostate_da.report.drawing import BLUE, GREY, ORANGE, RED, clipped

MOST_GROUPS = 60  # Past this, the names' first parts cannot be sequences.
MOST_COUPLED = 512


def shift_figures(shift: FeatureShift) -> Iterator[tuple[str, Figure]]:
    yield "ranking", _ranking(shift)
    yield "coupling", _coupling(shift)
    if shift.source_sample is not None and shift.target_sample is not None:
        yield "histograms", _histograms(shift, shift.source_sample, shift.target_sample)


def _groups(shift: FeatureShift) -> dict[str, list[int]]:
    groups: dict[str, list[int]] = {}
    for column, (sequence, family) in enumerate(zip(shift.sequences, shift.families, strict=True)):
        label = " · ".join(filter(None, [sequence, family])) or "all features"
        groups.setdefault(label, []).append(column)
    return groups if len(groups) <= MOST_GROUPS else {"all features": [*range(len(shift.names))]}


def _ranking(shift: FeatureShift) -> Figure:
    groups = _groups(shift)
    heights = np.empty(len(shift.names))
    for row, columns in enumerate(groups.values()):
        heights[columns] = row + np.linspace(-0.4, 0.4, len(columns) + 2)[1:-1]
    height_in = max(4.6, 1 + 0.2 * len(groups))
    figure = Figure(figsize=(5.4, height_in))
    axes = figure.add_axes((0.32, 0.55 / height_in, 0.65, 1 - 0.9 / height_in))
    for row in range(0, len(groups), 2):
        axes.axhspan(row - 0.5, row + 0.5, color="#f3f5f7", linewidth=0, zorder=0)
    stability, selected = shift.measure, np.asarray(shift.selected, dtype=bool)
    sd = shift.stability_sd * stability / np.where(shift.stability > 0, shift.stability, np.inf)
    if shift.retained is not None:
        axes.axvline(shift.chance_limit, color=RED, linestyle=":", label="limit of chance")
    axes.hlines(heights, stability - sd, stability + sd, GREY, linewidth=0.7)
    axes.plot(stability[selected], heights[selected], "o", color=BLUE, label="selected", zorder=3)
    unselected = stability[~selected], heights[~selected]
    axes.plot(*unselected, "o", color=GREY, markerfacecolor="white", label="not selected")
    axes.set_yticks(range(len(groups)), [clipped(label, 24) for label in groups], fontsize=9.5)
    axes.set_ylim(len(groups) - 0.5, -0.5)
    axes.set_xlabel(f"{shift.measure_name.capitalize()} (lower is more shifted)")
    axes.locator_params(axis="x", nbins=5)
    axes.grid(False, axis="y")
    axes.legend(loc="lower right", bbox_to_anchor=(1, 1), ncols=3, borderaxespad=0)
    return figure


def _coupling(shift: FeatureShift) -> Figure:
    shown = np.arange(0, len(shift.names), -(-len(shift.names) // MOST_COUPLED))
    figure = Figure(figsize=(5.4, 4.6))
    axes = figure.add_axes((0.13, 0.13, 0.69, 0.81))
    image = axes.imshow(
        shift.coupling[np.ix_(shown, shown)],
        cmap="viridis",
        norm=PowerNorm(0.5),
        interpolation="none",
    )
    axes.set(xlabel="Target feature", ylabel="Source feature")
    axes.grid(False)
    if middles := _sequence_middles([shift.sequences[column] for column in shown]):
        axes.set_xticks(list(middles), list(middles.values()), fontsize=9)
        axes.set_yticks(list(middles), list(middles.values()), fontsize=9, rotation=90, va="center")
    bar = figure.colorbar(image, cax=figure.add_axes((0.845, 0.13, 0.025, 0.81)))
    bar.ax.locator_params(nbins=5)
    bar.ax.tick_params(labelsize=9)
    return figure


def _sequence_middles(sequences: Sequence[str]) -> dict[float, str]:
    """Where to write the name of each run of one sequence's features that has room for it."""
    middles, start = {}, 0
    for sequence, run in groupby(sequences):
        length = len(list(run))
        if sequence and length >= len(sequences) / 16:
            middles[start + (length - 1) / 2] = clipped(sequence, 13)
        start += length
    return middles


def _histograms(shift: FeatureShift, source: np.ndarray, target: np.ndarray) -> Figure:
    figure = Figure(figsize=(7.5, 3.9))
    margins = {"left": 0.03, "right": 0.97, "bottom": 0.11, "top": 0.82, "hspace": 0.75}
    grid = figure.add_gridspec(2, MOST_SHIFTED // 2, wspace=0.14, **margins)
    for panel, column in enumerate(shift.most_shifted_first[:MOST_SHIFTED]):
        axes = figure.add_subplot(grid[panel], yticks=[])
        samples = source[:, column].astype(float), target[:, column].astype(float)
        low, high = np.percentile(np.concatenate(samples), [1, 99])
        margin = 0 if high > low else abs(low) or 1
        edges = np.linspace(low - margin, high + margin, 37)
        source_share, target_share = (np.histogram(s, edges)[0] / len(s) for s in samples)
        axes.stairs(source_share, edges, fill=True, color=ORANGE, alpha=0.55, label="source")
        axes.stairs(target_share, edges, color=BLUE, linewidth=1.5, label="target")
        lines = filter(None, shift.names[column].rpartition(".")[::2])
        title = "\n".join(clipped(line, 26) for line in lines)
        axes.set_title(f"{title} ({shift.measure[column]:.2g})", y=1, fontsize=9)
        axes.locator_params(axis="x", nbins=3)
        axes.tick_params(labelsize=9)
        axes.spines["left"].set_visible(False)
        axes.grid(False)
    figure.legend(*axes.get_legend_handles_labels(), loc="upper center", ncols=2)
    return figure
