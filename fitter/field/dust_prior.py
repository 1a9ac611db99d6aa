"""The prior on A_V along a sightline: a stored map where that is reliable, and elsewhere the Galaxy's, or uniform.

The Galaxy's prior spreads the dust of a 2D map along the sightline as a disk of clouds would. Its core is a normal,
cut at zero, and so skewed wherever the nearest cloud may lie either in front of the star or behind it. Its tail falls
only as 1 / (A_V + scale)², since a 2D map misses small clouds and young stars bring dust of their own.

Each entry of `Sightline.dust` is first (mean, spread, the tail's share, 0). `normalize` makes that (mean, spread, ln of
the core's peak, the tail's amplitude), both relative to a uniform prior.
"""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.field.galaxy import SUN_HEIGHT_KPC, SUN_RADIUS_KPC, position_at
from catalogdb.fitter.field.gaussian import Point, Range
from catalogdb.fitter.field.kinematics import Vector
from catalogdb.fitter.field.problem import Dust, Priors
from catalogdb.fitter.field.sightline import LN_DISTANCE_PER_MAG, Quad, Sightline, distance_at, moduli_from
from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import LN_SQRT_2PI, exp, log, log_normal_cdf, log_sum, square
from catalogdb.fitter.lanes import (
    WIDTH,
    Lanes,
    clamp,
    count_from,
    floor,
    gather,
    larger,
    scatter,
    splat,
    sqrt,
    where,
)


class Layer(NamedTuple):
    """The dust toward one direction."""

    height_kpc: float
    av_per_kpc: float  # in the plane at the Sun's radius, but for the Local Bubble
    plane_sin_b: float  # within it, a map mostly shows dust behind the star, so the disk's own column takes over
    map_error: float  # as a share of the mean
    cloud_av: float  # of one cloud on a dusty sightline. How many lie in front of a star is a matter of chance


# Fitted by scripts/calibrate_dust.py: the mean over directions, and how ln of the first two follows `patterns`.
MEAN_LAYER = Layer(0.136, 1.194, 0.055, 0.229, 0.319)
HEIGHT_PATTERN = (-0.45, -0.42, -0.84, 0.55, 0.27, -0.37, 0.04, -0.08, 0.19)
DENSITY_PATTERN = (-0.02, 0.54, 0.2, 0.01)

# Maps measure reddening, and quote A_V for R_V = 3.1. With the models' dust curve, the same g − i takes this much more.
_AV_PER_MAP_AV = 1.03
# Round figures. The disk thickens no further inside the bar.
_LENGTH_KPC, _INNER_RADIUS_KPC = 3.0, 4.0
_BUBBLE_RADIUS_KPC, _BUBBLE_WALL_KPC, _BUBBLE_DENSITY = 0.11, 0.015, 0.02
_LEAST_SPREAD_MAG = 0.02
_CLEAR_KPC = 0.06  # within this distance there is hardly any dust, and the least spread shrinks too
_MIDPLANE_SIN_B, _PATTERN_SIN_B = 0.05, 0.35  # where north gives way to south, and where the patterns fade
_TAIL_SHARE = 0.05
_CLOUDLESS_KPC, _CLOUDLESS_AV = 0.06, 0.02  # no cloud is nearer, so no tail lets dust explain what no model does
_CLOUDLESS_MODULUS = 5 * math.log10(_CLOUDLESS_KPC)
TAIL_SCALE_MAG = 0.5  # the tail's scale is this plus the mean

# The column of dust is summed in cells from 1 pc to 60 kpc, whatever the limits of the fit.
_FIRST_MODULUS, _CELL_MAG, _N_CELLS = -15.0, 1 / 8, 192


def column_space() -> np.ndarray:
    """(cell, 4): room for the dust in each cell, and before it."""
    return np.zeros((_N_CELLS, 4), np.float32)


