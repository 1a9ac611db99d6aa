"""A population fit of a selection, whole or by region, from the stars to the stored tables."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogdb.analysis.groups.grouping import Grouping
from catalogdb.analysis.groups.run import GroupRun, Tables
from catalogdb.analysis.groups.stars import Group, GroupedStars, group_stars
from catalogdb.analysis.populations.request import Request, SharedFitter
from catalogdb.analysis.populations.result import TooFewStars
from catalogdb.analysis.populations.stored import StoredPopulation
from catalogdb.analysis.populations.tables import FITTED, SCHEMAS, row_alone, tables_of
from catalogdb.base.cells import SquareCells
from catalogdb.base.files import digest
from catalogdb.errors import CatalogError
from catalogdb.fitting.api import Execution
from catalogdb.fitting.tasks import open_workers
from catalogdb.storage.selection import Selection


def store_population(
    selection: Selection, request: Request, grouping: Grouping, name: str, execution: Execution
) -> StoredPopulation:
    store = selection.store
    with open_workers(execution) as workers, store.staging() as folder:
        stars = group_stars(selection, grouping, folder)
        fitter = RegionFitter(SharedFitter(request, stars.file), selection.release.name, stars.cells)

        def finish(staged: Path) -> tuple[dict[str, Any], dict[str, Any]]:
            require_a_fit(
                pq.ParquetFile(staged / "populations.parquet").read(["status", "error", "n_selected"]).to_pylist()
            )
            pq.write_table(_members(fitter.release, stars), staged / "population_stars.parquet")
            settings = request.settings.model_copy(update={"population": fitter.shared.get().options})
            return {"single": request.single, "cells": stars.cells and vars(stars.cells)}, {
                "release": fitter.release,
                "release_created_at": selection.release.created_at,
                "selection": selection.wording,
                "group_by": grouping.group_by,
                "n_ungrouped": stars.n_ungrouped,
                "settings": settings.model_dump(mode="json"),
                "content_hashes": request.content_hashes,
            }

        return StoredPopulation(*GroupRun(store, "populations", name, finish).fit(fitter, stars, workers))


@dataclass(frozen=True)
class RegionFitter:
    shared: SharedFitter
    release: str
    cells: SquareCells | None

    @property
    def key(self) -> str:
        return digest([self.shared.request.key, self.release])

    @property
    def schemas(self) -> Mapping[str, pa.Schema]:
        return SCHEMAS

    def prepare(self) -> None:
        self.shared.get()

    def fit(self, group: Group, stars: pa.Table) -> Tables:
        fit = self.shared.get().fit(stars, group.seed(self.shared.request.options.seed))
        return tables_of(fit, self._facts(group))

    def unfitted(self, group: Group, error: Exception) -> Tables:
        return row_alone(self._facts(group) | failure(error))

    def _facts(self, group: Group) -> dict[str, Any]:
        request = self.shared.request
        facts: dict[str, Any] = {"release": self.release, "label": group.label, "n_selected": group.n_stars}
        facts |= {"single": request.single, "grid": request.settings.grid}
        if self.cells and group.cell is not None:
            names = ("cell_x", "cell_y", *(("ra", "dec") if self.cells.middle else ("x", "y")))
            facts |= dict(zip(names, (*self.cells.place(group.cell), *self.cells.centre(group.cell)), strict=True))
        return facts


def failure(error: Exception) -> dict[str, str]:
    """The status of a region whose fit raised this, and the reason."""
    reason = str(error) if isinstance(error, CatalogError) else f"{type(error).__name__}: {error}"
    return {"status": "too_few_stars" if isinstance(error, TooFewStars) else "failed", "error": reason}


def require_a_fit(rows: Sequence[Mapping[str, Any]]) -> None:
    if not any(row["status"] in FITTED for row in rows):
        which = f"None of the {len(rows):,} regions could be fitted. Of the fullest: " if len(rows) > 1 else ""
        raise CatalogError(which + max(rows, key=lambda row: row["n_selected"])["error"])


def _members(release: str, stars: GroupedStars) -> pa.Table:
    ids = stars.file.read()["source_id"]
    numbers = np.repeat(np.arange(len(stars.groups)), [group.n_stars for group in stars.groups])
    labels = pa.array([group.label for group in stars.groups], pa.large_string()).take(numbers)
    return pa.table(
        {"release": pa.repeat(pa.scalar(release, pa.large_string()), len(ids)), "label": labels, "source_id": ids}
    )
