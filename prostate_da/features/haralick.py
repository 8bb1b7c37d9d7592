"""Haralick's texture features of one symmetric co-occurrence matrix a window.

The matrix pools the four in-plane directions, over pairs of neighbours that both lie in the
window. It slides along the strip, one column in and one out. All running sums are integers, so a
voxel's features do not depend on the voxels before it.
"""

import numpy as np

from prostate_da.features.windows import AREA, WIDTH
from prostate_da.jit import kernel, kernel_with

LEVELS = 32
RANGE_PERCENTILES = (1, 99)

# Of the matrix p(i, j), whose mean level is μ.
NAMES = (
    "energy",  # Σ p², which scikit-image calls ASM
    "entropy",  # −Σ p log₂ p
    "contrast",  # Σ p (i − j)²
    "homogeneity",  # Σ p / (1 + (i − j)²)
    "correlation",  # Σ p (i − μ)(j − μ) / variance; 1 in a flat window
    "variance",  # Σ p (i − μ)²
    "sum_average",  # Σ p (i + j)
    "sum_entropy",  # of i + j
    "difference_entropy",  # of |i − j|
    "cluster_shade",  # Σ p (i + j − 2μ)³
    "cluster_prominence",  # Σ p (i + j − 2μ)⁴
    "maximum_probability",
    "dissimilarity",  # Σ p |i − j|
)

# A column brings 8 pairs of its own, and 25 that join it to the column before. Each is two
# offsets from the top of that earlier column. Joining pairs leave the window one step sooner.
_OWN = [(WIDTH + row, WIDTH + row + 1) for row in range(WIDTH - 1)]
_JOINING = [(a, WIDTH + b) for a in range(WIDTH) for b in range(WIDTH) if abs(a - b) <= 1]
_OFFSETS = np.array(_OWN + _JOINING, np.uint64)
_PAIRS_A_STEP = len(_OFFSETS)
_STEPS_KEPT = np.array([WIDTH] * len(_OWN) + [WIDTH - 1] * len(_JOINING))
_PAIRS = int(_STEPS_KEPT.sum())
_REMEMBERED = 512  # A power of two above the pairs of nine steps.

_CELLS = LEVELS * (LEVELS + 1) // 2
_SUMS = 2 * LEVELS
_FIXED_POINT = 2.0**48


def _pair_codes() -> np.ndarray:
    """For levels i and j: their cell (the diagonal first), i + j and |i - j|, packed in 32 bits."""
    cells = np.diag(np.arange(LEVELS))
    above = np.triu_indices(LEVELS, 1)
    cells[above] = cells.T[above] = np.arange(LEVELS, _CELLS)
    i, j = np.indices(cells.shape)
    return (cells | (i + j) << 16 | abs(i - j) << 24).astype(np.uint32)


def _entropy_terms(shares: np.ndarray) -> np.ndarray:
    bits = -shares * np.log2(np.where(shares > 0, shares, 1))
    return np.rint(bits * _FIXED_POINT).astype(np.int64)


_CODE = _pair_codes()
_SHARES = np.arange(_PAIRS + 1) / _PAIRS
_ENTROPY = _entropy_terms(_SHARES)
# What one more pair in a cell adds to the entropy. Off the diagonal, a pair is split between two
# mirrored cells. Counts on the diagonal are kept `_PAIRS` too high, to reach the second half.
_ENTROPY_GAIN = np.diff([2 * _entropy_terms(_SHARES / 2), _ENTROPY]).ravel()
_CLOSENESS = np.rint(_FIXED_POINT / (1 + np.arange(LEVELS) ** 2)).astype(np.int64)

_inlined = kernel_with(forceinline=True)


def fill_texture(
    strip: np.ndarray,
    starts: np.ndarray,
    table_columns: np.ndarray,
    table: np.ndarray,
    *,
    values: np.ndarray,
) -> None:
    """The grey levels span the range of `values`."""
    levels = np.zeros(WIDTH + len(strip), np.uint8)  # The first column needs one before it.
    low, high = _robust_range(values)
    if low < high:
        _quantise(strip, low, high - low, levels[WIDTH:])

    # The counts of a window that is all level 0.
    cells = np.zeros(_CELLS, np.int16)
    sums, differences = np.zeros(_SUMS, np.uint32), np.zeros(LEVELS, np.uint32)
    cells[0] = sums[0] = differences[0] = _PAIRS
    cells[:LEVELS] += _PAIRS
    recent = np.zeros(_REMEMBERED, np.uint32)
    _slide(levels, starts, cells, sums, differences, recent, table_columns, table)


def _robust_range(values: np.ndarray) -> tuple[float, float]:
    low, high = np.percentile(values.astype(np.float64), RANGE_PERCENTILES)
    return (low, high) if low < high else (float(values.min()), float(values.max()))


