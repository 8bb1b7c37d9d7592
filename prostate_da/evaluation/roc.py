"""Exact ROC and precision-recall figures, in which a voxel counts by its volume.

A voxel is called cancer at a score >= the threshold. Exams are never merged into one array: each
keeps its own voxel volume, so no weight is stored for a voxel.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.evaluation.intervals import Statistic, jackknifed, ratio_of_sums

Curve = dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class SortedScores:
    """One exam's scores in each class, ascending, so that every count is a binary search."""

    positives: np.ndarray
    negatives: np.ndarray
    voxel_mm3: float = 1.0

    @classmethod
    def split(cls, scores: np.ndarray, truth: np.ndarray, voxel_mm3: float = 1.0) -> SortedScores:
        scores, truth = np.asarray(scores), np.asarray(truth, dtype=bool)
        if np.isnan(scores).any():
            raise ValueError("scores hold NaN, which has no rank")
        return cls(np.sort(scores[truth]), np.sort(scores[~truth]), voxel_mm3)

    def at_or_above(self, threshold: float) -> SortedScores:
        """The voxels that are called cancer."""
        positives, negatives = (
            each[each >= threshold] for each in (self.positives, self.negatives)
        )
        return SortedScores(positives, negatives, self.voxel_mm3)


def class_volumes(exams: Sequence[SortedScores]) -> tuple[float, float]:
    """The volumes of cancer and of benign tissue."""
    return (
        sum(len(exam.positives) * exam.voxel_mm3 for exam in exams),
        sum(len(exam.negatives) * exam.voxel_mm3 for exam in exams),
    )


def volumes_at(exams: Sequence[SortedScores], thresholds: np.ndarray) -> np.ndarray:
    """The true and the false positive volume (two rows) at each of the ascending thresholds."""
    between = np.zeros((2, len(thresholds) + 1))
    for exam in exams:
        for row, scores in zip(between, (exam.positives, exam.negatives), strict=True):
            reached, voxels = np.unique(
                np.searchsorted(thresholds, scores, "right"), return_counts=True
            )
            row[reached] += voxels * exam.voxel_mm3
    return between[:, :0:-1].cumsum(axis=1)[:, ::-1]


def average_precision(exams: Sequence[SortedScores]) -> float | None:
    """The mean precision over the cancer's volume. None if there is one class."""
    if not all(class_volumes(exams)):
        return None
    thresholds = np.unique(np.concatenate([exam.positives for exam in exams]))
    hits, false_alarms = volumes_at(exams, thresholds)
    return float(np.average(hits / (hits + false_alarms), weights=-np.diff(hits, append=0)))


def roc_curve(exams: Sequence[SortedScores], steps: int) -> Curve:
    """Exact points of the ROC and precision-recall curves, about `steps` along each axis."""
    sizes = [exam.voxel_mm3 for exam in exams]
    thresholds = np.union1d(
        _quantiles([exam.positives for exam in exams], sizes, steps),
        _quantiles([exam.negatives for exam in exams], sizes, steps),
    )
    hits, false_alarms = volumes_at(exams, thresholds)[:, ::-1]
    return {
        "threshold": thresholds[::-1],
        "false_positive_rate": false_alarms / false_alarms[-1],
        "sensitivity": hits / hits[-1],
        "precision": hits / (hits + false_alarms),
    }


def _quantiles(scores: Sequence[np.ndarray], voxel_mm3: Sequence[float], steps: int) -> np.ndarray:
    """Scores that cut the exams' volume into about equal parts, from the lowest to the highest."""
    shares = np.linspace(0, 1, steps)
    samples, weights = [], []
    for own, size in zip(scores, voxel_mm3, strict=True):
        if len(own):
            samples.append(own[(shares * (len(own) - 1)).round().astype(int)])
            weights.append(np.full(steps, len(own) * size))
    return np.quantile(
        np.concatenate(samples), shares, weights=np.concatenate(weights), method="inverted_cdf"
    )


@dataclass(frozen=True, eq=False)
class PairCounts:
    """`wins[i, j]` counts the pairs in which a cancer voxel of patient i outscores a benign voxel
    of patient j. A pair counts as the product of its two volumes, and a tie as half of that.

    `positives` and `negatives` are each patient's volumes of cancer and of benign tissue.
    """

    wins: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray

    @classmethod
    def of(cls, patients: Sequence[Sequence[SortedScores]]) -> PairCounts:
        """Each patient is a list of exams."""
        exams = [exam for patient in patients for exam in patient]
        patient_of = np.repeat(np.arange(len(patients)), [len(patient) for patient in patients])
        scores = np.concatenate([exam.positives for exam in exams])
        order = np.argsort(scores)
        exam_of = np.repeat(np.arange(len(exams)), [len(exam.positives) for exam in exams])[order]
        scores, voxel_mm3 = scores[order], np.array([exam.voxel_mm3 for exam in exams])
        wins = np.zeros((len(patients), len(patients)))
        for column, exam in zip(patient_of, exams, strict=True):
            beaten = np.bincount(exam_of, _negatives_beaten(scores, exam.negatives), len(exams))
            wins[:, column] += np.bincount(patient_of, beaten * voxel_mm3) * exam.voxel_mm3
        positives, negatives = np.array([class_volumes(patient) for patient in patients]).T
        return cls(wins, positives, negatives)

    def patient_aucs(self) -> list[float | None]:
        """None for a patient with one class."""
        pairs = self.positives * self.negatives
        return [
            min(float(wins / total), 1.0) if total else None
            for wins, total in zip(self.wins.diagonal(), pairs, strict=True)
        ]

    @np.errstate(divide="ignore", invalid="ignore")
    def pooled_auc(self) -> Statistic:
        """The AUC of all the patients' voxels together."""
        total, positives, negatives = self.wins.sum(), self.positives.sum(), self.negatives.sum()
        involved = self.wins.sum(axis=0) + self.wins.sum(axis=1) - self.wins.diagonal()
        left_out = (total - involved) / (positives - self.positives) / (negatives - self.negatives)
        value = total / (positives * negatives)
        return jackknifed(value, left_out, self.positives, self.negatives)

    def mean_auc(self) -> Statistic:
        """The mean of the patients' own AUCs, over those who have both classes."""
        aucs = np.array(self.patient_aucs(), dtype=float)
        return ratio_of_sums(np.nan_to_num(aucs), 1.0 * np.isfinite(aucs))


def _negatives_beaten(positives: np.ndarray, negatives: np.ndarray) -> np.ndarray:
    """For each positive, the negatives below it and half of those tied. Both are ascending.

    The count is a staircase with two half steps for each negative. One exam's negatives are
    fewer than the cohort's positives, so it is the steps that are searched for.
    """
    ties_start = np.searchsorted(positives, negatives, "left")
    wins_start = np.searchsorted(positives, negatives, "right")
    steps = np.sort(np.concatenate([[0], ties_start, wins_start, [len(positives)]]))
    return np.repeat(np.arange(len(steps) - 1) / 2, np.diff(steps))


def auc(scores: np.ndarray, truth: np.ndarray) -> float | None:
    """The area under the ROC curve for items of one size. None if `truth` has one class."""
    return PairCounts.of([[SortedScores.split(scores, truth)]]).patient_aucs()[0]
