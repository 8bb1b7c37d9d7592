"""Exams with no mask. A stand-in finds each simulated gland exactly; real ones get the network."""

from dataclasses import replace

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage

import prostate_da
from prostate_da import InputError
from prostate_da.imaging.read import read_3d
from prostate_da.imaging.source import Source
from prostate_da.manifest.reading import read_manifest
from prostate_da.manifest.writing import write_manifest
from prostate_da.segmentation import blank_masks, gland_file
from prostate_da.segmentation.weights import WEIGHTS_VARIABLE
from tests.workflow.cohorts import (
    FIRST,
    LAST,
    SMALL,
    SOURCE_CASES,
    TARGET_CASES,
    same_maps,
    told,
    values,
)


@pytest.fixture
def segmented(cohort, monkeypatch, tmp_path):
    """Blanks the target's masks. Lists each case as it is segmented."""
    t2s = {
        case: read_3d(Source(cohort.path(case, "t2")), []).data
        for case in (*SOURCE_CASES, *TARGET_CASES)
    }
    cases = []

    def find_gland(t2, network):
        for case in (case for case in t2s if np.array_equal(t2s[case], t2.data)):
            cases.append(case)
            return read_3d(Source(cohort.path(case, "mask")), [])
        raise InputError("no prostate was found")

    monkeypatch.setenv("PROSTATE_DA_CACHE", str(tmp_path / "cache"))
    monkeypatch.setattr(gland_file, "find_gland", find_gland)
    monkeypatch.setattr(gland_file, "shared_network", lambda cache: None)
    monkeypatch.setattr(blank_masks, "shared_network", lambda cache: None)
    monkeypatch.setattr(blank_masks, "read_weights", lambda cache: None)
    cohort.set_cells(TARGET_CASES, mask="")
    return cases


def map_of(out, case):
    return values(out / "maps" / f"{case}_probability.nii.gz")


@pytest.mark.parametrize("scanner", ["3T", "another"])
def test_a_mask_that_the_manifest_now_names_outlives_the_job_that_made_it(
    cohort, segmented, out, scanner
):
    cohort.run_for_maps(out)
    named, other = (out / "masks" / f"{case}_gland.nii.gz" for case in (FIRST, LAST))
    cohort.set_cells([FIRST], mask=named, scanner=scanner)
    cohort.set_cells([LAST], mask=cohort.path(LAST, "mask"))
    cohort.run_for_maps(out, overwrite=True)
    assert named.exists() and not other.exists()


def test_a_run_maps_the_gland_as_with_a_given_mask_and_searches_around_it(
    cohort, segmented, baseline, out
):
    result = cohort.run(out)
    assert sorted(path.name for path in (out / "masks").iterdir()) == [
        f"{case}_gland.nii.gz" for case in TARGET_CASES
    ]
    for case in TARGET_CASES:
        gland = cohort.image(case, "mask") != 0
        np.testing.assert_array_equal(values(out / "masks" / f"{case}_gland.nii.gz"), gland)
        found, usual = map_of(out, case), map_of(baseline.out, case)
        np.testing.assert_allclose(found[gland], usual[gland], atol=1e-4)
        spacing_mm = nib.load(cohort.path(case, "t2")).header.get_zooms()
        away_mm = ndimage.distance_transform_edt(~gland, spacing_mm)
        assert not usual[~gland].any()
        assert 2 < away_mm[found > 0].max() < 4
    assert "automatic" in told(result)

    evaluated = prostate_da.evaluate(out, cohort.manifest, out / "again", scanner="3T")
    for name in "voxel_auc_pooled", "voxel_auc_per_patient":
        assert evaluated.metrics[name] == pytest.approx(result.metrics[name])
    volumes = [
        [[each["volume_mm3"] for each in exam["candidates"]] for exam in metrics["exams"].values()]
        for metrics in (result.metrics, evaluated.metrics)
    ]
    assert volumes[0] == volumes[1]
    assert sorted(segmented) == list(TARGET_CASES)


