import subprocess
import sys

import numpy as np
import pytest
from scipy import ndimage
from scipy.special import expit

from prostate_da.evaluation.candidates import find_candidates, write_candidate_table
from prostate_da.evaluation.detection import detection_figures
from prostate_da.evaluation.exam_results import measure_exam
from prostate_da.evaluation.intervals import draw_patients
from prostate_da.evaluation.lesions import Detections, match_lesions
from prostate_da.evaluation.metrics import measure_cohort
from prostate_da.exams.exam import Anatomy
from prostate_da.exams.outlines import Outlines
from prostate_da.imaging.volume import Grid

GRID = Grid(
    (8, 40, 40), np.array([[0, 0, 0.5, 10], [0, 1, 0, -5], [3, 0, 0, 100], [0, 0, 0, 1]], float)
)


def hill(centre, peak):
    offsets = (np.indices(GRID.shape).T - centre) / [1, 3, 3]
    return (peak * np.exp(-0.5 * np.sum(offsets**2, axis=-1).T)).astype(np.float32)


def random_exam(rng, benign):
    fields = ndimage.gaussian_filter(rng.normal(size=(2, *GRID.shape)), (0, 1, 2, 2), mode="wrap")
    tissue, noise = fields / fields.std()
    lesions = (tissue > 2.4) & (not benign)
    return expit(2 * tissue + 1.5 * noise - 8 - benign).astype(np.float32), lesions


def test_candidate_has_its_position_volume_zone_and_score(tmp_path):
    probability = np.zeros(GRID.shape, np.float32)
    probability[2:4, 10:15, 20:27] = 0.1
    probability[2, 11, 21] = 0.125
    zones = np.where(np.indices(GRID.shape)[1] >= 12, 1, 2)
    detections, found = find_candidates(probability, GRID, zones)
    np.testing.assert_array_equal(detections, (probability > 0) * np.float32(0.125))
    write_candidate_table(tmp_path / "table.csv", {"=a": found, "none": []})
    header, row = (tmp_path / "table.csv").read_text().splitlines()
    assert header.startswith("case,candidate,score,x_mm,y_mm,z_mm,volume_mm3,zone,")
    assert row.startswith("'=a,1,0.125,21.5,7.0,107.5,105.0,1,")


def test_faint_hill_is_found_beside_a_high_one_and_flanks_are_not():
    detections, found = find_candidates(hill((2, 10, 10), 0.9) + hill((5, 30, 30), 0.05), GRID)
    assert [candidate.score for candidate in found] == pytest.approx([0.9, 0.05])
    assert found[0].volume_mm3 == found[1].volume_mm3
    assert detections.dtype == np.float32


def test_lone_voxel_is_no_candidate_and_hides_none():
    probability = hill((4, 20, 20), 0.2)
    probability[4, 21, 21] = probability[0, 0, 0] = 0.9
    (candidate,) = find_candidates(probability, GRID)[1]
    assert candidate.score == pytest.approx(0.2)


@pytest.mark.parametrize("level", [0, 0.005])
def test_map_with_no_suspicion_has_no_candidates(level):
    detections, found = find_candidates(np.full(GRID.shape, level, np.float32), GRID)
    assert found == []
    assert not detections.any()


def test_candidates_load_no_heavy_library():
    code = "import sys, prostate_da.evaluation.candidates; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"scipy.optimize", "scipy.stats", "numba", "pandas", "sklearn"} & set(loaded)


def test_second_candidate_on_one_lesion_is_neither_hit_nor_false_alarm():
    lesions, detections = np.zeros(GRID.shape, bool), np.zeros(GRID.shape)
    lesions[2, 0, :20] = True
    detections[2, 0, :4], detections[2, 0, 10:20], detections[6, 0, 0] = 0.9, 0.5, 0.2
    matched = match_lesions(detections, Outlines.of(lesions))
    assert matched == Detections(of_lesions=(0.5,), false_alarms=(0.2,), highest=0.9)


def test_froc_average_precision_and_auroc_agree_with_picai_eval(tmp_path):
    picai_eval = pytest.importorskip("picai_eval")
    rng = np.random.default_rng(0)
    exams = [random_exam(rng, benign=number % 3 == 0) for number in range(24)]
    mask = np.ones(GRID.shape, bool)
    anatomy = Anatomy(GRID, GRID, np.zeros(GRID.shape), mask)
    results = [
        measure_exam(
            f"{n}", f"{n}", anatomy, {"a": p[mask]}, Outlines.of(y), threshold=0.5, scratch=tmp_path
        )
        for n, (p, y) in enumerate(exams)
    ]
    cohort = measure_cohort(results, str)
    theirs = picai_eval.evaluate(
        [find_candidates(probability, GRID)[0] for probability, _ in exams],
        [lesions for _, lesions in exams],
        num_parallel_calls=1,
    )

    ours = cohort.metrics["lesions"]
    assert 10 < ours["lesions_found"] < ours["lesions"] == theirs.num_lesions
    assert ours["false_positives"] > 10
    assert ours["average_precision"] == pytest.approx(theirs.AP, abs=1e-9)
    assert ours["patient_auroc"] == pytest.approx(theirs.auroc, abs=1e-9)
    # Their curve ends with one more point, at infinity.
    np.testing.assert_allclose(cohort.froc["sensitivity"], theirs.lesion_TPR[:-1], atol=1e-6)
    false_positives = cohort.froc["false_positives_per_exam"]
    np.testing.assert_allclose(false_positives, theirs.lesion_FPR[:-1], atol=1e-6)
    for most, share in ours["sensitivity_at_false_positives_per_exam"].items():
        assert share == pytest.approx(theirs.lesion_TPR_at_FPR(float(most)))


def test_each_bootstrap_draw_agrees_with_picai_eval_on_the_drawn_patients():
    picai_eval = pytest.importorskip("picai_eval")
    rng = np.random.default_rng(1)
    exams = [random_exam(rng, benign=number % 3 == 0) for number in range(12)]
    maps = [find_candidates(probability, GRID)[0] for probability, _ in exams]
    lesions = [truth for _, truth in exams]
    patients = [[match_lesions(m, Outlines.of(y))] for m, y in zip(maps, lesions, strict=True)]
    weights = draw_patients(12, draws=4)
    ours = detection_figures(patients, weights)
    for draw, times in enumerate(weights.astype(int)):
        drawn = (list(np.repeat(each, times, axis=0)) for each in (maps, lesions))
        theirs = picai_eval.evaluate(*drawn, num_parallel_calls=1)
        expected = {"average_precision": theirs.AP, "patient_auroc": theirs.auroc}
        expected["picai_score"] = theirs.score
        expected |= {
            f"sensitivity_at_{n:g}": theirs.lesion_TPR_at_FPR(n) for n in (0.25, 0.5, 1, 2)
        }
        assert {name: values[draw] for name, values in ours.items()} == pytest.approx(expected)
