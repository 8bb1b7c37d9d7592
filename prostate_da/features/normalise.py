"""Taking an exam's own gain and coil profile out of its images."""

import numpy as np

# The least divisor for a measure of contrast, so that a flat image stays finite.
FLAT_CONTRAST = np.float32(1e-3)
_SHORTEST_HALF_IN_SD = 1.349
_BIAS_FIT_VOXELS = 4000
_BIAS_FIT_ROUNDS = 6


def typical_tissue(values: np.ndarray) -> tuple[float, float]:
    """The centre and spread of the densest half of `values`, as a mean and SD if they are normal.

    A lesion has to fill about half of the mask before it moves them much.
    """
    ordered = np.sort(values)
    half = len(ordered) // 2
    widths = ordered[half:] - ordered[: len(ordered) - half]
    # Averaging over all nearly shortest halves keeps the centre from jumping between two of them.
    starts = np.flatnonzero(widths <= 1.1 * widths.min())
    centre = float(np.mean(ordered[starts + half // 2], dtype=float))
    spread = float(widths.min()) / _SHORTEST_HALF_IN_SD
    return centre, spread or float(ordered.std(dtype=float)) or 1.0


def contrast_to_gland(values: np.ndarray) -> np.ndarray:
    centre, spread = typical_tissue(values)
    # Clipped, so that a few extreme voxels cannot dominate their neighbourhood.
    return np.clip((values - np.float32(centre)) / np.float32(spread), -10, 10)


def standardise(image: np.ndarray, mask: np.ndarray) -> np.ndarray:
    centre, spread = typical_tissue(image[mask])
    return (image - np.float32(centre)) / np.float32(spread)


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
        middle, spread = typical_tissue(residuals)
        roots = np.clip(1 - ((residuals - middle) / (3 * spread)) ** 2, 0, None)  # Tukey's biweight
        coefficients = np.linalg.lstsq(design * roots[:, None], logs * roots)[0]
        residuals = logs - design @ coefficients
    axes = np.ogrid[tuple(slice(size) for size in image.shape)]
    log_gain = sum(
        slope * (axis - middle)
        for slope, axis, middle in zip(coefficients[1:], axes, centre, strict=True)
    )
    return image * np.exp(-np.clip(log_gain, -2, 2)).astype(np.float32)
