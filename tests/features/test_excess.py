from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from prostate_da.features.excess import excess_block, excess_names
from prostate_da.features.extract import (
    Scans,
    extract_features,
    family_of,
    feature_names,
    needs_zones,
)
from prostate_da.features.normalise import contrast_to_gland
from prostate_da.features.recipe import FeatureRecipe
from prostate_da.features.smoothing import MaskSmoother
from tests.features.gaussians import masked_blur, masked_mean

SPACING_MM = np.array([3.0, 0.8, 0.8])
Z, Y, X = np.ogrid[-4:5, -25:26, -30:31]
GLAND = (Z / 4.5) ** 2 + (Y / 22) ** 2 + (X / 27) ** 2 < 1
BEHIND = np.broadcast_to(Y > 6, GLAND.shape)
PATCH, SPOT = np.s_[3:6, 33:44, 35:48], (4, 38, 41)
SEQUENCES = ["t2", "adc", "dwi"]


def noise_images(seed):
    rng = np.random.default_rng(seed)
    return {name: rng.normal(size=GLAND.shape).astype(np.float32) for name in SEQUENCES}


def excess_maps(images, zones, names=None):
    names = names or excess_names(SEQUENCES, zones=zones)
    peripheral = BEHIND[GLAND].astype(np.float32) if zones else None
    smoother = MaskSmoother(GLAND, SPACING_MM)
    maps = np.zeros((len(names), *GLAND.shape))
    contrasts = {name: contrast_to_gland(image[GLAND]) for name, image in images.items()}
    maps[:, GLAND] = excess_block(names, contrasts.get, smoother, peripheral).T
    return dict(zip(names, maps, strict=True))


mean = partial(masked_mean, mask=GLAND, spacing_mm=SPACING_MM)


def residual(values, terms):
    design = np.column_stack(terms)
    return values - design @ np.linalg.lstsq(design, values)[0]


@pytest.mark.parametrize("zones", [False, True])
def test_features_equal_their_definitions_in_scipy(zones):
    images, zone = noise_images(0), BEHIND[GLAND] * 1.0
    inside = masked_blur(1, 2, GLAND, SPACING_MM)
    terms = [np.ones(len(zone)), np.nonzero(GLAND)[1], inside, inside**2]
    if zones:
        terms += [mean(zone, 1), mean(zone, 1) * inside, mean(zone, 1.5) * (1 - mean(zone, 1.5))]
    t2, adc, dwi = (residual(images[name][GLAND], terms) for name in SEQUENCES)
    t2, adc, dwi = t2 / t2.std(), adc / adc.std(), dwi / dwi.std()
    details = [mean(each, 1.2) - mean(each, 3) for each in (adc, dwi)]
    product = details[0] / details[0].std() * details[1] / details[1].std()
    fine, coarse = mean(t2, (0, 0.9, 0.9)), mean(t2, (0, 1.8, 1.8))

    def grain(band):
        specks = band.clip(0)
        return residual(specks / specks.mean(), [*terms, mean(t2, 1.2)])

    expected = {
        "t2.excess_1mm": mean(t2, 1),
        "adc.very_dark_share_3mm": mean(expit(3 * (-1.3 - adc)), 3),
        "dwi.bright_share_3mm": mean(expit(3 * (dwi - 0.4)), 3),
        "dwi.with_adc_4mm": mean(np.sign(product) * np.abs(product) ** 0.5, 4),
        "t2.fine_dark_grain_2mm": mean(grain(fine - t2), 2),
        "t2.coarse_bright_grain_4mm": mean(grain(fine - coarse), 4),
    }
    if zones:
        expected["adc.signed_excess_3mm"] = mean(adc, 3) * (zone - 0.5)
    found = excess_maps(images, zones)
    for name, column in expected.items():
        name = name.replace(".", ".zone_") if zones else name
        np.testing.assert_allclose(found[name][GLAND], column, atol=2e-3, err_msg=name)


def test_a_faint_patch_in_a_bright_shaded_zone_is_the_darkest_place():
    images = noise_images(1)
    images["adc"] += 4 * BEHIND + 0.08 * Y
    images["adc"][PATCH] -= 2
    assert images["adc"][PATCH].mean() > images["adc"][GLAND].mean()
    found = excess_maps(images, zones=True)["adc.zone_excess_3mm"]
    assert found[PATCH].min() == found.min() < -1


def test_a_smooth_patch_has_no_grain():
    images = noise_images(2)
    images["t2"][PATCH] = 0
    assert excess_maps(images, zones=False)["t2.fine_dark_grain_2mm"][SPOT] < -0.7


@given(st.floats(0.01, 1000), st.floats(-50, 50), st.booleans())
def test_excess_ignores_gain_and_offset(gain, offset, zones):
    images = noise_images(3)
    scaled = excess_maps({name: (image + offset) * gain for name, image in images.items()}, zones)
    for name, plain in excess_maps(images, zones).items():
        np.testing.assert_allclose(scaled[name], plain, atol=5e-3, err_msg=name)


def test_a_feature_alone_has_the_same_bits():
    images = noise_images(4)
    for name, among_all in excess_maps(images, zones=True).items():
        assert np.array_equal(excess_maps(images, True, [name])[name], among_all), name


def extracted(images, mask, zones, names):
    return extract_features(Scans(images, mask, SPACING_MM, zones), FeatureRecipe(), names, [])


def test_a_model_without_zones_is_not_changed_by_an_exam_that_has_them():
    names, images = feature_names(SEQUENCES, FeatureRecipe(), zones=False), noise_images(5)
    assert not needs_zones(names)
    with_zones = extracted(images, GLAND, 1 + BEHIND, names)
    assert np.array_equal(with_zones, extracted(images, GLAND, None, names))


def test_each_feature_made_with_zones_says_so_and_has_its_family():
    for name in excess_names([*SEQUENCES, "dce", "image_zone_map"], zones=True):
        assert needs_zones([name])
        assert family_of(name) == "excess"


@pytest.mark.parametrize("mask", [GLAND & BEHIND, GLAND & (Z == 0), (Z**2 + Y**2 + X**2) == 0])
@pytest.mark.parametrize("flat", [False, True])
def test_one_zone_one_slice_one_voxel_and_flat_images_give_bounded_features(mask, flat):
    images = {name: image * (not flat) for name, image in noise_images(6).items()}
    table = extracted(images, mask, 1 + BEHIND, excess_names(SEQUENCES, zones=True))
    assert np.abs(table).max() < 10


def test_the_setting_leaves_out_the_excess_features_and_no_others():
    every, fewer = (
        set(feature_names(SEQUENCES, FeatureRecipe(excess=on), zones=True)) for on in (True, False)
    )
    assert every - fewer == set(excess_names(SEQUENCES, zones=True))
