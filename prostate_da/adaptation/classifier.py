"""A fitted classifier for tables. Using one needs no scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.adaptation.scorer import Scorer, sigmoid
from prostate_da.jit import kernel

_BATCH_ROWS = 480  # So that a batch stays in the processor's cache.


@dataclass(frozen=True, eq=False)
class Classifier:
    """A weighted mean of two log-odds: those learnt from `features`, and the column `prior`."""

    features: tuple[str, ...]
    scaling: AffineMap
    scorer: Scorer
    prior: str | None = None
    prior_share: float = 0.0

    @property
    def reads(self) -> tuple[str, ...]:
        return tuple(dict.fromkeys([*self.features, *filter(None, [self.prior])]))

    def log_odds(self, table: np.ndarray, names: Sequence[str]) -> np.ndarray:
        """For each row of a table whose columns are `names`."""
        columns = np.array([names.index(name) for name in self.features], np.uint32)
        batches = (table[row : row + _BATCH_ROWS] for row in range(0, len(table), _BATCH_ROWS))
        scaled = (self._scaled(batch, columns) for batch in batches)
        learnt = np.concatenate([self.scorer.log_odds(rows) for rows in scaled])
        if self.prior is None:
            return learnt
        return learnt + self.prior_share * (table[:, names.index(self.prior)] - learnt)

    def _scaled(self, table: np.ndarray, columns: np.ndarray) -> np.ndarray:
        if self.scaling.matrix is not None or table.dtype != np.float32:
            return self.scaling.apply(table.take(columns, axis=1))
        rows = np.empty((len(table), len(columns)), np.float32)
        table = np.require(table, requirements=["C", "W"])
        _scale_columns(table, columns, self.scaling.offset, self.scaling.scale, rows)
        return rows


@kernel
def _scale_columns(
    table: np.ndarray, columns: np.ndarray, offset: np.ndarray, scale: np.ndarray, rows: np.ndarray
) -> None:
    """`AffineMap.apply` with no float64 copies, which took as long as the trees do."""
    for row in range(len(table)):
        for index in range(len(columns)):
            rows[row, index] = table[row, columns[index]]
        for index in range(len(columns)):
            rows[row, index] = (np.float64(rows[row, index]) - offset[index]) / scale[index]


@dataclass(frozen=True)
class Calibration:
    """Platt scaling."""

    slope: float
    intercept: float

    def probability(self, log_odds: np.ndarray) -> np.ndarray:
        return sigmoid(self.slope * log_odds + self.intercept)
