"""Find and weigh the models that matter to one star: its records first, then as many leaves as the accuracy needs."""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.jit import kernel
from catalogdb.fitter.resolved.leaves import Found, drop_light_leaves
from catalogdb.fitter.resolved.likelihood import Star
from catalogdb.fitter.resolved.records import find_records
from catalogdb.fitter.resolved.sampling import Descent, Request, add_leaves
from catalogdb.fitter.resolved.tree import Tree, Weights
from catalogdb.fitter.rng import random_bits

TOLERANCE = 5e-7  # the largest share of the posterior that a box may hold and be passed over

# For 95% of broad posteriors, the worst percentile's error in probability is under this over √(effective leaves).
# It came out at 0.5 to 0.6 on PHAT's grids, and at up to 0.8 on made-up ones in which a leaf's models are all alike.
_ERROR_OF_ONE_LEAF = 0.85
_FIRST_BUDGET = 0.35  # boxes a level for each effective leaf. Heavy leaves are summed exactly, so this often suffices
_LEAST_GROWTH, _MOST_GROWTH = 1.5, 4.0  # of a budget that fell short


class Effort(NamedTuple):
    tolerance: float  # 0 weighs every model
    sample_size: float  # the effective number of leaves that a sample must reach. Infinity never samples

    @classmethod
    def of(cls, tolerance: float, percentile_error: float) -> "Effort":
        root = _ERROR_OF_ONE_LEAF / percentile_error if percentile_error else math.inf
        return cls(float(tolerance), root * root)


class Room(NamedTuple):
    found: Found
    descent: Descent

    @classmethod
    def for_tree(cls, tree: Tree) -> "Room":
        return cls(Found.room_for(tree), Descent.room_for(tree))


@kernel
def search(
    star: Star, tree: Tree, weights: Weights, effort: Effort, seed: np.uint64, room: Room, tally: np.void
) -> None:
    """Fill `room.found` and `tally`. A sample that falls short is replaced by a larger one."""
    find_records(star, tree, weights, effort.tolerance == 0, room.found, tally)
    n_leaves, mass, budget = tally["n_leaves"], tally["mass"], _FIRST_BUDGET * effort.sample_size
    tally["sample_size"] = np.inf
    while mass > 0 and effort.tolerance > 0:
        tally["n_leaves"], tally["mass"], seed = n_leaves, mass, random_bits(seed, -1)
        request = Request(budget, effort.tolerance * mass, tally["log_best"], seed)
        add_leaves(star, tree, weights, request, room.found, room.descent, tally)
        if not tally["sample_size"] < effort.sample_size:
            break
        budget *= min(max(effort.sample_size / tally["sample_size"], _LEAST_GROWTH), _MOST_GROWTH)
    drop_light_leaves(room.found, 0.1 * effort.tolerance * tally["mass"], tally)
