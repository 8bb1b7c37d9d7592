"""The images that an exam's features came from, small enough to keep for the report's viewer."""

import math
from dataclasses import dataclass

import numpy as np

from prostate_da.features.images import WorkingImages
from prostate_da.imaging.geometry import nonzero_box

SURROUNDINGS_MM = 14.0
TOP_LEVEL = 255


@dataclass(frozen=True, eq=False)
class Preview:
    """A crop round the mask, with all of the exam's slices and square pixels.

    Levels 0 to 255 span `value_range`. `corner_mm` is how far down and across the exam's grid
    the first pixel's centre lies from that of the grid's first voxel.
    """

    levels: np.ndarray
    value_range: tuple[float, float]
    corner_mm: tuple[float, float]
    spacing_mm: float


def previews_of(images: WorkingImages) -> dict[str, Preview]:
    """Every sequence but the T2, which the anatomy has at its own resolution."""
    spacing_mm = float(images.plane.spacing_mm[1])
    margin = math.ceil(SURROUNDINGS_MM / spacing_mm)
    _, rows, columns = nonzero_box(images.plane.mask, (0, margin, margin))
    corner_mm = rows.start * spacing_mm, columns.start * spacing_mm
    mask, previews = images.plane.mask[:, rows, columns], {}
    for sequence in images.resampled:
        if sequence != "t2":
            crop = images.resampled[sequence][:, rows, columns]
            span = value_range(crop, mask)
            previews[sequence] = Preview(as_levels(crop, *span), span, corner_mm, spacing_mm)
    return previews


def value_range(image: np.ndarray, mask: np.ndarray) -> tuple[float, float]:
    """Every value within the mask, and all but the extremes of those around it."""
    low, high = np.percentile(image[:, ::2, ::2], [0.5, 99.5])
    inside = image[mask]
    return float(inside.min(initial=low)), float(inside.max(initial=high))


def as_levels(values: np.ndarray, low: float, high: float, top: int = TOP_LEVEL) -> np.ndarray:
    return np.rint(np.clip((values - low) / ((high - low) or 1), 0, 1) * top).astype(np.uint8)
