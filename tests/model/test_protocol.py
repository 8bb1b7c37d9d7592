"""Changes made to real exams are found with no labels, and sound exams are left alone."""

import numpy as np
import pytest

from pipelines import protocol_changes as changes
from prostate_da.exams.loading import load_exam
from prostate_da.features.corrections import corrected
from prostate_da.manifest.reading import read_manifest
from prostate_da.model.intensities import Intensities
from prostate_da.model.protocol import find_corrections
from tests.features.working import working_images


@pytest.fixture(scope="module")
def exams(real_data):
    records = read_manifest(real_data / "prostate-cohort/manifest.csv").exams
    return [load_exam(record, ["t2", "adc", "dwi"]) for record in records]


@pytest.fixture(scope="module")
def source(exams):
    return [Intensities.of(working(exam)) for exam in exams[::2]]


def working(exam, alter=None, names=()):
    rng = np.random.default_rng(0)
    altered = {
        name: alter(changes.Acquired(name, exam.images, exam.anatomy, rng)) for name in names
    }
    return working_images(exam.images | altered, exam.anatomy.mask, exam.anatomy.grid.spacing_mm)


def test_sound_exams_need_no_correction_together_or_alone(exams, source):
    target = [Intensities.of(working(exam)) for exam in exams[1::2]]
    assert [find_corrections(source, part) for part in (target, *zip(target))] == [()] * 5


@pytest.mark.parametrize(
    ("alter", "names", "kind"),
    [
        (changes.inverted, ["dwi"], "linear"),
        (changes.inverted, ["t2"], "linear"),
        (changes.exponential, ["adc"], "logarithm"),
        (changes.higher_b, ["dwi"], "b-value"),
        (changes.shaded, ["t2", "dwi"], "shading"),
        (changes.noisy, ["adc"], "noise"),
    ],
)
def test_a_change_is_named_and_mostly_undone(exams, source, alter, names, kind):
    target = [working(exam, alter, names) for exam in exams[1::2]]
    found = find_corrections(source, [Intensities.of(each) for each in target])
    assert [(each.sequence, each.kind) for each in found] == [(name, kind) for name in names]
    mask, name, sound = target[0].plane.mask, names[-1], working(exams[1]).resampled
    mended = corrected(target[0].resampled, found, mask, target[0].plane.spacing_mm)
    before, after = (
        np.corrcoef(images[name][mask], sound[name][mask])[0, 1]
        for images in (target[0].resampled, mended)
    )
    assert 1 - after < (1 - before) / 2


def test_an_adc_in_other_units_gets_the_sources_level(exams, source):
    target = [working(exam, lambda each: each.image / 10, ["adc"]) for exam in exams[1::2]]
    (found,) = find_corrections(source, [Intensities.of(each) for each in target])
    assert found.parameters == pytest.approx((10, 0), rel=0.2)
