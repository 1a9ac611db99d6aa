"""The departures from a tile's mean profile, as a Gaussian process that is solved in a window of stars at a time.

Their covariance is exp(−(angle / the tile's radius)^exponent), times a matrix over the nodes. Each step of the mean
profile varies on its own, and the profile as a whole may lie nearer or farther. The tile's stars set the amounts.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.ndimage import median_filter

from catalogdb.fitter.dust.matrices import add_multiple, dot, product, single, whitener
from catalogdb.fitter.dust.regional import Profile
from catalogdb.fitter.jit import kernel
from catalogdb.fitter.lane_math import exp, log, square
from catalogdb.fitter.lanes import WIDTH, load, splat, store

LEAST_SCATTER_MAG = 0.002
JITTER = 3e-4  # of a star's variance, which keeps the matrices within single precision
SHIFT_NODES = 4.0  # over which a shift in distance is shared
DEPTH_POWER = 1.5  # the variance grows as A_V to this: 1 for many small clouds, and 2 for a single one
_FIRST_LOG_SCATTER = math.log(0.05**2)  # from far below, the likelihood is too flat to climb
_NUDGE = 0.02  # for derivatives


class Texture(NamedTuple):
    """What the stars decide about the departures, each on a scale that has no bounds."""

    log_variance: float  # at A_V = 1
    growth: float  # the power of distance by which a step varies more
    log_shift: float  # the variance of the shift, in nodes²
    smoothness: float  # the logit of half the exponent
    log_scatter: float  # the variance of each star on its own
    log_patchiness: float  # the same, as a share of A_V²

    @property
    def exponent(self) -> float:
        return 2 / (1 + math.exp(-self.smoothness))


# The normal prior. An exponent of 1 lies between those of observed dust, about 0.8, and of Kolmogorov's law, 5/3.
# Stars scatter on their own only if they show it.
USUAL = Texture(math.log(0.2**2), 0.5, math.log(0.3**2), 0.0, math.log(0.004**2), math.log(0.004**2))
SPREADS = np.array([2.0, 1.0, 1.5, 0.8, 3.0, 3.0])


class Window(NamedTuple):
    """Stars, in a multiple of WIDTH. Lengths are in radii of the tile."""

    points: np.ndarray  # (3, star)
    shares: np.ndarray  # (star, node)
    misses: np.ndarray  # from the profile
    noise: np.ndarray
    profile: Profile
    dustiness: float  # a factor on the departures' variance


class Departures(NamedTuple):
    covariance: np.ndarray  # (node, node), along one sightline
    scatter: np.ndarray  # (node,): the variance that no neighbour shares
    exponent: float

    @classmethod
    def of(cls, texture: Texture, profile: Profile, distance_kpc: np.ndarray) -> "Departures":
        depth, nodes = np.sqrt(profile.mean**2 + profile.covariance.diagonal()), np.arange(len(distance_kpc))
        steps = np.diff(np.maximum.accumulate(depth) ** DEPTH_POWER, prepend=0)
        reach = np.log(distance_kpc) - np.average(np.log(distance_kpc), weights=steps)
        variance = np.cumsum(steps * np.exp(texture.log_variance + texture.growth * reach.clip(-1.5, 1.5)))
        rise = np.gradient(profile.mean)
        shifts = np.outer(rise, rise) * np.exp(texture.log_shift - 0.5 * ((nodes - nodes[:, None]) / SHIFT_NODES) ** 2)
        scatter = LEAST_SCATTER_MAG**2 + math.exp(texture.log_scatter) + math.exp(texture.log_patchiness) * depth**2
        # A thin cloud lies somewhere between two nodes, where the profile is a ramp.
        thin = np.maximum(np.diff(profile.mean) - median_filter(np.diff(profile.mean), 7), 0)
        scatter += np.convolve(thin, [1, 1]) ** 2 / 12
        return cls(single(variance[np.minimum.outer(nodes, nodes)] + shifts), single(scatter), texture.exponent)


def fit_texture(windows: Sequence[Window], profile: Profile, distance_kpc: np.ndarray, n_steps: int) -> Texture:
    """The most probable, by Newton's method with the average information (Gilmour, Thompson and Cullis 1995)."""
    values = np.array(USUAL._replace(log_scatter=_FIRST_LOG_SCATTER, log_patchiness=_FIRST_LOG_SCATTER))
    for _ in range(n_steps):
        nudged = values + _NUDGE * np.eye(len(values) + 1, len(values), -1)
        models = [Departures.of(Texture(*each), profile, distance_kpc) for each in nudged]
        slope, information = (USUAL - values) / SPREADS**2, np.diag(SPREADS**-2.0)
        for window in windows:
            covariance, *others = (_among_stars(window, model) for model in models)
            white = whitener(covariance + _shared(window))
            inverse = product(single(white.T), white)
            weights = np.einsum("ij,j", inverse, window.misses)
            changes = (np.array(others) - covariance) / np.float32(_NUDGE)
            pulls = np.einsum("aij,j", changes, weights)
            slope += 0.5 * (np.einsum("ai,i", pulls, weights) - np.einsum("aij,ij", changes, inverse))
            pulls = np.einsum("ij,aj->ai", white, pulls)
            information += 0.5 * np.einsum("ai,bi", pulls, pulls)
        step = np.linalg.solve(information, slope)
        values = np.clip(values + step.clip(-SPREADS * 0.7, SPREADS * 0.7), USUAL - 4 * SPREADS, USUAL + 4 * SPREADS)
    return Texture(*values)


