"""A cluster fit as rows of the views."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from catalogdb.analysis.ensemble import summarize
from catalogdb.fitter.constants import STATISTICS
from catalogdb.fitter.science.cluster import ClusterFit, with_scale_errors
from catalogdb.fitter.science.cluster_prior import ClusterPrior
from catalogdb.fitter.science.cluster_stars import Candidates

QUANTITIES = (
    *("age_gyr", "loga", "feh", "distance", "av", "rv", "av_spread", "depth_pc", "binary_fraction", "field_fraction"),
    *("scatter_mag", "cool_scatter_mag", "mass_tilt", "parallax_offset"),
)
RANGES = ("loga", "feh", "distance", "av")
# A posterior with one peak, at a limit, has its mean within √3 standard deviations of it; a flat one is the farthest.
# The rest allows for the noise of 256 samples, which is 0.07.
AT_LIMIT_SIGMAS = 2.0


def schemas(source_id: pa.DataType, bands: Sequence[str]) -> dict[str, pa.Schema]:
    def numbers(*names: str) -> list[tuple[str, pa.DataType]]:
        return [(name, pa.float64()) for name in names]

    release, label = ("release", pa.string()), ("label", pa.string())
    columns = {
        "clusters": [
            *(release, label, ("status", pa.string()), ("grid", pa.string())),
            *(("n_selected", pa.int64()), ("n_stars", pa.int64()), *numbers("n_members")),
            ("at_limit", pa.list_(pa.string())),
            *numbers("parallax_strain", *(f"{name}_{statistic}" for name in QUANTITIES for statistic in STATISTICS)),
            ("error", pa.string()),
        ],
        "cluster_members": [release, label, ("source_id", source_id), *numbers("p_member", "p_binary", "p_comoving")],
        "cluster_samples": [release, label, ("sample", pa.int64()), *numbers(*QUANTITIES)],
        "isochrone": [label, *numbers("mini", *(f"{band}_mag" for band in bands))],
        "prior": [
            *((name, pa.list_(pa.float64())) for name in RANGES),
            *numbers("rv", "rv_spread", "parallax_offset_error", "disk_feh"),
            label,
        ],
    }
    return {table: pa.schema(fields) for table, fields in columns.items()}


def table_of(schema: pa.Schema, row: Mapping[str, Any], columns: Mapping[str, Any]) -> pa.Table:
    """What `columns` lacks is repeated from the cluster's row."""
    n_rows = len(next(iter(columns.values())))
    return pa.table({name: columns[name] if name in columns else [row[name]] * n_rows for name in schema.names}, schema)


def samples_of(fit: ClusterFit, stars: Candidates, prior: ClusterPrior) -> dict[str, np.ndarray]:
    clusters = with_scale_errors(fit.samples, prior)
    samples = clusters._asdict() | {
        "age_gyr": 10 ** (clusters.loga - 9),
        "depth_pc": 1000 * clusters.distance * clusters.elongation * stars.radius,
        "field_fraction": fit.field_fraction,
    }
    return {name: samples[name] for name in QUANTITIES}


def summary_of(fit: ClusterFit, samples: Mapping[str, np.ndarray], prior: ClusterPrior) -> dict[str, Any]:
    """What a fit gives of its row of `clusters`."""
    return summarize(samples) | {
        "status": "ok",
        "n_stars": len(fit.p_member),
        "n_members": float(fit.p_member.sum()),
        "at_limit": at_limit(samples, prior),
        "parallax_strain": prior.parallax_strain(fit.samples.parallax_offset),
    }


def at_limit(samples: Mapping[str, np.ndarray], prior: ClusterPrior) -> list[str]:
    """The quantities that press against a limit of their prior. Zero extinction is no such limit."""

    def presses(name: str) -> bool:
        values, limits = samples[name], getattr(prior, name)
        reach = AT_LIMIT_SIGMAS * values.std()
        return any(abs(values.mean() - limit) < reach for limit in limits if (name, limit) != ("av", 0))

    return [name for name in RANGES if np.ptp(getattr(prior, name)) and presses(name)]
