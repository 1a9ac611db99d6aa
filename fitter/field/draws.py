"""A star's stored draws: equally weighted, and rounded to the digits that matter, which makes them small on disk."""

import math

import numpy as np

from catalogdb.fitter.constants import STATISTICS
from catalogdb.fitter.field.gaussian import AV, MODULUS, RV, Range
from catalogdb.fitter.field.integrate import Points
from catalogdb.fitter.field.models import MODEL_ID
from catalogdb.fitter.field.problem import Priors, Results
from catalogdb.fitter.field.report import PLACE, ReportSpace
from catalogdb.fitter.field.sightline import distance_at
from catalogdb.fitter.jit import step
from catalogdb.fitter.lanes import WIDTH, binary_exponent, clamp, floor, larger, load, power_of_two, store
from catalogdb.fitter.resampling import resample

_P16, _P84 = STATISTICS.index("p16"), STATISTICS.index("p84")
_STEPS_PER_INTERVAL = 64  # at least, across a star's 68% interval
_FEWEST_BITS, _MOST_BITS = 7, 22
_DEPARTURE_STEPS = (2.0**-10, 2.0**-12, 2.0**-8)  # dex


@step
def save_draws(
    points: Points, count: int, space: ReportSpace, priors: Priors, seed: np.uint64, results: Results, star: int
) -> None:
    """Call it last, and after `summarize_points`: it rounds the points where they lie."""
    position, statistics = points.position, results.statistics[star]
    for first in range(0, count, WIDTH):
        store(position[MODULUS], first, distance_at(load(position[MODULUS], first)))
        for axis in range(3):
            values, size = points.departures[axis], _DEPARTURE_STEPS[axis]
            store(values, first, floor(load(values, first) * (1 / size) + 0.5) * size)
    nearest, farthest = priors.modulus_range
    _shorten(position[MODULUS][:count], statistics[MODULUS], (10 ** (nearest / 5), 10 ** (farthest / 5)))
    _shorten(position[AV][:count], statistics[AV], priors.av_range)
    _shorten(position[RV][:count], statistics[RV], priors.rv_range)

    resample(points.weight[:count], seed, space.starts, space.chosen)
    models, draws = results.drawn_models, results.draws
    for draw in range(len(space.chosen)):
        point = space.chosen[draw]
        models[0, star, draw], models[1, star, draw] = space.labels[MODEL_ID, point], space.labels[PLACE, point]
        for axis in range(3):
            draws[axis, star, draw], draws[3 + axis, star, draw] = position[axis][point], points.departures[axis][point]


@step
def _shorten(values: np.ndarray, statistics: np.ndarray, limits: Range) -> None:
    """Round positive values to as many binary digits as their spread needs."""
    n_steps = _STEPS_PER_INTERVAL * statistics[_P84] / max(statistics[_P84] - statistics[_P16], 1e-30)
    n_bits = math.ceil(min(max(math.log2(n_steps), _FEWEST_BITS), _MOST_BITS))
    for first in range(0, len(values), WIDTH):
        value = load(values, first)
        exponent = larger(binary_exponent(value) - n_bits, -100)
        rounded = floor(value * power_of_two(-exponent) + 0.5) * power_of_two(exponent)
        store(values, first, clamp(rounded, limits[0], limits[1]))
