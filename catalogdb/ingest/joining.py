"""Adding another survey's measurements to the stars of a release."""

from collections.abc import Sequence
from dataclasses import replace

import pyarrow as pa

from catalogdb import sql
from catalogdb.base.xp import XP_COLUMNS, XP_FLUX
from catalogdb.errors import CatalogError
from catalogdb.ingest.cells import numbers
from catalogdb.ingest.column_map import Rule
from catalogdb.ingest.intake import has_values, refuse_new_meanings, sorter_of, take_in_for_sql
from catalogdb.ingest.limits import MOST_BANDS
from catalogdb.ingest.matching import Matching, match
from catalogdb.ingest.plan import Plan
from catalogdb.ingest.report import Report
from catalogdb.ingest.sorting import Sorter
from catalogdb.ingest.star_key import star_keys
from catalogdb.ingest.xmatch import XMatch
from catalogdb.ingest.xp import check_spectrum_scale, key_inputs
from catalogdb.sql import identifier
from catalogdb.storage.new_release import StagedRelease, inputs_after
from catalogdb.storage.releases import MEASUREMENTS, Release
from catalogdb.wording import argument


def joined_stars(
    staged: StagedRelease, parent: Release, plans: Sequence[Plan], xmatches: Sequence[XMatch | None], matching: Matching
) -> tuple[Sorter, Report]:
    """Every star of the parent, with the measurements of the row that matches it."""
    refuse_new_meanings(parent, plans)
    report = take_in_for_sql(staged, plans, by_id=matching.radius_arcsec is None)
    bands = list(dict.fromkeys([*parent.bands, *report.bands]))
    if len(bands) > MOST_BANDS:
        raise CatalogError(f"The release would have {len(bands)} bands. The limit is {MOST_BANDS}.")
    columns = _columns(parent, plans, staged.connection.sql("FROM incoming").columns, matching)
    n_matched, notes = match(staged, parent, plans, xmatches, matching)
    select = ", ".join(f"{expression} AS {identifier(name)}" for name, expression in columns.items())
    fluxes = [f"{band}_flux{end}" for band in bands for end in ("", "_err")]
    inputs = [name for name in ("ra", "dec", *inputs_after(parent), *fluxes) if name in columns]

    def with_keys(stars: pa.RecordBatch) -> pa.RecordBatch:
        values = {name: numbers(stars[name])[0] for name in inputs if name not in XP_COLUMNS}
        if XP_FLUX in inputs:
            values |= key_inputs(stars)
        if any(plan.has_spectra and plan.check_units for plan in plans):
            check_spectrum_scale(stars, plans[0].source.name)
        return stars.append_column("_star_key", star_keys(values))

    stars = sorter_of(staged, sql.load("ingest/joined", columns=select, parent=parent.scan), with_keys)
    notes = [*report.notes, *notes]
    if (
        matching.radius_arcsec is not None
        and (xmatch := xmatches[0])
        and plans[0].position.get("ra") == Rule(column=xmatch.ra)
    ):
        notes.append(f"CDS XMatch's rows are placed by {xmatch.ra} and {xmatch.dec}, the survey's own position.")
    if shared := [name for name in report.values if has_values(parent, name)]:
        notes.append(f"Where {parent.name!r} has a value already, it stays: {', '.join(shared)}.")
    changes = {"matched": n_matched, "without a match": parent.n_stars - n_matched}
    return stars, replace(report, changes=changes, notes=notes)


def _columns(parent: Release, plans: Sequence[Plan], incoming: list[str], matching: Matching) -> dict[str, str]:
    """SQL for each column, over the parent's `star` and the survey's `other`."""
    columns = {name: f"star.{identifier(name)}" for name in parent.columns if name != "_star_key"}
    for value, *companions in _measured_together(plans):
        has_own = f"star.{identifier(value)} IS NOT NULL" if value in parent.columns else "false"
        for name in (name for name in (value, *companions) if name in incoming or name in columns):
            theirs = f"other.{identifier(name)}" if name in incoming else "NULL"
            columns[name] = f"if({has_own}, {columns.get(name, 'NULL')}, {theirs})"

    others = [name for plan in plans for name in plan.others.values() if name not in XP_COLUMNS]
    if matching.radius_arcsec is not None:
        others = ["source_id", "ra", "dec", *others]
    elif matching.id_map is not None:
        others = ["source_id", *others]
    added = {matching.prefixed(name): f"other.{identifier(name)}" for name in others}
    if matching.radius_arcsec is not None:
        added[matching.prefixed("separation")] = "matches.separation_arcsec"
    if taken := {name.lower() for name in added} & {name.lower() for name in columns}:
        raise CatalogError(f"The release already has a column {min(taken)!r}. Choose another {argument('prefix')}.")
    return columns | added


def _measured_together(plans: Sequence[Plan]) -> list[tuple[str, ...]]:
    """Each value with the columns that must come from the same survey as it does."""
    companions = {name: [f"{name}_error"] for name in MEASUREMENTS}
    companions["parallax"].append("parallax_zero_point")
    companions["pmra"].append("pmra_pmdec_corr")
    quantities = [name for plan in plans for name in plan.quantities if name != "pmra_pmdec_corr"]
    groups = [(name, *companions.get(name, ())) for name in quantities]
    groups += [(f"{band}_flux", f"{band}_flux_err") for plan in plans for band in plan.bands]
    groups += [XP_COLUMNS for plan in plans if plan.has_spectra]
    return list(dict.fromkeys(groups))
