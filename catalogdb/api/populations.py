"""`db.populations`: a population's history, metals, distance and dust, from all its stars at once."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from catalogdb.analysis.populations.stored import StoredPopulation
from catalogdb.base.display import ReadableList
from catalogdb.errors import CatalogError
from catalogdb.storage.assets import list_assets, open_asset
from catalogdb.storage.paths import check_name
from catalogdb.storage.selection import Selection
from catalogdb.storage.store import Store
from catalogdb.storage.unfinished import unfinished_names
from catalogdb.wording import call

if TYPE_CHECKING:
    from catalogdb.fitting.plan import ConfigSource
    from catalogdb.regions import Region


class Populations:
    def __init__(self, store: Store) -> None:
        self._store = store

    def fit(
        self,
        release: str | None = None,
        config: ConfigSource = None,
        *,
        name: str,
        single: bool = False,
        overrides: Mapping[str, Any] | None = None,
        region: Region | None = None,
        where: str | None = None,
        group_by: str | None = None,
        cell_arcsec: float | None = None,
        cell_pixels: float | None = None,
        threads: int | None = None,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> StoredPopulation:
        """Fit the selected stars as a population, whole or by region, and store the result. Call it again to resume.

        :param release: The stars' release. By default, the newest.
        :param config: A TOML file of settings, a mapping of them, or the name of an earlier config. By default, the one
            last fitted. Its table `population` has the settings of this fit.
        :param name: The result's name.
        :param single: Fit one age, metallicity, distance and A_V, in place of a history.
        :param overrides: Settings that replace the config's, such as `{"population.distance": 776}`.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param group_by: Make one fit for each value of this column of `stars`, or of SQL on them.
        :param cell_arcsec: Or one for each square cell of the sky, with this side.
        :param cell_pixels: Or one for each square cell of the catalog's `x` and `y`.
        :param threads: How many regions to fit at once. By default, one for each core.
        :param scheduler: The address of a Dask scheduler, whose workers then do the fitting.
        :param progress: Show a progress bar.
        """
        from catalogdb.analysis.groups.grouping import Grouping
        from catalogdb.analysis.populations.regions import store_population
        from catalogdb.analysis.populations.request import Request
        from catalogdb.fitting.api import Execution

        grouping, execution = Grouping(group_by, cell_arcsec, cell_pixels), Execution(threads, scheduler, progress)
        selection = Selection.of(self._store, release, None, region, where).with_fits_of(config)
        request = Request.of(selection, config, overrides, single)
        return store_population(selection, request, grouping, check_name(name), execution)

    def open(self, name: str) -> StoredPopulation:
        """A stored fit.

        :param name: Its name in the view `populations`.
        """
        if name in unfinished_names(self._store, "populations"):
            raise CatalogError(
                f"The population fit {name!r} is unfinished, though the views show its regions so far. "
                f"Repeat its {call('populations.fit')} to resume it."
            )
        return StoredPopulation(open_asset(self._store, "populations", name))

    def list(self) -> Sequence[StoredPopulation]:
        """Every stored fit."""
        fits = map(StoredPopulation, list_assets(self._store, "populations"))
        return ReadableList(fits, "There are no population fits yet.")
