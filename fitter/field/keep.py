"""Step 2, keep: sample models systematically, each with a known probability that its weight is later divided by."""

from typing import NamedTuple

import numpy as np

from catalogdb.fitter.field.descend import Frontier, log_total_weight
from catalogdb.fitter.field.models import FANOUT, Models
from catalogdb.fitter.field.sightline import Quad, Sightline, component_weights, locate, mix
from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import exp, log
from catalogdb.fitter.lanes import WIDTH, Lanes, clamp, gather, lane_bits, load, smaller, splat, store, touch, where
from catalogdb.fitter.resampling import take_evenly

_ALMOST_ONE = 1 - 2**-23


class Kept(NamedTuple):
    """One model for each point of a round. A heavy model is kept many times over."""

    node: np.ndarray  # in the frontier
    row: np.ndarray
    log_probability: np.ndarray
    apparent: tuple[np.ndarray, np.ndarray, np.ndarray]
    modulus: np.ndarray
    place: np.ndarray  # where the point fell within its node's weight, from 0 to 1
    column: np.ndarray  # where its population's forks begin

    @classmethod
    def for_points(cls, most_points: int) -> "Kept":
        row, log_probability, modulus, av, rv, *rest = np.zeros((8, most_points), np.float32)
        return cls(np.zeros(most_points, np.uint32), row, log_probability, (modulus, av, rv), *rest)


@step
def keep_nodes(frontier: Frontier, size: int, kept: Kept, n_points: int, offset: float) -> None:
    log_total = np.float32(log_total_weight(frontier, size))
    for first in range(0, size, WIDTH):
        store(frontier.share, first, exp(load(frontier.log_weight, first) - log_total))
    take_evenly(frontier.share[:size], offset, frontier.start, kept.node[:n_points])
    for point in range(n_points):
        node = kept.node[point]
        kept.row[point], kept.modulus[point] = frontier.row[node], frontier.modulus[node]
        for axis in range(3):
            kept.apparent[axis][point] = frontier.apparent[axis][node]
        kept.place[point] = (point - frontier.start[node]) / (
            frontier.start[node + np.uint32(1)] - frontier.start[node]
        )
        kept.log_probability[point] = frontier.log_weight[node] - log_total


class _Piece(NamedTuple):
    """The one of some pieces, laid end to end, that a place falls in."""

    number: Lanes
    start: Lanes
    end: Lanes


@inline
def _past(piece: _Piece, edges: Quad, place: Lanes) -> _Piece:
    """Move on past those of four further edges between pieces that the place has reached."""
    number, start, end = piece
    for index in range(4):
        is_past = place >= edges[index]
        number, start = number + where(is_past, 1, 0), where(is_past, edges[index], start)
        end = where(is_past, end, smaller(edges[index], end))
    return _Piece(number, start, end)


@inline
def _within(piece: _Piece, place: Lanes) -> Lanes:
    return clamp((place - piece.start) / (piece.end - piece.start), 0, _ALMOST_ONE)


@inline
def _edges(start: Lanes, weights: Quad, factors: Quad) -> Quad:
    first = start + weights[0] * factors[0]
    second = first + weights[1] * factors[1]
    third = second + weights[2] * factors[2]
    return first, second, third, third + weights[3] * factors[3]


@inline
def _choose_population(
    weights: np.ndarray, rows: Lanes, stars: Quad, thin_shares: Quad, place: Lanes
) -> tuple[Lanes, Lanes, Lanes]:
    """A column of `weights`, by its share of some nodes' prior; the place within it; and that prior."""
    is_divided = weights.shape[1] > 4  # its parts then take the thin disk's place
    thin = splat(0) if is_divided else stars[0]
    edges = further = _edges(splat(0), gather(weights, rows, 0), (thin, stars[1], stars[2], stars[3]))
    if is_divided:
        a, b, c, d = thin_shares
        further = _edges(edges[3], gather(weights, rows, 4), (a * stars[0], b * stars[0], c * stars[0], d * stars[0]))
    prior = further[3]
    place = smaller(place, _ALMOST_ONE) * prior
    piece = _past(_Piece(splat(0), splat(0), prior), edges, place)
    if is_divided:
        piece = _past(piece, further, place)
    return smaller(piece.number, weights.shape[1] - 1), _within(piece, place), prior


@step
def keep_models(models: Models, sightline: Sightline, kept: Kept, n_points: int) -> None:
    """Carry each point from its node down to one model, by the prior at the node's distance.

    That prior is a sum over populations, so a point takes one of those, and then follows its `Models.forks`.
    """
    n_nodes = len(models.forks)
    for first in range(0, n_points, WIDTH):
        rows, (stars, thin_shares) = load(kept.row, first), _populations_at(sightline, load(kept.modulus, first))
        population, place, prior = _choose_population(models.weights, rows, stars, thin_shares, load(kept.place, first))
        touch(models.forks, smaller(rows, n_nodes - 1), FANOUT * population)
        store(kept.column, first, FANOUT * population)
        store(kept.place, first, place)
        store(kept.log_probability, first, load(kept.log_probability, first) - log(prior))

    # All points take one step before any takes the next, so that memory has time to answer.
    has_moved = True
    while has_moved:
        has_moved = False
        for first in range(0, n_points, WIDTH):
            if lane_bits(load(kept.row, first) < n_nodes):
                _follow_forks(models, kept, first)
                has_moved = True

    for first in range(0, n_points, WIDTH):
        stars, thin_shares = _populations_at(sightline, load(kept.modulus, first))
        prior = mix(component_weights(models.weights, load(kept.row, first), thin_shares), stars)
        store(kept.log_probability, first, load(kept.log_probability, first) + log(prior))


@inline
def _populations_at(sightline: Sightline, modulus: Lanes) -> tuple[Quad, Quad]:
    entry = locate(sightline, modulus)[0]
    return gather(sightline.stars, entry, 0), gather(sightline.thin_shares, entry, 0)


@inline
def _follow_forks(models: Models, kept: Kept, first: int) -> None:
    rows, column, place = load(kept.row, first), load(kept.column, first), load(kept.place, first)
    last_node = len(models.forks) - 1
    nodes = smaller(rows, last_node)
    child = _past(_Piece(splat(0), splat(0), splat(1)), gather(models.forks, nodes, column), place)
    a, b, c, first_child = gather(models.forks, nodes, column + 4)
    child = _past(child, (a, b, c, splat(1)), place)
    rows = where(rows <= last_node, first_child + child.number, rows)
    touch(models.forks, smaller(rows, last_node), column)
    touch(models.weights, where(rows > last_node, rows, 0), 0)
    store(kept.row, first, rows)
    store(kept.place, first, _within(child, place))
