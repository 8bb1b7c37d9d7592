"""Beside a hip implant or a failed coil element the high-b signal fades, and a cancer with it."""

import math

import numpy as np

from prostate_da.errors import Finding
from prostate_da.features.corrections import log_signal_model, shading_terms

# Of the log signal at equal ADC, for each SD of the gland's width. Real glands have up to 0.1,
# even with cancer in one half.
MOST_SLOPE = 0.18
_SIDES_APART_SD = 2
_LEAST_VOXELS = 2000
_PIXEL_STEP = 2


def fading_findings(images: dict[str, np.ndarray], mask: np.ndarray) -> list[Finding]:
    """Of images on the working plane."""
    if not {"adc", "dwi"} <= set(images) or np.count_nonzero(mask) < _LEAST_VOXELS:
        return []
    sparse = np.s_[:, ::_PIXEL_STEP, ::_PIXEL_STEP]
    inside = mask[sparse]
    values = {name: images[name][sparse][inside] for name in ("adc", "dwi")}
    leftward = log_signal_model(values, [term[inside] for term in shading_terms(inside)], "dwi")[1]
    if abs(leftward) <= MOST_SLOPE:
        return []
    message = (
        f"the dwi on the patient's {'right' if leftward > 0 else 'left'} has only "
        f"{math.exp(-abs(leftward) * _SIDES_APART_SD):.0%} of the other side's signal at equal "
        "ADC, which hides cancer there and can flag the other side"
    )
    return [Finding("warning", message, "Look for an implant or a coil fault before trusting it.")]
