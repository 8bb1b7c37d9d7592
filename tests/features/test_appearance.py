from functools import partial

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from prostate_da.features.appearance import relative_level, speckle
from prostate_da.features.smoothing import MaskSmoother
from tests.features.gaussians import masked_mean

SPACING_MM = np.array([3.0, 0.8, 0.8])


@given(st.integers(0, 999), st.floats(1e-3, 1e4))
def test_the_relative_level_is_the_log_ratio_to_the_median_in_any_units(seed, gain):
    values = np.random.default_rng(seed).gamma(9, size=201)
    expected = np.log(values / np.median(values) + 0.3)
    np.testing.assert_allclose(relative_level(values * gain), expected, atol=1e-5)


def test_an_image_centred_on_zero_keeps_its_order_and_a_flat_one_is_finite():
    levels = relative_level(np.linspace(-1, 1, 101))
    assert (np.diff(levels) > 0).all()
    assert levels.max() < 1
    assert np.isfinite(relative_level(np.zeros(9))).all()


def test_speckle_agrees_with_scipy_and_is_low_in_a_smooth_patch():
    image = np.random.default_rng(0).normal(size=(5, 40, 40))
    image[:, 10:30, 10:30] *= 0.3
    mask = np.ones(image.shape, bool)
    average = partial(masked_mean, mask=mask, spacing_mm=SPACING_MM)
    band = np.abs(average(image[mask], (0, 0.45, 0.45)) - average(image[mask], (0, 0.9, 0.9)))
    expected = average(((band / band.mean()) ** 2 + 0.05) ** 0.25, 1.5)
    found = speckle(image[mask], MaskSmoother(mask, SPACING_MM)).reshape(mask.shape)
    np.testing.assert_allclose(found[mask], expected, atol=1e-4)
    assert found[2, 20, 20] < 0.75 * found[2, 3, 3]
