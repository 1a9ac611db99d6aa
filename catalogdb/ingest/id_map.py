"""Following a table that maps one release's ids to another's, such as Gaia's dr2_neighbourhood."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import duckdb
import numpy as np
import pyarrow as pa

from catalogdb import sql
from catalogdb.errors import CatalogError
from catalogdb.ingest.cells import Misfit, is_text
from catalogdb.ingest.column_map import Rule
from catalogdb.ingest.header import Header
from catalogdb.ingest.ids import read_ids
from catalogdb.ingest.readers.files import open_sources, reading
from catalogdb.ingest.rows import Rows
from catalogdb.ingest.units import quantity_factor
from catalogdb.storage.connection import bare_connection, explaining_errors
from catalogdb.storage.releases import Release
from catalogdb.wording import argument

# The first of these that fits exactly two columns picks them.
ID_NAMES = (r"dr\d.?(source.?)?id$|^(gaia.?)?e?dr\d$", r"old|new|before|after", r"id$|^id|source", r".")
# Candidates are ranked by the sum of the squares of their differences, in these units. They are a choice, made so that
# neither a variable star's brightness nor a faint companion's nearness decides alone.
DISTANCE_MAS, MAGNITUDES = 100.0, 0.2
DOUBTFUL = 10.0**2  # 1 arcsec, or 2 mag


@dataclass(frozen=True)
class IdMap:
    """`columns` hold the ids of the earlier release or parent, and of the other side. By default they are found."""

    table: Any
    columns: Sequence[str] | None = None

    def __post_init__(self) -> None:
        if self.columns is not None and (self.table is None or len(self.columns) != 2):
            raise CatalogError(f"{argument('id_map_columns')} takes two columns of an {argument('id_map')}.")

    def link(self, connection: duckdb.DuckDBPyConnection, own: str, other: str) -> list[str]:
        """Fill the table `links` with the ids `own` and `other` of each star that two tables share. Returns notes."""
        connection.execute(sql.load("ingest/id_map", own=own, other=other))
        if not (sources := open_sources(self.table)):
            raise CatalogError(f"{argument('id_map')} names no file.")
        names = list(self.columns or _id_columns(Header(sources[0])))
        for source in sources:
            header = Header(source)
            columns = [header.require(name, argument("id_map_columns")) for name in names]
            with reading(source.name):
                for batch in source.batches():
                    connection.from_arrow(_pairs(Rows(source, batch), header, columns)).insert_into("id_map")
        [(forwards, backwards)] = connection.execute(sql.load("ingest/id_map_directions")).fetchall()
        sides = {"own": "a", "other": "b"}
        if backwards > forwards and not self.columns:
            names, sides, forwards = names[::-1], {"own": "b", "other": "a"}, backwards
        if not forwards:
            raise CatalogError(
                f"{sources[0].name}: no row leads from a star's id in {names[0]} to an id of the other side in "
                f"{names[1]}. Check the releases, or name the two columns with {argument('id_map_columns')}."
            )
        [counts] = connection.execute(sql.load("ingest/id_links", doubtful=DOUBTFUL, **sides)).fetchall()
        return _notes(names, *counts)


def changed_ids(id_map: IdMap, before: Release, after: Release) -> tuple[dict[str, str | None], list[str]]:
    """The later id, or None, of each earlier star whose id does not simply stay; and notes."""
    with explaining_errors("Cannot follow the id map"), bare_connection() as connection:
        notes = id_map.link(connection, before.scan, after.scan)
        return dict(connection.execute(sql.load("ingest/changed_ids")).fetchall()), notes


def _id_columns(header: Header) -> list[str]:
    """The earlier first, where the names tell."""
    for pattern in ID_NAMES:
        if len(names := [name for name in header.names if re.search(pattern, name, re.IGNORECASE)]) == 2:
            return sorted(names, key=lambda name: re.findall(r"dr(\d)", name.lower()) or [_order_of(name)])
    raise CatalogError(
        f"{header.source.name}: name the two columns of ids with {argument('id_map_columns')}. "
        f"It has: {', '.join(list(header.names)[:20])}."
    )


def _order_of(name: str) -> str:
    return "0" if re.search("old|before", name, re.IGNORECASE) else "9"


def _pairs(rows: Rows, header: Header, columns: list[str]) -> pa.Table:
    misfit = np.zeros(len(rows))
    if distance := header.find("angular_distance") or header.find("angDist"):
        mas = quantity_factor("parallax", rows.units(Rule(column=distance))[0], rows.where(distance))
        misfit += (np.nan_to_num(rows.numbers(distance), nan=DISTANCE_MAS) * mas / DISTANCE_MAS) ** 2
    if magnitudes := header.find("magnitude_difference"):
        misfit += (np.nan_to_num(rows.numbers(magnitudes), nan=MAGNITUDES) / MAGNITUDES) ** 2
    return pa.table([*(_ids(rows, column) for column in columns), misfit], ["a", "b", "misfit"])


def _ids(rows: Rows, column: str) -> pa.Array:
    """A column's ids as text, spelled as ingest stores them."""
    kind = pa.string() if is_text(rows.source.schema.field(column).type) else pa.int64()
    try:
        return read_ids(rows, Rule(column=column), 0, kind).cast(pa.string())
    except Misfit:
        return read_ids(rows, Rule(column=column), 0, pa.string())


def _notes(names: list[str], n_linked: int, n_new: int, n_doubtful: int, n_unsettled: int) -> list[str]:
    notes = [f"The id map, from {names[0]} to {names[1]}, links {n_linked:,} stars, of which {n_new:,} change id."]
    if n_unsettled:
        notes.append(f"{n_unsettled:,} stars stay unlinked, since their candidates tie or suit another star better.")
    if n_doubtful:
        notes.append(f"{n_doubtful:,} links span about 1 arcsec or 2 mag, or more. To refuse them, filter the map.")
    return notes
