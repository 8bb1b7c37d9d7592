"""The in-plane window of every mask voxel, laid out for the kernels.

The image columns that the windows cover are copied end to end, `WIDTH` pixels each, into one
strip. A window is then `AREA` consecutive values, and neighbours in a row share all but a column.
"""

import numpy as np

from prostate_da.errors import InputError
from prostate_da.jit import kernel

RADIUS = 4
WIDTH = 2 * RADIUS + 1
AREA = WIDTH * WIDTH
CENTRE = AREA // 2
# Far above any scanner's values, and low enough that no feature overflows float32.
LARGEST_VALUE = 1e30


def gather_windows(image: np.ndarray, mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The windows of `image[mask]`, in that order, reflected at the array's edge.

    Row `r`, column `c` of voxel `v`'s window is `strip[starts[v] + WIDTH * c + r]`.
    """
    voxels = np.flatnonzero(mask)
    _, rows, columns = image.shape
    opens_run = (np.diff(voxels, prepend=-2) != 1) | (voxels % columns == 0)
    last_columns = np.cumsum(np.where(opens_run, WIDTH, 1))
    starts = (last_columns - WIDTH) * WIDTH
    strip = np.empty(starts[-1] + AREA, np.float32)
    # Contiguous and writeable, because each other kind of array would be compiled for afresh.
    pixels = np.require(image, np.float32, ["C", "W"])
    firsts = np.flatnonzero(opens_run)
    runs = np.column_stack(
        [*np.unravel_index(voxels[firsts], image.shape), np.diff(firsts, append=len(voxels))]
    )
    _copy_runs(pixels, runs, _reflected(rows), _reflected(columns), strip)
    require_ordinary_values(strip)
    return strip, starts


def require_ordinary_values(pixels: np.ndarray) -> None:
    if not -LARGEST_VALUE <= pixels.min() <= pixels.max() <= LARGEST_VALUE:
        raise InputError(
            f"the image has values from {pixels.min():g} to {pixels.max():g} around the mask; "
            f"expected finite values within ±{LARGEST_VALUE:g}",
            "Replace the values that stand for missing data, or export the image again.",
        )


def _reflected(length: int) -> np.ndarray:
    return np.pad(np.arange(length), RADIUS, mode="symmetric")


@kernel
def _copy_runs(
    image: np.ndarray, runs: np.ndarray, rows: np.ndarray, columns: np.ndarray, strip: np.ndarray
) -> None:
    filled = 0
    for run in range(len(runs)):
        plane, row, first, length = runs[run, 0], runs[run, 1], runs[run, 2], runs[run, 3]
        for column in range(first, first + length + WIDTH - 1):
            for down in range(WIDTH):
                strip[filled + down] = image[plane, rows[row + down], columns[column]]
            filled += WIDTH
