"""Lesion results from files to the page, on maps drawn so that the right answer is plain."""

import re
from dataclasses import replace

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

from prostate_da import evaluate
from prostate_da.imaging.nifti import write_nifti
from prostate_da.imaging.volume import Volume
from prostate_da.report.terminal import headline
from tests.report.builders import GRID, scored_exam, write_maps, write_study

LARGE, SMALL = np.s_[1:5, 4:11, 4:12], np.s_[2:4, 15:19, 18:24]
OUTSIDE, MIMIC = np.s_[5, 22:24, 0:3], np.s_[2:4, 5:9, 20:25]


def drawn_exam(number, labels=(), scores=()):
    lesions = np.zeros(GRID.shape, np.uint8)
    probability = np.random.default_rng(number).uniform(0, 0.003, GRID.shape).astype(np.float32)
    for array, fills in (lesions, labels), (probability, scores):
        for box, value in fills:
            array[box] = value
    exam = scored_exam(number)
    return replace(exam, lesions=lesions, probability=probability, weaker=probability / 1000)


EXAMS = [
    drawn_exam(0, [(LARGE, 3), (SMALL, 2), (OUTSIDE, 2)], [(LARGE, 0.9)]),
    drawn_exam(1, [(LARGE, 2), ((2, 5, 5), 3), (SMALL, 2)], [(LARGE, 0.8), (SMALL, 0.2)]),
    drawn_exam(2, [(OUTSIDE, 2)]),
    *(drawn_exam(number, [(LARGE, 3)], [(LARGE, 0.95)]) for number in (3, 4, 5)),
    drawn_exam(6, scores=[(MIMIC, 0.85), (SMALL, 0.6), (LARGE, 0.1)]),
    drawn_exam(7),
]


@pytest.fixture(scope="module")
def evaluated(tmp_path_factory):
    folder = tmp_path_factory.mktemp("lesions")
    maps, blind = write_maps(folder / "maps", EXAMS), write_maps(folder / "blind", EXAMS, "weaker")
    metrics = evaluate(maps, write_study(folder, EXAMS), folder / "out", compare=blind).metrics
    return metrics, (folder / "out/report.html").read_text(encoding="utf-8")


def test_each_lesion_has_its_size_grade_place_and_result(evaluated):
    lesions = evaluated[0]["exams"]["case-0"]["lesions"]
    keys = "number", "volume_mm3", "grade", "share_in_mask", "found"
    assert [[lesion[key] for key in keys] for lesion in lesions] == [
        [1, pytest.approx(672), 3, 1, True],
        [2, pytest.approx(144), 2, 1, False],
        [3, pytest.approx(18), 2, 0, False],
    ]
    assert lesions[2]["position_mm"] == pytest.approx([-14, 26, -5])


def test_a_lesion_outside_the_mask_is_missed_and_its_exam_is_not_benign(evaluated):
    lesions, benign = evaluated[0]["lesions"], evaluated[0]["benign"]
    assert (lesions["lesions"], lesions["lesions_found"], lesions["outside_mask"]) == (9, 6, 2)
    assert [row["case"] for row in benign["cases"]] == ["case-6", "case-7"]
    highest = [0.9, 0.8, 0, 0.95, 0.95, 0.95, 0.85, 0]
    assert lesions["patient_auroc"] == pytest.approx(roc_auc_score([1] * 6 + [0] * 2, highest))


def test_a_lesion_beyond_the_cropped_grid_is_missed_too(tmp_path):
    exam = drawn_exam(0, [(np.s_[1:3, 4:11, 4:12], 1), (np.s_[5, 4:8, 4:8], 1)], [(LARGE, 0.9)])
    manifest = write_study(tmp_path, [exam])
    mask = exam.anatomy.mask * (np.arange(6) < 3)[:, None, None]
    write_nifti(tmp_path / "case-0/mask.nii.gz", Volume(mask.astype(np.uint8), GRID))
    metrics = evaluate(write_maps(tmp_path / "maps", [exam]), manifest, tmp_path / "out").metrics
    assert [lesion["found"] for lesion in metrics["exams"]["case-0"]["lesions"]] == [True, False]


def test_groups_leave_the_other_lesions_out(evaluated):
    lesions = evaluated[0]["lesions"]
    keys = "lesions", "lesions_found", "lesions_found_at_threshold"
    assert {g["grade"]: [g[key] for key in keys] for g in lesions["by_grade"]} == {
        2: [4, 1, 0],
        3: [5, 5, 5],
    }
    assert [(g["size"], g["lesions"]) for g in lesions["by_size"]] == [
        ("under 0.5 mL", 4),
        ("0.5 to 2 mL", 5),
    ]
    exam = EXAMS[0]
    kept = exam.anatomy.mask & (exam.lesions != 3)
    missed = roc_auc_score(exam.lesions[kept] == 2, exam.probability[kept])
    assert lesions["by_grade"][0]["auc_per_lesion"]["value"] == pytest.approx((missed + 1) / 2)


def test_the_terminal_tells_of_lesions_and_of_a_benign_exam_that_outranks_a_cancer(evaluated):
    text = "\n".join(headline(evaluated[0]))
    assert "5 of 9 (6 at any score; 2 outside the mask)" in text
    assert "1.00 for each benign exam, in 1 of 2\n    case-6 has 2\n" in text
    assert "above an exam with cancer: case-6\n" in text
    assert re.search(r"lesion AP .*\n    gain over compared maps: \+0\.\d+ \(.*, p = 0\.0", text)


def test_the_page_lists_every_lesion_and_leads_with_the_benign_exams(evaluated):
    page = evaluated[1]
    table = page.split('id="every-lesion"')[1].split("</table>")[0]
    assert len(re.findall(r'<tr data-case="case-\d" data-lesion="\d">', table)) == 9
    assert table.count("missed") == 3
    first_screen = page.split('<section id="result">')[1].split("</section>")[0]
    assert "5 of 9" in first_screen and "1 of 2 benign exams scored above" in first_screen
