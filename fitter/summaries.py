"""From weighted points to what is stored: a mean and percentiles."""

import math
from typing import Any, NamedTuple

import numpy as np

from catalogdb.fitter.constants import LEVELS
from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lanes import WIDTH, clamp, floor, greatest, larger, load, smaller, splat, store, total, where

_N_BINS = 256  # a power of two. The first and the last take whatever lies beyond the range
_WHOLE = 2**30  # weights are counted in whole numbers with this sum, which add several times faster
_REACH_SIGMA = 6.3  # by Cantelli's inequality, no distribution has 2.5% beyond
# A bin with more of the weight than this is binned again. The limit is 4% for the median, and 1.2% in the tails.
_CROWDED = tuple(0.08 * math.sqrt(level * (1 - level)) * _WHOLE for level in LEVELS)
_MOST_ZOOMS = 3

_Limits = tuple[Any, Any]  # in single precision, as the values are


class Histograms(NamedTuple):
    """Room for two: one of all the values, and one that zooms in on a bin."""

    units: np.ndarray  # (point,): the weights
    bins: np.ndarray  # (histogram, point)
    before: np.ndarray  # (histogram, bin + 1): the weight before each bin

    @classmethod
    def for_points(cls, most_points: int) -> "Histograms":
        bins, before = np.zeros((2, most_points), np.float32), np.zeros((2, _N_BINS + 1), np.int32)
        return cls(np.zeros(most_points, np.int32), bins, before)


class _Bin(NamedTuple):
    number: int
    weight: int
    percentile: float


@step
def weigh(weights: np.ndarray, space: Histograms) -> None:
    """Call this before `summarize` gets new weights."""
    sums = splat(0)
    for first in range(0, len(weights), WIDTH):
        sums += load(weights, first)
    scale = np.float32(_WHOLE / total(sums))
    for point in range(len(weights)):
        space.units[point] = np.int32(weights[point] * scale + np.float32(0.5))


@step
def summarize(values: np.ndarray, weights: np.ndarray, space: Histograms, statistics: np.ndarray) -> None:
    """Fill `statistics` in the order of STATISTICS, from a whole number of lanes of points.

    Percentiles are read from a histogram, several times faster than a sort would find them. A value that holds much of
    the weight, as a coarse grid's labels do, is found exactly.
    """
    lowest = highest = load(values, 0)
    sums = moments = squares = splat(0)
    for first in range(0, len(values), WIDTH):
        value, weight = load(values, first), load(weights, first)
        lowest, highest, moment = smaller(value, lowest), larger(value, highest), weight * (value - values[0])
        sums, moments, squares = sums + weight, moments + moment, squares + moment * (value - values[0])
    offset = total(moments) / total(sums)
    mean, reach = values[0] + offset, _REACH_SIGMA * math.sqrt(max(total(squares) / total(sums) - offset**2, 0))
    statistics[0] = mean

    whole = max(-greatest(-lowest), np.float32(mean - reach)), min(greatest(highest), np.float32(mean + reach))
    _count(values, whole, space, 0)
    for rank in range(len(LEVELS)):
        statistics[1 + rank] = _percentile(values, whole, space, rank)


@inline
def _percentile(values: np.ndarray, limits: _Limits, space: Histograms, rank: int) -> float:
    found = _bin_at(LEVELS[rank], limits, space.before[0])
    for zoom in range(_MOST_ZOOMS):
        if found.weight <= _CROWDED[rank]:
            break
        limits = _extent(values, space.bins[min(zoom, 1)], found.number)
        if limits[0] >= limits[1]:
            return limits[0]
        _count(values, limits, space, 1)
        found = _bin_at(LEVELS[rank], limits, space.before[1])
    return found.percentile


@step
def _count(values: np.ndarray, limits: _Limits, space: Histograms, histogram: int) -> None:
    bins, before = space.bins[histogram], space.before[histogram]
    per_value = (_N_BINS - 2.01) / max(limits[1] - limits[0], 1e-30)
    for first in range(0, len(values), WIDTH):
        store(bins, first, clamp(floor((load(values, first) - limits[0]) * per_value) + 1, 0, _N_BINS - 1))
    for number in range(_N_BINS + 1):
        before[number] = 0
    for point in range(0, len(values), 4):
        for at in range(np.uint64(point), np.uint64(point + 4)):
            before[np.uint32(bins[at]) + np.uint32(1)] += space.units[at]
    passed = 0
    for number in range(_N_BINS + 1):
        passed += before[number]
        before[number] = passed


@inline
def _bin_at(level: float, limits: _Limits, before: np.ndarray) -> _Bin:
    target, number, stride = int(level * before[_N_BINS]), 0, _N_BINS // 2
    while stride:
        number += stride * (before[np.uint64(number + stride)] < target)
        stride //= 2
    weight = before[number + 1] - before[number]
    share = (number - 1 + (target - before[number]) / weight) / (_N_BINS - 2.01)
    return _Bin(number, weight, limits[0] + (limits[1] - limits[0]) * min(max(share, 0), 1))


@inline
def _extent(values: np.ndarray, bins: np.ndarray, number: int) -> _Limits:
    lowest, highest = splat(math.inf), splat(-math.inf)
    for first in range(0, len(values), WIDTH):
        value, is_inside = load(values, first), abs(load(bins, first) - number) < 0.5
        lowest, highest = (
            where(is_inside, smaller(value, lowest), lowest),
            where(is_inside, larger(value, highest), highest),
        )
    return -greatest(-lowest), greatest(highest)
