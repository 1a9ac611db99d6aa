"""Each star's likelihood, summed over the models of each class.

A model is left out only if it lies beyond a fixed χ². That does not depend on the models' weights, so the
sums serve whatever weights a population fit later gives to the classes.
"""

import numpy as np
from scipy.special import chdtri

from catalogdb.fitter.jit import kernel, step
from catalogdb.fitter.lane_math import exp
from catalogdb.fitter.lanes import WIDTH, first_lane, lane_bits, load, store
from catalogdb.fitter.resolved.fit import Photometry
from catalogdb.fitter.resolved.likelihood import Star, bound_boxes, score_models
from catalogdb.fitter.resolved.tree import BLOCKS_PER_LEAF, Tree, Weights

LOST_SHARE = 1e-4  # of any model's measurements, that lie beyond the limit
_MOST_WAITING = 16 * WIDTH


@step
def _add_leaf(
    star: Star, tree: Tree, weights: Weights, leaf: int, scale_and_limit: tuple, work: np.ndarray, sums: np.ndarray
) -> None:
    log_scale, limit = scale_and_limit
    for block in range(leaf * BLOCKS_PER_LEAF, (leaf + 1) * BLOCKS_PER_LEAF):
        chi2, log_likelihood = score_models(star, tree.models[block], work)
        near = lane_bits(chi2 < limit)
        store(work, 0, exp(load(weights.models, block * WIDTH) + log_likelihood + log_scale))
        while near:
            lane = first_lane(near)
            near &= near - 1
            sums[tree.places[block * WIDTH + lane]] += work[lane]


@kernel
def _add(
    tree: Tree, weights: Weights, stars: Photometry, log_scale: np.ndarray, limits: np.ndarray, sums: np.ndarray
) -> None:
    work, waiting = np.empty(2 * tree.models.shape[1], np.float32), np.empty(_MOST_WAITING, np.int64)
    for i in range(len(sums)):
        star = Star(stars.flux[i], stars.inverse_error[i], stars.bands[i], stars.n_observed[i])
        waiting[0], n_waiting = len(tree.boxes) - 1, 1
        while n_waiting:
            n_waiting -= 1
            node = waiting[n_waiting]
            chi2, _ = bound_boxes(star, tree.boxes[node], work)
            wanted = lane_bits((chi2 < limits[star.n_observed]) & (load(weights.boxes[node], 0) > -np.inf))
            while wanted:
                lane = first_lane(wanted)
                wanted &= wanted - 1
                if tree.first_child[node] < 0:
                    _add_leaf(
                        star, tree, weights, node * WIDTH + lane, (log_scale[i], limits[star.n_observed]), work, sums[i]
                    )
                else:
                    waiting[n_waiting] = tree.first_child[node] + lane
                    n_waiting += 1


def class_sums(tree: Tree, weights: Weights, stars: Photometry, log_scale: np.ndarray, n_classes: int) -> np.ndarray:
    """(star, class), each star's times its own scale. The tree's `places` are the models' classes."""
    sums = np.zeros((len(log_scale), n_classes), np.float32)
    limits = chdtri(np.arange(stars.flux.shape[1] + 1), LOST_SHARE).astype(np.float32)
    _add(tree, weights, stars, log_scale.astype(np.float32), limits, sums)
    return sums
