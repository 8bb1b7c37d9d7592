"""Images and masks put on an exam's grid, with an account of what they fail to cover."""

from typing import NamedTuple

import numpy as np

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.geometry import (
    Box,
    box_around,
    corners_mm,
    cropped,
    distances_outside_mm,
    in_standard_order,
    nonzero_box,
)
from prostate_da.imaging.resample import field_of_view, resample
from prostate_da.imaging.volume import Grid, Volume

_SAME_EXAM = "Check that both files are of the same exam and kept their position when converted."
_NEGLIGIBLE_WEIGHT = 0.01
_LEAST_REGION_VOXELS = 4
_LEAST_KEPT_SHARE = 2 / 3
_PADDING_BLOCK = (1, 5, 5)
# Scanners blank the fat around the gland in an ADC map. That takes under 1% of PROSTATEx's glands.
_MOST_RIM_SHARE = 0.02


class Placed(NamedTuple):
    """Finite float32 `values`. Where `covered` is false they only repeat the nearest real one."""

    values: np.ndarray
    covered: np.ndarray


def place_image(
    volume: Volume,
    grid: Grid,
    mask: np.ndarray,
    findings: list[Finding],
    *,
    nearest: bool = False,
    may_be_padded: bool = False,
) -> Placed:
    """A 3D or 4D image on `grid`."""
    volume, covered = cut_to(volume, grid, mask, findings, nearest, may_be_padded)
    values = resample(volume, grid, nearest=nearest, fill=None)
    return Placed(values.astype(np.float32, copy=False), covered)


def cut_to(
    volume: Volume,
    grid: Grid,
    mask: np.ndarray,
    findings: list[Finding],
    nearest: bool = False,
    may_be_padded: bool = False,
) -> tuple[Volume, np.ndarray]:
    """The image's own voxels around `grid` with its gaps filled, and what they cover of `grid`.

    It must have values for at least half of `mask`.
    With `may_be_padded`, blank slices are not values. Nor are blocks of zeros that reach from the
    image's edge past the rim of the mask.
    """
    covered = field_of_view(volume.grid, grid)
    if not covered[mask].any():
        apart_mm = distances_outside_mm(volume.grid, grid.positions_mm(np.argwhere(mask))).min()
        raise InputError(f"the image misses the gland by {apart_mm:.1f} mm", _SAME_EXAM)
    causes = [] if covered[mask].all() else ["lie outside its field of view"]
    volume = in_standard_order(volume)
    box = box_around(volume.grid, corners_mm(grid))
    whole, volume = volume, cropped(volume, box)
    gaps = {}
    if volume.data.dtype.kind == "f" and not np.isfinite(volume.data).all():
        gaps["are NaN or infinite"] = ~_in_every_frame(np.isfinite(volume.data))
    if may_be_padded and (padding := _padding(whole, box, grid, mask)) is not None:
        gaps["lie in its padding of zeros"] = padding
    for cause, gap in gaps.items():
        weights = resample(Volume(gap, volume.grid), grid, nearest=nearest, fill=None)
        in_gap = weights > _NEGLIGIBLE_WEIGHT
        causes += [cause] if in_gap[mask].any() else []
        covered &= ~in_gap
    if gaps:
        volume = _filled_in(volume, np.logical_or.reduce(list(gaps.values())))
    if causes:
        lost, total = np.count_nonzero(mask & ~covered), np.count_nonzero(mask)
        told = f"{lost:,} of {total:,} gland voxels ({lost / total:.1%}) {' or '.join(causes)}"
        _report_share(lost / total, told, findings)
    return volume, covered


def place_labels(labels: Volume, t2_grid: Grid, findings: list[Finding]) -> np.ndarray:
    """Labels on the whole T2, by nearest voxel. At least half of them must lie within it."""
    if not labels.data.any():
        return np.zeros(t2_grid.shape, labels.data.dtype)
    labels = cropped(labels, nonzero_box(labels.data))
    labelled = labels.data != 0
    outside = np.count_nonzero(labelled & ~field_of_view(t2_grid, labels.grid))
    if outside:
        apart_mm = distances_outside_mm(t2_grid, labels.grid.positions_mm(np.argwhere(labelled)))
        if outside == len(apart_mm):
            raise InputError(f"the mask misses the T2 by {apart_mm.min():.1f} mm", _SAME_EXAM)
        share = outside / len(apart_mm)
        told = (
            f"{share:.1%} of the mask's voxels lie outside the T2, by up to {apart_mm.max():.1f} mm"
        )
        _report_share(share, told, findings)
    placed = resample(labels, t2_grid, nearest=True)
    if not placed.any():
        raise InputError(
            f"its {np.count_nonzero(labelled)} labelled voxels all fall between the T2's voxels",
            "Draw the mask on the T2.",
        )
    if np.any(_spacing_mm(labels.grid) < 0.95 * _spacing_mm(t2_grid)):
        _report_thinned(labels, t2_grid, findings)
    return placed


