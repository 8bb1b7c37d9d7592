"""A round gland with another tissue on each side, and a map that is 0.9 all over the gland."""

from dataclasses import replace

import numpy as np
import pytest

from prostate_da.evaluation.candidate_terms import described
from prostate_da.evaluation.candidates import find_candidates
from prostate_da.exams.features import anatomy_for_maps
from prostate_da.exams.margin import AUTOMATIC_MASK, automatic_mask_findings, score_map
from prostate_da.exams.preparing import prepare_exam
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.manifest.records import ExamRecord

RADIUS_MM = 18
# ADC, signal at high b, and the tissue's direction as (superior, posterior, left).
CANCER, MUSCLE, URINE, FAT = TISSUES = (
    (700, 250, (0, 0, 1)),
    (1000, 35, (0, 0, -1)),
    (2800, 25, (0, -1, 0)),
    (100, 25, (0, 1, 0)),
)


def prepared(folder, sequences=("t2", "adc", "dwi"), slice_mm=3.0, field_mm=60, cancer=CANCER[2]):
    spacing_mm = np.array([slice_mm, 1, 1])
    shape = (round(field_mm / slice_mm) + 1, 61, 61)
    offsets_mm = (np.moveaxis(np.indices(shape), 0, -1) - np.subtract(shape, 1) / 2) * spacing_mm
    radii_mm = np.linalg.norm(offsets_mm, axis=-1)
    adc, dwi = np.full(shape, 1500.0), np.full(shape, 100.0)
    for tissue_adc, tissue_dwi, direction in (*TISSUES[1:], (*CANCER[:2], cancer)):
        region = (radii_mm > RADIUS_MM - 3) & (offsets_mm @ direction > 0.8 * radii_mm)
        adc[region], dwi[region] = tissue_adc, tissue_dwi
    noise = np.random.default_rng(0).normal(1, 0.15, shape)
    images = {"t2": 300 * noise, "adc": adc, "dwi": dwi * noise, "mask": radii_mm <= RADIUS_MM}
    grid = Grid(shape, np.diag([*spacing_mm, 1])[[2, 1, 0, 3]])
    sources = {name: Source(folder / f"{name}.nii") for name in images}
    for name, image in images.items():
        write_nifti(sources[name].path, Volume(image, grid), AUTOMATIC_MASK)
    mask = sources.pop("mask")
    plan = FeaturePlan(sequences, FeatureRecipe(register=False), ())
    exam = prepare_exam(ExamRecord("a", "3T", "a", sources, mask), plan)
    return replace(exam, anatomy=anatomy_for_maps(exam, plan))


def uniform_map(anatomy, score=0.9):
    return score_map(anatomy, np.full(anatomy.mask.sum(), score, np.float32))


def beyond(anatomy, volume, direction, mm):
    centre = np.argwhere(anatomy.mask).mean(axis=0)
    index = centre + np.multiply(direction, RADIUS_MM + mm) / anatomy.grid.spacing_mm
    return volume[tuple(index.round().astype(int))]


def test_the_map_grows_3_mm_into_cancer_and_into_nothing_else(tmp_path):
    anatomy = prepared(tmp_path).anatomy
    volume = uniform_map(anatomy)
    assert np.all(volume[anatomy.mask] == np.float32(0.9))
    assert beyond(anatomy, volume, CANCER[2], 3) == pytest.approx(0.9)
    assert beyond(anatomy, volume, CANCER[2], 4) == 0
    for *_, direction in MUSCLE, URINE, FAT:
        assert beyond(anatomy, volume, direction, 1) < 0.01


def test_the_margin_is_never_higher_than_the_gland(tmp_path):
    assert uniform_map(prepared(tmp_path).anatomy, 0.02).max() == np.float32(0.02)


@pytest.mark.parametrize("slice_mm", [1.0, 4.5])
def test_the_slices_beyond_the_base_are_searched(tmp_path, slice_mm):
    anatomy = prepared(tmp_path, slice_mm=slice_mm, field_mm=54, cancer=(1, 0, 0)).anatomy
    top = np.flatnonzero(anatomy.mask.any(axis=(1, 2)))[-1]
    scores = np.where(np.argwhere(anatomy.mask)[:, 0] == top, 0.9, 0).astype(np.float32)
    volume = score_map(anatomy, scores)
    assert beyond(anatomy, volume, (1, 0, 0), 3) > 0.5
    (candidate,) = described(find_candidates(volume, anatomy.grid), anatomy)[1]
    assert candidate.level == "base"
    assert 650 < candidate.adc < 750


def test_nothing_is_searched_without_high_b(tmp_path):
    anatomy = prepared(tmp_path, ("t2", "adc")).anatomy
    assert not uniform_map(anatomy)[~anatomy.mask].any()


@pytest.mark.parametrize(("field_mm", "is_cut"), [(60, False), (18, True)])
def test_a_gland_that_the_t2_cuts_off_is_told(tmp_path, field_mm, is_cut):
    findings = prepared(tmp_path, field_mm=field_mm).findings
    assert any("beyond the T2" in finding.message for finding in findings) == is_cut


@pytest.mark.parametrize("padding", [0, np.nan])
def test_a_gland_that_runs_into_the_t2s_padding_is_told(padding):
    mask = np.linalg.norm(np.indices((21, 21, 21)) - 10, axis=0) < 8
    t2 = np.ones(mask.shape)
    t2[:1] = padding
    assert [each.severity for each in automatic_mask_findings(mask, t2)] == ["note"]
    t2[12:], mask[13:] = padding, False
    assert "beyond the T2" in automatic_mask_findings(mask, t2)[-1].message
