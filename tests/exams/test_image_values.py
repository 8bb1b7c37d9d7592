"""A real exam, after the kinds of preprocessing that spoil it."""

from dataclasses import replace

import numpy as np
import pytest

from prostate_da.errors import InputError
from prostate_da.exams.loading import load_exam
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.read import read_3d
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from prostate_da.manifest.reading import read_manifest


@pytest.fixture
def exams(real_data):
    return read_manifest(real_data / "prostate-cohort/manifest.csv").exams


@pytest.fixture
def told_after(exams, tmp_path):
    record = next(each for each in exams if each.case == "ProstateX-0002")

    def load(name, change):
        volume, source = read_3d(record.sequences[name], []), Source(tmp_path / "changed.nii")
        write_nifti(source.path, Volume(change(volume.data).astype(np.float32), volume.grid))
        exam = load_exam(replace(record, sequences=record.sequences | {name: source}), [name])
        return " ".join(finding.message for finding in exam.findings)

    return load


def z_scored(image):
    return (image - image.mean()) / image.std()


def test_a_z_scored_adc_is_refused_and_a_z_scored_dwi_is_not(told_after):
    with pytest.raises(InputError, match="as after z-scoring"):
        told_after("adc", z_scored)
    assert told_after("dwi", z_scored) == ""


def test_slices_that_each_have_their_own_scale_are_told(told_after):
    told = told_after("dwi", lambda dwi: 4095.0 * dwi / dwi.max(axis=(0, 1)))
    assert "times as bright as the next" in told


@pytest.mark.parametrize(("percentile", "is_told"), [(95, True), (99.9, False)])
def test_a_clipped_dwi_is_told(told_after, percentile, is_told):
    told = told_after("dwi", lambda dwi: dwi.clip(max=np.percentile(dwi, percentile)))
    assert ("clipped" in told) == is_told


def test_sound_real_exams_get_no_warning(exams):
    findings = [finding for each in exams for finding in load_exam(each, ["adc", "dwi"]).findings]
    assert not [finding for finding in findings if "scanner made it" in finding.remedy]
