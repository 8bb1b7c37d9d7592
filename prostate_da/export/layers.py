"""An exam's saved maps, checked and placed on its T2's grid."""

from pathlib import Path

import numpy as np
from scipy import ndimage

from prostate_da.errors import Finding, InputError
from prostate_da.evaluation.candidates import Candidate, candidate_at, numbered
from prostate_da.evaluation.map_origin import SAME_PLACE_MM, has_same_voxels
from prostate_da.imaging.geometry import distances_outside_mm
from prostate_da.imaging.resample import resample
from prostate_da.imaging.volume import Grid, Volume

MOST_SEGMENTS = 100
_ROUNDING = 1e-4
# Another tool's grid may reach a little past the T2's outer slices.
_MOST_SHARE_OUTSIDE = 0.01


def layer_on(
    grid: Grid, volume: Volume, path: Path, findings: list[Finding], *, nearest: bool
) -> np.ndarray:
    """A map of values in [0, 1], as float32 on `grid`, and 0 where it does not reach."""
    low, high = volume.data.min(), volume.data.max()
    if not -_ROUNDING <= low <= high <= 1 + _ROUNDING:
        raise InputError(
            f"the map has values from {low:g} to {high:g}; expected probabilities from 0 to 1",
            "Save it as probabilities, with 0 outside the mask.",
            file=path,
        )
    if not has_same_voxels(volume.grid, grid):
        _check_inside(volume, grid, path)
        message = "the map is not on the T2's grid, so it was placed by position"
        findings.append(Finding("note", message, file=str(path)))
    return resample(volume, grid, nearest=nearest).astype(np.float32).clip(0, 1)


def _check_inside(volume: Volume, grid: Grid, path: Path) -> None:
    distances_mm = distances_outside_mm(grid, volume.grid.positions_mm(np.argwhere(volume.data)))
    outside = np.count_nonzero(distances_mm > SAME_PLACE_MM)
    if outside > _MOST_SHARE_OUTSIDE * len(distances_mm):
        raise InputError(
            f"{outside / len(distances_mm):.0%} of the map's non-zero voxels lie outside the T2, "
            f"by up to {distances_mm.max():.1f} mm; expected a map of this exam",
            "Check that the maps were made from this manifest.",
            file=path,
        )


def candidates_in(detections: Volume) -> list[Candidate]:
    """The regions of a detection map, by falling score."""
    regions, count = numbered(detections.data)
    if count > MOST_SEGMENTS:
        raise InputError(
            f"there are {count} separate lesion candidates; expected at most {MOST_SEGMENTS}",
            "Remove this file, and the candidates are taken from the probability map.",
        )
    found = [
        candidate_at(np.column_stack(voxels), detections.data[voxels].max(), detections.grid)
        for voxels in ndimage.value_indices(regions, ignore_value=0).values()
    ]
    return sorted(found, key=lambda candidate: -candidate.score)
