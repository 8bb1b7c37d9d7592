"""Exact transport with no dense cost matrix: solve on a few arcs, until no other arc helps.

Prices are first estimated on ever finer samples. The network simplex then starts from them, which
POT's sparse `emd` cannot, on each point's cheapest arcs.
"""

import numpy as np

from prostate_da.transport.cloud import Cloud, Solution
from prostate_da.transport.geometry import LATTICE_RADIUS
from prostate_da.transport.network import OFFER_TOLERANCE, Arcs, Network
from prostate_da.transport.prices import guess_prices
from prostate_da.transport.simplex import Simplex

FREE_DOUBLINGS = 9


def solve_sparse(sites: Cloud, points: Cloud) -> Solution:
    """The optimal plan from the smaller cloud, `sites`, to the larger."""
    site_order, point_order = sites.neighbour_order(), points.neighbour_order()
    sites, points = sites.subset(site_order), points.subset(point_order)
    network, guess = guess_prices(sites, points)
    simplex = _optimum(network, guess)
    paid = network.arcs.best_offers(simplex.prices) - OFFER_TOLERANCE
    site, point, flow = simplex.flows()
    bound = points.mean(paid) - sites.mean(simplex.prices)
    return Solution(site_order[site], point_order[point], flow, bound)


def _optimum(network: Network, guess: np.ndarray) -> Simplex:
    """Raise the toll until the hub is idle, and add arcs until none undercuts."""
    simplex = Simplex(network.arcs, network.capacity, network.mass, guess)
    toll = _first_toll(network.arcs, guess)
    # Past this toll, the stored arcs may be what keeps the hub busy, and prices would run away.
    high_toll = min(toll * 2**FREE_DOUBLINGS, LATTICE_RADIUS**2)
    while True:
        simplex.solve(network.arcs, toll)
        needs_check = simplex.hub_flow == 0 or toll >= high_toll
        if needs_check and len(undercut := network.undercut(simplex.prices)):
            network.widen(simplex.prices, undercut)
        elif simplex.hub_flow:
            toll *= 2
        else:
            return simplex


def _first_toll(arcs: Arcs, guess: np.ndarray) -> int:
    """High enough to open about one more arc for each site."""
    losses = arcs.offers(guess) - arcs.best_offers(guess)[arcs.point]
    rank = min(len(arcs.first) + len(guess), len(losses) - 1)
    return max(1, int(np.partition(losses, rank)[rank]))
