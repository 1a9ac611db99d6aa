"""A tile's mean profile. The dust between two nodes is positive, and may be a haze, a thin cloud or next to none.

The likelihood is taken as quadratic about the current profile, which makes a step of MCMC cheap, and is then renewed.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression

from catalogdb.fitter.dust.matrices import product, single
from catalogdb.fitter.dust.readings import Draws, Readings, read_stars
from catalogdb.fitter.jit import inline, kernel, step
from catalogdb.fitter.rng import uniform

# The prior's mean is a disk with a Local Bubble, in round figures. Its width lets one step hold a hundred times that.
AV_PER_KPC, HEIGHT_KPC, BUBBLE_KPC, BUBBLE_DENSITY, LEAST_STEP_MAG = 1.0, 0.15, 0.1, 0.2, 0.001
LOG_SPREAD = 1.7
# Many independent steps would add up to about the disk's column, however clear the stars. So a sightline also runs in
# and out of cavities, by a Markov chain over the steps. In round figures, they are a third of it, and 20 steps long.
CAVITY_DENSITY, CAVITY_SHARE, CAVITY_STEPS = 0.02, 1 / 3, 20
_LOG_CAVITY = math.log(CAVITY_DENSITY)
_LEAVES = 1 / CAVITY_STEPS
_ENTERS = _LEAVES * CAVITY_SHARE / (1 - CAVITY_SHARE)
# Of a step being out of a cavity or in one: after a step that is out, after one that is in, and at the start.
LOG_CHANCES = np.log([[1 - _ENTERS, _ENTERS], [_LEAVES, 1 - _LEAVES], [1 - CAVITY_SHARE, CAVITY_SHARE]])
LEAST_SCATTER_MAG = 0.05
BLUR = 0.4  # small, since a thin cloud's distance rests on which side of it each star's A_V puts the star
N_ROUNDS, N_SWEEPS, DAMPING = 7, 400, 0.7
FARTHEST_TRADE = 4  # nodes
RUNS_PER_SWEEP = 8


class Profile(NamedTuple):
    mean: np.ndarray  # (node,)
    covariance: np.ndarray


class Region(NamedTuple):
    profile: Profile
    scatter: np.ndarray  # (node,): the variance of stars about it
    without: list[Profile]  # each fold of the stars


class Chain(NamedTuple):
    """The state of the MCMC, and its target: ln L = slope · x − x · information · x / 2, for steps x."""

    steps: np.ndarray
    in_cavity: np.ndarray  # 0 or 1
    slope: np.ndarray  # while sampling, that at `steps`
    information: np.ndarray
    prior: np.ndarray  # ln of the median step, outside a cavity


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
    in_cavity, doubt, patchiness = np.zeros(len(prior), np.int64), np.zeros(len(prior)), 0.3**2

    def sample(slope: np.ndarray, information: np.ndarray, chain: int, n_sweeps: int) -> Profile:
        # From the nodes' A_V to the steps between them.
        slope = (slope + (information * mean).sum(axis=1))[::-1].cumsum()[::-1]
        information = information[::-1, ::-1].cumsum(axis=0).cumsum(axis=1)[::-1, ::-1]
        chain_seed = np.uint64((seed << 8) + chain)
        samples = _sample_steps(Chain(steps, in_cavity, slope.copy(), information.copy(), prior), chain_seed, n_sweeps)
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


@kernel
def _sample_steps(chain: Chain, seed: np.uint64, n_sweeps: int) -> np.ndarray:
    """Metropolis. It goes on from the chain's state, and leaves its last there."""
    size = len(chain.steps)
    samples, added = np.empty((n_sweeps, size)), np.empty(size)
    log_steps = np.log(chain.steps)
    for node in range(size):
        _add_dust(chain, node, chain.steps[node])
    for sweep in range(n_sweeps):
        counter = sweep * (13 * size + 3 * RUNS_PER_SWEEP)
        for move in range(3 * size):
            _move_dust(chain, log_steps, move // 3, move % 3 > 0, seed, counter + 4 * move)
        for node in range(size):
            _move_wall(chain, log_steps, node, uniform(seed, counter + 12 * size + node))
        for run in range(RUNS_PER_SWEEP):
            _turn_run(chain, log_steps, added, seed, counter + 13 * size + 3 * run)
        for node in range(size):
            samples[sweep, node] = chain.steps[node]
    return samples


@inline
def _log_prior(chain: Chain, node: int, log_step: float) -> float:
    """Per unit of ln A_V."""
    return -0.5 * ((log_step - chain.prior[node] - _LOG_CAVITY * chain.in_cavity[node]) / LOG_SPREAD) ** 2


@inline
def _add_dust(chain: Chain, node: int, added: float) -> None:
    """To the slope alone."""
    for each in range(len(chain.slope)):
        chain.slope[each] -= chain.information[node, each] * added


@inline
def _is_accepted(gain: float, chance: float) -> bool:
    return gain > 0 or (gain > -30 and chance < math.exp(gain))


@inline
def _move_dust(chain: Chain, log_steps: np.ndarray, node: int, is_trade: bool, seed: np.uint64, counter: int) -> None:
    """Scale a step, or share the dust of two steps anew, which is how a cloud moves."""
    steps, slope, information = chain.steps, chain.slope, chain.information
    other = min(node + 1 + int(FARTHEST_TRADE * uniform(seed, counter) ** 2), len(steps) - 1) if is_trade else node
    log_factor = (2 * uniform(seed, counter + 1) - 1) * 5 * uniform(seed, counter + 2) ** 2
    new, scale, log_scale = steps[node] * math.exp(log_factor), 1.0, 0.0
    if other != node:
        scale = (steps[node] + steps[other]) / (new + steps[other])
        new, log_scale = new * scale, math.log(scale)
    added, others_added = new - steps[node], steps[other] * (scale - 1)
    gain = added * (slope[node] - 0.5 * information[node, node] * added - information[node, other] * others_added)
    gain += others_added * (slope[other] - 0.5 * information[other, other] * others_added)
    gain += _log_prior(chain, node, log_steps[node] + log_factor + log_scale) - _log_prior(chain, node, log_steps[node])
    gain += _log_prior(chain, other, log_steps[other] + log_scale) - _log_prior(chain, other, log_steps[other])
    if _is_accepted(gain, uniform(seed, counter + 3)):
        steps[other], log_steps[other] = steps[other] * scale, log_steps[other] + log_scale
        steps[node], log_steps[node] = new, log_steps[node] + log_factor + log_scale
        for each in range(len(slope)):
            slope[each] -= information[node, each] * added + information[other, each] * others_added


@inline
def _turn(in_cavity: np.ndarray, start: int, stop: int) -> float:
    """Turn steps into a cavity or out of one, and return the gain in ln of the cavities' prior."""
    gain, old_before, new_before = 0.0, in_cavity[start - 1] if start else 2, in_cavity[start - 1] if start else 2
    for node in range(start, min(stop + 1, len(in_cavity))):
        old = in_cavity[node]
        in_cavity[node] = 1 - old if node < stop else old
        gain += LOG_CHANCES[new_before, in_cavity[node]] - LOG_CHANCES[old_before, old]
        old_before, new_before = old, in_cavity[node]
    return gain


@inline
def _move_wall(chain: Chain, log_steps: np.ndarray, node: int, chance: float) -> None:
    """Turn one step, and keep its dust."""
    before = _log_prior(chain, node, log_steps[node])
    gain = _turn(chain.in_cavity, node, node + 1)
    if not _is_accepted(gain + _log_prior(chain, node, log_steps[node]) - before, chance):
        chain.in_cavity[node] = 1 - chain.in_cavity[node]


@step
def _turn_run(chain: Chain, log_steps: np.ndarray, added: np.ndarray, seed: np.uint64, counter: int) -> None:
    """Turn a run of steps, and scale their dust to match. A third of the runs start at the Sun."""
    size = len(log_steps)
    start = max(int((1.5 * uniform(seed, counter) - 0.5) * size), 0)
    stop = start + 1 + int((size - start) * uniform(seed, counter + 1))
    gain = _turn(chain.in_cavity, start, stop)
    for node in range(start, stop):
        added[node] = chain.steps[node] * ((CAVITY_DENSITY if chain.in_cavity[node] else 1 / CAVITY_DENSITY) - 1)
        pull = 0.5 * chain.information[node, node] * added[node]
        for other in range(np.uint64(start), np.uint64(node)):  # unsigned, so that the loop is vectorized
            pull += chain.information[node, other] * added[other]
        gain += added[node] * (chain.slope[node] - pull)
    if not _is_accepted(gain, uniform(seed, counter + 2)):
        _turn(chain.in_cavity, start, stop)
        return
    for node in range(start, stop):
        chain.steps[node] += added[node]
        log_steps[node] = math.log(chain.steps[node])
        _add_dust(chain, node, added[node])
