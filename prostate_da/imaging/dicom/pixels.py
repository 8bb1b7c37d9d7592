"""The pixels of a stack, decoded and scaled."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydicom import Dataset
from pydicom.pixels import get_decoder
from pydicom.uid import UID

from prostate_da.errors import InputError
from prostate_da.imaging.dicom.frames import Frame, read_dataset
from prostate_da.imaging.dicom.kinds import kind_of
from prostate_da.imaging.dicom.stack import Stack
from prostate_da.imaging.guards import reading
from prostate_da.imaging.volume import Volume


def stack_volume(stack: Stack) -> Volume:
    """Each frame scaled by its own slope and intercept, as float32 unless none needs scaling."""
    frames = [frame for group in stack.slices for frame in group]
    gains = _philips_gains(frames)
    by_file: dict[Path, list[int]] = defaultdict(list)
    for number, frame in enumerate(frames):
        by_file[frame.path].append(number)
    volumes = len(stack.slices[0])
    # The type grows only as far as the values need, which halves the memory of a long DCE series.
    data = np.empty((volumes, len(stack.slices), *frames[0].shape), np.uint8)
    for path, numbers in by_file.items():
        with reading(path, "DICOM"):
            dataset = read_dataset(path, pixels=True)
            stored, padding = decoded_frames(dataset), dataset.get("PixelPaddingValue")
            for number in numbers:
                frame, (z, volume) = frames[number], divmod(number, volumes)
                values = _scaled(stored[frame.index], frame, gains[number])
                if isinstance(padding, int):  # As 0, the way that other files pad.
                    values = values * (
                        stored[frame.index] != np.array(padding).astype(stored.dtype)
                    )
                data = data.astype(np.promote_types(data.dtype, values.dtype), copy=False)
                data[volume, z] = values
    return Volume(data.T if len(data) > 1 else data[0].T, stack.grid)


def decoded_frames(dataset: Dataset) -> np.ndarray:
    """Stored values as (frame, row, column), from any transfer syntax that has a decoder."""
    syntax = dataset.file_meta.TransferSyntaxUID
    if not _has_decoder(syntax):
        raise InputError(
            f"its pixels are compressed as {syntax.name}, for which no decoder is installed",
            "Export the series uncompressed.",
        )
    return dataset.pixel_array.reshape(-1, dataset.Rows, dataset.Columns)


def _has_decoder(syntax: UID) -> bool:
    try:
        return get_decoder(syntax).is_available
    except NotImplementedError:
        return False


def _scaled(stored: np.ndarray, frame: Frame, gain: float) -> np.ndarray:
    slope, intercept = frame.slope * gain, frame.intercept * gain
    if (slope, intercept) == (1, 0) and stored.dtype.kind != "f":
        return stored
    return (stored * slope + intercept).astype(np.float32)


def _philips_gains(frames: list[Frame]) -> list[float]:
    """What brings each frame to the first one's scale, which Philips may choose anew for each.

    The signal is the rescaled value over slope × scale slope. A map has its own unit instead.
    """
    scales = [frame.slope * (frame.philips_scale_slope or 0) for frame in frames]
    if kind_of(frames[0]).map or not all(scales):
        return [1.0] * len(frames)
    return [scales[0] / scale for scale in scales]
