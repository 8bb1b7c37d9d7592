"""Edge filters, per pixel step. Rows run towards posterior and columns towards left."""

import math

import numpy as np

from prostate_da.features.windows import AREA, CENTRE, RADIUS, WIDTH
from prostate_da.jit import kernel, kernel_with

EDGES = (
    "sobel_0",
    "sobel_45",
    "sobel_90",
    "sobel_135",
    "sobel_magnitude",
    "kirsch",
    "laplacian",
)
NAMES = (*EDGES, "gaussian_gradient")

# A Gaussian of one pixel's SD, cut off at four, just fills the window.
_STEPS = np.arange(-RADIUS, RADIUS + 1)
_BELL = np.exp(-(_STEPS**2) / 2) / np.exp(-(_STEPS**2) / 2).sum()
_ACROSS = np.outer(_STEPS * _BELL, _BELL).ravel()
_DOWN = np.outer(_BELL, _STEPS * _BELL).ravel()


@kernel
def fill_edges(
    strip: np.ndarray, starts: np.ndarray, table_columns: np.ndarray, table: np.ndarray
) -> None:
    """The 3 × 3 filters. Neighbours are named by the compass, with north in the row above."""
    for voxel in range(len(starts)):
        at = starts[voxel] + CENTRE
        west, east = at - WIDTH, at + WIDTH
        centre = np.float64(strip[at])
        nw, w, sw = strip[west - 1] - centre, strip[west] - centre, strip[west + 1] - centre
        ne, e, se = strip[east - 1] - centre, strip[east] - centre, strip[east + 1] - centre
        n, s = strip[at - 1] - centre, strip[at + 1] - centre

        across = (ne + 2 * e + se) - (nw + 2 * w + sw)
        down = (sw + 2 * s + se) - (nw + 2 * n + ne)
        sides = max(nw + n + ne, ne + e + se, se + s + sw, sw + w + nw)
        corners = max(n + ne + e, e + se + s, s + sw + w, w + nw + n)
        values = (
            across,
            (e + 2 * se + s) - (w + 2 * nw + n),
            down,
            (s + 2 * sw + w) - (n + 2 * ne + e),
            math.sqrt(across * across + down * down),
            8 * max(sides, corners) - 3 * (nw + n + ne + e + se + s + sw + w),
            n + e + s + w,
        )
        for feature in range(len(values)):
            if table_columns[feature] >= 0:
                table[voxel, table_columns[feature]] = values[feature]


@kernel_with(fastmath={"reassoc"})
def fill_gaussian_gradient(
    strip: np.ndarray, starts: np.ndarray, table_columns: np.ndarray, table: np.ndarray
) -> None:
    for voxel in range(len(starts)):
        window = strip[starts[voxel] :]
        centre = np.float64(window[CENTRE])
        across = down = 0.0
        for pixel in range(AREA):
            across += _ACROSS[pixel] * (window[pixel] - centre)
            down += _DOWN[pixel] * (window[pixel] - centre)
        table[voxel, table_columns[0]] = math.sqrt(across * across + down * down)
