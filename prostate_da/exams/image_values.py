"""Values that an exam's images should not have, mostly left by someone's preprocessing."""

from itertools import pairwise

import numpy as np

from prostate_da.errors import Finding, InputError
from prostate_da.imaging import diffusion
from prostate_da.imaging.geometry import nonzero_box

_MOST_ZERO_SHARE = 0.05
_PLAUSIBLE_GLAND_ADC = (600.0, 2400.0)
_LEAST_ADC_MEAN_IN_SD = 0.2  # Real maps, air included, have 0.5 or more.
_MOST_SATURATED_SHARE = 0.02
# Between neighbouring slices of real glands, the usual pixel changes by at most 22%.
_MOST_SLICE_GAIN = 1.35
_LEAST_COMPARED_PIXELS = 50
_MOST_NEGATIVE_SHARE = 0.02  # Interpolation can leave a few in a magnitude image.
_EXPORT_AGAIN = "Give the image as the scanner made it, with its rescale slopes applied."


def require_physical_adc(stored: np.ndarray) -> None:
    """Once z-scored, a gland's ADC is near 1, and would pass for one in 10⁻³ mm²/s."""
    values = stored[::3, ::3, ::3].astype(float)
    values = values[np.isfinite(values) & (values != 0)]
    if values.size and abs(values.mean()) < _LEAST_ADC_MEAN_IN_SD * values.std():
        raise InputError(
            "the ADC's values lie around 0, as after z-scoring; expected them in mm²/s",
            "Give the scanner's own map, or put this one in a column image_<name>.",
        )


def in_adc_units(adc: np.ndarray, mask: np.ndarray, findings: list[Finding]) -> np.ndarray:
    stored_median = float(np.median(adc[mask]))
    factor = diffusion.adc_unit_factor(stored_median)
    lowest, highest = _PLAUSIBLE_GLAND_ADC
    if not lowest <= stored_median * factor <= highest:
        message = (
            f"the gland's median ADC is stored as {stored_median:.4g}, read as "
            f"{stored_median * factor:.0f} × 10⁻⁶ mm²/s; expected {lowest:.0f} to {highest:.0f}"
        )
        findings.append(Finding("warning", message, "Check that it is an ADC map, and its units."))
    return adc * np.float32(factor)


def check_values(name: str, image: np.ndarray, mask: np.ndarray, findings: list[Finding]) -> None:
    values = image[mask]
    if values.size > 1 and values.min() == values.max():
        message = f"the image is {values.min():g} throughout the gland, so it tells nothing"
        findings.append(Finding("warning", message, "Check that the cell names the right file."))
        return
    if (share := np.mean(values == 0)) > _MOST_ZERO_SHARE:
        message = f"the image is exactly 0 in {share:.0%} of the gland, and these zeros are used"
        remedy = "If they stand for missing values, store them as NaN."
        findings.append(Finding("warning", message, remedy))
    saturated = np.count_nonzero(values == image.max()) if name == "dwi" else 0
    if saturated > 1 and (share := saturated / values.size) > _MOST_SATURATED_SHARE:
        message = f"the image is clipped at its highest value in {share:.0%} of the gland"
        findings.append(Finding("warning", f"{message}, which hides cancer", _EXPORT_AGAIN))
    if name in ("t2", "adc", "dwi") and (gain := _slice_gain(image, mask)) > _MOST_SLICE_GAIN:
        message = f"one slice is {gain:.1f} times as bright as the next, which can pass for cancer"
        findings.append(Finding("warning", message, _EXPORT_AGAIN))


def _slice_gain(image: np.ndarray, mask: np.ndarray) -> float:
    """The largest between two slices of the gland. 1 for an image that is no magnitude."""
    slices = image[nonzero_box(mask)[0], ::4, ::4].astype(float)
    if np.mean(slices < 0) > _MOST_NEGATIVE_SHARE:
        return 1.0
    gains = [1.0]
    for first, second in pairwise(slices):
        if np.count_nonzero(both := (first > 0) & (second > 0)) >= _LEAST_COMPARED_PIXELS:
            gain = float(np.median(second[both] / first[both]))
            gains += gain, 1 / gain
    return max(gains)
