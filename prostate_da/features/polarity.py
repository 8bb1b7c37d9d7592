"""Whether a high-b image is the right way up, which one exam shows with no labels."""

import numpy as np


def gland_brightness(dwi: np.ndarray, mask: np.ndarray) -> float:
    """From -1 to 1: how far the gland outshines what lies around it. 0 if that is blanked out.

    Fat is suppressed and muscle is dark at any b-value, so real high-b images give 0.7 to 1.
    """
    slices = mask.any(axis=(1, 2))
    around = dwi[slices][~mask[slices]]
    if not len(around) or np.ptp(np.percentile(around[::7], [25, 75])) == 0:
        return 0.0
    return float(np.mean(np.sign(np.median(dwi[mask]) - around)))


def polarity(brightness: float, correlation_with_adc: float) -> float:
    """Positive for an upright image, and as negative once it is inverted.

    The gland is bright at a low b-value, and falls with ADC at a high one. Either sign alone fails
    at the other end.
    """
    return brightness - correlation_with_adc
