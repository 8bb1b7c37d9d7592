"""Every pooled figure against scikit-learn, with each voxel's volume as its sample weight."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn import metrics as reference

from prostate_da.evaluation.metrics import measure_cohort
from prostate_da.evaluation.trial import Trial
from prostate_da.imaging.volume import Grid
from tests.report.builders import GRID, THRESHOLD, cohort


def with_pixels(exam, pixel_mm):
    grid = Grid(GRID.shape, GRID.affine * [1, pixel_mm, pixel_mm, 1])
    return replace(exam, anatomy=replace(exam.anatomy, grid=grid, t2_grid=grid))


PIXELS_MM = [0.28, 2.7, 0.5, 1.5, 0.3, 0.28, 2.7, 0.6]
EXAMS = list(map(with_pixels, cohort()[:8], PIXELS_MM, strict=True))


def voxels(exams=EXAMS, scores="probability", zone=None):
    """The truth, the scores and the volumes."""
    columns = []
    for exam in exams:
        mask = exam.anatomy.mask if zone is None else exam.anatomy.zones == zone
        sizes = np.full(mask.sum(), np.prod(exam.anatomy.grid.spacing_mm))
        columns.append([exam.lesions[mask], getattr(exam, scores)[mask], sizes])
    return [np.concatenate(column) for column in zip(*columns, strict=True)]


def weighted(metric, truth, scores, sizes):
    return pytest.approx(metric(truth, scores, sample_weight=sizes), abs=1e-8)


@pytest.fixture(scope="module")
def measured(tmp_path_factory):
    scratch = tmp_path_factory.mktemp("scratch")
    return measure_cohort([exam.reported(scratch).result for exam in EXAMS], str)


def test_auc_and_average_precision(measured):
    for method, name in zip(measured.metrics["methods"], ("probability", "weaker"), strict=True):
        truth, scores, _ = columns = voxels(scores=name)
        assert method["auc_pooled"]["value"] == weighted(reference.roc_auc_score, *columns)
        assert method["average_precision"] == weighted(reference.average_precision_score, *columns)
        assert method["auc_pooled"]["value"] != weighted(
            reference.roc_auc_score, truth, scores, None
        )


def test_a_patients_two_exams_and_each_zone(measured):
    twice = weighted(reference.roc_auc_score, *voxels(EXAMS[5:7]))
    assert measured.patients["twice"]["auc"] == twice
    found = [zone["auc_pooled"]["value"] for zone in measured.metrics["zones"]]
    assert found == [weighted(reference.roc_auc_score, *voxels(zone=zone)) for zone in (1, 2)]


def test_rates_at_the_threshold(measured):
    truth, scores, sizes = voxels()
    called = scores >= THRESHOLD
    assert {name: rate["value"] for name, rate in measured.metrics["at_threshold"].items()} == {
        "sensitivity": weighted(reference.recall_score, truth, called, sizes),
        "specificity": weighted(reference.recall_score, ~truth, ~called, sizes),
        "dice": weighted(reference.f1_score, truth, called, sizes),
    }


def test_curves(measured):
    truth, scores, sizes = voxels()
    curve = measured.curve_of_method["ours"]
    rates = reference.roc_curve(truth, scores, sample_weight=sizes, drop_intermediate=False)
    rows = np.isin(rates[2], curve["threshold"])
    np.testing.assert_allclose(curve["false_positive_rate"], rates[0][rows], atol=1e-9)
    np.testing.assert_allclose(curve["sensitivity"], rates[1][rows], atol=1e-9)
    assert rows[-1]
    precision = reference.precision_recall_curve(truth, scores, sample_weight=sizes)[0]
    np.testing.assert_allclose(curve["precision"], precision[::-1][rows], atol=1e-9)


def test_calibration(measured):
    truth, scores, sizes = voxels()
    found = measured.metrics["calibration"]
    assert found["brier"] == weighted(reference.brier_score_loss, truth, scores, sizes)
    assert found["mean_probability"] == pytest.approx(np.average(scores, weights=sizes))
    assert found["cancer_rate"] == pytest.approx(np.average(truth, weights=sizes))
    curve, in_bin = measured.calibration, (scores >= 0.05) & (scores.astype(float) < 0.1)
    (row,) = np.flatnonzero(curve["bin_start"] == 0.05)
    for column, values in (("cancer_rate", truth), ("mean_probability", scores)):
        assert curve[column][row] == pytest.approx(np.average(values, weights=sizes * in_bin))


def test_a_trial_has_the_reports_figures(measured):
    patients = {e.patient: voxels([o for o in EXAMS if o.patient == e.patient]) for e in EXAMS}
    truth, scores, sizes = ({p: own[n] for p, own in patients.items()} for n in range(3))
    trial, metrics = Trial(scores, truth, sizes), measured.metrics
    expected = {name: metrics[f"voxel_{name}"] for name in ("auc_pooled", "auc_per_patient")}
    expected |= {n: metrics["calibration"][n] for n in ("mean_probability", "cancer_rate", "brier")}
    assert trial.figures() == pytest.approx(expected)
    assert trial.patient_aucs()["twice"] == pytest.approx(measured.patients["twice"]["auc"])


def test_perfect_maps_score_exactly_one(tmp_path):
    exams = [replace(exam, probability=exam.lesions.astype(np.float32)) for exam in EXAMS]
    metrics = measure_cohort([exam.reported(tmp_path).result for exam in exams], str).metrics
    assert metrics["voxel_auc_pooled"] == metrics["voxel_auc_per_patient"] == 1
    assert metrics["methods"][0]["auc_pooled"]["interval"] is None
