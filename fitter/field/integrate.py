"""Step 3, integrate: draw a point from each kept model's Gaussian, and weight it by the exact posterior."""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import CELL_AXES
from catalogdb.fitter.field.approximation import Approximation, approximate
from catalogdb.fitter.field.departures import draw_departures
from catalogdb.fitter.field.faint import scan
from catalogdb.fitter.field.gaussian import AV, MODULUS, RV, Point, draw, draw_mixture, pinned, variance
from catalogdb.fitter.field.keep import Kept
from catalogdb.fitter.field.models import Models, Spot, whole
from catalogdb.fitter.field.posterior import compare, log_likelihood, log_prior
from catalogdb.fitter.field.problem import Priors
from catalogdb.fitter.field.star import Star
from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import exp, log, square
from catalogdb.fitter.lanes import WIDTH, Lanes, count_from, floor, greatest, larger, load, splat, store, total, where
from catalogdb.fitter.prefetch import prefetch_rows
from catalogdb.fitter.rng import random_bits, uniform

_LATTICE_STEPS = np.sqrt(
    [2, 7, 31, 3, 13, 19, 5, 11, 23, 43]
)  # of the roots of small primes, the first three fill a cube most evenly


class Points(NamedTuple):
    """The weighted points of all of a star's rounds."""

    row: np.ndarray
    position: tuple[np.ndarray, ...]  # modulus, A_V and R_V
    place: tuple[np.ndarray, ...]  # within the model's cell
    departures: tuple[np.ndarray, ...]
    log_weight: np.ndarray
    weight: np.ndarray  # relative to the largest
    chi2: np.ndarray
    lattice: np.ndarray  # (axis, point): a low-discrepancy sequence in which every value stands twice

    @classmethod
    def for_points(cls, most_points: int) -> "Points":
        row, log_weight, weight, chi2 = np.zeros((4, most_points), np.float32)
        modulus, av, rv, a, b, c, d, dlogl, dlogt, dfeh = np.zeros((6 + CELL_AXES, most_points), np.float32)
        position, place, departures = (modulus, av, rv), (a, b, c, d), (dlogl, dlogt, dfeh)
        return cls(row, position, place, departures, log_weight, weight, chi2, _lattice(most_points))


@cache
def _lattice(most_points: int) -> np.ndarray:
    return (np.outer(_LATTICE_STEPS, np.arange(most_points) // 2) % 1).astype(np.float32)


class Round(NamedTuple):
    """An independent sample of the posterior, held in points[start : start + size]."""

    start: int
    size: int
    seed: np.uint64


@inline
def _antithetic_uniform(points: Points, round_: Round, axis: int, first: int) -> Lanes:
    """Neighbouring points, whose models are alike, get u and 1 - u."""
    shifted = load(points.lattice[axis], first) + uniform(round_.seed, 1 + axis)
    shifted -= floor(shifted)
    pair = count_from(0) / 2
    return where(pair > floor(pair), 1 - shifted, shifted)


@inline
def _three_uniforms(points: Points, round_: Round, first_axis: int, first: int) -> Point:
    def along(axis: int) -> Lanes:
        return _antithetic_uniform(points, round_, first_axis + axis, first)

    return Point(along(0), along(1), along(2))


@inline
def _draw_spot(models: Models, rows: Lanes, points: Points, round_: Round, first: int) -> Spot:
    """Places are drawn evenly. A cell has unit volume, so that costs no weight."""
    if not len(models.geometry.slopes):
        return whole(rows)

    def along(axis: int) -> Lanes:
        return _antithetic_uniform(points, round_, 6 + axis, first) - 0.5

    return Spot(rows, (along(0), along(1), along(2), along(3)), True)


@inline
def _draw_point(approximation: Approximation, priors: Priors, uniforms: Point) -> tuple[Point, Lanes]:
    """A point, and ln of the density with which it was drawn."""
    av, av_density = draw_mixture(approximation.av, priors.av_range, uniforms.av)
    gaussian = pinned(approximation.gaussian, AV, av)
    rv, rv_density = draw(gaussian.mean.rv, variance(gaussian, RV), priors.rv_range, uniforms.rv)
    gaussian = pinned(gaussian, RV, rv)
    modulus, density = draw(gaussian.mean.modulus, variance(gaussian, MODULUS), priors.modulus_range, uniforms.modulus)
    return Point(modulus, av, rv), log(av_density * rv_density * density)


@step
def integrate(star: Star, models: Models, priors: Priors, kept: Kept, points: Points, round_: Round) -> None:
    """Add a round's points. The mean of their weights estimates the integral of the posterior without bias."""
    modulus_start, av_start, rv_start = kept.apparent
    for first in range(0, round_.size, WIDTH):
        rows, uniforms = load(kept.row, first), _three_uniforms(points, round_, 0, first)
        spot = _draw_spot(models, rows, points, round_, first)
        following = load(kept.row, first + WIDTH)
        prefetch_rows(models.geometry.photometry, following)
        if star.is_faint:
            _, point, log_proposal, _ = scan(star, models, priors, spot, uniforms, random_bits(~round_.seed, first))
        else:
            apparent = Point(load(modulus_start, first), load(av_start, first), load(rv_start, first))
            point, log_proposal = _draw_point(approximate(star, models, priors, spot, apparent), priors, uniforms)

        if spot.is_inside:
            prefetch_rows(models.geometry.slopes, following)
        compared = compare(star, models, priors, spot, point)
        log_weight = log_prior(star, models, priors, spot, point) + log_likelihood(compared)
        log_weight -= log_proposal + load(kept.log_probability, first)
        prefetch_rows(models.geometry.labels, following - len(models.geometry.links))
        store(points.log_weight, round_.start + first, larger(log_weight, -math.inf))
        store(points.row, round_.start + first, rows)
        store(points.chi2, round_.start + first, compared.chi2)
        for axis in range(3):
            store(points.position[axis], round_.start + first, point[axis])
        for axis in range(CELL_AXES):
            store(points.place[axis], round_.start + first, spot.place[axis])
        if max(priors.model_errors):
            departures = draw_departures(compared.gaussian, _three_uniforms(points, round_, 3, first))
            for axis in range(3):
                store(points.departures[axis], round_.start + first, departures[axis])


@step
def pool(points: Points, count: int) -> tuple[float, float]:
    """Fill in the weights of all rounds so far. Returns ln of their mean, and their effective sample size."""
    peaks, sums, squares = splat(-math.inf), splat(0), splat(0)
    for first in range(0, count, WIDTH):
        peaks = larger(load(points.log_weight, first), peaks)
    peak = greatest(peaks)
    for first in range(0, count, WIDTH):
        weight = larger(exp(load(points.log_weight, first) - peak), 1e-15)  # its square stays a normal number
        store(points.weight, first, weight)
        sums, squares = sums + weight, squares + square(weight)
    return peak + math.log(total(sums) / count), np.float64(total(sums) ** 2 / total(squares))
