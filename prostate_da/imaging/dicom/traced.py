"""Outlines that were traced through the centres of a mask's outermost pixels, as rt-utils does.

Such a mask reaches half a pixel beyond its outlines, which is much of a small lesion.
"""

from collections.abc import Sequence

import numpy as np
from pydicom import Dataset

from prostate_da.imaging.dicom import tags
from prostate_da.imaging.volume import Grid

_WHOLE_WITHIN = 0.02
_LARGEST_PIXEL_MM = 3.0
_LEAST_STEP_LENGTHS = 3  # A box or an octagon could be drawn on larger pixels as well.


def traced_rim_mm(rtstruct: Dataset, outlines: Sequence[np.ndarray], reference: Grid) -> float:
    """Half a pixel of the image that was traced; 0 for any other file.

    The file does not state the pixel's size, but each step is whole pixels, straight or diagonal.
    """
    if tags.text(rtstruct, "ManufacturerModelName") != "rt-utils" or not outlines:
        return 0.0
    steps_mm = np.concatenate([np.diff(each, axis=0) for each in outlines])
    lengths_mm = np.setdiff1d(np.linalg.norm(steps_mm, axis=1).round(2), 0)
    steps = np.linalg.solve(reference.affine[:3, :3], steps_mm.T)
    if len(lengths_mm) < _LEAST_STEP_LENGTHS:
        pixel_mm = reference.spacing_mm.min()
    elif np.abs(steps - steps.round()).max() < _WHOLE_WITHIN:
        pixel_mm = reference.spacing_mm.min() * np.gcd.reduce(steps.round().astype(int), axis=None)
    else:
        pixel_mm = lengths_mm[0]
    return min(float(pixel_mm), _LARGEST_PIXEL_MM) / 2


def near_outline(points: np.ndarray, corners: np.ndarray, reach_mm: float) -> np.ndarray:
    """Which points lie within `reach_mm` of a polygon's edges. The first two columns count."""
    from scipy.spatial import KDTree

    ring = np.vstack([corners, corners[0]])[:, :2]
    along_mm = np.append(0, np.linalg.norm(np.diff(ring, axis=0), axis=1).cumsum())
    dense_mm = np.arange(0, along_mm[-1], reach_mm / 4)
    edge = np.column_stack([np.interp(dense_mm, along_mm, axis) for axis in ring.T])
    return np.isfinite(KDTree(edge).query(points[:, :2], distance_upper_bound=reach_mm)[0])