@inline
def _bubble(distance: Lanes) -> Lanes:
    """The density of dust, relative to that without the Local Bubble."""
    return _BUBBLE_DENSITY + (1 - _BUBBLE_DENSITY) / (1 + exp((_BUBBLE_RADIUS_KPC - distance) / _BUBBLE_WALL_KPC))


@inline
def _sum_column(column: np.ndarray, direction: Vector, height_kpc: float) -> float:
    for first in range(0, _N_CELLS, WIDTH):
        distance = distance_at(_FIRST_MODULUS + _CELL_MAG * (count_from(first) + 0.5))
        x, y, z = position_at(direction, distance)
        outward = larger(sqrt(x * x + y * y), _INNER_RADIUS_KPC) - SUN_RADIUS_KPC
        density = exp(-abs(z - SUN_HEIGHT_KPC) / height_kpc - outward / _LENGTH_KPC) * _bubble(distance)
        scatter(column, first, (density * distance, splat(0), splat(0), splat(0)))
    passed = 0.0
    for cell in range(_N_CELLS):
        column[cell, 1] = passed
        passed += column[cell, 0]
    return passed


@step
def patterns(direction: Vector) -> tuple[float, ...]:
    """The first two harmonics of longitude, the side of the plane, and their products. High up, all dust is local."""
    x, y, z = direction
    fade, side = math.exp(-((z / _PATTERN_SIN_B) ** 2)), z / math.hypot(z, _MIDPLANE_SIN_B)
    cos, sin, cos2, sin2 = fade * x, fade * y, fade * (x * x - y * y), fade * 2 * x * y
    return cos, sin, cos2, sin2, side * fade, side * cos, side * sin, side * cos2, side * sin2


@inline
def _varied(mean: float, coefficients: tuple[float, ...], terms: tuple[float, ...]) -> float:
    exponent = 0.0
    for index in range(len(coefficients)):
        exponent += coefficients[index] * terms[index]
    return mean * math.exp(exponent)


@step
def tabulate_galactic_dust(sightline: Sightline, column: np.ndarray, direction: Vector, total_av: float) -> None:
    terms = patterns(direction)
    height_kpc = _varied(MEAN_LAYER.height_kpc, HEIGHT_PATTERN, terms)
    av_per_kpc = _varied(MEAN_LAYER.av_per_kpc, DENSITY_PATTERN, terms)
    tabulate_layer(sightline, column, direction, total_av, Layer(height_kpc, av_per_kpc, *MEAN_LAYER[2:]))


@step
def tabulate_layer(sightline: Sightline, column: np.ndarray, direction: Vector, total_av: float, layer: Layer) -> None:
    total_av *= _AV_PER_MAP_AV
    per_dust = 1 / _sum_column(column, direction, layer.height_kpc)
    disk_av = layer.av_per_kpc * _CELL_MAG * LN_DISTANCE_PER_MAG / per_dust
    # Beyond 1, the mean would fall with distance.
    toward_disk = min(math.exp(-((direction[2] / layer.plane_sin_b) ** 2)) * math.log(disk_av / max(total_av, 1e-3)), 1)
    for entry in range(0, len(sightline.dust), WIDTH):
        modulus = moduli_from(sightline, entry)
        place = clamp((modulus - _FIRST_MODULUS) * (1 / _CELL_MAG), 0, _N_CELLS - 0.001)
        within, before, _, _ = gather(column, floor(place), 0)
        fraction = (before + within * (place - floor(place))) * per_dust
        mean, behind = total_av * fraction * exp(toward_disk * (1 - fraction)), total_av * (1 - fraction)
        distance = distance_at(modulus)
        bubble = _bubble(distance)
        variance = _LEAST_SPREAD_MAG**2 / (1 + square(_CLEAR_KPC / distance)) + square(layer.map_error * mean)
        variance += layer.cloud_av * mean * behind / (1 + behind) * bubble
        tail_share = where(distance > _CLOUDLESS_KPC, _TAIL_SHARE * bubble, 0)
        scatter(sightline.dust, entry, (mean, sqrt(variance), tail_share, splat(0)))


