import csv
import json

import nibabel as nib
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from sklearn.metrics import roc_auc_score

import prostate_da
from prostate_da.imaging.read import read_volume
from prostate_da.imaging.source import Source
from prostate_da.model.loading import load_model
from tests.imaging.builders import write_dicom_series
from tests.workflow.cohorts import (
    FIRST,
    SMALL,
    SOURCE_CASES,
    TARGET_CASES,
    differing_files,
    same_maps,
    status,
    told,
    values,
    without_report,
)


def test_a_run_writes_what_the_docs_list(baseline):
    names = {path.name for path in baseline.out.iterdir()}
    assert names >= {"maps", "ranking.csv", "metrics.json", "report.html", "model.pda"}
    assert status(baseline.out) == "finished"
    assert tuple(baseline.maps) == TARGET_CASES
    with (baseline.out / "ranking.csv").open() as stream:
        rows = list(csv.DictReader(stream))
    assert [int(row["rank"]) for row in rows] == list(range(1, len(rows) + 1))
    selected = {row["feature"] for row in rows if row["selected"] == "True"}
    assert selected == set(baseline.selected_features)


def test_the_aucs_are_those_of_the_written_maps(shared_cohort, baseline):
    exams = []
    for case, path in baseline.maps.items():
        mask = shared_cohort.image(case, "mask") > 0
        exams.append((shared_cohort.image(case, "lesions")[mask] > 0, values(path)[mask]))
    pooled = roc_auc_score(*map(np.concatenate, zip(*exams, strict=True)))
    per_patient = np.mean([roc_auc_score(*exam) for exam in exams])

    metrics = json.loads((baseline.out / "metrics.json").read_text())
    assert metrics["voxel_auc_pooled"] == pytest.approx(pooled, abs=1e-4)
    assert metrics["voxel_auc_per_patient"] == pytest.approx(per_patient, abs=1e-4)
    assert per_patient > 0.7


def test_a_map_overlays_its_oblique_t2_in_nibabel(shared_cohort, baseline):
    t2, image = nib.load(shared_cohort.path(FIRST, "t2")), nib.load(baseline.maps[FIRST])
    assert nib.affines.obliquity(t2.affine).max() > 0.2
    assert len(set(t2.shape)) == 3
    assert image.get_data_dtype() == np.float32
    assert image.get_sform() == pytest.approx(t2.affine, abs=1e-4)
    assert image.get_qform() == pytest.approx(t2.affine, abs=1e-4)
    assert np.array_equal(image.get_fdata() > 0, shared_cohort.image(FIRST, "mask") > 0)
    assert image.get_fdata().max() <= 1


def test_a_map_overlays_its_oblique_t2_in_simpleitk(shared_cohort, baseline):
    mask = sitk.ReadImage(shared_cohort.path(FIRST, "mask")) > 0
    image = sitk.ReadImage(baseline.maps[FIRST])
    placed = sitk.Resample(image, mask, interpolator=sitk.sitkNearestNeighbor)
    assert np.array_equal(sitk.GetArrayFromImage(placed) > 0, sitk.GetArrayFromImage(mask))
    assert image.GetOrigin() == pytest.approx(mask.GetOrigin(), abs=1e-3)


def test_the_same_seed_gives_the_same_bytes_in_any_order_of_rows(cohort, baseline, out, tmp_path):
    cohort.write(cohort.rows()[::-1])
    cohort.run(out, cache=tmp_path / "empty-cache")
    assert differing_files(out, baseline.out) == []


def test_another_seed_gives_other_maps(cohort, baseline, out):
    cohort.run_for_maps(out, {"seed": 1})
    assert not same_maps(out, baseline.out)


def test_an_unlabelled_target_gets_the_same_maps_and_a_report(cohort, baseline, out):
    cohort.set_cells(TARGET_CASES, lesions="")
    result = cohort.run(out)
    assert same_maps(out, baseline.out)
    assert result.metrics is None
    assert not (out / "metrics.json").exists()
    page = (out / "report.html").read_text(encoding="utf-8")
    assert FIRST in page
    assert result.selected_features[0] in page
    assert '"name": "ADC"' in page  # The viewer has more than the T2.


