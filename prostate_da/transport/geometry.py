"""Z-scores, row order and distances that no shuffle of the rows or BLAS setting can change."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from prostate_da.errors import InputError

BLOCK_CELLS = 2**19
# Within this radius, sums of products of whole numbers stay below 2**53, where float64 is exact.
LATTICE_RADIUS = 2**25
LARGEST_RADIUS = 1e150


def blocks(count: int, width: int, at_least: int = 1) -> Iterator[slice]:
    """Slices of `count` rows, each of about BLOCK_CELLS cells when a row has `width`."""
    size = max(at_least, BLOCK_CELLS // width)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def constant_columns(table: np.ndarray) -> np.ndarray:
    """Which columns vary by no more than the rounding of their own values."""
    low, high = table.min(axis=0), table.max(axis=0)
    return high - low <= 4 * np.finfo(table.dtype).eps * np.maximum(np.abs(low), np.abs(high))


def standardise(table: np.ndarray) -> np.ndarray:
    """The z-scores of each column, as float32. Constant columns become 0."""
    mean, deviation = np.empty((2, table.shape[1]))
    for columns in blocks(table.shape[1], len(table), at_least=8):
        # Summing in sorted order gives the same bits for any order of the rows.
        # The first copy packs the columns, which makes turning them faster.
        values = table[:, columns].copy().T.copy()
        values.sort(axis=1)
        values = values.astype(np.float64, copy=False)
        # Squares of values near 1 neither overflow nor underflow.
        size = np.ldexp(0.5, np.frexp(np.abs(values[:, [0, -1]]).max(axis=1))[1])
        values /= size[:, None]
        mean[columns], deviation[columns] = values.mean(axis=1) * size, values.std(axis=1) * size
    deviation[constant_columns(table)] = np.inf
    scores = np.empty(table.shape, np.float32)
    for rows in blocks(*table.shape):
        scores[rows] = (table[rows] - mean) / deviation
    scores += 0.0  # -0.0 becomes 0.0, so that equal rows have equal bytes
    return scores


def canonical_order(table: np.ndarray) -> np.ndarray:
    """An order of the rows that depends on their values alone, with equal rows side by side."""
    row_bytes = np.dtype((np.void, table.itemsize * table.shape[1]))
    return np.ascontiguousarray(table).view(row_bytes).ravel().argsort(kind="stable")


def paired_costs(
    source: np.ndarray, source_rows: np.ndarray, target: np.ndarray, target_rows: np.ndarray
) -> np.ndarray:
    """The squared distance within each pair of rows."""
    costs = np.empty(len(source_rows))
    for pairs in blocks(len(costs), source.shape[1]):
        steps = source[source_rows[pairs]].astype(np.float64) - target[target_rows[pairs]]
        costs[pairs] = np.einsum("ij,ij->i", steps, steps)
    return costs


@dataclass(frozen=True)
class Lattice:
    """Whole-number coordinates for two tables, about as fine as float32.

    Their matrix products have no rounding, so they are the same in any order of summation.
    """

    origin: np.ndarray
    step: float

    @classmethod
    def around(cls, source: np.ndarray, target: np.ndarray) -> Lattice:
        low = np.minimum(source.min(axis=0), target.min(axis=0)).astype(np.float64)
        high = np.maximum(source.max(axis=0), target.max(axis=0)).astype(np.float64)
        radius = math.hypot(*(high / 2 - low / 2))
        if radius > LARGEST_RADIUS:
            raise InputError(
                f"The rows lie up to {radius:.3g} from their centre, so squared distances overflow",
                "Rescale the features.",
            )
        return cls(low / 2 + high / 2, radius / LATTICE_RADIUS or 1.0)

    def snap(self, rows: np.ndarray) -> np.ndarray:
        """The nearest lattice point of each row, in steps from the origin."""
        coordinates = rows - self.origin
        coordinates *= 1 / self.step
        return np.rint(coordinates, out=coordinates)


def whole_squared_distances(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """`squared_distances` for lattice coordinates, with no rounding at all."""
    distances = (-2 * source) @ target.T
    distances += np.einsum("ij,ij->i", source, source)[:, None]
    distances += np.einsum("ij,ij->i", target, target)
    return distances


def squared_distances(source: np.ndarray, target: np.ndarray) -> np.ndarray:
    """The squared distance from each source row to each target row."""
    lattice = Lattice.around(source, target)
    distances = whole_squared_distances(lattice.snap(source), lattice.snap(target))
    distances *= lattice.step**2
    return distances
