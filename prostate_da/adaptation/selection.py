"""Which features a model keeps. No label of the target has a say."""

from dataclasses import dataclass

import numpy as np

from prostate_da.adaptation.domains import Domains
from prostate_da.adaptation.learners import LIMIT_IN_SD
from prostate_da.adaptation.settings import FitSettings
from prostate_da.adaptation.stability import retained_stability
from prostate_da.errors import InputError
from prostate_da.transport.ranking import Ranking

# Retained stability falls this far by chance. Below it, each tenth lost about halves a gain.
HARMLESS_RETAINED = 0.8
SHIFT_AVERSION = 6
RIDGE = 0.1  # Without it, the small difference of two near twins would look like a new feature.
LEAST_GAIN_SHARE = 2e-4  # `k: auto` stops where features add nothing.
FEW_FEATURES = 10  # So few are not worth cutting to a third.


@dataclass(frozen=True, eq=False)
class Selection:
    """The columns kept, ascending, and what balanced selection saw of every feature."""

    columns: np.ndarray
    usefulness: np.ndarray | None = None
    retained: np.ndarray | None = None


def select(domains: Domains, ranking: Ranking, settings: FitSettings) -> Selection:
    count = len(domains.names)
    k = _number_to_keep(settings.k, count)
    if settings.k == "all":
        return Selection(np.arange(count))
    if settings.selection != "balanced":
        return Selection(np.sort(label_blind_order(settings.selection, ranking, settings)[:k]))

    retained = retained_stability(domains, ranking, settings)
    rows = np.clip(domains.training.table, -LIMIT_IN_SD, LIMIT_IN_SD)
    covariance = np.cov(np.column_stack([rows, domains.training.labels]), rowvar=False)
    weights = np.minimum(retained / HARMLESS_RETAINED, 1) ** SHIFT_AVERSION
    order, gains = forward_order(covariance, weights, k)
    if settings.k == "auto":
        worthwhile = np.flatnonzero(gains >= LEAST_GAIN_SHARE * gains.sum())
        order = order[: worthwhile[-1] + 1]
    variances = np.where(covariance.diagonal() > 0, covariance.diagonal(), 1)
    usefulness = covariance[-1, :-1] ** 2 / (variances[:-1] * variances[-1])
    return Selection(np.sort(order), usefulness, retained)


def forward_order(
    covariance: np.ndarray, weights: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """k features, each the one that adds most to a ridge regression, times its weight.

    The last row and column of `covariance` are the label's. As each choice is judged beside those
    before it, a stable feature can stand in for a shifted one that says the same.
    """
    remaining = covariance + RIDGE * np.eye(len(covariance))
    order: list[int] = []
    gains = []
    for _ in range(k):
        gain = weights * remaining[-1, :-1] ** 2 / np.maximum(remaining.diagonal()[:-1], RIDGE)
        gain[order] = -1
        best = int(gain.argmax())
        order.append(best)
        gains.append(gain[best])
        remaining -= np.outer(remaining[best], remaining[best]) / remaining[best, best]
    return np.array(order), np.array(gains)


def label_blind_order(method: str, ranking: Ranking, settings: FitSettings) -> np.ndarray:
    if method == "random":
        return settings.rng("shuffle").permutation(len(ranking.order))
    return ranking.order if method == "most_stable" else ranking.order[::-1]


def _number_to_keep(k: int | float | str, count: int) -> int:
    """For `auto`, the most to keep."""
    if isinstance(k, str):
        return max(count // 3, min(count, FEW_FEATURES))
    if k > count:
        raise InputError(f"k is {k}, but the study has {count} features", "Lower it, or use `all`.")
    return k if isinstance(k, int) else max(1, round(k * count))
