"""Each b-value of a real diffusion series, alone in the dwi column."""

from dataclasses import replace

import pytest

from prostate_da.errors import InputError
from prostate_da.exams.checking import check_exam
from prostate_da.exams.preparing import prepare_exam
from prostate_da.features.recipe import FeaturePlan, FeatureRecipe
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.read import read_diffusion
from prostate_da.imaging.source import Source
from prostate_da.imaging.volume import Volume
from tests.exams.test_loading_real import real_record

PLAN = FeaturePlan(("t2", "adc", "dwi"), FeatureRecipe(register=False), ())


@pytest.fixture
def with_dwi(real_data, tmp_path):
    record = real_record(real_data, "ProstateX-0000", t2="4.*", adc="7.*", dwi="6.*")
    series, b_values = read_diffusion(record.sequences["dwi"], [])

    def one_image(acquired_b, recorded_b=None):
        image = series.data[..., b_values.tolist().index(acquired_b)]
        write_nifti(tmp_path / "dwi.nii", Volume(image, series.grid))
        if recorded_b is not None:
            (tmp_path / "dwi.bval").write_text(str(recorded_b))
        return replace(record, sequences=record.sequences | {"dwi": Source(tmp_path / "dwi.nii")})

    return one_image


@pytest.mark.parametrize("recorded_b", [0, 50])
def test_a_recorded_low_b_value_is_refused(with_dwi, recorded_b):
    record, findings = with_dwi(50, recorded_b), []
    with pytest.raises(InputError, match=f"ProstateX-0000.*highest b-value is {recorded_b};"):
        prepare_exam(record, PLAN)
    check_exam(record, findings)
    assert [each.severity for each in findings if "b-value" in each.message] == ["error"]


def test_a_low_b_value_that_is_not_recorded_is_warned_of(with_dwi):
    (finding,) = prepare_exam(with_dwi(50), PLAN).findings
    assert "low b-value" in finding.message


def test_a_b_value_of_0_is_warned_of_where_no_adc_can_confirm_it(with_dwi):
    (finding,) = prepare_exam(with_dwi(50, 0), replace(PLAN, sequences=("t2", "dwi"))).findings
    assert "b = 0" in finding.message


@pytest.mark.parametrize("recorded_b", [None, 0, 800])
def test_a_high_b_image_passes_even_if_marked_as_0(with_dwi, recorded_b):
    assert prepare_exam(with_dwi(800, recorded_b), PLAN).findings == []
