"""Finding the peripheral zone in a zone mask. Data sets number their zones differently."""

import numpy as np
from scipy import ndimage

ZONE_FEATURE = "gland.peripheral_zone"
_LEAST_ZONE_SHARE = 0.1
# The inner gland is about half of the whole, and centred this many SDs in front of its centre.
_INNER_SHARE, _INNER_SHIFT_SD = 0.55, 0.8


def in_peripheral_zone(zones: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """Whether each mask voxel is in the most posterior zone."""
    labels, rows = zones[mask], np.nonzero(mask)[1]
    present = np.unique(labels if _rest_is_a_zone(labels) else labels[labels > 0])
    centres = np.array([rows[labels == label].mean() for label in present])
    # Its left and right halves may have a label each.
    return np.isin(labels, present[centres >= centres.max(initial=0) - rows.std() / 4])


def without_gaps(zones: np.ndarray, mask: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """`zones` with each unlabelled mask voxel in the nearest zone.

    Zones and gland often come from different segmenters, whose outlines do not quite agree.
    """
    labels = zones[mask]
    if labels.all() or not labels.any() or _rest_is_a_zone(labels):
        return zones
    nearest = ndimage.distance_transform_edt(
        zones * mask == 0, np.round(spacing_mm, 3), return_distances=False, return_indices=True
    )
    return zones[tuple(nearest)]


def zones_from_shape(mask: np.ndarray) -> np.ndarray:
    """1 for a shell at the back and sides of the gland, and 2 for the rest."""
    superior, posterior, left = ((i - i.mean()) / (i.std() or 1) for i in np.nonzero(mask))
    distance = superior**2 / 2 + (posterior + _INNER_SHIFT_SD) ** 2 + left**2
    zones = np.zeros(mask.shape, np.uint8)
    zones[mask] = 1 + (distance < np.quantile(distance, _INNER_SHARE))
    return zones


def _rest_is_a_zone(labels: np.ndarray) -> bool:
    """A file may outline one zone alone, and leave the other at 0."""
    return len(np.unique(labels[labels > 0])) == 1 and np.mean(labels == 0) >= _LEAST_ZONE_SHARE