def connected_regions(labels: np.ndarray) -> np.ndarray:
    """A number from 1 for each region of one label whose voxels touch, at least by a corner."""
    from scipy.ndimage import label

    regions = np.zeros(labels.shape, np.int32)
    for value in np.unique(labels[labels != 0]):
        numbers = label(labels == value, np.ones((3, 3, 3)))[0]
        regions += np.where(numbers > 0, numbers + regions.max(), 0)
    return regions


def _spacing_mm(grid: Grid) -> np.ndarray:
    return in_standard_order(Volume(np.broadcast_to(0, grid.shape), grid)).grid.spacing_mm


def _report_thinned(labels: Volume, t2_grid: Grid, findings: list[Finding]) -> None:
    """A region of a finer mask, such as a second lesion, can fall between the T2's slices."""
    regions = connected_regions(labels.data) * field_of_view(t2_grid, labels.grid)
    drawn = np.bincount(regions.ravel())[1:] * labels.grid.voxel_volume_mm3
    placed = resample(Volume(regions, labels.grid), t2_grid, nearest=True)
    kept = np.bincount(placed[placed > 0], minlength=len(drawn) + 1)[1:] * t2_grid.voxel_volume_mm3
    is_large = drawn >= _LEAST_REGION_VOXELS * t2_grid.voxel_volume_mm3
    if (thinned := is_large & (kept < _LEAST_KEPT_SHARE * drawn)).any():
        message = (
            f"{thinned.sum()} of its {is_large.sum()} regions fall largely between the T2's "
            f"voxels: {kept[thinned].sum():.0f} of their {drawn[thinned].sum():.0f} mm³ are left"
        )
        findings.append(Finding("warning", message, "Draw the mask on the T2."))


def _report_share(lost_share: float, told: str, findings: list[Finding]) -> None:
    if lost_share > 0.5:
        raise InputError(f"{told}; expected under half", _SAME_EXAM)
    findings.append(Finding("warning", f"{told}; they are left out"))


def _in_every_frame(flags: np.ndarray) -> np.ndarray:
    return np.asarray(flags.all(axis=3)) if flags.ndim > 3 else flags


def _padding(whole: Volume, box: Box, grid: Grid, mask: np.ndarray) -> np.ndarray | None:
    """The zeros within `box` that are no values; None unless some lie in the mask."""
    part = cropped(whole, box)

    def share_of_mask(voxels: np.ndarray) -> float:
        if not voxels.any():
            return 0.0
        return resample(Volume(voxels, part.grid), grid, nearest=True)[mask].mean()

    zeros = _in_every_frame(part.data == 0)
    if share_of_mask(zeros) > _MOST_RIM_SHARE:
        blocks = _zero_blocks(whole.data)[box]
        if share_of_mask(blocks) > _MOST_RIM_SHARE:
            return blocks
    blank_slices = zeros & zeros.all(axis=(1, 2), keepdims=True)
    return blank_slices if share_of_mask(blank_slices) else None


def _zero_blocks(data: np.ndarray) -> np.ndarray:
    """What an earlier resampling filled with 0. Noise that was clipped at 0 forms no such block."""
    from scipy.ndimage import binary_opening, label

    blocks = label(binary_opening(_in_every_frame(data == 0), np.ones(_PADDING_BLOCK)))[0]
    at_edge = np.union1d(blocks[:, [0, -1]], blocks[:, :, [0, -1]])
    return np.isin(blocks, at_edge[at_edge > 0])


def _filled_in(volume: Volume, gaps: np.ndarray) -> Volume:
    """The volume with each voxel of `gaps` copied from the nearest sound one."""
    from scipy.ndimage import distance_transform_edt

    # Rounded, so that a header's last digits do not decide between equally near voxels.
    spacing_mm = volume.grid.spacing_mm.round(3)
    nearest = distance_transform_edt(gaps, spacing_mm, return_distances=False, return_indices=True)
    data = np.zeros_like(volume.data) if gaps.all() else volume.data[tuple(nearest)]
    return Volume(data, volume.grid)
