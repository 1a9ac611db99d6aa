"""The one selection of stars: a release, a config, and conditions on both. Every command that picks stars uses it.

A condition may name the columns of `stars` and `fits`, and `<band>_mag`. Where a catalog has a column with the name of
one in `fits`, the name means the column of the table that is asked for: `stars` or `rows`.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

import duckdb

from catalogdb import sql
from catalogdb.base.text import user_text
from catalogdb.errors import CatalogError
from catalogdb.regions import Region
from catalogdb.sql import identifier, literal
from catalogdb.storage.configs import Config, configs_of, last_fitted, list_configs, open_config
from catalogdb.storage.connection import Parameters, connect, explaining_errors, querying
from catalogdb.storage.releases import Release, open_release
from catalogdb.storage.store import Store
from catalogdb.storage.stretches import SkyFiles, stretches
from catalogdb.storage.views import results_of
from catalogdb.wording import argument

if TYPE_CHECKING:
    import pyarrow as pa

LONGEST_REGION = 2000  # characters that a message quotes; a MOC can have millions


def expression(text: str, noun: str = "expression") -> str:
    """A user's SQL, checked to be one expression, and safe to put inside a query."""
    text = user_text(text)
    with explaining_errors(f"{text!r} is not a SQL {noun}"):
        duckdb.SQLExpression(text)
    return f"({text}\n)"  # the line break ends any comment


