"""Where sorted scores fall among sorted thresholds, which is most of the work of a ROC."""

import numpy as np

from prostate_da.jit import kernel


def count_by_rank(thresholds: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The distinct numbers of thresholds that scores reach, and how many scores reach each.

    Both arguments are ascending.

    >>> count_by_rank(np.array([1, 2, 3]), np.array([0, 2, 2.5, 7]))
    (array([0, 2, 3]), array([1, 2, 1]))
    """
    ranks, counts = np.empty((2, min(len(scores), len(thresholds) + 1)), np.int64)
    thresholds, scores = (np.require(each, float, ["C", "W"]) for each in (thresholds, scores))
    found = _merge(thresholds, scores, ranks, counts)
    return ranks[:found], counts[:found]


@kernel
def _merge(
    thresholds: np.ndarray, scores: np.ndarray, ranks: np.ndarray, counts: np.ndarray
) -> int:
    """Several times as fast as `searchsorted`, as each search starts where the last one ended."""
    rank = found = 0
    for score in scores:
        before, step = rank, 1
        while rank + step <= len(thresholds) and thresholds[rank + step - 1] <= score:
            rank += step
            step *= 2
        while step := step // 2:
            if rank + step <= len(thresholds) and thresholds[rank + step - 1] <= score:
                rank += step
        if rank > before or not found:
            ranks[found], counts[found] = rank, 0
            found += 1
        counts[found - 1] += 1
    return found