def predict(window: Window, model: Departures, centres: np.ndarray, reach: np.ndarray, pixel: np.ndarray) -> np.ndarray:
    """(4, pixel, node): the mean and variance of A_V at a point of each pixel, and the same without the pixel's stars.

    `centres` is (3, pixel), `reach` the usual distance of a point from its centre, and `pixel` that of each star.
    """
    white = whitener(_among_stars(window, model) + _shared(window))
    covariance = window.dustiness * model.covariance
    result = _condition(
        white,
        window.misses,
        _correlations(centres, reach, window.points, model.exponent),
        product(window.shares, covariance),
        product(window.shares, window.profile.covariance),
        pixel,
    )
    result[::2] += window.profile.mean
    result[1::2] = np.maximum(result[1::2] + covariance.diagonal() + window.profile.covariance.diagonal(), 0)
    result[1::2] += model.scatter
    return result


def _shared(window: Window) -> np.ndarray:
    """The stars' covariance from the doubt in the mean profile, and their noise."""
    shared = product(product(window.shares, window.profile.covariance), single(window.shares.T))
    np.fill_diagonal(shared, (1 + JITTER) * shared.diagonal() + window.noise)
    return shared


def _among_stars(window: Window, model: Departures) -> np.ndarray:
    covariance = window.dustiness * model.covariance
    among = product(product(window.shares, covariance), single(window.shares.T))
    among *= _correlations(window.points, np.zeros(len(among), np.float32), window.points, model.exponent)
    np.fill_diagonal(among, np.einsum("ij,j", window.shares, (1 + JITTER) * covariance.diagonal() + model.scatter))
    return among


@kernel
def _correlations(centres: np.ndarray, reach: np.ndarray, points: np.ndarray, exponent: float) -> np.ndarray:
    result = np.empty((len(reach), points.shape[1]), np.float32)
    for row in range(len(reach)):
        for first in range(0, points.shape[1], WIDTH):
            squared = splat(reach[row] ** 2)
            for axis in range(3):
                squared += square(load(points[axis], first) - centres[axis, row])
            store(result[row], first, exp(-exp(0.5 * exponent * log(squared))))
    return result


@kernel
def _condition(
    white: np.ndarray,
    misses: np.ndarray,
    correlations: np.ndarray,
    local: np.ndarray,
    shared: np.ndarray,
    pixel: np.ndarray,
) -> np.ndarray:
    """What the stars add to the mean and the variance. `local` and `shared` are their covariances with the nodes.

    Once all is whitened, to leave stars out is to project out their columns of the whitener.
    """
    n_stars, n_nodes = local.shape
    result = np.zeros((4, len(correlations), n_nodes), np.float32)
    signal, along = np.zeros(n_stars, np.float32), np.empty(n_nodes, np.float32)
    basis, links = np.empty((n_stars, n_stars), np.float32), np.empty((n_stars, n_nodes), np.float32)
    for star in range(n_stars):
        signal[star] = dot(white[star], misses)
    for index in range(len(correlations)):
        for star in range(n_stars):
            for node in range(n_nodes):
                links[star, node] = correlations[index, star] * local[star, node] + shared[star, node]
        whitened = product(white, links)
        for star in range(n_stars):
            add_multiple(result[0, index], signal[star], whitened[star], 0, n_nodes)
            for node in range(n_nodes):
                result[1, index, node] -= whitened[star, node] ** 2
        for node in range(n_nodes):
            result[2, index, node], result[3, index, node] = result[0, index, node], result[1, index, node]
        n_out = 0
        for own in range(n_stars):
            if pixel[own] != index:
                continue
            column = basis[n_out]
            for star in range(n_stars):
                column[star] = white[star, own]
            for earlier in range(n_out):
                other = basis[earlier]
                add_multiple(column, -dot(column, other) / dot(other, other), other, 0, n_stars)
            along[:] = 0
            for star in range(n_stars):
                add_multiple(along, column[star], whitened[star], 0, n_nodes)
            weight, seen = 1 / dot(column, column), dot(column, signal)
            for node in range(n_nodes):
                result[2, index, node] -= weight * along[node] * seen
                result[3, index, node] += weight * along[node] ** 2
            n_out += 1
    return result
