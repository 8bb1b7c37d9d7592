import numpy as np
import pytest
from scipy import ndimage

from prostate_da.model.replay.zones import in_peripheral_zone, without_gaps
from tests.features.test_context import GLAND, SPACING_MM, X, Y

INNER = ndimage.binary_erosion(GLAND, np.ones((1, 3, 3)))


@pytest.mark.parametrize(("front", "back"), [(1, 2), (2, 1), (7, 3), (0, 1), (1, 0)])
def test_the_peripheral_zone_is_found_under_any_numbering(front, back):
    behind = np.broadcast_to(Y > 8, GLAND.shape)
    zones = without_gaps(np.where(behind, back, front), GLAND, SPACING_MM)
    assert np.array_equal(in_peripheral_zone(zones, GLAND), behind[GLAND])


def test_a_peripheral_zone_may_have_a_label_for_each_side():
    behind = np.broadcast_to(Y > 8, GLAND.shape)
    zones = np.where(behind, 2 + (X > 3), 1)
    assert np.array_equal(in_peripheral_zone(zones, GLAND), behind[GLAND])


def test_a_rim_that_the_zones_miss_joins_the_nearest_zone():
    behind = np.broadcast_to(Y > 8, GLAND.shape)
    found = in_peripheral_zone(without_gaps((1 + behind) * INNER, GLAND, SPACING_MM), GLAND)
    assert np.mean(found == behind[GLAND]) > 0.995


def test_a_few_unlabelled_voxels_behind_a_single_zone_are_not_a_zone():
    zones = np.broadcast_to(Y < 20, GLAND.shape).astype(np.uint8)
    assert np.array_equal(in_peripheral_zone(zones, GLAND), zones[GLAND] == 1)
