import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

from prostate_da.features.diffusion_score import DIFFUSION_SCORE, diffusion_score
from prostate_da.features.extract import extract_features
from prostate_da.features.normalise import benign_tissue
from tests.features.test_context import GLAND, SPACING_MM, X, Y
from tests.features.working import working_images


def exam(cancer):
    rng = np.random.default_rng(0)
    adc = np.where(cancer, 850, 1550) + rng.normal(0, 150, GLAND.shape)
    dwi = np.where(cancer, 220, 100) + rng.normal(0, 15, GLAND.shape)
    return {"adc": adc.astype(np.float32), "dwi": dwi.astype(np.float32)}


def score(images, mask=GLAND):
    volume, working = np.zeros(mask.shape), working_images(images, mask, SPACING_MM)
    volume[mask] = extract_features(working, [DIFFUSION_SCORE], normalise=True)[:, 0]
    return volume


def test_the_score_is_the_formula_of_the_manual():
    rng, benign = np.random.default_rng(0), np.arange(200_002) >= 2
    adc = np.r_[900, 0, rng.normal(1750, 100, 200_000)]
    dwi = np.r_[160, 100, rng.normal(100, 10, 200_000)]
    bright = np.log(1 + 0.15 * 6) / 0.15
    expected = [0.75 * (bright + (1650 - 900) / 200 - 6.5), 0.75 * ((1650 - 600) / 200 - 6.5)]
    found = diffusion_score({"adc": adc, "dwi": dwi}, benign)[:2]
    np.testing.assert_allclose(found, expected, atol=0.05)


@given(st.floats(0, 2000), st.floats(0, 500))
def test_lower_adc_and_brighter_dwi_never_lower_the_score(lower, brighter):
    images, benign = exam(False), np.broadcast_to(Y > 0, GLAND.shape)
    changed = {"adc": images["adc"] - lower * ~benign, "dwi": images["dwi"] + brighter * ~benign}
    assert (diffusion_score(changed, benign) >= diffusion_score(images, benign) - 1e-4).all()


def test_a_cancer_that_fills_half_the_gland_scores_as_a_small_one():
    small, half = (np.broadcast_to(edge < X, GLAND.shape) for edge in (17, 0))
    core = GLAND & (X > 21)
    assert not (benign_tissue(exam(half)["adc"], GLAND, SPACING_MM) & (X > 0)).mean() > 0.01
    assert score(exam(half))[core].mean() == pytest.approx(score(exam(small))[core].mean(), abs=0.6)
    assert score(exam(half))[core].mean() > 3


@pytest.mark.parametrize("fluid_adc", [2800, 4095])
def test_a_large_cavity_leaves_the_score_of_the_tissue_as_it_was(fluid_adc):
    images, cavity = exam(X > 17), np.broadcast_to(X < -5, GLAND.shape)
    fluid = {"adc": np.float32(fluid_adc), "dwi": np.float32(40)}
    with_cavity = {name: np.where(cavity, fluid[name], images[name]) for name in images}
    found, expected = (expit(score(each)[GLAND & (X > 0)]) for each in (with_cavity, images))
    np.testing.assert_allclose(found, expected, atol=0.2)


def test_a_mask_that_takes_in_fat_leaves_the_score_as_it_was():
    images = {name: image * GLAND for name, image in exam(X > 17).items()}
    wider = GLAND | np.roll(GLAND, 2, 1) | np.roll(GLAND, -2, 2) | np.roll(GLAND, 2, 2)
    found, expected = (expit(score(images, mask)[GLAND]) for mask in (wider, GLAND))
    np.testing.assert_allclose(found, expected, atol=0.06)
