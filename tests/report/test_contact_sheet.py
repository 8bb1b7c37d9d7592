import numpy as np

from prostate_da.exams.exam import Anatomy
from prostate_da.imaging.volume import Grid
from prostate_da.report.contact_sheet import contact_sheet, shown_slices, voxel_edges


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
    figure = contact_sheet("a", Anatomy(grid, grid, t2, mask), {"t2": t2, "adc": -t2}, lesions)
    panels = [panel for panel in figure.axes if panel.images]
    for panel, image in zip(panels, (t2, -t2), strict=True):
        np.testing.assert_array_equal(panel.images[0].get_array(), image[1])
        gland, lesion = (np.nanmean(line.get_xydata(), axis=0).tolist() for line in panel.lines)
        assert (gland, lesion) == ([4.5, 3.5], [7, 3])
