"""The steps of `Database.export` and `Database.results`, which describe the arguments."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import duckdb

from catalogdb import sql
from catalogdb.base.healpix import bits_below
from catalogdb.base.text import user_path
from catalogdb.errors import CatalogError, suggest
from catalogdb.export.brutus import write_brutus
from catalogdb.export.frames import AnyTable, check_format, convert
from catalogdb.export.hats import COUNTED_ORDER, write_hats
from catalogdb.export.outputs import check_target
from catalogdb.export.rows import OF_A_FIT, Rows
from catalogdb.export.stream import describe
from catalogdb.export.tables import WRITERS, Writer, write_stream, writer_for
from catalogdb.storage.connection import explaining_errors
from catalogdb.wording import argument, call

FORMATS = ("parquet", "fits", "csv", "tsv", "ecsv", "votable", "latex", "mrt", "hats", "brutus")
SPECIAL_SUFFIXES = {".tex": "latex", ".hats": "hats", ".h5": "brutus", ".hdf5": "brutus"}
# What a LaTeX table of each engine's fits shows by default.
PAPER_COLUMNS = {
    "field": ("source_id", "teff", "feh", "radius", "mact", "age_gyr", "distance", "av", "status"),
    "resolved": ("source_id", "logt", "logg", "mini", "loga", "av", "rv", "status"),
}
MEMORY = "1GB"  # larger sorts spill to disk


def results(rows: Rows, format: str) -> AnyTable:
    check_format(format)
    selection = rows.selection
    with selection.store.reading(), explaining_errors("Cannot read the rows"), selection.connect() as connection:
        return convert(rows.stream(connection), format)


def export(rows: Rows, target: str | Path, format: str | None, overwrite: bool) -> int:
    path, view, selection = user_path(target), rows.view, rows.selection
    format = _format_of(path, format)
    if rows.columns and format in ("hats", "brutus"):
        raise CatalogError(f"The format {format} has a fixed set of columns. Leave out {argument('columns')}.")
    if format == "latex" and view == "fits" and not rows.columns:
        rows = replace(rows, columns=PAPER_COLUMNS[selection.fitted_config.engine])
    check_target(path, overwrite)

    with selection.store.reading(), explaining_errors("The export failed"), selection.connect() as connection:
        connection.execute(f"SET memory_limit = '{MEMORY}'")
        if not connection.execute(f"SELECT 1 FROM ({rows.query}) LIMIT 1").fetchall():
            raise _no_rows(rows)
        if format in ("hats", "brutus"):
            query, writer = (_hats if format == "hats" else _brutus)(connection, rows)
            has_draws = format == "brutus" or view == "fits_with_draws"
            reader = connection.sql(query).to_arrow_reader(4_096 if has_draws else 65_536)
            return write_stream(describe(reader, rows.provenance, view, rows.own_meanings()), path, writer, overwrite)
        writer = WRITERS[".tex" if format == "latex" else f".{format}"] if format else writer_for(path)
        return write_stream(rows.stream(connection), path, writer, overwrite)


def _format_of(path: Path, format: str | None) -> str | None:
    """The format that is named, or that a special suffix implies. None leaves the choice to `WRITERS`."""
    if format and format not in FORMATS:
        raise CatalogError(f"Cannot export the format {format!r}. {suggest(format, FORMATS)}")
    format = format or SPECIAL_SUFFIXES.get(path.suffix.lower())
    if format is None and not path.name.lower().endswith(tuple(WRITERS)):
        suffixes = ", ".join(WRITERS | SPECIAL_SUFFIXES)
        raise CatalogError(
            f"The name {path} does not give a format. Give {argument('format')}, or a suffix: {suffixes}."
        )
    return format


def _no_rows(rows: Rows) -> CatalogError:
    remedy = f" Run {call('fit')} first." if rows.view in OF_A_FIT else ""
    remedy = f" Loosen {argument('where')}." if rows.selection.conditions else remedy
    return CatalogError(
        f"The view {rows.view} has no such rows for the release {rows.selection.release.name!r}.{remedy}"
    )


def _hats(connection: duckdb.DuckDBPyConnection, rows: Rows) -> tuple[str, Writer]:
    rows.selection.release.require_positions("HATS", "Choose another format.")
    if "_healpix_29" not in connection.sql(rows.query).columns:
        raise CatalogError(f"HATS needs positions, which the view {rows.view} does not have.")
    # The fit may still be running, so the rows are fixed before they are counted.
    connection.execute(f"CREATE TEMP TABLE chosen AS {rows.query}")
    counted = f"SELECT _healpix_29 >> {bits_below(COUNTED_ORDER)} AS pixel, count(*) AS n FROM chosen GROUP BY ALL"
    counts = connection.sql(counted).to_arrow_table()
    query = "SELECT _healpix_29, * EXCLUDE (_healpix_29) FROM chosen ORDER BY _healpix_29, source_id"
    return query, partial(write_hats, pixels=counts["pixel"].to_numpy(), counts=counts["n"].to_numpy())


def _brutus(connection: duckdb.DuckDBPyConnection, rows: Rows) -> tuple[str, Writer]:
    config, selection = rows.config, rows.selection
    if rows.view not in ("fits", "fits_with_draws"):
        raise CatalogError(
            f"An .h5 file is in brutus's format, which holds each star's fit with its draws, not the view {rows.view}. "
            f"Leave out {argument('view')}, or choose another format, such as .parquet or .fits."
        )
    if config is None or config.engine != "field":
        raise CatalogError("brutus's format holds the fits of field stars. Choose another format.")
    if config.settings.get("summaries_only"):
        raise CatalogError(f"brutus's format holds draws, and {config.name!r} was fitted with summaries_only.")
    fits = replace(rows, view="fits_with_draws").query
    query = sql.load(
        "export/brutus", stars=selection.release.scan, fits=fits, join="" if selection.conditions else "LEFT"
    )
    return query, partial(write_brutus, n_draws=config.settings["n_draws"])
