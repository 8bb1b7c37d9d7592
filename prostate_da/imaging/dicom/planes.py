"""Segments drawn plane by plane: how thick a plane is, and a grid on which to fill them."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.imaging.geometry import grid_around
from prostate_da.imaging.guards import check_size
from prostate_da.imaging.volume import Grid

SAME_PLANE_MM = 0.1
# Planes closer than this are neighbours: a slice skipped between them would be unusually thin.
THICK_SLICE_MM = 4.9
_THICKEST_SLICE_MM = 6.1
_MOST_SUBSLICES = 9


@dataclass(frozen=True, eq=False)
class Drawing:
    """One segment. It lies within `corners_mm`, and `fill` gives its voxels on any grid."""

    corners_mm: np.ndarray
    normal: np.ndarray
    spacing_mm: float
    fill: Callable[[Grid], np.ndarray]


def slice_step_mm(grid: Grid, normal: np.ndarray) -> float:
    """The spacing of the grid's slices along `normal`."""
    return float(np.abs(normal @ grid.affine[:3, :3]).max())


def gaps_between_mm(heights_mm: np.ndarray) -> np.ndarray:
    gaps_mm = np.diff(np.sort(heights_mm))
    return gaps_mm[gaps_mm > SAME_PLANE_MM]


def are_spaced_by(heights_mm: np.ndarray, spacing_mm: float) -> bool:
    steps = gaps_between_mm(heights_mm) / spacing_mm
    return bool(np.all(np.abs(steps - np.maximum(np.rint(steps), 1)) < 0.05))


def plane_spacing_mm(heights_mm: np.ndarray, likely_mm: Sequence[float]) -> float:
    """The slice spacing of the image on which planes at these heights were drawn.

    Planes with nothing on them are not stored. So a gap that is small or repeats is the spacing,
    but one wide gap spans empty planes, at the first of the `likely_mm` spacings that fits.
    """
    gaps_mm = gaps_between_mm(heights_mm)
    if len(gaps_mm) == 0:
        return likely_mm[0]
    gap_mm = float(gaps_mm.min())
    if gap_mm < THICK_SLICE_MM or np.count_nonzero(gaps_mm < 1.05 * gap_mm) > 1:
        return gap_mm
    steps = 1 if gap_mm < _THICKEST_SLICE_MM else max(round(gap_mm / likely_mm[0]), 1)
    return next((mm for mm in likely_mm if are_spaced_by(heights_mm, mm)), gap_mm / steps)


def grid_for(drawings: Sequence[Drawing], reference: Grid) -> Grid:
    """The voxels of `reference` as far as the drawings reach, split where their planes are closer.

    Each is split into an odd number, which keeps its centre. Placing the labels then reads the
    drawings exactly there, and can tell what fell between.
    """
    parts = np.ones(4)
    for drawing in drawings:
        steps_mm = np.abs(drawing.normal @ reference.affine[:3, :3])
        needed = min(math.ceil(steps_mm.max() / drawing.spacing_mm - 0.05), _MOST_SUBSLICES)
        axis = steps_mm.argmax()
        parts[axis] = max(parts[axis], needed + 1 - needed % 2)
    corners_mm = np.concatenate([drawing.corners_mm for drawing in drawings])
    grid = grid_around(Grid(reference.shape, reference.affine / parts), corners_mm)
    check_size((*grid.shape, 3))
    return grid
