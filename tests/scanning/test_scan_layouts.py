"""Mock trees in the published layouts; none of the data sets themselves is read."""

import json

import numpy as np
import pytest

from prostate_da.errors import InputError
from prostate_da.imaging.read import read_3d
from prostate_da.manifest.records import sources_of
from tests.imaging.builders import random_volume, write_itk
from tests.scanning.studies import ADC, add_series, scanned, touch


def cells(exam, folder):
    return {c: str(s).removeprefix(f"{folder}/") for c, s in sources_of(exam).items()}


def test_picai_with_its_labels(tmp_path):
    models = {"10000_1000000": "Skyra", "10000_1000001": "Aera", "10002_1000002": "Ingenia"}
    for case, model in models.items():
        home = tmp_path / "fold0" / case[:5]
        write_itk(home / f"{case}_t2w.mha", random_volume(), fields={"0008|1090": model})
        touch(home, *(f"{case}_{ending}.mha" for ending in ("adc", "hbv", "cor", "sag")))
    gland = "picai_labels/anatomical_delineations/whole_gland/AI/Bosma22b/10000_1000000.nii.gz"
    lesions = "picai_labels/csPCa_lesion_delineations"
    resampled = f"{lesions}/human_expert/resampled/10000_1000000.nii.gz"
    later = f"{lesions}/human_expert/Pooch25/10000_1000001.nii.gz"
    touch(tmp_path, gland, resampled, resampled.replace("resampled", "original"), later)
    touch(tmp_path, f"{lesions}/AI/Bosma22a/10002_1000002.nii.gz")
    exams, warnings = scanned(tmp_path)
    first, second, third = exams.values()
    assert cells(first, tmp_path) == {
        "t2": "fold0/10000/10000_1000000_t2w.mha",
        "adc": "fold0/10000/10000_1000000_adc.mha",
        "dwi": "fold0/10000/10000_1000000_hbv.mha",
        "mask": gland,
        "lesions": resampled,
    }
    assert (second.patient, cells(second, tmp_path)["lesions"]) == ("10000", later)
    assert [exam.scanner for exam in exams.values()] == ["3T Skyra", "1.5T Aera", "Ingenia"]
    assert not third.labelled
    assert "case 10002_1000002: there is no expert's lesion mask" in warnings


def test_prostate158(tmp_path):
    names = [f"{name}.nii.gz" for name in ("t2", "adc", "dwi", "t2_anatomy_reader1")]
    touch(tmp_path / "train/020", *names, "adc_tumor_reader1.nii.gz", "adc_tumor_reader2.nii.gz")
    touch(tmp_path / "train/021", *names, "empty.nii.gz")
    exams, warnings = scanned(tmp_path)
    assert (list(exams), warnings) == (["Prostate158-020", "Prostate158-021"], "")
    found = cells(exams["Prostate158-020"], tmp_path / "train/020")
    assert found["mask"] == found["zones"] == "t2_anatomy_reader1.nii.gz"
    assert found["lesions"] == "adc_tumor_reader1.nii.gz"
    assert [exam.benign for exam in exams.values()] == [False, True]


def test_i2cvb(tmp_path):
    for maker, name, tesla in (("GE", "Patient 1", 1.5), ("Siemens", "Patient 2", 3)):
        home = tmp_path / maker / name
        (home / "GT").mkdir(parents=True)
        for number, part in enumerate(["T2W", "GT/prostate", "GT/pz", "GT/cap"]):
            add_series(home, "t2", number, MagneticFieldStrength=tesla).rename(home / part)
    add_series(home, "adc", 9, **ADC).rename(home / "ADC")
    exams, _ = scanned(tmp_path)
    assert {case: exam.scanner for case, exam in exams.items()} == {
        "Patient_1": "1.5T Phantom",
        "Patient_2": "3T Phantom",
    }
    expected = {"t2": "T2W", "adc": "ADC", "mask": "GT/prostate", "lesions": "GT/cap"}
    assert cells(exams["Patient_2"], home) == expected


CHANNELS = {"0": "T2W", "1": "ADC", "2": "T1 post"}


@pytest.mark.parametrize(
    "description",
    [
        {"channel_names": CHANNELS, "labels": {"background": 0, "PZ": 1, "TZ": 2, "tumor": 3}},
        {"channel_names": CHANNELS, "labels": {"background": 0, "gland": [1, 2, 3], "lesion": 3}},
        {"modality": CHANNELS, "labels": {"0": "background", "1": "PZ", "2": "TZ", "3": "csPCa"}},
    ],
)
def test_nnunet_raw(tmp_path, description):
    home = tmp_path / "Dataset001_A"
    touch(home, *(f"images{case}_000{n}.nii.gz" for case in ("Tr/a_1", "Ts/b") for n in range(3)))
    touch(home, "labelsTr/a_1.nii.gz")
    (home / "dataset.json").write_text(json.dumps(description))
    exams, warnings = scanned(tmp_path)
    assert cells(exams["a_1"], home) == {
        "t2": "imagesTr/a_1_0000.nii.gz",
        "adc": "imagesTr/a_1_0001.nii.gz",
        "image_t1_post": "imagesTr/a_1_0002.nii.gz",
        "mask": "labelsTr/a_1.nii.gz#1+2+3",
        "lesions": "labelsTr/a_1.nii.gz#3",
    }
    assert (exams["b"].scanner, exams["b"].labelled) == ("Dataset001_A", False)
    assert "'T1 post' is put in the column image_t1_post" in warnings


