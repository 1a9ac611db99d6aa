"""A dust map from a survey's stars: tile by tile, committed as each ends, and copied where its stars are as before."""

import hashlib
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogdb.analysis.dust import FEWEST_MAPPED_STARS
from catalogdb.analysis.dust.profiles import check_slope
from catalogdb.analysis.dust.sorted_stars import SortedStars, joined_keys
from catalogdb.analysis.dust.tiling import Cells, Tile, tiles_of
from catalogdb.analysis.ensemble import Ensemble, draws_of, is_ok
from catalogdb.analysis.groups.run import GroupRun, Tables
from catalogdb.analysis.groups.stars import Group, GroupedStars
from catalogdb.base.arrow import float_column
from catalogdb.base.files import digest
from catalogdb.base.sky import modulus_of, unit_vectors
from catalogdb.errors import CatalogError, Damaged
from catalogdb.fitter.dust.readings import OUTLIER_SHARE
from catalogdb.fitter.dust.tile import MODULI, Stars, map_tile
from catalogdb.fitting.api import Execution
from catalogdb.fitting.memory import fit_in_memory
from catalogdb.fitting.plan import Plan
from catalogdb.fitting.tasks import open_workers
from catalogdb.models.dust.pixels import HELD_OUT_SCHEMA, Pixels
from catalogdb.models.dust.tiles import DustMap, span_of, write_tile
from catalogdb.storage.assets import Asset, list_assets
from catalogdb.storage.paths import TILE_NAME, check_name
from catalogdb.storage.unfinished import Unfinished

ALGORITHM_VERSION = 2  # of the map. A change of its results must raise this, or old tiles would be copied
# A star's own noise far exceeds that of so few draws. Negative A_V is allowed, so that the errors of stars with little
# dust are not all upward; the map itself is never negative.
N_DRAWS, MIN_ESS, LEAST_AV = 128, 200, -1.5
STARS_AT_ONCE = 2048  # for each thread
STEP_MAG = 2.0**-10  # to which profiles are rounded, which makes them small on disk

_SUMMARY = "summary.parquet"  # a row for each tile that has pixels
_SUMMARY_SCHEMA = pa.schema(
    [
        ("key", pa.string()),
        ("n_stars", pa.int64()),
        ("n_pixels", pa.int64()),
        ("start", pa.int64()),
        ("stop", pa.int64()),
    ]
)
_SCHEMAS = {"pixels": HELD_OUT_SCHEMA, "summary": _SUMMARY_SCHEMA}


