import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from benchmarks.bootstrap import POPULATIONS, coverage
from prostate_da.evaluation.bootstrap import draw_patients, ratio_of_sums
from prostate_da.evaluation.roc import PairCounts, SortedScores

WEIGHTS = draw_patients(12, draws=8)
VOXEL_MM3 = np.geomspace(0.24, 22, 12)


@pytest.fixture(scope="module")
def cohort():
    rng = np.random.default_rng(1)
    patients = [POPULATIONS[0].patient(rng, voxels=100) for _ in range(12)]
    return [(scores.round(1), truth) for scores, truth in patients]


@pytest.fixture(scope="module")
def pairs(cohort):
    return PairCounts.of(
        [
            [SortedScores.split(*patient, size)]
            for patient, size in zip(cohort, VOXEL_MM3, strict=True)
        ]
    )


def weighted_auc(cohort, weights):
    scores, truth = map(np.concatenate, zip(*cohort, strict=True))
    by_voxel = np.repeat(weights * VOXEL_MM3, [len(own) for own, _ in cohort])
    return roc_auc_score(truth, scores, sample_weight=by_voxel)


def test_each_draw_equals_scikit_learn_on_the_drawn_patients(cohort, pairs):
    expected = [weighted_auc(cohort, weights) for weights in WEIGHTS]
    np.testing.assert_allclose(pairs.pooled_auc(WEIGHTS).values, expected, rtol=0, atol=1e-9)


def test_left_out_values_equal_scikit_learn_without_that_patient(cohort, pairs):
    expected = [weighted_auc(cohort, weights) for weights in 1 - np.eye(12)]
    np.testing.assert_allclose(pairs.pooled_auc(WEIGHTS).left_out, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("statistic", [PairCounts.pooled_auc, PairCounts.mean_auc])
def test_influence_is_the_slope_against_each_patients_weight(pairs, statistic):
    nudged = statistic(pairs, np.vstack([WEIGHTS[1], WEIGHTS[1] + 1e-6 * np.eye(12)])).values
    slopes = (nudged[1:] - nudged[0]) / 1e-6
    np.testing.assert_allclose(statistic(pairs, WEIGHTS).influence[1], slopes, atol=1e-6)


@pytest.mark.parametrize(("population", "patients"), [(POPULATIONS[1], 20), (POPULATIONS[2], 40)])
def test_intervals_cover_the_truth_about_95_percent_of_the_time(population, patients):
    assert coverage(population, patients, cohorts=300) == pytest.approx(0.95, abs=0.035)


def test_lone_outlier_does_not_stretch_the_interval_over_the_scale():
    aucs = np.append(np.linspace(0.998, 1, 19), 0.7)
    low, high = ratio_of_sums(aucs, np.ones(20), draw_patients(20)).interval()
    assert 0.4 < low < aucs.mean() < high < 1


def test_identical_methods_and_tiny_cohorts_have_no_interval(pairs):
    assert (pairs.pooled_auc(WEIGHTS) - pairs.pooled_auc(WEIGHTS)).interval() is None
    assert ratio_of_sums(np.arange(4), np.full(4, 5), draw_patients(4)).interval() is None
