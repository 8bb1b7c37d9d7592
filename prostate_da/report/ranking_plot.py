"""One figure of a ranking: the coupling, the stabilities, and the features at both ends."""

from pathlib import Path

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure, SubFigure
from matplotlib.ticker import LogFormatter

from prostate_da.report.drawing import BLUE, RED, clipped, save_figure
from prostate_da.transport.geometry import standardise
from prostate_da.transport.ranking import Ranking

SOURCE_COLOUR, TARGET_COLOUR = BLUE, RED
FEATURES_AT_EACH_END = 4
_NAME_WIDTH = 30
_MAX_NAMED_TICKS = 30
_MAX_HEAT_MAP_SIDE = 256


def plot_ranking(path: Path, ranking: Ranking, source: np.ndarray, target: np.ndarray) -> None:
    """Write the figure in the format that `path` names. Columns follow `ranking.feature_names`."""
    # A name such as "cost in $" is text, not a formula.
    with rc_context({"text.parse_math": False, "font.size": 9}):
        save_figure(path, ranking_figure(ranking, source, target))


def ranking_figure(ranking: Ranking, source: np.ndarray, target: np.ndarray) -> Figure:
    figure = Figure(figsize=(11, 9), layout="constrained")
    top, shifted, stable = figure.subfigures(3, 1, squeeze=False, height_ratios=(2.3, 1, 1))[:, 0]
    coupling_axes, stability_axes = top.subplots(1, 2)
    _draw_coupling(coupling_axes, ranking)
    _draw_stability(stability_axes, ranking)
    count = max(1, min(FEATURES_AT_EACH_END, len(ranking.order) // 2))
    ends = (
        (shifted, "Most shifted", ranking.order[::-1][:count]),
        (stable, "Least shifted", ranking.order[:count]),
    )
    for panel, title, columns in ends:
        panel.suptitle(f"{title} (z-scores within each table, as the ranking sees them)")
        names = [ranking.feature_names[column] for column in columns]
        _draw_histograms(panel, names, source[:, columns], target[:, columns])
    return figure


def _draw_coupling(axes: Axes, ranking: Ranking) -> None:
    count = len(ranking.order)
    mass = ranking.coupling[np.ix_(ranking.order, ranking.order)]
    # The largest of each block, since averaging would hide a diagonal one feature wide.
    starts = np.arange(0, count, -(-count // _MAX_HEAT_MAP_SIDE))
    mass = np.maximum.reduceat(np.maximum.reduceat(mass, starts, axis=0), starts, axis=1)
    image = axes.imshow(
        mass,
        norm=LogNorm() if mass.any() else None,
        extent=(0.5, count + 0.5, count + 0.5, 0.5),
        interpolation="nearest",
    )
    plain = LogFormatter(minor_thresholds=(2, 0.4))
    bar = axes.figure.colorbar(image, ax=axes, label="mass (log scale)", format=plain)
    bar.ax.yaxis.set_minor_formatter(plain)
    axes.set(title="Coupling", xlabel="target feature, by rank", ylabel="source feature, by rank")
    _name_ticks(axes, ranking)


def _draw_stability(axes: Axes, ranking: Ranking) -> None:
    stability, sd = ranking.stability[ranking.order], ranking.spread[ranking.order]
    ranks = np.arange(1, len(stability) + 1)
    axes.plot(stability, ranks, ".", color=SOURCE_COLOUR)
    if ranking.draws > 1:
        label = f"SD over {ranking.draws} draws"
        axes.hlines(ranks, stability - sd, stability + sd, alpha=0.4, label=label)
        axes.legend(loc="lower right")
    axes.set(title="Stability: the coupling's diagonal", xlabel="mass kept", ylabel="rank")
    axes.set_xlim(left=0)
    axes.invert_yaxis()
    _name_ticks(axes, ranking)


def _name_ticks(axes: Axes, ranking: Ranking) -> None:
    if len(ranking.order) <= _MAX_NAMED_TICKS:
        names = [clipped(ranking.feature_names[column], _NAME_WIDTH) for column in ranking.order]
        axes.set_yticks(range(1, len(names) + 1), names)


def _draw_histograms(
    panel: SubFigure, names: list[str], source: np.ndarray, target: np.ndarray
) -> None:
    sides = [
        ("source", SOURCE_COLOUR, standardise(source)),
        ("target", TARGET_COLOUR, standardise(target)),
    ]
    bins = int(np.clip(np.sqrt(min(len(source), len(target))), 8, 40))
    for column, axes in enumerate(panel.subplots(1, len(names), squeeze=False)[0]):
        tails = [np.percentile(scores[:, column], [0.5, 99.5]) for _, _, scores in sides]
        edges = np.linspace(np.min(tails) - 0.1, np.max(tails) + 0.1, bins + 1)
        for side, colour, scores in sides:
            share = np.histogram(scores[:, column], edges)[0] / len(scores)
            axes.stairs(share, edges, fill=True, alpha=0.5, color=colour, label=side)
        axes.set_title(clipped(names[column], _NAME_WIDTH))
    panel.axes[0].set_ylabel("share of rows")
    panel.axes[0].legend()
