"""What is known before any training: cancer is bright at high b, and has a low ADC."""

import numpy as np
from scipy import ndimage

from prostate_da.features.normalise import standardise

DIFFUSION_SCORE = "diffusion.prior_log_odds"
# Half a diffusion pixel: it removes noise, and keeps the smallest lesions.
SMOOTHING_MM = 1.0
# Benign tissue's signal at high b varies by about this share of its level.
BENIGN_DWI_VARIATION = 0.15
# Darker than this share of benign tissue is noise.
DWI_FLOOR = 0.2
# In 10⁻⁶ mm²/s: the usual ADC of the benign reference, and the SD of benign tissue.
BENIGN_ADC, BENIGN_ADC_SD = 1550.0, 200.0
# Cancer seldom has a lower ADC. Fat, stones and air, which have no signal, do.
ADC_FLOOR = 600.0
# Patient and scanner move benign ADC about equally, and only the scanner moves cancer's with it.
SCANNER_SHARE_OF_ADC = 0.5
# Rounded from a logistic regression on nine real exams.
LOG_ODDS_AN_SD, EVEN_ODDS_SDS = 1.5, 3.25


def denoised(image: np.ndarray, spacing_mm: np.ndarray) -> np.ndarray:
    """Smoothed with no regard to the mask, so that a mask's errors change no value."""
    return ndimage.gaussian_filter(image, SMOOTHING_MM / spacing_mm)


def diffusion_score(images: dict[str, np.ndarray], benign: np.ndarray) -> np.ndarray:
    """Untrained log-odds of cancer, from the `denoised` images `adc`, `dwi` or both."""
    sds = {"adc": _low_adc_sds, "dwi": _bright_dwi_sds}
    mean_sds = np.mean([sds[name](image, benign) for name, image in images.items()], axis=0)
    return LOG_ODDS_AN_SD * (mean_sds - EVEN_ODDS_SDS)


def _low_adc_sds(adc: np.ndarray, benign: np.ndarray) -> np.ndarray:
    level = BENIGN_ADC + SCANNER_SHARE_OF_ADC * (float(np.median(adc[benign])) - BENIGN_ADC)
    return (level - np.maximum(adc, ADC_FLOOR)) / BENIGN_ADC_SD


def _bright_dwi_sds(dwi: np.ndarray, benign: np.ndarray) -> np.ndarray:
    """On a log scale, on which signal is linear in diffusivity, whatever the b-value and offset."""
    ratio = 1 + BENIGN_DWI_VARIATION * standardise(dwi, benign)
    return np.log(np.maximum(ratio, DWI_FLOOR)) / BENIGN_DWI_VARIATION
