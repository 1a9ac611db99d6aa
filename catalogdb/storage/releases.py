"""Releases: named, immutable catalogs of stars, cut into tiles along the HEALPix curve."""

from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

import duckdb
import msgspec

from catalogdb import sql
from catalogdb.base.display import Readable
from catalogdb.base.healpix import END_OF_SKY
from catalogdb.base.xp import XP_COLUMNS
from catalogdb.errors import CatalogError, Damaged, suggest
from catalogdb.fitter.measurements import MEASUREMENTS
from catalogdb.storage.manifests import Count, Name, Timestamp, damaged, intact, read_manifest
from catalogdb.storage.paths import RELEASE_MANIFEST, TILE_NAME, names_in
from catalogdb.storage.store import Store
from catalogdb.wording import call

OPTIONAL_INPUTS = (
    *(name + end for name in MEASUREMENTS for end in ("", "_error")),
    "pmra_pmdec_corr",
    "source_density",
    *XP_COLUMNS,
)
RESERVED_COLUMNS = ("release", "_band_set", "_ra", "_dec", "file_row_number")
# What a release of format 1 takes as inputs. This list never grows, so a new kind of measurement leaves its keys true.
_FORMAT_1_INPUTS = (
    *(name + end for name in ("parallax", "teff", "logg", "feh", "av", "pmra", "pmdec") for end in ("", "_error")),
    *("pmra_pmdec_corr", "source_density"),
)


def scan_tiles(folder_sql: str, n_tiles: int) -> str:
    """Tiles are named one by one, since a wildcard would pass over a lost file, and take in a stray copy."""
    files = f"list_transform(range({n_tiles}), lambda tile: printf('%s/{TILE_NAME}', {folder_sql}, tile))"
    return f"read_parquet({files}, hive_partitioning = false)"


@dataclass(frozen=True)
class SkyFile:
    """A Parquet file of stars or of their results, and the span of `_healpix_29` that it holds."""

    name: Name
    n_rows: Count
    first: Count
    last: Count
    checksum: str

    def overlaps(self, first: int, last: int) -> bool:
        return self.n_rows > 0 and self.first <= last and first <= self.last


@dataclass(frozen=True, kw_only=True)
class ReleaseManifest:
    created_at: Timestamp
    bands: tuple[str, ...]
    parent: str | None
    provenance: dict[str, Any]
    columns: dict[str, str]  # name -> DuckDB type
    tiles: Annotated[tuple[SkyFile, ...], msgspec.Meta(min_length=1)]
    side_tables: dict[Name, str]  # name -> checksum
    optional_inputs: tuple[str, ...] = _FORMAT_1_INPUTS  # the columns that its star keys hash, besides the fluxes
    view_types: dict[str, str] = field(default_factory=dict)  # name in lower case -> its type in the view `stars`
    typed_beside: tuple[Timestamp, ...] = ()  # the `created_at` of each release that `view_types` allowed for


@dataclass(frozen=True, kw_only=True, repr=False)
class Release(Readable, ReleaseManifest):
    name: str
    folder: Path

    def _parts(self) -> list[str]:
        bands = f" in {', '.join(self.bands)}" if self.bands else ""
        origin = f", made from {self.parent!r}" if self.parent else ""
        return [f"Release {self.name!r}{origin}: {self.n_stars:,} stars{bands}."]

    @property
    def n_stars(self) -> int:
        return sum(tile.n_rows for tile in self.tiles)

    @property
    def scan(self) -> str:
        """SQL that reads every stored column of the stars."""
        return scan_tiles(sql.path_literal(self.folder), len(self.tiles))

    @property
    def fit_inputs(self) -> list[str]:
        """The columns that an engine receives."""
        fluxes = [f"{band}_flux{end}" for band in self.bands for end in ("", "_err")]
        wanted = ("ra", "dec", "l", "b", "_healpix_29", "_galactic_29", "_star_key", *self.optional_inputs, *fluxes)
        return [column for column in wanted if column in self.columns]

    @property
    def has_positions(self) -> bool:
        """All of its stars have sky positions, or none has."""
        return self.tiles[0].first < END_OF_SKY

    def require_positions(self, purpose: str, remedy: str = "Ingest the stars with their ra and dec.") -> None:
        if not self.has_positions:
            raise CatalogError(f"Release {self.name!r} has no sky positions, which {purpose} needs. {remedy}")

    def has_values(self, column: str) -> bool:
        """Whether any star has a value in a column."""
        return column in self.columns and self.has_star(f"{sql.identifier(column)} IS NOT NULL")

    def has_star(self, condition: str) -> bool:
        with duckdb.default_connection().cursor() as connection:
            try:
                return bool(connection.execute(f"SELECT 1 FROM {self.scan} WHERE {condition} LIMIT 1").fetchall())
            except duckdb.Error:
                self.require_intact()
                raise

    def intact_tile(self, tile: SkyFile) -> Path:
        return intact(self.folder / tile.name, tile.checksum)

    def require_intact(self) -> None:
        for tile in self.tiles:
            self.intact_tile(tile)


def release_names(store: Store) -> list[str]:
    return names_in(store.paths.releases, "release=")


def list_releases(store: Store, *, skip_damaged: bool = False) -> list[Release]:
    """Oldest first."""
    releases = []
    for name in release_names(store):
        try:
            releases.append(open_release(store, name))
        except Damaged:
            if not skip_damaged:
                raise
    return sorted(releases, key=lambda release: release.created_at)


def open_release(store: Store, name: str | None = None) -> Release:
    """The release of that name, or the newest."""
    if name is None:
        if releases := list_releases(store):
            return releases[-1]
        raise CatalogError(f"The database has no stars yet. Add some with {call('ingest')}.")
    folder = store.paths.release(name)
    if not folder.is_dir():
        raise CatalogError(f"There is no release named {name!r}. {suggest(name, release_names(store))}")
    manifest = read_manifest(folder / RELEASE_MANIFEST, ReleaseManifest)
    if fault := _find_fault(manifest):
        raise damaged(folder / RELEASE_MANIFEST, fault)
    return Release(name=name, folder=folder, **vars(manifest))


def _find_fault(manifest: ReleaseManifest) -> str | None:
    if any(tile.name != TILE_NAME % number for number, tile in enumerate(manifest.tiles)):
        return "its tiles are not numbered in order"
    if "source_id" not in manifest.columns:
        return "it lists no source_id"
    types = {*manifest.columns.values(), *manifest.view_types.values()}
    return next((f"{name!r} is not a type" for name in types if not _is_type(name)), None)


def _is_type(name: str) -> bool:
    """These names go into SQL as they are."""
    with suppress(duckdb.Error):
        return name.isalpha() or str(duckdb.dtype(name)) == name
    return False
