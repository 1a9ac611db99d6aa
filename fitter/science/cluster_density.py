"""The density of members' magnitudes and parallaxes around an isochrone.

An isochrone is a chain of straight segments in magnitude space, once for single stars and once for each mass ratio of
binaries. A star's Gaussian is integrated along each segment in closed form, so the points need not be dense. That
Gaussian has each band's own error, and two errors that the bands share: a grey one, and one along the reddening.
"""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.jit import inline, kernel, step
from catalogdb.fitter.lane_math import LN_SQRT_2PI, exp, log, log_sum, square
from catalogdb.fitter.lanes import (
    WIDTH,
    Lanes,
    clamp,
    first_lane,
    greatest,
    lane_bits,
    larger,
    load,
    smaller,
    splat,
    sqrt,
    store,
    total,
    where,
)
from catalogdb.fitter.science.cluster_field import PARALLAX_FREEDOM, PARALLAX_HEIGHT
from catalogdb.fitter.science.cluster_prior import Clusters
from catalogdb.fitter.science.cluster_stars import THINNING_MAG, StarGroups
from catalogdb.fitter.science.isochrones import Isochrones

# Binaries are uniform in mass ratio. Below the first edge, a companion is too faint to matter.
RATIO_EDGES = np.array([0.3, 0.5, 0.62, 0.73, 0.83, 0.92, 1.0])
MASS_RATIOS = np.append(0, (RATIO_EDGES[1:] + RATIO_EDGES[:-1]) / 2)
RATIO_SHARES = np.append(1, np.diff(RATIO_EDGES))

COOL_MASSES = (0.9, 0.5)  # between which `cool_scatter_mag` sets in
GREY_SCATTER_MAG = 0.02  # of every star, from its spin and its spots
REACH_SIGMAS = 4.5  # segments farther than this from a star, in any band, are skipped
FARTHEST_CHI2 = 20.0  # and 2 more for each band
_LN_T_HEIGHT = math.log(PARALLAX_HEIGHT)
_MAG_PER_LN_DISTANCE = 5 / math.log(10)

_CoolDwarfs = tuple[float, float, float]  # in mag: where their scatter sets in, over what span, and its full size


class _Chains(NamedTuple):
    """One isochrone. The last axes are padded, so that lanes can be loaded from any point."""

    points: np.ndarray  # (mass ratio, band, point), in mag
    weights: np.ndarray  # (mass ratio, segment): the share of the selectable members


class _Gaussians(NamedTuple):
    """One group of stars. Its inverse covariance is diag(precision) less the outer squares of `grey` and `dust`."""

    centre: np.ndarray  # (band, WIDTH), like the next three
    precision: np.ndarray
    grey: np.ndarray
    dust: np.ndarray
    bounds: np.ndarray  # (band, 2): the magnitudes that its stars reach within their errors


