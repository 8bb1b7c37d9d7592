"""The offers of all sites to a block of points, at the speed of float32 but exact.

One matrix product gives a lower bound on every offer. Only the few pairs that their bound cannot
rule out are then computed exactly, so the product's rounding never shows in a result.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from prostate_da.jit import kernel, kernel_with
from prostate_da.transport.cloud import Cloud
from prostate_da.transport.geometry import blocks

POINTS_A_BLOCK = 256
# At least as many as the offers that are ever ranked for one point.
LANES = 32


class Offers(NamedTuple):
    """An offer is at least its `bound`, and exceeds it by at most its two ends' `slack`."""

    points: np.ndarray
    sites: np.ndarray
    prices: np.ndarray
    bound: np.ndarray
    point_slack: np.ndarray
    site_slack: np.ndarray
    # Room for the work on one point.
    lowest: np.ndarray
    is_near: np.ndarray
    near_site: np.ndarray
    near_offer: np.ndarray


def offer_blocks(
    sites: np.ndarray, prices: np.ndarray, points: Cloud, which: np.ndarray
) -> Iterator[tuple[slice, Offers]]:
    """The offers of sites at these coordinates to the points `which`, a block at a time."""
    if not len(which):
        return
    count, features = sites.shape
    # Twice the most by which float32 can round a sum of this many products, for each unit of size.
    rounding = (features + 4) * float(np.finfo(np.float32).eps)
    centre = np.median(sites[:: 1 + count // LANES], axis=0)
    right, norms = _centred(sites, centre)
    site_error = rounding * (2 * norms + np.abs(prices))
    right *= -2
    right[:, -2], right[:, -1] = norms + prices - site_error, 1
    site_slack = (2 * site_error).astype(np.float32)
    padded = count + -count % 8
    room = (
        np.full(count + LANES, np.inf, np.float32),
        np.zeros(padded, np.uint8),
        np.empty(padded, np.int32),
        np.empty(count),
    )
    for part in blocks(len(which), max(count, features), at_least=POINTS_A_BLOCK):
        at = points.coordinates(which[part])
        left, norms = _centred(at, centre)
        error = rounding * 2 * norms
        left[:, -2], left[:, -1] = 1, norms - error
        yield part, Offers(at, sites, prices, left @ right.T, 2 * error, site_slack, *room)


def _centred(coordinates: np.ndarray, centre: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rows about `centre`, with two spare columns, and their squared norms."""
    centred = coordinates - centre
    rows = np.zeros((len(centred), len(centre) + 2), np.float32)
    rows[:, :-2] = centred
    return rows, np.einsum("ij,ij->i", centred, centred)


@kernel
def ceiling(offers: Offers, row: int, rank: int) -> float:
    """A value that at least `rank` of the offers to one point do not exceed."""
    lowest, bound, slack = offers.lowest, offers.bound[row], offers.site_slack
    # Running minima over every 32nd site, which unlike a sort are vectorised.
    for site in range(len(bound)):
        lowest[site + LANES] = min(lowest[site], bound[site] + slack[site])
    lanes = lowest[len(bound) :]
    least = np.inf
    for lane in range(len(lanes)):
        no_higher = np.int32(0)
        for other in range(len(lanes)):
            no_higher = np.int32(no_higher + np.int32(lanes[other] <= lanes[lane]))
        least = min(least, lanes[lane] if no_higher >= rank else np.inf)
    return least + offers.point_slack[row]


@kernel
def list_near(offers: Offers, row: int, limit: float, site_limit: np.ndarray) -> int:
    """Fill `near_site` and `near_offer`, and count them. No offer within the limits is missed."""
    bound, is_near = offers.bound[row], offers.is_near
    for site in range(len(bound)):
        is_near[site] = bound[site] - limit <= site_limit[site]
    count, eights = 0, is_near.view(np.uint64)
    for eight in range(len(eights)):
        if eights[eight]:
            for site in range(8 * eight, 8 * eight + 8):
                offers.near_site[count] = site
                count += is_near[site]
    for near in range(count):
        site = offers.near_site[near]
        offers.near_offer[near] = (
            _cost(offers.points, row, offers.sites, site) + offers.prices[site]
        )
    return count


@kernel_with(fastmath={"reassoc", "contract"})  # Whole numbers add up alike in any order.
def _cost(points: np.ndarray, row: int, sites: np.ndarray, site: int) -> float:
    cost = 0.0
    for feature in range(points.shape[1]):
        cost += (points[row, feature] - sites[site, feature]) ** 2
    return cost