@kernel
def _quantise(strip: np.ndarray, low: float, span: float, levels: np.ndarray) -> None:
    for pixel in range(len(strip)):
        level = (strip[pixel] - low) * LEVELS / span
        levels[pixel] = np.int32(min(max(level, 0.0), LEVELS - 1.0))


@kernel
def _slide(
    levels: np.ndarray,
    starts: np.ndarray,
    cells: np.ndarray,
    sums: np.ndarray,
    differences: np.ndarray,
    recent: np.ndarray,
    table_columns: np.ndarray,
    table: np.ndarray,
) -> None:
    entropy = step = 0
    for voxel in range(len(starts)):
        while step * WIDTH < starts[voxel] + AREA:
            columns = levels[step * WIDTH :]
            for pair in range(_PAIRS_A_STEP):
                new = _CODE[columns[_OFFSETS[pair, 0]], columns[_OFFSETS[pair, 1]]]
                old = recent[((step - _STEPS_KEPT[pair]) * _PAIRS_A_STEP + pair) % _REMEMBERED]
                recent[(step * _PAIRS_A_STEP + pair) % _REMEMBERED] = new

                cells[np.uint16(old)] -= 1
                entropy -= _ENTROPY_GAIN[np.uint16(cells[np.uint16(old)])]
                entropy += _ENTROPY_GAIN[np.uint16(cells[np.uint16(new)])]
                cells[np.uint16(new)] += 1
                sums[np.uint8(old >> 16)] -= 1
                sums[np.uint8(new >> 16)] += 1
                differences[np.uint8(old >> 24)] -= 1
                differences[np.uint8(new >> 24)] += 1
            step += 1

        energy, maximum_probability = _of_cells(cells)
        sum_average, sum_entropy, sum_variance, shade, prominence = _of_sums(sums)
        dissimilarity, difference_entropy, contrast, homogeneity = _of_differences(differences)
        values = (
            energy,
            entropy / _FIXED_POINT,
            contrast,
            homogeneity,
            (sum_variance - contrast) / (sum_variance + contrast)
            if sum_variance + contrast > 0
            else 1.0,
            (sum_variance + contrast) / 4,
            sum_average,
            sum_entropy,
            difference_entropy,
            shade,
            prominence,
            maximum_probability,
            dissimilarity,
        )
        for feature in range(len(values)):
            if table_columns[feature] >= 0:
                table[voxel, table_columns[feature]] = values[feature]


# The casts below keep sums narrow, which lets the loops run in vector lanes.
@_inlined
def _of_cells(cells: np.ndarray) -> tuple[float, float]:
    """The sum of the squared probabilities, and the largest."""
    squares, largest = np.int32(0), np.int16(0)
    for cell in range(LEVELS):
        count = np.int16(cells[cell] - _PAIRS)
        squares = np.int32(squares + 2 * count * count)
        largest = max(largest, np.int16(2 * count))
    for cell in range(LEVELS, _CELLS):
        squares = np.int32(squares + cells[cell] * cells[cell])
        largest = max(largest, cells[cell])
    return squares / (2 * _PAIRS * _PAIRS), largest / (2 * _PAIRS)


@_inlined
def _of_sums(sums: np.ndarray) -> tuple[float, float, float, float, float]:
    """The mean, entropy, and second to fourth central moments of i + j."""
    first = second = third = fourth = np.uint32(0)  # 272 · 62⁴ just fits.
    for total in range(_SUMS):
        first = np.uint32(first + sums[total] * total)
        second = np.uint32(second + sums[total] * (total * total))
        third = np.uint32(third + sums[total] * (total * total * total))
        fourth = np.uint32(fourth + sums[total] * (total * total * total * total))
    entropy = 0
    for total in range(_SUMS):
        entropy += _ENTROPY[sums[total]]
    n, a, b, c, d = _PAIRS, np.int64(first), np.int64(second), np.int64(third), np.int64(fourth)
    return (
        a / n,
        entropy / _FIXED_POINT,
        (n * b - a * a) / (n * n),
        (n * n * c - a * (3 * n * b - 2 * a * a)) / (n * n * n),
        (n * n * n * d - a * (4 * n * n * c - a * (6 * n * b - 3 * a * a))) / (n * n * n * n),
    )


@_inlined
def _of_differences(differences: np.ndarray) -> tuple[float, float, float, float]:
    """The mean, entropy and mean square of |i - j|, and the mean of 1 / (1 + (i - j)²)."""
    first = second = closeness = entropy = 0
    for difference in range(LEVELS):
        count = differences[difference]
        first += count * difference
        second += count * (difference * difference)
        closeness += count * _CLOSENESS[difference]
        entropy += _ENTROPY[count]
    n = _PAIRS
    return first / n, entropy / _FIXED_POINT, second / n, closeness / (n * _FIXED_POINT)