def test_shuffled_target_labels_change_the_auc_and_no_map(cohort, baseline, out):
    for case in TARGET_CASES:
        lesions, mask = cohort.image(case, "lesions"), cohort.image(case, "mask") > 0
        lesions[mask] = np.random.default_rng(0).permutation(lesions[mask])
        cohort.save(case, "lesions", lesions)
    result = cohort.run(out)
    assert result.metrics["voxel_auc_per_patient"] == pytest.approx(0.5, abs=0.03)
    changed = differing_files(out, baseline.out)
    assert not [name for name in changed if name.startswith(("maps", "model", "ranking"))]


def test_the_comparisons_have_no_say_in_the_maps(cohort, baseline, out):
    result = cohort.run(out, {"comparisons": True})
    assert same_maps(out, baseline.out)
    assert {"no adaptation", "paper recipe"} <= {each["name"] for each in result.metrics["methods"]}


def test_a_sequence_that_one_exam_lacks_is_left_out_and_named(cohort, out):
    cohort.set_cells([FIRST], dce="", dwi="")
    result = cohort.run_for_maps(out)
    assert json.loads((out / "run.json").read_text())["sequences"] == ["t2", "adc"]
    assert f"dce is left out of the study, as it is missing in 1 of 7 exams: {FIRST}" in told(
        result
    )


def test_a_t2_and_a_mask_are_enough(cohort, out):
    cohort.set_cells(SOURCE_CASES + TARGET_CASES, adc="", dwi="", dce="", zones="")
    result = cohort.run_for_maps(out)
    assert {name.split(".")[0] for name in result.selected_features} <= {"t2", "gland"}
    assert np.array_equal(values(result.maps[FIRST]) > 0, cohort.image(FIRST, "mask") > 0)


def test_several_source_scanners_are_pooled(cohort, out):
    cohort.set_cells(SOURCE_CASES[:2], scanner="older")
    with without_report():
        result = prostate_da.run(
            cohort.manifest, source=["1.5T", "older"], target="3T", out=out, config=SMALL
        )
    assert load_model(out / "model.pda").origin.source_scanners == ["1.5T", "older"]
    mask = cohort.image(FIRST, "mask") > 0
    truth, scores = cohort.image(FIRST, "lesions")[mask] > 0, values(result.maps[FIRST])[mask]
    assert roc_auc_score(truth, scores) > 0.7


def test_evaluate_gives_a_runs_auc_where_a_sequence_covers_part_of_the_gland(cohort, out):
    adc = nib.load(cohort.path(FIRST, "adc"))
    nib.save(adc.slicer[:, :, : adc.shape[2] // 2 + 2], cohort.path(FIRST, "adc"))
    result = cohort.run(out)
    assert not values(result.maps[FIRST])[cohort.image(FIRST, "mask") > 0].all()
    again = prostate_da.evaluate(out, cohort.manifest, out / "evaluation").metrics
    for name in "voxel_auc_pooled", "voxel_auc_per_patient", "at_threshold":
        assert again[name] == result.metrics[name]


def test_dicom_exports_the_exams_whose_t2_is_dicom(cohort, out):
    t2 = read_volume(Source(cohort.path(FIRST, "t2")), [])
    slices = write_dicom_series(cohort.folder / "t2-dicom", t2)
    cohort.set_cells([FIRST], t2="t2-dicom")
    result = cohort.run_for_maps(out, dicom=True)

    assert {path.name.split("_")[0] for path in (out / "dicom").iterdir()} == {FIRST}
    exported = pydicom.dcmread(out / "dicom" / f"{FIRST}_probability.dcm")
    assert exported.StudyInstanceUID == slices[0].StudyInstanceUID
    assert np.array_equal(exported.pixel_array.T, values(result.maps[FIRST]))
    assert told(result).count("the T2 is not DICOM") == 2


def test_the_real_prostate_exams_run_with_default_settings(real_data, out):
    manifest = real_data / "prostate" / "manifest.csv"
    result = prostate_da.run(
        manifest, source="site-a", target="site-b", out=out, config={"comparisons": False}
    )
    assert set(result.maps) == {"ProstateX-0000", "ProstateX-0218"}
    assert np.count_nonzero(values(result.maps["ProstateX-0000"])) == 59_043
    assert result.metrics["labelled"]["cancer_voxels"] == 414
    assert result.metrics["voxel_auc_pooled"] > 0.79  # That of low ADC alone.
