"""The target's AUC against the number of features kept, for each order of the features."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.adaptation.samples import evenly_by_class
from prostate_da.evaluation.roc import auc
from prostate_da.model.comparisons import ORDERS, FeatureCountModels

_VOXELS_A_CLASS = 4000


@dataclass(frozen=True)
class FeatureCountCurves:
    """Mean per-patient AUC on the target with the first k features of each order."""

    ks: Sequence[int]
    most_stable: Sequence[float | None]
    least_stable: Sequence[float | None]
    random: Sequence[float | None]


def feature_count_aucs(
    models: FeatureCountModels, table: np.ndarray, labels: np.ndarray
) -> np.ndarray | None:
    """Each model's AUC on one exam, or None if that has one class."""
    if labels.all() or not labels.any():
        return None
    rows = evenly_by_class(labels, _VOXELS_A_CLASS)
    return np.array([auc(scores, labels[rows]) for scores in models.scores(table[rows])])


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
    return FeatureCountCurves(ks, *mean.reshape(len(ORDERS), -1).tolist())
