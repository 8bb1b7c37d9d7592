"""A fitted learner as plain arrays, which need neither pickle nor scikit-learn to be used."""

from dataclasses import dataclass, replace

import numpy as np

from prostate_da.jit import kernel

_BLOCK_ROWS = 512
_OVERFLOW = 80  # float32 holds exp(88).
_LEAST_PROBABILITY = 1e-6  # float32 cannot tell much less from 1.


@dataclass(frozen=True, eq=False)
class Scorer:
    """Log-odds of cancer: a linear term, plus the leaves of any number of trees.

    Inputs are first clipped to ±`limit`, so that an extreme value cannot decide alone.
    Trees are complete and stored one a row, level by level. From node n a voxel goes to node
    2n + 2 if its feature is above the threshold, else to 2n + 1.
    """

    weights: np.ndarray
    bias: float
    limit: float | None
    split_features: np.ndarray
    thresholds: np.ndarray
    leaves: np.ndarray

    def __post_init__(self) -> None:
        # The kernel checks no bounds, and these arrays may come from a file.
        trees, leaves = self.leaves.shape
        if (
            leaves.bit_count() != 1
            or not self.split_features.shape == self.thresholds.shape == (trees, leaves - 1)
            or not np.isin(self.split_features, np.arange(len(self.weights))).all()
        ):
            raise ValueError("its trees do not fit together")

    @classmethod
    def linear(cls, weights: np.ndarray, bias: float, limit: float | None) -> Scorer:
        no_splits = np.zeros((0, 0), np.uint32), np.zeros((0, 0), np.float32)
        return cls(weights, float(bias), limit, *no_splits, np.zeros((0, 1)))

    def rescaled(self, factor: float, shift: float = 0.0) -> Scorer:
        bias = float(self.bias * factor + shift)
        return replace(self, weights=self.weights * factor, bias=bias, leaves=self.leaves * factor)

    def log_odds(self, rows: np.ndarray) -> np.ndarray:
        rows = np.ascontiguousarray(rows, dtype=np.float32)
        if self.limit:
            rows = np.clip(rows, -self.limit, self.limit)
        # einsum, unlike BLAS, gives a row the same bits in any batch and on any number of threads.
        totals = np.einsum("ij,j->i", rows, self.weights.astype(np.float32)) + np.float64(self.bias)
        if len(self.leaves):
            columns = np.ascontiguousarray(rows.T)
            add_leaves(columns, self.split_features, self.thresholds, self.leaves, totals)
        return totals


def sigmoid(log_odds: np.ndarray) -> np.ndarray:
    return 1 / (1 + np.exp(-np.clip(log_odds, -_OVERFLOW, _OVERFLOW)))


def logit(probability: np.ndarray | float) -> np.ndarray:
    probability = np.clip(probability, _LEAST_PROBABILITY, 1 - _LEAST_PROBABILITY)
    return np.log(probability / (1 - probability))


@kernel
def add_leaves(
    columns: np.ndarray,
    split_features: np.ndarray,
    thresholds: np.ndarray,
    leaves: np.ndarray,
    totals: np.ndarray,
) -> None:
    """`columns` has a row for each feature and a column for each voxel."""
    # Every voxel of a block is tested at every node, which vector instructions do faster than
    # each could follow its own path.
    splits = thresholds.shape[1]
    nodes = np.zeros(_BLOCK_ROWS, np.int32)
    for start in range(0, len(totals), _BLOCK_ROWS):
        sums = totals[start : start + _BLOCK_ROWS]
        for tree in range(len(leaves)):
            for node in range(splits):
                values = columns[split_features[tree, node], start : start + _BLOCK_ROWS]
                limit, here = thresholds[tree, node], np.int32(node)
                for row in range(len(values)):
                    step = np.int32(here + 1 + (values[row] > limit))
                    nodes[row] += step * np.int32(nodes[row] == here)
            for row in range(len(sums)):
                sums[row] += leaves[tree, np.uint32(nodes[row] - splits)]
                nodes[row] = 0
