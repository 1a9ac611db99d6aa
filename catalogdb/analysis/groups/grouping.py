"""How a selection is divided: not at all, by a column's values, or into square cells."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import duckdb
import pyarrow as pa

from catalogdb.base.arrow import float_column
from catalogdb.base.cells import Positions, SquareCells
from catalogdb.errors import CatalogError, suggest
from catalogdb.ingest.placeless import PIXEL_LIKE
from catalogdb.sql import identifier
from catalogdb.storage.releases import Release
from catalogdb.storage.selection import Selection, expression
from catalogdb.wording import argument

BATCH_ROWS = 65_536


@dataclass(frozen=True)
class Grouping:
    """What a user asks for. With none of these, all the stars are one group."""

    group_by: str | None = None
    cell_arcsec: float | None = None
    cell_pixels: float | None = None

    def __post_init__(self) -> None:
        if sum(value is not None for value in vars(self).values()) > 1:
            options = f"{argument('group_by')}, {argument('cell_arcsec')} and {argument('cell_pixels')}"
            raise CatalogError(f"The stars can be divided in one way at a time. Give only one of {options}.")
        if self.cell_arcsec is not None and not 1e-3 <= self.cell_arcsec <= 36_000:
            raise CatalogError(f"A cell's side is from 0.001 to 36,000 arcseconds, not {self.cell_arcsec}.")
        if self.cell_pixels is not None and not 0 < self.cell_pixels < math.inf:
            raise CatalogError(f"A cell's side is a positive number of pixels, not {self.cell_pixels}.")

    @property
    def is_whole(self) -> bool:
        return all(value is None for value in vars(self).values())

    def prepare(self, selection: Selection, connection: duckdb.DuckDBPyConnection) -> tuple[str, SquareCells | None]:
        """SQL for a star's group on this connection, which is NULL if it has none, and the cells if there are any."""
        release = selection.release
        if self.group_by is not None:
            return _column_or_sql(release, self.group_by), None
        if self.cell_arcsec is not None:
            release.require_positions("a cell in arcseconds", f"If it has pixels, give {argument('cell_pixels')}.")
            columns, side, cover = ["ra", "dec"], self.cell_arcsec, SquareCells.on_sky
        elif self.cell_pixels is not None:
            columns, side, cover = _pixel_columns(release), self.cell_pixels, SquareCells.in_pixels
        else:
            return "0", None
        first, second = (f"{identifier(column)}::DOUBLE" for column in columns)
        placed = (
            f"SELECT {first} AS first, {second} AS second FROM {selection.stars()} WHERE isfinite({first} + {second})"
        )
        if not connection.sql(placed).limit(1).fetchall():
            raise CatalogError(f"None of these stars has a value in both {columns[0]} and {columns[1]}.")

        def batches() -> Iterator[Positions]:
            return (_positions(*batch.columns) for batch in connection.sql(placed).to_arrow_reader(BATCH_ROWS))

        def cell_of(first: pa.ChunkedArray, second: pa.ChunkedArray) -> pa.Array:
            return pa.array(cells.numbers(*_positions(first, second)))

        cells = cover(batches, side)
        connection.create_function("_cell_of", cell_of, ["DOUBLE", "DOUBLE"], "BIGINT", type="arrow")  # type: ignore
        return f"nullif(_cell_of({first}, {second}), -1)", cells


def _positions(first: pa.Array, second: pa.Array) -> Positions:
    table = pa.table({"first": first, "second": second})
    return float_column(table, "first"), float_column(table, "second")


def _column_or_sql(release: Release, text: str) -> str:
    if text.lower() in map(str.lower, release.columns):
        return f"selected.{identifier(text)}"
    if text.isidentifier():
        own = [column for column in release.columns if not column.startswith("_")]
        raise CatalogError(f"The release {release.name!r} has no column {text!r} to group by. {suggest(text, own)}")
    return expression(text)


def _pixel_columns(release: Release) -> list[str]:
    """Of several for one axis, the one with the shortest name."""
    by_length = sorted(release.columns, key=len, reverse=True)
    found = {match[1].lower(): name for name in by_length if (match := PIXEL_LIKE.fullmatch(name))}
    if len(found) < 2:
        raise CatalogError(
            f"The release {release.name!r} has no columns x and y, which cells in pixels need. "
            f"Ingest them, or if it has sky positions, give {argument('cell_arcsec')}."
        )
    return [found["x"], found["y"]]
