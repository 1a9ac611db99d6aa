"""The steps of `catalogdb.fit_star`, which describes the arguments."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import pyarrow as pa

from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import FITTED_STATUSES
from catalogdb.fitter.field.problem import LEAST_CONSTRAINTS
from catalogdb.fitter.measurements import MEASUREMENTS
from catalogdb.fitting.engines.field import FieldEngine
from catalogdb.fitting.engines.gaia_systematics import G_BAND
from catalogdb.fitting.memory import fit_in_memory
from catalogdb.fitting.plan import Plan
from catalogdb.ingest.gaia_zero_point import QUASAR_MEDIAN_MAS
from catalogdb.single.blame import culprits
from catalogdb.single.edges import edge_notes
from catalogdb.single.job import Job
from catalogdb.single.request import Pairs, Sources, read_star
from catalogdb.single.result import StarFit
from catalogdb.single.sightline import NEAR_KPC, assume_sightline
from catalogdb.storage.store import Store

# A median then wanders by under 2% of its error, which is printed to two digits.
EFFORT = {"min_ess": 6000, "max_points": 200_000, "precise_factor": 1, "n_draws": 10_000}
_ZERO_POINT_SHARE = 0.005  # of a parallax; a smaller zero point is not worth a note
_NOTABLE_CHANCE = 0.05
_MOST_NEAR_AV = 0.3  # mag; several times what the dust prior expects at NEAR_KPC


def fit_one(sources: Sources, typed: Pairs, database: Any = None) -> StarFit:
    store = Store.open(database) if isinstance(database, str | Path) else database and database.store
    observed, values = read_star(sources, typed, store)
    job, has_position = Job.of(observed, _with_effort(values), store), observed.has_position
    reading_notes = observed.notes
    if not job.bands:
        raise CatalogError(" ".join(["A fit needs at least one magnitude, as in G=9.12+-0.01.", *reading_notes]))
    if not has_position:
        observed, changes = assume_sightline(observed, job.settings)
        job = Job(observed, job.settings.model_copy(update=changes), store)
    measured = [name for name in observed.measurements if getattr(job.settings, MEASUREMENTS[name].switch)]
    used = (*job.bands, *measured)

    def fit(plan: Plan, engine: FieldEngine) -> StarFit:
        row = fit_in_memory(engine, observed.table(), threads=1)
        summary = _summary(row)
        if summary["status"] not in FITTED_STATUSES:
            raise CatalogError(" ".join([_unfitted(summary["status"], used), *reading_notes]))
        to_blame = culprits(plan, observed, used) if summary["status"] == "poor_fit" else []
        notes = (*observed.notes, *_notes(job, measured, summary), *edge_notes(engine, summary))
        return StarFit(job, row, summary, has_position, used, tuple(to_blame), notes)

    return job.run(fit)


def _summary(row: pa.Table) -> dict[str, Any]:
    columns = zip(row.column_names, row.columns, strict=True)
    return {name: column[0].as_py() for name, column in columns if not name.startswith(("_", "draw_"))}


def _with_effort(values: Mapping[str, Any]) -> dict[str, Any]:
    """A user's own limit on the points lowers the sample size that is asked for."""
    limit = values.get("max_points")
    return EFFORT | ({"min_ess": min(limit, EFFORT["min_ess"])} if isinstance(limit, int) else {}) | dict(values)


def _unfitted(status: str, used: Sequence[str]) -> str:
    if status == "too_few_bands":
        return (
            f"A fit needs {LEAST_CONSTRAINTS} measurements besides any proper motion, and has only {', '.join(used)}. "
            "Add bands, a parallax or spectroscopy."
        )
    return f"The fit failed: no model comes near {', '.join(used)}. Check their values and units, and the settings."


def _notes(job: Job, measured: list[str], summary: Mapping[str, Any]) -> Iterator[str]:
    observed = job.observed
    unused = [name for name in observed.measurements if name not in measured]
    for switch in dict.fromkeys(MEASUREMENTS[name].switch for name in unused):
        yield f"Not used, since {switch} is off: {', '.join(n for n in unused if MEASUREMENTS[n].switch == switch)}."
    if "parallax" in measured and G_BAND in observed.bands:
        if job.settings.gaia_systematics:
            yield "The parallax is taken to be Gaia's, so its error was widened. gaia_systematics=false prevents that."
        if not observed.zero_point and abs(observed.values["parallax"] * _ZERO_POINT_SHARE) < -QUASAR_MEDIAN_MAS:
            remedy = f"add parallax_zero_point={QUASAR_MEDIAN_MAS}, or the star's own"
            yield f"The parallax was not corrected. If it is as Gaia published it, {remedy}."
    if blending := summary["gaia_blending"]:
        yield f"{blending:.1%} of BP and RP was taken off as a neighbour's light, since they are too bright for G."
    if (chance := summary["p_white_dwarf"] or 0) > _NOTABLE_CHANCE:
        yield (
            f"It is a white dwarf with probability {chance:.2f}. "
            "The [Fe/H] of one is its progenitor's, and its age includes the progenitor's life."
        )
    if summary["distance_p50"] < NEAR_KPC and summary["av_p16"] > _MOST_NEAR_AV and "av" not in measured:
        yield (
            f"A_V = {summary['av_p50']:.1f} is too much dust for a star within {1000 * NEAR_KPC:g} pc. "
            "It may be redder than any model, or a band may be wrong, so doubt all of these results."
        )
    if summary["status"] == "ok" and (ess := summary["ess"]) < job.settings.min_ess / 2:
        yield f"The effective sample size is only {ess:,.0f}, so the last digits are unsteady. Raise max_points."
