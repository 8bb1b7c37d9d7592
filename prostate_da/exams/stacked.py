"""Some converters stack a series' b-values along its slices, and spread them over one volume."""

import numpy as np

from prostate_da.errors import InputError
from prostate_da.imaging.geometry import in_standard_order
from prostate_da.imaging.volume import Volume

_THICKEST_MM = 2.6  # Two b-values halve the spacing.
_LEAST_SLICES, _MOST_B_VALUES = 6, 12
_LEAST_GAIN = 1.2  # From one b-value to the next.
# Real slices correlate by 0.9 with themselves at the next b-value, and by 0.35 with far ones.
_LEAST_RISE_IN_CORRELATION = 0.25
_PIXELS_A_SIDE = 48


def require_unstacked(dwi: Volume) -> None:
    dwi = in_standard_order(dwi)
    count, slice_mm = dwi.grid.shape[0], dwi.grid.spacing_mm[0]
    if dwi.data.shape[3] > 1 or slice_mm > _THICKEST_MM or count < 2 * _LEAST_SLICES:
        return
    step = max(1, dwi.grid.shape[1] // _PIXELS_A_SIDE)
    slices = np.nan_to_num(dwi.data[:, ::step, ::step].reshape(count, -1).astype(float))
    if slices.std(axis=1).all() and (_alternate(slices) or _repeat(slices)):
        raise InputError(
            f"its {count} slices of {slice_mm:.1f} mm show the same anatomy several times, as when "
            "several b-values are stacked in one 3D image",
            "Give the DICOM series itself, or convert it with dcm2niix.",
        )


def _alternate(slices: np.ndarray) -> bool:
    """All b-values of one slice, and then those of the next."""
    steps = np.diff(np.log(np.abs(slices).mean(axis=1)))
    turns = np.mean(steps[1:] * steps[:-1] < 0)
    return bool(np.median(np.abs(steps)) > np.log(_LEAST_GAIN) and turns > 0.25)


def _repeat(slices: np.ndarray) -> bool:
    """All slices of one b-value, and then those of the next."""
    count, correlations = len(slices), np.corrcoef(slices)
    periods = (count // parts for parts in range(2, _MOST_B_VALUES + 1) if count % parts == 0)
    return any(
        np.diag(correlations, period).mean() - np.diag(correlations, period // 2).mean()
        > _LEAST_RISE_IN_CORRELATION
        for period in periods
        if period >= _LEAST_SLICES
    )
