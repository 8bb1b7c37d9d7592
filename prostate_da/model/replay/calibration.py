"""From a classifier's scores to log-odds: the spatial step and the calibration in one."""

from dataclasses import dataclass

import numpy as np

from prostate_da.adaptation.scorer import logit, sigmoid
from prostate_da.exams.exam import Anatomy
from prostate_da.features.smoothing import MaskSmoother

TERMS = ("score", "mean_1.5mm", "mean_3mm", "nearby_peak", "exam_peak")


@dataclass(frozen=True)
class SpatialCalibration:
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

    def log_odds(self, scores: np.ndarray, anatomy: Anatomy) -> np.ndarray:
        terms = [scores]
        if len(self.weights) > 1:
            smoother, probability = (
                MaskSmoother(anatomy.mask, anatomy.grid.spacing_mm),
                sigmoid(scores),
            )
            fine, coarse = (
                logit(smoother.mean(probability, mm).astype(float)) for mm in (1.5, 3.0)
            )
            exam_peak = np.full_like(coarse, np.clip(coarse.max(), *self.peak_range))
            terms += [fine, coarse, smoother.highest(fine, 3.0), exam_peak]
        return np.einsum("ij,j->i", np.column_stack(terms), self.weights) + self.bias
