"""From the scores of held-out source patients to probabilities and an operating point."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass

import numpy as np
from sklearn.linear_model import LogisticRegression

from prostate_da.adaptation.classifier import Calibration
from prostate_da.adaptation.fitting import FOLDS, Adapted
from prostate_da.adaptation.samples import evenly_by_class
from prostate_da.adaptation.scorer import logit, sigmoid
from prostate_da.errors import Finding

SCORED_VOXELS = 100_000  # Plenty for two parameters.
# The score's own odds weigh as much as this many cancers, so that no one large cancer decides.
OWN_ODDS_PATIENTS = 3
# All but none: it only keeps the slope finite where the classes do not overlap.
_PENALTY = 2e-4


@dataclass(frozen=True, eq=False)
class Scores:
    """Rows of the source, each weighted by the volume or the rows that it stands for."""

    log_odds: np.ndarray
    labels: np.ndarray
    weights: np.ndarray

    @classmethod
    def thinned(
        cls,
        log_odds_at: Callable[[np.ndarray], np.ndarray],
        labels: np.ndarray,
        weight: float,
        most: int,
    ) -> Scores:
        """`log_odds_at` is asked for the rows that are kept, so no other need be scored."""
        kept = evenly_by_class(labels, most // 2 + 1)
        classes = labels[kept].astype(int)
        stands_for = np.bincount(labels)[classes] / np.bincount(classes)[classes]
        return cls(log_odds_at(kept), labels[kept], weight * stands_for)


@dataclass(frozen=True)
class Calibrated:
    """`confirmed` is false if held-out source patients could not set the calibration."""

    calibration: Calibration
    threshold: float
    confirmed: bool
    source_rate: float

    @property
    def findings(self) -> list[Finding]:
        message = (
            f"the source has under {FOLDS} patients with a detectable cancer, too few to calibrate "
            "on, so the maps rank voxels but their probabilities may be far off"
        )
        remedy = "Add source patients with cancer."
        return [] if self.confirmed else [Finding("warning", message, remedy)]


def calibrate(adapted: Adapted, parts: Sequence[Scores], target_rate: float | None) -> Calibrated:
    """Probabilities hold at `target_rate` of cancer, or else at the source's."""
    columns = zip(*(vars(part).values() for part in parts), strict=True)
    scores = Scores(*map(np.concatenate, columns))
    source_rate = float(np.average(scores.labels, weights=scores.weights))
    fitted = _platt(scores) if adapted.by_fold else None
    calibration = _corrected_for_sampling(adapted, source_rate)
    if fitted:
        cancers = adapted.domains.training.patients_with_cancer
        shares = [cancers, OWN_ODDS_PATIENTS]
        line = np.average([astuple(fitted), astuple(calibration)], axis=0, weights=shares)
        calibration = Calibration(*line.tolist())
    dice, threshold = best_dice(calibration.probability(scores.log_odds), scores)
    if fitted:
        # A voxel raises the expected Dice if its probability is above half of that Dice. And Dice
        # is flat around its best, so the best value holds still where its place is luck.
        threshold = dice / 2
    if target_rate is not None:
        shift = float(logit(target_rate) - logit(source_rate))
        calibration = Calibration(calibration.slope, calibration.intercept + shift)
        threshold = float(sigmoid(logit(threshold) + shift))
    return Calibrated(calibration, threshold, fitted is not None, source_rate)


def best_dice(probability: np.ndarray, scores: Scores) -> tuple[float, float]:
    """The highest Dice at any threshold, and that threshold."""
    order = np.argsort(-probability, kind="stable")
    flagged = np.cumsum(scores.weights[order])
    hits = np.cumsum((scores.weights * scores.labels)[order])
    dice = 2 * hits / (flagged + hits[-1])
    return float(dice.max()), float(probability[order[dice.argmax()]])


def _platt(scores: Scores) -> Calibration | None:
    """None if the scores say nothing, as a fit would then turn the map upside down."""
    weights = scores.weights / scores.weights[scores.labels].sum()
    line = LogisticRegression(alpha=_PENALTY, solver="newton-cholesky", tol=1e-6)
    line.fit(scores.log_odds[:, None], scores.labels, sample_weight=weights)
    slope, intercept = line.coef_.item(), line.intercept_.item()
    return Calibration(slope, intercept) if slope > 0 else None


def _corrected_for_sampling(adapted: Adapted, source_rate: float) -> Calibration:
    """The prior's own odds, and the learner's less the excess of cancer in its sample."""
    excess = float(logit(adapted.domains.training.labels.mean()) - logit(source_rate))
    return Calibration(1.0, -(1 - adapted.classifier.prior_share) * excess)
