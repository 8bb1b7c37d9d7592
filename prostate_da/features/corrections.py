"""What is done to a scanner's images to make them like the source's, before any feature."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import ndimage

# Each kind of correction, with how many parameters it has.
KINDS = {
    "shading": 4,  # The scanner's part of the log gain: a coefficient for each `shading_terms`.
    "linear": 2,  # Gain and offset.
    "logarithm": 2,  # The gain and offset of the value's logarithm.
    "b-value": 1,  # The log of the gain for each unit of ADC.
    "noise": 1,  # The SD in mm by which `guided_smoothing` smooths.
    "left out": 0,
}
# The rest of the shading is the scanner's usual. Coils lie differently in each patient, but one
# exam alone cannot tell its shading from a large cancer.
OWN_SHARE_OF_SHADING = 0.5
_LEAST_SHARE_OF_MEDIAN = 0.05
# Beyond these SDs from the gland's centre, the shading was not measured.
_FURTHEST_SD = 3.0
# In 10⁻⁶ mm²/s, that of free water. More is noise, which an exponential would blow up.
_HIGHEST_ADC = 3000.0
_LEAST_LOG_INPUT = 1.0
Images = dict[str, np.ndarray]


@dataclass(frozen=True)
class Correction:
    sequence: str
    kind: str
    parameters: tuple[float, ...] = ()

    def __post_init__(self) -> None:
        # These may come from a file.
        if len(self.parameters) != KINDS[self.kind] or not all(map(math.isfinite, self.parameters)):
            raise ValueError(f"its {self.kind} correction has the parameters {self.parameters}")

    @property
    def is_gain(self) -> bool:
        return self.kind == "linear" and self.parameters[0] > 0

    @property
    def inverts(self) -> bool:
        return self.kind in ("linear", "logarithm") and self.parameters[0] < 0

    def of_values(self, values: Images, terms: Sequence[np.ndarray], mask: Any = ...) -> np.ndarray:
        """The sequence's corrected values, for the kinds that need no neighbours."""
        own = values[self.sequence]
        if self.kind == "shading":
            inside = {name: each[mask] for name, each in values.items()}
            fitted = log_signal_model(inside, [term[mask] for term in terms], self.sequence)[:4]
            field = OWN_SHARE_OF_SHADING * fitted + self.parameters
            return own / np.exp(sum(c * term for c, term in zip(field, terms, strict=True)))
        if self.kind == "b-value":
            return own * np.exp(self.parameters[0] * values["adc"].clip(0, _HIGHEST_ADC))
        gain, offset = self.parameters
        return gain * (logarithm(own) if self.kind == "logarithm" else own) + offset


def corrected(
    images: Images, corrections: Sequence[Correction], mask: np.ndarray, spacing_mm: np.ndarray
) -> Images:
    """`corrections` apply in their order."""
    images = dict(images)
    terms = shading_terms(mask) if corrections else []
    for each in corrections:
        if each.kind == "left out":
            del images[each.sequence]
        elif each.kind == "noise":
            sigma = each.parameters[0] / spacing_mm * [0, 1, 1]
            images[each.sequence] = guided_smoothing(images, each.sequence, mask, sigma)
        else:
            images[each.sequence] = each.of_values(images, terms, mask).astype(np.float32)
    return images


def shading_terms(mask: np.ndarray) -> list[np.ndarray]:
    """Posterior and left, in the mask's SDs from its centre, and their squares."""
    _, rows, columns = np.nonzero(mask)
    posterior = (np.arange(mask.shape[1])[:, None] - rows.mean()) / (rows.std() or 1)
    left = (np.arange(mask.shape[2]) - columns.mean()) / (columns.std() or 1)
    linear = [term.clip(-_FURTHEST_SD, _FURTHEST_SD) for term in (posterior, left)]
    return [np.broadcast_to(term, mask.shape) for term in (*linear, *(t**2 - 1 for t in linear))]


def log_signal_model(values: Images, terms: Sequence[np.ndarray], sequence: str) -> np.ndarray:
    """The coefficients of the shading terms and of ADC, which stands for the kind of tissue.

    They are 0 for an image that is no magnitude.
    """
    if (signal := log_signal(values[sequence])) is None:
        return np.zeros(len(terms) + 1)
    design = np.column_stack([*terms, values.get("adc", 0 * signal), np.ones(len(signal))])
    return np.linalg.lstsq(design, signal, rcond=None)[0][:-1]


def log_signal(values: np.ndarray) -> np.ndarray | None:
    """None for an image that is no magnitude, such as a subtraction."""
    signal = values.astype(float)
    if np.quantile(signal, 0.25) <= 0:
        return None
    return np.log(np.maximum(signal, _LEAST_SHARE_OF_MEDIAN * np.median(signal)))


def logarithm(values: np.ndarray) -> np.ndarray:
    return np.log(np.maximum(values, _LEAST_LOG_INPUT))


def guided_smoothing(images: Images, noisy: str, mask: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """What the other images predict of the `noisy` one, plus the rest of it smoothed."""
    guides = [image - image[mask].mean() for name, image in images.items() if name != noisy]
    predicted = np.zeros_like(images[noisy])
    if guides:
        inside = np.column_stack([guide[mask] for guide in guides]).astype(float)
        weights = np.linalg.lstsq(inside, images[noisy][mask], rcond=None)[0]
        for weight, guide in zip(weights.tolist(), guides, strict=True):
            predicted += weight * guide
    return predicted + ndimage.gaussian_filter(images[noisy] - predicted, sigma)
