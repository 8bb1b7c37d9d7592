"""The coil-bias correction that a model of format 1 or 2 may ask for."""

import numpy as np

from prostate_da.features.normalise import typical_tissue

_BIAS_FIT_VOXELS = 4000
_BIAS_FIT_ROUNDS = 6


def without_coil_bias(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    """`image` divided by a log-linear gain, fitted so that lesions count as outliers."""
    usable = np.argwhere(mask & (image > 0))
    if len(usable) < max(100, mask.sum() / 2):  # Not a magnitude image, or too small to tell.
        return image
    usable = usable[:: len(usable) // _BIAS_FIT_VOXELS + 1]
    centre = usable.mean(axis=0)
    design = np.column_stack([np.ones(len(usable)), usable - centre])
    logs = np.log(image[tuple(usable.T)], dtype=float)
    residuals = logs
    for _ in range(_BIAS_FIT_ROUNDS):
        middle, sd = typical_tissue(residuals)
        roots = np.clip(1 - ((residuals - middle) / (3 * sd)) ** 2, 0, None)  # Tukey's biweight
        coefficients = np.linalg.lstsq(design * roots[:, None], logs * roots)[0]
        residuals = logs - design @ coefficients
    axes = np.ogrid[tuple(slice(size) for size in image.shape)]
    log_gain = sum(
        slope * (axis - middle)
        for slope, axis, middle in zip(coefficients[1:], axes, centre, strict=True)
    )
    return image * np.exp(-np.clip(log_gain, -2, 2)).astype(np.float32)
