"""A mask in cells about 2 mm wide, which are few and of much the same size on any scanner."""

from dataclasses import dataclass

import numpy as np

from prostate_da.features.smoothing import MaskSmoother

CELL_MM = 2.0


@dataclass(frozen=True, eq=False)
class Cells:
    """`fill` is the share of each cell that lies in the mask."""

    smoother: MaskSmoother
    fill: np.ndarray

    @property
    def volumes_mm3(self) -> np.ndarray:
        return self.fill * self.smoother.spacing_mm.prod()

    def blur(self, table: np.ndarray, sigma_mm: float) -> np.ndarray:
        """The Gaussian average of each column, in which a cell counts by its fill."""
        columns = [self.smoother.mean(column * self.fill, sigma_mm) for column in table.T]
        return (columns / self.smoother.mean(self.fill, sigma_mm)).T


class Tiling:
    """Takes values between a mask's voxels and its `cells`. Cells are one slice thick."""

    def __init__(self, mask: np.ndarray, spacing_mm: np.ndarray):
        self._voxels = MaskSmoother(mask, spacing_mm)
        spacing_mm = self._voxels.spacing_mm
        widths = np.array([1, *np.maximum(np.rint(CELL_MM / spacing_mm[1:]), 1)], int)
        cell_indices = tuple(np.array(np.nonzero(self._voxels.mask)) // widths[:, None])
        cell_mask = np.zeros([index.max() + 1 for index in cell_indices], bool)
        cell_mask[cell_indices] = True
        self._cell_of = (np.cumsum(cell_mask) - 1).reshape(cell_mask.shape)[cell_indices]
        self._counts = np.bincount(self._cell_of)
        fill = (self._counts / widths.prod()).astype(np.float32)
        self.cells = Cells(MaskSmoother(cell_mask, spacing_mm * widths), fill)

    def to_cells(self, table: np.ndarray) -> np.ndarray:
        """The mean of each column in each cell."""
        sums = [np.bincount(self._cell_of, column) for column in table.T]
        return (sums / self._counts).T.astype(np.float32)

    def to_voxels(self, values: np.ndarray) -> np.ndarray:
        """Blurred by half a cell, so that no cell's edge shows."""
        return self._voxels.mean(values[self._cell_of], (0, CELL_MM / 2, CELL_MM / 2))
