"""Pure functions on grids: axis order, crops, shear and distances."""

from itertools import permutations, product

import numpy as np

from prostate_da.errors import Finding, InputError
from prostate_da.imaging.volume import Grid, Volume

Box = tuple[slice, ...]

# Cosines between axes. Below the first a header is exact; below the second it is only rounded.
_EXACT_COSINE = 1e-6
_ROUNDED_COSINE = 1e-3
# More shear than that is still rounding, if taking it out moves no voxel further than this.
_ROUNDED_SHIFT_MM = 0.3
_PLAUSIBLE_SPACING_MM = (1e-3, 1e3)
_FARTHEST_ORIGIN_MM = 1e6
_AXIS_ORDERS = np.array(list(permutations(range(3))))


def checked_grid(shape: tuple[int, ...], affine: np.ndarray) -> Grid:
    """The grid that a header describes, with any rounding shear taken out."""
    grid = Grid((int(shape[0]), int(shape[1]), int(shape[2])), np.array(affine, dtype=float))
    smallest_mm, largest_mm = _PLAUSIBLE_SPACING_MM
    usable = (
        np.all(np.abs(grid.affine) < _FARTHEST_ORIGIN_MM)
        and np.all((grid.spacing_mm > smallest_mm) & (grid.spacing_mm < largest_mm))
        and abs(np.linalg.det(directions(grid))) > 0.1
    )
    if not usable:
        raise InputError(
            f"the header's geometry is {np.round(grid.affine[:3], 3).tolist()}; expected three "
            "independent axes with voxel sizes in mm",
            "Export the image again.",
        )
    if _largest_cosine(grid) <= _EXACT_COSINE:
        return grid
    square = _nearest_perpendicular(grid)
    shift_mm = np.linalg.norm(corners_mm(square) - corners_mm(grid), axis=1).max()
    return grid if is_sheared(grid) and shift_mm > _ROUNDED_SHIFT_MM else square


def unoriented(lack: str) -> Finding:
    message = (
        f"the header has {lack}; its axes are taken to run towards left, posterior and superior "
        "from the origin"
    )
    return Finding("warning", message, "Check the overlay, or convert it again.")


def _nearest_perpendicular(grid: Grid) -> Grid:
    """The short axes turn most, which moves the voxels least."""
    left, _, right = np.linalg.svd(directions(grid) * (grid.spacing_mm * grid.shape) ** 2)
    affine = grid.affine.copy()
    affine[:3, :3] = left @ right * grid.spacing_mm
    return Grid(grid.shape, affine)


def directions(grid: Grid) -> np.ndarray:
    """The unit vector of each array axis, one a column."""
    return grid.affine[:3, :3] / grid.spacing_mm


def _largest_cosine(grid: Grid) -> float:
    return float(np.abs(directions(grid).T @ directions(grid) - np.eye(3)).max())


def is_sheared(grid: Grid) -> bool:
    return _largest_cosine(grid) >= _ROUNDED_COSINE


def unsheared(grid: Grid) -> Grid:
    """A grid with perpendicular axes that holds `grid` and keeps the planes of its first axis."""
    basis, steps = np.linalg.qr(grid.affine[:3, 2::-1])
    affine = grid.affine.copy()
    affine[:3, :3] = (basis * np.diag(steps))[:, ::-1]
    return grid_around(Grid(grid.shape, affine), corners_mm(grid))


def with_axes_reversed(grid: Grid) -> Grid:
    return Grid(grid.shape[::-1], grid.affine[:, [2, 1, 0, 3]])


def in_standard_order(volume: Volume) -> Volume:
    """A view of `volume` with axes that run towards superior, posterior and left."""
    towards = directions(volume.grid)[::-1]
    order = _AXIS_ORDERS[np.abs(towards[range(3), _AXIS_ORDERS]).sum(axis=1).argmax()]
    data = volume.data.transpose(*order, *range(3, volume.data.ndim))
    affine = volume.grid.affine[:, [*order, 3]]
    for axis, stored_axis in enumerate(order):
        if towards[axis, stored_axis] < 0:
            data = np.flip(data, axis)
            affine[:, 3] += affine[:, axis] * (data.shape[axis] - 1)
            affine[:, axis] *= -1
    return Volume(data, Grid(data.shape[:3], affine))


def indices_at(grid: Grid, positions_mm: np.ndarray) -> np.ndarray:
    """The fractional array indices of LPS positions of shape (..., 3)."""
    return (positions_mm - grid.affine[:3, 3]) @ np.linalg.inv(grid.affine[:3, :3]).T


def corners_mm(grid: Grid, margin_voxels: float = 0.0) -> np.ndarray:
    """The centres of the eight corner voxels, moved outwards by a margin."""
    ends = [(-margin_voxels, size - 1 + margin_voxels) for size in grid.shape]
    return grid.positions_mm(np.array(list(product(*ends))))


def distances_outside_mm(grid: Grid, positions_mm: np.ndarray) -> np.ndarray:
    """How far each position lies from the grid's field of view: 0 inside it."""
    indices = indices_at(grid, positions_mm)
    beyond = indices - np.clip(indices, -0.5, np.array(grid.shape) - 0.5)
    return np.linalg.norm(beyond @ grid.affine[:3, :3].T, axis=-1)


def box_around(grid: Grid, positions_mm: np.ndarray) -> Box:
    """The part of `grid` that interpolation within the positions' hull reads. Never empty."""
    indices = indices_at(grid, positions_mm)
    last = np.array(grid.shape) - 1
    starts = np.clip(np.floor(indices.min(axis=0)), 0, last)
    ends = np.clip(np.ceil(indices.max(axis=0)), 0, last)
    return tuple(slice(int(start), int(end) + 1) for start, end in zip(starts, ends, strict=True))


def grid_around(grid: Grid, positions_mm: np.ndarray) -> Grid:
    """The voxels of `grid`, continued as far as needed, that just hold the positions."""
    indices = indices_at(grid, positions_mm).round(2)
    starts, ends = np.floor(indices.min(axis=0)), np.ceil(indices.max(axis=0))
    box = tuple(slice(int(start), int(end) + 1) for start, end in zip(starts, ends, strict=True))
    return cropped_grid(grid, box)


def nonzero_box(array: np.ndarray, margins: tuple[int, ...] = (0, 0, 0)) -> Box:
    """The box of the non-zero voxels, of which there must be one, with margins where they fit."""
    # One pass over the whole array, and a second over only the rows and columns that it leaves.
    plane = array.any(axis=0)
    rows, columns = np.flatnonzero(plane.any(axis=1)), np.flatnonzero(plane.any(axis=0))
    part = array[:, rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    along_axes, box = (np.flatnonzero(part.any(axis=(1, 2))), rows, columns), []
    for filled, margin, size in zip(along_axes, margins, array.shape, strict=True):
        start, stop = int(filled[0]) - margin, int(filled[-1]) + 1 + margin
        box.append(slice(max(start, 0), min(stop, size)))
    return tuple(box)


def cropped_grid(grid: Grid, box: Box) -> Grid:
    affine = grid.affine.copy()
    affine[:3, 3] = grid.positions_mm(np.array([part.start for part in box]))
    first, second, third = (part.stop - part.start for part in box)
    return Grid((first, second, third), affine)


def cropped(volume: Volume, box: Box) -> Volume:
    return Volume(volume.data[box], cropped_grid(volume.grid, box))
