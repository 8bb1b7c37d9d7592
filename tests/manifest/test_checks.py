from dataclasses import replace
from pathlib import Path

import nibabel as nib
import numpy as np
import pytest

from prostate_da.imaging.source import Source
from prostate_da.manifest.checks import (
    differing_b_values,
    quick_findings,
    shared_patients,
    study_sequences,
)
from prostate_da.manifest.records import ExamRecord


def record(case, *sequences, folder=Path("absent")):
    sources = {name: Source(folder / f"{case}_{name}.nii") for name in ("t2", *sequences)}
    return ExamRecord(case, "3T", case, sources, Source(folder / f"{case}_gland.nii"))


@pytest.fixture
def exams(tmp_path):
    for case in "abc":
        for name in ("t2", "adc", "gland"):
            (tmp_path / f"{case}_{name}.nii").touch()
    return [record(case, "adc", folder=tmp_path) for case in "abc"]


def test_a_sound_manifest_has_no_finding(exams):
    assert quick_findings(exams) == []


def test_every_fault_is_found_in_one_pass(exams, tmp_path):
    exams[0] = replace(exams[0], mask=None, sequences={})
    exams[1] = replace(exams[1], lesions=Source(tmp_path / "C:/data/lesions.nii"))
    exams[2] = replace(exams[2], mask=Source(tmp_path / "C_Gland.nii.gz"))
    findings = quick_findings(exams)
    assert [(f.severity, f.case) for f in findings] == [("error", case) for case in "abc"]
    assert "no t2" in findings[0].message
    assert "Windows drive" in findings[1].message
    assert "another ending" in findings[2].remedy


def test_cells_that_changed_rows_are_a_warning_if_files_are_named_after_cases(exams):
    exams[:2] = replace(exams[0], mask=exams[1].mask), replace(exams[1], mask=exams[0].mask)
    assert [(f.case, f.message) for f in quick_findings(exams)] == [
        ("a", "the mask file is named after another exam, b"),
        ("b", "the mask file is named after another exam, a"),
    ]
    renamed = [replace(exam, case=case) for exam, case in zip(exams, "cde", strict=True)]
    assert quick_findings(renamed) == []


def test_two_sites_may_number_their_files_alike(exams, tmp_path):
    for name in "t2", "gland":
        (tmp_path / f"other_a_{name}.nii").touch()
    assert quick_findings([*exams, replace(record("other_a", folder=tmp_path), case="d")]) == []


def test_a_cell_copied_down_or_across_is_a_warning(exams):
    exams[0] = replace(exams[0], lesions=exams[0].mask)
    exams[2] = replace(exams[2], mask=exams[1].mask)
    assert [(f.severity, f.message) for f in quick_findings(exams)] == [
        ("warning", "mask and lesions name the same file"),
        ("warning", "several exams name this file: b, c"),
    ]


def test_a_study_has_the_sequences_of_all_its_exams():
    records = [record("a", "image_b", "dce", "image_a", "adc"), record("b", "image_a", "adc")]
    sequences, findings = study_sequences(records, None)
    assert sequences == ["t2", "adc", "image_a"]
    assert [f.message for f in findings] == [
        f"{name} is left out of the study, as it is missing in 1 of 2 exams: b"
        for name in ("dce", "image_b")
    ]


def test_a_wanted_sequence_that_an_exam_lacks_is_an_error():
    records = [record("a", "adc", "dce"), record("b", "adc")]
    assert study_sequences(records, ["adc", "t2"]) == (["t2", "adc"], [])
    _, (lacking, unknown) = study_sequences(records, ["dce", "flair"])
    assert (lacking.severity, unknown.severity) == ("error", "error")
    assert lacking.message.endswith("exams: b")


@pytest.mark.parametrize(("b_values", "expected"), [([0, 800], ["adc", "dwi"]), ([800], ["dwi"])])
def test_several_b_values_stand_in_for_adc(tmp_path, b_values, expected):
    image = nib.Nifti1Image(np.ones((4, 4, 2, len(b_values)), np.float32), np.eye(4))
    nib.save(image, tmp_path / "a_dwi.nii")
    (tmp_path / "a_dwi.bval").write_text(" ".join(map(str, b_values)))
    assert study_sequences([record("a", "dwi", folder=tmp_path)], None) == (["t2", *expected], [])


def test_a_patient_on_both_sides_is_a_warning_and_an_exam_an_error():
    first, other = record("a"), record("b")
    assert shared_patients([first], [other]) == []
    (patient,) = shared_patients([first], [replace(other, patient="a")])
    assert (patient.severity, "flatters the AUC" in patient.message) == ("warning", True)
    assert [finding.severity for finding in shared_patients([first], [first])] == ["error"]


def test_each_b_value_is_told_with_the_cases_of_each_scanner():
    (finding,) = differing_b_values([("a", "X", 800), ("b", "Y", 800), ("c", "Y", 1400)])
    assert finding.message.endswith("b = 800 on X (a) and Y (b); b = 1400 on Y (c)")
