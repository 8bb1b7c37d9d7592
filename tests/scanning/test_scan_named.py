"""Image files that `scan` finds by their names, in folders as people lay them out."""

import pytest

from tests.scanning.studies import scanned, touch


def files_of(exam):
    masks = {"mask": exam.mask, "lesions": exam.lesions}
    return {name: each.path.name for name, each in (exam.sequences | masks).items() if each}


@pytest.mark.parametrize("folder", ["lesion", "tumor", "Lesion_masks"])
def test_a_folder_of_lesions_holds_no_gland_unless_it_holds_whole_exams(tmp_path, folder):
    touch(tmp_path / "a", "images/p1_t2.nii", f"{folder}/p1_mask.nii")
    touch(tmp_path / "b", f"{folder}/p1_t2.nii", f"{folder}/p1_mask.nii")
    assert files_of(scanned(tmp_path / "a")[0]["p1"])["lesions"] == "p1_mask.nii"
    assert files_of(scanned(tmp_path / "b")[0]["p1"])["mask"] == "p1_mask.nii"


def test_files_that_are_in_no_row_are_listed(tmp_path):
    used = "p1/t2.nii", "p1/lesion.nii"
    unused = "p1/lesion_b.nii", "p2/adc.nii", "p2/t2_spc.nii", "AI_predictions/p1_lesion.nii"
    touch(tmp_path, *used, *unused, "p1/notes.txt")
    exams, warnings = scanned(tmp_path)
    assert files_of(exams["p1"]) == {"t2": "t2.nii", "lesions": "lesion.nii"}
    assert "in no row (4)" in warnings and all(name in warnings for name in unused)


@pytest.mark.parametrize("name", ["t2_tra", "T2W_ax", "t2_tse_tra", "AX_T2"])
def test_the_plane_in_a_t2s_name_is_no_case(tmp_path, name):
    touch(tmp_path, f"p1/{name}.nii", "p1/AX_DWI.nii", "p1/gland.nii")
    assert set(files_of(scanned(tmp_path)[0]["p1"])) == {"t2", "dwi", "mask"}


@pytest.mark.parametrize(
    "names",
    [
        ["sub-1_ses-1_T2w.nii", "sub-1_ses-2_T2w.nii", "sub-2_ses-1_T2w.nii"],
        ["p1_20190131_t2.nii", "p1_2020-03-03_t2.nii", "p2_20190131_t2.nii"],
        ["DOE/20190131/t2.nii", "DOE/20200303/t2.nii", "ROE/20190505/t2.nii"],
        ["DOE/baseline/t2.nii", "DOE/follow-up/t2.nii", "ROE/baseline/t2.nii"],
    ],
)
def test_the_visits_of_one_patient_share_a_patient_who_is_not_named(tmp_path, names):
    touch(tmp_path, *names)
    patients = {exam.sequences["t2"].path: exam.patient for exam in scanned(tmp_path)[0].values()}
    first, again, other = (patients[tmp_path / name] for name in names)
    assert first == again != other
    assert "DOE" not in first


@pytest.mark.parametrize("folders", [("20190131", "20190201"), ("site/10019131", "site/10019132")])
def test_numbers_that_need_be_no_visits_stay_patients(tmp_path, folders):
    touch(tmp_path, *(f"{folder}/t2.nii" for folder in folders))
    assert all(exam.patient == case for case, exam in scanned(tmp_path)[0].items())
