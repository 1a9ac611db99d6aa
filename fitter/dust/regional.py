"""A tile's mean profile. The dust between two nodes is positive, and its prior allows both a haze and a thin cloud.

The likelihood is taken as quadratic about the current profile, which makes a step of MCMC cheap, and is then renewed.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from catalogdb.fitter.dust.matrices import product, single
from catalogdb.fitter.dust.readings import Draws, Readings, read_stars
from catalogdb.fitter.jit import inline, kernel
from catalogdb.fitter.rng import uniform

# The prior's mean is a disk with a Local Bubble, in round figures. Its width lets one step hold a hundred times that.
AV_PER_KPC, HEIGHT_KPC, BUBBLE_KPC, BUBBLE_DENSITY, LEAST_STEP_MAG = 1.0, 0.15, 0.1, 0.2, 0.001
LOG_SPREAD = 1.7
LEAST_SCATTER_MAG = 0.05
BLUR = 0.4  # small, since a thin cloud's distance rests on which side of it each star's A_V puts the star
N_ROUNDS, N_SWEEPS, DAMPING = 7, 400, 0.7
FARTHEST_TRADE = 4  # nodes


class Profile(NamedTuple):
    mean: np.ndarray  # (node,)
    covariance: np.ndarray


class Region(NamedTuple):
    profile: Profile
    scatter: np.ndarray  # (node,): the variance of stars about it
    without: list[Profile]  # each fold of the stars


def prior_steps(distance_kpc: np.ndarray, sin_b: float) -> np.ndarray:
    """ln of the median A_V between each node and the one before."""
    lengths = np.diff(distance_kpc, prepend=0)
    middle = distance_kpc - lengths / 2
    density = AV_PER_KPC * np.exp(-middle * abs(sin_b) / HEIGHT_KPC) * np.where(middle < BUBBLE_KPC, BUBBLE_DENSITY, 1)
    return np.log(density * lengths + LEAST_STEP_MAG) - LOG_SPREAD**2 / 2


def fit_region(draws: Draws, prior: np.ndarray, folds: np.ndarray, selection_slope: float, seed: int) -> Region:
    """`folds` numbers the stars' folds from 0. A star of a negative fold is never left out."""
    mean = _first_guess(draws, len(prior))
    steps = np.diff(mean, prepend=0).clip(0) + np.exp(prior)
    doubt, patchiness = np.zeros(len(prior)), 0.3**2

    def sample(slope: np.ndarray, information: np.ndarray, chain: int, n_sweeps: int) -> Profile:
        # From the nodes' A_V to the steps between them.
        slope = (slope + (information * mean).sum(axis=1))[::-1].cumsum()[::-1]
        information = information[::-1, ::-1].cumsum(axis=0).cumsum(axis=1)[::-1, ::-1]
        chain_seed = np.uint64((seed << 8) + chain)
        samples = _sample_steps(steps, slope.copy(), information.copy(), prior, chain_seed, n_sweeps)
        samples = samples[n_sweeps // 4 :].cumsum(axis=1)
        misses = single(samples - samples.mean(axis=0))
        return Profile(samples.mean(axis=0), product(single(misses.T), misses) / len(samples))

    for round_ in range(N_ROUNDS):
        scatter = LEAST_SCATTER_MAG**2 + patchiness * mean**2
        readings = read_stars(draws, single(mean), single(scatter + doubt), BLUR)
        slope, information = _quadratic(readings, selection_slope)
        if round_ == N_ROUNDS - 1:
            break
        profile = sample(slope, information, round_, N_SWEEPS)
        patchiness = _better_patchiness(patchiness, readings, mean)
        mean, doubt = mean + DAMPING * (profile.mean - mean), doubt + DAMPING * (profile.covariance.diagonal() - doubt)

    whole, without = sample(slope, information, N_ROUNDS, 2 * N_SWEEPS), []
    for fold in range(folds.max() + 1):
        own_slope, own = _quadratic(Readings(*(values[folds == fold] for values in readings)), selection_slope)
        without.append(sample(slope - own_slope, information - own, N_ROUNDS + 1 + fold, 2 * N_SWEEPS))
    return Region(whole, scatter, without)


def _first_guess(draws: Draws, n_nodes: int) -> np.ndarray:
    place = draws.place.mean(axis=1)
    order = np.argsort(place, kind="stable")
    rising = isotonic_regression(draws.av.mean(axis=1)[order], weights=1 / (draws.spread[order] ** 2 + 0.2**2)).x
    return np.interp(np.arange(n_nodes), place[order], rising.clip(0, np.quantile(rising, 0.97).clip(0)))


def _quadratic(readings: Readings, selection_slope: float) -> tuple[np.ndarray, np.ndarray]:
    """The slope of ln L in the nodes' A_V, and the information: that of A_V, and that of which node the star is at.

    Dust hides stars from a catalog, so those that are listed favour too little of it. `selection_slope` restores that.
    """
    aside = readings.scores - readings.slope[:, None] * readings.shares
    rows = single(np.vstack([np.sqrt(single(readings.curvature))[:, None] * readings.shares, aside]))
    slope = readings.scores.sum(axis=0, dtype=float) + selection_slope * readings.shares.sum(axis=0, dtype=float)
    return slope, product(single(rows.T), rows).astype(float)


def _better_patchiness(patchiness: float, readings: Readings, mean: np.ndarray) -> float:
    """One step of Fisher scoring for the stars' variance about the profile, as a share of its square."""
    depth = (readings.shares * single(mean**2)).sum(axis=1)
    # The blur is part of the normal that the stars were held against, but not of their true scatter.
    curvature = 1 / (readings.noise + LEAST_SCATTER_MAG**2 + patchiness * depth)
    slope = readings.slope / readings.curvature * curvature
    step = np.sum((slope**2 - curvature) * depth) / np.sum((curvature * depth) ** 2 + 1e-9)
    return float(np.clip(patchiness + step, max(patchiness / 4, 0.02**2), min(4 * patchiness, 1)))


@inline
def _log_prior(step: float, median: float) -> float:
    """Per unit of A_V."""
    return -0.5 * ((math.log(step) - median) / LOG_SPREAD) ** 2 - math.log(step)


@kernel
def _sample_steps(
    steps: np.ndarray, slope: np.ndarray, information: np.ndarray, prior: np.ndarray, seed: np.uint64, n_sweeps: int
) -> np.ndarray:
    """Metropolis under ln L = slope · x − x · information · x / 2. It goes on from `steps`, and leaves its last there.

    One move scales a step. The other shares the dust of two steps anew, which is how a cloud moves.
    """
    size, counter = len(steps), 0
    samples, log_priors = np.empty((n_sweeps, size)), np.empty(size)
    for node in range(size):
        log_priors[node] = _log_prior(steps[node], prior[node])
        for other in range(size):
            slope[other] -= information[node, other] * steps[node]
    for sweep in range(n_sweeps):
        for move in range(3 * size):
            node, counter = move // 3, counter + 4
            other = min(node + 1 + int(FARTHEST_TRADE * uniform(seed, counter) ** 2), size - 1) if move % 3 else node
            factor = math.exp((2 * uniform(seed, counter + 1) - 1) * 5 * uniform(seed, counter + 2) ** 2)
            old, new, others_new = steps[node], steps[node] * factor, steps[other]
            if other != node:
                scale = (old + steps[other]) / (new + steps[other])
                new, others_new = new * scale, steps[other] * scale
            added, others_added = new - old, others_new - steps[other]
            log_prior, others_log_prior = _log_prior(new, prior[node]), _log_prior(others_new, prior[other])
            gain = added * (slope[node] - 0.5 * information[node, node] * added) + log_prior - log_priors[node]
            gain += others_added * (slope[other] - 0.5 * information[other, other] * others_added)
            gain += others_log_prior - log_priors[other] - added * others_added * information[node, other]
            if uniform(seed, counter + 3) * old * steps[other] < math.exp(min(gain, 50.0)) * new * others_new:
                steps[other], log_priors[other] = others_new, others_log_prior
                steps[node], log_priors[node] = new, log_prior
                for each in range(size):
                    slope[each] -= information[node, each] * added + information[other, each] * others_added
        for node in range(size):
            samples[sweep, node] = steps[node]
    return samples
