"""Compares two selections without holding either in memory.

Most stars meet their counterparts in one stretch of sky. The rest are set aside, and paired at the end. The differences
wait in temporary files, which are then read a column at a time.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import duckdb

from catalogdb import sql
from catalogdb.fitter.constants import DERIVED, FIELD_QUANTITIES
from catalogdb.storage.connection import explaining_errors
from catalogdb.storage.selection import Selection
from catalogdb.storage.spool import Spool, spooling
from catalogdb.storage.stretches import stretches

QUANTITIES = [name for name in FIELD_QUANTITIES if name not in DERIVED]


@dataclass(frozen=True)
class Movement:
    """How far the medians of one quantity moved, either way, among the changed stars."""

    quantity: str
    median_shift: float
    max_shift: float
    median_sigmas: float | None
    max_sigmas: float | None

    def cells(self) -> list[str]:
        numbers = (self.median_shift, self.max_shift, self.median_sigmas, self.max_sigmas)
        return [self.quantity, *("-" if number is None else f"{number:.3g}" for number in numbers)]


@dataclass(frozen=True)
class Comparison:
    """A star counts if either side selects it."""

    before: Selection
    after: Selection
    of_configs: bool = False  # both sides have the same stars, and one without a result counts as absent
    new_ids: Mapping[str, str | None] | None = None  # the later id, or None, of each star whose id does not simply stay

    @property
    def id_lists(self) -> tuple[str, str]:
        """As the macros take them. DuckDB parses one long text much faster than a list of as many constants."""
        new_ids = self.new_ids or {}
        return "\n".join(new_ids), "\n".join(new or "" for new in new_ids.values())

    def summary(self) -> tuple[tuple[int, int, int, int], list[Movement]]:
        """The numbers of stars that were added, removed, changed and given a new status; and the movements."""
        macros = f"_compare {self.before.stars()} {self.after.stars()}"
        with (
            self.after.store.reading(),
            explaining_errors(),
            self.after.connect(macros) as connection,
            spooling(connection) as spool,
        ):
            self._save_differences(connection, spool)
            [counts] = connection.execute(sql.load("diff/counts")).fetchall()
            movements = [
                Movement(name, *shifts, *_sizes(connection, f"{name}_sigmas"))
                for name in QUANTITIES
                if None not in (shifts := _sizes(connection, f"{name}_shift"))
            ]
        return counts, movements

    def _save_differences(self, connection: duckdb.DuckDBPyConnection, spool: Spool) -> None:
        def save(earlier: str, later: str, condition: str) -> None:
            file = spool.new_file("_differences")
            connection.execute(sql.load("diff/save", earlier=earlier, later=later, condition=condition, file=file))

        old_ids, new_ids = map(sql.literal, self.id_lists)
        connection.execute(f"CREATE TEMP TABLE _new_ids AS FROM _id_pairs({old_ids}, {new_ids})")
        [id_type] = connection.sql("SELECT source_id FROM _stars").types
        for stretch in stretches(self.before.release, self.after.release):
            before, after = (self._side(side, stretch, str(id_type)) for side in (self.before, self.after))
            connection.execute(sql.load("diff/stretch", before=before, after=after))
            save("_earlier", "_later", "true" if self.of_configs else "change = 'changed'")
            if not self.of_configs:
                files = {side: spool.new_file(f"_unpaired_{side}") for side in ("earlier", "later")}
                connection.execute(sql.load("diff/save_unpaired", **files))
        if not self.of_configs:
            save(spool.view("_unpaired_earlier"), spool.view("_unpaired_later"), "true")
        spool.view("_differences")

    def _side(self, side: Selection, stretch: range, id_type: str) -> str:
        stars, results = side.scans(stretch)
        chosen = f"s.source_id IN (SELECT source_id FROM {side.stars(stars, results)})"
        return sql.load(
            "diff/side",
            id_type=id_type,
            selected=chosen if side.conditions else "true",
            percentiles=", ".join(f"r.{name}_p{level}" for name in QUANTITIES for level in (16, 50, 84)),
            stars=stars,
            kind="INNER" if self.of_configs else "LEFT",
            results=results,
        )


def _sizes(connection: duckdb.DuckDBPyConnection, column: str) -> tuple[float, float]:
    """The median and the largest, or None and None."""
    return connection.execute(f"SELECT median({column}), max({column}) FROM _differences").fetchall()[0]
