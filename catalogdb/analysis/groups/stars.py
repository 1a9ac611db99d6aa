"""A selection's stars, sorted by group into one file, from which any thread or worker maps the group that it needs."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catalogdb import sql
from catalogdb.analysis.groups.grouping import BATCH_ROWS, Grouping
from catalogdb.base.cells import SquareCells
from catalogdb.base.files import digest
from catalogdb.errors import CatalogError
from catalogdb.storage.connection import explaining_errors
from catalogdb.storage.selection import Selection

MOST_GROUPS = 2_000_000


@dataclass(frozen=True)
class Group:
    number: int  # from 0, in the order of the cells or the column's values
    label: str | None  # None for a selection that is not divided
    cell: int | None  # its number among the SquareCells
    start: int  # its first row in the file
    n_stars: int

    def among(self, stars: pa.Table) -> pa.Table:
        """Its rows of the file."""
        return stars.slice(self.start, self.n_stars).combine_chunks()

    def seed(self, seed: int) -> int:
        """Its own random numbers, whatever other groups there are and whichever worker takes it."""
        return seed if self.label is None else int(digest([seed, self.label])[:8], 16)


@dataclass(frozen=True)
class StarFile:
    """It is small, and can be sent to another machine."""

    path: Path

    def read(self) -> pa.Table:
        """`source_id` and what a fit reads. The file is mapped, not loaded."""
        with pa.memory_map(str(self.path)) as file:
            return pa.ipc.open_file(file).read_all()


@dataclass(frozen=True)
class GroupedStars:
    file: StarFile
    groups: Sequence[Group]
    cells: SquareCells | None
    n_ungrouped: int  # selected stars that have no value or position, and are left out
    key: str  # a hash of the groups' labels, and of their stars' inputs


def thinned(stars: pa.Table, most: int) -> pa.Table:
    """An even share of each group. Within one, stars are in the order of a hash, so the choice is as good as random."""
    if len(stars) > most:
        stars = stars.take(np.arange(most) * len(stars) // most)
    return stars.combine_chunks()


def group_stars(selection: Selection, grouping: Grouping, folder: Path) -> GroupedStars:
    """The file goes in `folder`. Whatever the number of stars, only a batch of them is in memory."""
    selection.release.require_intact()
    if selection.is_empty():
        raise selection.nothing_selected()
    file, census = StarFile(folder / "stars.arrow"), _Census()
    inputs = ", ".join(sql.identifier(column) for column in selection.release.fit_inputs if column != "_star_key")
    with selection.store.reading(), explaining_errors("Cannot group the stars"), selection.connect() as connection:
        group, cells = grouping.prepare(selection, connection)
        ((n_selected,),) = connection.sql(f"SELECT count(*) FROM {selection.stars()}").fetchall()
        query = sql.load("queries/grouped_stars", group=group, inputs=inputs, selected=selection.stars())
        rows = connection.sql(query).to_arrow_reader(BATCH_ROWS)
        with pa.ipc.new_file(str(file.path), rows.schema.remove(0)) as writer:
            for batch in rows:
                census.add(batch)
                writer.write_batch(batch.remove_column(0))
    if not census.groups:
        raise CatalogError(f"None of these stars has a value of {grouping.group_by}, so there is no group to fit.")
    groups = census.groups
    if cells:
        groups = [replace(each, cell=(cell := int(str(each.label))), label=cells.label(cell)) for each in groups]
    elif grouping.is_whole:
        groups = [replace(groups[0], label=None)]
    key = digest([census.keys.hexdigest(), [(each.label, each.n_stars) for each in groups], cells and vars(cells)])
    return GroupedStars(file, groups, cells, n_selected - census.n_stars, key)


class _Census:
    """Finds where each group starts, in batches that are sorted by group."""

    def __init__(self) -> None:
        self.groups: list[Group] = []
        self.keys = hashlib.sha256()
        self.n_stars = 0

    def add(self, batch: pa.RecordBatch) -> None:
        self.keys.update(b"".join(batch["_star_key"].to_pylist()))
        runs = pc.run_end_encode(batch["_label"])
        for label, count in zip(runs.values.to_pylist(), np.diff(runs.run_ends, prepend=0).tolist(), strict=True):
            if self.groups and self.groups[-1].label == label:
                self.groups[-1] = replace(self.groups[-1], n_stars=self.groups[-1].n_stars + count)
            else:
                self.groups.append(Group(len(self.groups), label, None, self.n_stars, count))
            self.n_stars += count
        if len(self.groups) > MOST_GROUPS:
            raise CatalogError(f"That makes over {MOST_GROUPS:,} groups of stars. Use larger cells, or fewer values.")
