"""Find the gland by moving the network's window until it holds all of it.

Nearly every exam is centred on the prostate, so one window usually does.
"""

from itertools import product
from typing import Protocol

import numpy as np
from scipy import ndimage

from prostate_da.errors import InputError
from prostate_da.imaging import geometry
from prostate_da.imaging.resample import field_of_view, resample
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.segmentation.network import WINDOW_SHAPE, WINDOW_SPACING_MM

# Median log-odds within an outline: 4.6 to 6.8 on ten real prostates, under 2 on other tissue.
LEAST_LOG_ODDS = 3.0
# Half of the smallest adult glands.
LEAST_GLAND_ML = 5.0
# The network marks specks of other tissue too, which are not worth following.
_LEAST_PIECE_ML = 1.0
# Windows overlap by a fifth, so that one of them holds a good piece of any gland.
_STRIDE_MM = 80.0
# Enough for 450 × 450 × 280 mm. Each takes seconds, so a larger image is tried only in its middle.
MOST_STARTS = 75
# Less than any gland's width, so that none can hide in so narrow a border of the image.
_UNSEARCHED_BORDER_MM = 15.0
# A gland within 3 mm of a window's face may go on beyond it.
_WINDOW_CORE = np.s_[1:-1, 4:-4, 4:-4]
# Two moves centre a gland that was first seen by its edge. The others are for widening.
_MOST_MOVES = 4
# A gland that is this well centred, and still cut off, is larger than the window.
_CENTRED_MM = 4.0
_WIDENING = 1.25
# Beyond the network's own range, for where there is no image.
_NOT_GLAND = -20.0


class Segmenter(Protocol):
    def log_odds(self, window: np.ndarray) -> np.ndarray: ...


def find_gland(t2: Volume, network: Segmenter) -> Volume:
    """The gland's mask, on a part of the grid of `t2`."""
    t2 = geometry.in_standard_order(t2)
    starts_mm = _starts_mm(t2.grid)
    is_searched = len(starts_mm) <= MOST_STARTS
    for start_mm in starts_mm if is_searched else starts_mm[:1]:
        log_odds = _follow(t2, start_mm, network)
        if log_odds is not None and _is_prostate(log_odds):
            return _outline(log_odds, t2.grid)
    if not is_searched:
        size = " × ".join(f"{mm:,.0f}" for mm in (t2.grid.spacing_mm * t2.grid.shape)[::-1])
        raise InputError(
            f"no prostate was found in the middle of the T2, and to search all its {size} mm "
            f"would take {len(starts_mm):,} windows; expected at most {MOST_STARTS}",
            "Crop it to the pelvis, and check that its voxel sizes are in millimetres.",
        )
    raise InputError(
        "no prostate was found in the T2; expected an axial T2-weighted image of the whole gland",
        "Check that the t2 cell names that series. If it does, outline the gland in 3D Slicer or "
        "ITK-SNAP, and name the file in the mask column.",
    )


def _starts_mm(grid: Grid) -> np.ndarray:
    """The centres of windows that cover the image, from its middle outwards."""
    window_mm = np.multiply(WINDOW_SHAPE, WINDOW_SPACING_MM)
    reach_mm = ((grid.spacing_mm * grid.shape - window_mm) / 2 - _UNSEARCHED_BORDER_MM).clip(0)
    along = (np.linspace(-mm, mm, 2 * int(np.ceil(mm / _STRIDE_MM)) + 1) for mm in reach_mm)
    offsets_mm = np.array(sorted(product(*along), key=np.linalg.norm))
    return _centre_mm(grid) + offsets_mm @ geometry.directions(grid).T


def _follow(t2: Volume, centre_mm: np.ndarray, network: Segmenter) -> Volume | None:
    """The log-odds in a window that holds all of what the first shows a piece of, if anything."""
    scale = 1.0
    for _ in range(1 + _MOST_MOVES):
        window = _window(t2.grid, centre_mm, scale)
        values = np.nan_to_num(resample(t2, window), posinf=0, neginf=0)
        if not values.any() or np.ptp(values[values != 0]) == 0:
            return None
        log_odds = np.where(field_of_view(t2.grid, window), network.log_odds(values), _NOT_GLAND)
        piece = _surest_region(log_odds)
        if _volume_ml(piece, window) < _LEAST_PIECE_ML:
            return None
        if piece[_WINDOW_CORE].sum() == piece.sum():
            return Volume(log_odds, window)
        middle_mm = _centre_mm(geometry.cropped_grid(window, geometry.nonzero_box(piece)))
        if np.linalg.norm(middle_mm - centre_mm) < _CENTRED_MM:
            scale *= _WIDENING
        centre_mm = middle_mm
    return None


def _window(grid: Grid, centre_mm: np.ndarray, scale: float) -> Grid:
    affine = np.eye(4)
    affine[:3, :3] = geometry.directions(grid) * WINDOW_SPACING_MM * scale
    affine[:3, 3] = centre_mm - _centre_mm(Grid(WINDOW_SHAPE, affine))
    # Onto a slice of the T2, since slices that are blended from two are blurred.
    between = geometry.indices_at(grid, affine[:3, 3])[0]
    affine[:3, 3] -= (between - np.floor(between + 0.25)) * grid.affine[:3, 0]
    return Grid(WINDOW_SHAPE, affine)


def _is_prostate(log_odds: Volume) -> bool:
    gland = _surest_region(log_odds.data)
    is_sure = np.median(log_odds.data[gland]) >= LEAST_LOG_ODDS
    return bool(is_sure) and _volume_ml(gland, log_odds.grid) >= LEAST_GLAND_ML


def _outline(log_odds: Volume, grid: Grid) -> Volume:
    """Cut at even odds on the T2's own voxels, so that the outline is as smooth as they allow."""
    part = geometry.cropped_grid(
        grid, geometry.box_around(grid, geometry.corners_mm(log_odds.grid))
    )
    gland = _surest_region(resample(log_odds, part, fill=_NOT_GLAND))
    gland_part = geometry.cropped(Volume(gland, part), geometry.nonzero_box(gland))
    # A cyst, the urethra or a tumour can leave a hole.
    filled = np.array([ndimage.binary_fill_holes(plane) for plane in gland_part.data])
    return Volume(filled, gland_part.grid)


def _surest_region(log_odds: np.ndarray) -> np.ndarray:
    """Of the connected regions above even odds, the one with the highest sum."""
    marked = log_odds > 0
    regions, count = ndimage.label(marked)
    return regions == np.bincount(regions[marked], log_odds[marked]).argmax() if count else marked


def _centre_mm(grid: Grid) -> np.ndarray:
    return geometry.corners_mm(grid).mean(axis=0)


def _volume_ml(mask: np.ndarray, grid: Grid) -> float:
    return np.count_nonzero(mask) * grid.voxel_volume_mm3 / 1000
