import numpy as np
from PIL import ImageColor

from prostate_da.exams.exam import Anatomy
from prostate_da.imaging.volume import Grid
from prostate_da.report.contact_sheet import (
    GAP,
    HEADING,
    MARGIN,
    OUTLINE_COLOURS,
    PANEL,
    contact_sheet,
    shown_slices,
    voxel_edges,
)


def test_an_outline_follows_the_edges_of_its_pixels():
    labels = np.zeros((3, 4), bool)
    labels[0, 3] = True
    corners = {tuple(point) for point in voxel_edges(labels).reshape(-1, 2)}
    assert corners == {(2.5, -0.5), (3.5, -0.5), (2.5, 0.5), (3.5, 0.5)}


def test_the_slice_with_most_lesion_is_always_shown():
    mask = np.ones((30, 2, 2), bool)
    for index in range(30):
        lesions = np.zeros_like(mask)
        lesions[index] = True
        assert index in shown_slices(mask, lesions)


def test_each_sequence_is_a_row_with_its_masks_on_the_right_pixels():
    mask, lesions = np.zeros((2, 3, 8, 10), bool)
    mask[1, 2:6, 1:9], lesions[1, 3, 7] = True, True
    t2 = np.arange(mask.size, dtype=np.float32).reshape(mask.shape)
    grid = Grid(mask.shape, np.eye(4)[:, [2, 1, 0, 3]])
    sheet = contact_sheet("a", Anatomy(grid, grid, t2, mask), {"t2": t2, "adc": -t2}, lesions)
    for row, brightening in enumerate((1, -1)):
        # 20 pixels a voxel, and 20 above the panel to centre it.
        panel = np.array(sheet)[HEADING + row * (PANEL + GAP) + 20 :, MARGIN:][:160, :200]
        assert np.sign(int(panel[150, 50, 0]) - int(panel[10, 50, 0])) == brightening
        assert extent(panel, "mask") == [[40, 20], [120, 180]]
        assert extent(panel, "lesions") == [[60, 140], [80, 160]]


def test_a_lesion_of_one_voxel_shows_on_an_image_that_is_shrunk():
    mask = np.ones((1, 900, 900), bool)
    grid, lesions = Grid(mask.shape, np.eye(4)), np.zeros_like(mask)
    lesions[0, 450, 225] = True
    t2 = np.zeros(mask.shape, np.float32)
    sheet = contact_sheet("a", Anatomy(grid, grid, t2, mask), {"t2": t2}, lesions)
    assert extent(np.array(sheet)[HEADING:, MARGIN:], "lesions")[1] == [100, 50]


def extent(pixels, kind):
    drawn = np.argwhere((pixels == ImageColor.getrgb(OUTLINE_COLOURS[kind])).all(axis=2))
    return [drawn.min(axis=0).tolist(), drawn.max(axis=0).tolist()]
