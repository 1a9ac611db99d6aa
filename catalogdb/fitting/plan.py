"""From what a user asks for to what is run: the settings, their key, and the engine."""

import threading
import warnings
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from pkgutil import resolve_name
from typing import Any

from catalogdb.base.files import timestamp
from catalogdb.base.text import user_path, user_text
from catalogdb.base.validation import read_toml, validate
from catalogdb.errors import CatalogError, CatalogWarning, suggest
from catalogdb.fitting.engines.base import Engine
from catalogdb.fitting.engines.checks import Catalog
from catalogdb.models.grid_report import shortfalls
from catalogdb.settings.base import Settings
from catalogdb.settings.keys import config_key
from catalogdb.storage import cache
from catalogdb.storage.assets import open_asset
from catalogdb.storage.configs import Config, band_set, configs_of, list_configs
from catalogdb.storage.releases import Release
from catalogdb.storage.store import Store

ConfigSource = str | Path | Mapping[str, Any] | None

# The kind of grid -> its settings and its engine, by name, so that only the one in use is imported.
ENGINES = {
    "field": ("catalogdb.settings.field:FieldSettings", "catalogdb.fitting.engines.field:FieldEngine"),
    "resolved": ("catalogdb.settings.resolved:ResolvedSettings", "catalogdb.fitting.engines.resolved:ResolvedEngine"),
}

_building = threading.Lock()


@dataclass(frozen=True)
class Plan:
    """Everything but the stars that determines a fit's results. It is small, and can be sent to another machine."""

    store: Store
    config: Config
    settings: Settings
    bands: tuple[str, ...]  # of the stars

    @property
    def engine_class(self) -> type[Engine]:
        return _engine_class(self.config.engine)

    def engine(self) -> Engine:
        """The latest engines stay in memory, for later calls and other threads."""
        with _building:
            if cache.has_changed(open_asset(self.store, "grids", str(self.settings.grid))):
                _engine_slot.cache_clear()
            slot = _engine_slot(self.store, self.config.key, self.settings.model_dump_json(), self.bands)
            if not slot:
                slot.append(self.engine_class(self.store, self.settings, self.bands))
            return slot[0]

    def with_settings(self, **changes: Any) -> "Plan":
        """The changes are not validated, so they may go where no user can."""
        return _plan(self.store, self.config.engine, self.settings.model_copy(update=changes), self.bands)


