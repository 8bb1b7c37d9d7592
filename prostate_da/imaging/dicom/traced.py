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


def is_traced(rtstruct: Dataset) -> bool:
    return tags.text(rtstruct, "ManufacturerModelName") == "rt-utils"


def traced_pixel_mm(outlines: Sequence[np.ndarray], reference: Grid) -> float:
    """The file does not say, but each step of an outline is whole pixels, straight or diagonal."""
    steps_mm = np.concatenate([np.diff(each, axis=0) for each in outlines])
    steps = np.linalg.solve(reference.affine[:3, :3], steps_mm.T)
    if np.abs(steps - steps.round()).max() > _WHOLE_WITHIN:
        lengths_mm = np.linalg.norm(steps_mm, axis=1)
        return float(lengths_mm[lengths_mm > 0].min(initial=_LARGEST_PIXEL_MM))
    are_boxes = all(len(each) <= 4 for each in outlines)  # A square would pass for 2 × 2 pixels.
    multiple = 1 if are_boxes else np.gcd.reduce(steps.round().astype(int), axis=None)
    return float(multiple * reference.spacing_mm.min())


def near_outline(points: np.ndarray, corners: np.ndarray, reach_mm: float) -> np.ndarray:
    """Which points lie within `reach_mm` of a polygon's edges. The first two columns count."""
    from scipy.spatial import KDTree

    ring = np.vstack([corners, corners[0]])[:, :2]
    along_mm = np.append(0, np.linalg.norm(np.diff(ring, axis=0), axis=1).cumsum())
    dense_mm = np.arange(0, along_mm[-1], reach_mm / 4)
    edge = np.column_stack([np.interp(dense_mm, along_mm, axis) for axis in ring.T])
    return np.isfinite(KDTree(edge).query(points[:, :2], distance_upper_bound=reach_mm)[0])
