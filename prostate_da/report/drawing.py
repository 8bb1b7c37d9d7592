"""The style that the figures share, and files whose bytes depend on the data alone."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from io import StringIO
from pathlib import Path

from matplotlib import rc_context, style
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from prostate_da.files import atomic_path

# Okabe and Ito's colours, which colour-blind readers can tell apart.
BLUE, ORANGE, GREEN, PINK, RED = "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#d55e00"
GREY = "#7b8794"
_INK = "#323f4b"
_DOTS_PER_INCH = 130
_UNDATED = {"svg": {"Date": None, "Creator": None}, "pdf": {"CreationDate": None}}
_STYLE = {
    "font.size": 10.5,
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "text.color": _INK,
    "text.parse_math": False,  # A user's name may hold dollar signs.
    "axes.labelcolor": _INK,
    "axes.edgecolor": "#9aa5b1",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.titlesize": 10.5,
    "grid.color": "#eceff2",
    "xtick.color": _INK,
    "ytick.color": _INK,
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "xtick.major.pad": 5,
    "ytick.major.pad": 5,
    "legend.fontsize": 9,
    "legend.edgecolor": "none",
    "lines.linewidth": 1.6,
    "lines.markersize": 4.5,
    "svg.fonttype": "none",
}


@contextmanager
def report_style() -> Iterator[None]:
    with style.context(["default", _STYLE]):
        yield


def plot_area(x_label: str, y_label: str) -> tuple[Figure, Axes]:
    """Margins are fixed, as a layout engine would draw every figure twice."""
    figure = Figure(figsize=(4.4, 3.9))
    axes = figure.add_axes((0.165, 0.145, 0.795, 0.835), xlabel=x_label, ylabel=y_label)
    return figure, axes


def clipped(text: str, width: int) -> str:
    """`text` on one line, without its middle if it is longer than `width`."""
    text = " ".join(text.split())
    kept = (width - 1) // 2
    return text if len(text) <= width else f"{text[:kept]}…{text[-kept:]}"


def as_svg(figure: Figure, *, simulated: bool) -> str:
    """The figure, marked with its kind of data, since it may be shown away from the report."""
    figure.text(0.005, 0.01, "Simulated data" if simulated else "Real data", size=7.5, color=GREY)
    stream = StringIO()
    _render(figure, stream, "svg")
    return stream.getvalue()


def save_figure(path: Path, figure: Figure) -> None:
    """Write the figure in the format that `path` names."""
    with atomic_path(path) as partial:
        _render(figure, partial, path.suffix.lower().removeprefix("."), _DOTS_PER_INCH)


def _render(
    figure: Figure, to: Path | StringIO, image_format: str, dots_per_inch: int | None = None
) -> None:
    """With no date or random identifiers, so that the bytes repeat."""
    with rc_context({"svg.hashsalt": "prostate-da"}), warnings.catch_warnings():
        # A letter that the font lacks becomes a box, or in an SVG is left to the browser.
        warnings.filterwarnings("ignore", "Glyph")
        metadata = _UNDATED.get(image_format)
        figure.savefig(to, format=image_format, dpi=dots_per_inch, metadata=metadata)
