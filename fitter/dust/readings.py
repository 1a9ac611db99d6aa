"""What each star says about a profile of A_V, from draws whose prior was flat in A_V on both sides of zero.

A profile is linear between its nodes. A star's likelihood is the mean, over its draws, of a normal about the profile.
Its slope and curvature under a shift of the profile make it a reading of A_V with a normal error, as in expectation
propagation (Minka 2001). So the dust nearby chooses among a star's solutions, such as dwarf and giant.
"""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.jit import kernel

OUTLIER_SHARE = 0.03
OUTLIER_DENSITY = OUTLIER_SHARE / 6  # per mag of A_V
LEAST_CURVATURE = 0.1  # of that of an exact star. Between two of a star's solutions, the true one is negative


class Draws(NamedTuple):
    place: np.ndarray  # (star, draw): the distance, counted in nodes
    av: np.ndarray  # (star, draw)
    spread: np.ndarray  # (star,): of `av`


class Readings(NamedTuple):
    shares: np.ndarray  # (star, node): where the star is
    scores: np.ndarray  # (star, node): the slope of ln L in each node's A_V
    curvature: np.ndarray  # of -ln L, under a shift of all the nodes
    variance: np.ndarray  # of the normal that the star was held against

    @property
    def slope(self) -> np.ndarray:
        return self.scores.sum(axis=1)

    @property
    def noise(self) -> np.ndarray:
        """The variance of the star's own error."""
        return np.maximum(1 / self.curvature - self.variance, 0)


@kernel
def read_stars(draws: Draws, means: np.ndarray, variances: np.ndarray, blur: float) -> Readings:
    """Each star is held against a normal, whose mean and variance are given at the nodes.

    Too few draws would fall under a narrow normal, so `blur` times the star's spread is added to its width. That
    changes no reading whose likelihood is normal.
    """
    n_stars, n_draws = draws.av.shape
    shares, scores = np.zeros((n_stars, len(means)), np.float32), np.zeros((n_stars, len(means)), np.float32)
    curvature, met = np.empty(n_stars), np.empty(n_stars)
    for star in range(n_stars):
        added = (blur * draws.spread[star]) ** 2
        weights, slopes, squares, precisions = 0.0, 0.0, 0.0, 0.0
        for draw in range(n_draws):
            node = int(draws.place[star, draw])
            onward = draws.place[star, draw] - node
            precision = 1 / (variances[node] + onward * (variances[node + 1] - variances[node]) + added)
            miss = draws.av[star, draw] - means[node] - onward * (means[node + 1] - means[node])
            slope = miss * precision
            weight = math.sqrt(precision) * math.exp(-min(0.5 * miss * slope, 50.0))
            weights, precisions = weights + weight, precisions + weight * precision
            slopes, squares = slopes + weight * slope, squares + weight * slope**2
            shares[star, node] += weight * (1 - onward)
            shares[star, node + 1] += weight * onward
            scores[star, node] += weight * slope * (1 - onward)
            scores[star, node + 1] += weight * slope * onward
        belongs = max(weights / (weights + OUTLIER_DENSITY * n_draws * math.sqrt(2 * math.pi)), 1e-6)
        for node in range(len(means)):
            shares[star, node] /= weights
            scores[star, node] *= belongs / weights
        bend = (precisions - squares) / weights + (slopes / weights) ** 2
        met[star] = weights / precisions
        curvature[star] = belongs * max(bend, LEAST_CURVATURE / met[star])
    return Readings(shares, scores, curvature, met)
