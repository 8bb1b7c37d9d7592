import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from prostate_da.features.cells import Tiling

PIXELS_MM = st.floats(0.25, 5)


@given(st.integers(0, 999), PIXELS_MM, PIXELS_MM)
def test_cells_keep_a_masks_volume_and_the_mean_of_its_values(seed, row_mm, column_mm):
    rng = np.random.default_rng(seed)
    mask = np.pad(rng.random((3, 11, 14)) < 0.5, 2)
    values = rng.normal(size=(mask.sum(), 2))
    tiling = Tiling(mask, np.array([3, row_mm, column_mm]))
    cells = tiling.cells
    assert cells.volumes_mm3.sum() == pytest.approx(len(values) * 3 * row_mm * column_mm, rel=1e-3)
    means = np.average(tiling.to_cells(values), axis=0, weights=cells.fill)
    np.testing.assert_allclose(means, values.mean(axis=0), atol=1e-5)
    np.testing.assert_allclose(tiling.to_voxels(np.full(len(cells.fill), 2.0)), 2, rtol=1e-5)


def test_a_cell_is_the_mean_of_its_block_and_counts_by_its_fill():
    rng = np.random.default_rng(0)
    mask, image = rng.random((4, 24, 32)) < 0.7, rng.normal(size=(4, 24, 32))
    tiling = Tiling(mask, np.array([3, 0.5, 0.5]))
    sums, counts = (
        each.reshape(4, 6, 4, 8, 4).sum(axis=(2, 4)) for each in (image * mask, mask * 1.0)
    )
    means = tiling.to_cells(image[mask][:, None])
    np.testing.assert_allclose(means[:, 0], (sums / counts).ravel(), atol=1e-6)
    total, weight = (
        ndimage.gaussian_filter(each, (1, 1.5, 1.5), mode="constant") for each in (sums, counts)
    )
    np.testing.assert_allclose(
        tiling.cells.blur(means, 3.0)[:, 0], (total / weight).ravel(), atol=1e-5
    )


def test_a_ramp_comes_back_from_its_cells_without_steps():
    mask = np.ones((2, 8, 60), bool)
    ramp = np.nonzero(mask)[2] * 0.5
    tiling = Tiling(mask, np.array([3, 0.5, 0.5]))
    back = tiling.to_voxels(tiling.to_cells(ramp[:, None])[:, 0])
    inner = (ramp > 5) & (ramp < 25)
    np.testing.assert_allclose(back[inner], ramp[inner], atol=0.02)
