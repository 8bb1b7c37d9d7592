"""Statistics of the values in each window."""

import math

import numpy as np

from prostate_da.features.windows import AREA, CENTRE
from prostate_da.jit import kernel, kernel_with

NAMES = ("mean", "median", "sd", "mean_absolute_deviation", "range", "skewness", "kurtosis")
MOMENTS = ("mean", "sd", "mean_absolute_deviation", "skewness", "kurtosis")

_HALF = AREA // 2

# Lets a loop over one window run in vector lanes. The pixels are finite.
vectorised = kernel_with(fastmath={"reassoc", "nnan", "ninf", "nsz"})


@vectorised
def fill_moments(
    strip: np.ndarray, starts: np.ndarray, table_columns: np.ndarray, table: np.ndarray
) -> None:
    """Two passes in float64, so that neither a large offset nor a tiny scale costs accuracy."""
    for voxel in range(len(starts)):
        window = strip[starts[voxel] :]
        total = 0.0
        for pixel in range(AREA):
            total += window[pixel]
        mean = total / AREA
        first = second = third = fourth = 0.0
        for pixel in range(AREA):
            deviation = window[pixel] - mean
            square = deviation * deviation
            first += abs(deviation)
            second += square
            third += square * deviation
            fourth += square * square
        sd = math.sqrt(second / AREA)
        skewness = third / (second * sd) if second > 0 else 0.0
        kurtosis = AREA * fourth / (second * second) - 3 if second > 0 else 0.0
        values = (mean, sd, first / AREA, skewness, kurtosis)
        for feature in range(len(values)):
            if table_columns[feature] >= 0:
                table[voxel, table_columns[feature]] = values[feature]


@vectorised
def fill_range(
    strip: np.ndarray, starts: np.ndarray, table_columns: np.ndarray, table: np.ndarray
) -> None:
    for voxel in range(len(starts)):
        window = strip[starts[voxel] :]
        low = high = window[CENTRE]
        for pixel in range(AREA):
            low = window[pixel] if window[pixel] < low else low
            high = window[pixel] if window[pixel] > high else high
        table[voxel, table_columns[0]] = high - low


def fill_median(
    strip: np.ndarray, starts: np.ndarray, table_columns: np.ndarray, table: np.ndarray
) -> None:
    medians = np.empty(len(starts), np.int32)
    _medians(_ordered(strip.view(np.int32)), starts, medians)
    table[:, table_columns[0]] = _ordered(medians).view(np.float32)


def _ordered(bits: np.ndarray) -> np.ndarray:
    """Turns the bits of float32 values into int32 in the same order, and back."""
    return bits ^ ((bits >> 31) & 0x7FFFFFFF)


@kernel
def _medians(keys: np.ndarray, starts: np.ndarray, medians: np.ndarray) -> None:
    """Steps from the last voxel's median, which is seldom more than a few values away.

    The casts keep all sums in 32 bits, which lets the loops over a window run in vector lanes.
    """
    median = keys[CENTRE]
    for voxel in range(len(starts)):
        window = keys[starts[voxel] :]
        below = np.int32(0)
        for pixel in range(AREA):
            below = np.int32(below + (window[pixel] < median))
        # Flipping every bit reverses the order, so that the steps below can always go up.
        flip = np.int32(-1 if below > _HALF else 0)
        guess = np.int32(median ^ flip)
        while True:
            above, gap = np.int32(0), np.uint32(0xFFFFFFFF)
            for pixel in range(AREA):
                key = np.int32(window[pixel] ^ flip)
                above = np.int32(above + (key > guess))
                gap = min(gap, np.uint32(key - guess - 1))  # Lower keys wrap round to huge gaps.
            if above <= _HALF:
                break
            guess = np.int32(guess + gap + 1)
        median = medians[voxel] = np.int32(guess ^ flip)
