"""Stored dust maps. A map is a folder of Parquet tiles, each a block of pixels whose span on the sky is on record."""

import warnings
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogdb.base.display import Readable
from catalogdb.base.sky import distance_kpc_of
from catalogdb.errors import CatalogError, CatalogWarning
from catalogdb.models.dust.pixels import HELD_OUT, PROFILES, Pixels
from catalogdb.storage.assets import Asset, open_asset
from catalogdb.storage.cache import cached_arrays
from catalogdb.storage.paths import TILE_NAME, tile_file
from catalogdb.storage.store import Store
from catalogdb.storage.unfinished import unfinished_names
from catalogdb.wording import call

# Bayestar19 defines extinction by band, not A_V. Its vector is this multiple of the curve at R_V = 3.32.
AV_PER_BAYESTAR_UNIT = 3.14


class Sightlines(NamedTuple):
    """The pixels that some stars lie in. A_V is cumulative, in mag, at the map's distance moduli."""

    row: np.ndarray  # per star; -1 where the map has nothing to offer
    av_mean: np.ndarray  # (row, node)
    av_std: np.ndarray
    reliable_moduli: np.ndarray  # (row, 2); infinite where there is no limit


class Extinction(NamedTuple):
    """A map's values at points in space; NaN off the map."""

    av: np.ndarray
    av_std: np.ndarray
    reliable: np.ndarray


def write_tile(folder: Path, tile: int, table: pa.Table) -> None:
    floats = [f"{field.name}.list.element" for field in table.schema if pa.types.is_list(field.type)]
    options = {"compression": "zstd", "use_dictionary": False, "use_byte_stream_split": floats}
    pq.write_table(table, tile_file(folder, tile), **options)


def span_of(pixels: Pixels) -> list[int]:
    starts, stops = pixels.ranges
    return [int(starts.min()), int(stops.max())]


def write_tiles(folder: Path, distance_moduli: np.ndarray, blocks: Iterable[Pixels], layout: str) -> dict[str, Any]:
    """Write one tile per block, and return the map's metadata."""
    spans, n_pixels = [], 0
    for tile, pixels in enumerate(blocks):
        write_tile(folder, tile, pixels.to_table())
        spans.append(span_of(pixels))
        n_pixels += len(pixels.index)
    moduli = [float(modulus) for modulus in distance_moduli]
    return {"layout": layout, "n_pixels": n_pixels, "distance_moduli": moduli, "tile_spans": spans}


