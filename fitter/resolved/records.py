"""Branch and bound for a star's two records: the best model and the smallest χ². Both are exact."""

import heapq

import numpy as np

from catalogdb.fitter.jit import inline, kernel
from catalogdb.fitter.lanes import WIDTH, Lanes, first_lane, greatest, lane_bits, load, store
from catalogdb.fitter.resolved.leaves import LOG_SMALLEST_WEIGHT, Found, score_block, weigh
from catalogdb.fitter.resolved.likelihood import Star, bound_boxes_closely
from catalogdb.fitter.resolved.tree import BLOCKS_PER_LEAF, Tree, Weights


@inline
def _note_records(tally: np.void, first_slot: int, chi2: Lanes, log_posterior: Lanes) -> None:
    if lane_bits(log_posterior > tally["log_best"]):
        best = greatest(log_posterior)
        tally["log_best"], tally["best_slot"] = best, first_slot + first_lane(lane_bits(log_posterior >= best))
    if lane_bits(chi2 < tally["chi2_min"]):
        least = -greatest(-chi2)
        tally["chi2_min"], tally["chi2_slot"] = least, first_slot + first_lane(lane_bits(chi2 <= least))


@inline
def _open_leaf(
    star: Star, tree: Tree, weights: Weights, leaf: int, following: int, found: Found, tally: np.void
) -> None:
    """Note its records, and keep its log posteriors if any of them counts."""
    place, counting = tally["n_leaves"], 0
    for part in range(BLOCKS_PER_LEAF):
        block = leaf * BLOCKS_PER_LEAF + part
        chi2, log_posterior = score_block(star, tree, weights, block, following, found.work)
        _note_records(tally, block * WIDTH, chi2, log_posterior)
        store(found.weight[place], part * WIDTH, log_posterior)
        counting |= lane_bits(log_posterior - tally["log_best"] > LOG_SMALLEST_WEIGHT)
    found.leaf[place] = leaf
    tally["n_leaves"] += counting != 0


@inline
def _contenders(chi2: Lanes, log_peak: Lanes, tally: np.void, exhaustive: bool) -> int:
    """A bit for each box whose bounds leave room for a record."""
    could_win = lane_bits(log_peak > tally["log_best"]) | lane_bits(chi2 < tally["chi2_min"])
    return lane_bits(log_peak > -np.inf) & (-1 if exhaustive else could_win)


@kernel
def find_records(star: Star, tree: Tree, weights: Weights, exhaustive: bool, found: Found, tally: np.void) -> None:
    """Start `tally` and `found` with the leaves that had to be opened, or with all of them."""
    tally["log_best"], tally["chi2_min"], tally["mass"], tally["n_leaves"] = -np.inf, np.inf, 0.0, 0
    found.opened[:] = 0
    bounds = np.empty(2 * WIDTH, np.float32)
    waiting = [(np.float32(0), np.float32(-np.inf), len(tree.boxes) - 1, -1)]
    while waiting:
        least_chi2, minus_log_peak, node, parent = heapq.heappop(waiting)
        if least_chi2 >= tally["chi2_min"] and -minus_log_peak <= tally["log_best"] and not exhaustive:
            continue
        if parent >= 0:
            found.opened[parent] |= 1 << (node - tree.first_child[parent])
        chi2, log_likelihood = bound_boxes_closely(star, tree.boxes[node], found.work)
        log_peak = load(weights.peaks[node], 0) + log_likelihood
        wanted = _contenders(chi2, log_peak, tally, exhaustive)
        if tree.first_child[node] < 0:
            while wanted:
                lane = first_lane(wanted)
                wanted &= wanted - 1
                following = first_lane(wanted) if wanted else lane
                _open_leaf(star, tree, weights, node * WIDTH + lane, node * WIDTH + following, found, tally)
                found.opened[node] |= 1 << lane
                wanted &= _contenders(chi2, log_peak, tally, exhaustive)
            continue
        store(bounds, 0, chi2)
        store(bounds, WIDTH, -log_peak)
        for lane in range(WIDTH):
            if wanted >> lane & 1:
                heapq.heappush(waiting, (bounds[lane], bounds[WIDTH + lane], tree.first_child[node] + lane, node))
    for place in range(tally["n_leaves"]):
        tally["mass"] += weigh(found, place, 1.0, tally["log_best"])
