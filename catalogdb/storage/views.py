"""Writes the SQL that presents a database's files as views.

Each release, config and asset is one branch of a UNION ALL, labelled by constants. So each may have columns of its
own, and a filter on a name removes the other branches before any data is read.
"""

import json
from collections.abc import Sequence
from dataclasses import replace

from catalogdb import sql
from catalogdb.fitter.constants import (
    DEPARTURES,
    FIELD_QUANTITIES,
    STATISTICS,
)
from catalogdb.sql import identifier, literal
from catalogdb.storage.asset_views import asset_views, scan, scan_folder
from catalogdb.storage.column_types import view_types
from catalogdb.storage.configs import Config, configs_of, list_configs, require_register
from catalogdb.storage.diagnostic_views import diagnostic_views
from catalogdb.storage.draws_view import draws_script
from catalogdb.storage.releases import Release, list_releases
from catalogdb.storage.result_files import scan_results
from catalogdb.storage.store import Store
from catalogdb.version import __version__

SIDE_TABLES = ("set_aside", "truth")
_DRAW_LISTS = ", ".join(f"draw_{name}" for name in ("model_id", "distance", "av", "rv", "place", *DEPARTURES))


def standalone_script(store: Store) -> str:
    """The contents of views.sql, which needs nothing but DuckDB."""
    header = sql.load("views/standalone", version=__version__)
    return "\n".join([header, views_script(store), *optional_scripts(store)])


def optional_scripts(store: Store) -> list[str]:
    """The macros, and the views that need them, which a connection can do without."""
    return [draws_script(list_configs(store)), *sql.load_folder("macros")]


def views_script(store: Store, shown: Config | None = None) -> str:
    """Every view, over the macro `_path`, which says where the database is.

    The views show the results of the config `shown` even if they are superseded.
    """
    require_register(store)
    releases, configs = list_releases(store), list_configs(store)
    by_release = [(release, configs_of(release, configs)) for release in releases]
    listed = [
        (
            replace(config, superseded=False) if config == shown else config,
            [r for r, own in by_release if config in own],
        )
        for config in configs
    ]
    results = [_results(store, config, own_releases) for config, own_releases in listed]
    types = view_types(releases)
    branches = {
        "stars": [_stars(store, release, types) for release in releases],
        "photometry": [_photometry(store, release) for release in releases if release.bands],
        "releases": [_release_row(release) for release in releases],
        "configs": [_config_row(*entry) for entry in listed],
        "results": results,
        **{name: _side_tables(store, releases, name) for name in SIDE_TABLES},
    }
    fragments = {name: sql.more_rows(selects) for name, selects in branches.items()}
    fragments |= _position_fragments(releases)
    summaries = (f"NULL::FLOAT AS {quantity}_{statistic}" for quantity in FIELD_QUANTITIES for statistic in STATISTICS)
    current = [(*entry, select) for entry, select in zip(listed, results, strict=True) if not entry[0].superseded]
    scripts = [
        sql.load("views/stars", **fragments),
        sql.load("views/fits", summaries=", ".join(summaries), draw_lists=_DRAW_LISTS, **fragments),
        _latest(store, *by_release[-1]) if releases else _latest(store, None, []),
        asset_views(store),
        diagnostic_views(store, current),
    ]
    return "\n".join(scripts)


def results_of(store: Store, config: Config | None, scan: str | None = None) -> str:
    """SQL for the results under one config's key, with at least the columns of a fit of field stars.

    `scan` reads only a part of them.
    """
    return f"(FROM _no_results{sql.more_rows([_results(store, config, [], scan)] if config else [])})"


def _tiles(store: Store, release: Release) -> str:
    return scan_folder(store, release.folder, len(release.tiles))


def _stars(store: Store, release: Release, types: dict[str, str]) -> str:
    changed = {
        identifier(name): types[name.lower()] for name, own in release.columns.items() if own != types[name.lower()]
    }
    replacements = ", ".join(f"{column}::{view_type} AS {column}" for column, view_type in changed.items())
    columns = f"* REPLACE ({replacements})" if changed else "*"
    return f"SELECT {literal(release.name)} AS release, {columns} FROM {_tiles(store, release)}"


def _latest(store: Store, newest: Release | None, configs: Sequence[Config]) -> str:
    config = configs[-1] if configs else None
    is_placeless = newest and not newest.has_positions
    return sql.load(
        "views/latest",
        stars=f"(SELECT {literal(newest.name)} AS release, * FROM {_tiles(store, newest)})" if newest else "_stars",
        config=literal(config and config.name),
        results=results_of(store, config),
        draw_lists=_DRAW_LISTS,
        equals="IS NOT DISTINCT FROM" if is_placeless else "=",
        healpix="NULL::BIGINT AS _healpix_29" if is_placeless else "s._healpix_29",
    )


def _position_fragments(releases: Sequence[Release]) -> dict[str, str]:
    """Stars without positions join on NULL, and hide the number that orders them.

    They get a branch of their own, so that a filter on `_healpix_29` still reaches the other releases' files.
    """
    if not (names := ", ".join(literal(release.name) for release in releases if not release.has_positions)):
        return {"equals": "=", "healpix": "s._healpix_29", "placeless": ""}
    branch = f" WHERE release NOT IN ({names}) UNION ALL SELECT *, NULL FROM _stars WHERE release IN ({names})"
    return {"equals": "IS NOT DISTINCT FROM", "healpix": "s._sky_29 AS _healpix_29", "placeless": branch}


def _photometry(store: Store, release: Release) -> str:
    def values(suffix: str) -> str:
        columns = (band + suffix for band in release.bands)
        return ", ".join(identifier(column) if column in release.columns else "NULL" for column in columns)

    return sql.load(
        "views/photometry_of_release",
        release=literal(release.name),
        bands=literal(release.bands),
        fluxes=values("_flux"),
        errors=values("_flux_err"),
        stars=_tiles(store, release),
    )


def _side_tables(store: Store, releases: Sequence[Release], name: str) -> list[str]:
    return [
        f"SELECT {literal(release.name)} AS release, * FROM {scan(store, release.folder / f'{name}.parquet')}"
        for release in releases
        if name in release.side_tables
    ]


def _results(store: Store, config: Config, releases: Sequence[Release], scan: str | None = None) -> str:
    labels = _constants(
        config=config.name,
        config_key=config.key,
        grid=config.settings["grid"],
        _releases=[release.name for release in releases],
        _superseded=config.superseded,
    )
    return f"SELECT {labels}, * FROM {scan or scan_results(store, config.key)}"


def _release_row(release: Release) -> str:
    return "SELECT " + _constants(
        release=release.name,
        created_at=release.created_at,
        parent=release.parent,
        n_stars=release.n_stars,
        bands=release.bands,
        provenance=json.dumps(release.provenance),
    )


def _config_row(config: Config, releases: Sequence[Release]) -> str:
    return "SELECT " + _constants(
        config=config.name,
        config_key=config.key,
        created_at=config.created_at,
        engine=config.engine,
        grid=config.settings["grid"],
        bands=config.band_set.split(","),
        settings=json.dumps(config.settings),
        releases=[release.name for release in releases],
        superseded=config.superseded,
    )


def _constants(**columns: object) -> str:
    return ", ".join(f"{literal(value)} AS {name}" for name, value in columns.items())
