"""The Gaussian approximation to a node's or a model's posterior, with every likelihood and prior in it.

It only steers the sampling. An error here costs time, and is divided out by the exact weights.
"""

import math
from typing import NamedTuple

from catalogdb.fitter.field.departures import LOGL
from catalogdb.fitter.field.dust_prior import log_tail
from catalogdb.fitter.field.gaussian import AV, MODULUS, Gaussian, Mixture, Point, Range, moved, updated, variance
from catalogdb.fitter.field.models import REACH, Models, Spot
from catalogdb.fitter.field.photometry import Fit, fit_photometry, n_directions, sharp
from catalogdb.fitter.field.predictions import score_predictions
from catalogdb.fitter.field.problem import Priors
from catalogdb.fitter.field.score import Score, certain, misfit, times, within
from catalogdb.fitter.field.sightline import LN_DISTANCE_PER_MAG, component_weights, distance_at, locate, prior_at
from catalogdb.fitter.field.star import Measurement, Star, tension
from catalogdb.fitter.jit import inline
from catalogdb.fitter.lane_math import exp, log, log_sum, square
from catalogdb.fitter.lanes import Lanes, clamp, gather, larger, smaller, splat, sqrt, where

_ALIGNMENT = 1.5  # how much more of a node's blur lies along a star's residual than along any one band
_LARGEST_PRIOR_RISE = 12.0  # in ln, across one node
_LEAST_SHARE = 0.01  # of the points, for the dust prior's core and for its tail


class Approximation(NamedTuple):
    gaussian: Gaussian  # not yet cut at the limits
    av: Mixture  # in place of the Gaussian's own A_V
    score: Score
    apparent: Point  # the fit of the fluxes with gray and tint added back, which is nearly the same for neighbours


@inline
def approximate(star: Star, models: Models, priors: Priors, spot: Spot, apparent: Point) -> Approximation:
    """Fit some rows, starting from a neighbour's `apparent` solution."""
    rows = spot.rows
    gray, tint, gray_spread, tint_spread = gather(models.geometry.photometry, rows, 0)
    start = Point(apparent.modulus - gray, apparent.av - tint, apparent.rv)
    fit = fit_photometry(star.photometry, spot, priors, start)
    if spot.is_inside:
        fit, gray_spread, tint_spread = sharp(fit), splat(0), splat(0)
    best = fit.gaussian.mean
    score = misfit(fit.chi2, fit.blur2, _ALIGNMENT / n_directions(star.photometry))
    score = times(score, certain(-0.5 * log(fit.fisher_determinant)))

    gaussian, modulus_share, av_share = widened(fit, star, priors, gray_spread, tint_spread)
    one_models_variance = variance(gaussian, MODULUS) * (1 - modulus_share)
    if star.parallax.sharpness:
        gaussian, factor = with_parallax(gaussian, star.parallax, modulus_share)
        score = times(score, factor)
    if star.modulus.sharpness:
        gaussian, factor = with_measurement(gaussian, MODULUS, star.modulus, modulus_share)
        score = times(score, factor)
    if star.av.sharpness:
        gaussian, factor = with_measurement(gaussian, AV, star.av, av_share)
        score = times(score, factor)
    if star.has_dust_prior:
        gaussian, av, factor = _with_dust_prior(gaussian, star, priors.av_range, modulus_share, av_share)
    else:
        av = Mixture(gaussian.mean.av, variance(gaussian, AV), splat(0), splat(1), splat(0))
        factor = within(av.core_mean, av.core_variance, priors.av_range, av_share)
    score = times(score, factor)
    score = times(
        score, within(gaussian.mean.modulus, variance(gaussian, MODULUS), priors.modulus_range, modulus_share)
    )
    modulus = gaussian.mean.modulus, smaller(variance(gaussian, MODULUS), one_models_variance)
    score = times(score, score_predictions(star.observed, models, priors.model_errors, rows, modulus))

    tilted, factor = _with_galaxy(gaussian, star, models, rows, modulus_share)
    pull = (tilted.mean.av - gaussian.mean.av) / variance(gaussian, AV)
    core_mean, tail_mean = av.core_mean + pull * av.core_variance, av.tail_mean + pull * av.tail_variance
    av = Mixture(core_mean, av.core_variance, tail_mean, av.tail_variance, av.tail_share)
    return Approximation(tilted, av, times(score, factor), Point(best.modulus + gray, best.av + tint, best.rv))


@inline
def widened(
    fit: Fit, star: Star, priors: Priors, gray_spread: Lanes, tint_spread: Lanes
) -> tuple[Gaussian, Lanes, Lanes]:
    """The Gaussian of all a node's models together, and the shares of its two variances that lie between them.

    To the fluxes, the models' error in luminosity is one in modulus.
    """
    by_modulus, by_av, by_rv = fit.gaussian.covariance
    own_modulus, own_av = variance(fit.gaussian, MODULUS), variance(fit.gaussian, AV)
    model_variance = (2.5 * priors.model_errors[LOGL]) ** 2
    leaked = 1 + fit.blur2 / n_directions(star.photometry)  # some of the blur moves the fit instead of its χ²
    modulus, av = own_modulus * leaked + model_variance + square(gray_spread), own_av * leaked + square(tint_spread)
    covariance = Point(modulus, by_modulus.av, by_modulus.rv), Point(by_av.modulus, av, by_av.rv), by_rv
    return Gaussian(fit.gaussian.mean, covariance), 1 - (own_modulus + model_variance) / modulus, 1 - own_av / av


