"""The sparse stand-in for a dense transport problem.

The smaller cloud's points are called sites. Each site has a price, and each point of the larger
cloud wants the site for which cost plus price, the offer, is least. A plan is optimal when every
point gets such a site and every site is exactly full. Only promising arcs are ever stored.
"""

from typing import NamedTuple

import numpy as np

from prostate_da.errors import InputError
from prostate_da.transport.cloud import Cloud, balanced_masses
from prostate_da.transport.offers import offer_blocks
from prostate_da.transport.shortlists import PointShortlists, mark_undercut, shortlist_sites

ARCS_A_POINT, ARCS_A_SITE = 6, 32
MAX_ARCS = 10**8
FEW_POINTS_SHARE = 0.05
# In squared lattice steps, of which the largest cost has 2**52.
OFFER_TOLERANCE = 64


class Arcs(NamedTuple):
    """Arcs sorted by point: those of point j are `first[j]:first[j + 1]`."""

    first: np.ndarray
    point: np.ndarray
    site: np.ndarray
    cost: np.ndarray

    def offers(self, prices: np.ndarray) -> np.ndarray:
        offers = prices[self.site]
        offers += self.cost
        return offers

    def best_offers(self, prices: np.ndarray) -> np.ndarray:
        return np.minimum.reduceat(self.offers(prices), self.first[:-1])

    def best(self, prices: np.ndarray) -> np.ndarray:
        """The arc of each point's best offer."""
        best = np.flatnonzero(self.offers(prices) == self.best_offers(prices)[self.point])
        return best[np.searchsorted(best, self.first[:-1])]


class Network:
    """Two clouds and a growing set of arcs between them."""

    def __init__(self, sites: Cloud, points: Cloud):
        self.sites, self.points = sites, points
        self._site_coordinates = sites.coordinates()
        self.capacity, self.mass = balanced_masses(sites, points)
        nothing = np.zeros(0, np.int32)
        self.arcs = Arcs(np.zeros(len(points) + 1, int), nothing, nothing, np.zeros(0))
        # With few points a site, each one moves the prices more, so more arcs may be needed.
        self.width = ARCS_A_POINT if len(points) > 3 * len(sites) else 2 * ARCS_A_POINT
        # At `_floor_prices`, no arc that is not stored offers a point less than its `_floor`.
        self._floor, self._floor_prices = np.full(len(points), -np.inf), np.zeros(len(sites))

    def are_few(self, which: np.ndarray) -> bool:
        return len(which) <= FEW_POINTS_SHARE * len(self.points)

    def widen_all(self, prices: np.ndarray) -> np.ndarray:
        """`widen` for all points, which also makes `undercut` cheap near these prices."""
        lowest_offers = self.widen(prices, np.arange(len(self.points)))
        self._floor, self._floor_prices = lowest_offers[:, -1].copy(), prices.copy()
        return lowest_offers

    def widen(self, prices: np.ndarray, which: np.ndarray) -> np.ndarray:
        """Store arcs for the `width` lowest offers to each of the points `which`; return those.

        A site that no point wants needs arcs too, so each takes the points that would lose least.
        """
        width = min(self.width, len(self.sites))
        self._check_room(len(which) * width)
        site = np.empty((len(which), width), np.int32)
        offer = np.full(site.shape, np.inf)
        shares = np.minimum(self._shares(len(which)), ARCS_A_SITE * self.sites.counts)
        taken = PointShortlists.empty(shares + min(width, len(which)), np.inf)
        for part, offers in offer_blocks(self._site_coordinates, prices, self.points, which):
            stored = self.arcs.first, self.arcs.site
            shortlist_sites(offers, which[part], *stored, site[part], offer[part])
            taken.consider(offers, offer[part, 0], part.start)

        row, slot = np.nonzero(site >= 0)
        taken_site, taken_row, loss = taken.entries()
        new_point = which.astype(np.int32)[np.concatenate([row, taken_row])]
        new_site = np.concatenate([site[row, slot], taken_site], dtype=np.int32)
        new_offer = np.concatenate([offer[row, slot], loss + offer[taken_row, 0]])
        del row, slot
        self._store(new_point, new_site, new_offer - prices[new_site])
        return offer

    def undercut(self, prices: np.ndarray) -> np.ndarray:
        """The points to which some arc that is not stored makes a better offer.

        A site can undercut only if its price has risen less since `widen_all` than the point now
        pays above its floor. That rules out most pairs, and the rest are computed.
        """
        paid = self.arcs.best_offers(prices) - OFFER_TOLERANCE
        rise = prices - self._floor_prices
        by_rise = np.argsort(rise, kind="stable")
        rivals = np.searchsorted(rise[by_rise], paid - self._floor)
        sites, prices = self._site_coordinates[by_rise], prices[by_rise]
        is_undercut = np.zeros(len(self.points), bool)
        count = len(self.sites)
        while count:
            which = np.flatnonzero((count // 2 < rivals) & (rivals <= count))
            found = is_undercut[which]
            for part, offers in offer_blocks(sites[:count], prices[:count], self.points, which):
                mark_undercut(offers, paid[which[part]], found[part])
            is_undercut[which] = found
            count //= 2
        return np.flatnonzero(is_undercut)

    def without_bargains(self, prices: np.ndarray, undercut: np.ndarray) -> np.ndarray:
        """Prices raised until no site would win many more of the points than it has room for."""
        paid = self.arcs.best_offers(prices)[undercut]
        won = PointShortlists.empty(self._shares(len(self.points)) + 2, 0.0)
        for part, offers in offer_blocks(self._site_coordinates, prices, self.points, undercut):
            won.consider(offers, paid[part], part.start)
        return prices - won.worst_loss

    def _shares(self, points: int) -> np.ndarray:
        return self.sites.counts * points // self.sites.counts.sum()

    def _store(self, point: np.ndarray, site: np.ndarray, cost: np.ndarray) -> None:
        first = self.arcs.first.copy()
        first[1:] += np.cumsum(np.bincount(point, minlength=len(self.points)))
        order = np.argsort(np.concatenate([self.arcs.point, point]), kind="stable")
        pairs = zip(self.arcs[1:], [point, site, cost], strict=True)
        self.arcs = Arcs(first, *(np.concatenate(pair)[order] for pair in pairs))

    def _check_room(self, more_arcs: int) -> None:
        if len(self.arcs.site) + more_arcs > MAX_ARCS:
            raise InputError(
                f"So many rows are almost equally good partners that an exact match needs more "
                f"than {MAX_ARCS:,} pairs of rows in memory",
                "Take a random sample of the rows.",
            )
