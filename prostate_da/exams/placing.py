"""Images and masks put on an exam's grid, with an account of what they fail to cover."""

from typing import NamedTuple

import numpy as np

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.geometry import (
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


class Placed(NamedTuple):
    """Finite float32 `values`. Where `covered` is false they only repeat the nearest real one."""

    values: np.ndarray
    covered: np.ndarray


def place_image(
    volume: Volume, grid: Grid, mask: np.ndarray, findings: list[Finding], *, nearest: bool = False
) -> Placed:
    """A 3D or 4D image on `grid`. It must have values for at least half of `mask`."""
    covered = field_of_view(volume.grid, grid)
    if not covered[mask].any():
        apart_mm = distances_outside_mm(volume.grid, grid.positions_mm(np.argwhere(mask))).min()
        raise InputError(f"the image misses the gland by {apart_mm:.1f} mm", _SAME_EXAM)
    causes = [] if covered[mask].all() else ["lie outside its field of view"]
    volume = in_standard_order(volume)
    volume = cropped(volume, box_around(volume.grid, corners_mm(grid)))
    if volume.data.dtype.kind == "f" and not np.isfinite(volume.data).all():
        volume, holes = _without_holes(volume)
        in_hole = resample(holes, grid, nearest=nearest, fill=None) > _NEGLIGIBLE_WEIGHT
        causes += ["are NaN or infinite"] if in_hole[mask].any() else []
        covered &= ~in_hole
    if causes:
        lost, total = np.count_nonzero(mask & ~covered), np.count_nonzero(mask)
        told = f"{lost:,} of {total:,} gland voxels ({lost / total:.1%}) {' or '.join(causes)}"
        _report_share(lost / total, told, findings)
    values = resample(volume, grid, nearest=nearest, fill=None)
    return Placed(values.astype(np.float32, copy=False), covered)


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
    return placed


def _report_share(lost_share: float, told: str, findings: list[Finding]) -> None:
    if lost_share > 0.5:
        raise InputError(f"{told}; expected under half", _SAME_EXAM)
    findings.append(Finding("warning", f"{told}; they are left out"))


def _without_holes(volume: Volume) -> tuple[Volume, Volume]:
    """The volume with each non-finite voxel copied from the nearest sound one, and those voxels."""
    from scipy.ndimage import distance_transform_edt

    holes = ~np.isfinite(volume.data).reshape(*volume.grid.shape, -1).all(axis=3)
    # Rounded, so that a header's last digits do not decide between equally near voxels.
    spacing_mm = volume.grid.spacing_mm.round(3)
    nearest = distance_transform_edt(holes, spacing_mm, return_distances=False, return_indices=True)
    data = np.zeros_like(volume.data) if holes.all() else volume.data[tuple(nearest)]
    return Volume(data, volume.grid), Volume(holes, volume.grid)
