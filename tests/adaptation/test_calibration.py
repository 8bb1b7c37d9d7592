from types import SimpleNamespace

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import f1_score, precision_recall_curve

from prostate_da.adaptation.calibration import Scores, best_dice, calibrate

SEPARATION = 2.5


def scores(rate, seed, count=60_000):
    """Normal scores of two classes, whose true log-likelihood ratio is SEPARATION × score."""
    rng = np.random.default_rng(seed)
    labels = rng.random(count) < rate
    return rng.normal(size=count) + SEPARATION * (labels - 0.5), labels


def calibrated(source_rate, target_rate=None, cancers=1000, sign=1):
    values, labels = scores(source_rate, 0)
    training = SimpleNamespace(labels=np.array([False, True]), patients_with_cancer=cancers)
    adapted = SimpleNamespace(
        by_fold=[None] * 3 * (cancers >= 3),
        domains=SimpleNamespace(training=training),
        classifier=SimpleNamespace(prior_share=0.0),
    )
    return calibrate(
        adapted, [Scores.thinned((sign * values).take, labels, 2.0, 10_000)], target_rate
    )


def test_probabilities_are_the_true_posterior_despite_balanced_sampling():
    fitted, target = calibrated(0.1), scores(0.1, 1)[0]
    found = fitted.calibration.probability(target)
    np.testing.assert_allclose(found, expit(SEPARATION * target + logit(0.1)), atol=0.04)
    assert fitted.confirmed
    assert not fitted.findings


@pytest.mark.parametrize("rate", [0.02, 0.4])
def test_a_stated_cancer_rate_moves_the_probabilities_and_flags_the_same_voxels(rate):
    target = scores(rate, 1)[0]
    plain, stated = calibrated(0.13), calibrated(0.13, rate)
    assert stated.calibration.probability(target).mean() == pytest.approx(rate, rel=0.1)
    flagged = [each.calibration.probability(target) > each.threshold for each in (plain, stated)]
    assert np.array_equal(*flagged)


def test_three_cancers_move_the_calibration_only_half_way():
    assert calibrated(0.1, cancers=3).calibration.slope == pytest.approx(1.75, abs=0.05)


def test_scores_that_point_the_wrong_way_do_not_turn_the_map_over():
    fitted = calibrated(0.1, sign=-1)
    assert fitted.calibration.slope > 0
    assert not fitted.confirmed


def test_with_no_held_out_patient_the_sampling_is_still_corrected_for_and_the_user_told():
    fitted = calibrated(0.1, cancers=2)
    assert fitted.calibration.probability(np.zeros(1)) == pytest.approx(0.1, abs=0.005)
    assert "too few to calibrate" in fitted.findings[0].message


def test_the_best_dice_is_the_best_f1_of_scikit_learn():
    values, labels = scores(0.2, 0, 120)
    weights = np.random.default_rng(0).uniform(1, 9, 120)
    f1 = np.array([f1_score(labels, values >= cut, sample_weight=weights) for cut in values])
    best = best_dice(values, Scores(values, labels, weights))
    assert best == pytest.approx((f1.max(), values[f1.argmax()]))


@pytest.mark.parametrize("cancers", [2, 1000])
@pytest.mark.parametrize("rate", [0.02, 0.2])
def test_the_threshold_gives_about_the_best_f1_on_new_rows(rate, cancers):
    fitted, (values, labels) = calibrated(rate, cancers=cancers), scores(rate, 1)
    precision, recall, _ = precision_recall_curve(labels, values)
    best = np.max(2 * precision * recall / (precision + recall + 1e-12))
    flagged = fitted.calibration.probability(values) >= fitted.threshold
    assert f1_score(labels, flagged) == pytest.approx(best, abs=0.01)
