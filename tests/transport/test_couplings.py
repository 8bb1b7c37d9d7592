import numpy as np
import ot
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from prostate_da import InputError
from prostate_da.transport import couplings

COUPLINGS = {
    "ot": couplings.exact_coupling,
    "ot2": couplings.entropic_coupling,
    "ot3": lambda source, target: couplings.class_coupling(
        source, np.arange(len(source)) % 2, target
    ),
}
every_coupling = pytest.mark.parametrize("couple", COUPLINGS.values(), ids=COUPLINGS)


def clouds(sources, targets, seed=0):
    rng = np.random.default_rng(seed)
    return rng.normal(size=(sources, 4)), rng.normal(size=(targets, 4))


def assert_uniform_marginals(plan):
    assert plan.min() >= 0
    np.testing.assert_allclose(plan.sum(axis=1), 1 / plan.shape[0], rtol=1e-3)
    np.testing.assert_allclose(plan.sum(axis=0), 1 / plan.shape[1], rtol=1e-3)


@every_coupling
@given(st.integers(1, 30), st.integers(1, 30), st.integers(0, 99))
def test_every_plan_has_uniform_marginals(couple, sources, targets, seed):
    assert_uniform_marginals(couple(*clouds(sources, targets, seed)))


@given(st.integers(2, 40), st.integers(0, 99))
def test_the_exact_plan_is_the_best_assignment(rows, seed):
    source, target = clouds(rows, rows, seed)
    _, partners = linear_sum_assignment(cdist(source, target, "sqeuclidean"))
    plan = couplings.exact_coupling(source, target)
    np.testing.assert_allclose(couplings.barycentres(plan, target), target[partners])


def test_the_class_plan_equals_that_of_pot_and_takes_text_labels():
    source, target = clouds(30, 200)
    cost = cdist(source, target, "sqeuclidean")
    labels = np.arange(30) % 3
    expected = ot.da.sinkhorn_lpl1_mm(
        ot.unif(30), labels, ot.unif(200), cost / np.median(cost), reg=2, eta=1
    )
    plan = couplings.class_coupling(source, np.array(["b", "a", "c"])[labels], target)
    np.testing.assert_allclose(plan, expected, rtol=1e-3)


@every_coupling
@pytest.mark.parametrize("precision", [np.float64, np.float32])
def test_a_far_outlier_keeps_its_share_of_the_mass(couple, precision):
    source, target = (rows.astype(precision) for rows in clouds(20, 25))
    source[0] = 1e3
    assert_uniform_marginals(couple(source, target))


def test_a_plan_that_overflows_plain_scaling_is_still_solved():
    source, target = np.array([[0.0], [3], [3]]), np.array([[0.0], [0], [3]])
    plan = couplings.entropic_coupling(source, target, entropy_weight=1e-3)
    np.testing.assert_allclose(plan, np.array([[2, 2, 0], [1, 1, 2], [1, 1, 2]]) / 12, atol=1e-4)


def test_an_exact_plan_short_of_the_optimum_is_refused(monkeypatch):
    monkeypatch.setattr(couplings, "MAX_SIMPLEX_ITERATIONS", 5)
    with pytest.raises(InputError, match="stopped before the optimum"):
        couplings.exact_coupling(*clouds(40, 50))


def test_an_entropic_plan_that_has_not_converged_is_refused(monkeypatch):
    monkeypatch.setattr(couplings, "MAX_SINKHORN_ITERATIONS", 2)
    with pytest.raises(InputError, match="did not converge"):
        couplings.entropic_coupling(*clouds(40, 50), entropy_weight=0.01)


@every_coupling
def test_a_plan_past_the_size_limit_is_refused(couple):
    with pytest.raises(InputError, match=r"1,500 source by 987,396 target rows.*80,000,000"):
        couple(np.zeros((1_500, 1)), np.zeros((987_396, 1)))
