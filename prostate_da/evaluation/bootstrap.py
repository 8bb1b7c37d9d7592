"""95% intervals from a bootstrap over patients.

A draw is a row of weights: how often each patient was picked. Every statistic here is a function
of per-patient sums, so no draw touches a voxel.

The interval is a symmetric bootstrap-t around the jackknife standard error. Percentile intervals
are too short for a few dozen patients with lesions of unequal size.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

DRAWS = 1000
FEWEST_PATIENTS = 5
# Student's t with two degrees of freedom. Draws that miss a lone outlier barely vary,
# and would otherwise stretch the interval over the whole scale.
MOST_STANDARD_ERRORS = 4.303


@dataclass(frozen=True, eq=False)
class Resampled:
    """A statistic under each row of `weights`. Row 0 is the cohort as observed.

    `influence` is each patient's first-order effect on each row's value, and `left_out` the
    observed value without each patient. `patients` counts those that the statistic rests on.
    """

    weights: np.ndarray
    values: np.ndarray
    influence: np.ndarray
    left_out: np.ndarray
    patients: int
    is_proportion: bool = True

    @property
    def rounded(self) -> np.ndarray:
        """Sums of volumes are inexact, and a perfect score must not land just beside 1."""
        return self.values.round(12)

    @property
    def value(self) -> float | None:
        return float(self.rounded[0]) if np.isfinite(self.values[0]) else None

    def __sub__(self, other: Resampled) -> Resampled:
        """The paired difference. Both sides must come from the same weights."""
        return Resampled(
            self.weights,
            self.values - other.values,
            self.influence - other.influence,
            self.left_out - other.left_out,
            self.patients,
            is_proportion=False,
        )

    @np.errstate(divide="ignore", invalid="ignore")
    def interval(self) -> tuple[float, float] | None:
        """None with too few patients, or when they all give the same value."""
        values = self.rounded
        jackknife_error = np.linalg.norm(self.left_out - values[0])
        if self.patients < FEWEST_PATIENTS or not jackknife_error > 1e-9:
            return None
        errors = np.sqrt(np.sum(self.weights * self.influence**2, axis=1))
        if self.is_proportion:
            slope = 1 / (values * (1 - values))
            values, errors = logit(values), errors * slope
            jackknife_error *= slope[0]
        distances = (np.abs(values - values[0]) / errors)[1:][np.isfinite(self.values[1:])]
        reach = np.quantile(np.fmin(distances, MOST_STANDARD_ERRORS), 0.95) * jackknife_error
        ends = values[0] + np.array([-reach, reach])
        low, high = expit(ends) if self.is_proportion else np.clip(ends, -1, 1)
        return float(low), float(high)


def draw_patients(patients: int, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
    """Weights of shape (1 + draws, patients): a row of ones, then the draws."""
    shares = np.full(patients, 1 / patients)
    drawn = np.random.default_rng(seed).multinomial(patients, shares, size=draws)
    return np.vstack([np.ones(patients), drawn])


@np.errstate(divide="ignore", invalid="ignore")
def ratio_of_sums(above: np.ndarray, below: np.ndarray, weights: np.ndarray) -> Resampled:
    """sum(above) / sum(below) over patients, such as a sensitivity or a mean."""
    totals = (weights @ below)[:, None]
    values = (weights @ above)[:, None] / totals
    return Resampled(
        weights,
        values[:, 0],
        influence=(above - values * below) / totals,
        left_out=(above.sum() - above) / (below.sum() - below),
        patients=int(np.count_nonzero(below)),
    )
