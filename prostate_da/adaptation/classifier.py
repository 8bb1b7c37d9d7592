"""A fitted classifier for tables. Using one needs no scikit-learn."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from prostate_da.adaptation.affine import AffineMap
from prostate_da.adaptation.scorer import Scorer, sigmoid

_BATCH_ROWS = 8192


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
        columns = [names.index(name) for name in self.features]
        batches = (table[row : row + _BATCH_ROWS] for row in range(0, len(table), _BATCH_ROWS))
        scaled = (self.scaling.apply(batch.take(columns, axis=1)) for batch in batches)
        learnt = np.concatenate([self.scorer.log_odds(rows) for rows in scaled])
        if self.prior is None:
            return learnt
        return learnt + self.prior_share * (table[:, names.index(self.prior)] - learnt)


@dataclass(frozen=True)
class Calibration:
    """Platt scaling."""

    slope: float
    intercept: float

    def probability(self, log_odds: np.ndarray) -> np.ndarray:
        return sigmoid(self.slope * log_odds + self.intercept)
