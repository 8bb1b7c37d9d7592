"""Which masks `scan` gives to a DICOM study."""

import pytest

from prostate_da.imaging.source import Source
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
