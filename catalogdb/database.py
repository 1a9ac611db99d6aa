"""The Python API. Each part imports its libraries when it is first used, so that opening a database is quick."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager
from functools import cached_property
from typing import TYPE_CHECKING, Any

from catalogdb.base.display import ReadableList
from catalogdb.errors import CatalogError
from catalogdb.storage.connection import Parameters, connect, querying, run_query
from catalogdb.storage.store import Store
from catalogdb.wording import argument

if TYPE_CHECKING:
    from pathlib import Path

    import duckdb
    import pyarrow as pa

    from catalogdb.admin.compact import Compaction
    from catalogdb.admin.diff import Diff
    from catalogdb.admin.status import Status
    from catalogdb.admin.verify import Problem
    from catalogdb.api.clusters import Clusters
    from catalogdb.api.dust import DustMaps
    from catalogdb.api.grids import Grids
    from catalogdb.api.noise import NoiseModels
    from catalogdb.api.offsets import Offsets
    from catalogdb.api.plots import Plots
    from catalogdb.api.populations import Populations
    from catalogdb.api.resolved import Resolved
    from catalogdb.citations.credits import Citations
    from catalogdb.export.frames import AnyTable, TableFormat
    from catalogdb.fitting.api import FitReport
    from catalogdb.fitting.plan import ConfigSource
    from catalogdb.ingest.api import Columns, Surveys
    from catalogdb.ingest.report import Report
    from catalogdb.regions import Region
    from catalogdb.storage.releases import Release
    from catalogdb.storage.selection import Selection


class Database:
    """A catalog, its models and its fits. Get one from `catalogdb.open` or `catalogdb.init`."""

    def __init__(self, store: Store) -> None:
        self.store = store

    def __repr__(self) -> str:
        return f"catalogdb.open({str(self.store.root)!r})"

    def connect(self) -> duckdb.DuckDBPyConnection:
        """A new DuckDB connection with every view and macro."""
        return connect(self.store)

    def sql(self, query: str, parameters: Parameters = None, *, format: TableFormat = "arrow") -> AnyTable:
        """Run a query, and return all its rows.

        :param query: DuckDB SQL over the views.
        :param parameters: Values for the query's `?` or `$name` placeholders.
        :param format: "arrow", "polars" or "astropy". In the last, a column has the unit that its name has in the
            views.
        """
        if format == "arrow":
            return run_query(self.store, query, parameters)
        from catalogdb.export.frames import check_format, in_format
        from catalogdb.export.own_columns import own_columns_in_any_query

        check_format(format)
        return in_format(run_query(self.store, query, parameters), format, own_columns_in_any_query(self.store))

    def results(
        self,
        release: str | None = None,
        config: str | None = None,
        *,
        view: str = "fits",
        region: Region | None = None,
        where: str | None = None,
        columns: Sequence[str] = (),
        format: TableFormat = "astropy",
    ) -> AnyTable:
        """One release's rows of a view, as `export` would write them, but in memory.

        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param view: "fits", "fits_with_draws", "draws", "models", "stars", "photometry", "set_aside", or one of a
            population or cluster fit's, such as "histories" and "clusters".
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only rows that meet this SQL condition on the columns of the view, `stars` and `fits`.
        :param columns: Only these, in this order. A quantity such as "teff" stands for its median and its 16th and 84th
            percentiles. The catalog's own columns may go beside a fit's.
        :param format: "astropy" (with units, descriptions and provenance), "polars" or "arrow".
        """
        from catalogdb.export.api import results
        from catalogdb.export.rows import Rows

        return results(Rows(self._select(release, config, region, where), view, columns), format)

    def query(self, query: str, parameters: Parameters = None) -> AbstractContextManager[duckdb.DuckDBPyRelation]:
        """A query's rows as a DuckDB relation, to stream (`.to_arrow_reader()`) or convert within the block.

        :param query: DuckDB SQL over the views.
        :param parameters: Values for the query's `?` or `$name` placeholders.
        """
        return querying(self.store, query, parameters)

    def fit(
        self,
        release: str | None = None,
        config: ConfigSource = None,
        *,
        overrides: Mapping[str, Any] | None = None,
        name: str | None = None,
        region: Region | None = None,
        where: str | None = None,
        retry_failed: bool = False,
        threads: int | None = None,
        scheduler: str | None = None,
        progress: bool = False,
    ) -> FitReport:
        """Fit the stars that have no result yet. Call it again to resume.

        :param release: The stars' release. By default, the newest.
        :param config: A TOML file of settings, a mapping of them, or the name of an earlier config.
        :param overrides: Settings that replace the config's.
        :param name: What the results are listed under. By default the config file's name, or else "default".
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param retry_failed: Also fit the selected stars whose fits failed.
        :param threads: How many threads to use. By default, one for each core.
        :param scheduler: The address of a Dask scheduler, whose workers then do the fitting.
        :param progress: Show a progress bar.
        """
        from catalogdb.fitting.api import Execution, fit
        from catalogdb.fitting.plan import make_plan

        selection, execution = self._select(release, None, region, where), Execution(threads, scheduler, progress)
        return fit(
            make_plan(self.store, selection.release, config, overrides, name), selection, execution, retry_failed
        )

    def fit_table(
        self,
        table: Any,
        config: ConfigSource = None,
        *,
        survey: Surveys = None,
        columns: Columns = None,
        format: TableFormat = "arrow",
    ) -> AnyTable:
        """Fit a few stars without storing anything, for one row of results each.

        The models stay loaded for the next call.

        :param table: An Arrow, polars, pandas or astropy table, a dict of columns, or for one star a dict of scalars.
            It is read as `ingest` reads it, but needs no ids.
        :param config: A TOML file of settings, a mapping of them, or the name of an earlier config.
        :param survey: The name of a survey's preset, or of several. By default, they are recognised by their columns.
        :param columns: A column map, or the path of one, which says which column holds what.
        :param format: "arrow", "astropy" (with units and descriptions) or "polars".
        """
        from catalogdb.export.frames import check_format, in_format
        from catalogdb.fitting.table import fit_table
        from catalogdb.ingest.api import Reading

        check_format(format)
        return in_format(fit_table(self.store, table, config, Reading(survey, columns)), format)

    def status(self) -> Status:
        """Each release's progress under each config, the assets, and disk use."""
        from catalogdb.admin.status import status

        return status(self.store)

    def diff_releases(
        self,
        before: str,
        after: str,
        config: str | None = None,
        *,
        region: Region | None = None,
        where: str | None = None,
        id_map: Any = None,
        id_map_columns: tuple[str, str] | None = None,
    ) -> Diff:
        """The stars added, removed and changed between two releases, and how far their results moved.

        :param before: The earlier release.
        :param after: The later release.
        :param config: The config whose results to compare. By default the last one fitted to both, or else to either.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        :param id_map: A file or table of the earlier release's ids beside the later one's.
        :param id_map_columns: The names of those two columns, in that order, where they are not found.
        """
        from catalogdb.admin.diff import diff_releases

        old, new = (self._select(release, None, region, where) for release in (before, after))
        if id_map is None and id_map_columns is None:
            return diff_releases(old, new, config)
        from catalogdb.ingest.id_map import IdMap, changed_ids

        return diff_releases(old, new, config, *changed_ids(IdMap(id_map, id_map_columns), old.release, new.release))

    def diff_configs(
        self,
        before: str,
        after: str,
        release: str | None = None,
        *,
        region: Region | None = None,
        where: str | None = None,
    ) -> Diff:
        """The settings that differ between two configs, and how far the results of a release moved.

        :param before: The earlier config's name.
        :param after: The later config's name.
        :param release: The stars' release. By default, the newest.
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only stars that meet this SQL condition on `stars` and `fits`.
        """
        from catalogdb.admin.diff import diff_configs

        return diff_configs(self._select(release, before, region, where), self._select(release, after, region, where))

    def verify(self, repair: bool = False) -> list[Problem]:
        """Check every file, and list those that are damaged or missing.

        :param repair: Mend what can be, and make the stars of damaged results pending.
        """
        from catalogdb.admin.verify import verify

        return ReadableList(verify(self.store, repair), "Every file is intact.")

    def compact(self, config: str | None = None) -> Compaction:
        """Merge small result files into large ones.

        :param config: Only this config's files. By default, those of all.
        """
        from catalogdb.admin.compact import compact

        return compact(self.store, config)

    def drop(self, kind: str, name: str) -> None:
        """Delete something stored, without asking.

        :param kind: "release", "config", "grid", "dust", "reddening", "offsets", "noise", "profile", "cluster" or
            "population".
        :param name: The name that it is stored under.
        """
        from catalogdb.admin.drop import plan_drop

        plan_drop(self.store, kind, name).carry_out()

    def ingest(
        self,
        catalog: Any,
        release: str,
        *,
        survey: Surveys = None,
        columns: Columns = None,
        table: str | None = None,
        number_rows: bool = False,
        bands: Sequence[str] = (),
        cuts: str | None = None,
        positions: bool = True,
        parent: str | None = None,
        remove: Any = None,
        truth: pa.Table | None = None,
        dry_run: bool = False,
    ) -> Report:
        """Make a release from a catalog. All of it is stored, or nothing.

        :param catalog: Files or folders; an Arrow, polars, pandas or astropy table; a dict of columns; or for one star
            a dict of scalars. A `catalogdb.ingest.archive.GaiaArchive` downloads the stars. It may be None if stars are
            only removed.
        :param release: The name of the new release.
        :param survey: The name of a survey's preset, or of several. By default, they are recognised by their columns.
        :param columns: A column map, which says which column holds what, or the path of one or of DOLPHOT's `.columns`
            file.
        :param table: Which table to read, of a file that holds several.
        :param number_rows: Use each row's number, from 0, as its id.
        :param bands: The band of each column of a MATCH file in turn, or of DOLPHOT's filters.
        :param cuts: A SQL condition on the file's columns. Rows that fail it are set aside.
        :param positions: Whether to store sky positions. Stars without them serve only resolved fits.
        :param parent: A release to start from. The catalog then holds only the stars that are new or changed.
        :param remove: A file, table or list of the ids of the parent's stars to leave out.
        :param truth: Simulated stars' true parameters, for the view of that name.
        :param dry_run: Check every row and report the mapping, but store nothing.
        """
        from catalogdb.ingest.api import Reading, ingest

        reading = Reading(survey, columns, table, number_rows, bands=bands, cuts=cuts, positions=positions)
        return ingest(self.store, catalog, release, reading, parent=parent, remove=remove, truth=truth, dry_run=dry_run)

    def join(
        self,
        catalog: Any,
        release: str,
        *,
        parent: str | None = None,
        radius_arcsec: float | None = None,
        id_column: str | None = None,
        id_map: Any = None,
        id_map_columns: tuple[str, str] | None = None,
        epoch: float | None = None,
        parent_epoch: float | None = None,
        proper_motion: bool = True,
        survey: Surveys = None,
        columns: Columns = None,
        table: str | None = None,
        prefix: str | None = None,
        dry_run: bool = False,
    ) -> Report:
        """Add another survey's measurements to the stars of a release, as a new release.

        :param catalog: The other survey's files, folders or table, as for `ingest`.
        :param release: The name of the new release.
        :param parent: The release to add to. By default, the newest.
        :param radius_arcsec: Match each star with the nearest row within this radius.
        :param id_column: Match by this column instead, which holds ids of the parent.
        :param id_map: Or match through this file or table of the parent's ids beside the catalog's.
        :param id_map_columns: The names of those two columns, in that order, where they are not found.
        :param epoch: The year of the catalog's positions, in place of its own.
        :param parent_epoch: The same for the parent.
        :param proper_motion: Carry positions to one epoch before they are matched.
        :param survey: The name of a survey's preset, or of several. By default, they are recognised by their columns.
        :param columns: A column map, or the path of one, which says which column holds what.
        :param table: Which table to read, of a file that holds several.
        :param prefix: The catalog's other columns are stored as `<prefix>_<name>`. By default, the preset's name.
        :param dry_run: Check every row and report the mapping, but store nothing.
        """
        from catalogdb.ingest.api import Reading, join
        from catalogdb.ingest.id_map import IdMap
        from catalogdb.ingest.matching import Matching

        ids = None if id_map is None and id_map_columns is None else IdMap(id_map, id_map_columns)
        reading = Reading(survey, columns, table)
        matching = Matching(radius_arcsec, id_column, prefix, ids, epoch, parent_epoch, proper_motion)
        return join(self.store, catalog, release, reading, matching, parent=parent, dry_run=dry_run)

    def export(
        self,
        path: str | Path,
        *,
        release: str | None = None,
        config: str | None = None,
        view: str = "fits",
        region: Region | None = None,
        where: str | None = None,
        columns: Sequence[str] = (),
        format: str | None = None,
        overwrite: bool = False,
    ) -> int:
        """Write one release's rows of a view, with units and provenance. Returns the number of rows.

        :param path: The file to write. Its suffix gives the format.
        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param view: "fits", "fits_with_draws", "draws", "models", "stars", "photometry", "set_aside", or one of a
            population or cluster fit's, such as "histories" and "clusters".
        :param region: Only stars in this part of the sky, such as a `catalogdb.regions.Cone`.
        :param where: Only rows that meet this SQL condition on the columns of the view, `stars` and `fits`.
        :param columns: Only these, in this order. A quantity such as "teff" stands for its median and its 16th and 84th
            percentiles. The catalog's own columns may go beside a fit's.
        :param format: In place of the suffix: "parquet", "fits", "csv", "tsv", "ecsv", "votable", "latex", "mrt",
            "hats" or "brutus".
        :param overwrite: Replace the file if it exists.
        """
        from catalogdb.export.api import export
        from catalogdb.export.rows import Rows

        return export(Rows(self._select(release, config, region, where), view, columns), path, format, overwrite)

    def cite(
        self,
        release: str | None = None,
        config: str | None = None,
        *,
        cluster: str | None = None,
        population: str | None = None,
    ) -> Citations:
        """The models, maps and methods that a fit used, with their papers. It has `bibtex()` and `bibcodes()`.

        :param release: The stars' release. By default, the newest.
        :param config: A config's name. By default, the one last fitted to the release.
        :param cluster: The name of a cluster fit, in place of those two.
        :param population: The name of a population fit, likewise.
        """
        from catalogdb.citations import stored

        if sum(map(bool, (release or config, cluster, population))) > 1:
            raise CatalogError(f"Name one fit: by {argument('cluster')}, {argument('population')}, or its config.")
        if cluster:
            return stored.of_cluster(self.store, cluster)
        if population:
            return stored.of_population(self.store, population)
        return stored.of_config(self.store, release, config)

    def simulate(self, release: str, n_stars: int, config: ConfigSource = None, **options: Any) -> Release:
        """Add a release drawn from the priors of a config. The stars' true parameters go in the view `truth`.

        :param release: The name of the new release.
        :param n_stars: How many stars it will have.
        :param config: A TOML file of settings, a mapping of them, or the name of an earlier config.
        :param options: How the stars are observed: the fields of `catalogdb.simulate.survey.Survey`, such as `seed`.
        """
        from catalogdb.simulate.api import simulate

        return simulate(self.store, release, n_stars, config, **options)

    @cached_property
    def grids(self) -> Grids:
        """Import and build grids of models."""
        from catalogdb.api.grids import Grids

        return Grids(self.store)

    @cached_property
    def dust(self) -> DustMaps:
        """Import, build and query 3D dust maps."""
        from catalogdb.api.dust import DustMaps

        return DustMaps(self.store)

    @cached_property
    def offsets(self) -> Offsets:
        """Import and calibrate photometric offsets."""
        from catalogdb.api.offsets import Offsets

        return Offsets(self.store)

    @cached_property
    def noise(self) -> NoiseModels:
        """Import and build noise models."""
        from catalogdb.api.noise import NoiseModels

        return NoiseModels(self.store)

    @cached_property
    def resolved(self) -> Resolved:
        """Posteriors, maps and recovery tests of resolved populations."""
        from catalogdb.api.resolved import Resolved

        return Resolved(self.store)

    @cached_property
    def populations(self) -> Populations:
        """Fit the history, metals, distance and dust of resolved populations."""
        from catalogdb.api.populations import Populations

        return Populations(self.store)

    @cached_property
    def clusters(self) -> Clusters:
        """Fit star clusters."""
        from catalogdb.api.clusters import Clusters

        return Clusters(self.store)

    @cached_property
    def plot(self) -> Plots:
        """Draw figures."""
        from catalogdb.api.plots import Plots

        return Plots(self.store)

    def _select(self, release: str | None, config: str | None, region: Region | None, where: str | None) -> Selection:
        from catalogdb.storage.selection import Selection

        return Selection.of(self.store, release, config, region, where)
