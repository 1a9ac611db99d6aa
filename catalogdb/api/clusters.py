"""`db.clusters`: fit star clusters."""

from __future__ import annotations

from typing import TYPE_CHECKING

from catalogdb.errors import CatalogError
from catalogdb.storage.assets import open_asset
from catalogdb.storage.selection import Selection
from catalogdb.storage.store import Store
from catalogdb.storage.unfinished import unfinished_names
from catalogdb.wording import call

if TYPE_CHECKING:
    from catalogdb.analysis.clusters.stored import Cluster
    from catalogdb.fitting.plan import ConfigSource
    from catalogdb.regions import Region

Range = tuple[float, float] | None


class Clusters:
    def __init__(self, store: Store) -> None:
        self._store = store

    def fit(
        self,
        release: str | None = None,
        config: ConfigSource = None,
        *,
        name: str | None = None,
        region: Region | None = None,
        where: str | None = None,
        group_by: str | None = None,
        age_gyr: Range = None,
        feh: Range = None,
        distance_kpc: Range = None,
        av: Range = None,
        parallax_offset_error_mas: float = 0.02,
        proper_motions: bool = True,
        threads: int | None = None,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> Cluster:
        """Fit the age, [Fe/H], distance and A_V of the selected stars, or of each group. Call it again to resume.

        :param release: The stars' release. By default, the newest.
        :param config: A TOML file of settings, a mapping of them, or the name of an earlier config. By default, the one
            last fitted.
        :param name: The result's name. By default the release's, numbered if that is taken.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param group_by: Fit one cluster for each value of this column of `stars`, or of SQL on them.
        :param age_gyr: The (least, greatest) of a flat prior on age. By default it spans the models.
        :param feh: The same for [Fe/H]. By default the prior favours the disk's value at the cluster's place.
        :param distance_kpc: The same for distance. By default it spans the stars' own fits.
        :param av: The same for A_V.
        :param parallax_offset_error_mas: The error that all the parallaxes share, which does not average away.
        :param proper_motions: Let proper motions help to tell members from field stars, where they are given.
        :param threads: How many threads to use. By default, one for each core.
        :param scheduler: The address of a Dask scheduler, whose workers then do the fitting.
        :param progress: Show a progress bar.
        """
        from catalogdb.analysis.clusters.fit import store_clusters
        from catalogdb.analysis.clusters.options import ClusterOptions
        from catalogdb.analysis.ensemble import Ensemble
        from catalogdb.fitting.api import Execution

        options = ClusterOptions(age_gyr, feh, distance_kpc, av, parallax_offset_error_mas, proper_motions)
        execution = Execution(threads, scheduler, progress)
        ensemble = Ensemble.open(Selection.of(self._store, release, None, region, where), config, threads)
        return store_clusters(ensemble, name, options, group_by, execution)

    def open(self, name: str, label: str | None = None) -> Cluster:
        """A stored fit.

        :param name: Its name in the view `clusters`.
        :param label: One cluster of a fit by group. By default, all of them.
        """
        from catalogdb.analysis.clusters.stored import Cluster

        if name in unfinished_names(self._store, "clusters"):
            raise CatalogError(
                f"The cluster fit {name!r} is unfinished, though the views show its groups so far. "
                f"Repeat its {call('clusters.fit')} to resume it."
            )
        stored = Cluster(open_asset(self._store, "clusters", name))
        return stored if label is None else stored.of(str(label))
