"""The rest of a star's posterior, beyond the leaves that held its records: all of it, or a sample if it is broad.

The tree is descended a level at a time. A box is passed over if the bound on its mass proves it negligible. If more
boxes remain than the budget, each is kept with a chance in proportion to that bound, and heavy ones for certain. A kept
leaf then counts 1 / chance times (Horvitz and Thompson 1952). A loose bound adds noise but no bias, and no rare leaf
can turn out heavier than was allowed for. The sampling is systematic in the tree's order, so even over the fluxes.
"""

from typing import NamedTuple

import numpy as np

from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import exp
from catalogdb.fitter.lanes import WIDTH, first_lane, load, smaller, splat, store, total, where
from catalogdb.fitter.prefetch import prefetch
from catalogdb.fitter.resolved.leaves import Found, score_block, weigh
from catalogdb.fitter.resolved.likelihood import Star, bound_boxes
from catalogdb.fitter.resolved.tree import BLOCKS_PER_LEAF, Tree, Weights
from catalogdb.fitter.rng import random_bits

_CHANCE_BITS = 24  # chances are summed as whole numbers, so that rounding cannot lose a certain box
_KEEP_ALL = 1e-30  # a threshold below every bound
_SETTLED = 0.95  # a threshold that falls less than this in a pass is near enough
_FETCH_AHEAD = 2  # boxes


class Descent(NamedTuple):
    """The boxes that were kept, level after level from the root, in room that one star after another uses."""

    box: np.ndarray  # a node's number, or on the last level a leaf's
    parent: np.ndarray  # its place in these arrays
    chance: np.ndarray  # of reaching the box from the root
    mass: np.ndarray  # that the sampled leaves below it stand for
    bound: np.ndarray  # (kept node of one level × lane) on the mass that each child would stand for

    @classmethod
    def room_for(cls, tree: Tree) -> "Descent":
        n = len(tree.boxes) * WIDTH + 2
        return cls(np.empty(n, np.int64), np.empty(n, np.int64), np.empty(n), np.empty(n), np.empty(n, np.float32))


class Request(NamedTuple):
    budget: float  # boxes to keep on each level
    negligible: float  # a mass, relative to the best model
    log_best: float
    seed: np.uint64


@step
def _bound_children(
    star: Star, tree: Tree, weights: Weights, request: Request, level: tuple[int, int], found: Found, descent: Descent
) -> None:
    """Those that are negligible, or that have been opened already, get 0."""
    start, stop = level
    for place in range(start, stop):
        node, ahead = descent.box[place], descent.box[min(place + _FETCH_AHEAD, stop - 1)]
        prefetch(tree.boxes[ahead])
        prefetch(weights.boxes[ahead])
        _, log_likelihood = bound_boxes(star, tree.boxes[node], found.work)
        log_mass = load(weights.boxes[node], 0) + log_likelihood - request.log_best
        bound = exp(log_mass) * (1 / descent.chance[place])
        first, opened = (place - start) * WIDTH, np.int64(found.opened[node])
        store(descent.bound, first, where(bound > request.negligible, bound, 0))
        while opened:
            descent.bound[first + first_lane(opened)] = 0
            opened &= opened - 1


@step
def _threshold(bounds: np.ndarray, budget: float) -> float:
    """The bound from which a box is certain, such that the chances sum to the budget, or a little less."""
    threshold = np.inf
    while True:
        n_boxes = n_certain = light = splat(0)
        for start in range(0, len(bounds), WIDTH):
            masses = load(bounds, start)
            n_boxes += where(masses > 0, 1, 0)
            n_certain += where(masses >= threshold, 1, 0)
            light += where(masses < threshold, masses, 0)
        if total(n_boxes) <= budget:
            return _KEEP_ALL
        lower = total(light) / max(budget - total(n_certain), 1)
        if not lower < _SETTLED * threshold:
            return max(min(lower, threshold), _KEEP_ALL)
        threshold = lower


@step
def _keep_children(tree: Tree, request: Request, level: tuple[int, int], found: Found, descent: Descent) -> int:
    """Append the next level, and return its end. An opened node is certain, and an opened leaf is counted already."""
    start, stop = level
    chances, has_leaves = descent.bound[: (stop - start) * WIDTH], tree.first_child[descent.box[start]] < 0
    scale = 1 / _threshold(chances, request.budget)
    reach = (stop << _CHANCE_BITS) + np.int64(random_bits(request.seed, start) >> np.uint64(64 - _CHANCE_BITS))
    for first in range(0, len(chances), WIDTH):
        store(chances, first, smaller(load(chances, first) * scale, 1))
        opened = 0 if has_leaves else np.int64(found.opened[descent.box[start + first // WIDTH]])
        while opened:
            chances[first + first_lane(opened)] = 1
            opened &= opened - 1
    for child in range(len(chances)):  # each place is left with the child that carries `reach` past it
        descent.box[np.uint64(reach >> _CHANCE_BITS)] = child
        reach += np.int64(chances[child] * np.float32(1 << _CHANCE_BITS))
    end = int(reach >> _CHANCE_BITS)
    for place in range(stop, end):
        child = descent.box[place]
        parent = start + child // WIDTH
        node = descent.box[parent]
        descent.box[place] = (node * WIDTH if has_leaves else tree.first_child[node]) + child % WIDTH
        descent.parent[place], descent.chance[place] = parent, descent.chance[parent] * chances[child]
        descent.mass[place] = 0
    return end


@inline
def _variance(descent: Descent, n_kept: int) -> float:
    """Of the sampled mass, were each box kept independently of the others. It sums the masses up to the root."""
    variance = 0.0
    for place in range(n_kept - 1, 0, -1):
        parent = descent.parent[place]
        descent.mass[parent] += descent.mass[place]
        variance += (descent.chance[parent] - descent.chance[place]) * descent.mass[place] ** 2
    return variance


@step
def add_leaves(
    star: Star, tree: Tree, weights: Weights, request: Request, found: Found, descent: Descent, tally: np.void
) -> None:
    """Add to what `find_records` has put in `found` and `tally`."""
    descent.box[0], descent.chance[0], descent.mass[0] = len(tree.boxes) - 1, 1.0, 0.0
    start, stop, at_leaves = 0, 1, False
    while not at_leaves:
        at_leaves = tree.first_child[descent.box[start]] < 0
        _bound_children(star, tree, weights, request, (start, stop), found, descent)
        start, stop = stop, _keep_children(tree, request, (start, stop), found, descent)
    for kept in range(start, stop):
        leaf, following, place = descent.box[kept], descent.box[min(kept + _FETCH_AHEAD, stop - 1)], tally["n_leaves"]
        for part in range(BLOCKS_PER_LEAF):
            _, log_posterior = score_block(star, tree, weights, leaf * BLOCKS_PER_LEAF + part, following, found.work)
            store(found.weight[place], part * WIDTH, log_posterior)
        found.leaf[place], descent.mass[kept] = leaf, weigh(found, place, descent.chance[kept], request.log_best)
        tally["n_leaves"] += 1
    variance = _variance(descent, stop)
    tally["mass"] += descent.mass[0]
    tally["sample_size"] = tally["mass"] ** 2 / variance
