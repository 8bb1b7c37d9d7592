"""Beside a hip implant or a failed coil element the high-b signal fades, and a cancer with it."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from prostate_da.errors import Finding
from prostate_da.features.corrections import log_signal, shading_terms
from prostate_da.features.plane import WorkingPlane

# Of the log signal, for each SD of the gland's width. Real glands have up to 0.1.
MOST_SLOPE = 0.18
# In s/mm², the highest in use. A cancer on one side is as much brighter as its ADC then allows.
HIGHEST_B = 2000
FIELD_SMOOTHING_MM = 4.0  # The edge of an implant's void is about this sharp.
_SIDES_APART_SD = 2
_LEAST_VOXELS = 2000
_ROW_STEP = 2
_LEAST_SUPPORT = 1e-3


@dataclass(frozen=True, eq=False)
class Fade:
    """`slope` is that of the log gain towards the left, and `gain` is the same in every slice."""

    slope: float
    gain: np.ndarray

    def finding(self, *, is_evened: bool) -> Finding:
        message = (
            f"the dwi on the patient's {'right' if self.slope > 0 else 'left'} has only "
            f"{math.exp(-abs(self.slope) * _SIDES_APART_SD):.0%} of the other side's signal at "
            "equal ADC, so a cancer there is harder to find"
        )
        message += ", even with the image evened out" * is_evened
        return Finding("warning", message, "Look for an implant or a coil fault.")


def find_fade(images: dict[str, np.ndarray], plane: WorkingPlane) -> Fade | None:
    """The difference between the gland's sides that their ADC cannot explain, if it is large."""
    if not {"t2", "adc", "dwi"} <= set(images) or np.count_nonzero(plane.mask) < _LEAST_VOXELS:
        return None
    t2, adc, dwi = (images[name][:, ::_ROW_STEP] for name in ("t2", "adc", "dwi"))
    gland = plane.mask[:, ::_ROW_STEP]
    # An ADC that falls where the T2 rises may be inverted, and would not explain a cancer.
    if np.cov(t2[gland], adc[gland])[0, 1] < 0:
        return None
    benign = gland & (adc >= np.median(adc[gland]))
    if (log_dwi := log_signal(dwi[gland])) is None:
        return None
    design = np.column_stack([*(t[gland] for t in shading_terms(gland)), np.ones(len(log_dwi))])
    values, is_benign = np.column_stack([log_dwi, adc[gland] * 1e-6]), benign[gland]
    # A cancer on the dark side can hide the fade in the whole gland, and a void in the benign half.
    fits = _slopes(design, values), _slopes(design[is_benign], values[is_benign])
    unexplained, slope = max(fits, key=lambda fit: abs(fit[0]))
    if abs(unexplained) <= MOST_SLOPE:
        return None
    field = _in_plane_mean(log_dwi[is_benign] - log_dwi[is_benign].mean(), benign, plane)
    return Fade(unexplained, np.exp(field * unexplained / slope).astype(np.float32))


def _slopes(design: np.ndarray, log_dwi_and_adc: np.ndarray) -> tuple[float, float]:
    """Towards the left: the part of the log signal's that no b-value explains, and the whole."""
    slope, adc_slope = np.linalg.lstsq(design, log_dwi_and_adc)[0][1].tolist()
    return slope - float(np.median([0, slope, -HIGHEST_B * adc_slope])), slope


def _in_plane_mean(values: np.ndarray, measured: np.ndarray, plane: WorkingPlane) -> np.ndarray:
    """Over all slices, smoothed. It falls to 0 far from where any was `measured`."""
    (_, rows, columns), sums = np.nonzero(measured), np.zeros((2, *plane.shape[1:]))
    for total, weights in zip(sums, (values, np.ones(len(values))), strict=True):
        np.add.at(total, (rows * _ROW_STEP, columns), weights)
    sigma = FIELD_SMOOTHING_MM / plane.spacing_mm[1:]
    total, count = ndimage.gaussian_filter(sums, sigma, axes=(1, 2))
    return total / (count + _LEAST_SUPPORT * count.max())
