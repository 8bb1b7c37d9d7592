"""Referring an exam's images to its own benign tissue, which takes out the scanner's gain."""

import numpy as np
from scipy import ndimage

from prostate_da.imaging.geometry import nonzero_box

# The least divisor for a measure of contrast, so that a flat image stays finite.
FLAT_CONTRAST = np.float32(1e-3)
# Gland masks are often this far off, and then hold fat, urine or rectal wall.
MASK_ERROR_MM = 3.0
# In 10⁻⁶ mm²/s, between the wettest tissue and urine. Ducts and small cysts belong to the gland:
# they fill up to 3% of real glands' cores, and mostly under 10% where ADC reads a fifth higher.
FLUID_ADC, MOST_FLUID_SHARE = 2400.0, 0.12
_FLUID_OVER_TISSUE = 1.5  # So that an ADC in other units is not all fluid.
_WITH_RIM = 1.25  # The voxels around a cavity are partly fluid.
# So that a few extreme voxels cannot dominate their neighbourhood.
CONTRAST_LIMIT_SD = 10
_SHORTEST_HALF_IN_SD = 1.349
# Averaging over all nearly shortest halves keeps the centre from jumping between two of them.
_NEARLY_SHORTEST = 1.1


def benign_tissue(adc: np.ndarray, mask: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """The half of the gland's core where water moves most freely.

    Cancer restricts diffusion, so it stays out of this half until it fills the other.
    """
    box = nonzero_box(mask)
    depth_mm = np.zeros(mask.shape)
    depth_mm[box] = ndimage.distance_transform_edt(np.pad(mask[box], 1), spacing_mm)[
        1:-1, 1:-1, 1:-1
    ]
    # A thin mask, such as a peripheral zone's, keeps its deeper half.
    core = (depth_mm > MASK_ERROR_MM) | (depth_mm >= np.median(depth_mm[mask]))
    core &= adc <= _highest_tissue_adc(adc[core])
    return core & (adc >= np.median(adc[core]))


def _highest_tissue_adc(adc: np.ndarray) -> float:
    """Against the fluid of a large cyst or a resection, all tissue would look like cancer."""
    share = np.mean(adc > max(FLUID_ADC, _FLUID_OVER_TISSUE * np.quantile(adc, 0.25)))
    return float(np.quantile(adc, 1 - _WITH_RIM * share)) if share > MOST_FLUID_SHARE else np.inf


def typical_tissue(values: np.ndarray) -> tuple[float, float]:
    """The centre and width of the densest half of `values`, as a mean and SD if they are normal."""
    ordered = np.sort(values)
    half = len(ordered) // 2
    widths = ordered[half:] - ordered[: len(ordered) - half]
    starts = np.flatnonzero(widths <= _NEARLY_SHORTEST * widths.min())
    centre = float(np.mean(ordered[starts + half // 2], dtype=float))
    sd = float(widths.min()) / _SHORTEST_HALF_IN_SD
    return centre, sd or float(ordered.std(dtype=float)) or 1.0


def standardise(image: np.ndarray, reference: np.ndarray) -> np.ndarray:
    """`image` in SDs from the typical tissue of the region `reference`."""
    centre, sd = typical_tissue(image[reference])
    return (image - np.float32(centre)) / np.float32(sd)
