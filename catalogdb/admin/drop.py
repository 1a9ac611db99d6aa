"""Deletes a release, a config or an asset, and only what nothing else needs.

A drop begins by renaming a folder to `dropped=NAME`, which needs no room on the disk and takes it out of the views.
The emptied folder stays until all the rest is done, so that a later command can complete a drop that was cut short.
"""

import errno
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from catalogdb import sql
from catalogdb.base.files import locked
from catalogdb.base.scratch import delete, sweep
from catalogdb.errors import CatalogError, CatalogWarning, Damaged, suggest
from catalogdb.storage.asset_kinds import ASSET_KINDS, AssetKind
from catalogdb.storage.assets import has_asset, list_assets, open_asset
from catalogdb.storage.configs import (
    Config,
    find_configs,
    finish_config_drops,
    known_as,
    list_configs,
    require_register,
    unlisted_keys,
    update_configs,
)
from catalogdb.storage.naming import forget_dropped_releases
from catalogdb.storage.paths import names_in
from catalogdb.storage.releases import list_releases, open_release
from catalogdb.storage.result_files import remember_top
from catalogdb.storage.rewriting import forget, without_writers
from catalogdb.storage.store import Store
from catalogdb.storage.unfinished import discard_unfinished, unfinished_names
from catalogdb.wording import call

_KINDS_BY_WORD = {kind.word: kind for kind in ASSET_KINDS.values()}


@dataclass(frozen=True)
class Drop:
    """A deletion that has been checked but not yet done, so that a user can be asked."""

    description: str
    carry_out: Callable[[], None]


def plan_drop(store: Store, kind: str, name: str) -> Drop:
    """Folders are looked for, not opened, so that a damaged one can be dropped too."""
    if kind == "release":
        folder = store.paths.release(name)
        if not folder.is_dir() and not store.paths.dropped(folder).is_dir():
            open_release(store, name)  # explains what there is instead
        return Drop(f"the release {name} and the results that no other release shares", lambda: _release(store, name))
    if kind == "config":
        if name in unlisted_keys(store):
            return Drop(f"the results under the key {name}", lambda: _config(store, name, {name}))
        with suppress(OSError):  # the disk may still be full
            finish_config_drops(store)
        keys = {config.key for config in find_configs(store, name)}
        description = f"the config {name} and, unless another name shares them, its results in every release"
        return Drop(description, lambda: _config(store, name, keys))
    if (asset_kind := _KINDS_BY_WORD.get(kind)) is None:
        raise CatalogError(
            f"{kind!r} is not something to drop. {suggest(kind, ['release', 'config', *_KINDS_BY_WORD])}"
        )
    if name in unfinished_names(store, asset_kind.folder):
        return Drop(f"the unfinished {asset_kind.noun} {name}", lambda: _unfinished(store, asset_kind, name))
    if not has_asset(store, asset_kind.folder, name):
        open_asset(store, asset_kind.folder, name)
    _refuse_if_used(store, asset_kind, name)
    return Drop(f"the {asset_kind.noun} {name}", lambda: _asset(store, asset_kind, name))


def unfinished_drops(store: Store) -> list[Path]:
    homes = (store.paths.releases, store.paths.fits)
    return [home / f"dropped={name}" for home in homes for name in names_in(home, "dropped=")]


def finish_drops(store: Store) -> None:
    """Do what remains of every drop, and clear away what killed commands have left."""
    sweep(store.paths.staging)
    for folder in unfinished_drops(store):
        _empty(folder)
    finish_config_drops(store)
    if dropped := [folder for folder in unfinished_drops(store) if folder.parent == store.paths.releases]:
        forget_dropped_releases(store)
        _forget_unshared_results(store)
        for folder in dropped:
            delete(folder)


def _release(store: Store, name: str) -> None:
    with without_writers(store, {config.key for config in list_configs(store)}), store.without_readers():
        _mark_dropped(store, store.paths.release(name))
    with _tidying():
        finish_drops(store)


def _forget_unshared_results(store: Store) -> None:
    """Every other release must be whole, or its results would seem to belong to no star."""
    for release in list_releases(store):
        release.require_intact()
    for key in {config.key for config in list_configs(store)}:
        with without_writers(store, [key]):
            forget(store, key, sql.load("queries/unshared_results"))


def _config(store: Store, name: str, keys: set[str]) -> None:
    def staying(configs: list[Config]) -> list[Config]:
        return [config for config in configs if config not in known_as(name, configs)]

    with without_writers(store, keys), store.without_readers():
        for key in keys - {config.key for config in staying(list_configs(store))}:
            delete(store.paths.next_results(key))
            remember_top(store, key)
            _mark_dropped(store, store.paths.results(key))
        if known_as(name, list_configs(store)):  # its results are shared, or lost
            update_configs(store, staying)
    with _tidying():
        finish_drops(store)


def _unfinished(store: Store, kind: AssetKind, name: str) -> None:
    try:
        with locked(store.paths.making_lock(kind.folder, name), wait=False):
            discard_unfinished(store, kind.folder, name)
    except BlockingIOError:
        raise CatalogError(f"The {kind.noun} {name!r} is still being made. Stop that run first.") from None


def _asset(store: Store, kind: AssetKind, name: str) -> None:
    discard_unfinished(store, kind.folder, name)  # or parts that had outlived it would show again
    with store.without_readers():
        _refuse_if_used(store, kind, name)
        with suppress(Damaged):
            _remove_unshared_cache(store, kind, name)
        store.remove(store.paths.asset(kind.folder, name))
    with _tidying():
        finish_drops(store)


def _remove_unshared_cache(store: Store, kind: AssetKind, name: str) -> None:
    cache = open_asset(store, kind.folder, name).cache_folder
    if cache.exists() and [asset.cache_folder for asset in list_assets(store, kind.folder)].count(cache) == 1:
        store.remove(cache)


def _mark_dropped(store: Store, folder: Path) -> None:
    if folder.exists():
        delete(store.paths.dropped(folder))
        _empty(folder.rename(store.paths.dropped(folder)))


def _empty(folder: Path) -> None:
    for path in () if folder.is_symlink() else folder.glob("*"):
        delete(path)


@contextmanager
def _tidying() -> Iterator[None]:
    """What follows a drop can wait, so a failure of it does not make the drop one."""
    try:
        yield
    except (CatalogError, OSError) as error:
        if isinstance(error, OSError) and error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        message = f"All other results are kept for now, and views.sql may be behind: {error}"
        warnings.warn(f"{message}\n{call('verify', repair=True)} completes the drop.", CatalogWarning, stacklevel=1)


def _refuse_if_used(store: Store, kind: AssetKind, name: str) -> None:
    require_register(store)
    if users := sorted({config.name for config in list_configs(store) if config.assets.get(kind.folder) == name}):
        raise CatalogError(
            f"The {kind.noun} {name!r} is behind the results of config {', '.join(users)}. Drop those configs first."
        )
