"""A release given as its differences from a parent."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from catalogdb import sql
from catalogdb.base.text import user_path
from catalogdb.base.xp import XP_FLUX
from catalogdb.errors import CatalogError
from catalogdb.ingest.header import Header
from catalogdb.ingest.intake import has_values, refuse_new_meanings, require_unique_ids, sorter_of, take_in_for_sql
from catalogdb.ingest.plan import Plan, Request
from catalogdb.ingest.readers.files import open_sources, reading
from catalogdb.ingest.readers.text_layout import lines_of
from catalogdb.ingest.report import Report, describe
from catalogdb.ingest.sorting import Sorter
from catalogdb.ingest.surveys import get_preset
from catalogdb.sql import identifier
from catalogdb.storage.column_types import shared_type
from catalogdb.storage.new_release import StagedRelease
from catalogdb.storage.releases import MEASUREMENTS, Release
from catalogdb.wording import argument


def read_removals(remove: Any, request: Request) -> pa.Table:
    """Ids as text, from a table that has them, a text file with one on each line, or a plain sequence."""
    is_path = isinstance(remove, str | os.PathLike)
    if remove is None:
        columns = []
    elif is_path and Path(remove).suffix in (".txt", ".list"):
        with reading(str(remove)):
            lines = [line.strip() for line in lines_of(user_path(remove))]
        columns = [pa.array([line for line in lines if line not in ("", "source_id") and line[0] != "#"], pa.string())]
    elif is_path or isinstance(remove, dict) or hasattr(remove, "columns"):
        maps = [request.columns, *(get_preset(name).columns for name in request.surveys)]
        names = ["source_id", *(rule.column for each in maps for rule in each.quantities.get("source_id", ()))]
        columns = []
        for source in open_sources(remove):
            header = Header(source)
            column = next(filter(None, map(header.find, names)), None) or header.require(
                "source_id", argument("remove")
            )
            with reading(source.name):
                columns += [batch[column] for batch in source.batches()]
    else:
        columns = [pa.array([str(int(each) if isinstance(each, Integral) else each) for each in remove], pa.string())]
    text = [pc.utf8_trim_whitespace(column.cast(pa.string())).drop_null() for column in columns]
    return pa.table({"source_id": pa.chunked_array(text, pa.string())})


def apply_delta(
    staged: StagedRelease, parent: Release, plans: Sequence[Plan], removals: pa.Table
) -> tuple[Sorter, Report]:
    """The parent's stars with rows added, replaced whole, and removed."""
    if numbered := [plan for plan in plans if plan.source_id is None]:
        raise CatalogError(f"{numbered[0].source.name}: a delta finds its stars by id, so its rows cannot be numbered.")
    refuse_new_meanings(parent, plans)
    connection = staged.connection
    if plans:
        report = take_in_for_sql(staged, plans)
        require_unique_ids(staged, plans)
    else:
        report = describe(staged.name, [], Counter())
        connection.execute(sql.load("ingest/nothing_incoming", parent=parent.scan))
    casts = _shared_types(staged, parent)
    connection.register("listed_removals", removals)
    replaced = ", ".join(f"{identifier(name)}::{kind} AS {identifier(name)}" for name, kind in casts.items())
    connection.execute(sql.load("ingest/delta", parent=parent.scan, casts=replaced, id_type=casts["source_id"]))
    _check_removals(staged, parent)
    [counts] = connection.execute(sql.load("ingest/delta_counts")).fetchall()
    changes = dict(zip(("added", "changed", "with the same fit inputs", "removed"), counts, strict=True))
    report = replace(report, changes=changes)
    absent = [name for name in (*parent.bands, *MEASUREMENTS, XP_FLUX) if name not in report.values]
    lacking = [name for name in absent if has_values(parent, name)]
    if plans and lacking:
        note = f"The delta lacks {', '.join(lacking)}. A row replaces a whole star, so its stars have none."
        report = replace(report, notes=[*report.notes, note])
    return sorter_of(staged, "FROM merged"), report


def _shared_types(staged: StagedRelease, parent: Release) -> dict[str, str]:
    """For the id and each column that parent and delta disagree on, a type that holds the values of both."""
    incoming = staged.connection.sql("FROM incoming")
    theirs = {name.lower(): str(kind) for name, kind in zip(incoming.columns, incoming.types, strict=True)}

    def needed(rows: str, column: str, kind: str) -> set[str]:
        """A column without values needs no type, and small integers do not need 64 bits."""
        [(lowest, highest)] = staged.connection.sql(f"SELECT min({column}), max({column}) FROM {rows}").fetchall()
        return set() if lowest is None else {"INTEGER" if kind == "BIGINT" and max(-lowest, highest) <= 2**53 else kind}

    casts = {"source_id": parent.columns["source_id"]}
    for name, own in parent.columns.items():
        other, column = theirs.get(name.lower(), own), identifier(name)
        if name != "_star_key" and shared_type({own, other}):
            before, after = needed(parent.scan, column, own), needed("incoming", column, other)
            casts[name] = own if not after else other if not before else shared_type(before | after) or own
    return casts


def _check_removals(staged: StagedRelease, parent: Release) -> None:
    for test, fault in (
        ("ANTI JOIN before", f"is not in the release {parent.name!r}"),
        ("SEMI JOIN delta", "is in the delta too"),
    ):
        query = f"SELECT count(*), min(listed_id) FROM removals {test} USING (source_id)"
        [(count, example)] = staged.connection.execute(query).fetchall()
        if count:
            others = f", and so are {count - 1:,} more" if count > 1 else ""
            raise CatalogError(f"The id {example} is to be removed but {fault}{others}. Take it off the list.")
