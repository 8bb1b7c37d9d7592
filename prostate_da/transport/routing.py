"""The exact optimum on a set of arcs, by successive shortest paths from any starting prices.

Each point starts at its best site. Surplus then moves from site to site along the cheapest chain
of displaced points, and the prices rise just enough that every point still has a best site.
"""

from typing import NamedTuple

import numpy as np

from prostate_da.jit import kernel
from prostate_da.transport.network import Arcs

STALE = -1


class Holdings(NamedTuple):
    """The arcs that carry flow into site i are `arc[first[i]:end[i]]`."""

    first: np.ndarray
    end: np.ndarray
    arc: np.ndarray


class Moves(NamedTuple):
    """For each site, the cheapest way to hand one of its points to each other site.

    These do not depend on prices, so `first[i]:end[i]` holds until site i gains or loses a point.
    """

    first: np.ndarray
    end: np.ndarray
    to_site: np.ndarray
    cost: np.ndarray
    old_arc: np.ndarray
    new_arc: np.ndarray
    used: np.ndarray
    slot: np.ndarray


class Search(NamedTuple):
    """Dijkstra's state: distances, the move that reached each site, and an indexed min-heap."""

    distance: np.ndarray
    old_arc: np.ndarray
    new_arc: np.ndarray
    reached: np.ndarray
    heap: np.ndarray
    heap_index: np.ndarray


def route(arcs: Arcs, capacity: np.ndarray, mass: np.ndarray, prices: np.ndarray) -> None:
    """Make `arcs.flow` optimal and `prices` its proof, in place. Flow that is still best stays."""
    sites = len(capacity)
    _send_to_best_sites(arcs, mass, prices)
    carrying = np.flatnonzero(arcs.flow)
    carrying = carrying[np.argsort(arcs.site[carrying], kind="stable")]
    site = arcs.site[carrying]
    surplus = np.bincount(site, arcs.flow[carrying], sites).astype(np.int64) - capacity

    degree, held = np.bincount(arcs.site, minlength=sites), np.bincount(site, minlength=sites)
    first = np.cumsum(degree) - degree
    holdings = Holdings(first, first + held, np.empty(len(arcs.site), np.int32))
    holdings.arc[(first - np.cumsum(held) + held)[site] + np.arange(len(site))] = carrying

    room = 2 * min(sites**2, 2 * len(arcs.site)) + sites
    start, end, slot = np.full((3, sites), STALE)
    to_site, old_arc, new_arc = np.empty((3, room), np.int32)
    moves = Moves(start, end, to_site, np.empty(room), old_arc, new_arc, np.zeros(1, int), slot)
    search = Search(np.full(sites, np.inf), *np.zeros((5, sites), np.int64))
    while len(overfull := np.flatnonzero(surplus > 0)):
        for root in overfull.tolist():
            short = _find_path(root, arcs, holdings, moves, search, surplus, prices)
            _shift(root, short, arcs, holdings, moves, search, surplus)


def _send_to_best_sites(arcs: Arcs, mass: np.ndarray, prices: np.ndarray) -> None:
    is_best = arcs.offers(prices) == np.repeat(arcs.best_offers(prices), np.diff(arcs.first))
    arcs.flow[~is_best] = 0
    best = np.flatnonzero(is_best)
    first_best = best[np.searchsorted(best, arcs.first[:-1])]
    arcs.flow[first_best] += mass - np.add.reduceat(arcs.flow, arcs.first[:-1])


