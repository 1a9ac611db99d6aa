"""What an ingest or a join did, or in a dry run would do."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from catalogdb.base.display import Cells, Part, Readable
from catalogdb.base.xp import XP_FLUX
from catalogdb.ingest.column_map import BandRule, Rule
from catalogdb.ingest.plan import Plan
from catalogdb.ingest.saturation import saturation_notes


@dataclass(frozen=True, repr=False)
class Report(Readable):
    """The view `releases` keeps it, and the view `set_aside` lists the rows."""

    release: str
    files: Sequence[str]
    surveys: Sequence[str]
    bands: Sequence[str]
    mapping: Mapping[str, str]  # stored name -> how it is read
    values: Mapping[str, Mapping[str, int]]  # band or quantity -> outcome -> count
    parallax_zero_point: str | None
    notes: Sequence[str]
    n_read: int = 0
    set_aside: Mapping[str, int] = field(default_factory=dict)  # reason -> rows
    changes: Mapping[str, int] = field(default_factory=dict)  # to a parent's stars
    n_stars: int = 0
    dry_run: bool = False
    cuts: str | None = None

    @property
    def n_set_aside(self) -> int:
        return sum(self.set_aside.values())

    @property
    def n_kept(self) -> int:
        return self.n_read - self.n_set_aside

    def _parts(self) -> list[Part]:
        lines: list[Part] = [f"Presets: {', '.join(self.surveys)}"] if self.surveys else []
        rules = [(name, rule, _listed(self.values.get(name, {}))) for name, rule in self.mapping.items()]
        lines.append(Cells(rules, n_text_columns=3, indent="  "))
        if self.parallax_zero_point:
            lines.append(f"Parallax zero point subtracted: {self.parallax_zero_point}.")
        if self.cuts:
            lines.append(f"Quality cuts: {self.cuts}")
        lines += [f"Note: {note}" for note in self.notes]
        reasons = f" ({_listed(self.set_aside)})" if self.set_aside else ""
        lines.append(f"Rows: {self.n_read:,} read, {self.n_kept:,} kept, {self.n_set_aside:,} set aside{reasons}.")
        if self.set_aside and not self.dry_run:
            lines.append("The view set_aside lists those rows.")
        changes = f" ({_listed(self.changes)})" if self.changes else ""
        verb = "would have" if self.dry_run else "has"
        lines.append(f"Release {self.release!r} {verb} {self.n_stars:,} stars{changes}.")
        return [*lines, "This was a dry run: nothing was stored."] if self.dry_run else lines


def describe(release: str, plans: Sequence[Plan], counts: Counter[tuple[str, str]]) -> Report:
    """The part of a report that tells how the columns were read."""
    mapping = {"source_id": "the row's number"} if plans else {}
    for plan in plans:
        mapping |= {name: _describe_rule(plan, rule) for name, rule in plan.rules.items()}
    values: dict[str, Any] = {name: {"measured": 0} for plan in plans for name in (*plan.quantities, *plan.bands)}
    if any(plan.has_spectra for plan in plans):
        mapping[XP_FLUX], values[XP_FLUX] = "Gaia XP spectra", {"measured": 0}
    for (name, outcome), count in counts.items():
        values[name][outcome] = int(count)
    bands = list(dict.fromkeys(band for plan in plans for band in plan.bands))
    notes = [note for plan in plans for note in plan.notes] + saturation_notes(values)
    if empty := [name for name, outcomes in values.items() if not outcomes["measured"]]:
        notes.append(f"No star has a value for: {', '.join(empty)}.")
    if uneven := [band for band in bands if any(band not in plan.bands for plan in plans)]:
        notes.append(f"Only some of the files have: {', '.join(uneven)}.")
    zero_points = [plan.parallax_zero_point.describe(bool(plan.position)) for plan in plans if plan.parallax_zero_point]
    return Report(
        release,
        files=[plan.source.name for plan in plans],
        surveys=list(dict.fromkeys(survey for plan in plans for survey in plan.surveys)),
        bands=bands,
        mapping=mapping,
        values=values,
        parallax_zero_point="; ".join(dict.fromkeys(zero_points)) or None,
        notes=list(dict.fromkeys(notes)),
        cuts=next((plan.cuts.text for plan in plans if plan.cuts), None),
    )


def _describe_rule(plan: Plan, rule: Rule) -> str:
    error = f"ivar {rule.ivar}" if rule.ivar else f"{rule.error:g}" if isinstance(rule.error, float) else rule.error
    details = unit = rule.unit or plan.source.units.get(rule.column)
    if isinstance(rule, BandRule):
        error = f"snr {rule.snr}" if rule.snr else "typical" if rule.typical_errors else error
        kind = "colour" if rule.colours else "asinh mag" if rule.softening else "mag" if rule.is_mag else "flux"
        scale = f"zero point {rule.zero_point:g}" if rule.zero_point else None if unit == "mag" else unit
        details = ", ".join(filter(None, (kind, scale, rule.system)))
    return rule.column + (f" ± {error}" if error else "") + (f" ({details})" if details else "")


def _listed(counts: Mapping[str, int]) -> str:
    return ", ".join(f"{count:,} {outcome}" for outcome, count in counts.items())
