from dataclasses import replace

import numpy as np
import pytest
from scipy.special import expit, logit

from prostate_da.model.calibrating import calibrate_on_source, shift_to_target_rate
from prostate_da.model.calibration import Calibration
from prostate_da.model.held_out import SourceScores

SEPARATION = 2.5


def scores(rate, seed, count=60_000):
    """Normal scores of two classes, whose true log-likelihood ratio is SEPARATION × score."""
    rng = np.random.default_rng(seed)
    labels = rng.random(count) < rate
    return rng.normal(size=count) + SEPARATION * (labels - 0.5), labels


def oversampled_source(rate, held_out=True):
    values, labels = scores(0.5, 0)
    return SourceScores(values[:, None], labels, np.where(labels, rate, 1 - rate), held_out)


def calibrate(source, training_rate, target_terms, patients):
    fitted = calibrate_on_source(source, training_rate)
    log_odds = fitted.calibration.log_odds(target_terms)
    bias = fitted.calibration.bias + shift_to_target_rate(log_odds, source.cancer_rate, patients)
    return replace(fitted, calibration=replace(fitted.calibration, bias=bias))


def test_probabilities_are_the_true_posterior_despite_balanced_sampling():
    target = scores(0.1, 1)[0][:, None]
    fitted = calibrate(oversampled_source(0.1), 0.5, target, 40)
    found = fitted.calibration.probability(target)
    np.testing.assert_allclose(found, expit(SEPARATION * target[:, 0] + logit(0.1)), atol=0.04)
    assert fitted.trusted


@pytest.mark.parametrize("rate", [0.03, 0.4])
def test_the_mean_probability_follows_a_target_with_another_cancer_rate(rate):
    target = scores(rate, 1)[0][:, None]
    fitted = calibrate(oversampled_source(0.13), 0.5, target, 40)
    assert fitted.calibration.probability(target).mean() == pytest.approx(rate, rel=0.25)


def test_the_targets_rate_rests_on_the_terms_that_the_map_rests_on():
    def terms(values, seed):
        """A single voxel's score is mostly noise, which the other terms have averaged away."""
        noisy = values + np.random.default_rng(seed).normal(0, 6, len(values))
        return np.column_stack([noisy, values, values, values, np.zeros(len(values))])

    source = oversampled_source(0.13)
    source, target = (
        replace(source, terms=terms(source.terms[:, 0], 2)),
        terms(scores(0.4, 1)[0], 3),
    )
    fitted = calibrate(source, 0.5, target, 40)
    assert fitted.calibration.probability(target).mean() == pytest.approx(0.4, abs=0.02)


def test_one_benign_target_patient_does_not_zero_the_model():
    fitted = calibrate(oversampled_source(0.13), 0.5, scores(0, 1)[0][:, None], 1)
    assert fitted.calibration.probability(np.array([[2.0]])) > 0.8


def test_scores_that_point_the_wrong_way_do_not_turn_the_map_over():
    source = oversampled_source(0.1)
    source.terms[:] *= -1
    fitted = calibrate_on_source(source, 0.5)
    assert fitted.calibration.weights[0] > 0
    assert not fitted.trusted


def test_with_no_held_out_patient_the_sampling_is_still_corrected_for():
    fitted = calibrate_on_source(oversampled_source(0.1, held_out=False), 0.5)
    assert fitted.calibration.probability(np.zeros((1, 1))) == pytest.approx(0.1, abs=0.005)
    assert not fitted.trusted


def test_an_exam_with_a_lower_peak_than_any_in_the_source_is_not_lifted():
    calibration = Calibration((1, 0, 0, 0, -0.5), 0.0, peak_range=(2.0, 6.0))
    terms = np.array([[-3, 0, 0, 0, 2.0], [-3, 0, 0, 0, -3.0]])
    np.testing.assert_allclose(calibration.probability(terms), expit(-4))
