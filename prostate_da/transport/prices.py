"""Close guesses at the optimal prices. They decide how long the solver takes, not its answer."""

import math

import numpy as np
from scipy.ndimage import median_filter

from prostate_da.jit import kernel
from prostate_da.transport.cloud import Cloud
from prostate_da.transport.network import Arcs, Network

THINNING = 4
SMALLEST_LEVEL = 32
MAX_ROUNDS = 5
COOLING, STAGES, STEPS = 3.0, 4, 64
RIVALS, NEIGHBOURS = 3, 9


def guess_prices(sites: Cloud, points: Cloud) -> tuple[Network, np.ndarray]:
    """A network of promising arcs, and prices at which its sites are nearly full."""
    network, prices = Network(sites, points), _coarse_prices(sites, points)
    for _ in range(MAX_ROUNDS):
        lowest_offers = network.widen_all(prices)
        prices = _balanced(network, prices, _temperatures(lowest_offers))
        undercut = network.undercut(prices)
        if network.are_few(undercut):
            break
        prices = network.without_bargains(prices, undercut)
    return network, prices


def _coarse_prices(sites: Cloud, points: Cloud) -> np.ndarray:
    if len(points) <= SMALLEST_LEVEL:
        return np.zeros(len(sites))
    thinned = points.thinned(len(points) // THINNING)
    if len(thinned) >= len(sites):
        return guess_prices(sites, thinned)[1]
    # The roles swap, and what a point pays at its best site is its price with the sign changed.
    network, prices = guess_prices(thinned, sites)
    return -network.arcs.best_offers(prices)


def _temperatures(lowest_offers: np.ndarray) -> np.ndarray:
    """One for each point, as offers to an outlier lie much further apart than in a crowd."""
    gaps = lowest_offers[:, : RIVALS + 1][:, -1] - lowest_offers[:, 0]
    return np.maximum(np.maximum(gaps, median_filter(gaps, NEIGHBOURS)) / 2, 1.0)


def _balanced(network: Network, prices: np.ndarray, temperatures: np.ndarray) -> np.ndarray:
    """Sinkhorn-like steps with momentum, at falling temperatures."""
    # Many points a site make the coarser level's prices good, and heat would only bias them.
    first = max(0, int(math.log(len(network.points) / len(network.sites), COOLING)) - 2)
    stages = range(first, max(STAGES, first + 2))
    for stage in stages:
        coldness, previous = COOLING**stage / temperatures, prices
        for step in range(STEPS // len(stages)):
            demand, sensitivity, scratch = np.zeros((3, len(prices)))
            _soft_demand(network.arcs, network.mass, prices, coldness, demand, sensitivity, scratch)
            # Beyond its points' mean temperature, a change of a site's price is unpredictable.
            reach = demand / sensitivity
            current = prices + reach * np.clip(np.log(demand / network.capacity), -1, 1)
            prices = current + step / (step + 3) * np.clip(current - previous, -reach, reach)
            previous = current
    return np.rint(prices - np.median(prices))


@kernel
def _soft_demand(
    arcs: Arcs,
    mass: np.ndarray,
    prices: np.ndarray,
    coldness: np.ndarray,
    demand: np.ndarray,
    sensitivity: np.ndarray,
    weight: np.ndarray,
) -> None:
    """Share each point among its arcs by a softmin of their offers, and add up by site."""
    for point in range(len(mass)):
        # Unsigned indices spare numba's check for negative ones.
        first, end = np.uint64(arcs.first[point]), np.uint64(arcs.first[point + 1])
        best, total = np.inf, 0.0
        for arc in range(first, end):
            offer = weight[arc - first] = arcs.cost[arc] + prices[np.uint32(arcs.site[arc])]
            best = min(best, offer)
        for arc in range(first, end):
            # Close to exp(-loss), but faster, and kept above zero.
            eighth = min((weight[arc - first] - best) * coldness[point] / 8, 1e6)
            weight[arc - first] = (1 / (1 + eighth * (1 + eighth / 2))) ** 8
            total += weight[arc - first]
        scale = mass[point] / total
        for arc in range(first, end):
            site, share = np.uint32(arcs.site[arc]), weight[arc - first] * scale
            demand[site] += share
            sensitivity[site] += share * coldness[point]
