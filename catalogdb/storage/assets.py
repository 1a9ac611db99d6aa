"""Grids, dust maps, offsets sets, noise models and the like: named, immutable, content-hashed folders of Parquet."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypedDict

from catalogdb.base.display import Cells, Part, Readable
from catalogdb.base.files import checksum, digest, timestamp
from catalogdb.errors import CatalogError, suggest
from catalogdb.storage.asset_kinds import ASSET_KINDS
from catalogdb.storage.manifests import Digest, Name, Timestamp, checked, damaged, intact, read_manifest
from catalogdb.storage.paths import ASSET_MANIFEST, names_in
from catalogdb.storage.store import Store
from catalogdb.wording import call


class _Manifest(TypedDict):
    content_hash: Digest
    created_at: Timestamp
    metadata: dict[str, Any]
    provenance: dict[str, Any]
    checksums: dict[Name, str]


@dataclass(frozen=True, repr=False)
class Asset(Readable):
    store: Store
    kind: str  # a key of ASSET_KINDS
    name: str
    content_hash: str
    created_at: str
    metadata: dict[str, Any]
    provenance: dict[str, Any]
    checksums: dict[str, str]

    @property
    def folder(self) -> Path:
        return self.store.paths.asset(self.kind, self.name)

    @property
    def cache_folder(self) -> Path:
        return self.store.paths.cache / self.content_hash

    def intact_file(self, name: str) -> Path:
        return intact(self.folder / name, self.checksums.get(name, ""))

    def _parts(self) -> Iterator[Part]:
        yield f"{ASSET_KINDS[self.kind].noun.capitalize()} {self.name!r}:"
        facts = (self.metadata | self.provenance).items()
        plain = [
            (key, f"{fact:.4g}" if isinstance(fact, float) else str(fact))
            for key, fact in facts
            if isinstance(fact, str | int | float)
        ]
        yield Cells(plain, n_text_columns=2, indent="  ")


@dataclass(frozen=True)
class StagedAsset:
    """An asset in the making: write its files into `folder`, then `publish`."""

    store: Store
    kind: str
    name: str
    folder: Path

    def publish(self, metadata: Mapping[str, Any], provenance: Mapping[str, Any] | None = None) -> Asset:
        """The content hash covers the files and `metadata`. Paths, dates and the like belong in `provenance`."""
        checksums = {path.name: checksum(path) for path in sorted(self.folder.iterdir())}
        manifest = _Manifest(
            content_hash=digest([checksums, dict(metadata)]),
            created_at=timestamp(),
            metadata=dict(metadata),
            provenance=dict(provenance or {}),
            checksums=checksums,
        )
        (self.folder / ASSET_MANIFEST).write_text(json.dumps(manifest, indent=1), "utf-8")
        asset = _read(self.store, self.kind, self.name, self.folder / ASSET_MANIFEST)
        try:
            self.store.add(self.folder, asset.folder)
        except FileExistsError:
            raise name_taken(self.kind, self.name) from None
        return asset


@contextmanager
def stage_asset(store: Store, kind: str, name: str) -> Iterator[StagedAsset]:
    """Start an asset, refusing a bad or taken name before any work. Unless it is published, nothing changes."""
    if has_asset(store, kind, name):
        raise name_taken(kind, name)
    with store.staging() as folder:
        yield StagedAsset(store, kind, name, folder)


def has_asset(store: Store, kind: str, name: str) -> bool:
    return store.paths.asset(kind, name).is_dir()


def asset_names(store: Store, kind: str) -> list[str]:
    return names_in(store.paths.assets(kind))


def open_asset(store: Store, kind: str, name: str) -> Asset:
    if not has_asset(store, kind, name):
        noun = ASSET_KINDS[kind].noun
        raise CatalogError(f"There is no {noun} named {name!r}. {suggest(name, asset_names(store, kind))}")
    return _read(store, kind, name, store.paths.asset(kind, name) / ASSET_MANIFEST)


def list_assets(store: Store, kind: str) -> list[Asset]:
    return [open_asset(store, kind, name) for name in asset_names(store, kind)]


def _read(store: Store, kind: str, name: str, path: Path) -> Asset:
    asset = Asset(store, kind, name, **read_manifest(path, _Manifest))
    checked(path, asset.metadata, ASSET_KINDS[kind].facts)
    if asset.content_hash != digest([asset.checksums, asset.metadata]):
        raise damaged(path, "its content_hash is not that of its contents")
    return asset


def name_taken(kind: str, name: str) -> CatalogError:
    return CatalogError(
        f"The {ASSET_KINDS[kind].noun} {name!r} already exists. Choose another name, or remove it with {call('drop')}."
    )
