"""Filters that see the mask's voxels alone."""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from prostate_da.imaging.geometry import nonzero_box

# One SD, or one for each of the slice, row and column axes. An SD of 0 leaves its axis alone.
Sigma = float | tuple[float, float, float]


class MaskSmoother:
    """Filters per-voxel values, listed as `array[mask]`, at a scale in millimetres."""

    def __init__(self, mask: np.ndarray, spacing_mm: np.ndarray):
        self.mask = mask[nonzero_box(mask)]
        self.spacing_mm = np.round(spacing_mm, 4)
        self._coverage: dict[Sigma, np.ndarray] = {}

    def mean(self, values: np.ndarray, sigma_mm: Sigma) -> np.ndarray:
        """The Gaussian average."""
        return self._blur(values, sigma_mm) / self.coverage(sigma_mm)

    def coverage(self, sigma_mm: Sigma) -> np.ndarray:
        """The share of the Gaussian around each voxel that lies in the mask."""
        if sigma_mm not in self._coverage:
            self._coverage[sigma_mm] = self._blur(np.ones(1), sigma_mm)
        return self._coverage[sigma_mm]

    def highest(self, values: np.ndarray, reach_mm: float) -> np.ndarray:
        """The maximum within a square of the slice."""
        sizes = 2 * np.rint(reach_mm / self.spacing_mm[1:]).astype(int) + 1
        return ndimage.maximum_filter(self._volume(values, -np.inf), sizes, axes=(1, 2))[self.mask]

    def slope(self, values: np.ndarray) -> np.ndarray:
        """The size of the in-plane gradient, from the steps to the next voxels in the mask."""
        volume = self._volume(values, np.nan)
        down, across = (
            np.diff(volume, axis=axis, append=np.float32(np.nan))[self.mask] for axis in (1, 2)
        )
        return np.sqrt(np.fmax(down**2, 0) + np.fmax(across**2, 0))

    def _volume(self, values: np.ndarray, outside: float) -> np.ndarray:
        volume = np.full(self.mask.shape, outside, dtype=np.float32)
        volume[self.mask] = values
        return volume

    def _blur(self, values: np.ndarray, sigma_mm: Sigma) -> np.ndarray:
        # Three small matrix products beat a sliding filter several times over at these widths.
        slices, rows, columns = (
            _gaussian_matrix(size, sigma)
            for size, sigma in zip(self.mask.shape, sigma_mm / self.spacing_mm, strict=True)
        )
        volume = rows @ self._volume(values, 0) @ columns
        return (slices @ volume.reshape(len(slices), -1)).reshape(self.mask.shape)[self.mask]


@lru_cache(maxsize=256)
def _gaussian_matrix(size: int, sigma: float) -> np.ndarray:
    if not sigma:
        return np.eye(size, dtype=np.float32)
    offsets = np.arange(1 - size, size) / sigma
    profile = np.where(np.abs(offsets) <= 4, np.exp(-0.5 * offsets**2), 0)
    reach = np.arange(-int(4 * sigma), int(4 * sigma) + 1) / sigma
    profile = (profile / np.exp(-0.5 * reach**2).sum()).astype(np.float32)
    return profile[np.subtract.outer(np.arange(size), np.arange(size)) + size - 1]
