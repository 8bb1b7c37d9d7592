import numpy as np
import pytest

from prostate_da.transport.cloud import distinct_rows
from prostate_da.transport.geometry import Lattice, whole_squared_distances
from prostate_da.transport.network import Network
from prostate_da.transport.offers import offer_blocks
from tests.transport.tables import KINDS, table_pair


def clouds_and_offers(source, target, price_range):
    lattice = Lattice.around(source, target)
    sites, points = (distinct_rows(table, lattice)[0] for table in (source, target))
    prices = np.random.default_rng(0).integers(-price_range, price_range, len(sites)).astype(float)
    offers = whole_squared_distances(points.coordinates(), sites.coordinates()) + prices
    return sites, points, prices, offers


@pytest.mark.parametrize("price_range", [1, 2**52])
@pytest.mark.parametrize("copies", [1, 100])
@pytest.mark.parametrize("kind", KINDS)
def test_every_offer_lies_between_its_bound_and_the_slack_above(kind, copies, price_range):
    tables = (np.tile(table, copies) for table in table_pair(kind, 70, 90))
    sites, points, prices, exact = clouds_and_offers(*tables, price_range)
    ((_, offers),) = offer_blocks(sites.coordinates(), prices, points, np.arange(len(points)))
    assert (offers.bound <= exact).all()
    assert (exact <= offers.bound + offers.site_slack + offers.point_slack[:, None]).all()


def test_offers_closer_than_float32_can_tell_are_ranked_exactly():
    rng = np.random.default_rng(0)
    tables = (
        np.eye(3)[rng.choice(3, rows)] + 1e-5 * rng.normal(size=(rows, 3)) for rows in (200, 99)
    )
    sites, points, prices, exact = clouds_and_offers(*tables, 1)
    lowest = Network(sites, points).widen_all(prices)
    np.testing.assert_array_equal(lowest, np.sort(exact)[:, : lowest.shape[1]])
