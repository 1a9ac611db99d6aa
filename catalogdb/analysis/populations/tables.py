"""A population fit as rows of the views."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from catalogdb.analysis.populations.result import PopulationFit
from catalogdb.base.arrow import nullable
from catalogdb.fitter.constants import LEVELS, STATISTICS
from catalogdb.models.population_draws import BY_AGE, HALVES

QUANTITIES = (
    *("loga", "feh", "distance", "av", "mass_formed", "imf_slope"),
    *("av_foreground", "av_layer", "av_sigma", "layer_share", "grey_share", "steep_share", "binary_fraction"),
    *("feh_old", "feh_early", "feh_middle", "feh_young", "feh_sigma", "n_contaminants", "model_error_mag"),
)
FITTED = ("ok", "at_limit", "unconverged", "poor_fit")
STATUSES = (*FITTED, "too_few_stars", "failed")


def _numbers(*names: str) -> list[tuple[str, pa.DataType]]:
    return [(name, pa.float64()) for name in names]


def _summaries(quantities: tuple[str, ...]) -> list[tuple[str, pa.DataType]]:
    return _numbers(*(f"{quantity}_{statistic}" for quantity in quantities for statistic in STATISTICS))


_WHOSE = [("release", pa.string()), ("label", pa.string())]
SCHEMAS = {
    "populations": pa.schema(
        [
            *_WHOSE,
            ("status", pa.string()),
            ("n_selected", pa.int64()),
            ("n_stars", pa.int64()),
            *_summaries(QUANTITIES),
            ("at_limit", pa.list_(pa.string())),
            *_numbers("ess", "log_likelihood"),
            ("error", pa.string()),
            ("single", pa.bool_()),
            ("grid", pa.string()),
            ("cell_x", pa.int32()),
            ("cell_y", pa.int32()),
            *_numbers("ra", "dec", "x", "y"),
        ]
    ),
    "histories": pa.schema([*_WHOSE, *_numbers("loga_min", "loga_max"), *_summaries(BY_AGE)]),
    "population_samples": pa.schema([*_WHOSE, ("sample", pa.int32()), *_numbers(*QUANTITIES)]),
    "history_samples": pa.schema(
        [*_WHOSE, ("sample", pa.int32()), *_numbers("loga_min", "loga_max", *BY_AGE, *HALVES)]
    ),
}


def summaries(draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
    """Each quantity's mean and percentiles over its first axis, named as in `fits`."""
    return {
        f"{quantity}_{statistic}": summary
        for quantity, values in draws.items()
        for statistic, summary in zip(STATISTICS, (values.mean(axis=0), *np.quantile(values, LEVELS, 0)), strict=True)
    }


def summary_row(fit: PopulationFit, quantities: Sequence[str]) -> dict[str, Any]:
    """What a fit gives of its row of `populations`."""
    row = {name: getattr(fit, name) for name in ("status", "n_stars", "at_limit", "ess", "log_likelihood")}
    found = summaries({quantity: fit.draws[quantity] for quantity in quantities})
    return row | {name: None if np.isnan(value) else float(value) for name, value in found.items()}


def tables_of(fit: PopulationFit, facts: Mapping[str, Any]) -> dict[str, pa.Table]:
    """`facts` are the columns of `populations` that say which stars these are."""
    samples, edges = np.arange(len(fit.draws["av"]), dtype=np.int32), fit.loga_edges
    columns = {"population_samples": {"sample": samples, **fit.draws}}
    if len(edges):
        bins = {"loga_min": edges[:-1], "loga_max": edges[1:]}
        columns["histories"] = bins | summaries({name: fit.history[name] for name in BY_AGE})
        columns["history_samples"] = {
            "sample": samples.repeat(len(edges) - 1),
            **{name: np.tile(ends, len(samples)) for name, ends in bins.items()},
            **{name: values.ravel() for name, values in fit.history.items()},
        }
    return row_alone({**facts, **summary_row(fit, QUANTITIES)}) | {
        view: _table(view, facts, each) for view, each in columns.items()
    }


def row_alone(row: Mapping[str, Any]) -> dict[str, pa.Table]:
    """A row of `populations`, NULL wherever it has no value, and nothing in the other tables."""
    return {view: pa.Table.from_pylist([row] if view == "populations" else [], SCHEMAS[view]) for view in SCHEMAS}


def _table(view: str, facts: Mapping[str, Any], columns: Mapping[str, np.ndarray]) -> pa.Table:
    n_rows = len(next(iter(columns.values())))
    whose = {name: pa.repeat(pa.scalar(facts[name], kind), n_rows) for name, kind in _WHOSE}
    return pa.table(whose | {name: nullable(values) for name, values in columns.items()}, SCHEMAS[view])
