"""95% intervals and p-values over patients. docs/statistics.md has their coverage.

A share gets Wilson's interval at an effective number of patients. It stays within 0 to 1, and does
not blow up near either end as an interval on the logit scale does.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import stdtr, stdtrit

Json = dict[str, Any]

DRAWS = 1000
FEWEST_PATIENTS = 5
# Dispersion is the variance between patients, as a share of that of all-or-nothing results. A few
# patients seldom include the rare bad case, so theirs is averaged with two of a usual dispersion.
_USUAL_PATIENTS, _USUAL_DISPERSION = 2, 0.25
_NO_SPREAD = 1e-18


@dataclass(frozen=True, eq=False)
class Statistic:
    """A share over patients, or the paired difference of two. `value` is NaN if undefined.

    The squares of `deviations` sum to its variance. `patients` counts those that it rests on, and
    `effective_patients` is fewer where they weigh unequally. `is_counted` says that it counts
    lesions or patients, each all or nothing, and not voxels.
    """

    value: float
    deviations: np.ndarray
    patients: int
    effective_patients: float
    is_counted: bool = False
    is_difference: bool = False

    def __sub__(self, other: Statistic) -> Statistic:
        """Both sides must be of the same patients, in the same order."""
        return Statistic(
            round(self.value - other.value, 12),
            self.deviations - other.deviations,
            min(self.patients, other.patients),
            min(self.effective_patients, other.effective_patients),
            self.is_counted,
            is_difference=True,
        )

    def estimate(self, why_undefined: str) -> Json:
        """The value and its interval, with the reason if either is missing."""
        value, interval = self.value if np.isfinite(self.value) else None, self.interval()
        reason = why_undefined if value is None else self._why_no_interval()
        estimate = {"value": value, "interval": interval and list(interval), "reason": reason}
        return estimate | ({"p_value": self.p_value()} if self.is_difference else {})

    def interval(self) -> tuple[float, float] | None:
        if not np.isfinite(self.value) or self._why_no_interval():
            return None
        if not self.is_difference:
            return self._wilson()
        error, degrees = self._t_test()
        reach = float(stdtrit(degrees, 0.975)) * error
        # A gain comes mostly from a few hard cases, which a small cohort tends to lack.
        far_reach = reach * (1 + _USUAL_PATIENTS / self.effective_patients)
        low = self.value - (reach if self.value > 0 else far_reach)
        high = self.value + (reach if self.value < 0 else far_reach)
        return max(low, -1.0), min(high, 1.0)

    def p_value(self) -> float | None:
        """Two-sided, for a difference. It is under 0.05 just when the interval leaves out 0."""
        if self.interval() is None:
            return None
        error, degrees = self._t_test()
        return float(2 * stdtr(degrees, -abs(self.value) / error))

    @property
    def _variance(self) -> float:
        return float(np.nansum(self.deviations**2))

    def _why_no_interval(self) -> str | None:
        if self.patients < FEWEST_PATIENTS:
            needed = f"{FEWEST_PATIENTS} patients in each class"
            return f"an interval needs {needed}; this rests on {self.patients}"
        if self._variance < _NO_SPREAD and not self.is_counted:
            return "the value does not vary between patients"
        return None

    def _t_test(self) -> tuple[float, float]:
        """A difference's standard error and degrees of freedom."""
        # A few counts may all agree by luck, so they are given a quarter of a disagreement.
        variance = self._variance + self.is_counted * 0.25 / self.effective_patients**2
        return float(np.sqrt(variance)), max(self.effective_patients - 1, 2)

    def _wilson(self) -> tuple[float, float]:
        share, effective = self.value, self.effective_patients
        usual = 1.0 if self.is_counted else _USUAL_DISPERSION
        widest = share * (1 - share)
        seen = self._variance * effective / widest if widest else usual
        dispersion = np.average([seen, usual], weights=[effective - 1, _USUAL_PATIENTS])
        # Only a count can exceed 1, through a threshold that moves with the patients.
        dispersion = min(dispersion, 2.0 if self.is_counted else 1.0)
        pull = stdtrit(self.patients - 1 + _USUAL_PATIENTS, 0.975) ** 2 * dispersion / effective
        reach = np.sqrt(pull * widest + pull**2 / 4)
        low, high = ((share + pull / 2 + np.array([-reach, reach])) / (1 + pull)).round(12)
        return abs(float(low)), float(high)


def jackknifed(
    value: float, left_out: np.ndarray, *sizes: np.ndarray, is_counted: bool = False
) -> Statistic:
    """`left_out` is the value without each patient. `sizes` are their weights in each class."""
    counts = _patient_counts(sizes)
    deviations = (left_out - left_out.mean()) * np.sqrt(1 - 1 / max(counts[0], 1))
    # Sums of volumes are inexact, and a perfect score must not land just beside 1.
    return Statistic(round(float(value), 12), deviations, *counts, is_counted)


def bootstrapped(values: np.ndarray, *sizes: np.ndarray) -> Statistic:
    """A count under each row of `draw_patients`. Draws in which it is NaN are passed over."""
    drawn = np.ma.masked_invalid(values[1:])
    deviations = np.ma.filled(drawn.anom() / np.sqrt(max(drawn.count(), 1)), np.nan)
    return Statistic(round(float(values[0]), 12), deviations, *_patient_counts(sizes), True)


def draw_patients(patients: int, draws: int = DRAWS, seed: int = 0) -> np.ndarray:
    """How often each patient is picked, (1 + draws, patients): a row of ones, then the draws."""
    shares = np.full(patients, 1 / patients)
    drawn = np.random.default_rng(seed).multinomial(patients, shares, size=draws)
    return np.vstack([np.ones(patients), drawn])


@np.errstate(divide="ignore", invalid="ignore")
def ratio_of_sums(above: np.ndarray, below: np.ndarray, *, is_counted: bool = False) -> Statistic:
    """sum(above) / sum(below) over patients, such as a sensitivity or a mean."""
    left_out = (above.sum() - above) / (below.sum() - below)
    return jackknifed(above.sum() / below.sum(), left_out, below, is_counted=is_counted)


def _patient_counts(sizes: tuple[np.ndarray, ...]) -> tuple[int, float]:
    """The patients in the scarcer class, and Kish's effective number of them."""
    patients = min(int(np.count_nonzero(each)) for each in sizes)
    if not patients:
        return 0, 0.0
    return patients, max(1.0, min(float(each.sum() ** 2 / np.sum(each**2)) for each in sizes))
