"""The numbers by which a PACS shows the T2's slices."""

from collections.abc import Sequence

import numpy as np

from prostate_da.imaging.dicom.frames import Frame
from prostate_da.imaging.dicom.series import select_stack
from prostate_da.imaging.geometry import corners_mm, indices_at
from prostate_da.imaging.read import format_of
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid


def image_numbers(t2: Source, grid: Grid) -> np.ndarray | None:
    """The series and image number of each slice of `grid`, which has the T2's own planes.

    None if the T2 is not DICOM, was not acquired in these planes, or numbers its images alike.
    """
    if format_of(t2.path) != "dicom":
        return None
    stack = select_stack(t2, [])
    levels = indices_at(stack.grid, corners_mm(grid))[:, 2]
    if np.ptp(levels[:4]) > 0.5:  # The corners of the first slice.
        return None
    frames = [at_position[0] for at_position in stack.slices]
    if not (images := frame_numbers(frames)):
        return None
    series = [int(frame.counters[2]) for frame in frames]
    slices = np.linspace(levels[0], levels[-1], grid.shape[0]).round().astype(int)
    return np.column_stack([series, images])[slices.clip(0, len(frames) - 1)]


def frame_numbers(frames: Sequence[Frame]) -> list[int] | None:
    """Each InstanceNumber or, in a multi-frame file, frame number. None if two are the same."""
    *_, instances, indices = np.array([frame.counters for frame in frames], int).T
    numbers = (indices + 1 if indices.any() else instances).tolist()
    return numbers if len(set(numbers)) == len(frames) else None
