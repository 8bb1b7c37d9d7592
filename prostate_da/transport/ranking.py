"""Step 2: rank features by how much of their mass entropic transport leaves in place."""

import math
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

from prostate_da.errors import Finding, InputError
from prostate_da.transport.exact import within_limits
from prostate_da.transport.geometry import (
    canonical_order,
    constant_columns,
    squared_distances,
    standardise,
)
from prostate_da.transport.inputs import TablePair, paired_tables, quoted
from prostate_da.transport.matching import match_standardised

MAX_FEATURES = 16_384
DRAW_SIZE = 1_500
LARGEST_DRAWN_SHARE = 0.8
DRAWS_FOR_LARGE_TABLES = 10
MAX_PAIRS_MATCHED_WHOLE = 2_000 * 2_000
MARGINAL_TOLERANCE = 1e-9
MAX_SINKHORN_STEPS = 2_000_000


class RankingWarning(UserWarning):
    """A ranking is usable, but some features are constant or the rows had to be sampled."""


@dataclass(frozen=True, eq=False)
class Ranking:
    """How stable each feature is between two domains. Arrays follow `feature_names`.

    `coupling` is source features by target features, averaged over `draws` draws, and `spread`
    is the standard deviation of its diagonal over them (0 for one draw). `constant` marks the
    features that do not vary in one of the tables: they take no part, and score 0.
    """

    coupling: np.ndarray
    spread: np.ndarray
    constant: np.ndarray
    feature_names: tuple[str, ...]
    draws: int = 1

    @property
    def stability(self) -> np.ndarray:
        """The mass that each feature keeps: at most 1 / (the number of features that vary)."""
        return self.coupling.diagonal().copy()

    @property
    def order(self) -> np.ndarray:
        """Column positions, most stable first."""
        return np.argsort(-self.stability, kind="stable")

    @property
    def findings(self) -> list[Finding]:
        """A notice that names the constant features, if there are any."""
        names = [self.feature_names[column] for column in np.flatnonzero(self.constant)]
        message = f"Constant in the source or the target, so ranked last: {quoted(names)}"
        return [Finding("warning", message, "Check how they were computed.")] if names else []


def rank_features(
    source: Any, target: Any, *, draws: int = 1, draw_size: int | None = None, seed: int = 0
) -> Ranking:
    """Rank the features of two tables, arrays or data frames, from most to least stable.

    By default all rows are matched once. With `draws` or `draw_size`, the result is the mean of
    `draws` rankings, each on `draw_size` random rows of each table (by default 1,500, and at
    most 80% of the table). Tables too large to match whole get ten such draws and a warning.

    >>> rng = np.random.default_rng(0)
    >>> source = rng.normal(size=(200, 2)) @ rng.normal(size=(2, 6))
    >>> target = source.copy()
    >>> target[:, 4] = rng.normal(size=200)
    >>> int(rank_features(source, target).order[-1])
    4
    """
    _check_whole_number("draws", draws, least=1)
    _check_whole_number("draw_size", DRAW_SIZE if draw_size is None else draw_size, least=2)
    _check_whole_number("seed", seed, least=0)
    tables = _checked(source, target)
    if draws > 1 or draw_size is not None:
        ranking = _rank_draws(tables, draws, draw_size, seed)
    elif within_limits(len(tables.source), *tables.target.shape):
        ranking = _rank_once(tables)
    else:
        warnings.warn(
            f"{len(tables.source):,} by {len(tables.target):,} rows are too many to match at once, "
            f"so the ranking is the mean of {DRAWS_FOR_LARGE_TABLES} draws of up to {DRAW_SIZE:,} "
            "rows. Set draws and draw_size to choose otherwise.",
            RankingWarning,
            stacklevel=2,
        )
        ranking = _rank_draws(tables, DRAWS_FOR_LARGE_TABLES, None, seed)
    for finding in ranking.findings:
        warnings.warn(str(finding), RankingWarning, stacklevel=2)
    return ranking


def default_draws(source_rows: int, target_rows: int) -> int:
    """How many draws give a ranking in seconds: small tables are matched whole, once."""
    return 1 if source_rows * target_rows <= MAX_PAIRS_MATCHED_WHOLE else DRAWS_FOR_LARGE_TABLES


