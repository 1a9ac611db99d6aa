"""Step 1, fit: descend the tree wherever a node is both heavy and rough.

Nothing is pruned. The frontier always covers every model, and a node that is left closed can still be sampled.
"""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.field.approximation import approximate
from catalogdb.fitter.field.faint import score_nodes
from catalogdb.fitter.field.gaussian import Point
from catalogdb.fitter.field.models import Models, whole
from catalogdb.fitter.field.problem import Priors
from catalogdb.fitter.field.star import Star
from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import exp, log
from catalogdb.fitter.lanes import (
    WIDTH,
    count_from,
    first_lane,
    greatest,
    lane_bits,
    larger,
    load,
    smaller,
    splat,
    store,
    total,
    where,
)
from catalogdb.fitter.prefetch import prefetch_rows
from catalogdb.fitter.reddening import PIVOT_RV

_POINTS_PER_NODE = 6.0  # a rough node opens if it would receive this many points; the quickest on Orion, from 2 to 8
_POINTS_AT_BOUND = 48.0  # or this many, were all its models as good as its bound
_HEDGE = 0.35  # rough nodes get extra points: their best share is the rms of their models' weights, not the mean
_HOPELESS = -1e30
_GONE = -math.inf


class Frontier(NamedTuple):
    """Every node that has been fitted for a star. Those that were opened have no weight left."""

    row: np.ndarray
    apparent: tuple[np.ndarray, np.ndarray, np.ndarray]
    modulus: np.ndarray
    log_weight: np.ndarray  # how often to sample the node
    log_urgency: np.ndarray  # the node opens if this exceeds the weight of one point
    share: np.ndarray  # of the total weight
    start: np.ndarray  # among the points, when those are dealt out

    @classmethod
    def for_nodes(cls, most_nodes: int) -> "Frontier":
        row, modulus, av, rv, mean, weight, urgency, share = np.zeros((8, most_nodes + 4 * WIDTH), np.float32)
        return cls(row, (modulus, av, rv), mean, weight, urgency, share, np.zeros(len(row)))


@step
def start_at_root(star: Star, frontier: Frontier) -> None:
    """Make the root the frontier's first node, at the brightness of the star's spectrum or clearest band."""
    bands, spectrum, root = star.photometry.bands, star.photometry.spectrum, star.photometry.table[0]
    if star.photometry.has_spectrum:
        modulus = spectrum.likelihoods[spectrum.row]["magnitude"] - spectrum.table[0, 0] - spectrum.table[0, 1]
        _append(frontier, 0, 0, (np.float32(modulus + root[0]), root[1], PIVOT_RV))
        return
    clearest = bands[0]
    for index in range(len(bands)):
        if bands[index]["signal"] > clearest["signal"]:
            clearest = bands[index]
    magnitude = -(math.log(max(clearest["signal"], 0.5)) + clearest["log_error"]) / LN_FLUX_PER_MAG
    _append(frontier, 0, 0, (np.float32(magnitude - root[clearest["column"]] + root[0]), root[1], PIVOT_RV))


@step
def descend(star: Star, models: Models, priors: Priors, frontier: Frontier, size: int, n_points: float) -> int:
    """Refine a frontier of `size` nodes (0 for the bare root) until it suits `n_points`. Returns its new size."""
    fitted, size = size, max(size, 1)
    while True:
        _fit_nodes(star, models, priors, frontier, fitted, size)
        fitted, size = size, _open_nodes(models, frontier, size, log_total_weight(frontier, size) - math.log(n_points))
        if size == fitted:
            return size


@inline
def log_total_weight(frontier: Frontier, size: int) -> float:
    peaks, sums = splat(_HOPELESS), splat(0)
    for first in range(0, size, WIDTH):
        peaks = larger(load(frontier.log_weight, first), peaks)
    peak = greatest(peaks)
    for first in range(0, size, WIDTH):
        sums += exp(load(frontier.log_weight, first) - peak)
    return peak + math.log(total(sums))


@inline
def _append(frontier: Frontier, size: int, first_row: float, apparent: tuple[np.float32, ...]) -> None:
    store(frontier.row, size, count_from(first_row))
    for axis in range(3):
        store(frontier.apparent[axis], size, splat(apparent[axis]))


@inline
def _fit_nodes(star: Star, models: Models, priors: Priors, frontier: Frontier, begin: int, end: int) -> None:
    modulus, av, rv = frontier.apparent
    for column in (frontier.row, modulus, av, rv):  # spare lanes repeat the last node
        store(column, end, splat(column[end - 1]))
    store(frontier.log_weight, end, splat(_GONE))
    store(frontier.log_urgency, end, splat(_GONE))

    for first in range(begin, end, WIDTH):
        rows = load(frontier.row, first)
        apparent = Point(load(modulus, first), load(av, first), load(rv, first))
        if first + WIDTH < end:
            prefetch_rows(models.geometry.photometry, load(frontier.row, first + WIDTH))
            prefetch_rows(models.weights, load(frontier.row, first + WIDTH))
        if star.is_faint:
            score, mean_modulus = score_nodes(star, models, priors, rows)
        else:
            gaussian, _, score, apparent = approximate(star, models, priors, whole(rows), apparent)
            mean_modulus = gaussian.mean.modulus
        log_weight = score.estimate + _HEDGE * smaller(score.roughness, larger(score.bound - score.estimate, 0))
        log_weight = larger(log_weight, _HOPELESS)
        log_urgency = larger(score.bound - math.log(_POINTS_AT_BOUND), log_weight - math.log(_POINTS_PER_NODE))
        log_urgency += log(smaller(score.roughness, 1))

        is_real = count_from(first) < end
        store(frontier.log_weight, first, where(is_real, log_weight, _GONE))
        store(frontier.log_urgency, first, where(is_real & (rows < len(models.geometry.links)), log_urgency, _GONE))
        store(frontier.modulus, first, mean_modulus)
        for axis in range(3):
            store(frontier.apparent[axis], first, apparent[axis])


@inline
def _open_nodes(models: Models, frontier: Frontier, size: int, log_point_weight: float) -> int:
    """Replace the urgent nodes by their children, as far as there is room. Returns the frontier's new size."""
    modulus, av, rv = frontier.apparent
    end = size
    for first in range(0, size, WIDTH):
        urgent = lane_bits(load(frontier.log_urgency, first) > log_point_weight)
        while urgent and end + 3 * WIDTH < len(frontier.row):
            node = first + first_lane(urgent)
            urgent &= urgent - 1
            link = models.geometry.links[int(frontier.row[node])]
            _append(frontier, end, link[0], (modulus[node], av[node], rv[node]))
            end += int(link[1])
            frontier.log_weight[node] = frontier.log_urgency[node] = _GONE
    return end
