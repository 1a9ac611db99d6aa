"""Cluster fits of a selection, whole or by group, from the stars to the stored tables."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogdb.analysis.clusters import tables
from catalogdb.analysis.clusters.candidates import FEWEST_MEMBERS, TooFewStars, candidates_among, motions_of
from catalogdb.analysis.clusters.lattice import VERSION as LATTICE_VERSION
from catalogdb.analysis.clusters.lattice import load_lattice
from catalogdb.analysis.clusters.options import ClusterOptions
from catalogdb.analysis.clusters.stored import Cluster
from catalogdb.analysis.ensemble import Ensemble
from catalogdb.analysis.groups.grouping import Grouping
from catalogdb.analysis.groups.run import GroupRun, Tables
from catalogdb.analysis.groups.stars import Group, group_stars, thinned
from catalogdb.base.files import digest
from catalogdb.errors import CatalogError
from catalogdb.fitter.science.cluster import ClusterFit, fit_cluster
from catalogdb.fitter.science.cluster_motions import move_apart
from catalogdb.fitter.science.cluster_presence import is_spread_in_distance
from catalogdb.fitter.science.cluster_prior import Clusters
from catalogdb.fitter.science.cluster_stars import Candidates
from catalogdb.fitter.science.isochrones import IsochroneLattice, isochrones_of
from catalogdb.fitting.api import Execution
from catalogdb.fitting.engines.field import FieldEngine
from catalogdb.fitting.memory import fit_in_memory
from catalogdb.fitting.plan import Plan
from catalogdb.fitting.tasks import open_workers
from catalogdb.models.field.builtin import ensure_builtin_grid
from catalogdb.storage.assets import open_asset
from catalogdb.storage.paths import check_name
from catalogdb.wording import argument

ALGORITHM_VERSION = 4  # a run that was begun under another cannot be resumed
MOST_STARS = 10_000  # more are thinned at random
MOST_OWN_FITS = 200  # of likely members, which locate the cluster


class NoCluster(CatalogError):
    """No isochrone passes through the stars, or those on it are a field's."""


_STATUSES: dict[type[Exception], str] = {TooFewStars: "too_few_stars", NoCluster: "no_cluster"}


def store_clusters(
    ensemble: Ensemble, name: str | None, options: ClusterOptions, group_by: str | None, execution: Execution
) -> Cluster:
    store, name = ensemble.store, check_name(name or ensemble.unused_name("clusters"))
    with open_workers(execution) as workers, store.staging() as folder:
        stars = group_stars(ensemble.selection, Grouping(group_by), folder)
        built = _with_built_grid(ensemble)
        source_id = stars.file.read().schema.field("source_id").type
        threads = ensemble.threads if len(stars.groups) == 1 else 1
        fitter = ClusterFitter(built.plan, options, ensemble.release.name, source_id, threads)

        def finish(staged: Path) -> tuple[dict[str, Any], dict[str, Any]]:
            rows = pq.ParquetFile(staged / "clusters.parquet").read(["error", "n_selected"]).to_pylist()
            if all(row["error"] for row in rows):
                which = f"None of the {len(rows):,} groups could be fitted. Of the fullest: " if len(rows) > 1 else ""
                raise CatalogError(which + max(rows, key=lambda row: row["n_selected"])["error"])
            facts = {"options": vars(options), "group_by": group_by, "n_ungrouped": stars.n_ungrouped}
            if group_by is None:
                (facts["prior"],) = pq.ParquetFile(staged / "prior.parquet").read().drop_columns("label").to_pylist()
            return {}, built.provenance | facts

        asset, n_earlier = GroupRun(store, "clusters", name, finish).fit(fitter, stars, workers)
    return Cluster(asset, n_earlier=n_earlier)


def _with_built_grid(ensemble: Ensemble) -> Ensemble:
    """An imported grid has no tracks to make isochrones from. The built-in one stands in, with its own offsets."""
    store, settings = ensemble.store, ensemble.settings
    if "recipe" in open_asset(store, "grids", str(settings.grid)).provenance:
        return ensemble
    bands = [band for band in ensemble.release.bands if band not in settings.ignore_bands]
    return ensemble.with_settings(grid=ensure_builtin_grid(store, bands), offsets=None)


