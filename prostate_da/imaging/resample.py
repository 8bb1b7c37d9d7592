"""A volume's values at the voxel centres of another grid."""

from collections.abc import Iterator

import numpy as np

from prostate_da.imaging.geometry import (
    box_around,
    corners_mm,
    cropped,
    cropped_grid,
    in_standard_order,
)
from prostate_da.imaging.volume import Grid, Volume

# Headers round positions, so indices this close are the same. It also settles a position midway
# between two voxels, always towards superior, posterior and left, whatever the storage order.
_SAME_INDEX = 2e-3


def resample(
    volume: Volume, grid: Grid, *, nearest: bool = False, fill: float | None = 0.0
) -> np.ndarray:
    """A new C-ordered array of `volume` (3D or 4D) on `grid`, placed by physical position.

    Linear interpolation gives float32; `nearest` keeps the type. Voxels outside the volume's field
    of view get `fill`, or the value at its edge if that is None. Shared voxels are copied exactly.
    """
    volume = in_standard_order(volume)
    if fill is None:
        return _sample(volume, grid, nearest)
    box = box_around(grid, corners_mm(volume.grid, margin_voxels=0.5))
    part = cropped_grid(grid, box)
    values = _sample(volume, part, nearest)
    inside = field_of_view(volume.grid, part)
    if not inside.all():
        values[~inside] = fill
    if part.shape == grid.shape:
        return values
    result = np.full(grid.shape + values.shape[3:], fill, values.dtype)
    result[box] = values
    return result


def field_of_view(source: Grid, grid: Grid) -> np.ndarray:
    """Which voxel centres of `grid` lie in a voxel of `source`."""
    source = in_standard_order(Volume(np.broadcast_to(0, source.shape), source)).grid
    inside = np.ones(grid.shape, bool)
    for indices, size in zip(_source_indices(source, grid), source.shape, strict=True):
        along = (indices >= -0.5 - _SAME_INDEX) & (indices < size - 0.5 - _SAME_INDEX)
        if not along.all():
            inside &= along
    return inside


def _index_map(source: Grid, grid: Grid) -> np.ndarray:
    """The 3 × 4 matrix from indices of `grid` to those of `source`, free of rounding noise."""
    matrix = np.linalg.solve(source.affine, grid.affine)[:3]
    reach = np.abs(matrix - matrix.round()) * [*grid.shape, 1]
    return np.where(reach < _SAME_INDEX, matrix.round(), matrix)


def _source_indices(source: Grid, grid: Grid) -> Iterator[np.ndarray]:
    """Each source axis's index at the voxels of `grid`, with length 1 where it does not vary."""
    ranges = np.indices(grid.shape, sparse=True)
    for *steps, offset in _index_map(source, grid):
        terms = (step * along for step, along in zip(steps, ranges, strict=True) if step)
        yield sum(terms, np.full((1, 1, 1), offset))


def _sample(volume: Volume, grid: Grid, nearest: bool) -> np.ndarray:
    volume = cropped(volume, box_around(volume.grid, corners_mm(grid)))
    matrix = _index_map(volume.grid, grid)
    shape = grid.shape + volume.data.shape[3:]
    if nearest or np.array_equal(matrix, matrix.round()):
        values = np.empty(shape, volume.data.dtype if nearest else np.float32)
        values[...] = _nearest_values(volume, grid, matrix)
        return values

    # Imported here because copying voxels, the common case, needs no compiler.
    from prostate_da.imaging.trilinear import interpolated

    return interpolated(volume.data, matrix, grid.shape)


def _nearest_values(volume: Volume, grid: Grid, matrix: np.ndarray) -> np.ndarray:
    indices = [
        np.clip(np.floor(along + 0.5 + _SAME_INDEX), 0, size - 1).astype(np.intp)
        for along, size in zip(_source_indices(volume.grid, grid), volume.grid.shape, strict=True)
    ]
    grid_axes = np.nonzero(matrix[:, :3])[1].tolist()
    if sorted(grid_axes) != [0, 1, 2]:
        return np.asarray(volume.data[tuple(indices)])
    # The grids are parallel, so each axis is picked from alone, which is many times faster.
    data = np.moveaxis(volume.data, range(3), grid_axes)
    for along, axis in zip(indices, grid_axes, strict=True):
        if not np.array_equal(along.ravel(), np.arange(data.shape[axis])):
            data = data.take(along.ravel(), axis)
    return data
