"""The values of a label image: which can be labels, and which of them a cell picks."""

import re

import numpy as np

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.geometry import nonzero_box
from prostate_da.imaging.volume import Volume

VALUES = re.compile(r"\s*\d+\s*(\+\s*\d+\s*)*")
# Saving labels as scaled 8-bit integers moves them by up to about 0.01.
_ROUNDING = 0.02
_MOST_LABELS = 100
_LARGEST_LABEL = 65_535
# Soft masks run to 100 or to 255. True labels are regions, in which few neighbours differ.
_LEAST_SOFT_VALUE, _LEAST_SOFT_VALUES, _MOST_DIFFERING_NEIGHBOURS = 50, 4, 1 / 3
_LEAST_RIMMED_VALUES, _LEAST_RIM_SHARE = 3, 0.95
_THRESHOLD_IT = "Threshold it, and resample masks with nearest-neighbour interpolation."


def picked_values(volume: Volume, selector: str, findings: list[Finding]) -> Volume:
    if not selector:
        if volume.data.max() >= _LEAST_SOFT_VALUE and _is_soft(volume):
            message = f"the mask fades at its edge, through {_values_in(volume.data)}"
            raise InputError(f"{message}; expected labels", _THRESHOLD_IT)
        if rim := _rim_value(volume.data):
            message = (
                f"its value {rim} only rims higher ones, as after interpolation or in a sum of "
                "several readers, yet counts as much"
            )
            findings.append(Finding("warning", message, "Pick the values that count, as in #2+3."))
        return volume
    if not VALUES.fullmatch(selector):
        raise InputError(
            f"#{selector} names a segment, but this file's labels are only numbers",
            "Pick values instead, such as #2 or #1+2.",
        )
    data = volume.data * np.isin(volume.data, [int(part) for part in selector.split("+")])
    if volume.data.any() and not data.any():
        message = f"no voxel has the value {selector}; found {_values_in(volume.data)}"
        findings.append(Finding("warning", message, "Check what follows #."))
    return Volume(data, volume.grid)


def whole_numbers(volume: Volume) -> Volume:
    data = volume.data
    if data.dtype.kind == "f":
        stored = np.nan_to_num(data, nan=0.0, posinf=-1.0, neginf=-1.0)
        data = np.rint(stored)
        if np.abs(stored - data).max() > _ROUNDING or (stored.any() and not data.any()):
            raise InputError(
                f"the mask holds fractions: {_values_in(stored)}; expected whole numbers",
                _THRESHOLD_IT,
            )
    largest = data.max()
    if data.min() < 0 or largest > _LARGEST_LABEL or _has_many_values(data, largest):
        raise InputError(
            f"the mask holds {_values_in(data)}; expected 0 outside and at most {_MOST_LABELS} "
            f"labels from 1 to {_LARGEST_LABEL}",
            "Check that the cell names a mask and not an image.",
        )
    return Volume(data.astype(np.uint8 if largest < 256 else np.uint16, copy=False), volume.grid)


def _has_many_values(data: np.ndarray, largest: float) -> bool:
    return largest > _MOST_LABELS and len(np.unique(data[data != 0])) > _MOST_LABELS


def _is_soft(volume: Volume) -> bool:
    """Whether it was interpolated or smoothed, and then stored as whole numbers."""
    data = np.moveaxis(
        volume.data[nonzero_box(volume.data)], int(volume.grid.spacing_mm.argmin()), 0
    )
    lower, higher = np.minimum(data[1:], data[:-1]), np.maximum(data[1:], data[:-1])
    off_core = (lower > 0) & (lower < data.max())
    return len(np.unique(lower[off_core])) >= _LEAST_SOFT_VALUES and bool(
        np.mean((lower != higher)[off_core]) > _MOST_DIFFERING_NEIGHBOURS
    )


def _rim_value(data: np.ndarray) -> int:
    """The lowest of three or more labels, if nearly all of it touches a higher one; else 0."""
    if data.max() < _LEAST_RIMMED_VALUES:
        return 0
    data = data[nonzero_box(data)]
    values = np.flatnonzero(np.bincount(data.ravel())[1:]) + 1
    if len(values) < _LEAST_RIMMED_VALUES:
        return 0
    from scipy.ndimage import maximum_filter

    touches = maximum_filter(data, 3)[data == values[0]] > values[0]
    return int(values[0]) if touches.mean() > _LEAST_RIM_SHARE else 0


def _values_in(data: np.ndarray) -> str:
    values = np.unique(data)
    if len(values) <= 8:
        return ", ".join(f"{value:.4g}" for value in values)
    some = values[np.linspace(0, len(values) - 1, 6).astype(int)]
    return f"{len(values):,} values such as {_values_in(some)}"
