"""One picture of an exam: a row for each sequence, with its masks outlined."""

import threading
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from prostate_da.exams.exam import Anatomy
from prostate_da.report.drawing import save_figure

SLICES_SHOWN = 7
PANEL_INCHES = 2.0
DOTS_PER_INCH = 100
# From the Okabe-Ito palette, which colour-blind readers can tell apart.
OUTLINE_COLOURS = {"zones": "#F0E442", "mask": "#56B4E9", "lesions": "#D55E00"}
_DRAWING = threading.Lock()  # Matplotlib is not thread-safe.


def write_contact_sheet(
    path: Path,
    title: str,
    anatomy: Anatomy,
    images: dict[str, np.ndarray],
    lesions: np.ndarray | None,
) -> None:
    """Write a PNG of `images`, which are 3D arrays on `anatomy.grid`."""
    with _DRAWING:
        save_figure(path, contact_sheet(title, anatomy, images, lesions), DOTS_PER_INCH)


def contact_sheet(
    title: str, anatomy: Anatomy, images: dict[str, np.ndarray], lesions: np.ndarray | None
) -> Figure:
    given = {"zones": anatomy.zones, "mask": anatomy.mask, "lesions": lesions}
    outlines = {name: labels for name, labels in given.items() if labels is not None}
    slices = shown_slices(anatomy.mask, lesions)
    figure, panels = _layout(title, len(images), outlines)
    _, row_mm, column_mm = anatomy.grid.spacing_mm
    for row, (name, image) in zip(panels, images.items(), strict=True):
        low, high = np.percentile(image[slices], [0.5, 99.8])
        row[0].text(-0.04, 0.5, name, rotation=90, ha="right", **_on(row[0]))
        for panel, index in zip(row, slices, strict=False):
            panel.imshow(image[index], "gray", vmin=low, vmax=high, aspect=row_mm / column_mm)
            for kind, labels in outlines.items():
                _outline(panel, labels[index], OUTLINE_COLOURS[kind])
    for panel, index in zip(panels[0], slices, strict=False):
        height_mm = anatomy.grid.positions_mm(np.r_[index, np.divide(anatomy.mask.shape[1:], 2)])[2]
        panel.set_title(f"z = {height_mm:.0f} mm", color="white", fontsize=9, pad=3)
        panel.text(0.02, 0.5, "R", ha="left", **_on(panel))
        panel.text(0.98, 0.5, "L", ha="right", **_on(panel))
    return figure


def shown_slices(mask: np.ndarray, lesions: np.ndarray | None) -> np.ndarray:
    """Evenly spaced slices of the mask, one of them moved to where there is most lesion."""
    filled = np.flatnonzero(mask.any(axis=(1, 2)))
    positions = np.linspace(0, len(filled) - 1, min(SLICES_SHOWN, len(filled)))
    slices = filled[positions.round().astype(int)]
    if lesions is not None and lesions.any():
        largest = lesions.sum(axis=(1, 2)).argmax()
        slices[np.abs(slices - largest).argmin()] = largest
    return slices


def _layout(title: str, rows: int, outlines: dict[str, np.ndarray]) -> tuple[Figure, np.ndarray]:
    margin_inches, heading_inches = 0.35, 0.7
    width = SLICES_SHOWN * PANEL_INCHES + margin_inches
    height = rows * PANEL_INCHES + heading_inches
    figure = Figure(figsize=(width, height), facecolor="black")
    frame = {"left": margin_inches / width, "right": 0.998, "top": 1 - heading_inches / height}
    gaps = {"bottom": 0.005, "wspace": 0.02, "hspace": 0.02}
    panels = figure.subplots(rows, SLICES_SHOWN, squeeze=False, gridspec_kw=frame | gaps)
    for panel in panels.flat:
        panel.set_axis_off()
    top = 1 - 0.1 / height
    figure.text(frame["left"], top, title, color="white", va="top", size=13, parse_math=False)
    keys = [Line2D([], [], color=OUTLINE_COLOURS[name], label=name) for name in outlines]
    figure.legend(handles=keys, loc="upper right", ncols=3, frameon=False, labelcolor="white")
    return figure, panels


def _on(panel: Axes) -> dict:
    return {"transform": panel.transAxes, "color": "white", "va": "center"}


def voxel_edges(labels: np.ndarray) -> np.ndarray:
    """The edges between pixels of different labels, as segments of two (column, row) points."""
    padded = np.pad(labels, 1)
    above = np.argwhere(padded[1:, 1:-1] != padded[:-1, 1:-1])[:, None, ::-1]
    beside = np.argwhere(padded[1:-1, 1:] != padded[1:-1, :-1])[:, None, ::-1]
    across = np.array([[0, 0], [1, 0]])
    return np.concatenate([above + across, beside + across[:, ::-1]]) - 0.5


def _outline(panel: Axes, labels: np.ndarray, colour: str) -> None:
    edges = voxel_edges(labels)
    gaps = np.full((len(edges), 1, 2), np.nan)  # One broken line draws quicker than many.
    points = np.concatenate([edges, gaps], axis=1).reshape(-1, 2)
    panel.plot(*points.T, color=colour, linewidth=0.8, scalex=False, scaley=False)
