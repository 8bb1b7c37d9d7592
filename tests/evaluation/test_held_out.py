from types import SimpleNamespace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from prostate_da.adaptation.calibration import Scores
from prostate_da.evaluation.held_out import source_held_out


def held_out(patients, scores, by_fold):
    source = [SimpleNamespace(exam=SimpleNamespace(patient=patient)) for patient in patients]
    fit = SimpleNamespace(adapted=SimpleNamespace(by_fold=by_fold), source_scores=scores)
    return source_held_out(SimpleNamespace(source=source), fit)


def test_thinned_scores_give_the_auc_of_all_the_voxels():
    rng = np.random.default_rng(0)
    truth = rng.random((4, 20_000)) < [[0.02], [0.3], [0.1], [0]]
    scores, voxel_mm3 = rng.normal(truth * [[0.5], [2], [1], [0]]), [3.0, 0.5, 1.0, 2.0]
    thinned = [
        Scores.thinned(own.take, *rest, most=8000)
        for own, *rest in zip(scores, truth, voxel_mm3, strict=True)
    ]
    found = held_out("aabc", thinned, by_fold=range(3))

    def auc(exams):
        weights = np.repeat(voxel_mm3[exams], 20_000)
        return roc_auc_score(truth[exams].ravel(), scores[exams].ravel(), sample_weight=weights)

    assert found["patients"] == 3
    assert found["auc_pooled"]["value"] == pytest.approx(auc(slice(4)), abs=0.005)
    mean = (auc(slice(2)) + auc(slice(2, 3))) / 2
    assert found["auc_per_patient"]["value"] == pytest.approx(mean, abs=0.005)


def test_scores_of_training_patients_are_not_passed_off_as_held_out():
    assert list(held_out("ab", [], by_fold=[])) == ["reason"]
