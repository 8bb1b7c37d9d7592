"""The numbers by which a PACS shows the T2's slices."""

import numpy as np

from prostate_da.imaging.dicom.series import select_stack
from prostate_da.imaging.geometry import corners_mm, indices_at
from prostate_da.imaging.read import format_of
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid


def image_numbers(t2: Source, grid: Grid) -> np.ndarray | None:
    """The series and image number of each slice of `grid`, which has the T2's own planes.

    The image number is the InstanceNumber, or the frame's in a multi-frame file. None if the T2
    is not DICOM, was not acquired in these planes, or does not number its images apart.
    """
    if format_of(t2.path) != "dicom":
        return None
    stack = select_stack(t2, [])
    levels = indices_at(stack.grid, corners_mm(grid))[:, 2]
    if np.ptp(levels[:4]) > 0.5:  # The corners of the first slice.
        return None
    frames = [at_position[0] for at_position in stack.slices]
    *_, series, instances, indices = np.array([frame.counters for frame in frames], int).T
    images = indices + 1 if indices.any() else instances
    if len(set(images)) < len(frames):
        return None
    slices = np.linspace(levels[0], levels[-1], grid.shape[0]).round().astype(int)
    return np.column_stack([series, images])[slices.clip(0, len(frames) - 1)]