def test_picais_nnunet_data_set_calls_its_adc_ct(tmp_path):
    touch(tmp_path, *(f"imagesTr/10032_1000032_000{n}.nii.gz" for n in range(3)))
    description = {"modality": {"0": "T2W", "1": "CT", "2": "HBV"}, "labels": {"0": "background"}}
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    (exam,) = scanned(tmp_path)[0].values()
    assert exam.sequences["adc"].path.name == "10032_1000032_0001.nii.gz"
    assert exam.patient == "10032"


def test_the_decathlon_keeps_t2_and_adc_in_one_file(tmp_path):
    volume = random_volume(frames=(2,))
    write_itk(tmp_path / "imagesTr/prostate_00.nii.gz", volume)
    touch(tmp_path, "labelsTr/prostate_00.nii.gz", "imagesTr/._prostate_00.nii.gz")
    labels = {"0": "background", "1": "PZ", "2": "TZ"}
    description = {"modality": {"0": "T2", "1": "ADC"}, "labels": labels}
    (tmp_path / "dataset.json").write_text(json.dumps(description))
    (exam,) = scanned(tmp_path)[0].values()
    for channel, column in enumerate(["t2", "adc"]):
        read = read_3d(exam.sequences[column], [])
        np.testing.assert_array_equal(read.data, volume.data[..., channel])
    found = cells(exam, tmp_path / "labelsTr")
    assert (found["mask"], found["zones"]) == ("prostate_00.nii.gz#1+2", "prostate_00.nii.gz")


def test_an_exam_in_both_picai_and_prostatex_has_one_patient(tmp_path):
    touch(tmp_path, "picai/11373_1001396_t2w.mha")
    for name in ("ProstateX-0000", "ProstateX-0006"):
        add_series(tmp_path / name, "t2", 1)
    assert "list of the shared exams is missing" in scanned(tmp_path)[1]
    (tmp_path / "manifest.csv").unlink()
    mapping = {"ProstateX-0000_07-07-2011": "11373_1001396"}
    (tmp_path / "picai/ProstateX-mapping.json").write_text(json.dumps(mapping))
    exams, warnings = scanned(tmp_path)
    assert [exam.patient for exam in exams.values()] == ["11373", "11373", "ProstateX-0006"]
    assert "case ProstateX-0000: PI-CAI holds this exam too" in warnings


def test_a_damaged_nnunet_description_is_named(tmp_path):
    touch(tmp_path, "dataset.json", "imagesTr/a_0000.nii.gz")
    with pytest.raises(InputError, match=r"dataset\.json: it cannot be read"):
        scanned(tmp_path)


def test_named_files_are_grouped_by_folder_or_by_prefix(tmp_path):
    touch(tmp_path, "a/T2W.nii.gz", "a/adc.nii", "a/prostate_mask.nii.gz", "a/lesion_mask.nii.gz")
    touch(tmp_path, "all/b_t2.nii.gz", "all/bb_t2.nii.gz", "all/b_t2_mask.nii", "seg/b_gland.mha")
    sidecar = {"MagneticFieldStrength": 1.5, "ManufacturersModelName": "Achieva"}
    (tmp_path / "a/T2W.json").write_text(json.dumps(sidecar))
    exams, _ = scanned(tmp_path)
    assert cells(exams["a"], tmp_path / "a") == {
        "t2": "T2W.nii.gz",
        "adc": "adc.nii",
        "mask": "prostate_mask.nii.gz",
        "lesions": "lesion_mask.nii.gz",
    }
    assert cells(exams["b"], tmp_path) == {"t2": "all/b_t2.nii.gz", "mask": "seg/b_gland.mha"}
    assert cells(exams["bb"], tmp_path) == {"t2": "all/bb_t2.nii.gz"}
    assert [exam.scanner for exam in exams.values()] == ["1.5T Achieva", "unknown", "unknown"]


def test_exams_of_one_name_are_numbered_and_keep_their_own_files(tmp_path):
    touch(tmp_path, "x/p1/t2.nii", "x/p1/gland.nii", "y/P1/t2.nii")
    exams, warnings = scanned(tmp_path)
    assert {case: exam.mask is None for case, exam in exams.items()} == {"p1": False, "P1_2": True}
    assert "another exam is named P1" in warnings


def test_a_mask_named_after_its_image_is_not_that_image(tmp_path):
    touch(tmp_path / "a", "t2.nii", "mask_t2.nii", "seg_adc.nii", "mask_prostate.nii")
    (exam,) = scanned(tmp_path)[0].values()
    assert cells(exam, tmp_path / "a") == {"t2": "t2.nii", "mask": "mask_prostate.nii"}


def test_a_mask_in_a_folder_of_lesions_is_not_the_gland(tmp_path):
    touch(tmp_path, "images/a_t2.nii", "lesions/a_mask.nii")
    found = cells(scanned(tmp_path)[0]["a"], tmp_path)
    assert found == {"t2": "images/a_t2.nii", "lesions": "lesions/a_mask.nii"}


def test_a_second_lesion_file_is_not_overlooked(tmp_path):
    touch(tmp_path / "a", "t2.nii", "lesion.nii", "lesion2.nii")
    exams, warnings = scanned(tmp_path)
    assert not exams["a"].labelled
    assert all(f"a/{name}.nii: lesions is left blank" in warnings for name in ("lesion", "lesion2"))