@inline
def most_av(priors: Priors, start: Point, modulus: Lanes) -> Lanes:
    """The A_V up to which a point may be moved in search of a better fit near `modulus`.

    It brings no dust into the cloudless region, and gains none if it starts there.
    """
    if not priors.has_galactic_dust:
        return splat(priors.av_range[1])
    cloudless_av = splat(min(_CLOUDLESS_AV, priors.av_range[1]))
    from_outside = where(modulus < _CLOUDLESS_MODULUS, cloudless_av, priors.av_range[1])
    return where(start.modulus < _CLOUDLESS_MODULUS, larger(start.av, cloudless_av), from_outside)


@step
def tabulate_map(sightline: Sightline, priors: Priors, dust: Dust, row: int, moduli_range: Range) -> None:
    """Overwrite a range of entries. The map is linear in modulus between its nodes, and constant after the last."""
    moduli, means, spreads = dust.moduli, dust.av_mean[row], dust.av_std[row]
    node = 0
    for entry in range(len(sightline.dust)):
        modulus = sightline.first_modulus + sightline.step * entry
        if not moduli_range[0] <= modulus <= moduli_range[1]:
            continue
        while node < len(moduli) - 2 and moduli[node + 1] < modulus:
            node += 1
        onward = min(max((modulus - moduli[node]) / (moduli[node + 1] - moduli[node]), 0.0), 1.0)
        nearness = 1.0 if dust.starts_flat or modulus >= moduli[0] else 10 ** ((modulus - moduli[0]) / 5)
        spread = nearness * (spreads[node] + onward * (spreads[node + 1] - spreads[node]))
        sightline.dust[entry, 0] = nearness * (means[node] + onward * (means[node + 1] - means[node]))
        sightline.dust[entry, 1] = math.sqrt(spread**2 + priors.dust_scatter_mag**2)
        sightline.dust[entry, 2] = dust.tail_share if modulus > _CLOUDLESS_MODULUS else 0


@step
def normalize(sightline: Sightline, av_range: Range) -> None:
    """The shares of core and tail are those of all positive A_V, so limits that cut off the core leave the tail."""
    low, high = av_range
    for entry in range(0, len(sightline.dust), WIDTH):
        mean, spread, tail_share, _ = gather(sightline.dust, count_from(entry), 0)
        # The core's mass between the limits, taken from the nearer one so that nothing cancels.
        beyond_middle, half_width = abs(mean - (low + high) / 2) / spread, (high - low) / 2 / spread
        nearer, farther = log_normal_cdf(half_width - beyond_middle), log_normal_cdf(-half_width - beyond_middle)
        log_core_share, scale = log(1 - tail_share) - log_normal_cdf(mean / spread), mean + TAIL_SCALE_MAG
        tail_mass = tail_share * scale * (high - low) / ((low + scale) * (high + scale))
        log_core_mass = log_core_share + nearer + log(1 - exp(farther - nearer))
        log_mass = log_sum(log_core_mass, where(tail_share > 0, log(tail_mass), -math.inf)) - math.log(high - low)
        log_peak = log_core_share - log(spread) - LN_SQRT_2PI - log_mass
        scatter(sightline.dust, entry, (mean, spread, log_peak, tail_share * scale * exp(-log_mass)))


@inline
def log_tail(mean: Lanes, amplitude: Lanes, av: Lanes) -> Lanes:
    return where(amplitude > 0, log(amplitude / square(av + mean + TAIL_SCALE_MAG)), -math.inf)


@inline
def log_dust_prior(entry: Quad, av: Lanes) -> Lanes:
    mean, spread, log_peak, amplitude = entry
    return log_sum(log_peak - 0.5 * square((av - mean) / spread), log_tail(mean, amplitude, av))
