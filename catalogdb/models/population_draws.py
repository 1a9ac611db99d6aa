"""The posterior draws of a stored population fit, as arrays."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from catalogdb.base.arrow import float_column
from catalogdb.storage.assets import Asset

BY_AGE = ("sfr", "cumulative", "feh")
HALVES = ("loga_split", "older_share")  # where the fit divided a bin, and the mass beyond that. NaN if it did not


class PopulationDraws(NamedTuple):
    draws: dict[str, np.ndarray]  # (draw,) for each quantity
    loga_edges: np.ndarray  # (bin + 1,), and empty for a single population
    history: dict[str, np.ndarray]  # (draw, bin) for each of BY_AGE and HALVES


def as_fitted(loga_edges: np.ndarray, history: Mapping[str, np.ndarray]) -> tuple[np.ndarray, np.ndarray]:
    """The edges of the blocks that a fit's bins are made of, and their masses (draw, block), or 0 out of reach."""
    mass, split = np.nan_to_num(history["sfr"]) * np.diff(10**loga_edges), history["loga_split"][0]
    older, halved = mass * np.nan_to_num(history["older_share"]), np.flatnonzero(np.isfinite(split))
    return np.insert(loga_edges, halved + 1, split[halved]), np.insert(mass - older, halved + 1, older[:, halved], 1)


def read_view(asset: Asset, view: str, label: str | None = None) -> pa.Table:
    """A fit's rows of a view, or only one region's."""
    # Not a Python file, which Arrow's threads may still hold when the process ends, and then abort it.
    with pa.OSFile(str(asset.intact_file(f"{view}.parquet"))) as file:
        return pq.read_table(file, filters=None if label is None else pc.field("label") == label)


def read_draws(asset: Asset, label: str | None = None) -> dict[str | None, PopulationDraws]:
    """By label, for every region that was fitted or for just one. A fit that is not by region has the label None."""
    tables = (read_view(asset, view, label) for view in ("population_samples", "history_samples"))
    samples, histories = (by_label(table, table["label"]) for table in tables)
    return {key: _arrays(table, histories.get(key, pa.table({}))) for key, table in samples.items()}


def by_label(table: pa.Table, labels: pa.ChunkedArray) -> dict[str | None, pa.Table]:
    """Each region's rows, which lie together."""
    runs = pc.run_end_encode(labels.combine_chunks())
    stops = runs.run_ends.to_pylist()
    spans = zip(runs.values.to_pylist(), [0, *stops], stops, strict=False)
    return {label: table.slice(start, stop - start) for label, start, stop in spans}


def _arrays(samples: pa.Table, history: pa.Table) -> PopulationDraws:
    n_bins = len(history) // len(samples)
    return PopulationDraws(
        {name: float_column(samples, name) for name in samples.drop(["release", "label", "sample"]).column_names},
        np.append(float_column(history, "loga_min")[:n_bins], float_column(history, "loga_max")[-1:]),
        {name: float_column(history, name).reshape(len(samples), n_bins) for name in BY_AGE + HALVES},
    )
