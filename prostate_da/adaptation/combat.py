"""ComBat (Johnson, Li and Rabinovic 2007), with the source as its reference batch."""

import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.transport.geometry import constant_columns

_ROUNDS = 100  # Each shrinks the error by about the number of rows.
_LEAST_VARIANCE = 1e-12


def combat(source: np.ndarray, target: np.ndarray) -> AffineMap:
    """The map that takes the target's batch effect out of any of its rows, old or new.

    Each feature's shift and stretch are drawn towards those of all features, by parametric
    empirical Bayes. A feature that is constant on either side is only centred.
    """
    mean, sd = source.mean(axis=0, dtype=float), source.std(axis=0, dtype=float)
    offset, scale = target.mean(axis=0, dtype=float) - mean, np.ones(len(mean))
    varies = ~(constant_columns(source) | constant_columns(target))
    if varies.any():
        mean, sd = mean[varies], sd[varies]
        shift, variance = _batch_effect((target[:, varies] - mean) / sd)
        scale[varies] = np.sqrt(variance)
        offset[varies] = mean + sd * shift - mean * scale[varies]
    return AffineMap(offset, scale)


def _batch_effect(scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The posterior mean and variance of each column."""
    rows, means, variances = len(scores), scores.mean(axis=0), scores.var(axis=0, ddof=1)
    if len(means) == 1:
        return means, variances
    # A normal prior for the means, and an inverse gamma for the variances, by their moments.
    between = means.var(ddof=1)
    shape = 2 + variances.mean() ** 2 / max(variances.var(ddof=1), _LEAST_VARIANCE)
    rate = variances.mean() * (shape - 1)
    variance = variances
    for _ in range(_ROUNDS):
        shift = (rows * between * means + variance * means.mean()) / (rows * between + variance)
        squares = (rows - 1) * variances + rows * (means - shift) ** 2
        variance = (squares / 2 + rate) / (rows / 2 + shape - 1)
    return shift, variance
