"""Systematic sampling: items are laid end to end by weight, and those under evenly spaced points are taken."""

import math

import numpy as np

from catalogdb.fitter.jit import step
from catalogdb.fitter.rng import uniform


@step
def take_evenly(weights: np.ndarray, offset: float, starts: np.ndarray, chosen: np.ndarray) -> None:
    """Fill `chosen` with the items under the points 0, 1, 2, ..., and `starts` with where each item begins among those.

    The first item begins `offset`, from 0 to 1, before the first point. `starts` also gets the end of the last.
    """
    length = 0.0
    for item in range(len(weights)):
        length += weights[item]
    scale = len(chosen) / length * (1 + 1e-9)  # so that rounding cannot leave the last point past the end
    for point in range(len(chosen)):
        chosen[point] = 0

    # Each item claims the next point, and loses it to a later one if it is too short. No branch is hard to predict.
    starts[0] = passed = -offset
    for item in range(len(weights)):
        claimed = math.ceil(passed)
        if claimed < len(chosen):
            chosen[np.uint64(claimed)] = item
        passed += weights[item] * scale
        starts[item + 1] = passed
    latest = np.uint32(0)
    for point in range(len(chosen)):
        latest = max(latest, chosen[point])
        chosen[point] = latest


@step
def resample(weights: np.ndarray, seed: np.uint64, starts: np.ndarray, chosen: np.ndarray) -> None:
    """Fill `chosen` with equally weighted draws, shuffled so that any first few are a fair sample."""
    take_evenly(weights, uniform(seed, 0), starts, chosen)
    for draw in range(len(chosen)):
        place = np.uint32(uniform(seed, 1 + draw) * (draw + 1))
        chosen[draw], chosen[place] = chosen[place], chosen[draw]