def rank_matched(source: Any, target: Any) -> Ranking:
    """Step 2 alone, for rows that are already paired and features already z-scored by domain."""
    tables = _checked(source, target)
    if len(tables.source) != len(tables.target):
        raise InputError(
            f"The source has {len(tables.source)} rows and the target has {len(tables.target)}; "
            "expected one row in each for every pair",
            "Take the rows that match_samples returns, or call rank_features.",
        )
    return _rank_pairs(tables, _constant_in_either(tables))


def average_rankings(rankings: Sequence[Ranking]) -> Ranking:
    """The mean of rankings of the same features, with the SD over all their draws."""
    if len({ranking.feature_names for ranking in rankings}) != 1:
        raise ValueError("Expected one or more rankings of the same features.")
    draws = sum(ranking.draws for ranking in rankings)
    coupling = np.zeros_like(rankings[0].coupling)
    for ranking in rankings:
        coupling += ranking.coupling * (ranking.draws / draws)
    squares = sum(
        (each.draws - 1) * each.spread**2 + each.draws * (each.stability - coupling.diagonal()) ** 2
        for each in rankings
    )
    deviation = np.sqrt(squares / max(draws - 1, 1))
    constant = np.logical_and.reduce([ranking.constant for ranking in rankings])
    return Ranking(coupling, deviation, constant, rankings[0].feature_names, draws)


def _check_whole_number(name: str, value: object, *, least: int) -> None:
    if not isinstance(value, Integral) or int(value) < least:
        raise InputError(f"{name} is {value!r}; expected a whole number of at least {least}")


def _checked(source: Any, target: Any) -> TablePair:
    tables = paired_tables(source, target)
    if len(tables.feature_names) > MAX_FEATURES:
        raise InputError(
            f"The tables have {len(tables.feature_names):,} features; at most {MAX_FEATURES:,} "
            "can be ranked",
            "Check that rows are samples and columns are features, or drop some features.",
        )
    return tables


def _constant_in_either(tables: TablePair) -> np.ndarray:
    return constant_columns(tables.source) | constant_columns(tables.target)


def _rank_draws(tables: TablePair, draws: int, draw_size: int | None, seed: int) -> Ranking:
    rng = np.random.default_rng(seed)
    source_order, target_order = canonical_order(tables.source), canonical_order(tables.target)

    def drawn(order: np.ndarray) -> np.ndarray:
        size = draw_size or min(DRAW_SIZE, math.ceil(LARGEST_DRAWN_SHARE * len(order)))
        return rng.choice(order, min(size, len(order)), replace=False)

    def one_draw() -> Ranking:
        source, target = tables.source[drawn(source_order)], tables.target[drawn(target_order)]
        return _rank_once(TablePair(source, target, tables.feature_names))

    # A running mean, as each coupling of 4,096 features takes 128 MiB.
    ranking = one_draw()
    for _ in range(draws - 1):
        ranking = average_rankings([ranking, one_draw()])
    return ranking


def _rank_once(tables: TablePair) -> Ranking:
    source, target = standardise(tables.source), standardise(tables.target)
    source_rows, target_rows = match_standardised(source, target)
    pairs = TablePair(source[source_rows], target[target_rows], tables.feature_names)
    return _rank_pairs(pairs, _constant_in_either(tables))


def _rank_pairs(pairs: TablePair, constant: np.ndarray) -> Ranking:
    coupling = np.zeros((len(constant), len(constant)))
    varying = np.flatnonzero(~constant)
    if len(varying):
        source, target = pairs.source[:, varying], pairs.target[:, varying]
        order = canonical_order(np.hstack([source, target]))
        cost = squared_distances(standardise(source[order].T), standardise(target[order].T))
        # exp(-log(1 + C)) is 1 / (1 + C), and C is at most 4 x rows x features: no underflow.
        coupling[np.ix_(varying, varying)] = _entropic_plan(np.log1p(cost, out=cost))
    return Ranking(coupling, np.zeros(len(constant)), constant, pairs.feature_names)


def _entropic_plan(cost: np.ndarray) -> np.ndarray:
    import ot  # It takes a second to load, and most importers need only `Ranking`.

    uniform, tolerance = ot.unif(len(cost)), MARGINAL_TOLERANCE / len(cost)
    with threadpool_limits(1):  # Threads would change the last bits, and so the order of ties.
        plan = ot.sinkhorn(
            uniform,
            uniform,
            cost,
            1.0,
            numItermax=MAX_SINKHORN_STEPS,
            stopThr=tolerance,
            warn=False,
        )
    if not np.abs(plan.sum(axis=0) - uniform).max() <= 2 * tolerance:
        raise RuntimeError("The coupling of the features did not converge.")
    return plan