@kernel
def log_odds(clusters: Clusters, isochrones: Isochrones, births: np.ndarray, stars: StarGroups) -> np.ndarray:
    """ln of the likelihood over the field's density, (cluster, class, lane): as a single star, a binary, and anything.

    `births` is the relative number of stars on each segment, (cluster, segment).
    """
    n_clusters, n_points, n_bands = isochrones.magnitude.shape
    result = np.empty((n_clusters, 3, len(stars.magnitude) * WIDTH), np.float32)
    padded = (n_points // WIDTH + 2) * WIDTH
    chains = _Chains(
        np.ones((len(MASS_RATIOS), n_bands, padded), np.float32), np.zeros((len(MASS_RATIOS), padded), np.float32)
    )
    lanes = np.empty((4, n_bands, WIDTH), np.float32)
    gaussians = _Gaussians(lanes[0], lanes[1], lanes[2], lanes[3], np.empty((n_bands, 2), np.float32))
    for cluster in range(n_clusters):
        mass, magnitude = isochrones.mass[cluster], isochrones.magnitude[cluster]
        reddening = isochrones.reddening[cluster]
        _add_companions(mass, magnitude, chains.points)
        warm, cool = np.interp(np.array(COOL_MASSES), mass, magnitude[:, stars.window_band])
        cool_dwarfs = (warm, max(cool - warm, 0.1), clusters.cool_scatter_mag[cluster])
        blur = math.hypot(clusters.av_spread[cluster] * reddening[stars.window_band], clusters.scatter_mag[cluster])
        _weigh_segments(chains, births[cluster], clusters.binary_fraction[cluster], stars, blur, cool_dwarfs)
        for group in range(len(stars.magnitude)):
            first = group * WIDTH
            log_parallax_density, dimming, grey_variance = _depth(clusters, cluster, stars, first)
            grey_variance += _cool_variance(load(stars.brightness, first), cool_dwarfs) + GREY_SCATTER_MAG**2
            shared = (dimming, grey_variance, clusters.av_spread[cluster], clusters.scatter_mag[cluster])
            log_height = _shape(gaussians, stars, group, reddening, shared)
            singles, binaries = _along_chain(chains, 0, gaussians), splat(0)
            for ratio in range(1, len(MASS_RATIOS)):
                binaries += _along_chain(chains, ratio, gaussians)
            p_comoving, strays = load(stars.p_comoving, first), clusters.stray_fraction[cluster]
            crowding = 1 + clusters.faint_strays[cluster] * (load(stars.faintness, first) - 1)
            log_height += log(p_comoving * (1 - strays)) + log_parallax_density - load(stars.log_field_density, first)
            store(result[cluster, 0], first, log_height + _log_or_nothing(singles))
            store(result[cluster, 1], first, log_height + _log_or_nothing(binaries))
            either = log_height + _log_or_nothing(singles + binaries)
            store(result[cluster, 2], first, log_sum(either, log(1 - p_comoving * (1 - strays * crowding))))
    return result


@step
def _add_companions(mass: np.ndarray, magnitude: np.ndarray, points: np.ndarray) -> None:
    """From single stars (point, band) to their sequences of binaries."""
    n_points, n_bands = magnitude.shape
    flux = points[0]
    for band in range(n_bands):
        for point in range(n_points):
            flux[band, point] = magnitude[point, band]
        for first in range(0, n_points, WIDTH):
            store(flux[band], first, exp(load(flux[band], first) * -LN_FLUX_PER_MAG))
    for ratio in range(1, len(MASS_RATIOS)):
        below = 0
        for point in range(n_points):
            companion = MASS_RATIOS[ratio] * mass[point]
            while mass[below + 1] < companion:
                below += 1
            shines = companion > mass[0]
            upper = np.float32((companion - mass[below]) / (mass[below + 1] - mass[below]) if shines else 0)
            lower = np.float32(shines) - upper
            for band in range(n_bands):
                points[ratio, band, point] = (
                    flux[band, point] + lower * flux[band, below] + upper * flux[band, below + 1]
                )
    for ratio in range(len(MASS_RATIOS)):
        for band in range(n_bands):
            for first in range(0, n_points, WIDTH):
                store(points[ratio, band], first, log(load(points[ratio, band], first)) / -LN_FLUX_PER_MAG)


@inline
def _cool_variance(brightness: Lanes, cool_dwarfs: _CoolDwarfs) -> Lanes:
    first_mag, span_mag, scatter_mag = cool_dwarfs
    return square(clamp((brightness - first_mag) / span_mag, 0, 1) * scatter_mag)


@step
def _weigh_segments(
    chains: _Chains, births: np.ndarray, binaries: float, stars: StarGroups, blur: float, cool_dwarfs: _CoolDwarfs
) -> None:
    """Only members within the selection's range of brightness count, each by its chance of being kept.

    Both go by the observed magnitude, so scatter blurs them. Without that, a faint isochrone with a vast scatter would
    seem to put nearly all of its stars where the bright ones are.
    """
    selectable, everything = splat(0), splat(0)
    for ratio in range(len(MASS_RATIOS)):
        share = binaries * RATIO_SHARES[ratio] if ratio else 1 - binaries * (1 - RATIO_EDGES[0])
        points, weights = chains.points[ratio, stars.window_band], chains.weights[ratio]
        for segment in range(len(births)):
            weights[segment] = share * births[segment]
        for first in range(0, len(births), WIDTH):
            ends = load(points, first), load(points, first + 1)
            middle = 0.5 * (ends[0] + ends[1])
            blur2 = blur**2 + _cool_variance(middle, cool_dwarfs)
            inside = _share_fainter(ends, stars.window[0], blur2) - _share_fainter(ends, stars.window[1], blur2)
            observed = smaller(middle, stars.window[1] - 0.8 * sqrt(blur2))  # the mean of half a Gaussian
            thinning = sqrt(THINNING_MAG**2 + math.pi / 8 * blur2)  # a blurred logistic curve is nearly a wider one
            kept = load(weights, first) / (1 + exp((observed - stars.half_kept_mag) / thinning))
            selectable, everything = selectable + kept * larger(inside, 0), everything + kept
    scale = 1 / (total(selectable) + 1e-6 * total(everything) + 1e-30)
    for ratio in range(len(MASS_RATIOS)):
        for first in range(0, len(births), WIDTH):
            store(chains.weights[ratio], first, load(chains.weights[ratio], first) * scale)


@inline
def _share_fainter(ends: tuple[Lanes, Lanes], limit: float, blur2: Lanes) -> Lanes:
    """The mean along a segment of a soft step, (1 + x / √(x² + blur²)) / 2."""
    start, end = ends[0] - limit, ends[1] - limit
    return 0.5 + 0.5 * (start + end) / (sqrt(start * start + blur2) + sqrt(end * end + blur2))


@inline
def _depth(clusters: Clusters, cluster: int, stars: StarGroups, first: int) -> tuple[Lanes, Lanes, Lanes]:
    """ln of the parallaxes' density, and the mean and variance of the dimming that each star's own distance causes."""
    parallax, error2 = 1 / clusters.distance[cluster], load(stars.parallax_variance, first)
    depth2 = square(load(stars.width, first) * clusters.elongation[cluster])
    inverse = 1 / (error2 + depth2 * parallax**2)
    residual = load(stars.parallax, first) - (parallax + clusters.parallax_offset[cluster])
    log_tail = (PARALLAX_FREEDOM + 1) / 2 * log(1 + residual * residual * inverse / PARALLAX_FREEDOM)
    log_density = where(inverse > 0, 0.5 * log(inverse) - log_tail + _LN_T_HEIGHT, 0)
    nearer = larger(1 + residual * parallax * depth2 * inverse, 0.1)
    variance = larger(depth2 * (1 - depth2 * parallax**2 * inverse), 0) * square(_MAG_PER_LN_DISTANCE / nearer)
    return log_density, log(nearer) * -_MAG_PER_LN_DISTANCE, variance


@inline
def _shape(
    gaussians: _Gaussians,
    stars: StarGroups,
    group: int,
    reddening: np.ndarray,
    shared: tuple[Lanes, Lanes, float, float],
) -> Lanes:
    """Fill in a group's Gaussians, by the Sherman-Morrison formula twice, and return ln of their heights."""
    dimming, grey_variance, av_spread, scatter = shared
    log_height, grey2, mixed, dust2 = splat(0), splat(0), splat(0), splat(0)
    for band in range(len(reddening)):
        centre, dust = load(stars.magnitude[group, band], 0) - dimming, av_spread * reddening[band]
        variance = load(stars.variance[group, band], 0) + scatter**2
        precision, reach = 1 / variance, REACH_SIGMAS * sqrt(variance + grey_variance + dust**2)
        store(gaussians.centre[band], 0, centre)
        store(gaussians.precision[band], 0, precision)
        gaussians.bounds[band, 0], gaussians.bounds[band, 1] = -greatest(reach - centre), greatest(centre + reach)
        log_height += where(precision > 0, 0.5 * log(precision) - LN_SQRT_2PI, 0)
        grey2, mixed, dust2 = grey2 + precision, mixed + precision * dust, dust2 + precision * dust**2
    grey_growth = 1 + grey_variance * grey2
    grey_gain = grey_variance / grey_growth
    dust_growth = 1 + dust2 - grey_gain * mixed * mixed
    grey_scale, dust_scale = sqrt(grey_gain), 1 / sqrt(dust_growth)
    for band in range(len(reddening)):
        precision = load(gaussians.precision[band], 0)
        store(gaussians.grey[band], 0, precision * grey_scale)
        store(gaussians.dust[band], 0, precision * (av_spread * reddening[band] - grey_gain * mixed) * dust_scale)
    return log_height - 0.5 * log(grey_growth * dust_growth)


@step
def _along_chain(chains: _Chains, ratio: int, gaussians: _Gaussians) -> Lanes:
    """The sum over segments of weight × the mean of exp(-χ² / 2) along the segment."""
    points, weights = chains.points[ratio], chains.weights[ratio]
    density = splat(0)
    for first in range(0, len(weights) - WIDTH, WIDTH):
        in_reach = lane_bits(load(weights, first) > 0)
        for band in range(len(points)):
            start, end = load(points[band], first), load(points[band], first + 1)
            bright, faint = gaussians.bounds[band, 0], gaussians.bounds[band, 1]
            in_reach &= lane_bits((larger(start, end) > bright) & (smaller(start, end) < faint))
        while in_reach:
            segment = first + first_lane(in_reach)
            in_reach &= in_reach - 1
            density += _along_segment(points, segment, gaussians) * weights[segment]
    return density * math.sqrt(2 * math.pi)


@inline
def _along_segment(points: np.ndarray, segment: int, gaussians: _Gaussians) -> Lanes:
    chi2, overlap, length2 = splat(0), splat(0), splat(0.01)  # a tenth of a σ keeps points from dividing by 0
    grey_residual, grey_span, dust_residual, dust_span = splat(0), splat(0), splat(0), splat(0)
    for band in range(len(points)):
        start = splat(points[band, segment])
        span = points[band, segment + 1] - start
        residual = load(gaussians.centre[band], 0) - start - 0.5 * span
        precision = load(gaussians.precision[band], 0)
        grey, dust = load(gaussians.grey[band], 0), load(gaussians.dust[band], 0)
        chi2 += residual * precision * residual
        overlap += residual * precision * span
        length2 += precision * span * span
        grey_residual, grey_span = grey_residual + grey * residual, grey_span + grey * span
        dust_residual, dust_span = dust_residual + dust * residual, dust_span + dust * span
    length = sqrt(larger(length2 - square(grey_span) - square(dust_span), 0.01))
    per_length = 1 / length
    along = abs(overlap - grey_residual * grey_span - dust_residual * dust_span) * per_length  # from the middle, in σ
    across2 = chi2 - square(grey_residual) - square(dust_residual) - square(along)
    beyond = along - 0.5 * length
    is_near = (across2 + square(larger(beyond, 0)) < FARTHEST_CHI2 + 2 * len(points)) & (beyond < REACH_SIGMAS)
    if not lane_bits(is_near):
        return splat(0)
    covered = _normal_cdf(-beyond) - _normal_cdf(-beyond - length)
    return where(is_near, exp(-0.5 * across2), 0) * covered * per_length


@inline
def _log_or_nothing(density: Lanes) -> Lanes:
    return where(density > 0, log(density), -1e30)


@inline
def _normal_cdf(z: Lanes) -> Lanes:
    """Φ to 2 parts in 10⁴, and smooth, so that it can be differenced over short segments."""
    z = clamp(z, -8, 8)
    return 1 / (1 + exp(-z * (1.5976 + 0.070566 * z * z)))
