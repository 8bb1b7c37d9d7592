import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from prostate_da.features.context import IMAGE_CONTEXT_FEATURES, POSITION_FEATURES, GlandContext
from prostate_da.features.normalise import standardise
from prostate_da.features.smoothing import MaskSmoother
from tests.features.gaussians import masked_mean

SPACING_MM = np.array([3.0, 0.8, 0.8])
Z, Y, X = np.ogrid[-4:5, -25:26, -30:31]
GLAND = (Z / 4.5) ** 2 + (Y / 22) ** 2 + (X / 27) ** 2 < 1
SPOT = 4, 32, 45


def context_maps(image, names=IMAGE_CONTEXT_FEATURES, mask=GLAND):
    table = GlandContext(MaskSmoother(mask, SPACING_MM)).image_block(
        standardise(image.astype(np.float32), mask)[mask], names
    )
    maps = np.zeros((len(names), *mask.shape))
    maps[:, mask] = table.T
    return dict(zip(names, maps, strict=True))


def spotted(seed=0):
    image = np.random.default_rng(seed).normal(size=GLAND.shape)
    image[3:6, 27:38, 40:51] += 5
    return image


@given(st.integers(0, 999), st.floats(0.5, 9))
def test_the_masked_mean_is_scipys_normalised_convolution(seed, sigma_mm):
    rng = np.random.default_rng(seed)
    mask, image = rng.random((4, 13, 17)) < 0.6, rng.normal(size=(4, 13, 17))
    expected = masked_mean(image[mask], sigma_mm, mask, SPACING_MM)
    found = MaskSmoother(mask, SPACING_MM).mean(image[mask], sigma_mm)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_highest_and_slope_see_only_the_mask():
    ramp = np.broadcast_to(2.0 * X, GLAND.shape)
    smoother, maps = MaskSmoother(GLAND, SPACING_MM), np.zeros((2, *GLAND.shape))
    maps[:, GLAND] = smoother.highest(ramp[GLAND], 4.0), smoother.slope(ramp[GLAND])
    assert maps[:, 4, 25, 30].tolist() == [10, 2]
    assert maps[:, 4, 25, 56].tolist() == [52, 0]


def test_a_spot_stands_out_from_the_gland_and_from_its_mirror_image():
    maps = context_maps(spotted())
    mirrored = SPOT[0], SPOT[1], GLAND.shape[2] - 1 - SPOT[2]
    assert maps["contrast_2mm"][SPOT] == pytest.approx(4.5, abs=0.7)
    assert maps["asymmetry_2mm"][SPOT] == pytest.approx(
        maps["contrast_2mm"][SPOT] - maps["contrast_2mm"][mirrored]
    )
    assert maps["blobness_4mm"][SPOT] == pytest.approx(
        maps["contrast_4mm"][SPOT] - maps["contrast_8mm"][SPOT]
    )
    assert maps["trough_5mm"][SPOT] < maps["contrast_2mm"][SPOT] <= maps["peak_5mm"][SPOT]


def test_a_bright_rim_has_no_layer_contrast():
    depth = ndimage.distance_transform_edt(GLAND, sampling=(99, 1, 1))
    maps = context_maps(-depth, ["contrast_1mm", "layer_contrast_1mm"])
    assert maps["layer_contrast_1mm"][GLAND].std() < maps["contrast_1mm"][GLAND].std() / 3


def test_a_smooth_patch_is_less_rough_than_the_gland():
    image = np.random.default_rng(0).normal(size=GLAND.shape)
    image[2:7, 22:43, 35:56] = 0
    maps = context_maps(image)
    assert maps["roughness_2mm"][SPOT] < 0.3
    assert maps["roughness_asymmetry_3mm"][SPOT] < -0.5
    assert maps["steepness_2mm"][SPOT] < -1


@given(st.floats(0.01, 1000), st.floats(-50, 50))
def test_context_ignores_gain_and_offset(gain, offset):
    plain, scaled = context_maps(spotted()), context_maps((spotted() + offset) * gain)
    for name in IMAGE_CONTEXT_FEATURES:
        np.testing.assert_allclose(scaled[name], plain[name], atol=0.02, err_msg=name)


@pytest.mark.parametrize("name", IMAGE_CONTEXT_FEATURES)
def test_a_feature_alone_has_the_same_bits(name):
    assert np.array_equal(context_maps(spotted(), [name])[name], context_maps(spotted())[name])


def test_position_and_distance_to_the_edge():
    maps = np.zeros((len(POSITION_FEATURES), *GLAND.shape))
    maps[:, GLAND] = (
        GlandContext(MaskSmoother(GLAND, SPACING_MM)).position_block(POSITION_FEATURES).T
    )
    centre = dict(zip(POSITION_FEATURES, maps[:, 4, 25, 30], strict=True))
    expected = {"lateral": 0, "posterior": 0, "superior": 0, "edge_distance_mm": 17.6, "depth": 1}
    expected |= {"inside": 1, "midline": 1, "polar": 0, "diagonal": 0, "midline_diagonal": 0}
    assert centre == pytest.approx(expected, abs=1e-4)
    assert maps[0, 4, 25, 10] == pytest.approx(maps[0, 4, 25, 50])
    assert maps[1, 4, 40, 30] > 1
    named = dict(zip(POSITION_FEATURES, maps, strict=True))
    assert named["inside"][4, 25, 56] == pytest.approx(0.5, abs=0.1)
    assert named["midline"][4, 25, 50] < 0.01
    assert named["polar"][1, 25, 30] == pytest.approx(named["polar"][7, 25, 30])
    assert named["midline_diagonal"][6, 35, 30] == -named["diagonal"][2, 35, 30] > 0.5
