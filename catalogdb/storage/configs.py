"""The register of configs.

A config is a name for one set of settings. Its results are stored under its key, a hash of what those settings come to.
A name belongs to every release that has the bands of one that it has fitted, so a new release shows the results that it
shares at once. When a release is fitted with other settings under that name, the name moves for that release alone, and
for those still to come. The results that lose it are superseded: they stay, listed under their key.
"""

from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Literal, NotRequired, TypedDict

from catalogdb.base.files import locked
from catalogdb.base.scratch import delete
from catalogdb.errors import CatalogError, Damaged, suggest
from catalogdb.storage.manifests import Count, Digest, Name, Timestamp, checked, manifest_text, read_manifest
from catalogdb.storage.paths import names_in
from catalogdb.storage.releases import Release
from catalogdb.storage.result_files import Listing
from catalogdb.storage.store import Store
from catalogdb.wording import call

# 0.1.0 stored these whether or not they were asked for.
_DEFAULTS_OF_0_1 = {"thin_disk_feh": [-0.2, 0.3], "thick_disk_feh": [-0.7, 0.4], "halo_feh": [-1.6, 0.5]}


@dataclass(frozen=True)
class Config:
    name: str
    key: Digest
    band_set: str
    engine: Literal["field", "resolved"]
    settings: dict[str, Any]  # all of them, with the grid's name filled in
    assets: dict[str, Name]  # kind -> name
    builtin_grid: bool
    created_at: Timestamp
    algorithm_version: int = 1
    superseded: bool = False
    only_releases: tuple[str, ...] | None = None  # once the name has moved on, the releases that keep these settings
    fitted_at: dict[str, Timestamp] = field(default_factory=dict)  # release -> when its latest fit began

    @property
    def requested_settings(self) -> dict[str, Any]:
        """The settings as asked for. With the built-in grid, their key can depend on the bands."""
        old_defaults = _DEFAULTS_OF_0_1 if (self.engine, self.algorithm_version) == ("field", 1) else {}
        asked = {name: value for name, value in self.settings.items() if (name, value) not in old_defaults.items()}
        return asked | {"grid": None} if self.builtin_grid else asked


class _ViewSettings(TypedDict):
    """The settings from which views are written."""

    grid: Name
    ignore_bands: list[str]
    n_draws: Count
    summaries_only: bool
    error_floor_mag: float | dict[str, float] | None
    offsets: NotRequired[Name | None]
    noise_model: NotRequired[Name | None]
    av_range: NotRequired[tuple[float, float]]
    distance_range_kpc: NotRequired[tuple[float, float]]


class _Run(TypedDict):
    release: str
    config_key: str
    started_at: Timestamp


def band_set(bands: Iterable[str]) -> str:
    return ",".join(sorted(bands))


def list_configs(store: Store) -> list[Config]:
    """The most recently fitted comes last."""
    if not (path := store.paths.configs).exists():
        return []
    entries, dropped = read_manifest(path, list[dict]), names_in(store.paths.fits, "dropped=")
    configs = checked(path, entries, list[Config])
    checked(path, [config.settings for config in configs], list[_ViewSettings])
    if any("fitted_at" not in entry for entry in entries):
        configs = _from_format_1(store, configs)
    return [config for config in configs if config.key not in dropped]


def unlisted_keys(store: Store) -> list[str]:
    """The keys of results that no config lists, which happens when the register has been lost or replaced."""
    keys = set(names_in(store.paths.fits, "config=")) - {config.key for config in list_configs(store)}
    return sorted(key for key in keys if any(Listing.of(store.paths.results(key)).results))


def require_register(store: Store) -> None:
    if not store.paths.configs.exists() and unlisted_keys(store):
        raise Damaged(f"{store.paths.configs} is missing, so no results can be shown. Run {call('verify')}.")


def applies(config: Config, release: str, configs: Sequence[Config]) -> bool:
    """Whether a release, if it has the config's bands, shows the config's results."""
    others = (other for other in configs if other.band_set == config.band_set and not other.superseded)
    if config.superseded:
        return not any(other.key == config.key and applies(other, release, configs) for other in others)
    if config.only_releases is not None:
        return release in config.only_releases
    return not any(other.name == config.name and release in (other.only_releases or ()) for other in others)


def configs_of(release: Release, configs: Sequence[Config]) -> list[Config]:
    """A release's configs, with the one last fitted to it last. Those that it merely shares come first."""
    bands = band_set(release.bands)
    own = (config for config in configs if config.band_set == bands and applies(config, release.name, configs))
    return sorted(own, key=lambda config: config.fitted_at.get(release.name, "" if config.superseded else "0"))


def known_as(name: str, configs: Sequence[Config]) -> list[Config]:
    """Those that have this name, or else this key."""
    return [c for c in configs if c.name == name] or [c for c in configs if c.key == name]


def find_configs(store: Store, name: str) -> list[Config]:
    configs = list_configs(store)
    if not (found := known_as(name, configs)):
        raise CatalogError(f"There is no config named {name!r}. {suggest(name, {c.name for c in configs})}")
    return found


def last_fitted(store: Store, release: Release) -> Config | None:
    return next(reversed(configs_of(release, list_configs(store))), None)


def open_config(store: Store, release: Release, name: str | None = None) -> Config:
    """A release's config of that name or key, or the one last fitted to it."""
    own = configs_of(release, list_configs(store))
    if name is not None:
        find_configs(store, name)
        own = known_as(name, own)
    if not own:
        detail = f" with the config {name!r}" if name else ""
        raise CatalogError(f"The release {release.name!r} has not been fitted{detail}. Run {call('fit')} first.")
    return own[-1]


def update_configs(store: Store, change: Callable[[list[Config]], list[Config]]) -> None:
    """This also completes the drop of any results that have been marked as dropped."""
    with locked(store.paths.lock("configs")):
        dropped = [store.paths.dropped(store.paths.results(key)) for key in names_in(store.paths.fits, "dropped=")]
        before = list_configs(store)
        if (after := change(before)) != before or dropped:
            store.upgrade()
            store.write_text(store.paths.configs, manifest_text(after))
        for folder in dropped:
            delete(folder)
    store.refresh_views()


def finish_config_drops(store: Store) -> None:
    update_configs(store, lambda configs: configs)


def _from_format_1(store: Store, configs: list[Config]) -> list[Config]:
    """Format 1 marks superseded results by naming them after their key, and leaves the times of fits to the runs."""
    runs = []
    for path in store.paths.runs.glob("[0-9]*.json"):
        with suppress(Damaged):
            runs.append(read_manifest(path, _Run))
    runs.sort(key=lambda run: run["started_at"])
    return [
        replace(
            config,
            superseded=config.name == config.key,
            fitted_at={run["release"]: run["started_at"] for run in runs if run["config_key"] == config.key},
        )
        for config in configs
    ]
