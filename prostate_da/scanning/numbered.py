"""A patient's studies are numbered, and the numbers move when one is added or removed.

So a mask named `P7_2` may have been drawn on the study that is now `P7_1`.
"""

import numpy as np

from prostate_da.errors import InputError
from prostate_da.imaging.geometry import indices_at
from prostate_da.imaging.read import read_volume
from prostate_da.imaging.source import Source
from prostate_da.scanning.found import FoundExam
from prostate_da.scanning.names import NamedFile
from prostate_da.scanning.summary import Summary

_SAME_PLACE_VOXELS = 0.03


def drawn_on_study(
    exam: FoundExam, study: list[Summary], masks: list[NamedFile]
) -> list[NamedFile]:
    """The masks that have the voxels of one of its series. No two visits share those."""
    corners_mm = np.array([one.images.first.position_mm for one in study if one.readable])
    kept = []
    for mask in masks:
        if _has_a_voxel_at(mask, corners_mm):
            kept.append(mask)
        else:
            message = (
                f"this {mask.column} file is not used: it is not on this study's voxels, and the "
                "number in the case changes when a patient's studies are added or removed"
            )
            exam.warn(message, "Put it in its study's folder, or in the manifest.", mask.path)
    return kept


def _has_a_voxel_at(mask: NamedFile, positions_mm: np.ndarray) -> bool:
    try:
        indices = indices_at(read_volume(Source(mask.path), []).grid, positions_mm)
    except InputError:
        return True  # `check` and `run` say what is wrong with it.
    return bool((np.abs(indices - np.rint(indices)) < _SAME_PLACE_VOXELS).all(axis=1).any())