def test_reviewed_masks_and_python_give_the_maps_of_blank_cells(
    cohort, segmented, baseline, tmp_path
):
    model = baseline.out / "model.pda"
    assert prostate_da.check(cohort.manifest, tmp_path / "sheets").errors == []
    assert (tmp_path / "sheets" / f"{FIRST}.png").is_file()
    made = prostate_da.segment(cohort.manifest, tmp_path / "masks")
    assert list(made.masks) == list(TARGET_CASES)
    for name, manifest in ("blank", cohort.manifest), ("named", made.manifest):
        prostate_da.predict(model, manifest, tmp_path / name, scanner="3T")
    assert same_maps(tmp_path / "blank", tmp_path / "named")
    assert sorted(segmented) == list(TARGET_CASES)

    loaded = prostate_da.load_model(model)
    images = {name: cohort.path(FIRST, name) for name in loaded.plan.sequences}
    in_python = loaded.predict(**images).get_fdata()
    np.testing.assert_array_equal(in_python, map_of(tmp_path / "blank", FIRST))

    sitk.WriteImage(sitk.ReadImage(made.masks[FIRST]), made.masks[FIRST])  # As an editor does.
    edited = loaded.predict(**images, mask=made.masks[FIRST]).get_fdata()
    assert not edited[cohort.image(FIRST, "mask") == 0].any()
    with pytest.raises(InputError, match="someone's edits"):
        prostate_da.segment(cohort.manifest, tmp_path / "masks")


def test_features_and_trials_take_blank_masks(cohort, segmented, out):
    cohort.set_cells(SOURCE_CASES[:1], mask="")
    trial = prostate_da.Experiment(cohort.manifest, source="1.5T", target="3T").trial(SMALL)
    assert len(trial.probability) == len(TARGET_CASES)
    cohort.keep([FIRST])
    written = prostate_da.write_features(cohort.manifest, out, config={"preset": "paper"})
    (exam,) = read_manifest(written.manifest).exams
    assert exam.mask.path == out / "masks" / f"{FIRST}_gland.nii.gz"
    assert prostate_da.check(written.manifest).errors == []


def test_an_exam_with_no_prostate_is_named_and_stops_no_other(cohort, segmented, baseline, out):
    cohort.save(LAST, "t2", cohort.image(LAST, "t2")[::-1])
    refusal = rf"case {LAST}: .*t2.nii.gz: no prostate"
    with pytest.raises(InputError, match=refusal):
        prostate_da.segment(cohort.manifest, out)
    masks = {exam.case: exam.mask for exam in read_manifest(out / "manifest.csv").exams}
    assert masks[FIRST].path.is_file()
    assert masks[LAST] is None
    with pytest.raises(InputError, match=refusal):
        prostate_da.predict(baseline.out / "model.pda", cohort.manifest, out / "new", scanner="3T")
    assert map_of(out / "new", FIRST).any()
    assert [error.case for error in prostate_da.check(cohort.manifest).errors] == [LAST]


def test_a_damaged_mask_in_the_cache_is_made_again(cohort, segmented, tmp_path):
    cohort.keep([FIRST])
    prostate_da.check(cohort.manifest)
    (kept,) = (tmp_path / "cache").glob("gland-*")
    kept.write_bytes(kept.read_bytes()[:-20])
    assert prostate_da.check(cohort.manifest).errors == []
    assert segmented == [FIRST, FIRST]


def test_missing_weights_are_told_once_and_only_where_a_mask_is_blank(cohort, monkeypatch):
    monkeypatch.setenv(WEIGHTS_VARIABLE, str(cohort.folder / "absent.onnx"))
    cohort.keep(TARGET_CASES)
    assert prostate_da.check(cohort.manifest).errors == []
    cohort.set_cells(TARGET_CASES, mask="")
    (error,) = prostate_da.check(cohort.manifest).errors
    assert "weights cannot be read" in error.message


def test_the_network_outlines_a_real_oblique_dicom_exam(real_data, tmp_path):
    exams = read_manifest(real_data / "prostate" / "manifest.csv").exams
    (exam,) = (each for each in exams if each.case == "ProstateX-0000")
    write_manifest(tmp_path / "exam.csv", [replace(exam, mask=None)])
    path = prostate_da.segment(tmp_path / "exam.csv", tmp_path / "masks").masks[exam.case]
    given = sitk.ReadImage(exam.mask.path) != 0
    found = sitk.Resample(sitk.ReadImage(path), given, interpolator=sitk.sitkNearestNeighbor)
    overlap = sitk.LabelOverlapMeasuresImageFilter()
    overlap.Execute(given, found)
    assert overlap.GetDiceCoefficient() > 0.87


def test_the_network_refuses_a_real_brain_in_which_it_marks_9_ml(real_data, tmp_path):
    exams = read_manifest(real_data / "brain-two-sites" / "manifest.csv").exams
    brain = [replace(each, mask=None) for each in exams if each.case == "DU-5854"]
    write_manifest(tmp_path / "exam.csv", brain)
    with pytest.raises(InputError, match=r"case DU-5854: .*no prostate was found"):
        prostate_da.segment(tmp_path / "exam.csv", tmp_path / "masks")
