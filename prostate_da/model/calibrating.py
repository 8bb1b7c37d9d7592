"""Fitting the calibration and the threshold, and estimating the target's cancer rate."""

from dataclasses import dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from prostate_da.model.calibration import TERMS, Calibration, logit, sigmoid
from prostate_da.model.held_out import SourceScores

# In the estimate of the target's cancer rate, the source's rate counts as this many patients.
PRIOR_PATIENTS = 1
_RATE_ROUNDS = 100
_MIX_PENALTY = 0.2


@dataclass(frozen=True)
class Calibrated:
    """`trusted` is false if no held-out source patient could confirm the probabilities."""

    calibration: Calibration
    threshold: float
    trusted: bool


def calibrate_on_source(source: SourceScores, training_rate: float) -> Calibrated:
    fitted = _fitted(source) if source.held_out else None
    calibration = fitted or _corrected_for_sampling(source, training_rate)
    probability = calibration.probability(source.terms)
    threshold = best_dice_threshold(probability, source.labels, source.volumes_mm3)
    return Calibrated(calibration, threshold, trusted=fitted is not None)


def shift_to_target_rate(log_odds: np.ndarray, source_rate: float, patients: int) -> float:
    """What to add to the target's `log_odds`, which are calibrated at the source's cancer rate.

    The target's rate is that at which the probabilities, moved to it, average to it.
    """
    shift = 0.0
    for _ in range(_RATE_ROUNDS):
        seen = sigmoid(log_odds + shift).mean()
        rate = (patients * seen + PRIOR_PATIENTS * source_rate) / (patients + PRIOR_PATIENTS)
        shift = float(logit(rate) - logit(source_rate))
    return shift


def _fitted(source: SourceScores) -> Calibration | None:
    """None if the scores say nothing, as a fit would then turn the map upside down."""
    terms = source.terms
    is_local = np.array([name != "exam_peak" for name in TERMS[: terms.shape[1]]])
    used = np.ones(terms.shape[1], dtype=bool)
    while (used & is_local).any():
        mix = np.zeros(len(used))
        mix[used] = _regression(source, terms[:, used], _MIX_PENALTY).coef_[0]
        # No local term may count against cancer: that would sharpen the target's noise.
        worst = np.where(used & is_local, mix, np.inf).argmin()
        if mix[worst] > 0:
            # The penalty spreads weight over like terms, but must not flatten the probabilities.
            line = _regression(source, terms @ mix[:, None], _MIX_PENALTY / 1000)
            weights = tuple((mix * line.coef_[0]).tolist())
            peak_range = float(terms[:, -1].min()), float(terms[:, -1].max())
            return Calibration(weights, float(line.intercept_[0]), peak_range)
        used[worst] = False
    return None


def _regression(source: SourceScores, terms: np.ndarray, penalty: float) -> LogisticRegression:
    weights = source.volumes_mm3 / source.volumes_mm3[source.labels].sum()
    regression = LogisticRegression(C=1 / penalty, solver="newton-cholesky", tol=1e-6)
    return regression.fit(terms, source.labels, sample_weight=weights)


def _corrected_for_sampling(source: SourceScores, training_rate: float) -> Calibration:
    """The classifier's own odds, lightly smoothed, less the excess of cancer in its sample."""
    terms = TERMS[: source.terms.shape[1]]
    weights = tuple(float(name == terms[:2][-1]) for name in terms)
    return Calibration(weights, float(logit(source.cancer_rate) - logit(training_rate)), (0.0, 0.0))


def best_dice_threshold(
    probability: np.ndarray, cancer: np.ndarray, volumes_mm3: np.ndarray
) -> float:
    order = np.argsort(-probability, kind="stable")
    flagged, hits = np.cumsum(volumes_mm3[order]), np.cumsum((volumes_mm3 * cancer)[order])
    return float(probability[order[np.argmax(hits / (flagged + hits[-1]))]])
