"""`db.dust`: import, export, query, fit and build dust maps."""

from __future__ import annotations

import math
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from catalogdb.analysis.dust import FEWEST_MAPPED_STARS, FEWEST_STARS, MOST_STARS, SELECTION_SLOPE
from catalogdb.base.sky import distance_kpc_of, modulus_of, sky_columns
from catalogdb.base.text import user_path
from catalogdb.errors import CatalogError
from catalogdb.export.frames import AnyTable, TableFormat, in_format
from catalogdb.models.dust.reddening import total_av
from catalogdb.models.dust.tiles import DustMap, write_tiles
from catalogdb.storage.assets import Asset, open_asset, stage_asset
from catalogdb.storage.selection import Selection
from catalogdb.storage.store import Store
from catalogdb.wording import argument, call

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

    from catalogdb.analysis.dust.profiles import Profile
    from catalogdb.fitting.api import FitReport
    from catalogdb.fitting.plan import ConfigSource
    from catalogdb.regions import Region


class DustMaps:
    def __init__(self, store: Store) -> None:
        self._store = store

    def import_file(
        self, path: str | Path, name: str, *, av_per_unit: float | None = None, progress: bool = False
    ) -> DustMap:
        """Store a published 3D map.

        :param path: Bayestar (the official file or brutus's) or DECaPS, in HDF5.
        :param name: What a config's `dust_map` will call it.
        :param av_per_unit: Converts the file's values to A_V. By default 3.14 for Bayestar, 1 for brutus's copy, and
            3.32 for DECaPS.
        :param progress: Show a progress bar.
        """
        from rich.console import Console
        from rich.progress import track

        from catalogdb.models.dust.readers import is_reddening_map, open_map

        path, console = user_path(path), Console(stderr=True)
        if is_reddening_map(path):
            raise CatalogError(
                f"{path} is not HDF5, as 3D dust maps are. For a 2D map, use {call('dust.import_reddening')}."
            )
        with stage_asset(self._store, "dust", name) as staged, open_map(path, _checked(av_per_unit)) as source:
            blocks = map(source.block, track(source.tiles, "Importing", console=console, disable=not progress))
            metadata = write_tiles(staged.folder, source.distance_moduli, blocks, source.layout)
            return DustMap(staged.publish(metadata, {"file": path.name, "av_per_unit": source.av_per_unit}))

    def import_reddening(
        self,
        path: str | Path,
        name: str,
        *,
        av_per_unit: float | None = None,
        column: str | None = None,
        frame: str | None = None,
        ordering: str | None = None,
        keep_galaxies: bool = False,
    ) -> Asset:
        """Store a 2D map. Its gaps are filled from the bundled map.

        :param path: A HEALPix map in FITS, or either of SFD's two images, or their folder.
        :param name: What a config's `reddening_map` will call it.
        :param av_per_unit: Converts the file's values to A_V. By default, the usual factor for what its header says
            they are.
        :param column: The column to read. By default AV, EBV or TAU353.
        :param frame: "galactic" or "equatorial", in place of the header's.
        :param ordering: "ring" or "nested", in place of the header's.
        :param keep_galaxies: Keep the values toward the LMC, the SMC and M31, which otherwise count as gaps.
        """
        from catalogdb.models.dust.reddening_files import Layout
        from catalogdb.models.dust.reddening_import import import_reddening

        layout = Layout(_checked(av_per_unit), column, frame, ordering)
        return import_reddening(self._store, user_path(path), name, layout, keep_galaxies)

    def import_query(
        self,
        query: Any,
        name: str,
        *,
        file: str | Path | None = None,
        av_per_unit: float | None = None,
        order: int | None = None,
        progress: bool = False,
    ) -> Asset:
        """Store a map of the package dustmaps, by sampling it. One without distances becomes a reddening map.

        :param query: A query object of dustmaps, or a map's name, such as "edenhofer2023". Any other function of a
            `SkyCoord` may be given too, if it returns the extinction out to its distances, or ignores them.
        :param name: What a config's `dust_map` or `reddening_map` will call it.
        :param file: The file of a map that is named. By default, the one that dustmaps has downloaded.
        :param av_per_unit: Converts the map's values to A_V. By default, that map's usual factor.
        :param order: log2 of the pixels' nside. By default, for pixels about as fine as the map's own.
        :param progress: Show a progress bar.
        """
        from catalogdb.models.dust.exchange.known import open_query
        from catalogdb.models.dust.exchange.sampling import import_query

        av_per_unit = _checked(av_per_unit)
        if isinstance(query, str):
            query = open_query(query, None if file is None else user_path(file))
        return import_query(self._store, query, name, av_per_unit, order, progress)

    def export(self, name: str, path: str | Path, *, overwrite: bool = False) -> None:
        """Write a 3D map in the layout and unit of Bayestar19, for dustmaps's `BayestarQuery`.

        :param name: The map's name.
        :param path: The HDF5 file to write.
        :param overwrite: Replace the file if it exists.
        """
        from catalogdb.models.dust.exchange.writing import write_bayestar

        write_bayestar(DustMap.open(self._store, name), path, overwrite)

    def profile(
        self,
        release: str | None = None,
        config: ConfigSource = None,
        *,
        name: str | None = None,
        region: Region | None = None,
        where: str | None = None,
        n_clouds: int | None = None,
        max_stars: int = MOST_STARS,
        selection_slope: float = SELECTION_SLOPE,
        threads: int | None = None,
    ) -> Profile:
        """Fit a foreground and clouds to the selected stars as one sightline, and store the result.

        :param release: The stars' release. By default, the newest.
        :param config: A TOML file of settings, a mapping of them, or the name of an earlier config. By default, the one
            last fitted.
        :param name: The result's name. By default the release's, numbered if that is taken.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param n_clouds: How many clouds. By default, as many as the evidence asks for.
        :param max_stars: A sightline with more stars is thinned at random.
        :param selection_slope: The fall in ln(stars in the catalog) per mag of A_V.
        :param threads: How many threads to use. By default, one for each core.
        """
        from catalogdb.analysis.dust.profiles import ProfileOptions, store_profile
        from catalogdb.analysis.ensemble import Ensemble

        options = ProfileOptions(n_clouds, max_stars, FEWEST_STARS, selection_slope)
        return store_profile(
            Ensemble.open(Selection.of(self._store, release, None, region, where), config, threads), name, options
        )

    def open_profile(self, name: str) -> Profile:
        """A stored profile.

        :param name: Its name in the view `dust_profiles`.
        """
        from catalogdb.analysis.dust.profiles import Profile

        return Profile(open_asset(self._store, "profiles", name))

    def build(
        self,
        release: str | None = None,
        config: ConfigSource = None,
        *,
        name: str,
        region: Region | None = None,
        where: str | None = None,
        selection_slope: float = SELECTION_SLOPE,
        threads: int | None = None,
        scheduler: str | None = None,
        progress: bool = False,
        order: int | None = None,
        n_clouds: int | None = None,
        min_stars: int | None = None,
        max_stars: int | None = None,
    ) -> DustMap:
        """Map the dust in front of the selected stars. Call it again to resume.

        Tiles whose stars are the same as in a stored map are copied from that. Any of the last four arguments asks for
        independent pixels of one size instead, each with its thin clouds in the view `dust_clouds`.

        :param release: The stars' release. By default, the newest.
        :param config: A TOML file of settings, a mapping of them, or the name of an earlier config. By default, the one
            last fitted.
        :param name: What a config's `dust_map` will call it.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param selection_slope: The fall in ln(stars in the catalog) per mag of A_V.
        :param threads: How many threads to use. By default, one for each core.
        :param scheduler: The address of a Dask scheduler, whose workers then map the tiles.
        :param progress: Show a progress bar.
        :param order: log2 of independent pixels' nside. By default, the finest that leaves about 150 stars in each.
        :param n_clouds: How many clouds each has. By default, as many as the evidence asks for.
        :param min_stars: Those with fewer well-fitted stars are left out. By default 20.
        :param max_stars: Those with more stars are thinned at random. By default 5,000.
        """
        from catalogdb.analysis.dust.build import build_map
        from catalogdb.analysis.dust.independent import build_pixels
        from catalogdb.analysis.dust.own_prior import before_refit
        from catalogdb.analysis.dust.profiles import ProfileOptions
        from catalogdb.analysis.ensemble import Ensemble
        from catalogdb.fitting.api import Execution

        execution = Execution(threads, scheduler, progress)
        selection = before_refit(Selection.of(self._store, release, None, region, where), name)
        if all(value is None for value in (order, n_clouds, min_stars, max_stars)):
            return build_map(Ensemble.open(selection, config, threads), name, selection_slope, execution)
        if scheduler:
            raise CatalogError(
                f"Independent pixels are fitted on one machine. Leave out {argument('scheduler')}, or their order, "
                "clouds and numbers of stars."
            )
        most, least = (
            MOST_STARS if max_stars is None else max_stars,
            FEWEST_MAPPED_STARS if min_stars is None else min_stars,
        )
        options = ProfileOptions(n_clouds, most, least, selection_slope)
        return build_pixels(Ensemble.open(selection, config, threads), name, order, options, progress)

    def refit(
        self,
        name: str,
        release: str | None = None,
        config: ConfigSource = None,
        *,
        region: Region | None = None,
        where: str | None = None,
        threads: int | None = None,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> FitReport:
        """Fit stars with the map that `build` made from them, in which no star counts twice. Call it again to resume.

        :param name: The map's name, under which the results are listed too.
        :param release: The stars' release. By default, the newest.
        :param config: A TOML file of settings, a mapping of them, or the name of an earlier config. By default, the one
            last fitted.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param threads: How many threads to use. By default, one for each core.
        :param scheduler: The address of a Dask scheduler, whose workers then do the fitting.
        :param progress: Show a progress bar.
        """
        from catalogdb.analysis.dust.own_prior import refit
        from catalogdb.fitting.api import Execution

        selection = Selection.of(self._store, release, None, region, where)
        return refit(selection, config, name, Execution(threads, scheduler, progress))

    def query(
        self, name: str, l: ArrayLike, b: ArrayLike, distance: ArrayLike | None = None, *, format: TableFormat = "arrow"
    ) -> AnyTable:
        """A stored map's A_V and its spread, which are NULL off the map. The coordinates broadcast together.

        :param name: The map's name.
        :param l: Galactic longitudes, in degrees or as a quantity.
        :param b: Galactic latitudes, likewise.
        :param distance: In kpc, or as a quantity. By default, each position gets a row for each of the map's own
            distances.
        :param format: "arrow", "astropy" (with units and descriptions) or "polars".
        """
        dust_map = DustMap.open(self._store, name)
        l, b = _in_unit(l, "deg"), _in_unit(b, "deg")
        if distance is None:
            l, b, distance = l[..., None], b[..., None], distance_kpc_of(dust_map.distance_moduli)
        l, b, kpc = (values.ravel() for values in np.broadcast_arrays(l, b, _in_unit(distance, "kpc")))
        if (np.abs(b) > 90).any() or (kpc <= 0).any():
            raise CatalogError("A dust map is queried at latitudes from -90 to 90 degrees, and at positive distances.")
        known = np.isfinite(l + b + kpc)
        pixels = np.full(len(l), -1)
        pixels[known] = sky_columns(l[known] % 360, b[known], galactic=True)["_galactic_29"]
        columns = {"l": l, "b": b, "distance": kpc, **dust_map.extinction(pixels, modulus_of(kpc))._asdict()}
        table = pa.table({column: pa.array(values, from_pandas=True) for column, values in columns.items()})
        return in_format(table, format)

    def total_av(self, l: ArrayLike, b: ArrayLike, name: str | None = None) -> np.ndarray:
        """A_V through the whole Galaxy.

        :param l: Galactic longitudes, in degrees or as a quantity.
        :param b: Galactic latitudes, likewise.
        :param name: A stored reddening map. By default, the bundled one.
        """
        l, b = _in_unit(l, "deg"), _in_unit(b, "deg")
        if (np.abs(b) > 90).any():
            raise CatalogError("A reddening map is queried at latitudes from -90 to 90 degrees.")
        return total_av(self._store, name)(l, b)


def _checked(av_per_unit: float | None) -> float | None:
    if av_per_unit is not None and not 0 < av_per_unit < math.inf:
        raise CatalogError(f"A_V per unit of a map must be a positive number, not {av_per_unit}.")
    return None if av_per_unit is None else float(av_per_unit)


def _in_unit(values: ArrayLike, unit: str) -> np.ndarray:
    """Plain numbers are taken to be in the unit already; astropy quantities are converted."""
    return np.asarray(values.to_value(unit) if hasattr(values, "to_value") else values, float)