@kernel
def _find_path(
    root: int,
    arcs: Arcs,
    holdings: Holdings,
    moves: Moves,
    search: Search,
    surplus: np.ndarray,
    prices: np.ndarray,
) -> int:
    """The nearest site with room. Raises prices so that the path to it costs nothing."""
    distance, heap = search.distance, search.heap
    distance[root], heap[0], search.reached[0] = 0.0, root, root
    queued = reached = np.int64(1)
    short, length = np.int64(-1), np.inf
    while queued > 0 and distance[heap[0]] < length:
        site = heap[0]
        queued -= 1
        _sift_down(heap, search.heap_index, distance, queued)
        if moves.end[site] == STALE:
            _list_moves(site, arcs, holdings, moves)
        so_far, price = distance[site], prices[site]
        for move in range(moves.first[site], moves.end[site]):
            other = np.int64(moves.to_site[move])
            through = so_far + max(0.0, moves.cost[move] + (prices[other] - price))
            if through >= min(distance[other], length):
                continue
            if distance[other] == np.inf:
                search.reached[reached] = other
                reached += 1
                search.heap_index[other] = queued
                queued += 1
            distance[other] = through
            search.old_arc[other], search.new_arc[other] = moves.old_arc[move], moves.new_arc[move]
            _sift_up(heap, search.heap_index, distance, other)
            if surplus[other] < 0:
                short, length = other, through
    if short < 0:
        raise RuntimeError("The arcs cannot carry a whole plan.")
    for index in range(reached):
        site = search.reached[index]
        prices[site] += max(0.0, length - distance[site])
        distance[site] = np.inf
    return int(short)


@kernel
def _list_moves(site: int, arcs: Arcs, holdings: Holdings, moves: Moves) -> None:
    if moves.used[0] + len(moves.end) > len(moves.cost):
        moves.used[0] = 0
        for other in range(len(moves.end)):
            moves.end[other] = STALE
    end = moves.first[site] = moves.used[0]
    for held in range(holdings.first[site], holdings.end[site]):
        old = holdings.arc[held]
        point, old_cost = arcs.point[old], arcs.cost[old]
        for new in range(np.uint64(arcs.first[point]), np.uint64(arcs.first[point + 1])):
            to_site, cost = np.uint32(arcs.site[new]), arcs.cost[new] - old_cost
            move = moves.slot[to_site]
            if move == STALE:
                move = moves.slot[to_site] = end
                end += 1
            elif cost >= moves.cost[move]:
                continue
            moves.to_site[move], moves.cost[move] = to_site, cost
            moves.old_arc[move], moves.new_arc[move] = old, new
    moves.end[site] = moves.used[0] = end
    for move in range(moves.first[site], end):
        moves.slot[moves.to_site[move]] = STALE


@kernel
def _shift(
    root: int,
    short: int,
    arcs: Arcs,
    holdings: Holdings,
    moves: Moves,
    search: Search,
    surplus: np.ndarray,
) -> None:
    """Move as much mass as the path from `root` to `short` allows."""
    amount, site = min(surplus[root], -surplus[short]), short
    while site != root:
        amount = min(amount, arcs.flow[search.old_arc[site]])
        site = arcs.site[search.old_arc[site]]
    surplus[root] -= amount
    surplus[short] += amount
    site = short
    while site != root:
        old, new = search.old_arc[site], search.new_arc[site]
        if arcs.flow[new] == 0:
            holdings.arc[holdings.end[site]] = new
            holdings.end[site] += 1
            moves.end[site] = STALE
        arcs.flow[new] += amount
        arcs.flow[old] -= amount
        site = arcs.site[old]
        if arcs.flow[old] == 0:
            held = holdings.first[site]
            while holdings.arc[held] != old:
                held += 1
            holdings.end[site] -= 1
            holdings.arc[held] = holdings.arc[holdings.end[site]]
            moves.end[site] = STALE


@kernel
def _sift_up(heap: np.ndarray, heap_index: np.ndarray, distance: np.ndarray, site: int) -> None:
    at = heap_index[site]
    while at > 0 and distance[heap[(at - 1) >> 1]] > distance[site]:
        heap[at] = heap[(at - 1) >> 1]
        heap_index[heap[at]] = at
        at = (at - 1) >> 1
    heap[at], heap_index[site] = site, at


@kernel
def _sift_down(heap: np.ndarray, heap_index: np.ndarray, distance: np.ndarray, size: int) -> None:
    """Put the entry just past the heap's new `size` in place of its top."""
    site, at, child = heap[size], 0, 1
    while child < size:
        child += child + 1 < size and distance[heap[child + 1]] < distance[heap[child]]
        if distance[heap[child]] >= distance[site]:
            break
        heap[at] = heap[child]
        heap_index[heap[at]] = at
        at, child = child, 2 * child + 1
    heap[at], heap_index[site] = site, at
