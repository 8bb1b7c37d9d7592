from dataclasses import replace

import numpy as np
import pytest

from prostate_da.exams.loading import load_exam
from prostate_da.exams.preparing import from_images
from prostate_da.features.recipe import FeatureRecipe
from prostate_da.manifest.reading import read_manifest


@pytest.fixture(scope="module", params=["PI-CAI-10021", "ProstateX-0002"])
def exam(request, real_data):
    records = read_manifest(real_data / "prostate-cohort/manifest.csv").exams
    return load_exam(next(r for r in records if r.case == request.param), ["t2", "adc", "dwi"])


def left_of_centre(mask):
    return np.arange(mask.shape[2]) > np.nonzero(mask)[2].mean()


def prepared(exam, register=True, **images):
    return from_images(replace(exam, images=exam.images | images), FeatureRecipe(register=register))


def left_over_right(exam):
    mask, dwi = exam.plane.mask, exam.working_images().resampled["dwi"]
    is_left = left_of_centre(mask)
    return dwi[mask & is_left].mean() / dwi[mask & ~is_left].mean()


def fade_warnings(exam):
    return [each.message for each in exam.findings if "other side" in each.message]


@pytest.mark.parametrize("side", ["left", "right"])
def test_a_faded_side_is_named_and_evened_out(exam, side):
    faded = left_of_centre(exam.anatomy.mask) == (side == "left")
    dwi = exam.images["dwi"] * np.where(faded, 0.4, 1)
    evened, as_given = prepared(exam, dwi=dwi), prepared(exam, register=False, dwi=dwi)
    assert f"on the patient's {side}" in fade_warnings(evened)[0]
    sound = left_over_right(prepared(exam))
    assert abs(np.log(left_over_right(evened) / sound)) < 0.3
    assert abs(np.log(left_over_right(as_given) / sound)) > 0.8


@pytest.mark.parametrize("stored", [lambda adc: adc, lambda adc: 4000 - adc], ids=["", "inverted"])
def test_a_cancer_that_fills_one_side_is_no_fade(exam, stored):
    cancer = exam.anatomy.mask & left_of_centre(exam.anatomy.mask)
    adc = stored(exam.images["adc"] * np.where(cancer, 0.55, 1))
    ill = prepared(exam, adc=adc, dwi=exam.images["dwi"] * np.where(cancer, 2.5, 1))
    assert fade_warnings(ill) == []
    assert left_over_right(ill) == pytest.approx(2.5 * left_over_right(prepared(exam)), rel=0.1)
