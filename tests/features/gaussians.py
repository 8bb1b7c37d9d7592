"""SciPy's Gaussian filter within a mask, on values listed as `array[mask]`."""

import numpy as np
from scipy import ndimage


def masked_blur(values, sigma_mm, mask, spacing_mm):
    volume, sigmas = np.zeros(mask.shape), np.divide(sigma_mm, spacing_mm)
    volume[mask] = values
    radius = (4 * sigmas).astype(int).tolist()
    return ndimage.gaussian_filter(volume, sigmas, mode="constant", radius=radius)[mask]


def masked_mean(values, sigma_mm, mask, spacing_mm):
    total, weight = (masked_blur(each, sigma_mm, mask, spacing_mm) for each in (values, 1))
    return total / weight