@dataclass(frozen=True, repr=False)
class DustMap(Readable):
    asset: Asset

    @classmethod
    def open(cls, store: Store, name: str) -> "DustMap":
        if name in unfinished_names(store, "dust"):
            raise CatalogError(f"The dust map {name!r} is unfinished. Repeat its {call('dust.build')} to resume it.")
        asset = open_asset(store, "dust", name)
        if asset.metadata["layout"] == "bayestar" and "av_per_unit" not in asset.provenance:
            warnings.warn(
                f"The dust map {name!r} was stored by 0.1.0 at 2.742 mag of A_V per unit. Bayestar19's factor is "
                f"{AV_PER_BAYESTAR_UNIT}, so its A_V is 13% too low. Import it again with "
                f"{call('dust.import_file', asset.provenance.get('file', 'FILE'), name='NEW')}, "
                "and set dust_map to the new name.",
                CatalogWarning,
                stacklevel=1,
            )
        return cls(asset)

    def _parts(self) -> list[str]:
        facts, name = self.asset.metadata, self.asset.name
        return [
            f"Dust map {name!r}: {facts['n_pixels']:,} pixels at {len(facts['distance_moduli'])} distances.",
            f'To use it, put dust_map = "{name}" in a config.',
        ]

    @cached_property
    def distance_moduli(self) -> np.ndarray:
        return np.array(self.asset.metadata["distance_moduli"])

    @property
    def linear_in_distance(self) -> bool:
        """True of brutus's layout, which is constant before its first node. The others rise from zero at the Sun."""
        return bool(self.asset.metadata["layout"] == "brutus")

    @property
    def has_held_out(self) -> bool:
        """Whether each pixel is also stored as it would be without its own stars."""
        return bool(self.asset.metadata.get("has_held_out"))

    @property
    def outlier_share(self) -> float:
        """The share of stars that a built map does not describe, as with dust of their own: its prior's tail."""
        return float(self.asset.metadata.get("outlier_share", 0))

    @cached_property
    def _tile_spans(self) -> np.ndarray:
        return np.array(self.asset.metadata["tile_spans"], np.int64)

    def tiles(self) -> Iterator[Pixels]:
        return (Pixels.from_table(pq.ParquetFile(path).read()) for path in self._files())

    def cells(self) -> Iterator[np.ndarray]:
        """For each tile, its pixels' orders and indices."""
        tables = (pq.ParquetFile(path).read(["healpix_order", "healpix_index"]) for path in self._files())
        return (np.array([column.to_numpy() for column in table.columns], np.int64) for table in tables)

    def _files(self) -> Iterator[Path]:
        return (self.asset.intact_file(TILE_NAME % tile) for tile in range(len(self._tile_spans)))

    def sightlines(self, galactic_29: np.ndarray, *, as_prior: bool = True) -> Sightlines:
        """Look up nested Galactic pixels of order 29, touching only the tiles that span them.

        As a prior, a built map's pixels come without their own stars, and those that are reliable at no distance count
        as missing. Otherwise the bounds of those are NaN.
        """
        by_place = np.argsort(galactic_29)
        bounds = np.searchsorted(galactic_29[by_place], self._tile_spans)
        row, n_rows = np.full(len(galactic_29), -1, np.int32), 0
        found = [np.empty((0, 2 * len(self.distance_moduli) + 2), np.float32)]
        for tile in np.flatnonzero(bounds[:, 0] < bounds[:, 1]):
            arrays = self._tile_arrays(int(tile), as_prior and self.has_held_out)
            (starts, stops), values = arrays["ranges"], arrays["values"]
            stars = by_place[slice(*bounds[tile])]
            pixels = np.searchsorted(starts, galactic_29[stars], side="right") - 1
            inside = galactic_29[stars] < stops[pixels]
            if as_prior:
                inside[inside] = ~np.isnan(values[pixels[inside], -1])
            distinct, rows = np.unique(pixels[inside], return_inverse=True)
            row[stars[inside]] = n_rows + rows
            n_rows += len(distinct)
            found.append(values[distinct])
        parts = np.split(np.concatenate(found), [len(self.distance_moduli), -2], axis=1)
        return Sightlines(row, *map(np.ascontiguousarray, parts))

    def extinction(self, galactic_29: np.ndarray, modulus: np.ndarray) -> Extinction:
        """The map at one distance modulus per position, interpolated as the map's authors do."""
        sightlines = self.sightlines(galactic_29, as_prior=False)
        on_map = sightlines.row >= 0
        row, modulus, nodes = sightlines.row[on_map], modulus[on_map], self.distance_moduli
        if self.linear_in_distance:
            place, scale = np.interp(distance_kpc_of(modulus), distance_kpc_of(nodes), range(len(nodes))), 1.0
        else:
            place, scale = np.interp(modulus, nodes, range(len(nodes))), np.minimum(10 ** ((modulus - nodes[0]) / 5), 1)
        below = np.minimum(place.astype(int), len(nodes) - 2)
        share = place - below
        result = Extinction(np.full(len(on_map), np.nan), np.full(len(on_map), np.nan), on_map.copy())
        for values, profiles in ((result.av, sightlines.av_mean), (result.av_std, sightlines.av_std)):
            values[on_map] = scale * ((1 - share) * profiles[row, below] + share * profiles[row, below + 1])
        nearest, farthest = sightlines.reliable_moduli[row].T
        result.reliable[on_map] = (nearest <= modulus) & (modulus <= farthest)
        return result

    def _tile_arrays(self, tile: int, held_out: bool) -> dict[str, np.ndarray]:
        """A tile is unpacked into the cache on first use. After that, a look-up reads only its own pixel's bytes."""
        key, profiles = ("held_out", HELD_OUT) if held_out else ("tile", PROFILES)
        return cached_arrays(
            self.asset, [key, tile], lambda: _unpack(self.asset.intact_file(TILE_NAME % tile), profiles)
        )


def _unpack(path: Path, profiles: tuple[str, str]) -> dict[str, np.ndarray]:
    """Each pixel's range of order-29 pixels, and its row of means, spreads and two reliable moduli."""
    pixels = Pixels.from_table(pq.ParquetFile(path).read(), profiles)
    values = np.hstack([pixels.av_mean, pixels.av_std, pixels.reliable_moduli])
    values[~pixels.converged | np.isnan(values).any(axis=1), -2:] = np.nan
    return {"ranges": np.stack(pixels.ranges), "values": values}
