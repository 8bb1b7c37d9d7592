"""Which masks `scan` gives to a DICOM study."""

import shutil

import numpy as np
import pydicom
import pytest

from prostate_da.imaging.geometry import cropped
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.read import read_3d
from prostate_da.imaging.source import Source
from prostate_da.workflow.scan import scan
from tests.imaging.builders import (
    uid,
)
from tests.scanning.studies import (
    ADC,
    add_segmentation,
    add_series,
    scanned,
    touch,
)


@pytest.mark.parametrize("contours", [False, True])
def test_segments_fill_the_mask_columns(home, contours):
    labels = ["Rectum", "WholeGland", "TZ", "PZ", "Lesion 1", "Lesion 2"]
    path = add_segmentation(home, 90, labels, contours=contours)
    exam = scanned(home.parent)[0]["p1"]
    assert (exam.mask, exam.zones) == (Source(path, "WholeGland"), Source(path, "PZ+TZ"))
    assert exam.lesions == Source(path, "Lesion 1+Lesion 2")


def test_margins_and_other_structures_named_after_a_lesion_or_the_gland_are_left_out(home):
    others = ["GTV+3mm", "GTV1+5 mm", "GTVn", "DIL_PTV", "Tumor bed", "Prostate+5", "Prostate_03"]
    lesions = ["GTVnew", "Tumor GS 3+4", "Lesion (positive margin)"]
    add_segmentation(home, 90, ["Prostate", *lesions, *others], contours=True)
    exam = scanned(home.parent)[0]["p1"]
    assert exam.mask.selector == "Prostate"
    assert exam.lesions.selector == "GTVnew+3+Lesion (positive margin)"


def test_a_gland_made_of_zones_has_its_stroma(home):
    add_segmentation(home, 90, ["PZ", "TZ", "Anterior fibromuscular stroma", "CZ"])
    exam = scanned(home.parent)[0]["p1"]
    assert exam.mask.selector == "PZ+TZ+Anterior fibromuscular stroma+CZ"
    assert exam.zones.selector == "PZ+TZ"


def test_a_segmentation_in_a_study_of_its_own_is_named(home):
    path = add_segmentation(home, 90, ["Prostate"], StudyInstanceUID=uid("another"))
    assert f"{path}: this segmentation is not used" in scanned(home.parent)[1]


def test_lesions_found_by_a_program_are_not_labels(home):
    add_segmentation(home, 90, ["Prostate", "Lesion 1"], made_by="AUTOMATIC")
    exam = scanned(home.parent)[0]["p1"]
    assert (exam.mask.selector, exam.labelled) == ("Prostate", False)


def test_masks_that_are_ambiguous_or_elsewhere_are_left_blank(home):
    add_segmentation(home, 90, ["Prostate"])
    add_segmentation(home, 91, ["Prostate"])
    add_segmentation(home, 92, ["GTV"], contours=True, FrameOfReferenceUID=uid("planning CT"))
    exams, warnings = scanned(home.parent)
    assert (exams["p1"].mask, exams["p1"].lesions) == (None, None)
    assert "mask is left blank" in warnings
    assert "not in the T2's frame of reference" in warnings


@pytest.mark.parametrize(
    "name",
    ["p1/gland.nii.gz", "p1/masks/prostate.nii.gz", "masks/p1/prostate.nii", "gland/p1.nrrd"],
)
def test_a_named_mask_goes_to_its_own_exam_only(home, tmp_path, name):
    add_series(tmp_path / "p2", "t2", 1)
    touch(tmp_path, name, "lesions.nii.gz", "p1/t2.nii.gz")
    exams, _ = scanned(tmp_path)
    assert [exam.mask for exam in exams.values()] == [Source(tmp_path / name), None]
    assert not any(exam.labelled for exam in exams.values())


def test_a_segmentation_that_is_passed_over_is_flagged(home):
    add_series(home, "adc", 2, **ADC)
    on_t2 = add_segmentation(home, 90, ["Prostate", "Lesion 1"])
    on_adc = add_segmentation(home, 91, ["Lesion 2"], drawn_on=2)
    exams, warnings = scanned(home.parent)
    assert exams["p1"].lesions == Source(on_t2, "Lesion 1")
    assert f"{on_adc}: this could also be the lesions" in warnings


def test_a_folder_named_like_another_patient_keeps_its_masks(tmp_path):
    add_series(tmp_path / "1", "t2", 1, PatientID="2")
    add_series(tmp_path / "2", "t2", 1, PatientID="3")
    touch(tmp_path, "2/lesions.nii.gz")
    exams, _ = scanned(tmp_path)
    assert {case: exam.labelled for case, exam in exams.items()} == {"2": False, "3": True}


def test_a_mask_named_after_a_numbered_case_must_lie_on_that_study(tmp_path):
    for year, degrees in (2021, 10), (2022, 14), (2023, 19):
        visit = {"PatientID": "p7", "StudyDate": f"{year}0101", "degrees": (degrees, 0, 0)}
        t2 = read_3d(Source(add_series(tmp_path / f"visit{year}", "t2", 1, **visit)), [])
        write_nifti(tmp_path / f"gland/p7_{year - 2020}.nii.gz", cropped(t2, np.s_[1:5, 2:6, 1:3]))
    assert [exam.mask.path.name for exam in scanned(tmp_path)[0].values()] == [
        f"p7_{number}.nii.gz" for number in (1, 2, 3)
    ]
    shutil.rmtree(tmp_path / "visit2021")
    exams, warnings = scanned(tmp_path)
    assert [exam.mask for exam in exams.values()] == [None, None]
    assert warnings.count("not on this study's voxels") == 2


def test_contours_may_name_their_frame_in_each_structure_alone(home):
    path = add_segmentation(home, 90, ["Prostate"], contours=True)
    structures = pydicom.dcmread(path)
    frame = structures.ReferencedFrameOfReferenceSequence[0].FrameOfReferenceUID
    del structures.ReferencedFrameOfReferenceSequence
    structures.StructureSetROISequence[0].ReferencedFrameOfReferenceUID = frame
    structures.save_as(path)
    assert scanned(home.parent)[0]["p1"].mask == Source(path, "Prostate")


def test_a_name_typed_into_a_description_or_a_label_is_not_repeated(home):
    patient = {"PatientName": "Müller^Tom", "PatientBirthDate": "19520314"}
    patient |= {"SpecificCharacterSet": "ISO_IR 192"}
    add_series(home, "t2_MÜLLER_custom", 2, **patient)
    add_segmentation(home, 90, ["Prostate", "Rectum Tom 14.03.1952"], contours=True, **patient)
    told = "\n".join(each.message for each in scan(home, home / "manifest.csv").findings)
    assert "'t2_…_custom'" in told
    assert "'Rectum … …'" in told


def test_a_converted_copy_beside_a_folder_of_series_is_no_second_exam(tmp_path):
    add_series(tmp_path / "Last_First/DICOM", "t2", 1, PatientID="p1")
    touch(tmp_path, "Last_First/t2.nii.gz", "p2/t2.nii.gz")
    assert list(scanned(tmp_path)[0]) == ["p1", "p2"]