@dataclass(frozen=True)
class ClusterFitter:
    """It is small, and can be sent to another machine."""

    plan: Plan
    options: ClusterOptions
    release: str
    source_id: pa.DataType
    threads: int  # for each cluster

    @property
    def key(self) -> str:
        return digest([ALGORITHM_VERSION, LATTICE_VERSION, self.plan.config.key, vars(self.options), self.release])

    @property
    def schemas(self) -> Mapping[str, pa.Schema]:
        return tables.schemas(self.source_id, self._engine.bands)

    def prepare(self) -> None:
        self.options.model_ranges(self._lattice)

    def fit(self, group: Group, stars: pa.Table) -> Tables:
        engine, lattice = self._engine, self._lattice
        stars, candidates = candidates_among(thinned(stars, MOST_STARS), engine, lattice, self.options.proper_motions)
        likely = np.flatnonzero(candidates.p_comoving >= candidates.p_comoving.max() / 2)[:MOST_OWN_FITS]
        own_fits = fit_in_memory(engine, stars.take(likely), self.threads)
        prior = self.options.prior(lattice, engine.settings, own_fits, candidates)
        fit = fit_cluster(candidates, lattice, prior, self.threads)
        self._require_cluster(fit, stars, candidates)
        samples = tables.samples_of(fit, candidates, prior)
        members = {"p_member": fit.p_member, "p_binary": fit.p_binary, "p_comoving": candidates.p_comoving}
        return self._tables(
            group,
            tables.summary_of(fit, samples, prior),
            cluster_members={"source_id": stars["source_id"], **members},
            cluster_samples={"sample": np.arange(len(fit.field_fraction)), **samples},
            isochrone=_isochrone(fit, lattice, engine),
            prior={name: [value] for name, value in vars(prior).items()},
        )

    def unfitted(self, group: Group, error: Exception) -> Tables:
        status = _STATUSES.get(type(error), "failed")
        reason = str(error) if isinstance(error, CatalogError) else f"{type(error).__name__}: {error}"
        return self._tables(group, {"status": status, "error": reason})

    def _require_cluster(self, fit: ClusterFit, stars: pa.Table, candidates: Candidates) -> None:
        remedy = "Select likelier members, by position, parallax and proper motion"
        if fit.p_member.sum() < FEWEST_MEMBERS:
            raise NoCluster(
                f"No isochrone fits {FEWEST_MEMBERS} of the {len(stars):,} stars. {remedy}, or check the ranges of "
                "age, [Fe/H], distance and A_V."
            )
        verdict = f"The {len(stars):,} stars look like a field: those on the best isochrone"
        if is_spread_in_distance(fit.samples, candidates, self._lattice):
            raise NoCluster(f"{verdict} are spread in distance. {remedy}.")
        members = motions_of(stars)[fit.p_member > 0.5]
        if self.options.proper_motions and move_apart(members, float(np.median(fit.samples.distance))):
            raise NoCluster(
                f"{verdict} do not move together. {remedy}. If the proper motions are faulty, turn off "
                f"{argument('proper_motions')}."
            )

    def _tables(self, group: Group, found: Mapping[str, Any], **columns: Mapping[str, Any]) -> Tables:
        facts = {"release": self.release, "label": group.label, "n_selected": group.n_stars}
        row, schemas = {**facts, "grid": self.plan.settings.grid, **found}, self.schemas
        return {
            **{table: schema.empty_table() for table, schema in schemas.items()},
            **{table: tables.table_of(schemas[table], row, own) for table, own in columns.items()},
            "clusters": pa.Table.from_pylist([row], schemas["clusters"]),
        }

    @property
    def _engine(self) -> FieldEngine:
        return cast(FieldEngine, self.plan.engine())

    @property
    def _lattice(self) -> IsochroneLattice:
        engine = self._engine
        return load_lattice(engine.grid, engine.bands)


def _isochrone(fit: ClusterFit, lattice: IsochroneLattice, engine: FieldEngine) -> dict[str, np.ndarray]:
    (mass,), (magnitudes,), _ = isochrones_of(Clusters.of(np.median(np.column_stack(fit.samples), 0)[None]), lattice)
    columns = (f"{band}_mag" for band in engine.bands)
    return {"mini": mass} | dict(zip(columns, (magnitudes + 2.5 * np.log10(engine.offsets)).T, strict=True))
