"""The map that takes target rows to the space that the classifier was trained in."""

from dataclasses import dataclass

import numpy as np

from prostate_da.errors import InputError
from prostate_da.transport.inputs import column_positions


@dataclass(frozen=True)
class AffineMap:
    """`((rows - offset) / scale) @ matrix`, where no matrix means the identity.

    Its size depends on the number of features alone, so a model can store it and apply it to
    any number of new rows, in any batches. With `feature_names`, a data frame's columns are
    matched by name; otherwise columns go by position.
    """

    offset: np.ndarray
    scale: np.ndarray
    matrix: np.ndarray | None = None
    feature_names: tuple[str, ...] = ()

    def apply(self, rows: np.ndarray) -> np.ndarray:
        values = np.asarray(rows)
        if self.feature_names and hasattr(rows, "columns"):
            values = values[:, column_positions(self.feature_names, rows)]
        if values.shape[-1:] != self.offset.shape:
            raise InputError(
                f"The rows have the shape {values.shape}; expected {len(self.offset)} features",
                "Pass the features that were aligned, one a column.",
            )
        mapped = np.subtract(values, self.offset, dtype=np.float64)
        mapped /= self.scale
        return mapped if self.matrix is None else mapped @ self.matrix

    def of_columns(self, columns: np.ndarray) -> AffineMap:
        """The map of some features alone. This one must have no matrix."""
        assert self.matrix is None
        names = tuple(np.array(self.feature_names)[columns].tolist()) if self.feature_names else ()
        return AffineMap(self.offset[columns], self.scale[columns], None, names)

    def then(self, later: AffineMap) -> AffineMap:
        """One map that applies this one, which must have no matrix, and then `later`."""
        assert self.matrix is None
        offset = self.offset + later.offset * self.scale
        return AffineMap(offset, self.scale * later.scale, later.matrix, self.feature_names)
