import json
from dataclasses import replace

import numpy as np

from prostate_da.exams.exam import Anatomy
from prostate_da.imaging import geometry
from prostate_da.imaging.volume import Grid
from prostate_da.report import page, viewer
from tests.report.builders import GRID, levels_of, scored_exam


def test_scores_are_within_one_level_of_the_map(tmp_path):
    exam = scored_exam(0)
    levels = levels_of(json.loads(exam.reported(tmp_path).every_slice.read_bytes())["scores"])
    mask = exam.anatomy.mask
    np.testing.assert_array_equal(levels > 0, mask[:, 3:21, 3:27])
    np.testing.assert_allclose((levels[levels > 0] - 1) / 254, exam.probability[mask], atol=0.002)


def test_slices_have_the_numbers_of_the_whole_t2_as_it_was_stored():
    anatomy = scored_exam(0).anatomy
    whole = geometry.cropped_grid(GRID, (slice(-4, 15), slice(0, 24), slice(0, 30)))
    stored = geometry.with_axes_reversed(whole)
    numbers = viewer.slice_numbers(replace(anatomy, t2_grid=stored))
    assert numbers == ([5, 6, 7, 8, 9, 10], "of 19")
    affine = stored.affine * [1, 1, -1, 1]
    affine[:3, 3] = stored.positions_mm(np.array([0, 0, 18]))
    head_first = replace(anatomy, t2_grid=Grid(stored.shape, affine))
    assert viewer.slice_numbers(head_first)[0] == [15, 14, 13, 12, 11, 10]
    dicom = replace(anatomy, image_numbers=np.array([[4, 30 - index] for index in range(6)]))
    assert viewer.slice_numbers(dicom) == ([30, 29, 28, 27, 26, 25], "of series 4")


def test_a_large_noisy_exam_is_coarsened_to_a_41st_of_the_page(tmp_path):
    shape = 24, 260, 260
    rng, grid = np.random.default_rng(0), Grid(shape, GRID.affine)
    anatomy = Anatomy(grid, grid, rng.normal(size=shape), np.ones(shape, bool))
    result = scored_exam(0, labelled=False).reported(tmp_path).result
    scene = viewer.Scene(result, anatomy, rng.random(shape), None, None, {})
    assert 41 * len(scene.every_slice()) < page.MOST_VIEWER_BYTES
