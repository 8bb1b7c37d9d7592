"""The target's AUC against the number of features kept, for each order of the features."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.adaptation.samples import evenly_by_class
from prostate_da.evaluation.roc import auc

_VOXELS_A_CLASS = 4000


@dataclass(frozen=True)
class FeatureCountCurves:
    """Mean per-patient AUC on the target with the first k features of each order."""

    ks: Sequence[int]
    most_stable: Sequence[float | None]
    least_stable: Sequence[float | None]
    random: Sequence[float | None]


def feature_count_aucs(
    scores_of: Callable[[np.ndarray], np.ndarray], table: np.ndarray, labels: np.ndarray
) -> np.ndarray | None:
    """Each model's AUC, or None if the exam has one class. `scores_of` gives a row each."""
    if labels.all() or not labels.any():
        return None
    rows = evenly_by_class(labels, _VOXELS_A_CLASS)
    return np.array([auc(scores, labels[rows]) for scores in scores_of(table[rows])])


def feature_count_curves(
    ks: Sequence[int], exams: Iterable[tuple[str, np.ndarray | None]]
) -> FeatureCountCurves | None:
    """From each exam's patient and AUCs. A patient gets their exams' mean, so no score is kept."""
    by_patient = defaultdict(list)
    for patient, aucs in exams:
        if aucs is not None:
            by_patient[patient].append(aucs)
    if not by_patient:
        return None
    mean = np.mean([np.mean(own, axis=0) for own in by_patient.values()], axis=0)
    return FeatureCountCurves(ks, *mean.reshape(-1, len(ks)).tolist())