def make_plan(
    store: Store,
    stars: Release | Catalog,
    source: ConfigSource,
    overrides: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Plan:
    """Refuses settings that cannot fit these stars."""
    if name is not None and not name.strip():
        raise CatalogError("A config's name cannot be empty.")
    values, own_name = read_config(store, source, stars, overrides)
    name = user_text(name or own_name)
    catalog = Catalog.of(stars) if isinstance(stars, Release) else stars
    if values.get("grid") is None:  # before the built-in grid is made
        catalog.require_positions()
    plan = _plan(store, *_settings(store, values, stars.bands, _origin(source)), stars.bands)
    plan.engine_class.check(catalog, plan.settings)
    grid = open_asset(store, "grids", str(plan.settings.grid))
    messages = [*shortfalls(grid, set(stars.bands) - set(plan.settings.ignore_bands))]
    if isinstance(stars, Release) and (noise := plan.settings.assets().get("noise_model")):
        from catalogdb.models.noise.ast_cuts import mismatches

        messages += mismatches(stars, open_asset(store, *noise))
    for message in messages:
        warnings.warn(message, CatalogWarning, stacklevel=2)
    key = _stored_key(store, plan.config)
    return replace(plan, config=replace(plan.config, name=name, key=key, builtin_grid=values.get("grid") is None))


def read_config(
    store: Store, source: ConfigSource, stars: Release | Catalog, overrides: Mapping[str, Any] | None
) -> tuple[dict[str, Any], str]:
    """A config's values, not yet validated, and its name. An override such as "table.key" changes one in a table."""
    values, name = _read(store, source, stars)
    for key, value in (overrides or {}).items():
        values = _with_value(values, key, value)
    return values, name


def _with_value(table: Any, dotted_key: str, value: Any) -> dict[str, Any]:
    values = dict(table) if isinstance(table, Mapping) else {}
    key, is_deeper, rest = dotted_key.partition(".")
    return values | {key: _with_value(values.get(key), rest, value) if is_deeper else value}


def resolve_settings(store: Store, config: ConfigSource, bands: Sequence[str]) -> Settings:
    """Validated settings of the grid's engine. If no grid is named, the built-in one for these bands is filled in."""
    return _settings(store, _read(store, config, None)[0], bands, _origin(config))[1]


def _engine_class(kind: str) -> type[Engine]:
    return resolve_name(ENGINES[kind][1])


@lru_cache(maxsize=2)
def _engine_slot(*identity: object) -> list[Engine]:
    return []


def _plan(store: Store, kind: Any, settings: Settings, bands: Sequence[str]) -> Plan:
    assets = {setting: open_asset(store, *where) for setting, where in settings.assets().items()}
    version = _engine_class(kind).ALGORITHM_VERSION
    config = Config(
        name="default",
        key=config_key(kind, version, settings, {setting: asset.content_hash for setting, asset in assets.items()}),
        band_set=band_set(bands),
        engine=kind,
        settings=settings.model_dump(mode="json"),
        assets={asset.kind: asset.name for asset in assets.values()},
        builtin_grid=False,
        created_at=timestamp(),
        algorithm_version=version,
    )
    return Plan(store, config, settings, tuple(bands))


def _stored_key(store: Store, config: Config) -> str:
    """The key under which the database holds such results. 0.1.0 also hashed the settings that have no effect."""
    stored = {other.key: other for other in list_configs(store) if other.algorithm_version == config.algorithm_version}
    for other in stored.values() if config.key not in stored else ():
        with suppress(CatalogError):  # settings that are no longer valid
            if other.engine == config.engine:
                settings = validate(resolve_name(ENGINES[other.engine][0]), other.settings, other.name)
                if _plan(store, other.engine, settings, ()).config.key == config.key:
                    return other.key
    return config.key


def _read(store: Store, source: ConfigSource, stars: Release | Catalog | None) -> tuple[dict[str, Any], str]:
    """The values in a config, and its name."""
    if source is None or isinstance(source, Mapping):
        return dict(source or {}), "default"
    if (path := user_path(source)).is_file():
        return read_toml(path), path.stem
    configs = list_configs(store)
    if not (named := [config for config in configs if config.name == str(source)]):
        hint = suggest(str(source), {config.name for config in configs})
        raise CatalogError(f"There is no file {source}, nor a config of that name. {hint}")
    # A release that has been fitted under the name keeps those settings. Any other takes the name's latest.
    own = [c for c in configs_of(stars, configs) if stars.name in c.fitted_at] if isinstance(stars, Release) else []
    bands = band_set(stars.bands) if stars else None
    chosen = max(reversed(named), key=lambda c: (c in own, c.only_releases is None, c.band_set == bands))
    return dict(chosen.requested_settings), str(source)


def _origin(source: ConfigSource) -> str:
    return "the settings" if source is None or isinstance(source, Mapping) else str(source)


def _settings(store: Store, values: Mapping[str, Any], bands: Sequence[str], origin: str) -> tuple[str, Settings]:
    grid = values.get("grid")
    kind = open_asset(store, "grids", grid).metadata["kind"] if isinstance(grid, str) else "field"
    settings: Settings = validate(resolve_name(ENGINES[kind][0]), values, origin)
    for where in settings.assets().values():  # before the built-in grid is made, so that a typo changes nothing
        open_asset(store, *where)
    if grid is None:
        from catalogdb.models.field.builtin import ensure_builtin_grid

        used = [band for band in bands if band not in settings.ignore_bands]
        settings = settings.model_copy(update={"grid": ensure_builtin_grid(store, used)})
    return kind, settings
