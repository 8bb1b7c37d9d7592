"""Image files that `scan` finds by their names, in folders as people lay them out."""

import pytest

from prostate_da import simulate
from tests.scanning.studies import scanned, touch


def files_of(exam):
    masks = {"mask": exam.mask, "lesions": exam.lesions}
    return {name: each.path.name for name, each in (exam.sequences | masks).items() if each}


@pytest.mark.parametrize("folder", ["tumor", "Lesion_masks", "manual lesions/masks"])
def test_a_folder_of_lesions_holds_no_gland_unless_it_holds_whole_exams(tmp_path, folder):
    touch(tmp_path / "a", "images/p1_t2.nii", f"{folder}/p1_mask.nii")
    touch(tmp_path / "b", f"{folder}/p1_t2.nii", f"{folder}/p1_mask.nii")
    assert files_of(scanned(tmp_path / "a")[0]["p1"])["lesions"] == "p1_mask.nii"
    touch(tmp_path / "c", f"{folder}/p1/t2.nii", f"{folder}/p1_mask.nii")
    for whole_exams in "bc":
        assert files_of(scanned(tmp_path / whole_exams)[0]["p1"])["mask"] == "p1_mask.nii"


def test_files_that_are_in_no_row_are_listed(tmp_path):
    used = "p1/t2.nii", "p1/lesion.nii"
    unused = "p1/lesion_b.nii", "p2/adc.nii", "p2/t2_spc.nii", "predictions/p1/lesion.nii"
    touch(tmp_path, *used, *unused, "p1/notes.txt")
    exams, warnings = scanned(tmp_path)
    assert files_of(exams["p1"]) == {"t2": "t2.nii", "lesions": "lesion.nii"}
    assert "in no row (4)" in warnings and all(name in warnings for name in unused)


@pytest.mark.parametrize("name", ["t2_tra", "T2W_ax", "t2_tse_tra", "AX_T2"])
def test_the_plane_in_a_t2s_name_is_no_case(tmp_path, name):
    touch(tmp_path, f"p1/{name}.nii", "p1/AX_DWI.nii", "p1/adc_tra.nii", "p1/gland.nii")
    assert set(files_of(scanned(tmp_path)[0]["p1"])) == {"t2", "adc", "dwi", "mask"}


def test_a_series_number_does_not_join_the_files_of_two_exams(tmp_path):
    touch(tmp_path, "a/4_t2.nii", "a/7_adc.nii", "b/7_t2.nii")
    exams, warnings = scanned(tmp_path)
    assert files_of(exams["7"]) == {"t2": "7_t2.nii"}
    assert "a/7_adc.nii" in warnings


def test_simulated_exams_do_not_pass_for_real_ones(tmp_path):
    simulate(tmp_path, exams=(1, 1)).unlink()
    touch(tmp_path, "p1/t2.nii")
    exams = scanned(tmp_path)[0]
    assert [case for case, exam in exams.items() if not exam.simulated] == ["p1"]
    assert len(exams) == 3


def test_two_t2_files_of_one_exam_make_one_row(tmp_path):
    touch(tmp_path, "p1/t2.nii", "p1/T2_tse_tra.nii")
    exams, warnings = scanned(tmp_path)
    assert [files_of(exam) for exam in exams.values()] == [{"t2": "t2.nii"}]
    assert "T2_tse_tra.nii" in warnings


@pytest.mark.parametrize(
    "names",
    [
        ["sub-1_ses-1_T2w.nii", "sub-1_ses-2_T2w.nii", "sub-2_ses-1_T2w.nii"],
        ["p1_tp1_t2.nii", "p1_visit2_t2.nii", "p2_tp1_t2.nii"],
        ["DOE/baseline/t2.nii", "DOE/follow-up/t2.nii", "ROE/baseline/t2.nii"],
    ],
)
def test_the_visits_of_one_patient_share_a_patient_who_is_not_named(tmp_path, names):
    touch(tmp_path, *names)
    patients = {exam.sequences["t2"].path: exam.patient for exam in scanned(tmp_path)[0].values()}
    first, again, other = (patients[tmp_path / name] for name in names)
    assert first == again != other
    assert "DOE" not in first


@pytest.mark.parametrize(
    ("folders", "are_warned_of"),
    [
        (("a/20190131", "a/2020-03-03"), True),
        (("p1_20190131", "p1_20200303_093000"), True),
        (("p1_20190131", "p2_20190131"), False),
        (("20190131", "20190201"), False),
    ],
)
def test_dates_may_be_of_one_patient_or_of_several(tmp_path, folders, are_warned_of):
    touch(tmp_path, *(f"{folder}/t2.nii" for folder in folders))
    exams, warnings = scanned(tmp_path)
    assert all(exam.patient == case for case, exam in exams.items())
    assert ("only by a date" in warnings) == are_warned_of
