"""Sensitivity, specificity and Dice of the voxels at a threshold."""

from collections.abc import Sequence

import numpy as np

from prostate_da.evaluation.intervals import Json, ratio_of_sums
from prostate_da.evaluation.methods import ALL_CANCER, NO_CANCER
from prostate_da.evaluation.roc import SortedScores, class_volumes

Rates = dict[str, tuple[np.ndarray, np.ndarray]]

_WHY_UNDEFINED = {
    "sensitivity": NO_CANCER,
    "specificity": ALL_CANCER,
    "dice": "no voxel is labelled as cancer or reaches the threshold",
}


def rates_at(patients: Sequence[Sequence[SortedScores]], threshold: float | None) -> Rates:
    """Each rate's numerator and denominator, as volumes by patient."""
    if threshold is None:
        return {}
    cancer, benign = np.array([class_volumes(own) for own in patients]).T
    flagged = [[exam.at_or_above(threshold) for exam in own] for own in patients]
    hits, false_alarms = np.array([class_volumes(own) for own in flagged]).T
    return {
        "sensitivity": (hits, cancer),
        "specificity": (benign - false_alarms, benign),
        "dice": (2 * hits, cancer + hits + false_alarms),
    }


def rate_estimates(rates: Rates) -> Json:
    if not rates:
        reason = "the scores are not probabilities, and no threshold was given"
        return {n: {"value": None, "interval": None, "reason": reason} for n in _WHY_UNDEFINED}
    return {n: ratio_of_sums(*sums).estimate(_WHY_UNDEFINED[n]) for n, sums in rates.items()}


def patient_rates(rates: Rates, row: int) -> Json:
    return {
        name: float(above[row] / below[row]) if below[row] else None
        for name, (above, below) in rates.items()
    }
