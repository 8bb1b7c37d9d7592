"""The source's own AUC, from the held-out scores that a fit calibrates on."""

from collections import defaultdict

import numpy as np

from prostate_da.adaptation.calibration import Scores
from prostate_da.adaptation.fitting import FOLDS
from prostate_da.evaluation.intervals import Json
from prostate_da.evaluation.methods import why_no_auc
from prostate_da.evaluation.roc import PairCounts, SortedScores
from prostate_da.model.fit import Fit
from prostate_da.store.study import StoredStudy


def source_held_out(study: StoredStudy, fit: Fit) -> Json:
    if not fit.adapted.by_fold:
        return {"reason": f"the source has under {FOLDS} patients with cancer to hold out"}
    patients: dict[str, list[SortedScores]] = defaultdict(list)
    for labelled, scores in zip(study.source, fit.source_scores, strict=True):
        patients[labelled.exam.patient] += _by_weight(scores)
    pairs = PairCounts.of(list(patients.values()))
    return {
        "patients": len(patients),
        "folds": len(fit.adapted.by_fold),
        "auc_pooled": pairs.pooled_auc().estimate(why_no_auc(pairs)),
        "auc_per_patient": pairs.mean_auc().estimate(why_no_auc(pairs)),
        "reason": None,
    }


def _by_weight(scores: Scores) -> list[SortedScores]:
    """The classes were thinned unequally, so their voxels stand for different volumes."""
    groups = {weight: scores.weights == weight for weight in np.unique(scores.weights).tolist()}
    return [
        SortedScores.split(scores.log_odds[rows], scores.labels[rows], weight)
        for weight, rows in groups.items()
    ]
