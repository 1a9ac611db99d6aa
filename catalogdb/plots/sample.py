"""The stars that a figure shows, and the connection that its queries share."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from catalogdb.base.arrow import float_column
from catalogdb.errors import CatalogError
from catalogdb.sql import literal
from catalogdb.storage.assets import Asset, open_asset
from catalogdb.storage.configs import Config
from catalogdb.storage.connection import explaining_errors
from catalogdb.storage.selection import OfSelection, Selection
from catalogdb.wording import call


class NothingToShow(CatalogError):
    """No star has what a figure needs."""


@dataclass(frozen=True)
class Sample(OfSelection):
    connection: duckdb.DuckDBPyConnection
    table: str | None = None  # has some columns of the stars and their fits, ready joined, and is read in their place
    one_in: int = 1  # the table holds one star in this many

    @property
    def fitted_config(self) -> Config:
        return self.selection.fitted_config

    @property
    def is_field(self) -> bool:
        return self.fitted_config.engine == "field"

    @property
    def grid(self) -> Asset:
        return open_asset(self.store, "grids", self.fitted_config.settings["grid"])

    @cached_property
    def stars(self) -> str:
        """A SQL subquery with the columns of `fits_with_draws` and `stars`, and each band's `_mag`."""
        return f"(FROM {self.table} WHERE {self.selection.condition})" if self.table else self.selection.rows

    def view(self, name: str, ids: str | None = None) -> str:
        """A SQL subquery with these stars' rows of a view that has `release`, `config` and `source_id`.

        `ids`, a condition on `source_id`, selects in their place, and is much quicker.
        """
        names = f"release = {literal(self.release.name)} AND config = {literal(self.fitted_config.name)}"
        if ids is None and self.selection.conditions:
            ids = f"source_id::VARCHAR IN (SELECT source_id::VARCHAR FROM {self.stars})"
        return f"(FROM {name} WHERE {names} AND {ids or 'true'})"

    def where(self, condition: str | None) -> Sample:
        return replace(self, selection=self.selection.where(condition))

    def among(self, ids: pa.Table) -> Sample:
        """Those of these stars whose `source_id` a table lists."""
        self.connection.register("_listed", ids)
        return self.where("source_id IN (FROM _listed)")

    def well_fitted(self, poor_fits: bool = False) -> Sample:
        statuses = ["ok", "poor_fit"] if poor_fits else ["ok"]
        fitted = replace(self, selection=replace(self.selection, config=self.fitted_config))
        return fitted.where(f"status IN {literal(statuses)}")

    def rows(self, query: str) -> list[dict[str, Any]]:
        return self.connection.sql(query).to_arrow_table().to_pylist()

    def arrays(self, query: str) -> dict[str, np.ndarray]:
        """Numbers by column, with NaN for NULL."""
        table = self.connection.sql(query).to_arrow_table()
        return {name: float_column(table, name) for name in table.column_names}

    def nothing_to_show(self, needs: str) -> NothingToShow:
        chosen = self.selection.wording
        return NothingToShow(
            f"No star of the release {self.release.name!r}{f' with {chosen}' if chosen else ''} has {needs}, "
            f"so there is nothing to plot. Widen the selection, or see {call('status')}."
        )

    def caption(self, n_stars: int) -> str:
        config = f", config {self.selection.config.name}" if self.selection.config else ""
        stars = f"{n_stars:,} {'sampled ' * (self.one_in > 1)}star{'s' * (n_stars != 1)}"
        return f"Release {self.release.name}{config}: {stars}"


@contextmanager
def open_sample(selection: Selection) -> Iterator[Sample]:
    with selection.store.reading(), explaining_errors("Cannot make this plot"), selection.connect() as connection:
        yield Sample(selection, connection)
