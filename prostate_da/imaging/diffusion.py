"""Diffusion series: one image for each b-value, and ADC from them."""

import numpy as np

# PI-RADS asks for b = 800 or more, and some scanners report a little less.
MIN_PROSTATE_B = 750
# Above this b-value the decay is no longer a single exponential, and a fit reads too low.
_HIGHEST_B_FOR_ADC = 1000.0
_TYPICAL_GLAND_ADC = 1300.0
_MOST_SIGNAL_RATIO = 1.6  # Far more than between the gradient directions of one b-value.


def same_b_value(one: np.ndarray | float, other: np.ndarray | float) -> np.ndarray:
    """Scanners report 995 and 1005 for a b-value of 1000."""
    return np.abs(one - other) <= np.maximum(0.02 * np.maximum(one, other), 5.0)


def shells(b_values: np.ndarray) -> list[np.ndarray]:
    """The volumes of each b-value, lowest first."""
    order = np.argsort(b_values, kind="stable")
    ascending = b_values[order]
    is_new = ~same_b_value(ascending[:-1], ascending[1:])
    return np.split(order, np.flatnonzero(is_new) + 1)


def signal_follows(data: np.ndarray, b_values: np.ndarray) -> bool:
    """False if the images of the highest b-value differ, or the signal rises at every b-value.

    One rise alone may be a calculated image with a scale of its own.
    """
    groups = shells(b_values)
    means = np.nan_to_num(data[::2, ::2]).mean(axis=(0, 1, 2), dtype=float)
    ascending = np.array([means[shell].mean() for shell in groups])
    rises = len(groups) > 2 and (np.diff(ascending) > 0).all()
    compared = means if rises else means[groups[-1]]
    return bool(compared.max() <= _MOST_SIGNAL_RATIO * abs(compared.min()))


def trace_image(data: np.ndarray, shell: np.ndarray) -> np.ndarray:
    """The geometric mean of a shell's volumes, which does not depend on gradient direction."""
    if len(shell) == 1:
        return data[..., shell[0]]
    return np.prod(np.maximum(data[..., shell], 0).astype(np.float32) ** (1 / len(shell)), axis=-1)


def fit_adc(data: np.ndarray, b_values: np.ndarray) -> np.ndarray:
    """ADC in 10⁻⁶ mm²/s: the slope of log signal against b. NaN where under two have signal."""
    groups = shells(b_values)
    b = np.array([b_values[shell].mean() for shell in groups])
    used = max(2, int(np.count_nonzero(b <= 1.02 * _HIGHEST_B_FOR_ADC)))
    signal = np.stack([trace_image(data, shell) for shell in groups[:used]]).astype(np.float32)
    has_signal = signal > 0
    b = b[:used].reshape(-1, 1, 1, 1)
    with np.errstate(invalid="ignore", divide="ignore"):
        offsets = (b - (b * has_signal).sum(axis=0) / has_signal.sum(axis=0)) * has_signal
        log_signal = np.log(np.where(has_signal, signal, 1))
        slope = (offsets * log_signal).sum(axis=0) / (offsets**2).sum(axis=0)
    return np.maximum(-1e6 * slope, 0).astype(np.float32)


def adc_unit_factor(gland_median: float) -> float:
    """The power of 1000 that brings stored ADC to 10⁻⁶ mm²/s. Tissue varies far less than that."""
    if gland_median <= 0:
        return 1.0
    return 1000.0 ** round(np.log10(_TYPICAL_GLAND_ADC / gland_median) / 3)
