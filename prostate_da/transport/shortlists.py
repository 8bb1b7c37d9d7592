"""Picking the most promising arcs from a block of offers."""

from typing import NamedTuple

import numpy as np

from prostate_da.jit import kernel
from prostate_da.transport.offers import Offers, ceiling, list_near


class PointShortlists(NamedTuple):
    """For each site, a max-heap of the points that would lose least by moving to it."""

    first: np.ndarray
    loss: np.ndarray
    row: np.ndarray
    worst_loss: np.ndarray

    @classmethod
    def empty(cls, lengths: np.ndarray, limit: float) -> PointShortlists:
        """Lists of these lengths, for losses below `limit`."""
        first = np.concatenate([[0], np.cumsum(lengths)])
        size = first[-1]
        return cls(first, np.full(size, limit), np.full(size, -1), np.full(len(lengths), limit))

    def consider(self, offers: Offers, paid: np.ndarray, first_row: int) -> None:
        _shortlist_points(self, offers, np.ascontiguousarray(paid), first_row)

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The site, row and loss of each entry."""
        filled = np.flatnonzero(self.row >= 0)
        return np.searchsorted(self.first, filled, "right") - 1, self.row[filled], self.loss[filled]


@kernel
def shortlist_sites(
    offers: Offers,
    points: np.ndarray,
    stored_first: np.ndarray,
    stored_site: np.ndarray,
    chosen_sites: np.ndarray,
    chosen_offers: np.ndarray,
) -> None:
    """Each point's lowest offers, ascending, and their sites, or -1 for arcs already stored.

    Chosen and stored arcs are struck out of `offers`, so that no arc is ever stored twice.
    """
    last, no_margin = chosen_sites.shape[1] - 1, np.zeros(len(offers.sites))
    for row in range(len(points)):
        bound, site_at, offer_at = offers.bound[row], chosen_sites[row], chosen_offers[row]
        for near in range(list_near(offers, row, ceiling(offers, row, last + 1), no_margin)):
            offer, slot = offers.near_offer[near], last
            if offer < offer_at[last]:
                while slot > 0 and offer_at[slot - 1] > offer:
                    site_at[slot], offer_at[slot] = site_at[slot - 1], offer_at[slot - 1]
                    slot -= 1
                site_at[slot], offer_at[slot] = offers.near_site[near], offer
        for arc in range(stored_first[points[row]], stored_first[points[row] + 1]):
            bound[stored_site[arc]] = np.nan
        for slot in range(last + 1):
            chosen = site_at[slot]
            if np.isnan(bound[chosen]):
                site_at[slot] = -1
            bound[chosen] = np.nan


@kernel
def mark_undercut(offers: Offers, paid: np.ndarray, is_undercut: np.ndarray) -> None:
    """Mark the points that get an offer below what they pay."""
    no_margin = np.zeros(len(offers.sites))
    for row in range(len(paid)):
        for near in range(list_near(offers, row, paid[row], no_margin)):
            is_undercut[row] |= offers.near_offer[near] < paid[row]


@kernel
def _shortlist_points(
    lists: PointShortlists, offers: Offers, paid: np.ndarray, first_row: int
) -> None:
    first, losses, rows, worst_loss = lists
    for row in range(len(paid)):
        for near in range(list_near(offers, row, paid[row], worst_loss)):
            site, loss = offers.near_site[near], offers.near_offer[near] - paid[row]
            if loss < worst_loss[site]:
                top, end = first[site], first[site + 1]
                slot, child = top, top + 1
                while child < end:
                    child += child + 1 < end and losses[child + 1] > losses[child]
                    if losses[child] <= loss:
                        break
                    losses[slot], rows[slot] = losses[child], rows[child]
                    slot, child = child, 2 * child - top + 1
                losses[slot], rows[slot] = loss, first_row + row
                worst_loss[site] = losses[top]
