"""The study's one in-plane spacing: images go to it, and features come back to the T2's voxels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from prostate_da.jit import kernel


@dataclass(frozen=True, eq=False)
class Blend:
    """Bilinear interpolation at some of an exam's voxels, from the working voxels `needed`."""

    needed: np.ndarray
    corner_rows: np.ndarray
    weights: np.ndarray

    def of(self, table: np.ndarray) -> np.ndarray:
        """`table` has a row for each voxel of `needed`."""
        table = np.ascontiguousarray(table, dtype=np.float32)
        rows = np.empty((len(self.weights), table.shape[1]), dtype=np.float32)
        _blend_rows(table, self.corner_rows, self.weights, rows)
        return rows


class WorkingPlane:
    """A copy of an exam's grid with the same slices and another in-plane spacing."""

    def __init__(self, exam_mask: np.ndarray, exam_spacing_mm: np.ndarray, spacing_mm: float):
        # Rounded, so that the precision of a file's header cannot change the grid.
        self.steps = np.round(spacing_mm / np.asarray(exam_spacing_mm[1:], dtype=float), 4)
        self.spacing_mm = np.array([round(float(exam_spacing_mm[0]), 3), spacing_mm, spacing_mm])
        sizes = np.floor((np.array(exam_mask.shape[1:]) - 1) / self.steps).astype(int) + 2
        self._exam_mask = exam_mask
        self.shape = (exam_mask.shape[0], int(sizes[0]), int(sizes[1]))

    @cached_property
    def mask(self) -> np.ndarray:
        """The working voxels from which the exam's own mask voxels are interpolated."""
        mask = self._covering(self._corners(np.nonzero(self._exam_mask)))
        if self.steps.min() <= 0.5:  # On so fine a grid the corners alone would leave holes.
            axes = zip(self.shape[1:], self.steps, self._exam_mask.shape[1:], strict=True)
            near_rows, near_columns = (
                np.rint(np.arange(size) * step).astype(int).clip(max=old_size - 1)
                for size, step, old_size in axes
            )
            mask |= self._exam_mask[:, near_rows][:, :, near_columns]
        return mask

    def resample(self, image: np.ndarray) -> np.ndarray:
        """`image` on the working grid, blurred first where that grid is coarser."""
        for size, step in zip(self.shape[1:], self.steps, strict=True):
            # Each pass resamples the rows and then swaps them with the columns.
            pixels = np.require(image, np.float32, ["C", "W"])
            image = np.empty((len(pixels), size, pixels.shape[2]), np.float32)
            _resample_rows(pixels, step, _half_bell(step), image)
            image = image.swapaxes(1, 2)
        return np.ascontiguousarray(image)

    def to_working_rows(self, values: np.ndarray) -> np.ndarray:
        """A value for each of `mask`'s voxels, averaged from the exam's mask voxels alone."""
        volume = np.zeros(self._exam_mask.shape, np.float32)
        volume[self._exam_mask] = values
        total, weight = (self.resample(each)[self.mask] for each in (volume, self._exam_mask))
        return total / np.maximum(weight, np.float32(1e-6))

    def blend(self, rows: np.ndarray | None = None) -> Blend:
        """To those `rows` of the exam's mask voxels, or to all of them from all of `mask`."""
        if rows is None:
            return self._whole_blend
        voxels = np.unravel_index(np.flatnonzero(self._exam_mask)[rows], self._exam_mask.shape)
        corners = self._corners(voxels)
        return self._blend(voxels, corners, self._covering(corners))

    @cached_property
    def _whole_blend(self) -> Blend:
        voxels = np.nonzero(self._exam_mask)
        return self._blend(voxels, self._corners(voxels), self.mask)

    def _blend(
        self, voxels: tuple[np.ndarray, ...], corners: np.ndarray, needed: np.ndarray
    ) -> Blend:
        down, right = (self._between(axis)[1][voxels[axis]] for axis in (1, 2))
        weights = [(1 - down) * (1 - right), (1 - down) * right, down * (1 - right), down * right]
        corner_rows = (np.cumsum(needed, dtype=np.int32) - 1)[corners]
        return Blend(needed, corner_rows, np.stack(weights, axis=1, dtype=np.float32))

    def _between(self, axis: int) -> tuple[np.ndarray, np.ndarray]:
        """For each of the exam's indices, the working one before it and the share of a step on."""
        before, share = np.divmod(np.arange(self._exam_mask.shape[axis]) / self.steps[axis - 1], 1)
        return before.astype(np.int32), share

    def _corners(self, voxels: tuple[np.ndarray, ...]) -> np.ndarray:
        """The flat indices of the four working voxels around each of the exam's `voxels`."""
        (top, down), (left, right) = self._between(1), self._between(2)
        (slices, rows, columns), (_, height, width) = voxels, self.shape
        first = (slices * height + top[rows]) * width + left[columns]
        below, beside = (down > 0)[rows] * width, (right > 0)[columns]
        return np.stack([first, first + beside, first + below, first + below + beside], axis=1)

    def _covering(self, corners: np.ndarray) -> np.ndarray:
        mask = np.zeros(self.shape, dtype=bool)
        mask.ravel()[corners] = True
        return mask


def _half_bell(step: float) -> np.ndarray:
    """From its centre to four SD, the Gaussian that widens a pixel to `step` pixels."""
    if step <= 1:
        return np.ones(1)
    sigma = np.sqrt(step**2 - 1) / np.sqrt(8 * np.log(2))
    radius = int(4 * sigma + 0.5)
    bell = np.exp(-0.5 / sigma**2 * np.arange(-radius, radius + 1) ** 2)
    return (bell / bell.sum())[radius:]


@kernel
def _resample_rows(image: np.ndarray, step: float, bell: np.ndarray, out: np.ndarray) -> None:
    """Blur the two rows on either side of each new row, and interpolate. Edges are repeated."""
    last, columns = image.shape[1] - 1, image.shape[2]
    sides = np.empty((2, columns))
    for plane in range(len(out)):
        for row in range(out.shape[1]):
            before = int(row * step)
            for side in range(2):
                centre, total = min(before + side, last), sides[side]
                for column in range(columns):
                    total[column] = image[plane, centre, column] * bell[0]
                for away in range(len(bell) - 1, 0, -1):
                    above = image[plane, max(centre - away, 0)]
                    below = image[plane, min(centre + away, last)]
                    for column in range(columns):
                        total[column] += (np.float64(above[column]) + below[column]) * bell[away]
            share = np.float32(row * step - before)
            for column in range(columns):
                low, high = np.float32(sides[0, column]), np.float32(sides[1, column])
                out[plane, row, column] = low + (high - low) * share


@kernel
def _blend_rows(
    table: np.ndarray, corners: np.ndarray, weights: np.ndarray, out: np.ndarray
) -> None:
    for row in range(len(out)):
        a, b, c, d = corners[row, 0], corners[row, 1], corners[row, 2], corners[row, 3]
        to_b, to_c, to_d = weights[row, 1], weights[row, 2], weights[row, 3]
        for column in range(table.shape[1]):
            base = table[a, column]  # Blending differences keeps a constant feature constant.
            out[row, column] = (
                base
                + to_b * (table[b, column] - base)
                + to_c * (table[c, column] - base)
                + to_d * (table[d, column] - base)
            )
