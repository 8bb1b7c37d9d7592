"""Exact optimal transport between the rows of two tables."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from prostate_da.errors import InputError
from prostate_da.transport.cloud import Cloud, Solution, balanced_masses, distinct_rows, pour
from prostate_da.transport.geometry import Lattice, paired_costs, whole_squared_distances
from prostate_da.transport.inputs import paired_tables

# Up to here POT's dense simplex is about as quick as the sparse solver, and compiles nothing.
DENSE_PAIRS, DENSE_ROWS = 300_000, 5_000
DENSE_ITERATIONS = 10**9
MAX_SMALLER_ROWS, MAX_LARGER_ROWS = 20_000, 5_000_000
MAX_PAIRS, MAX_PAIRS_TIMES_FEATURES = 2 * 10**9, 10**12


@dataclass(frozen=True)
class ExactPlan:
    """An optimal plan. `coupling` is source rows by target rows, and sums to 1.

    `cost` is its mean squared distance. By duality, no plan costs less than `lower_bound`.
    """

    coupling: sparse.coo_array
    cost: float
    lower_bound: float


def within_limits(source_rows: int, target_rows: int, features: int) -> bool:
    """Whether tables of this size can be matched in minutes at the most."""
    pairs = source_rows * target_rows
    return (
        min(source_rows, target_rows) <= MAX_SMALLER_ROWS
        and max(source_rows, target_rows) <= MAX_LARGER_ROWS
        and pairs <= MAX_PAIRS
        and pairs * features <= MAX_PAIRS_TIMES_FEATURES
    )


def check_size(source_rows: int, target_rows: int, features: int) -> None:
    if not within_limits(source_rows, target_rows, features):
        raise InputError(
            f"{source_rows:,} by {target_rows:,} rows of {features:,} features are too many to "
            f"match exactly; expected at most {MAX_SMALLER_ROWS:,} rows in the smaller table, "
            f"{MAX_LARGER_ROWS:,} in the larger, and "
            f"{min(MAX_PAIRS, MAX_PAIRS_TIMES_FEATURES // features):,} pairs of rows",
            "Take a random sample of the rows: 1,500 from the smaller table is usually enough.",
        )


def solve_exact(source: Any, target: Any) -> ExactPlan:
    """Exact OT with uniform weights and the squared Euclidean cost, on the values as given.

    Shuffling the rows changes neither the plan, row for row, nor the order of its entries.

    >>> solve_exact([[0.0], [4.0]], [[5.0], [1.0]]).coupling.toarray()
    array([[0. , 0.5],
           [0.5, 0. ]])
    """
    source, target, _ = paired_tables(source, target)
    check_size(len(source), *target.shape)
    lattice = Lattice.around(source, target)
    sources, source_order = distinct_rows(source, lattice)
    targets, target_order = distinct_rows(target, lattice)
    if len(sources) <= len(targets):
        rows, columns, flow, bound = _solve(sources, targets)
    else:
        columns, rows, flow, bound = _solve(targets, sources)

    entry, rows, flow = _share_among_equal_rows(rows, columns, flow, len(target))
    columns = columns[entry]
    entry, columns, flow = _share_among_equal_rows(columns, rows, flow, len(source))
    rows, columns = source_order[rows[entry]], target_order[columns]

    mass = flow / (len(source) * len(target))
    cost = float((mass * paired_costs(source, rows, target, columns)).sum())
    # The root of the optimal cost is a metric, and snapping moved each table by half this at most.
    snapping = math.sqrt(source.shape[1])
    lower_bound = (max(0.0, math.sqrt(max(0.0, bound)) - snapping) * lattice.step) ** 2
    coupling = sparse.coo_array((mass, (rows, columns)), shape=(len(source), len(target)))
    return ExactPlan(coupling, cost, lower_bound)


def _solve(sites: Cloud, points: Cloud) -> Solution:
    # Each solver is imported when it is needed: POT and numba are both slow to load.
    if len(sites) * len(points) <= DENSE_PAIRS and len(points) <= DENSE_ROWS:
        return _solve_dense(sites, points)
    from prostate_da.transport.multiscale import solve_sparse

    return solve_sparse(sites, points)


def _solve_dense(sites: Cloud, points: Cloud) -> Solution:
    import ot

    costs = whole_squared_distances(sites.coordinates(), points.coordinates())
    capacity, mass = (masses.astype(float) for masses in balanced_masses(sites, points))
    flow, log = ot.emd(capacity, mass, costs, DENSE_ITERATIONS, log=True, center_dual=False)
    if log["warning"]:
        raise RuntimeError(f"The transport solver stopped short of the optimum: {log['warning']}")
    site, point = np.nonzero(flow > 0.5)
    potentials = log["u"] - log["u"][0]
    costs -= potentials[:, None]
    bound = sites.mean(potentials) + points.mean(costs.min(axis=0))
    return Solution(site, point, np.rint(flow[site, point]).astype(np.int64), bound)


def _share_among_equal_rows(
    point: np.ndarray, partner: np.ndarray, flow: np.ndarray, row_mass: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Split the flows of merged points over their rows: (entry, position of the row, flow)."""
    order = np.lexsort((partner, point))
    entry, row, flow = pour(flow[order], np.full(flow.sum() // row_mass, row_mass))
    return order[entry], row, flow
