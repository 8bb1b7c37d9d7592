import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from threadpoolctl import threadpool_limits

from prostate_da import InputError
from prostate_da.transport import exact, multiscale, network
from prostate_da.transport.exact import solve_exact
from tests.transport.tables import KINDS, optimal_cost, table_pair

SOLVERS = {"dense": 10**9, "sparse": 0}


def solve_with(solver, source, target):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(exact, "DENSE_PAIRS", SOLVERS[solver])
        return solve_exact(source, target)


def assert_optimal(plan, source, target):
    coupling = plan.coupling.toarray()
    assert (plan.coupling.data > 0).all()
    np.testing.assert_allclose(coupling.sum(axis=1), 1 / len(source), rtol=1e-12)
    np.testing.assert_allclose(coupling.sum(axis=0), 1 / len(target), rtol=1e-12)
    costs = np.square(source[:, None] - target).sum(axis=2)
    assert plan.cost == pytest.approx((coupling * costs).sum(), rel=1e-12)
    optimum = optimal_cost(source, target)
    assert plan.cost == pytest.approx(optimum, rel=1e-7)
    assert optimum * (1 - 1e-4) - 1e-12 <= plan.lower_bound <= optimum + 1e-12


@pytest.mark.parametrize("solver", SOLVERS)
@pytest.mark.parametrize("kind", KINDS)
@given(rows=st.integers(1, 90), more_rows=st.integers(1, 300), seed=st.integers(0, 99))
def test_plan_is_optimal_and_its_bound_is_tight(solver, kind, rows, more_rows, seed):
    source, target = table_pair(kind, rows, more_rows, seed)
    assert_optimal(solve_with(solver, source, target), source, target)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("sizes", [(400, 400), (301, 307), (1201, 97), (1, 700), (2, 701)])
def test_sparse_solver_is_optimal_over_several_levels(kind, sizes):
    source, target = table_pair(kind, *sizes)
    assert_optimal(solve_with("sparse", source, target), source, target)


@pytest.mark.parametrize("kind", ["correlated", "heavy tails", "background"])
def test_a_useless_guess_still_ends_at_the_optimum(kind, monkeypatch):
    def useless_guess(sites, points):
        prices = np.random.default_rng(0).integers(0, 2**45, len(sites)).astype(float)
        sparse_network = network.Network(sites, points)
        sparse_network.width = 1
        sparse_network.widen_all(prices)
        return sparse_network, prices

    monkeypatch.setattr(multiscale, "guess_prices", useless_guess)
    source, target = table_pair(kind, 70, 311)
    assert_optimal(solve_with("sparse", source, target), source, target)


def test_thousands_of_rows_reach_the_optimum_with_default_settings():
    source, target = np.random.default_rng(0).lognormal(size=(2, 3000, 3))
    assert solve_exact(source, target).cost == pytest.approx(optimal_cost(source, target), rel=1e-9)


@pytest.mark.filterwarnings("ignore:numItermax")
def test_a_dense_plan_that_stopped_early_is_never_returned(monkeypatch):
    monkeypatch.setattr(exact, "DENSE_ITERATIONS", 10)
    with pytest.raises(RuntimeError, match="short of the optimum"):
        solve_exact(*table_pair("correlated", 50, 60))


def test_running_out_of_arcs_is_an_error_and_not_a_worse_plan(monkeypatch):
    monkeypatch.setattr(network, "MAX_ARCS", 500)
    with pytest.raises(InputError, match="random sample"):
        solve_with("sparse", *table_pair("correlated", 100, 300))


@pytest.mark.parametrize("solver", SOLVERS)
def test_equal_sizes_give_a_permutation_even_with_duplicates(solver):
    assert solve_with(solver, *table_pair("few values", 300, 300)).coupling.nnz == 300


@pytest.mark.parametrize("solver", SOLVERS)
def test_a_large_common_offset_costs_no_precision(solver):
    source, target = table_pair("correlated", 50, 80)
    plan = solve_with(solver, source + 1e7, target + 1e7)
    assert plan.cost == pytest.approx(optimal_cost(source, target), rel=1e-7)


@pytest.mark.parametrize("solver", SOLVERS)
def test_tied_plan_does_not_depend_on_blas_threads(solver):
    rng = np.random.default_rng(0)
    source, target = (rng.integers(0, 2, (rows, 400)) / 3 for rows in (301, 703))
    plans = []
    for threads in (1, 3):
        with threadpool_limits(threads):
            plans.append(solve_with(solver, source, target))
    np.testing.assert_array_equal(*(plan.coupling.toarray() for plan in plans))
    assert plans[0].lower_bound == plans[1].lower_bound


def test_distances_that_would_overflow_are_refused():
    with pytest.raises(InputError, match="Rescale"):
        solve_exact([[1e200], [0]], [[-1e200]])


def test_small_problems_do_not_load_the_compiled_solver():
    script = (
        "import sys, prostate_da; prostate_da.match_samples([[0], [1]], [[1], [0]]);"
        "assert 'prostate_da.transport.multiscale' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
