"""Odd and faulty cohorts, through a whole run."""

import csv
import shutil
from unittest import mock

import nibabel as nib
import numpy as np
import pytest

from prostate_da import InputError, evaluate, predict, run
from tests.workflow.cohorts import FIRST, LAST, SOURCE_CASES, TARGET_CASES, told, values


def assert_valid_maps(result):
    for path in result.maps.values():
        probability = values(path)
        assert ((probability >= 0) & (probability <= 1)).all()
        assert probability.any()


def test_a_typo_in_the_last_row_fails_before_any_file_is_read(cohort, out):
    cohort.set_cells([LAST], adc=f"{LAST}/adcc.nii.gz")
    with (
        mock.patch("prostate_da.exams.hashes.file_hash", side_effect=AssertionError),
        mock.patch("prostate_da.store.cache.prepare_exam", side_effect=AssertionError),
        pytest.raises(InputError, match=rf"{LAST}.*does not exist.*misspelt"),
    ):
        cohort.run(out)
    assert not out.exists()


def test_every_faulty_exam_is_named_at_once(cohort, baseline, out):
    cohort.path(FIRST, "adc").write_bytes(cohort.path(FIRST, "adc").read_bytes()[:900])
    cohort.save(LAST, "mask", 0 * cohort.image(LAST, "mask"))
    with pytest.raises(InputError) as caught:
        cohort.run(out)
    assert [finding.case for finding in caught.value.findings] == [FIRST, LAST]


def test_hostile_case_names_stay_text_and_inside_the_folder(cohort, tmp_path):
    names = ["../../escaped", "<script>alert(1)</script>", "=1+2"]
    for case, name in zip(TARGET_CASES, names, strict=True):
        cohort.set_cells([case], case=name, patient=name)
    out = tmp_path / "deep" / "out"
    result = cohort.run(out)

    assert set(result.maps) == set(names)
    assert all(path.is_file() and path.parent == out / "maps" for path in result.maps.values())
    assert [path.name for path in out.parent.iterdir()] == ["out"]
    assert names[1] not in (out / "report.html").read_text(encoding="utf-8")
    tables = [path.read_text(encoding="utf-8").splitlines() for path in out.rglob("*.csv")]
    cells = {cell for lines in tables for row in csv.reader(lines) for cell in row}
    assert "'=1+2" in cells
    assert "=1+2" not in cells


@pytest.mark.parametrize(
    ("lesions", "message"),
    [("none", "expected both cancer and benign"), ("", "4 of 4 source exams have no labels")],
)
def test_a_source_without_cancer_is_an_error(cohort, out, lesions, message):
    cohort.set_cells(SOURCE_CASES, lesions=lesions)
    with pytest.raises(InputError, match=message):
        cohort.run(out)


def test_a_source_of_one_exam_gives_maps_and_a_warning(cohort, out):
    cohort.keep([SOURCE_CASES[-1], FIRST])
    result = cohort.run_for_maps(out)
    assert_valid_maps(result)
    assert "too few to calibrate" in told(result)


