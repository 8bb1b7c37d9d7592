"""The atlas on made-up exams, whose benign look at each place is known."""

from functools import partial

import numpy as np
import pytest
from scipy.special import expit, logit
from sklearn.metrics import roc_auc_score

from prostate_da.features.cells import Tiling
from prostate_da.model.atlas import AtlasFeatures, Survey, spread_terms
from prostate_da.model.atlas_fitting import fit_atlas
from tests.features.gaussians import masked_mean

SPACING_MM = np.array([3.0, 2.0, 2.0])
MASK = np.ones((5, 20, 20), bool)
CELLS = Tiling(MASK, SPACING_MM).cells
PLACES = np.argwhere(MASK).astype(np.float32)
# Benign tissue is darker than cancer in front, and brighter behind.
BENIGN_LOOK, CANCER_LOOK, NOISE = np.tanh((PLACES[:, 1] - 9.5) / 3), 0.0, 0.3


def exam(rng):
    """A survey, first log-odds that say little more than "perhaps here", and the truth."""
    centre = rng.uniform([1, 3, 3], [3, 16, 16])
    cancer = np.linalg.norm((PLACES - centre) * SPACING_MM, axis=1) < 9
    look = np.where(cancer, CANCER_LOOK, BENIGN_LOOK) + rng.normal(0, NOISE, len(PLACES))
    looks = (look - look.mean())[:, None].astype(np.float32)
    survey = Survey(CELLS, PLACES, looks, np.zeros(len(PLACES)))
    return survey, np.where(cancer, 0.0, -3.0) + rng.normal(size=len(PLACES)), cancer


@pytest.fixture(scope="module")
def atlas():
    rng = np.random.default_rng(0)
    return fit_atlas([exam(rng)[:2] for _ in range(15)], seed=0)[0]


def test_the_atlas_finds_the_benign_look_and_its_noise_without_labels(atlas):
    survey, log_odds, cancer = exam(np.random.default_rng(1))
    errors = (atlas.expected(survey, log_odds)[:, 0] - BENIGN_LOOK)[~cancer]
    assert errors.std() < BENIGN_LOOK.std() / 10
    assert atlas.precision[0, 0] ** -0.5 == pytest.approx(NOISE, rel=0.15)


def test_one_look_is_a_sign_of_cancer_in_dark_tissue_and_in_bright(atlas):
    rng = np.random.default_rng(2)
    exams = [exam(rng) for _ in range(10)]
    cancer = np.concatenate([each[2] for each in exams])
    looks = np.concatenate([each[0].looks[:, 0] for each in exams])
    # With even first odds, so that the evidence can come from the looks alone.
    signs = np.concatenate([atlas.evidence(each[0], np.zeros(len(PLACES)))[:, 0] for each in exams])
    assert roc_auc_score(cancer, looks) == pytest.approx(0.5, abs=0.15)
    for side in PLACES[:, 1] < 7, PLACES[:, 1] > 12:
        rows = np.tile(side, len(exams))
        assert roc_auc_score(cancer[rows], signs[rows]) > 0.95


def test_a_flat_image_gives_no_evidence():
    survey = Survey(CELLS, PLACES, np.zeros((len(PLACES), 2), np.float32), np.zeros(len(PLACES)))
    atlas, (evidence,) = fit_atlas([(survey, np.full(len(PLACES), -2.0))], seed=0)
    assert np.array_equal(evidence / atlas.evidence_sds, np.zeros((len(PLACES), 10)))


def test_the_spread_terms_agree_with_scipy():
    log_odds = np.random.default_rng(0).normal(-3, 2, MASK.size)
    average = partial(masked_mean, mask=MASK, spacing_mm=SPACING_MM)
    beside, region = average(expit(log_odds) ** 5, 1.7) ** 0.2, average(expit(log_odds), 12.0)
    expected = np.column_stack([log_odds, logit(beside), logit(region)])
    np.testing.assert_allclose(spread_terms(CELLS, log_odds), expected, atol=1e-3)


def test_features_from_elsewhere_have_no_atlas():
    assert AtlasFeatures.among(["t2.relative", "firstorder_mean"]) is None
