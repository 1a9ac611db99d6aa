"""Stores a map of dustmaps, by asking its query object at the centre of each pixel."""

import io
from collections.abc import Iterable, Iterator
from contextlib import redirect_stdout
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import healpy
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.units import deg, kpc
from rich.console import Console
from rich.progress import track

from catalogdb.base.healpix import pixel_count
from catalogdb.base.sky import distance_kpc_of
from catalogdb.errors import CatalogError
from catalogdb.fitter.dust.tile import MODULI
from catalogdb.models.dust.exchange.known import Kind, Values, kind_of
from catalogdb.models.dust.pixels import Pixels
from catalogdb.models.dust.readers import PIXELS_PER_TILE
from catalogdb.models.dust.reddening_files import FINEST_NSIDE, ReddeningFile
from catalogdb.models.dust.reddening_import import store_reddening
from catalogdb.models.dust.tiles import write_tiles
from catalogdb.storage.assets import Asset, stage_asset
from catalogdb.storage.store import Store

POINTS_AT_ONCE = 500_000
STEP_KPC = 0.001  # of the sum through a density: the finest map's voxel
PROBE_KPC = 0.25  # every map has a value here, wherever it covers the sky
# dustmaps has given the unit of Leike's densities as both 1/pc and 1/kpc (its issue 41). Near the Sun the mean optical
# depth is about 0.0005 per pc, or 0.5 per kpc, so the values themselves tell.
MOST_DEPTH_PER_PC = 0.015


def import_query(
    store: Store, query: Any, name: str, av_per_unit: float | None, order: int | None, progress: bool
) -> Asset:
    kind = kind_of(query, av_per_unit)
    kind = replace(kind, av_per_unit=av_per_unit or kind.av_per_unit, order=kind.order if order is None else order)
    if not 0 <= kind.order <= (finest := FINEST_NSIDE.bit_length() - 1):
        raise CatalogError(f"A sampled map's HEALPix order is from 0 to {finest}, not {order}. It is log2 of nside.")
    source = type(query).__name__
    if kind.farthest_kpc is None:

        def at(l: np.ndarray, b: np.ndarray) -> np.ndarray:
            values = query(SkyCoord(l * deg, b * deg, frame="galactic"))
            return np.where(values > 0, values, np.nan)

        with stage_asset(store, "reddening", name) as staged:
            return store_reddening(
                staged, Path(source), ReddeningFile(source, kind.av_per_unit, "galactic", 1 << kind.order, at)
            )
    sampler = _Sampler(query, kind)
    starts = range(0, pixel_count(kind.order), PIXELS_PER_TILE)
    with stage_asset(store, "dust", name) as staged:
        tiles = sampler.tiles(track(starts, "Sampling", console=Console(stderr=True), disable=not progress))
        metadata = write_tiles(staged.folder, sampler.moduli, tiles, "sampled")
        if not metadata["n_pixels"]:
            raise CatalogError(f"The {source} has no value at the centre of any pixel. Choose a higher order.")
        return staged.publish(metadata, {"file": source, "av_per_unit": kind.av_per_unit})


@dataclass(frozen=True)
class _Sampler:
    query: Any
    kind: Kind

    @cached_property
    def moduli(self) -> np.ndarray:
        return MODULI[distance_kpc_of(MODULI) <= (self.kind.farthest_kpc or 0)]

    @cached_property
    def distance_kpc(self) -> np.ndarray:
        return distance_kpc_of(self.moduli)

    def tiles(self, starts: Iterable[int]) -> Iterator[Pixels]:
        for start in starts:
            index = np.arange(start, min(start + PIXELS_PER_TILE, pixel_count(self.kind.order)))
            index = index[np.isfinite(self._read(index, np.array([PROBE_KPC])).mean[:, 0])]
            if not len(index):
                continue
            n_points = self.distance_kpc[-1] / STEP_KPC if self.kind.is_density else len(self.moduli)
            parts = map(self._profiles, np.array_split(index, int(len(index) * n_points / POINTS_AT_ONCE) + 1))
            reliable, mean, std = map(np.concatenate, zip(*parts, strict=True))
            order, converged = np.full(len(index), self.kind.order), np.ones(len(index), bool)
            yield Pixels(order, index, converged, reliable, self.kind.av_per_unit * mean, self.kind.av_per_unit * std)

    def _read(self, index: np.ndarray, distance_kpc: np.ndarray) -> Values:
        """(pixel, distance)"""
        l, b = np.repeat(healpy.pix2ang(1 << self.kind.order, index, nest=True, lonlat=True), len(distance_kpc), axis=1)
        places = SkyCoord(l * deg, b * deg, np.tile(distance_kpc, len(index)) * kpc, frame="galactic")
        with redirect_stdout(io.StringIO()), np.errstate(all="ignore"):  # some print at every call
            found = self.kind.read(self.query, places)
        mean, std = (np.broadcast_to(values, len(l)).astype(float).reshape(len(index), -1) for values in found[:2])
        return Values(mean, std, None if found.is_reliable is None else found.is_reliable.reshape(mean.shape))

    @cached_property
    def _units_per_kpc(self) -> float:
        around = np.linspace(0, pixel_count(self.kind.order), 3000, endpoint=False, dtype=np.int64)
        return 1 if np.nanmean(self._read(around, np.linspace(0.1, 0.25, 16)).mean) > MOST_DEPTH_PER_PC else 1000

    def _summed(self, index: np.ndarray) -> Values:
        """A density's spread is left out, since the map does not say how it is correlated."""
        n_steps = np.rint(self.distance_kpc / STEP_KPC).astype(int)
        density = self._read(index, STEP_KPC * (np.arange(n_steps[-1]) + 0.5)).mean
        column = np.cumsum(density, axis=1)[:, n_steps - 1] * STEP_KPC * self._units_per_kpc
        return Values(column, np.zeros_like(column))

    def _profiles(self, index: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The reliable moduli, means and spreads. Before a map's first value it is in proportion to distance."""
        mean, std, is_reliable = self._summed(index) if self.kind.is_density else self._read(index, self.distance_kpc)
        nodes, is_known = np.arange(len(self.moduli)), np.isfinite(mean)
        nearest_known = nodes.clip(*(ends[:, None] for ends in _first_and_last(is_known)))
        scale = np.minimum(self.distance_kpc / self.distance_kpc[nearest_known], 1)
        mean, std = (scale * np.take_along_axis(np.asarray(values), nearest_known, axis=1) for values in (mean, std))
        if is_reliable is None:  # beyond its data, a map has no value or repeats its last
            is_reliable = np.diff(mean, prepend=np.nan) != 0
            bounds = np.column_stack([np.full(len(index), -np.inf), self.moduli[_first_and_last(is_reliable)[1]]])
        else:
            bounds = self.moduli[np.column_stack(_first_and_last(is_reliable))]
        bounds[~is_reliable.any(axis=1)] = np.nan
        return bounds, mean, np.nan_to_num(std)


def _first_and_last(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return mask.argmax(axis=1), mask.shape[1] - 1 - mask[:, ::-1].argmax(axis=1)
