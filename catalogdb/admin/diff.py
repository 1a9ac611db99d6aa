"""What differs between two releases, or between two configs."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from catalogdb import sql
from catalogdb.admin.comparison import Comparison, Movement
from catalogdb.base.display import Cells, Part, Readable
from catalogdb.errors import CatalogError
from catalogdb.storage.configs import Config, configs_of, find_configs, known_as, list_configs
from catalogdb.storage.releases import Release
from catalogdb.storage.selection import Selection
from catalogdb.wording import call


@dataclass(frozen=True, repr=False)
class Diff(Readable):
    title: str
    n_added: int
    n_removed: int
    n_changed: int
    n_new_status: int
    movements: list[Movement]
    settings: dict[str, tuple[Any, Any]]  # those that differ, before and after
    query: str  # gives one row for each star that differs
    notes: Sequence[str] = ()

    def _parts(self) -> Iterator[Part]:
        yield f"{self.title}: {self.n_added:,} added, {self.n_removed:,} removed, {self.n_changed:,} changed."
        yield from (f"Note: {note}" for note in self.notes)
        yield from (f"  {setting}: {old} -> {new}" for setting, (old, new) in self.settings.items())
        if self.movements:
            header = ["quantity", "median |shift|", "max |shift|", "median sigmas", "max sigmas"]
            yield Cells([moved.cells() for moved in self.movements], header)
            yield f"{self.n_new_status:,} stars have a new status."


def diff_releases(
    before: Selection,
    after: Selection,
    config: str | None,
    new_ids: Mapping[str, str | None] | None = None,
    notes: Sequence[str] = (),
) -> Diff:
    """Results are compared under `config`. By default it is the last one fitted to both releases, or else to either.

    `new_ids` gives the later id, or None, of each earlier star whose id does not simply stay.
    """
    store, sides = after.store, (before.release, after.release)
    configs = list_configs(store)
    own = [configs_of(release, configs) for release in sides]
    name = _last_in_common(sides, *({c.name: c for c in side} for side in own)) if config is None else config
    old, new = (next(reversed(known_as(name or "", side)), None) for side in own)
    if name is not None and not (old or new):
        find_configs(store, name)  # explains an unknown name
        raise CatalogError(f"Neither release has been fitted with the config {name!r}. Run {call('fit')} first.")
    title = f"Release {sides[0].name} -> {sides[1].name}" + (f", with config {name}" if name else "")
    arguments = (sides[0].name, old.name if old else None, sides[1].name, new.name if new else None, False)
    comparison = Comparison(replace(before, config=old), replace(after, config=new), new_ids=new_ids)
    if new_ids is None:
        return _summarize(comparison, title, _call("_diff", *arguments))
    query = _call("_diff_renamed", *arguments, *comparison.id_lists)
    return replace(_summarize(comparison, title, query, "source_id_before"), notes=notes)


def _last_in_common(releases: tuple[Release, Release], old: dict[str, Config], new: dict[str, Config]) -> str | None:
    def rank(name: str) -> tuple[object, ...]:
        sides = [(side[name], release) for side, release in zip((old, new), releases, strict=True) if name in side]
        times = [config.fitted_at[release.name] for config, release in sides if release.name in config.fitted_at]
        return len(times), not sides[-1][0].superseded, max(times, default="")

    return max(old | new, key=rank, default=None)


def diff_configs(before: Selection, after: Selection) -> Diff:
    old, new, release = before.fitted_config.name, after.fitted_config.name, after.release.name
    title = f"Config {old} -> {new}, on release {release}"
    return _summarize(Comparison(before, after, of_configs=True), title, _call("diff_configs", old, new, release))


def _call(macro: str, *arguments: str | bool | None) -> str:
    return f"FROM {macro}({', '.join(map(sql.literal, arguments))})"


def _summarize(comparison: Comparison, title: str, query: str, old_id: str = "source_id") -> Diff:
    before, after = comparison.before, comparison.after
    if after.conditions:
        query = sql.load("queries/diff_selected", diff=query, old_id=old_id, before=before.stars(), after=after.stars())
    counts, movements = comparison.summary()
    settings = _changed_settings(before.config, after.config) if before.config and after.config else {}
    return Diff(title, *counts, movements, settings, query)


def _changed_settings(before: Config, after: Config) -> dict[str, tuple[Any, Any]]:
    pairs = {name: (before.settings.get(name), after.settings.get(name)) for name in before.settings | after.settings}
    return {name: pair for name, pair in pairs.items() if pair[0] != pair[1]}
