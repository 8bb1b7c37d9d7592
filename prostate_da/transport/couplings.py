"""The paper's three couplings between two sets of rows, solved by POT.

All have uniform weights and a squared Euclidean cost. Each returns a (source rows, target rows)
plan that sums to 1, or raises: a plan that the solver did not finish is never returned.
"""

import warnings

import numpy as np

from prostate_da.errors import InputError

MAX_PLAN_CELLS = 80_000_000
MAX_SIMPLEX_ITERATIONS = 2_000_000_000
MAX_SINKHORN_ITERATIONS = 10_000
# The most by which any row or column may miss its share of the mass. Where two outliers couple
# only with each other, the error falls as 1 / iterations, so a tighter bound is out of reach.
MARGINAL_TOLERANCE = 1e-3
_OPTIMAL = 1
# The class penalty is concave, so it is linearised and solved again, as in POT's sinkhorn_lpl1_mm.
_CLASS_ROUNDS = 10
_CLASS_MASS_FLOOR = 1e-3
# The rounds end early when the next would change no entry of the plan by more than this share.
_SETTLED_CHANGE = 1e-6


def exact_coupling(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """OT: the plan of least cost."""
    import ot  # It takes a second to load, which the other aligners need not wait for.

    cost = _relative_cost(source, target).astype(np.float64, copy=False)
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        plan, log = ot.emd([], [], cost, numItermax=MAX_SIMPLEX_ITERATIONS, log=True)
    if log["result_code"] != _OPTIMAL:
        raise InputError(
            f"Exact transport of {len(source):,} to {len(target):,} rows stopped before the "
            f"optimum ({log['warning']})",
            "Use fewer rows, or the method ot2.",
        )
    return plan


def entropic_coupling(
    source: np.ndarray, target: np.ndarray, *, entropy_weight: float = 2.0
) -> np.ndarray:
    """OT2: a smooth plan. `entropy_weight` is POT's `reg_e`, for a cost of median 1."""
    return _sinkhorn(_relative_cost(source, target), entropy_weight)


def class_coupling(
    source: np.ndarray,
    source_labels: np.ndarray,
    target: np.ndarray,
    *,
    entropy_weight: float = 2.0,
    class_weight: float = 1.0,
) -> np.ndarray:
    """OT3: OT2 with a penalty on target rows that take mass from several source classes.

    `class_weight` is POT's `reg_cl`.
    """
    cost = _relative_cost(source, target)
    classes, class_of_row = np.unique(source_labels, return_inverse=True)
    membership = np.equal.outer(np.arange(len(classes)), class_of_row).astype(cost.dtype)
    plan = _sinkhorn(cost, entropy_weight)
    slope = np.zeros((len(classes), len(target)))
    for _ in range(_CLASS_ROUNDS - 1):
        before, slope = slope, 0.5 * class_weight / np.sqrt(membership @ plan + _CLASS_MASS_FLOOR)
        if np.abs(slope - before).max() <= _SETTLED_CHANGE * entropy_weight:
            break
        penalised = slope[class_of_row]
        penalised += cost
        plan = _sinkhorn(penalised, entropy_weight)
    return plan


def barycentres(plan: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Where each source row lands: the mean of the target rows, weighted by the mass it sends."""
    weights = plan / plan.sum(axis=1, keepdims=True)
    return weights.astype(np.result_type(target, np.float32), copy=False) @ target


def _relative_cost(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """Squared distances over their median, less each row's and then each column's least.

    Those offsets change no plan, but keep exp(-cost) from being zero all along an outlier's row.
    """
    if len(source) * len(target) > MAX_PLAN_CELLS:
        raise InputError(
            f"A coupling of {len(source):,} source by {len(target):,} target rows has more than "
            f"the limit of {MAX_PLAN_CELLS:,} cells",
            "Draw fewer rows, pair them with match_samples, or use scaling, coral, sa or tca.",
        )
    import ot

    # Two float32 tables get a float32 cost and plan, at twice the speed.
    precision = np.result_type(source, target, np.float32)
    cost = ot.dist(np.asarray(source, precision), np.asarray(target, precision))
    # The median is zero, up to rounding, when most rows are copies of one.
    median, mean = np.median(cost), cost.mean()
    cost /= median if median > 1e-9 * mean else mean or 1.0
    cost -= cost.min(axis=1, keepdims=True)
    cost -= cost.min(axis=0)
    return cost


def _sinkhorn(cost: np.ndarray, entropy_weight: float) -> np.ndarray:
    """The entropic plan, by plain scaling or, where that overflows, in the log domain."""
    import ot

    rows, columns = cost.shape
    for method in ("sinkhorn", "sinkhorn_log"):
        # POT only warns when it fails, so the marginals decide.
        with warnings.catch_warnings(action="ignore"):
            plan = ot.sinkhorn(
                ot.unif(rows, type_as=cost),
                ot.unif(columns, type_as=cost),
                cost,
                entropy_weight,
                method=method,
                numItermax=MAX_SINKHORN_ITERATIONS,
                stopThr=0.5 * MARGINAL_TOLERANCE / columns,
            )
        marginals = np.concatenate([plan.sum(axis=1) * rows, plan.sum(axis=0) * columns])
        if np.abs(marginals - 1).max() <= MARGINAL_TOLERANCE:
            return plan
    raise InputError(
        f"Entropic transport of {rows:,} to {columns:,} rows did not converge in "
        f"{MAX_SINKHORN_ITERATIONS:,} iterations",
        "Look for extreme outliers in the features, or use the method ot or scaling.",
    )
