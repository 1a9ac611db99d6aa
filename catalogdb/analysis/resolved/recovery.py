"""A simulated release's fits against its truth, as in the sensitivity tests of Gordon et al. (2016)."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa

from catalogdb import sql
from catalogdb.analysis.resolved.fitted import Fitted
from catalogdb.base.arrow import float_column
from catalogdb.errors import CatalogError
from catalogdb.models.resolved.cells import ALONG_ISOCHRONES
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.wording import call

# The paper's scatter for PHAT's Brick 21. Mass is compared in its logarithm.
PAPER_SCATTER = {"av": 0.5, "loga": 0.5, "mini": 0.2, "rv": 1.0, "f_a": 0.25, "z": 0.013, "logt": 0.1, "logg": 0.25}
QUANTITIES = (*PAPER_SCATTER, "logl", "distance")

_INTERVALS = {"68": ("p16", "p84"), "95": ("p025", "p975")}


class Recovered(NamedTuple):
    """One quantity of the stars whose fits are `ok` or poor, on the scale on which it is compared."""

    label: str
    truth: np.ndarray
    mean: np.ndarray
    intervals: dict[str, tuple[np.ndarray, np.ndarray]]


def recovered(fitted: Fitted, quantity: str) -> Recovered:
    if "truth" not in fitted.release.side_tables:
        raise CatalogError(f"The release {fitted.release.name!r} has no truth. Make one with {call('simulate')}.")
    query = sql.load("queries/resolved_recovery", quantity=quantity, scale="log10" if quantity == "mini" else "")
    rows = fitted.selection.table(query, {"release": fitted.release.name, "config": fitted.config.name})
    if not len(rows):
        raise CatalogError(f"No star of {fitted.release.name!r} has a fit under {fitted.config.name!r} to compare.")
    intervals = {rate: (float_column(rows, low), float_column(rows, high)) for rate, (low, high) in _INTERVALS.items()}
    label = "log_mini" if quantity == "mini" else quantity
    return Recovered(label, float_column(rows, "truth"), float_column(rows, "mean"), intervals)


def _coverage(truth: np.ndarray, low: np.ndarray, high: np.ndarray, axis: np.ndarray | None) -> tuple[float, float]:
    """How often the intervals hold the truth: first with every doubt against them, and then in their favour.

    On an axis, a true grid value stands for its cell, and counts by the share of that cell which is covered. The outer
    half of an end's cell has no width, so an interval that ends there covers an unknown part of it.
    """
    if axis is None:
        return ((low < truth) & (truth < high)).mean(), ((low <= truth) & (truth <= high)).mean()
    last = len(axis) - 1
    half = 0.5 * np.isin(truth, axis)
    truth, low, high = (np.interp(values, axis, np.arange(len(axis))) for values in (truth, low, high))

    def share(start: np.ndarray, stop: np.ndarray) -> float:
        overlap = np.minimum(stop, truth + half) - np.maximum(start, truth - half)
        return np.where(half > 0, overlap.clip(0), overlap >= 0).mean()

    return (
        share(low + 0.5 * (low == last), high - 0.5 * (high == 0)),
        share(low - 0.5 * (low == 0), high + 0.5 * (high == last)),
    )


def recovery_table(fitted: Fitted) -> pa.Table:
    grid, rows = ResolvedGrid.open(fitted.selection.store, fitted.config.settings["grid"]), []
    for quantity in QUANTITIES:
        label, truth, mean, intervals = recovered(fitted, quantity)
        axis = None if quantity in ALONG_ISOCHRONES else np.unique(np.float32((grid.stars | grid.dust)[quantity]))
        numbers = {"bias": np.mean(mean - truth), "scatter": np.std(mean - truth)}
        numbers["paper_scatter"] = PAPER_SCATTER.get(quantity)
        for rate, ends in intervals.items():
            numbers[f"inside_{rate}"], numbers[f"within_{rate}"] = _coverage(truth, *ends, axis)
        rounded = {name: number and round(float(number), 4) for name, number in numbers.items()}
        rows.append({"quantity": label, "n_stars": len(truth), **rounded})
    return pa.Table.from_pylist(rows)
