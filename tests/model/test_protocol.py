"""Changes made to real exams are found with no labels, and sound exams are left alone."""

from dataclasses import replace

import numpy as np
import pytest

from pipelines import protocol_changes as changes
from prostate_da import InputError
from prostate_da.exams.loading import load_exam
from prostate_da.features.corrections import Correction, corrected
from prostate_da.features.profile import image_profile
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.manifest.reading import read_manifest
from prostate_da.model.drift import drift_of, usual_profile
from prostate_da.model.intensities import Intensities
from prostate_da.model.prior_inputs import inversion_findings
from prostate_da.model.protocol import find_corrections, source_corrections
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


def is_inverted(images):
    return bool(inversion_findings(image_profile(images.resampled, images.plane.mask), 30_000))


def test_sound_exams_need_no_correction_together_or_alone(exams, source):
    target = [Intensities.of(working(exam)) for exam in exams[1::2]]
    assert [find_corrections(source, part) for part in (target, *zip(target))] == [()] * 5


def test_a_shaded_target_is_flattened_though_part_of_the_source_is_shaded(source):
    def tilted(exam, slope):
        gain = np.exp(slope * exam.shading_terms[0])
        return replace(exam, values=exam.values | {"t2": exam.values["t2"] * gain})

    mixed = [*source[:3], *(tilted(exam, 0.6) for exam in source[3:])]
    found = find_corrections(mixed, [tilted(exam, 0.35) for exam in source[1:4]])
    assert [(each.sequence, each.kind) for each in found] == [("t2", "shading")]


def test_one_shaded_exam_among_sound_ones_drifts(exams):
    every = [working(exams[1], changes.shaded, ["t2", "dwi"]), *map(working, exams[1:5])]
    shaded, *sound = (image_profile(each.resampled, each.plane.mask) for each in every)
    drift = drift_of(shaded, usual_profile(sound))
    assert drift.flagged
    assert drift.reason.startswith("t2 shading")


def test_a_shaded_source_is_flattened_and_a_sound_one_left_alone(exams, source):
    assert source_corrections(source) == ()
    shaded = [Intensities.of(working(exam, changes.shaded, ["t2", "dwi"])) for exam in exams[::2]]
    found = source_corrections(shaded)
    assert [(each.sequence, each.kind) for each in found] == [("t2", "shading"), ("dwi", "shading")]
    before, after = (
        np.corrcoef(exam.values["t2"], source[-1].values["t2"])[0, 1]
        for exam in (shaded[-1], shaded[-1].corrected(found))
    )
    assert 1 - after < (1 - before) / 2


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


def test_an_inverted_high_b_is_found_between_any_two_exams(exams):
    upright = [Intensities.of(working(exam)) for exam in exams]
    for index, exam in enumerate(exams):
        inverted = working(exam, changes.inverted, ["dwi"])
        found = find_corrections([upright[index - 1]], [Intensities.of(inverted)])
        assert Correction("dwi", "linear", (-1.0, 0.0)) in found
        assert is_inverted(inverted)


def test_no_b_value_passes_for_an_inversion(exams, source):
    def at_b(change):
        return lambda each: each.image * np.exp(-change * 1e-6 * each.images["adc"].clip(0, 3000))

    for change in -1000, 0, 2000:
        target = [working(exam, at_b(change), ["dwi"]) for exam in exams[1::2]]
        found = find_corrections(source, [Intensities.of(each) for each in target])
        assert not any(each.inverts for each in found)
        assert not any(is_inverted(each) for each in target)


def test_an_inverted_adc_shows_in_each_exam(exams):
    for exam in exams:
        assert not is_inverted(working(exam))
        assert is_inverted(working(exam, changes.inverted, ["adc"]))
        assert is_inverted(working(exam, changes.exponential, ["adc"]))


def test_an_inverted_t2_is_no_fault_in_a_model_that_does_not_read_it(exams):
    images = working(exams[0], changes.inverted, ["t2"])
    exam = image_profile(images.resampled, images.plane.mask), 30_000
    assert inversion_findings(*exam, FeaturePlan(("t2", "adc"), FeatureRecipe(), ()))
    assert not inversion_findings(*exam, FeaturePlan(("adc", "dwi"), FeatureRecipe(), ()))


def test_swapped_columns_do_not_pass_for_an_inverted_adc(exams, source):
    def other(each):
        return each.images[{"adc": "dwi", "dwi": "adc"}[each.name]]

    target = [Intensities.of(working(exam, other, ["adc", "dwi"])) for exam in exams[1::2]]
    with pytest.raises(InputError, match="seem to be swapped"):
        find_corrections(source, target)


def test_a_masked_high_b_that_rises_with_adc_is_refused_not_negated(exams, source):
    def masked_low_b(each):
        return each.image * np.exp(each.images["adc"] / 1000) * each.anatomy.mask

    target = [Intensities.of(working(exam, masked_low_b, ["dwi"])) for exam in exams[1::2]]
    with pytest.raises(InputError, match="inverted or of a low b-value"):
        find_corrections(source, target)


def test_an_adc_in_other_units_gets_the_sources_level(exams, source):
    target = [working(exam, lambda each: each.image / 10, ["adc"]) for exam in exams[1::2]]
    (found,) = find_corrections(source, [Intensities.of(each) for each in target])
    assert found.parameters == pytest.approx((10, 0), rel=0.2)