def test_a_target_of_one_class_has_maps_and_an_undefined_auc(cohort, out):
    cohort.set_cells(TARGET_CASES, lesions="none")
    result = cohort.run(out)
    assert_valid_maps(result)
    assert result.metrics["voxel_auc_pooled"] is None
    assert "cancer" in result.metrics["methods"][0]["auc_pooled"]["reason"]
    assert "undefined" in (out / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("cases", [[FIRST], SOURCE_CASES + TARGET_CASES], ids=["one", "all"])
def test_a_constant_image_gives_finite_maps_and_a_warning(cohort, out, cases):
    for case in cases:
        cohort.save(case, "t2", np.full_like(cohort.image(case, "t2"), 7))
    result = cohort.run_for_maps(out, {"sequences": "t2, adc"})
    assert_valid_maps(result)
    assert [each for each in result.findings if each.file == str(cohort.path(FIRST, "t2"))]


def test_voxels_that_are_not_finite_never_reach_a_map(cohort, out):
    for case, column in (FIRST, "t2"), (LAST, "adc"), (SOURCE_CASES[1], "dce"):
        image = cohort.image(case, column).astype(np.float32)
        x, y, z = (size // 2 for size in image.shape[:3])
        image[x, y, z], image[x + 2, y, z] = np.nan, np.inf
        cohort.save(case, column, image)
    result = cohort.run_for_maps(out)
    assert_valid_maps(result)
    assert {FIRST, LAST, SOURCE_CASES[1]} <= {each.case for each in result.findings}


def test_a_one_voxel_island_and_a_one_voxel_mask_are_mapped(cohort, out):
    island, lone = cohort.image(FIRST, "mask"), cohort.image(LAST, "mask")
    island[2, 2, 1] = 1
    lone[:] = 0
    lone[tuple(size // 2 for size in lone.shape)] = 1
    cohort.save(FIRST, "mask", island)
    cohort.save(LAST, "mask", lone)
    result = cohort.run(out, {"sequences": "t2, adc, dwi"})
    assert_valid_maps(result)
    assert values(result.maps[FIRST])[2, 2, 1] > 0
    assert np.count_nonzero(values(result.maps[LAST])) == 1


def test_an_exam_of_a_single_slice_is_mapped(cohort, out):
    middle = cohort.image(FIRST, "mask").sum(axis=(0, 1)).argmax()
    for column in "t2", "adc", "dwi", "dce", "mask", "zones", "lesions":
        path = cohort.path(FIRST, column)
        nib.save(nib.load(path).slicer[:, :, middle : middle + 1], path)
    result = cohort.run(out)
    assert_valid_maps(result)
    assert np.array_equal(values(result.maps[FIRST]) > 0, cohort.image(FIRST, "mask") > 0)


def test_a_differing_b_value_is_told(cohort, out):
    (cohort.folder / LAST / "dwi.bval").write_text("2000\n")
    assert f"b = 2000 on 3T ({LAST})" in told(cohort.run_for_maps(out))


def test_a_patient_on_both_sides_is_told(cohort, out):
    cohort.set_cells([SOURCE_CASES[0], FIRST], patient="twice")
    assert "patients in both source and target: twice" in told(cohort.run_for_maps(out))


def test_lesion_labels_pick_what_is_cancer(cohort, baseline, out):
    for case in SOURCE_CASES[1:]:
        lesions = np.where(cohort.image(case, "lesions") > 0, 3, cohort.image(case, "mask") > 0)
        cohort.save(case, "lesions", lesions.astype(np.uint8))
    result = cohort.run_for_maps(out, {"lesion_labels": "2, 3"})
    assert np.array_equal(values(result.maps[FIRST]), values(baseline.maps[FIRST]))


def warned(result):
    return "\n".join(str(each) for each in result.findings if each.severity == "warning")


def test_a_source_exam_copied_into_the_target_is_a_warning(cohort, out):
    shutil.copytree(cohort.folder / SOURCE_CASES[1], cohort.folder / LAST, dirs_exist_ok=True)
    cohort.save(LAST, "t2", values(cohort.path(LAST, "t2")).astype(float))  # Other bytes.
    assert f"the same T2: {SOURCE_CASES[1]}, {LAST}" in warned(cohort.run_for_maps(out))


def test_zones_in_the_lesions_column_are_an_error(cohort, out):
    cohort.set_cells([LAST], lesions=f"{LAST}/zones.nii.gz")
    with pytest.raises(InputError, match="lesions cover 100% of the mask"):
        cohort.run_for_maps(out)


def test_an_exam_that_the_lesion_labels_make_benign_is_a_warning(cohort, out):
    cohort.save(LAST, "lesions", np.uint8(cohort.image(LAST, "lesions") > 0) * np.uint8(99))
    result = cohort.run_for_maps(out, {"lesion_labels": [1, 2, 3, 4, 5]})
    assert "so the exam is taken as benign" in warned(result)


def test_a_model_left_out_of_its_field_strength_is_a_warning(cohort, out):
    cohort.set_cells([LAST], scanner="3T Skyra")
    assert "those of '3T Skyra' are left out" in warned(cohort.run_for_maps(out))


def test_target_exams_that_the_auc_leaves_out_are_named(cohort, out):
    cohort.set_cells([LAST], lesions="")
    assert f"neither training nor the AUC: {LAST}" in told(cohort.run_for_maps(out))


def test_scoring_the_source_with_the_target_is_a_warning(cohort, baseline, out):
    cohort.keep([SOURCE_CASES[1], FIRST])
    predict(baseline.out / "model.pda", cohort.manifest, out)
    assert "flatter every" in told(evaluate(out, cohort.manifest, out / "source", scanner="1.5T"))
    assert not warned(evaluate(out, cohort.manifest, out / "target", scanner="3T"))
    (out / "run.json").unlink()
    assert "several scanners: 1.5T, 3T" in warned(evaluate(out, cohort.manifest, out / "all"))


def test_a_list_of_targets_is_refused_with_the_cause(cohort, out):
    with pytest.raises(InputError, match="expected one name"):
        run(cohort.manifest, source="1.5T", target=["3T"], out=out)
