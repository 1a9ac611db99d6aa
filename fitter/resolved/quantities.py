"""Means and percentiles of the quantities along one axis of the grid, from that axis's marginal posterior.

A quantity with few values, such as A_V or age, has a cell around each that reaches halfway to its neighbours. Half of a
value's probability is spread evenly over each side of its cell, so that an interval is never narrower than the grid
can tell. Nothing is spread beyond the first and the last value. Other quantities' percentiles are exact.
"""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import LEVELS
from catalogdb.fitter.jit import step

_BUCKET_BITS = 6


class Marginal(NamedTuple):
    """A posterior along one axis, in room that one star after another uses."""

    probability: np.ndarray  # (row,)
    rows: np.ndarray  # room to list those that have any
    buckets: np.ndarray  # (quantity, bucket) room for its sums


class Axis(NamedTuple):
    """The quantities of the grid's stars, or of its dust screens."""

    values: np.ndarray  # (row, quantity)
    order: np.ndarray  # (quantity, rank) rows by ascending value
    bucket: np.ndarray  # (row, quantity) the number of the cell, or else rank // 64
    centres: np.ndarray  # (quantity, cell) the distinct values, of a quantity that has cells
    n_cells: np.ndarray  # (quantity,)

    @classmethod
    def of(cls, values: np.ndarray, with_cells: Collection[int] = ()) -> "Axis":
        order = np.argsort(values.T, axis=1, kind="stable").astype(np.int32)
        bucket = (np.argsort(order, axis=1).T >> _BUCKET_BITS).astype(np.uint32, order="C")
        distinct = [np.empty(0)] * len(order)
        for quantity in with_cells:
            distinct[quantity], bucket[:, quantity] = np.unique(values[:, quantity], return_inverse=True)
        n_cells = np.array([len(each) for each in distinct])
        centres = np.array([np.resize(each, n_cells.max()) for each in distinct], np.float64)
        return cls(np.ascontiguousarray(values, np.float64), np.ascontiguousarray(order), bucket, centres, n_cells)

    def make_room(self) -> Marginal:
        n_rows, n_quantities = self.values.shape
        buckets = np.zeros((n_quantities, int(self.bucket.max()) + 1))
        return Marginal(np.zeros(n_rows), np.empty(n_rows, np.uint32), buckets)


def at_least_as_wide(summary: np.ndarray, width: np.ndarray) -> np.ndarray:
    """Move percentiles outward where they lie closer to the median than those of an even spread over `width`.

    `summary` is (star, mean and percentiles).
    """
    percentiles, levels = summary[:, 1:], np.array(LEVELS)
    even = percentiles[:, levels == 0.5] + (levels - 0.5) * width[:, None]
    moved = np.where(levels < 0.5, np.minimum(percentiles, even), np.maximum(percentiles, even))
    return np.hstack([summary[:, :1], moved])


@step
def _percentile_in_cells(centres: np.ndarray, buckets: np.ndarray, level: float) -> float:
    cell, below = 0, 0.0
    while below + buckets[cell] < level and cell < len(centres) - 1:
        below += buckets[cell]
        cell += 1
    from_centre = min((level - below) / buckets[cell], 1.0) - 0.5
    neighbour = max(cell - 1, 0) if from_centre < 0 else min(cell + 1, len(centres) - 1)
    return centres[cell] + abs(from_centre) * (centres[neighbour] - centres[cell])


@step
def _percentile_row(marginal: np.ndarray, order: np.ndarray, buckets: np.ndarray, level: float) -> int:
    """The first row in `order` at which the cumulative posterior reaches `level`."""
    bucket, below = 0, 0.0
    while below + buckets[bucket] < level and bucket < len(buckets) - 1:
        below += buckets[bucket]
        bucket += 1
    last = order[-1]
    for row in order[bucket << _BUCKET_BITS : (bucket + 1) << _BUCKET_BITS]:
        if marginal[row] > 0:
            below, last = below + marginal[row], row
            if below >= level:
                break
    return last


@step
def summarize(axis: Axis, marginal: Marginal, summary: np.ndarray) -> None:
    """Fill `summary` (quantity, 1 + level) with each mean and percentile, and empty `marginal` for the next star."""
    probability, rows, buckets = marginal
    n_quantities, n_rows, total = len(summary), 0, 0.0
    for quantity in range(n_quantities):
        summary[quantity, 0] = 0
        for bucket in range(buckets.shape[1]):
            buckets[quantity, bucket] = 0
    for row in range(len(probability)):  # without a branch, which would be mispredicted
        rows[np.uint64(n_rows)] = row
        n_rows += probability[row] > 0
    for row in rows[:n_rows]:
        share = probability[row]
        total += share
        for quantity in range(n_quantities):
            summary[quantity, 0] += share * axis.values[row, quantity]
            buckets[quantity, axis.bucket[row, quantity]] += share
    for quantity in range(n_quantities):
        summary[quantity, 0] /= total
        for i, level in enumerate(LEVELS):
            if axis.n_cells[quantity]:
                centres = axis.centres[quantity, : axis.n_cells[quantity]]
                summary[quantity, 1 + i] = _percentile_in_cells(centres, buckets[quantity], level * total)
            else:
                row = _percentile_row(probability, axis.order[quantity], buckets[quantity], level * total)
                summary[quantity, 1 + i] = axis.values[row, quantity]
    for row in rows[:n_rows]:
        probability[row] = 0
