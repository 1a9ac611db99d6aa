"""The leaves that are kept for one star, and the weights of their models."""

from typing import NamedTuple

import numpy as np

from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import exp
from catalogdb.fitter.lanes import WIDTH, Lanes, load, splat, store, total, where
from catalogdb.fitter.prefetch import prefetch
from catalogdb.fitter.resolved.likelihood import Star, score_models
from catalogdb.fitter.resolved.tree import BLOCKS_PER_LEAF, LEAF_SIZE, Tree, Weights

LOG_SMALLEST_WEIGHT = -40  # relative to the best model. Its square is still a normal single-precision number

TALLY = np.dtype(
    [
        ("log_best", "f8"),  # the largest log posterior
        ("best_slot", "i8"),
        ("chi2_min", "f8"),
        ("chi2_slot", "i8"),
        ("mass", "f8"),  # the summed posterior, relative to the largest
        ("n_leaves", "i8"),
        ("sample_size", "f8"),  # the effective number of leaves in a sample, or infinity if none was needed
    ]
)


class Found(NamedTuple):
    """The leaves that a search has kept, in room that one star after another uses."""

    leaf: np.ndarray
    chance: np.ndarray  # that the leaf had of being kept. It stands for 1 / chance like it
    mass: np.ndarray  # its summed weight, over that chance
    weight: np.ndarray  # (kept leaf, model) the posterior, relative to the best model's
    opened: np.ndarray  # (node,) a bit for each child that the search for the best models opened
    work: np.ndarray

    @classmethod
    def room_for(cls, tree: Tree) -> "Found":
        """Room for every leaf. The system gives it memory only as it is written."""
        n = len(tree.places) // LEAF_SIZE
        weight, work = np.empty((n, LEAF_SIZE), np.float32), np.empty(2 * tree.models.shape[1], np.float32)
        return cls(np.empty(n, np.int64), np.empty(n), np.empty(n), weight, np.empty(len(tree.boxes), np.uint16), work)


@inline
def score_block(
    star: Star, tree: Tree, weights: Weights, block: int, following: int, work: np.ndarray
) -> tuple[Lanes, Lanes]:
    """The χ² and log posterior of a block's models. Meanwhile fetch the same block of the following leaf."""
    ahead = following * BLOCKS_PER_LEAF + block % BLOCKS_PER_LEAF
    prefetch(tree.models[ahead])
    prefetch(weights.models[ahead * WIDTH : (ahead + 1) * WIDTH])
    log_weight = load(weights.models, block * WIDTH)
    chi2, log_likelihood = score_models(star, tree.models[block], work)
    return where(log_weight > -np.inf, chi2, np.inf), log_weight + log_likelihood


@inline
def weigh(found: Found, place: int, chance: float, log_best: float) -> float:
    """Turn a kept leaf's log posteriors into weights, and return the mass that it stands for."""
    weight, mass = found.weight[place], splat(0)
    for start in range(0, LEAF_SIZE, WIDTH):
        relative = load(weight, start) - log_best
        weights_here = where(relative > LOG_SMALLEST_WEIGHT, exp(relative), 0)
        store(weight, start, weights_here)
        mass += weights_here
    found.chance[place], found.mass[place] = chance, total(mass) / chance
    return found.mass[place]


@step
def drop_light_leaves(found: Found, least_mass: float, tally: np.void) -> None:
    """They are not worth adding to the marginals."""
    n_kept, mass = 0, 0.0
    for place in range(tally["n_leaves"]):
        found.leaf[n_kept], found.chance[n_kept] = found.leaf[place], found.chance[place]
        found.mass[n_kept] = found.mass[place]
        for start in range(0, LEAF_SIZE, WIDTH):
            store(found.weight[n_kept], start, load(found.weight[place], start))
        if found.mass[place] > least_mass:
            n_kept, mass = n_kept + 1, mass + found.mass[place]
    tally["n_leaves"], tally["mass"] = n_kept, mass
