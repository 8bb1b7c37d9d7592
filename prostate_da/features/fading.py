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
FIELD_SMOOTHING_MM = 3.0  # The edge of an implant's void is about this sharp.
_SIDES_APART_SD = 2
_LEAST_VOXELS = 2000
_PIXEL_STEP = 2


@dataclass(frozen=True, eq=False)
class Fade:
    """`slope` is that of the log gain towards the left, and `gain` has a value for each column."""

    slope: float
    gain: np.ndarray

    @property
    def finding(self) -> Finding:
        message = (
            f"the dwi on the patient's {'right' if self.slope > 0 else 'left'} has only "
            f"{math.exp(-abs(self.slope) * _SIDES_APART_SD):.0%} of the other side's signal at "
            "equal ADC, so a cancer there is harder to find"
        )
        return Finding("warning", message, "Look for an implant or a coil fault.")


def find_fade(images: dict[str, np.ndarray], plane: WorkingPlane) -> Fade | None:
    """The difference between the gland's sides that their ADC cannot explain, if it is large."""
    if not {"t2", "adc", "dwi"} <= set(images) or np.count_nonzero(plane.mask) < _LEAST_VOXELS:
        return None
    sparse = np.s_[:, ::_PIXEL_STEP]
    inside = plane.mask[sparse]
    t2, adc, dwi = (images[name][sparse][inside] for name in ("t2", "adc", "dwi"))
    # An ADC that falls where the T2 rises may be inverted, and would not explain a cancer.
    if (signal := log_signal(dwi)) is None or np.cov(t2, adc)[0, 1] < 0:
        return None
    design = np.column_stack([*(t[inside] for t in shading_terms(inside)), np.ones(len(signal))])
    slope, adc_slope = np.linalg.lstsq(design, np.column_stack([signal, adc * 1e-6]))[0][1]
    unexplained = slope - np.median([0, slope, -HIGHEST_B * adc_slope])
    if abs(unexplained) <= MOST_SLOPE:
        return None
    profile = _by_column(signal - signal.mean(), inside, FIELD_SMOOTHING_MM / plane.spacing_mm[2])
    return Fade(float(unexplained), np.exp(profile * unexplained / slope).astype(np.float32))


def _by_column(values: np.ndarray, mask: np.ndarray, sigma: float) -> np.ndarray:
    """Their smoothed mean. Beyond the mask, it is that of the nearest column."""
    columns, width = np.nonzero(mask)[2], mask.shape[2]
    total, count = (
        ndimage.gaussian_filter1d(np.bincount(columns, weights, width), sigma)
        for weights in (values, np.ones(len(values)))
    )
    known = np.unique(columns)
    return np.interp(np.arange(width), known, total[known] / count[known])