@dataclass(frozen=True)
class Selection:
    """It is small, and can be sent to another machine."""

    store: Store
    release: Release
    config: Config | None  # whose fits go with the stars; None if the release has none
    conditions: tuple[str, ...] = ()

    @classmethod
    def of(
        cls,
        store: Store,
        release: str | None = None,
        config: str | None = None,
        region: Region | None = None,
        where: str | None = None,
    ) -> "Selection":
        """By default, the newest release and the config that was last fitted to it, if any."""
        stars = open_release(store, release)
        fitted = last_fitted(store, stars) if config is None else open_config(store, stars, config)
        on_sky = () if region is None or region.condition() == "true" else (region.condition(),)
        if on_sky:
            stars.require_positions(
                "a region of the sky", f"Select with {argument('where')}, on pixels if it has them."
            )
        return cls(store, stars, fitted, on_sky).where(where)

    def where(self, condition: str | None) -> "Selection":
        """Those of these stars that also meet a condition."""
        if condition is None:
            return self
        return replace(self, conditions=(*self.conditions, expression(condition, "condition")))

    def with_fits_of(self, config: object) -> "Selection":
        """If that is the name of one of the release's configs, conditions on `fits` read its results."""
        own = configs_of(self.release, list_configs(self.store))
        return replace(self, config=next((each for each in own if each.name == config), self.config))

    @property
    def condition(self) -> str:
        return " AND ".join(self.conditions) or "true"

    @property
    def wording(self) -> str:
        """The conditions as they were given."""
        return " and ".join(text[1:-2] if text.endswith("\n)") else text[:LONGEST_REGION] for text in self.conditions)

    @property
    def fitted_config(self) -> Config:
        return self.config or open_config(self.store, self.release)  # which refuses

    def stars(self, scan: str | None = None, results: str | None = None) -> str:
        """A SQL subquery with the stars' own columns, and `release`. `scan` and `results` read only a part of each."""
        scan = scan or self.release.scan
        if not self.conditions:
            return f"(SELECT {literal(self.release.name)} AS release, * FROM {scan})"
        own = {column.lower() for column in self.release.columns}
        named = self._named(column for column in self._fit_columns if column.lower() not in own)
        columns = f"stars.* EXCLUDE ({', '.join(map(identifier, self._magnitudes))})" if self._magnitudes else "stars.*"
        return self._joined(columns, scan, results, named)

    @property
    def rows(self) -> str:
        """A SQL subquery with the columns of `fits_with_draws` and `stars`, and each band's `_mag`."""
        return self._rows(self.release.scan, None)

    def rows_by_stretch(self) -> Iterator[str]:
        """Subqueries that make up `rows` between them, and each need the memory of one tile."""
        return (self._rows(*self.scans(stretch)) for stretch in stretches(self.release))

    def scans(self, stretch: range) -> tuple[str, str]:
        """SQL for all of the release's stars and the config's results in a stretch of sky."""
        results = self._result_files.scan(stretch) if self.config else None
        return SkyFiles.of_stars(self.release).scan(stretch), results_of(self.store, self.config, results)

    def view(self, name: str, per_config: bool = True) -> str:
        """A SQL subquery with these stars' rows of a view. Conditions may also name the view's own columns."""
        rows = f"FROM {name} WHERE release = {literal(self.release.name)}"
        rows += f" AND config = {literal(self.fitted_config.name)}" if per_config else ""
        if not self.conditions:
            return f"({rows})"
        alias, joins = "fits" if name == "fits_with_draws" else name, []
        taken = {column.lower() for column in self._columns(rows)}
        everything = replace(self, conditions=()).rows
        for table, columns in {"fits": self._fit_columns, "stars": [*self.release.columns, *self._magnitudes]}.items():
            named = self._named(column for column in columns if column.lower() not in taken)
            taken |= {column.lower() for column in columns}
            if named:
                listed, table = ", ".join(map(identifier, named)), f"_{table}" if table == alias else table
                joins.append(sql.load("selection/join_by_id", columns=listed, rows=everything, table=table))
        return f"(SELECT {alias}.* FROM ({rows}) AS {alias}\n{''.join(joins)}WHERE {self.condition})"

    def connect(self, for_query: str | None = None) -> duckdb.DuckDBPyConnection:
        """A connection on which these subqueries run."""
        return connect(self.store, for_query, self.config)

    @contextmanager
    def query(self, query: str, parameters: Parameters = None) -> Iterator[duckdb.DuckDBPyRelation]:
        with querying(self.store, query, parameters, self.config) as rows:
            yield rows

    def table(self, query: str, parameters: Parameters = None) -> "pa.Table":
        with self.query(query, parameters) as rows:
            return rows.to_arrow_table()

    def is_empty(self) -> bool:
        """A faulty condition is refused here, in the user's terms."""
        query = f"SELECT 1 FROM {self.stars()} LIMIT 1"
        if not self.conditions:
            return False
        with self.store.reading(), explaining_errors("Cannot select the stars"), self.connect(query) as connection:
            return not connection.execute(query).fetchall()

    def nothing_selected(self) -> CatalogError:
        return CatalogError(f"No star of the release {self.release.name!r} meets {self.wording}. Widen the selection.")

    def _rows(self, scan: str, results: str | None) -> str:
        taken = {column.lower() for column in self._fit_columns}
        clashes = [identifier(column) for column in self.release.columns if column.lower() in taken]
        scan = f"(SELECT * EXCLUDE ({', '.join(clashes)}) FROM {scan})" if clashes else scan
        return self._joined("stars.*, fits.* EXCLUDE (_fit_key, _fit_pixel)", scan, results, self._fit_columns)

    def _joined(self, columns: str, scan: str, results: str | None, fit_columns: list[str]) -> str:
        fits = ", ".join(["_star_key AS _fit_key", "_healpix_29 AS _fit_pixel", *map(identifier, fit_columns)])
        join = sql.load("selection/join_fits", columns=fits, results=results or results_of(self.store, self.config))
        return sql.load(
            "selection/stars",
            columns=columns,
            release=literal(self.release.name),
            magnitudes="".join(f", {value} AS {identifier(name)}" for name, value in self._magnitudes.items()),
            scan=scan,
            join=join.strip() if fit_columns else "",
            condition=self.condition,
        ).strip()

    @cached_property
    def _result_files(self) -> SkyFiles:
        return SkyFiles.of_results(self.store, self.fitted_config.key)

    @cached_property
    def _magnitudes(self) -> dict[str, str]:
        taken = {column.lower() for column in self.release.columns}
        bands = (band for band in self.release.bands if f"{band}_mag".lower() not in taken)
        return {f"{band}_mag": f"magnitude({identifier(f'{band}_flux')})" for band in bands}

    @cached_property
    def _fit_columns(self) -> list[str]:
        columns = self._columns(f"FROM {results_of(self.store, self.config)}")
        return [column for column in columns if not column.startswith("_")]

    def _columns(self, query: str) -> list[str]:
        with self.query(query) as rows:
            return rows.columns

    def _named(self, columns: Iterable[str]) -> list[str]:
        """The columns that the conditions may name. Joining the others would only cost time."""
        return [column for column in columns if column.lower() in self.condition.lower()]


@dataclass(frozen=True)
class OfSelection:
    """The base of whatever works on a selection."""

    selection: Selection

    @property
    def store(self) -> Store:
        return self.selection.store

    @property
    def release(self) -> Release:
        return self.selection.release
