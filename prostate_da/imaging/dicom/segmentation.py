"""The frames of a DICOM SEG, stacked into voxels."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.uid import RLELossless

from prostate_da.errors import InputError
from prostate_da.imaging.dicom.frames import Frame, frames_of, group_finder
from prostate_da.imaging.dicom.pixels import decoded_frames
from prostate_da.imaging.dicom.planes import (
    SAME_PLANE_MM,
    Drawing,
    are_spaced_by,
    plane_spacing_mm,
    slice_step_mm,
)
from prostate_da.imaging.dicom.stack import check_on_grid, frame_grid, normal, same_plane
from prostate_da.imaging.geometry import corners_mm, cropped, nonzero_box
from prostate_da.imaging.guards import check_size
from prostate_da.imaging.resample import resample
from prostate_da.imaging.segments import Segment
from prostate_da.imaging.volume import Grid, Volume

# pydicom 3.0 decodes neither of these at one bit a pixel.
_UNREAD_COMPRESSIONS = {
    RLELossless: "RLE",
    "1.2.840.10008.1.2.8.1": "Deflated Image Frame Compression",
}


def seg_drawings(
    dataset: Dataset, path: Path, segments: Sequence[Segment], reference: Grid
) -> list[Drawing | None]:
    """One for each of `segments`; None for one with no voxel."""
    compression = _UNREAD_COMPRESSIONS.get(dataset.file_meta.TransferSyntaxUID)
    if compression and dataset.BitsAllocated == 1:
        raise InputError(
            f"its one-bit frames are compressed with {compression}, which is not read",
            "Export the SEG uncompressed, or as a NIfTI mask.",
        )
    frames, stored = frames_of(dataset, path), decoded_frames(dataset)
    if dataset.SegmentationType == "LABELMAP":
        return [_drawing(frames, stored == segment.number, reference) for segment in segments]
    numbers = [
        group_finder(dataset, own)("SegmentIdentificationSequence").ReferencedSegmentNumber
        for own in dataset.PerFrameFunctionalGroupsSequence
    ]
    owned = [np.flatnonzero(np.equal(numbers, segment.number)) for segment in segments]
    return [
        _drawing([frames[index] for index in own], _binary(stored[own], dataset), reference)
        for own in owned
    ]


def _binary(pixels: np.ndarray, dataset: Dataset) -> np.ndarray:
    full = dataset.get("MaximumFractionalValue") or 1
    fractions = np.unique(pixels[(pixels > 1) & (pixels != full)]) / full
    if len(fractions):
        raise InputError(
            f"the segment holds fractions such as {fractions[:6].round(2).tolist()}; "
            "expected only 0 and 1",
            "Threshold it, and save a binary SEG.",
        )
    return pixels > 0


def _drawing(frames: Sequence[Frame], pixels: np.ndarray, reference: Grid) -> Drawing | None:
    if not pixels.any():
        return None
    grid, slice_indices = _grid_of(frames, reference)
    data = np.zeros(grid.shape[::-1], bool)
    for z, frame_pixels in zip(slice_indices, pixels, strict=True):
        data[z] |= frame_pixels
    volume = cropped(Volume(data.T, grid), nonzero_box(data.T))
    fill = partial(resample, volume, nearest=True)
    return Drawing(corners_mm(volume.grid, 0.5), normal(frames[0]), grid.spacing_mm[2], fill)


def _grid_of(frames: Sequence[Frame], reference: Grid) -> tuple[Grid, list[int]]:
    """A regular grid that holds the frames, of which the empty ones may have been omitted."""
    if not all(frame.is_placed and same_plane(frame, frames[0]) for frame in frames):
        raise InputError(
            "its frames have no position, or differ in orientation; expected parallel slices",
            "Export the segmentation again on the axial T2.",
        )
    up = normal(frames[0])
    heights_mm = np.array([frame.position_mm for frame in frames]) @ up
    lowest, highest = frames[int(heights_mm.argmin())], frames[int(heights_mm.argmax())]
    spacing_mm = _frame_spacing_mm(lowest, heights_mm, slice_step_mm(reference, up))
    indices = np.rint((heights_mm - heights_mm.min()) / spacing_mm).astype(int)
    span_mm = np.subtract(highest.position_mm, lowest.position_mm)
    step_mm = span_mm / indices.max() if indices.max() else up * spacing_mm
    grid = frame_grid(lowest, step_mm, indices.max() + 1)
    check_size(grid.shape)
    check_on_grid(grid, list(zip(frames, indices.tolist(), strict=True)))
    return grid, indices.tolist()


def _frame_spacing_mm(frame: Frame, heights_mm: np.ndarray, reference_mm: float) -> float:
    """Where the header gives less than the reference's spacing, the frames' positions decide."""
    stated_mm = abs(frame.slice_spacing_mm or frame.thickness_mm or 0)
    is_thick = stated_mm > 0.95 * reference_mm
    likely_mm = [stated_mm, reference_mm] if is_thick else [reference_mm]
    options_mm = [plane_spacing_mm(heights_mm, likely_mm), stated_mm, reference_mm]
    if is_thick and frame.slice_spacing_mm:
        options_mm.insert(0, stated_mm)
    fitting = (mm for mm in options_mm if mm > SAME_PLANE_MM and are_spaced_by(heights_mm, mm))
    return next(fitting, reference_mm)
