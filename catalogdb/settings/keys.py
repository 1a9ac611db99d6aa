"""The config key: 64 bits that change when results would, and only then.

Stored fits are found by this key. So a setting that is added must default to the behaviour before it, and it enters the
key only when it has another value. A change of a default, or of anything else that moves results, must raise its
engine's ALGORITHM_VERSION.
"""

from collections.abc import Mapping
from functools import cache
from typing import Any

from catalogdb.base.files import digest
from catalogdb.settings.base import Settings

# The settings of 0.1.0, whose keys hashed the defaults too. This list never grows.
_ALWAYS_HASHED = {
    *("grid", "n_draws", "summaries_only", "exhaustive", "poor_fit_p_value", "ignore_bands", "error_floor_mag"),
    *("offsets", "grid_offsets", "use_parallax", "use_spectroscopy", "use_av", "use_proper_motions"),
    *("proper_motion_outlier_fraction", "galactic_prior", "known_distance_kpc", "known_distance_spread_mag"),
    *("distance_range_kpc", "thin_disk_length_kpc", "thin_disk_height_kpc", "thick_disk_length_kpc"),
    *("thick_disk_height_kpc", "thick_disk_fraction", "halo_slope", "halo_fraction", "thin_disk_feh", "thick_disk_feh"),
    *("halo_feh", "bar_feh", "bar_age_gyr", "imf_low_slope", "imf_high_slope", "imf_break_mass", "age_weight"),
    *("binary_fraction", "dust_map", "dust_scatter_mag", "av_range", "rv_range", "rv_mean", "rv_spread", "dim_prior"),
    *("min_ess", "max_points", "noise_model", "min_bands", "saturation_mag", "min_complete_bands", "imf_slope"),
    *("sfh_loga_edges", "sfh_rates", "av_prior_median", "av_prior_sigma", "distance_prior_kpc"),
    "distance_prior_sigma_kpc",
}


def config_key(engine: str, algorithm_version: int, settings: Settings, content_hashes: Mapping[str, str]) -> str:
    """`content_hashes` stand in for the names of the assets, by setting."""
    defaults = _defaults(type(settings))
    values = settings.model_dump(mode="json") | {name: defaults[name] for name in settings.idle()} | {**content_hashes}
    values["ignore_bands"] = sorted(set(values["ignore_bands"]))
    always = _ALWAYS_HASHED - ({"offsets"} if engine == "resolved" else set())  # which only field fits had then
    hashed = {name: value for name, value in values.items() if name in always or value != defaults[name]}
    return digest([engine, algorithm_version, hashed])


@cache
def _defaults(kind: type[Settings]) -> Mapping[str, Any]:
    return kind.model_construct().model_dump(mode="json")
