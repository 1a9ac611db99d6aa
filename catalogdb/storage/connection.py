"""DuckDB connections that hold a database's views and macros."""

import re
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import duckdb

from catalogdb import sql
from catalogdb.base.scratch import scratch_path, sweep
from catalogdb.base.text import user_text
from catalogdb.errors import CatalogError
from catalogdb.storage.configs import Config
from catalogdb.storage.store import Store
from catalogdb.storage.views import optional_scripts, views_script
from catalogdb.wording import call, either

if TYPE_CHECKING:
    import pyarrow as pa

Parameters = Sequence[Any] | Mapping[str, Any] | None

SPILL_PREFIX = "catalogdb-spill-"
_CATALOG_WORDS = {"show", "show_tables", "information_schema", "duckdb_views", "duckdb_columns", "duckdb_functions"}


def bare_connection() -> duckdb.DuckDBPyConnection:
    """An in-memory connection without views, which spills to the system's temporary folder."""
    sweep(Path(tempfile.gettempdir()), SPILL_PREFIX)
    spill = scratch_path(Path(tempfile.gettempdir()), SPILL_PREFIX)
    connection = duckdb.connect(config={"temp_directory": str(spill), "enable_external_file_cache": False})
    connection.execute("SET enable_progress_bar = false")
    return connection


def connect(store: Store, for_query: str | None = None, shown: Config | None = None) -> duckdb.DuckDBPyConnection:
    """A connection that sees results as they are committed, but not later releases, configs or assets.

    Macros are slow to define, so `for_query` leaves out the files of those that a query does not mention.
    The views show the results of the config `shown` even if they are superseded.
    """
    connection = bare_connection()
    connection.execute(f"CREATE MACRO _path(pattern) AS {sql.path_literal(store.root)} || '/' || pattern")
    macros = optional_scripts(store)
    connection.execute(
        "\n".join([views_script(store, shown), *(macros if for_query is None else _needed(macros, for_query))])
    )
    return connection


def confine(connection: duckdb.DuckDBPyConnection, store: Store) -> None:
    """From now on, let a connection reach the database's files and nothing else."""
    folders = f"[{sql.literal(store.root)}, {sql.path_literal(store.root)}]"
    connection.execute(f"SET allowed_directories = {folders}; SET enable_external_access = false")


def _needed(scripts: list[str], query: str) -> list[str]:
    """The scripts whose macros a query calls, directly or through one another. One that lists views needs all."""
    called = set(re.findall(r"\w+", query.lower()))
    if called & _CATALOG_WORDS:
        return scripts
    needed = [script for script in scripts if called.intersection(re.findall(r"(?:MACRO|VIEW) (\w+)", script))]
    indirect = _needed([script for script in scripts if script not in needed], "".join(needed)) if needed else []
    return [script for script in scripts if script in needed or script in indirect]


def _require_an_effect(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    """A connection lasts for one query, so a table or view that it ends by making would vanish unseen."""
    statements = connection.extract_statements(query)
    if not statements or statements[-1].type == duckdb.StatementType.CREATE:
        keep = either("or use `db.connect()`, whose tables last until it is closed", "and save its rows with --output")
        raise CatalogError(f"Nothing is kept between queries. End with a SELECT, {keep}.")


@contextmanager
def explaining_errors(context: str = "The query failed") -> Iterator[None]:
    """Turn DuckDB's complaints into the error that users are shown."""
    try:
        yield
    except duckdb.Error as error:
        raise CatalogError(f"{context}. {error}{_hint(error)}") from None


def _hint(error: duckdb.Error) -> str:
    if isinstance(error, duckdb.ConversionException) and "source_id" in str(error):
        return "\nIf the first release has text ids, all ids are text: quote them, as in source_id = '7'."
    if type(error) is duckdb.Error or ".parquet" in str(error):
        return f"\nIf a file of the database may be at fault, run {call('verify')}."
    return ""


@contextmanager
def querying(
    store: Store, query: str, parameters: Parameters = None, shown: Config | None = None
) -> Iterator[duckdb.DuckDBPyRelation]:
    """A query's rows, on a connection of its own. No file is removed meanwhile."""
    query = user_text(query)
    with store.reading(), explaining_errors(), connect(store, query, shown) as connection:
        _require_an_effect(connection, query)
        rows = connection.sql(query, params=parameters)
        yield connection.sql("SELECT true AS done") if rows is None else rows


def run_query(store: Store, query: str, parameters: Parameters = None) -> "pa.Table":
    with querying(store, query, parameters) as rows:
        return rows.to_arrow_table()
