"""From a classifier's scores to probabilities: the spatial step and the calibration in one."""

from dataclasses import dataclass

import numpy as np

from prostate_da.exams.exam import Anatomy
from prostate_da.features.smoothing import MaskSmoother

TERMS = ("score", "mean_1.5mm", "mean_3mm", "nearby_peak", "exam_peak")
_LEAST_PROBABILITY = 1e-6


@dataclass(frozen=True)
class Calibration:
    """A logistic model of the first one or of all five `TERMS`.

    The exam's peak is held to `peak_range`, that of the source's exams. A source with cancer in
    every patient could otherwise lift the map of a benign exam.
    """

    weights: tuple[float, ...]
    bias: float
    peak_range: tuple[float, float]

    def __post_init__(self) -> None:
        if len(self.weights) not in (1, len(TERMS)) or len(self.peak_range) != 2:
            raise ValueError("its calibration does not have a weight for each term")

    @property
    def spatial(self) -> bool:
        return len(self.weights) > 1

    def log_odds(self, terms: np.ndarray) -> np.ndarray:
        if self.spatial:
            terms = np.column_stack([terms[:, :-1], np.clip(terms[:, -1], *self.peak_range)])
        return np.einsum("ij,j->i", terms, self.weights) + self.bias

    def probability(self, terms: np.ndarray) -> np.ndarray:
        return sigmoid(self.log_odds(terms))


def calibration_terms(log_odds: np.ndarray, anatomy: Anatomy, *, spatial: bool) -> np.ndarray:
    """A column for each of `TERMS`, or for the score alone. All are log-odds."""
    if not spatial:
        return log_odds[:, None]
    smoother = MaskSmoother(anatomy.mask, anatomy.grid.spacing_mm)
    probability = sigmoid(log_odds)
    fine, coarse = (
        logit(smoother.mean(probability, scale_mm).astype(float)) for scale_mm in (1.5, 3.0)
    )
    peaks = smoother.highest(fine, 3.0), np.full_like(coarse, coarse.max())
    return np.column_stack([log_odds, fine, coarse, *peaks])


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(log_odds, -80, 80)))


def logit(probability: np.ndarray | float) -> np.ndarray:
    probability = np.clip(probability, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.log(probability / (1 - probability))
