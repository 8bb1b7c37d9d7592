"""The network simplex, started from guessed prices and kept warm while arcs are added.

Its tree has the sites, then the points, then a hub. Each point starts at its best site, and the
hub takes what a site has too much or lends what it lacks, for a toll. A higher toll lets prices
stray further from the guess, until the hub carries nothing. All sums are of whole numbers.
"""

from typing import NamedTuple

import numpy as np

from prostate_da.jit import kernel
from prostate_da.transport.network import Arcs

NONE = -1
FEWEST_SEARCHED = 24
# Repricing this many nodes takes about as long as searching one point's arcs.
NODES_A_POINT = 6


class Tree(NamedTuple):
    """Each node's edge to its parent: its `flow`, whether that `rises`, and the `step` in price.

    A point's price is what it pays. Most points are leaves, and those are in no list of children:
    their `depth` is 0 and their `price` is not kept up. An edge with no flow always rises, which
    keeps the simplex from cycling. Children are listed from `first_child` to ever `older` ones.
    """

    parent: np.ndarray
    flow: np.ndarray
    rises: np.ndarray
    step: np.ndarray
    price: np.ndarray
    depth: np.ndarray
    first_child: np.ndarray
    older: np.ndarray
    younger: np.ndarray
    queue: np.ndarray


