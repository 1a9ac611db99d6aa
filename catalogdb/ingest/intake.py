"""What ingests and joins share: files become the SQL views `incoming` and `set_aside`, and then a release."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from typing import Any

import pyarrow as pa

from catalogdb import sql
from catalogdb.base.threads import map_in_threads
from catalogdb.base.xp import XP_FLUX
from catalogdb.errors import CatalogError
from catalogdb.ingest.cuts import FAILED
from catalogdb.ingest.epochs import position_facts
from catalogdb.ingest.plan import Plan
from catalogdb.ingest.report import Report, describe
from catalogdb.ingest.sorting import BATCH_ROWS, MOST_THREADS, Sorter
from catalogdb.ingest.spool import Spool, spool_sources
from catalogdb.storage.new_release import StagedRelease, inputs_after
from catalogdb.storage.releases import Release, open_release
from catalogdb.storage.store import Store
from catalogdb.wording import argument

MOST_FILES_RECORDED = 100


def take_in(staged: StagedRelease, plans: Sequence[Plan]) -> tuple[Sorter, Report]:
    """Read every row of a whole release. Its stars go straight to the sorter, unless SQL must drop repeats first."""
    has_repeats = any(plan.set_aside_repeats or plan.prefer for plan in plans)
    spool, report = _read(staged, plans, sort=not has_repeats)
    require_unique_ids(
        staged,
        plans,
        f", or pass {argument('number_rows', True)} (number_rows = true in a map) to number the stars by row",
    )
    return spool.sorter or sorter_of(staged, "SELECT * EXCLUDE (_file, _row) FROM incoming"), report


def take_in_for_sql(staged: StagedRelease, plans: Sequence[Plan], by_id: bool = False) -> Report:
    """Read every row into the view `incoming`. `by_id` is for a join by id."""
    return _read(staged, plans, sort=False, by_id=by_id)[1]


def sorter_of(
    staged: StagedRelease, query: str, change: Callable[[pa.RecordBatch], pa.RecordBatch] = lambda stars: stars
) -> Sorter:
    reader = staged.connection.sql(query).to_arrow_reader(BATCH_ROWS)
    sorter = Sorter(staged.scratch, change(pa.RecordBatch.from_pylist([], reader.schema)).schema)
    for _ in map_in_threads(lambda stars: sorter.add(change(stars)), reader, MOST_THREADS):
        pass
    return sorter


def _read(staged: StagedRelease, plans: Sequence[Plan], sort: bool, by_id: bool = False) -> tuple[Spool, Report]:
    """Refuses files that have no rows, or of which most would be set aside."""
    spool = spool_sources(plans, staged.scratch / "spool", sort)
    if not spool.n_read:
        raise CatalogError(f"{plans[0].source.name} has no rows.")
    files = [plan.source.name for plan in plans]
    staged.connection.execute(
        sql.load("ingest/incoming", stars=spool.scan("stars"), set_aside=spool.scan("aside"), files=sql.literal(files))
    )
    # In a join by id, a row without an id is only one without a match.
    harmless = [FAILED, "no id"] if by_id else [FAILED]
    commonest = staged.connection.execute(sql.load("ingest/commonest_fault"), {"harmless": harmless}).fetchall()
    if commonest and commonest[0][0] > spool.n_read / 2:
        n_faulty, file, row, reason, detail = commonest[0]
        raise CatalogError(
            f"{file}: {n_faulty:,} of {spool.n_read:,} rows cannot be used, such as row {row} ({reason}: {detail}). "
            "Check that the right columns are read, and how their numbers are written."
        )
    if flags := dict.fromkeys(plan.others[name] for plan in plans for name in plan.prefer if name in plan.others):
        order = ", ".join(f"try_cast({sql.identifier(flag)} AS DOUBLE) = 1 DESC NULLS LAST" for flag in flags)
        staged.connection.execute(sql.load("ingest/set_aside_secondary", order=order))
    return spool, replace(describe(staged.name, plans, spool.counts), n_read=spool.n_read)


def require_unique_ids(staged: StagedRelease, plans: Sequence[Plan], other_remedy: str = "") -> None:
    if not any(plan.source_id for plan in plans):
        return
    connection = staged.connection
    connection.execute(sql.load("ingest/repeated_ids"))
    if not connection.execute("FROM repeated_ids LIMIT 1").fetchall():
        return
    if any(plan.set_aside_repeats for plan in plans):
        connection.execute(sql.load("ingest/set_aside_repeats"))
    if clashes := connection.execute(sql.load("ingest/first_id_clash")).fetchall():
        n_rows, source_id, (first, second) = clashes[0]
        elsewhere = "" if first["file"] == second["file"] else f" of {second['file']}"
        raise CatalogError(
            f"{first['file']}: duplicate ids. The id {source_id} is on row {first['row']} and on row {second['row']}"
            f"{elsewhere}, counting from 0, and {n_rows:,} rows share an id. Remove the duplicates{other_remedy}."
        )


def finish(
    staged: StagedRelease, stars: Sorter, report: Report, units: dict[str, str], parent: Release | None = None
) -> Report:
    """Publish the stars, unless this is a dry run."""
    connection = staged.connection
    reasons = connection.execute("SELECT reason, count(*) FROM set_aside GROUP BY ALL ORDER BY 2 DESC, 1").fetchall()
    if not stars.n_stars:
        remedy = f" No row passes the quality cuts: loosen {argument('cuts')}." if FAILED in dict(reasons) else ""
        raise CatalogError(f"The release {staged.name!r} would have no stars.{remedy}")
    bands = list(dict.fromkeys([*(parent.bands if parent else ()), *report.bands]))
    report = replace(report, set_aside=dict(reasons), n_stars=stars.n_stars, bands=bands)
    staged.write_stars(stars.reader())
    if reasons:
        staged.write_side_table("set_aside", connection.sql('FROM set_aside ORDER BY file, "row"'))
    positions = {"positions": position_facts(staged.store, parent)} if parent else {}
    notes = staged.publish(bands, parent, _provenance(report, units, parent) | positions, report.dry_run)
    return replace(report, notes=[*report.notes, *notes])


def has_values(release: Release, name: str) -> bool:
    """Whether a release has a band, or any star with a measurement."""
    return name in release.bands or release.has_values(name)


def open_parent(store: Store, name: str | None) -> Release:
    """A release whose rows are to be copied. They get fresh checksums, so any damage must show now."""
    parent = open_release(store, name)
    parent.require_intact()
    return parent


def refuse_new_meanings(parent: Release, plans: Sequence[Plan]) -> None:
    """A parent's ordinary column may have a name that has since become a measurement's. Its keys do not cover it."""
    measured = {name for plan in plans for name in plan.quantities} | {XP_FLUX for plan in plans if plan.has_spectra}
    if clashes := sorted(measured - set(inputs_after(parent))):
        raise CatalogError(
            f"{clashes[0]} is a measurement here, and an ordinary column in the release {parent.name!r}. "
            f"Ingest that release's files again, or `keep` the column in a {argument('columns')} map."
        )


def other_units(plans: Sequence[Plan]) -> dict[str, str]:
    """The declared units of the columns that are kept as they are, for exports to pass on."""
    return {
        new: plan.source.units[old] for plan in plans for old, new in plan.others.items() if old in plan.source.units
    }


def _provenance(report: Report, units: dict[str, str], parent: Release | None) -> dict[str, Any]:
    inherited = parent.provenance if parent else {}
    facts = {key: value for key, value in asdict(report).items() if key not in ("release", "bands", "dry_run")}
    return facts | {
        "files": report.files[:MOST_FILES_RECORDED],
        "n_files": len(report.files),
        "parallax_zero_point": report.parallax_zero_point or inherited.get("parallax_zero_point"),
        "all_surveys": list(dict.fromkeys([*inherited.get("all_surveys", ()), *report.surveys])),
        "cuts": report.cuts or inherited.get("cuts"),
        "units": inherited.get("units", {}) | units,
    }
