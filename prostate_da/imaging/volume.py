"""Voxel arrays and where they lie.

Positions are LPS millimetres, as in DICOM and ITK. A grid's affine maps an array index, in the
array's own axis order, to the centre of that voxel.
"""

from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True, eq=False)
class Grid:
    shape: tuple[int, int, int]
    affine: np.ndarray

    @property
    def spacing_mm(self) -> np.ndarray:
        return np.linalg.norm(self.affine[:3, :3], axis=0)

    @property
    def voxel_volume_mm3(self) -> float:
        return float(abs(np.linalg.det(self.affine[:3, :3])))

    def positions_mm(self, indices: np.ndarray) -> np.ndarray:
        """The LPS positions of array indices of shape (..., 3)."""
        return indices @ self.affine[:3, :3].T + self.affine[:3, 3]


@dataclass(frozen=True, eq=False)
class Volume:
    """`data` has the grid's shape, with a fourth axis for time points, b-values or features."""

    data: np.ndarray
    grid: Grid
