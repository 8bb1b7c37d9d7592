import csv
import json

import nibabel as nib
import numpy as np
import pytest
import SimpleITK as sitk
from hypothesis import given
from hypothesis import strategies as st

from prostate_da import InputError, simulate
from prostate_da.exams.loading import load_exam
from prostate_da.manifest.reading import read_manifest
from prostate_da.simulation.cohort import EXAMS, plan_cohort
from tests.simulation.difficulty import cross_validated, labelled_tables, unadapted


@pytest.fixture(scope="module")
def manifest(tmp_path_factory):
    return simulate(tmp_path_factory.mktemp("cohort"))


def rows_of(manifest):
    return list(csv.DictReader(manifest.read_text().splitlines()))


def voxels(manifest, row, column):
    return np.asarray(nib.load(manifest.parent / row[column]).dataobj)


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


def test_the_manifest_lists_labelled_simulated_exams_of_two_scanners(manifest):
    read = read_manifest(manifest)
    assert [len(read.of_scanner(name)) for name in ("1.5T", "3T")] == [10, 8]
    assert all(exam.simulated and exam.labelled for exam in read.exams)
    assert sum(exam.benign for exam in read.exams) == 3
    assert not read.findings


def test_exams_load_with_their_times_and_b_value_and_no_finding(manifest):
    record = read_manifest(manifest).exams[-1]
    exam = load_exam(record, ["t2", "adc", "dwi", "dce"])
    sidecar = json.loads((manifest.parent / record.case / "dce.json").read_text())
    np.testing.assert_allclose(exam.dce_times_s, sidecar["FrameTimesStart"])
    assert exam.b_value == 1400
    assert not exam.findings


@given(st.integers(0, 2**40))
def test_every_seed_plans_the_papers_voxel_counts(seed):
    plans = plan_cohort(EXAMS["paper"], seed)
    for name, voxel_mm3, expected in (("1.5T", 3.24, 419_348), ("3T", 1.188, 987_396)):
        glands, shares = np.array(
            [
                (plan.patient.gland_mm3, plan.patient.cancer_share)
                for plan in plans
                if plan.scanner.name == name
            ]
        ).T
        assert glands.sum() / voxel_mm3 == pytest.approx(expected)
        assert 0.133 < np.average(shares, weights=glands) < 0.137


@given(st.integers(0, 2**40))
def test_every_seed_plans_a_clinic_with_the_figures_of_pi_cai(seed):
    patients = [plan.patient for plan in plan_cohort((150, 150), seed, "clinic")]
    glands_ml = np.array([patient.gland_mm3 for patient in patients]) / 1000
    cancers_ml = glands_ml * [patient.cancer_share for patient in patients]
    percentiles = [10, 50, 90]
    assert np.mean(cancers_ml > 0) == pytest.approx(0.28)
    assert np.percentile(glands_ml, percentiles) == pytest.approx([30, 57, 112], rel=0.02)
    lesions_ml = np.percentile(cancers_ml[cancers_ml > 0], percentiles)
    assert lesions_ml == pytest.approx([0.24, 1.07, 7.6], rel=0.1)
    assert 0.009 < cancers_ml.sum() / glands_ml.sum() < 0.016


def test_written_masks_have_the_planned_sizes(manifest):
    for plan, row in zip(plan_cohort(EXAMS["demo"], 0), rows_of(manifest), strict=True):
        mask = voxels(manifest, row, "mask")
        voxel_mm3 = np.prod(nib.load(manifest.parent / row["mask"]).header.get_zooms())
        assert mask.sum() * voxel_mm3 == pytest.approx(plan.patient.gland_mm3, rel=0.02)
        cancer = 0 if row["lesions"] == "none" else voxels(manifest, row, "lesions").sum()
        assert cancer / mask.sum() == pytest.approx(plan.patient.cancer_share, abs=0.01)


def test_zones_fill_the_gland_and_lesions_lie_in_it(manifest):
    for row in rows_of(manifest):
        mask, zones = voxels(manifest, row, "mask") > 0, voxels(manifest, row, "zones")
        np.testing.assert_array_equal(zones > 0, mask)
        assert set(np.unique(zones)) == {0, 1, 2}
        assert not mask[:, :, [0, -1]].any()
        assert row["lesions"] == "none" or not voxels(manifest, row, "lesions")[~mask].any()


def test_the_peripheral_zone_is_posterior_in_patient_coordinates(manifest):
    for row in rows_of(manifest):
        shapes = sitk.LabelShapeStatisticsImageFilter()
        shapes.Execute(sitk.ReadImage(manifest.parent / row["zones"]))
        assert shapes.GetCentroid(1)[1] > shapes.GetCentroid(2)[1] + 3


def test_cancer_restricts_diffusion_where_its_mask_says(manifest):
    ratios = []
    for row in rows_of(manifest):
        if row["lesions"] != "none":
            adc = sitk.ReadImage(manifest.parent / row["adc"])
            lesions = sitk.ReadImage(manifest.parent / row["lesions"])
            adc = sitk.GetArrayFromImage(sitk.Resample(adc, lesions)).T
            cancer, gland = (voxels(manifest, row, name) > 0 for name in ("lesions", "mask"))
            ratios.append(np.median(adc[cancer]) / np.median(adc[gland & ~cancer]))
    assert 0.65 < np.median(ratios) < 0.88


def test_a_linear_model_finds_it_hard_and_drops_on_the_other_scanner(manifest):
    read = read_manifest(manifest)
    source, target = (labelled_tables(read.of_scanner(name)) for name in ("1.5T", "3T"))
    pooled, _ = cross_validated(target)
    # Wider than the band of a paper-size cohort, because eight patients train it.
    assert 0.75 < pooled < 0.94
    assert unadapted(source, target)[0] < pooled - 0.03


def test_the_seed_alone_decides_the_bytes(tmp_path):
    simulate(tmp_path / "first", seed=1, exams=(2, 1))
    simulate(tmp_path / "second", seed=2, exams=(2, 1))
    assert contents(tmp_path / "first") != contents(tmp_path / "second")
    simulate(tmp_path / "second", seed=1, exams=(2, 1))
    assert contents(tmp_path / "first") == contents(tmp_path / "second")


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: "",
        lambda text: "case,scanner,t2\n007,3T,t2.nii.gz\n",
        lambda text: text + "mine,mine,3T,a,b,c,d,e,f,none,yes\n",
        lambda text: text.replace("sim30-001/mask", "my-masks/mask"),
    ],
)
def test_a_foreign_or_edited_manifest_is_left_alone(manifest, tmp_path, edit):
    (tmp_path / "manifest.csv").write_text(edit(manifest.read_text()))
    before = contents(tmp_path)
    with pytest.raises(InputError, match=r"already holds manifest\.csv"):
        simulate(tmp_path, exams=(1, 1))
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("arguments", "message"),
    [({"size": "huge"}, "demo or paper"), ({"seed": -1}, "seed"), ({"exams": (3, 0)}, "from 1")],
)
def test_bad_arguments_are_named(tmp_path, arguments, message):
    with pytest.raises(InputError, match=message):
        simulate(tmp_path, **arguments)
