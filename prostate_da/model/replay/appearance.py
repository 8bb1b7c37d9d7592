"""Features that say how a voxel looks in terms that hold from one patient to the next."""

import numpy as np

from prostate_da.features.normalise import FLAT_CONTRAST
from prostate_da.features.smoothing import MaskSmoother

RELATIVE, SPECKLE = "relative", "speckle"


def relative_level(values: np.ndarray) -> np.ndarray:
    """The log of the ratio to the median, softened so that a value of 0 stays finite."""
    low, median, high = np.percentile(values, [25, 50, 75])
    # An image that was centred on 0 has no ratios, so its width stands in for its level.
    level = max(abs(median), high - low) or 1.0
    return np.log(np.maximum(1 + (values - median) / level, 0) + 0.3).astype(np.float32)


def speckle(contrast: np.ndarray, smoother: MaskSmoother) -> np.ndarray:
    """The strength of the finest in-plane pattern. The root keeps edges from dominating it."""
    sharp, soft = (smoother.mean(contrast, (0, mm, mm)) for mm in (0.45, 0.9))
    band = np.abs(sharp - soft)
    return smoother.mean(((band / max(band.mean(), FLAT_CONTRAST)) ** 2 + 0.05) ** 0.25, 1.5)
