"""The priors along one star's sightline, tabulated in modulus so that the fit only looks them up."""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.field.galaxy import densities, position_at, thin_disk_shares
from catalogdb.fitter.field.kinematics import ELLIPSOIDS, OUTLIERS, ProperMotion, Vector, proper_motion_likelihood
from catalogdb.fitter.field.problem import FLAT, GALACTIC, Priors
from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import LN_10, exp, square
from catalogdb.fitter.lanes import WIDTH, Lanes, clamp, count_from, floor, gather, larger, scatter, splat, total

Quad = tuple[Lanes, Lanes, Lanes, Lanes]

# In mag. Linear steps of the coarse one follow the Galaxy's stars and dust to about 1%. A map's clouds and a proper
# motion's likelihood need the fine one, which divides Bayestar's step, so that map is interpolated exactly.
COARSE_STEP, FINE_STEP = 1 / 8, 1 / 32
LN_DISTANCE_PER_MAG = LN_10 / 5
_LEAST_DENSITY = 1e-26


class Sightline(NamedTuple):
    first_modulus: float
    step: float
    stars: np.ndarray  # (entry, component): stars per unit modulus, times the likelihood of the proper motion
    thin_shares: np.ndarray  # (entry, part of the thin disk)
    dust: np.ndarray  # (entry, 4): the prior on A_V, as `dust_prior` describes it

    @classmethod
    def over(cls, modulus_range: tuple[float, float], step: float = FINE_STEP) -> "Sightline":
        first, last = math.floor(modulus_range[0] / step), math.ceil(modulus_range[1] / step)
        return cls(first * step, step, *np.zeros((3, WIDTH * ((last - first + 1) // WIDTH + 1), 4), np.float32))

    @property
    def moduli(self) -> np.ndarray:
        return self.first_modulus + self.step * np.arange(len(self.stars))


@inline
def distance_at(modulus: Lanes) -> Lanes:
    return exp(LN_DISTANCE_PER_MAG * modulus)


@inline
def locate(sightline: Sightline, modulus: Lanes) -> tuple[Lanes, Lanes]:
    """The table entry at or before a modulus, and the fraction of the way to the next."""
    place = clamp((modulus - sightline.first_modulus) * (1 / sightline.step), 0, len(sightline.stars) - 1.001)
    return floor(place), place - floor(place)


@inline
def mix(weights: Quad, stars: Quad) -> Lanes:
    """The prior of a model or node, summed over the Galactic components."""
    return weights[0] * stars[0] + weights[1] * stars[1] + weights[2] * stars[2] + weights[3] * stars[3]


@inline
def component_weights(weights: np.ndarray, rows: Lanes, thin_shares: Quad) -> Quad:
    """Some models' or nodes' weights in each Galactic component, where the thin disk's parts have these shares."""
    thin, thick, halo, bar = gather(weights, rows, 0)
    if weights.shape[1] > 4:
        thin = mix(gather(weights, rows, 4), thin_shares)
    return thin, thick, halo, bar


@inline
def prior_at(sightline: Sightline, own: Quad, entry: Lanes) -> tuple[Lanes, Lanes]:
    """The stars per unit modulus that some `component_weights` have, at a table entry and at the next."""
    return mix(own, gather(sightline.stars, entry, 0)), mix(own, gather(sightline.stars, entry + 1, 0))


@inline
def moduli_from(sightline: Sightline, first_entry: int) -> Lanes:
    return sightline.first_modulus + sightline.step * count_from(first_entry)


@step
def tabulate_stars(sightline: Sightline, priors: Priors, direction: Vector, all_weights: np.ndarray) -> float:
    """Fill the sightline's stars. Returns the prior's sum over all models and its integral over all distances."""
    low, high = priors.modulus_range
    integral = splat(0)
    for entry in range(0, len(sightline.stars), WIDTH):
        modulus = moduli_from(sightline, entry)
        distance = distance_at(modulus)
        position = position_at(direction, distance)
        thin_shares = thin_disk_shares(priors.galaxy, position)
        if priors.distance_prior == GALACTIC:
            stars = densities(priors.galaxy, position)
            measure = distance * square(distance)
        else:
            stars = splat(1), splat(0), splat(0), splat(0)
            measure = distance if priors.distance_prior == FLAT else splat(1)
        stars = _times(stars, (measure, measure, measure, measure))
        scatter(sightline.stars, entry, stars)
        scatter(sightline.thin_shares, entry, thin_shares)
        covered = clamp(modulus + sightline.step / 2, low, high) - clamp(modulus - sightline.step / 2, low, high)
        integral += mix(component_weights(all_weights, splat(0), thin_shares), stars) * covered  # row 0 is the root
    return total(integral)


@inline
def _times(stars: Quad, factors: Quad) -> Quad:
    def product(component: int) -> Lanes:
        return larger(stars[component] * factors[component], _LEAST_DENSITY)

    return product(0), product(1), product(2), product(3)


@step
def add_proper_motion(sightline: Sightline, priors: Priors, direction: Vector, motion: ProperMotion) -> None:
    fraction = priors.motion_outlier_fraction
    for entry in range(0, len(sightline.stars), WIDTH):
        distance = distance_at(moduli_from(sightline, entry))
        outlier = fraction * proper_motion_likelihood(motion, OUTLIERS, direction, distance)
        likelihoods = (
            outlier + (1 - fraction) * proper_motion_likelihood(motion, ELLIPSOIDS[0], direction, distance),
            outlier + (1 - fraction) * proper_motion_likelihood(motion, ELLIPSOIDS[1], direction, distance),
            outlier + (1 - fraction) * proper_motion_likelihood(motion, ELLIPSOIDS[2], direction, distance),
            outlier + (1 - fraction) * proper_motion_likelihood(motion, ELLIPSOIDS[3], direction, distance),
        )
        scatter(sightline.stars, entry, _times(gather(sightline.stars, count_from(entry), 0), likelihoods))
