"""Exact ROC and precision-recall figures, in which a voxel counts by its volume.

A voxel is called cancer at a score >= the threshold. Exams are never merged into one array: each
keeps its own voxel volume, so no weight is stored for a voxel.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.evaluation.intervals import Statistic, jackknifed, ratio_of_sums
from prostate_da.evaluation.ranks import count_by_rank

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
    between, thresholds = np.zeros((2, len(thresholds) + 1)), np.array(thresholds, float)
    for exam in exams:
        for row, scores in zip(between, (exam.positives, exam.negatives), strict=True):
            reached, voxels = count_by_rank(thresholds, scores)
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
    """The pairs in which a cancer voxel outscores a benign one, as far as AUCs need them.

    A pair counts as the product of its two volumes, and a tie as half of that. For each patient,
    `own` has the pairs within them, `as_cancer` those of their cancer with anyone's benign tissue,
    and `as_benign` the reverse. `positives` and `negatives` are their volumes of each class.
    """

    own: np.ndarray
    as_cancer: np.ndarray
    as_benign: np.ndarray
    positives: np.ndarray
    negatives: np.ndarray

    @classmethod
    def of(cls, patients: Sequence[Sequence[SortedScores]]) -> PairCounts:
        """Each patient is a list of exams."""
        exams = [exam for patient in patients for exam in patient]
        patient_of = np.repeat(np.arange(len(patients)), [len(patient) for patient in patients])
        as_cancer, as_benign = (np.bincount(patient_of, side) for side in _pairs_won(exams))
        own = np.array([sum(_pairs_won(patient)[0]) for patient in patients])
        positives, negatives = np.array([class_volumes(patient) for patient in patients]).T
        return cls(own, as_cancer, as_benign, positives, negatives)

    def patient_aucs(self) -> list[float | None]:
        """None for a patient with one class."""
        pairs = self.positives * self.negatives
        return [
            min(float(wins / total), 1.0) if total else None
            for wins, total in zip(self.own, pairs, strict=True)
        ]

    @np.errstate(divide="ignore", invalid="ignore")
    def pooled_auc(self) -> Statistic:
        """The AUC of all the patients' voxels together."""
        total, positives, negatives = (
            self.as_cancer.sum(),
            self.positives.sum(),
            self.negatives.sum(),
        )
        involved = self.as_cancer + self.as_benign - self.own
        left_out = (total - involved) / (positives - self.positives) / (negatives - self.negatives)
        value = total / (positives * negatives)
        return jackknifed(value, left_out, self.positives, self.negatives)

    def mean_auc(self) -> Statistic:
        """The mean of the patients' own AUCs, over those who have both classes."""
        aucs = np.array(self.patient_aucs(), dtype=float)
        return ratio_of_sums(np.nan_to_num(aucs), 1.0 * np.isfinite(aucs))


def _pairs_won(exams: Sequence[SortedScores]) -> tuple[list[float], list[float]]:
    """For each exam, those that its cancer wins among these exams, and that its benign loses."""
    values = np.unique(np.concatenate([exam.positives for exam in exams])).astype(float)
    # Each of cancer's scores gets a rank to itself, which a benign voxel shares only in a tie.
    edges = np.column_stack([values, np.nextafter(values, np.inf)]).ravel()
    cancer, benign = np.zeros((2, len(edges) + 1))
    positives = [count_by_rank(edges, exam.positives) for exam in exams]
    for exam, (ranks, voxels) in zip(exams, positives, strict=True):
        cancer[ranks] += voxels * exam.voxel_mm3
    cancer_above, as_benign = cancer[::-1].cumsum()[::-1] - cancer / 2, []
    for exam in exams:
        ranks, voxels = count_by_rank(edges, exam.negatives)
        benign[ranks] += voxels * exam.voxel_mm3
        as_benign.append((cancer_above[ranks] * voxels).sum() * exam.voxel_mm3)
    benign_below = benign.cumsum() - benign / 2
    as_cancer = [
        (benign_below[ranks] * voxels).sum() * exam.voxel_mm3
        for exam, (ranks, voxels) in zip(exams, positives, strict=True)
    ]
    return as_cancer, as_benign


def auc(scores: np.ndarray, truth: np.ndarray) -> float | None:
    """The area under the ROC curve for items of one size. None if `truth` has one class."""
    items = [SortedScores.split(scores, truth)]
    pairs = math.prod(class_volumes(items))
    return float(_pairs_won(items)[0][0] / pairs) if pairs else None
