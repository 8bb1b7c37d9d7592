"""The search for the gland, with a stand-in for the network that marks whatever is bright."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from prostate_da import InputError
from prostate_da.imaging.resample import resample
from prostate_da.imaging.volume import Grid, Volume
from prostate_da.segmentation.search import MOST_STARTS, find_gland

GLAND, DECOY, BACKGROUND = 200, 120, 20


class Bright:
    """Sure of the gland, and unsure of a decoy."""

    windows = 0

    def log_odds(self, window):
        self.windows += 1
        return np.interp(window, [BACKGROUND, DECOY - 20, DECOY, GLAND], [-6, -0.1, 1, 6])


def phantom(radii_mm, offset_mm=(0, 0, 0), field_mm=(90, 190, 190), value=GLAND):
    """A tilted image with slices first, and the ellipsoid in it."""
    spacing_mm = np.array([3, 1.5, 1.5])
    shape = tuple(int(size) for size in field_mm / spacing_mm)
    affine = np.eye(4)
    affine[:3, :3] = Rotation.from_euler("x", 15, degrees=True).as_matrix()[:, ::-1] * spacing_mm
    from_centre_mm = (np.moveaxis(np.indices(shape), 0, -1) - np.divide(shape, 2)) * spacing_mm
    inside = np.linalg.norm((from_centre_mm - offset_mm) / radii_mm, axis=-1) < 1
    return Volume(np.where(inside, value, BACKGROUND), Grid(shape, affine)), inside


def dice(t2, truth, network=None):
    found = resample(find_gland(t2, network or Bright()), t2.grid, nearest=True)
    return 2 * np.sum(found & truth) / (found.sum() + truth.sum())


def test_a_centred_gland_takes_one_window():
    network = Bright()
    assert dice(*phantom((20, 18, 25)), network) > 0.95
    assert network.windows == 1


@pytest.mark.parametrize(
    "shape",
    [
        {"radii_mm": (20, 18, 25), "offset_mm": (12, -45, 55)},
        {"radii_mm": (20, 18, 25), "offset_mm": (0, 130, -110), "field_mm": (90, 380, 380)},
        {"radii_mm": (50, 40, 55), "field_mm": (130, 190, 190)},
    ],
    ids=["cut by the first window", "far out in a wide field", "larger than the window"],
)
def test_a_gland_is_found_whole(shape):
    assert dice(*phantom(**shape)) > 0.95


def test_the_storage_order_changes_nothing():
    t2, truth = phantom((20, 18, 25), (6, -20, 30))
    affine = t2.grid.affine[:, [2, 0, 1, 3]]
    affine[:, 3] += affine[:, 0] * (t2.grid.shape[2] - 1)
    affine[:, 0] *= -1
    turned = t2.data.transpose(2, 0, 1)[::-1]
    usual, other = (
        resample(find_gland(each, Bright()), t2.grid, nearest=True)
        for each in (t2, Volume(turned, Grid(turned.shape, affine)))
    )
    assert usual[truth].mean() > 0.95
    np.testing.assert_array_equal(usual, other)


def test_doubtful_tissue_in_the_middle_is_passed_over():
    decoy, _ = phantom((20, 18, 18), value=DECOY)
    t2, truth = phantom((20, 18, 18), (0, 65, 65))
    assert dice(Volume(np.maximum(t2.data, decoy.data), t2.grid), truth) > 0.95


@pytest.mark.parametrize(
    "t2",
    [
        phantom((20, 18, 25), value=DECOY)[0],
        phantom((8, 8, 8))[0],
        phantom((1, 1, 1), value=BACKGROUND)[0],
        Volume(np.full((9, 60, 60), np.nan), Grid((9, 60, 60), np.eye(4))),
    ],
    ids=["doubtful", "of 2 ml", "constant", "NaN"],
)
def test_what_is_no_gland_is_refused(t2):
    with pytest.raises(InputError, match="no prostate was found"):
        find_gland(t2, Bright())


def test_an_image_too_large_to_search_is_refused_at_once():
    network = Bright()
    noise = np.random.default_rng(0).uniform(1, 30, (50, 50, 100))
    with pytest.raises(InputError, match=rf"1,000 mm.*{MOST_STARTS}"):
        find_gland(Volume(noise, Grid(noise.shape, np.diag([10, 10, 10, 1.0]))), network)
    assert network.windows == 1
