import numpy as np
import pytest

from prostate_da.adaptation.domains import quartile_scaling, scale_domains
from prostate_da.adaptation.samples import Sample
from prostate_da.adaptation.settings import FitSettings

ROWS_A_PATIENT = 400


def sample(levels, seed, rate=0.0):
    """Feature 0 shows the disease. In feature 1, each patient has one of `levels`."""
    rng = np.random.default_rng(seed)
    patients = np.repeat(np.arange(len(levels)), ROWS_A_PATIENT)
    labels = rng.random(len(patients)) < rate
    own = np.column_stack([3 * labels, np.array(levels)[patients]])
    return Sample(own + rng.normal(size=own.shape), np.zeros_like(patients), patients, labels)


def domains_for(target):
    levels = [-0.2, 0.2] * 10
    training, source = sample(levels, 0, rate=0.4), sample(levels, 1)
    for each in training, source:
        each.table[:, 1] *= np.where(each.patients % 4 < 2, 0.8, 1.25)
    return scale_domains(("disease", "level"), training, source, target, FitSettings())


@pytest.mark.parametrize("patients", [1, 20])
@pytest.mark.parametrize("gain", [0.001, 0.1, 1000])
@pytest.mark.parametrize("offset", [0.2, 3])
def test_a_change_of_units_is_undone_whatever_its_offset(gain, offset, patients):
    target = sample([0] * patients, 2)
    target.table[:, 1] = gain * target.table[:, 1] + offset
    scaled = domains_for(target).whole_target.table[:, 1]
    assert (scaled.mean(), scaled.std()) == pytest.approx((0, 1), abs=0.15)


def test_a_shift_counts_only_if_the_targets_patients_agree_on_it():
    def shift_found(levels):
        domains = domains_for(sample(levels, 2))
        return domains.target_scaling.offset[1] - domains.unadapted_scaling.offset[1]

    assert shift_found([0.8, 0.8, 0.8, 0.8]) == pytest.approx(0.7, abs=0.15)
    assert shift_found([-0.4, 0.4, 1.2, 2.0]) == 0


def test_normal_values_are_scaled_by_their_mean_and_sd():
    scaling = quartile_scaling(np.random.default_rng(0).normal(7, 3, (200_000, 1)))
    assert (scaling.offset.item(), scaling.scale.item()) == pytest.approx((7, 3), abs=0.03)


def test_a_few_extreme_values_hardly_move_the_scaling():
    table = np.random.default_rng(0).normal(size=(5000, 1))
    table[:50] *= 1e4
    assert quartile_scaling(table).scale.item() == pytest.approx(1, abs=0.05)


def test_the_scaling_of_whole_numbers_does_not_jump():
    means = np.linspace(0, 1, 21)
    scaling = quartile_scaling(np.random.default_rng(0).normal(means, 2, (20_000, 21)).round())
    assert scaling.offset == pytest.approx(means, abs=0.2)
    assert scaling.scale == pytest.approx(2, rel=0.1)


def test_a_feature_that_is_0_in_benign_tissue_keeps_the_sources_scale():
    def sparse(seed, rate):
        drawn = sample([0] * 20, seed, rate)
        drawn.table[:, 0] = 0.01 * (drawn.table[:, 0] > 2.2)
        return drawn

    samples = sparse(0, 0.4), sparse(1, 0.1), sparse(2, 0.1)
    domains = scale_domains(("disease", "level"), *samples, FitSettings())
    assert domains.whole_target.table[:, 0].max() == pytest.approx(
        domains.training.table[:, 0].max(), rel=0.01
    )