class Simplex:
    def __init__(self, arcs: Arcs, capacity: np.ndarray, mass: np.ndarray, guess: np.ndarray):
        self.sites, self.hub = len(capacity), len(capacity) + len(mass)
        self._guess = guess.astype(np.int64)
        self._restless = np.zeros(len(mass), bool)
        best = arcs.best(guess)
        surplus = -capacity
        np.add.at(surplus, arcs.site[best], mass)
        self.tree = tree = Tree(
            np.concatenate(
                [np.full(self.sites, self.hub), arcs.site[best], [NONE]], dtype=np.int32
            ),
            np.concatenate([np.abs(surplus), mass, [0]]),
            np.concatenate([surplus >= 0, np.ones(len(mass) + 1, bool)]),
            np.concatenate([self._guess, arcs.cost[best].astype(np.int64), [0]]),
            np.zeros(self.hub + 1, np.int64),
            np.zeros(self.hub + 1, np.int32),
            *np.full((4, self.hub + 1), NONE, np.int32),
        )
        for site in range(self.sites):
            _attach(tree, site, self.hub)

    @property
    def prices(self) -> np.ndarray:
        return self.tree.price[: self.sites].astype(float)

    @property
    def hub_flow(self) -> int:
        return int(self.tree.flow[self._at_hub].sum())

    @property
    def _at_hub(self) -> np.ndarray:
        return np.flatnonzero(self.tree.parent[: self.sites] == self.hub)

    def solve(self, arcs: Arcs, toll: int) -> None:
        """Pivot until none of `arcs` lowers the cost."""
        tree, at_hub = self.tree, self._at_hub
        tree.step[at_hub] = self._guess[at_hub] + np.where(tree.rises[at_hub], toll, -toll)
        _reprice_each(tree, at_hub)
        # Only the few points that were ever near a tie are searched for each pivot.
        while _mark_restless(tree, arcs, self.sites, self._restless):
            _pivot_until_content(tree, arcs, self.sites, np.flatnonzero(self._restless))

    def flows(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The site, point and amount of each flow, once the hub carries none."""
        child = np.flatnonzero(self.tree.flow)
        ends = child, self.tree.parent[child]
        return np.minimum(*ends), np.maximum(*ends) - self.sites, self.tree.flow[child]


@kernel
def _best_saving(tree: Tree, arcs: Arcs, sites: int, point: int) -> tuple[int, int]:
    """How much less than now the point could pay, and by which arc."""
    paid = tree.price[tree.parent[sites + point]] + tree.step[sites + point]
    least, best = paid, 0
    for arc in range(arcs.first[point], arcs.first[point + 1]):
        at = np.uint64(arc)  # Unsigned indices spare numba's check for negative ones.
        offer = np.int64(arcs.cost[at]) + tree.price[np.uint32(arcs.site[at])]
        if offer < least:
            least, best = offer, arc
    return paid - least, best


@kernel
def _mark_restless(tree: Tree, arcs: Arcs, sites: int, restless: np.ndarray) -> bool:
    found = False
    for point in range(len(restless)):
        if _best_saving(tree, arcs, sites, point)[0] > 0:
            restless[point] = found = True
    return found


@kernel
def _pivot_until_content(tree: Tree, arcs: Arcs, sites: int, points: np.ndarray) -> None:
    """Go round the points, and take the best saving of every few.

    The more nodes the last pivots repriced, the longer it pays to search for a good one.
    """
    at = searched = most = chosen = chosen_point = repriced = 0
    while most > 0 or searched < len(points):
        at = at + 1 if at + 1 < len(points) else 0
        saving, arc = _best_saving(tree, arcs, sites, points[at])
        if saving > most:
            most, chosen, chosen_point = saving, arc, points[at]
        searched += 1
        if most > 0 and searched >= min(FEWEST_SEARCHED + repriced // NODES_A_POINT, len(points)):
            site, cost = np.int64(arcs.site[chosen]), np.int64(arcs.cost[chosen])
            repriced += (_pivot(tree, sites + chosen_point, site, cost) - repriced) // 16
            searched = most = 0


@kernel
def _pivot(tree: Tree, point: int, site: int, cost: int) -> int:
    """Send all that can go round the cycle which this arc closes, and drop an emptied edge.

    Returns how many nodes were repriced.
    """
    parent, flow, rises, step, depth = tree.parent, tree.flow, tree.rises, tree.step, tree.depth
    if depth[point] == 0:
        _attach(tree, point, np.int64(parent[point]))
        _reprice(tree, point)

    # Flow comes down from the apex to the point, and goes up from the site. The last tie leaves.
    down, up = point, site
    least_down = least_up = np.iinfo(np.int64).max
    emptied_down = emptied_up = NONE
    while down != up:
        if depth[down] >= depth[up]:
            if rises[down] and flow[down] < least_down:
                least_down, emptied_down = flow[down], down
            down = parent[down]
        else:
            if not rises[up] and flow[up] <= least_up:
                least_up, emptied_up = flow[up], up
            up = parent[up]
    apex, amount = up, min(least_down, least_up)
    for node, change in ((point, -amount), (site, amount)):
        while node != apex:
            flow[node] += change if rises[node] else -change
            node = parent[node]

    # What the emptied edge held now hangs from the new arc, so the edges between them turn over.
    if least_up <= least_down:
        top, above, emptied, edge = site, point, emptied_up, (amount, False, -cost)
    else:
        top, above, emptied, edge = point, site, emptied_down, (amount, True, cost)
    node, loosened = top, max(emptied, parent[emptied])  # The point, or the hub, of that edge.
    while above != emptied:
        old_parent, turned = parent[node], (flow[node], not rises[node], -step[node])
        _detach(tree, node)
        _attach(tree, node, above)
        flow[node], rises[node], step[node] = edge
        above, node, edge = node, old_parent, turned
    repriced = _reprice(tree, top)
    if tree.first_child[loosened] == NONE and parent[loosened] != NONE:
        _detach(tree, loosened)
        depth[loosened] = 0
    return repriced


@kernel
def _reprice_each(tree: Tree, tops: np.ndarray) -> None:
    for top in tops:
        _reprice(tree, top)


@kernel
def _reprice(tree: Tree, top: int) -> int:
    """Set the price and depth of `top` and all below it, each from its parent's; count them."""
    queue, at, end = tree.queue, np.uint64(0), np.uint64(1)
    queue[0] = top
    # A queue with no branches, on unsigned indices, is several times as fast as a walk.
    while at < end:
        node = np.uint32(queue[at])
        parent = np.uint32(tree.parent[node])
        tree.price[node] = tree.price[parent] + tree.step[node]
        tree.depth[node] = tree.depth[parent] + 1
        queue[end] = tree.first_child[node]
        end += np.uint64(tree.first_child[node] != NONE)
        queue[end] = tree.older[node]
        end += np.uint64((tree.older[node] != NONE) & (at > 0))
        at += np.uint64(1)
    return int(np.int64(end))


@kernel
def _attach(tree: Tree, node: int, parent: int) -> None:
    older = tree.first_child[parent]
    tree.parent[node], tree.older[node], tree.younger[node] = parent, older, NONE
    tree.first_child[parent] = node
    if older != NONE:
        tree.younger[older] = node


@kernel
def _detach(tree: Tree, node: int) -> None:
    older, younger = tree.older[node], tree.younger[node]
    if older != NONE:
        tree.younger[older] = younger
    if younger != NONE:
        tree.older[younger] = older
    else:
        tree.first_child[tree.parent[node]] = older
