"""The search beyond an automatic gland mask, which leaves out a seventh of lesion volume.

Features, normalisation and training see the gland alone, as a classifier has never met muscle or
rectal wall. The finished map then grows into a margin, as far as the tissue there looks like
cancer on diffusion.
"""

from contextlib import suppress

import numpy as np
from scipy import ndimage

from prostate_da.errors import Finding, InputError
from prostate_da.exams.exam import Anatomy, on_mask
from prostate_da.imaging.geometry import nonzero_box
from prostate_da.imaging.nifti import read_comments
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid

# In the header of each mask that we made. Editors built on ITK drop it when they save.
AUTOMATIC_MASK = "prostate-da automatic gland mask, by TAPS (LaViolette lab)"
BEYOND_GLAND_MM = 3.0
# Of the widest cross-section. A whole gland tapers to less at its base and apex.
_MOST_SHARE_AT_EDGE = 0.5


def is_automatic(mask: Source | None) -> bool:
    with suppress(InputError):  # Ours always load. Another's is judged where its voxels are read.
        return mask is not None and AUTOMATIC_MASK in read_comments(mask.path)
    return False


def automatic_mask_findings(mask: np.ndarray, t2: np.ndarray) -> list[Finding]:
    """`mask` is on the whole `t2`, which ends where only zeros or NaN follow."""
    mask = mask[nonzero_box((t2 > 0) | (t2 < 0))]
    remedy = "Look at its outline with `prostate-da check --sheets`."
    findings = [Finding("note", "the gland mask is automatic", remedy)]
    for axis in range(3):
        areas = mask.sum(axis=tuple({0, 1, 2} - {axis}))
        if areas[[0, -1]].max() > _MOST_SHARE_AT_EDGE * areas.max():
            message = "the gland seems to go on beyond the T2, where nothing is searched"
            return [*findings, Finding("warning", message, "Name a T2 that holds all of it.")]
    return findings


def margin_voxels(grid: Grid) -> tuple[int, ...]:
    """The margin's width along each axis. It takes in the next slice, however thick."""
    return tuple(max(1, round(BEYOND_GLAND_MM / mm)) for mm in grid.spacing_mm.round(3))


def margin_of(anatomy: Anatomy) -> np.ndarray:
    """The voxels outside the mask and within about 3 mm of it."""
    widths = margin_voxels(anatomy.grid)
    box, margin = nonzero_box(anatomy.mask, widths), np.zeros_like(anatomy.mask)
    share = ndimage.distance_transform_edt(~anatomy.mask[box], 1 / np.array(widths))
    margin[box] = (share > 0) & (share < 1.001)
    return margin


def score_map(anatomy: Anatomy, scores: np.ndarray) -> np.ndarray:
    """The mask voxels' scores on `anatomy.grid`, grown into its margin if it has one. 0 elsewhere.

    A voxel of the margin takes the highest score that reaches it from the gland nearby, and no
    score passes through a voxel with a lower ceiling.
    """
    volume = on_mask(anatomy.mask, scores)
    if anatomy.margin_ceiling is None:
        return volume
    slices, rows, columns = widths = margin_voxels(anatomy.grid)
    box = nonzero_box(anatomy.mask, widths)
    part, ceiling = volume[box], np.where(anatomy.mask, volume, anatomy.margin_ceiling)[box]
    for size in [(1, 3, 3)] * max(rows, columns) + [(3, 1, 1)] * slices:
        part = np.minimum(ndimage.maximum_filter(part, size), ceiling)
    volume[box] = part
    return volume
