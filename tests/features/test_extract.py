import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import ndimage

from prostate_da.features.block import BLOCK_FEATURES, image_block
from prostate_da.features.extract import extract_features, feature_names
from prostate_da.features.normalise import typical_tissue
from prostate_da.features.plane import WorkingPlane
from prostate_da.features.recipe import FeatureRecipe
from prostate_da.model.replay.registration import aligned_to_t2
from tests.features.working import working_images

PAPER_RECIPE = FeatureRecipe(normalise=False, context=False)
SHAPE = 6, 60, 64
MASK = np.zeros(SHAPE, bool)
MASK[1:5, 18:42, 16:48] = True
SPACING_MM = np.array([3.0, 0.8, 0.8])


def tissue(seed):
    noise = np.random.default_rng(seed).normal(size=SHAPE)
    return (1000 + 1500 * ndimage.gaussian_filter(noise, (0.5, 2.5, 2.5))).astype(np.float32)


def features(images, recipe, names=None):
    names = names or feature_names(list(images), recipe)
    table = extract_features(
        working_images(images, MASK, SPACING_MM), names, normalise=recipe.normalise
    )
    return dict(zip(names, table.T, strict=True))


def test_the_paper_recipe_has_95_features():
    assert len(set(feature_names(["t2", "adc", "dce"], PAPER_RECIPE))) == 95


def test_at_the_studys_spacing_features_are_those_of_the_image_itself():
    found = features({"t2": tissue(0)}, PAPER_RECIPE)
    expected = image_block(tissue(0), MASK)
    for name, column in zip(BLOCK_FEATURES, expected.T, strict=True):
        np.testing.assert_array_equal(found[f"t2.{name}"], column, err_msg=name)


@given(st.floats(0.25, 1.6), st.floats(0.25, 1.6))
def test_a_ramp_comes_back_to_its_own_voxels_from_any_spacing(row_mm, column_mm):
    rows, columns = np.indices(SHAPE)[1:]
    ramp = 3 * rows * row_mm - 2 * columns * column_mm
    plane = WorkingPlane(MASK, np.array([3, row_mm, column_mm]), 0.8)
    back = plane.blend().of(plane.resample(ramp)[plane.mask, None])
    np.testing.assert_allclose(back[:, 0], ramp[MASK], atol=1e-3)


@given(st.floats(0.25, 2.5), st.floats(0.25, 2.5))
def test_values_of_the_mask_are_not_diluted_at_its_edge(row_mm, column_mm):
    plane = WorkingPlane(MASK, np.array([3, row_mm, column_mm]), 0.8)
    np.testing.assert_allclose(plane.to_working_rows(np.full(MASK.sum(), 7)), 7, rtol=1e-4)


@pytest.mark.parametrize("pixel_mm", [0.3, 0.8, 1.2, 1.6, 2.5])
def test_the_depth_of_a_gland_is_the_same_at_any_pixel_size(pixel_mm):
    offsets_mm = np.arange(-30, 30, pixel_mm)
    disc = (np.hypot(*np.meshgrid(offsets_mm, offsets_mm)) < 20)[None]
    images = working_images({"t2": np.ones(disc.shape)}, disc, np.array([3, pixel_mm, pixel_mm]))
    distances_mm = extract_features(images, ["gland.edge_distance_mm"], normalise=True)
    assert distances_mm.max() == pytest.approx(20, abs=max(pixel_mm, 0.8))


def test_normalised_features_ignore_the_gain_but_adc_keeps_its_units():
    plain = features({"t2": tissue(0), "adc": tissue(1)}, FeatureRecipe())
    gained = features({"t2": 64 * tissue(0), "adc": tissue(1)}, FeatureRecipe())
    for name in plain:
        np.testing.assert_allclose(gained[name], plain[name], atol=1e-4, err_msg=name)
    np.testing.assert_array_equal(plain["adc.value"], tissue(1)[MASK])


def test_any_subset_of_features_has_the_same_bits():
    images = {"t2": tissue(0), "adc": tissue(1)}
    every = features(images, FeatureRecipe())
    for name, column in features(images, FeatureRecipe(), list(every)[::-7]).items():
        np.testing.assert_array_equal(column, every[name], err_msg=name)


@given(st.floats(0.3, 1.6), st.lists(st.integers(0, MASK.sum() - 1), max_size=40))
def test_any_rows_have_the_same_bits_as_in_the_whole_table(pixel_mm, rows):
    spacing_mm, rows = np.array([3, pixel_mm, pixel_mm]), np.array(rows, int)
    images = working_images({"t2": tissue(0), "adc": tissue(1)}, MASK, spacing_mm)
    names = feature_names(["t2", "adc"], FeatureRecipe())
    np.testing.assert_array_equal(
        extract_features(images, names, normalise=True, rows=rows),
        extract_features(images, names, normalise=True)[rows],
    )


@pytest.mark.parametrize("lesion_share", [0, 0.15, 0.3])
def test_a_large_lesion_hardly_moves_the_typical_tissue(lesion_share):
    values = np.random.default_rng(0).normal(100, 10, 20_000)
    values[: int(lesion_share * len(values))] -= 60
    centre, sd = typical_tissue(values)
    assert centre == pytest.approx(100, abs=1)
    assert 9.5 < sd < 17


def test_the_rigid_alignment_of_earlier_models_undoes_a_shift_of_diffusion_and_dce():
    t2, findings = tissue(0), []
    shifted = ndimage.shift(3000 - t2, (0, 4, -3), mode="nearest")
    images = {"t2": t2, "adc": shifted, "dwi": 2 * shifted}
    images, dce = aligned_to_t2(images, np.stack([shifted] * 2, axis=3), MASK, SPACING_MM, findings)
    assert np.corrcoef(shifted[MASK], -t2[MASK])[0, 1] < 0.6
    for image in images["adc"], images["dwi"], dce[..., 1]:
        assert np.corrcoef(image[MASK], -t2[MASK])[0, 1] > 0.97
    assert [finding.severity for finding in findings] == ["note", "note"]