@inline
def _observed(gaussian: Gaussian, axis: int, miss: Lanes, slope: Lanes, share: Lanes) -> tuple[Gaussian, Score]:
    """Apply a measurement that lies `miss` errors above the prediction, which rises by `slope` errors per unit."""
    predicted = square(slope) * variance(gaussian, axis)
    own = 1 + predicted * (1 - share)
    score = times(misfit(square(miss) / own, predicted * share / own, 1.0), certain(-0.5 * log(own)))
    precision = slope / (1 + predicted)
    return updated(gaussian, axis, precision * miss, precision * slope), score


@inline
def with_measurement(gaussian: Gaussian, axis: int, measurement: Measurement, share: Lanes) -> tuple[Gaussian, Score]:
    return _observed(gaussian, axis, tension(measurement, gaussian.mean[axis]), splat(measurement.sharpness), share)


@inline
def with_parallax(gaussian: Gaussian, parallax: Measurement, share: Lanes) -> tuple[Gaussian, Score]:
    """Average the parallax likelihood over the Gaussian, linearized near the peak of their product."""

    def linearized(modulus: Lanes) -> tuple[Lanes, Lanes]:
        predicted = distance_at(-modulus)
        slope = -LN_DISTANCE_PER_MAG * larger(predicted * parallax.sharpness, parallax.value * parallax.sharpness - 2)
        return tension(parallax, predicted) + slope * (modulus - gaussian.mean.modulus), slope

    miss, slope = linearized(gaussian.mean.modulus)
    peak = gaussian.mean.modulus + miss * slope / (square(slope) + 1 / variance(gaussian, MODULUS))
    miss, slope = linearized(peak)
    return _observed(gaussian, MODULUS, miss, slope, share)


@inline
def _with_dust_prior(
    gaussian: Gaussian, star: Star, av_range: Range, modulus_share: Lanes, av_share: Lanes
) -> tuple[Gaussian, Mixture, Score]:
    """The prior is read at both ends of the Gaussian's distances, since a cloud or a map's edge may lie between."""
    reach = REACH * sqrt(variance(gaussian, MODULUS))
    near, far = gaussian.mean.modulus - reach, gaussian.mean.modulus + reach
    near_mean, near_spread, near_peak, near_tail = gather(star.sightline.dust, locate(star.sightline, near)[0], 0)
    far_mean, far_spread, far_peak, far_tail = gather(star.sightline.dust, locate(star.sightline, far)[0] + 1, 0)
    mean, prior_variance, rise2 = (
        (near_mean + far_mean) / 2,
        near_spread * far_spread,
        square((far_mean - near_mean) / 3),
    )
    av, av_variance = gaussian.mean.av, variance(gaussian, AV)

    own = prior_variance + av_variance * (1 - av_share) + rise2 * (1 - modulus_share)
    between_models = av_variance * av_share + rise2 * modulus_share
    log_peak = (near_peak + far_peak) / 2 + 0.5 * log(prior_variance / own)
    core = times(misfit(square(mean - av) / own, between_models / own, 1.0), certain(log_peak))
    precision = 1 / (own + between_models)
    core_mean = av + (mean - av) * precision * av_variance
    core_variance = larger(av_variance * (1 - precision * av_variance), 1e-9)
    core = times(core, within(core_mean, core_variance, av_range, av_share * prior_variance / own))

    # Where a map does not hold, the uniform prior takes the tail's place.
    low, high = star.dust_moduli
    unmapped = clamp((larger(low - near, 0) + larger(far - high, 0)) / (2 * reach), 0, 1)
    core = times(core, Score(log(1 - unmapped), where(unmapped < 1, 0, -math.inf), splat(0)))
    log_height = log_tail(mean, (near_tail + far_tail) / 2, clamp(av, av_range[0], av_range[1]))
    tail = Score(
        where(unmapped > 0, log(unmapped), log_height),
        where(unmapped > 0, 0, log_height),
        where((unmapped > 0) & (unmapped < 1), 4 * modulus_share, 0),
    )
    tail = times(tail, within(av, av_variance, av_range, av_share))

    estimate, bound = log_sum(core.estimate, tail.estimate), log_sum(core.bound, tail.bound)
    # The core's roughness counts as far as the core could matter.
    roughness = core.roughness * exp(core.bound - bound) + where(tail.bound > -math.inf, tail.roughness, 0)
    tail_share = where(tail.bound > -math.inf, clamp(exp(tail.estimate - estimate), _LEAST_SHARE, 1 - _LEAST_SHARE), 0)
    precision *= 1 - tail_share
    mixture = Mixture(core_mean, core_variance, av, av_variance, tail_share)
    return updated(gaussian, AV, (mean - av) * precision, precision), mixture, Score(estimate, bound, roughness)


@inline
def _with_galaxy(gaussian: Gaussian, star: Star, models: Models, rows: Lanes, share: Lanes) -> tuple[Gaussian, Score]:
    """The Galactic prior, taken as exponential across the Gaussian."""
    entry = locate(star.sightline, gaussian.mean.modulus)[0]
    own = component_weights(models.weights, rows, gather(star.sightline.thin_shares, entry, 0))
    here, there = prior_at(star.sightline, own, entry)
    spread = sqrt(variance(gaussian, MODULUS))
    rise = spread * (2 / star.sightline.step) * (there - here) / larger(there + here, 1e-37)  # in ln, over one spread
    tilt = clamp(rise, -1, 1)
    log_prior = where(here > 0, log(here), -math.inf)
    most_rise = smaller(REACH * (abs(rise) + spread), _LARGEST_PRIOR_RISE)
    score = Score(log_prior + 0.5 * square(tilt), log_prior + most_rise, share * (square(rise) + square(spread)))
    return Gaussian(moved(gaussian.mean, gaussian.covariance[MODULUS], tilt / spread), gaussian.covariance), score
