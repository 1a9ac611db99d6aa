"""`db.resolved`: posteriors, maps, recovery tests and the BEAST's files."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pyarrow as pa

from catalogdb.analysis.resolved.fitted import Fitted
from catalogdb.api.populations import Populations
from catalogdb.base.text import user_path
from catalogdb.errors import CatalogError
from catalogdb.export.frames import AnyTable, TableFormat, in_format
from catalogdb.regions import Region
from catalogdb.storage.selection import Selection
from catalogdb.storage.store import Store
from catalogdb.wording import argument

if TYPE_CHECKING:
    from catalogdb.analysis.populations.av_map import AvMap
    from catalogdb.fitting.plan import ConfigSource


class Resolved:
    def __init__(self, store: Store) -> None:
        self._store = store

    def posterior(
        self,
        source_id: int | str,
        *quantities: str,
        release: str | None = None,
        config: str | None = None,
        bins: int = 200,
        format: TableFormat = "arrow",
    ) -> AnyTable:
        """A star's `probability` over one quantity or two, or with none, for every model that matters.

        :param source_id: The star's id.
        :param quantities: None, one or two names, such as "av" and "logt".
        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param bins: Each of a quantity's values in the grid has its own row, unless there are more than this many.
        :param format: "arrow", "astropy" (with units and descriptions) or "polars".
        """
        from catalogdb.analysis.resolved.posteriors import posterior_table

        fitted = Fitted(Selection.of(self._store, release, config))
        return in_format(posterior_table(fitted, source_id, quantities, bins), format)

    def av_map(
        self,
        cell_arcsec: float | None = None,
        *,
        release: str | None = None,
        config: ConfigSource = None,
        disk: bool = False,
        poor_fits: bool = False,
        population: str | None = None,
        cell_pixels: float | None = None,
        region: Region | None = None,
        where: str | None = None,
        threads: int | None = None,
        progress: bool = False,
    ) -> AvMap:
        """The mean A_V in square cells, with errors, from a fit of the stars as a population.

        :param cell_arcsec: The side of a cell. By default, 5.
        :param release: The stars' release. By default, the newest.
        :param config: A TOML file of settings, a mapping of them, or the name of an earlier config. By default, the one
            last fitted.
        :param disk: Double A_V, for the whole column of a disk galaxy.
        :param poor_fits: This has no effect, since every star counts.
        :param population: A stored population fit, which gives the stars, the settings and the history. If it was
            fitted in cells, the map is of those fits.
        :param cell_pixels: Use square cells of the catalog's `x` and `y`, with this side.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param threads: How many threads to use. By default, one for each core.
        :param progress: Show a progress bar.
        """
        from catalogdb.analysis.groups.grouping import Grouping
        from catalogdb.analysis.populations.dust_map import MapRequest
        from catalogdb.fitting.api import Execution

        wanted = MapRequest(Grouping(None, cell_arcsec, cell_pixels), disk, Execution(threads, None, progress))
        if population is None:
            return wanted.of_stars(Selection.of(self._store, release, None, region, where), config)
        if release is not None or config is not None:
            given = argument("release") if config is None else argument("config")
            raise CatalogError(f"A stored population fit has its own release and settings. Leave out {given}.")
        return wanted.of_stored(Populations(self._store).open(population), region, where)

    def recovery(
        self, release: str | None = None, config: str | None = None, *, format: TableFormat = "arrow"
    ) -> AnyTable:
        """For a simulated release, each quantity's bias and scatter, and how often its intervals hold the truth.

        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param format: "arrow", "astropy" (with units and descriptions) or "polars".
        """
        from catalogdb.analysis.resolved.recovery import recovery_table

        return in_format(recovery_table(Fitted(Selection.of(self._store, release, config))), format)

    def export_beast(
        self,
        prefix: str | Path,
        *,
        release: str | None = None,
        config: str | None = None,
        region: Region | None = None,
        where: str | None = None,
        pdf1d: bool = True,
        overwrite: bool = False,
    ) -> list[Path]:
        """Write `<prefix>_stats.fits` and `<prefix>_pdf1d.fits` as the BEAST does, in the order of `source_id`.

        :param prefix: The start of the files' paths.
        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param pdf1d: Write the 1-D posteriors too, at about 20 kB a star.
        :param overwrite: Replace the files if they exist.
        """
        from catalogdb.analysis.resolved.beast_export import export_beast

        return export_beast(
            Fitted(Selection.of(self._store, release, config, region, where)), user_path(prefix), pdf1d, overwrite
        )

    def effective_wavelengths(self, grid: str, model_ids: Sequence[int], *, format: TableFormat = "arrow") -> AnyTable:
        """For each model and band, the mean wavelength of the photons that are counted, beside the band's pivot.

        :param grid: The models' grid.
        :param model_ids: Their numbers, such as a fit's `best_model_id`.
        :param format: "arrow", "astropy" (with units and descriptions) or "polars".
        """
        from catalogdb.models.resolved.grid import ResolvedGrid
        from catalogdb.models.resolved.wavelengths import effective_wavelengths

        return in_format(effective_wavelengths(ResolvedGrid.open(self._store, grid), model_ids), format)

    def trimming(self, config: str | Path | Mapping[str, Any], *, format: TableFormat = "arrow") -> AnyTable:
        """How many of a grid's models some settings keep, and how many they trim for each reason.

        :param config: A TOML file of settings, or a mapping of them.
        :param format: "arrow", "astropy" (with units and descriptions) or "polars".
        """
        from catalogdb.base.validation import load_model
        from catalogdb.models.population import SurveyModel
        from catalogdb.settings.resolved import ResolvedSettings

        population = SurveyModel(self._store, load_model(ResolvedSettings, config))
        flux, weight = population.grid.fluxes(population.bands), population.grid.weights()
        rows = []
        for density_bin in range(len(population.density_edges) + 1):
            counts = population.trim(flux, weight, population.noise(density_bin))[1]
            rows += [{"density_bin": density_bin, "models": why, "count": count} for why, count in counts.items()]
        return in_format(pa.Table.from_pylist(rows), format)
