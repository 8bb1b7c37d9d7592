"""Telling rows of the source from those of the target, which alone an adapted model can score."""

from dataclasses import dataclass

import numpy as np

_LEAST_ROWS, _LEAST_SHIFTED_FEATURES = 30, 3
_LEAST_SHIFT_SD = 1.0
# Disease moves some features of the target's rows, but not most of them onto the source's level.
_NEAR_SHARE_OF_SHIFT, _LEAST_SHARE_OF_FEATURES = 0.25, 0.75


@dataclass(frozen=True, eq=False)
class Likeness:
    """The source's medians in the clearly shifted `columns`, and how far off the target's lie."""

    columns: np.ndarray
    medians: np.ndarray
    shifts: np.ndarray

    @classmethod
    def of(cls, source: np.ndarray, target: np.ndarray) -> Likeness:
        medians = np.median(source, axis=0)
        shifts = np.abs(np.median(target, axis=0) - medians)
        sds = np.maximum(source.std(axis=0), target.std(axis=0))
        columns = np.flatnonzero(shifts > _LEAST_SHIFT_SD * sds)
        return cls(columns, medians[columns], shifts[columns])

    def is_source(self, rows: np.ndarray) -> bool:
        if len(rows) < _LEAST_ROWS or len(self.columns) < _LEAST_SHIFTED_FEATURES:
            return False
        apart = np.abs(np.median(rows[:, self.columns], axis=0) - self.medians)
        return bool(np.mean(apart < _NEAR_SHARE_OF_SHIFT * self.shifts) > _LEAST_SHARE_OF_FEATURES)
