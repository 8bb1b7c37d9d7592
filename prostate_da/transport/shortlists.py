"""Picking the most promising arcs from a dense block of offers, points by sites."""

from typing import NamedTuple

import numpy as np

from prostate_da.jit import kernel


class PointShortlists(NamedTuple):
    """For each site, a max-heap of the points that would lose least by moving to it."""

    first: np.ndarray
    loss: np.ndarray
    row: np.ndarray
    worst_loss: np.ndarray

    @classmethod
    def empty(cls, lengths: np.ndarray, limit: float) -> "PointShortlists":
        """Lists of these lengths, for losses below `limit`."""
        first = np.concatenate([[0], np.cumsum(lengths)])
        size = first[-1]
        return cls(first, np.full(size, limit), np.full(size, -1), np.full(len(lengths), limit))

    def consider(self, offers: np.ndarray, paid: np.ndarray, first_row: int) -> None:
        _shortlist_points(self, offers, np.ascontiguousarray(paid), first_row)

    def entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The site, row and loss of each entry."""
        filled = np.flatnonzero(self.row >= 0)
        return np.searchsorted(self.first, filled, "right") - 1, self.row[filled], self.loss[filled]


@kernel
def shortlist_sites(
    offers: np.ndarray,
    points: np.ndarray,
    stored_first: np.ndarray,
    stored_site: np.ndarray,
    chosen_sites: np.ndarray,
    chosen_offers: np.ndarray,
) -> None:
    """Each point's lowest offers, ascending, and their sites, or -1 for arcs already stored.

    Chosen and stored arcs are struck out of `offers`, so that no arc is ever stored twice.
    """
    last = chosen_sites.shape[1] - 1
    for row in range(len(points)):
        offer, site_at, offer_at = offers[row], chosen_sites[row], chosen_offers[row]
        worst_kept = np.inf
        for site in range(len(offer)):
            if offer[site] < worst_kept:
                slot = last
                while slot > 0 and offer_at[slot - 1] > offer[site]:
                    site_at[slot], offer_at[slot] = site_at[slot - 1], offer_at[slot - 1]
                    slot -= 1
                site_at[slot], offer_at[slot] = site, offer[site]
                worst_kept = offer_at[last]
        for arc in range(stored_first[points[row]], stored_first[points[row] + 1]):
            offer[stored_site[arc]] = np.inf
        for slot in range(last + 1):
            chosen = site_at[slot]
            if offer[chosen] == np.inf:
                site_at[slot] = -1
            offer[chosen] = np.inf


@kernel
def _shortlist_points(
    lists: PointShortlists, offers: np.ndarray, paid: np.ndarray, first_row: int
) -> None:
    first, losses, rows, worst_loss = lists
    for row in range(len(paid)):
        offer, best = offers[row], paid[row]
        # Most points interest few sites, and this count, unlike the loop below, is vectorised.
        interested = 0
        for site in range(len(offer)):
            interested += offer[site] - best < worst_loss[site]
        for site in range(len(offer)):
            if interested == 0:
                break
            loss = offer[site] - best
            if loss < worst_loss[site]:
                interested -= 1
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