def build_map(ensemble: Ensemble, name: str, selection_slope: float, execution: Execution) -> DustMap:
    store, (low, high) = ensemble.store, ensemble.settings.av_range
    check_name(name)
    check_slope(selection_slope)
    plan = ensemble.plan.with_settings(n_draws=N_DRAWS, min_ess=MIN_ESS, av_range=(low or LEAST_AV, high))
    with open_workers(execution) as workers, store.staging() as folder:
        stars = SortedStars.write(ensemble.selection, folder)
        tiles, earlier = tiles_of(stars.places()), _earlier_tiles(list_assets(store, "dust"))
        groups = [
            Group(number, None, None, start, stop - start)
            for number, (start, stop) in enumerate(tiles.rows(stars.places()).T.tolist())
        ]
        threads = 1 if execution.scheduler else max(ensemble.threads // len(tiles), 1)
        fitter = TileFitter(plan, selection_slope, stars, tiles, earlier, threads)

        def finish(folder: Path) -> tuple[dict[str, Any], dict[str, Any]]:
            summary = pq.read_table(folder / _SUMMARY).to_pydict()
            if not summary["key"]:
                raise CatalogError(
                    f"A map needs {FEWEST_MAPPED_STARS} well-fitted stars near each other, and the "
                    f"{len(stars.places()):,} selected hold too few. Select more stars."
                )
            metadata = {
                "layout": "built",
                "has_held_out": True,
                "outlier_share": OUTLIER_SHARE,
                "n_pixels": sum(summary["n_pixels"]),
                "n_stars": sum(summary["n_stars"]),
                "distance_moduli": MODULI.tolist(),
                "tile_spans": list(zip(summary["start"], summary["stop"], strict=True)),
            }
            copied = {"n_tiles_copied": sum(key in earlier for key in summary["key"])}
            return metadata, ensemble.provenance | {"settings": plan.settings.model_dump(mode="json")} | copied

        run = GroupRun(store, "dust", name, finish, _as_tiles)
        return DustMap(run.fit(fitter, GroupedStars(stars.file, groups, None, 0, stars.key), workers)[0])


def _earlier_tiles(maps: list[Asset]) -> dict[str, tuple[Asset, int]]:
    """The tiles of the stored maps, by key."""
    found: dict[str, tuple[Asset, int]] = {}
    for asset in maps:
        if _SUMMARY in asset.checksums:
            with suppress(Damaged):
                keys = pq.read_table(asset.intact_file(_SUMMARY))["key"].to_pylist()
                found |= {key: (asset, number) for number, key in enumerate(keys)}
    return found


def _as_tiles(parts: Unfinished, folder: Path) -> None:
    summaries = [parts.read(number, "summary") for number in range(parts.n_parts)]
    for tile, number in enumerate(number for number, summary in enumerate(summaries) if len(summary)):
        write_tile(folder, tile, parts.read(number, "pixels"))
    pq.write_table(pa.concat_tables(summaries).combine_chunks(), folder / _SUMMARY)


@dataclass(frozen=True)
class TileFitter:
    plan: Plan
    selection_slope: float
    stars: SortedStars
    tiles: Cells
    earlier: Mapping[str, tuple[Asset, int]]
    threads: int  # for one tile's stars

    @property
    def key(self) -> str:
        return digest([ALGORITHM_VERSION, self.plan.config.key, self.plan.config.band_set, self.selection_slope])

    @property
    def schemas(self) -> Mapping[str, pa.Schema]:
        return _SCHEMAS

    def prepare(self) -> None:
        self.plan.engine()

    def fit(self, group: Group, stars: pa.Table) -> Tables:
        tile = Tile.of(self.tiles[group.number : group.number + 1], self.stars.places())
        stars = self.stars.take(tile.rows)  # with those of its margin
        cells = (values.tobytes() for part in (tile.pixels, tile.blocks) for values in (part.order, part.index))
        key = hashlib.sha256(b"".join([self.key.encode(), joined_keys(stars), *cells])).hexdigest()
        return self._copied(key) or self._mapped(key, tile, stars)

    def unfitted(self, group: Group, error: Exception) -> Tables:
        raise error  # no star can cause one, and a map must not hide a hole

    def _copied(self, key: str) -> Tables | None:
        if key in self.earlier:
            asset, number = self.earlier[key]
            with suppress(Damaged, FileNotFoundError):
                pixels, summary = (pq.read_table(asset.intact_file(file)) for file in (TILE_NAME % number, _SUMMARY))
                return {"pixels": pixels, "summary": summary.slice(number, 1)}
        return None

    def _fitted(self, stars: pa.Table) -> pa.Table:
        """A part at a time, since whole rows of results would be most of a thread's memory."""
        engine, n_parts = self.plan.engine(), len(stars) // (STARS_AT_ONCE * self.threads) + 1
        edges = [len(stars) * part // n_parts for part in range(n_parts + 1)]
        parts = (fit_in_memory(engine, stars[start:stop], self.threads) for start, stop in pairwise(edges))
        return pa.concat_tables(part.select(["status", "draw_distance", "draw_av"]) for part in parts)

    def _mapped(self, key: str, tile: Tile, stars: pa.Table) -> Tables:
        nothing = {name: schema.empty_table() for name, schema in _SCHEMAS.items()}
        if len(stars) < FEWEST_MAPPED_STARS:
            return nothing
        results = self._fitted(stars)
        is_good = is_ok(results)
        stars, results = stars.filter(is_good), results.filter(is_good)
        pixel = tile.pixels.holding(stars["_galactic_29"].to_numpy())
        if len(stars) < FEWEST_MAPPED_STARS or (pixel < 0).all():
            return nothing
        direction = np.column_stack(unit_vectors(float_column(stars, "l"), float_column(stars, "b")))
        drawn = Stars(direction, pixel, modulus_of(draws_of(results, "distance")), draws_of(results, "av"))
        found = map_tile(drawn, tile.layout, self.selection_slope, int(key[:12], 16))
        mean, spread, *held_out = np.rint(found.profiles / STEP_MAG) * STEP_MAG
        converged = np.ones(len(tile.pixels), bool)
        pixels = Pixels(tile.pixels.order, tile.pixels.index, converged, found.reliable_moduli, mean, spread, held_out)
        summary = [key, np.count_nonzero(pixel >= 0), len(tile.pixels), *span_of(pixels)]
        return {"pixels": pixels.to_table(), "summary": pa.table([[value] for value in summary], _SUMMARY_SCHEMA)}
