"""Linear interpolation, compiled. benchmarks/resampling.py compares it with SciPy and SimpleITK."""

import numpy as np

from prostate_da.jit import kernel, kernel_with


def interpolated(data: np.ndarray, matrix: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """3D or 4D `data` as float32 on a grid of `shape`, whose indices the 3 × 4 `matrix` maps."""
    frames = np.array(data, np.float32, order="C").reshape(*data.shape[:3], -1)
    values = np.empty((*shape, frames.shape[3]), np.float32)
    _fill(frames, np.ascontiguousarray(matrix), values)
    return values.reshape(shape + data.shape[3:])


@kernel
def _neighbours(index: float, size: int) -> tuple[np.uint64, np.uint64, np.float32]:
    """The voxels on each side of an index, and the second's weight. Edges are repeated.

    Unsigned, which spares each look-up the test for a negative index.
    """
    index = min(max(index, 0.0), size - 1.0)
    low = int(index)
    return np.uint64(low), np.uint64(low + (index > low)), np.float32(index - low)


@kernel
def _between(low: np.float32, high: np.float32, weight: np.float32) -> np.float32:
    return low + weight * (high - low)


@kernel
def _fill(data: np.ndarray, matrix: np.ndarray, out: np.ndarray) -> None:
    if out.shape[3] == 1:  # As a constant, it lets the compiler drop the loops over time.
        _fill_frames(data, matrix, out, 1)
    else:
        _fill_frames(data, matrix, out, out.shape[3])


@kernel_with(forceinline=True)
def _fill_frames(data: np.ndarray, matrix: np.ndarray, out: np.ndarray, frames: int) -> None:
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            z = matrix[0, 0] * i + matrix[0, 1] * j + matrix[0, 3]
            y = matrix[1, 0] * i + matrix[1, 1] * j + matrix[1, 3]
            x = matrix[2, 0] * i + matrix[2, 1] * j + matrix[2, 3]
            for k in range(out.shape[2]):
                z0, z1, wz = _neighbours(z + matrix[0, 2] * k, data.shape[0])
                y0, y1, wy = _neighbours(y + matrix[1, 2] * k, data.shape[1])
                x0, x1, wx = _neighbours(x + matrix[2, 2] * k, data.shape[2])
                for t in range(frames):
                    out[i, j, k, t] = _between(
                        _between(data[z0, y0, x0, t], data[z0, y0, x1, t], wx),
                        _between(data[z0, y1, x0, t], data[z0, y1, x1, t], wx),
                        wy,
                    )
                # An exam's sequences often share their slices, and then the second adds nothing.
                for t in range(frames if z1 > z0 else 0):
                    above = _between(
                        _between(data[z1, y0, x0, t], data[z1, y0, x1, t], wx),
                        _between(data[z1, y1, x0, t], data[z1, y1, x1, t], wx),
                        wy,
                    )
                    out[i, j, k, t] = _between(out[i, j, k, t], above, wz)
