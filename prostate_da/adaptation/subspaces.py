"""The aligners that work on covariances: CORAL, subspace alignment and TCA.

Rows are centred within each domain. With fewer rows than features, no d x d matrix is formed.
All work is done in the precision of the rows.
"""

import numpy as np
from scipy.linalg import eigh
from threadpoolctl import ThreadpoolController

MAX_COMPONENTS = 80
_LARGEST_ONE_THREAD_GRAM = 2048
_POOLS = ThreadpoolController()


def coral(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The source, whitened and then given the target's covariance (each plus the identity)."""
    whitened = _times_covariance_power(source, source, -0.5)
    return _times_covariance_power(whitened, target, 0.5)


def subspace_alignment(source: np.ndarray, target: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The source, through its own leading axes onto the target's; and the target's axes."""
    _, source_axes = _principal_axes(source)
    _, target_axes = _principal_axes(target)
    return (source @ source_axes) @ (source_axes.T @ target_axes), target_axes


def transfer_components(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The projection of linear-kernel TCA, up to one common factor.

    TCA takes the leading eigenvectors W of (I + mu KLK)^-1 KHK and returns KW. With a linear
    kernel, KLK measures the gap between the domains' means, which centring has closed. W is then
    the pooled rows' left singular vectors, and KW their principal components times their SDs.
    """
    variances, axes = _principal_axes(np.vstack([source, target]))
    return axes * np.sqrt(variances / (variances.mean() or 1.0))


def _times_covariance_power(rows: np.ndarray, sample: np.ndarray, power: float) -> np.ndarray:
    """`rows @ (I + covariance of sample) ** power`."""
    variances, vectors = _gram_spectrum(sample)
    gain = np.expm1(power * np.log1p(variances))
    if not _is_wide(sample):
        return rows + (rows @ vectors * gain) @ vectors.T
    gain = _divide_or_zero(gain, variances * len(sample))
    return rows + ((rows @ sample.T @ vectors * gain) @ vectors.T) @ sample


def _principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The leading variances and their axes, as columns. An axis with no variance is all zeros."""
    variances, vectors = _gram_spectrum(rows, min(MAX_COMPONENTS, *rows.shape))
    if not _is_wide(rows):
        return variances, vectors * (variances > 0)
    return variances, _divide_or_zero(rows.T @ vectors, np.sqrt(variances * len(rows)))


def _gram_spectrum(rows: np.ndarray, count: int | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Principal variances, largest first, and the eigenvectors of the smaller Gram matrix."""
    size = min(rows.shape)
    gram = rows @ rows.T if _is_wide(rows) else rows.T @ rows
    # Solving for a few eigenvectors only pays when they are a small share of all.
    few = count is not None and 5 * count < size
    solver = {"subset_by_index": (size - count, size - 1)} if count and few else {"driver": "evd"}
    # SciPy's threads would fight NumPy's, which still spin after the product above.
    with _POOLS.limit(limits=1 if size <= _LARGEST_ONE_THREAD_GRAM else None):
        values, vectors = eigh(gram.T, overwrite_a=True, check_finite=False, **solver)
    variances = values[::-1][:count] / len(rows)
    rounding = np.sqrt(size) * np.finfo(gram.dtype).eps * variances[0]
    variances[variances <= 4 * rounding] = 0.0
    return variances, np.ascontiguousarray(vectors[:, ::-1][:, :count])


def _is_wide(rows: np.ndarray) -> bool:
    return rows.shape[0] < rows.shape[1]


def _divide_or_zero(values: np.ndarray, divisors: np.ndarray) -> np.ndarray:
    return values / np.where(divisors > 0, divisors, np.inf)
