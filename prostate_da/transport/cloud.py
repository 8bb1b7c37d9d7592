"""A table as weighted points, in an order that depends on its values alone."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from prostate_da.transport.geometry import Lattice, blocks, canonical_order

SORTING_DIMENSIONS = 8


@dataclass(frozen=True)
class Cloud:
    """Distinct `rows` of a table, each standing for `counts` equal rows."""

    table: np.ndarray
    lattice: Lattice
    rows: np.ndarray
    counts: np.ndarray

    def __len__(self) -> int:
        return len(self.rows)

    def coordinates(self, which: slice | np.ndarray = slice(None)) -> np.ndarray:
        """Lattice coordinates, made on demand so that a large table is not held twice."""
        return self.lattice.snap(self.table[self.rows[which]])

    def mean(self, values: np.ndarray) -> float:
        """The mean over the table's rows of a value for each point."""
        return float(np.average(values, weights=self.counts))

    def subset(self, which: np.ndarray) -> Cloud:
        return replace(self, rows=self.rows[which], counts=self.counts[which])

    def thinned(self, size: int) -> Cloud:
        """At most `size` points, taken at even steps through the mass."""
        ends = np.cumsum(self.counts)
        steps = (np.arange(size) + 0.5) * (ends[-1] / size)
        kept, counts = np.unique(np.searchsorted(ends, steps), return_counts=True)
        return replace(self, rows=self.rows[kept], counts=counts)

    def neighbour_order(self) -> np.ndarray:
        """An order that keeps near points together, so that thinning covers the cloud evenly."""
        features = self.table.shape[1]
        directions: np.ndarray = np.eye(min(features, SORTING_DIMENSIONS))
        if features > SORTING_DIMENSIONS:
            directions = np.random.default_rng(0).choice([-1.0, 1], (features, SORTING_DIMENSIONS))
        parts = [self.coordinates(part) @ directions for part in blocks(len(self), features)]
        return KDTree(np.concatenate(parts), leafsize=2, compact_nodes=False).indices


class Solution(NamedTuple):
    """Flows between the points of two clouds, and a dual bound in squared lattice steps."""

    site: np.ndarray
    point: np.ndarray
    flow: np.ndarray
    lower_bound: float


def distinct_rows(table: np.ndarray, lattice: Lattice) -> tuple[Cloud, np.ndarray]:
    """The cloud of a table, and all the table's rows, grouped in the order of its points."""
    order = canonical_order(table)
    is_new = np.ones(len(table), bool)
    for part in blocks(len(table) - 1, table.shape[1]):
        rows = table[order[part.start : part.stop + 1]]
        is_new[1:][part] = (rows[1:] != rows[:-1]).any(axis=1)
    starts = np.flatnonzero(is_new)
    return Cloud(table, lattice, order[starts], np.diff(starts, append=len(table))), order


def balanced_masses(first: Cloud, second: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """Whole-number masses with equal totals: a row weighs the other table's number of rows."""
    return first.counts * second.counts.sum(), second.counts * first.counts.sum()


def pour(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pour one list of masses into another, in order: (from, to, amount) of each transfer."""
    first_ends, second_ends = np.cumsum(first), np.cumsum(second)
    ends = np.sort(np.concatenate([first_ends, second_ends]))
    amounts = np.diff(ends, prepend=0)
    ends, amounts = ends[amounts > 0], amounts[amounts > 0]
    return np.searchsorted(first_ends, ends), np.searchsorted(second_ends, ends), amounts
