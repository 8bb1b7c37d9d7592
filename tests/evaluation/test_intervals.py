import numpy as np
import pytest
from scipy import stats
from sklearn.metrics import roc_auc_score

from pipelines.intervals import POPULATION, coverage, lesion_population, voxel_population
from prostate_da.evaluation.intervals import ratio_of_sums
from prostate_da.evaluation.roc import PairCounts, SortedScores


def mean_of(values):
    return ratio_of_sums(np.array(values, float), np.ones(len(values)))


def test_the_pooled_aucs_jackknife_equals_scikit_learn_without_each_patient():
    rng = np.random.default_rng(1)
    truth = rng.random((12, 100)) < rng.uniform(0.05, 0.5, (12, 1))
    scores, voxel_mm3 = rng.normal(1.5 * truth).round(1), np.geomspace(0.24, 22, 12)
    pairs = PairCounts.of(
        [[SortedScores.split(*each)] for each in zip(scores, truth, voxel_mm3, strict=True)]
    )
    left_out = [
        roc_auc_score(truth.ravel(), scores.ravel(), sample_weight=np.repeat(kept * voxel_mm3, 100))
        for kept in 1 - np.eye(12)
    ]
    assert np.sum(pairs.pooled_auc().deviations ** 2) == pytest.approx(11 * np.var(left_out))


@pytest.mark.parametrize("found", [0, 150, 390, 400])
def test_many_lesions_of_one_patient_each_get_wilsons_interval(found):
    counted = ratio_of_sums(1.0 * (np.arange(400) < found), np.ones(400), is_counted=True)
    expected = stats.binomtest(found, 400).proportion_ci(method="wilson")
    assert counted.interval() == pytest.approx(expected, abs=3e-4)


@pytest.mark.parametrize("sign", [1, -1])
def test_a_gain_per_patient_has_the_paired_t_tests_p_value_and_near_end(sign):
    ours, other = np.array([[0.9, 0.8, 0.95, 0.7, 0.85, 0.9], [0.8, 0.8, 0.9, 0.6, 0.8, 0.91]])[
        ::sign
    ]
    gain, expected = mean_of(ours) - mean_of(other), stats.ttest_rel(ours, other)
    assert gain.p_value() == pytest.approx(expected.pvalue)
    assert gain.interval()[::sign][0] == pytest.approx(expected.confidence_interval()[::sign][0])


def test_six_good_patients_get_a_plausible_interval():
    low, high = mean_of([0.856, 0.985, 0.99, 0.994, 0.997, 0.998]).interval()
    assert 0.8 < low < 0.9 < 0.99 < high < 1


def test_one_huge_lesion_does_not_stretch_the_interval_over_the_scale():
    volumes, shares = np.append(np.ones(16), 60), np.append(np.full(16, 0.85), 0.999)
    low, high = ratio_of_sums(shares * volumes, volumes).interval()
    assert 0.25 < low < 0.85 < high <= 1


def test_identical_methods_and_tiny_cohorts_have_no_interval():
    aucs = mean_of([0.9, 0.8, 0.95, 0.7, 0.85])
    assert (aucs - aucs).estimate("") == {
        "value": 0,
        "interval": None,
        "reason": "the value does not vary between patients",
        "p_value": None,
    }
    assert "rests on 4" in mean_of([0.9, 0.8, 0.95, 0.7]).estimate("")["reason"]


@pytest.mark.parametrize("patients", [5, 20])
def test_voxel_intervals_hold_the_truth_and_are_of_use(patients):
    results = coverage(voxel_population(3, 0.1), POPULATION, patients, cohorts=300)
    for name, (_, covered, width) in results.items():
        assert covered > 0.9, name
        assert width < 1.6 / np.sqrt(patients) + 0.1, name


def test_equal_detectors_seldom_differ_significantly_and_unequal_ones_do():
    rng = np.random.default_rng(0)
    shares = []
    for measure in lesion_population(0.7, 0.7), lesion_population(1.8, 0.7):
        gains = [measure(rng.integers(POPULATION, size=30)) for _ in range(40)]
        shares.append(np.mean([g["gain in average_precision"].p_value() < 0.05 for g in gains]))
    assert shares[0] <= 0.125 and shares[1] > 0.7
