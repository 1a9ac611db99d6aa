"""Fits the dust in each cell of a map.

The whole selection is fitted first. In each cell only the dust and the number of stars are then free. A mean of the
stars' own A_V would return much of their prior, and would not allow for the stars that dust has hidden.
"""

import tempfile
import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyarrow as pa

from catalogdb.analysis.groups.grouping import Grouping
from catalogdb.analysis.groups.run import NOT_A_GROUPS_FAULT
from catalogdb.analysis.groups.stars import Group, group_stars, thinned
from catalogdb.analysis.populations.av_map import PARTS, AvMap, require_mappable
from catalogdb.analysis.populations.fitter import DustFitter
from catalogdb.analysis.populations.regions import failure, require_a_fit
from catalogdb.analysis.populations.reopen import request_of, stars_of
from catalogdb.analysis.populations.request import Request
from catalogdb.analysis.populations.result import PopulationFit
from catalogdb.analysis.populations.stored import StoredPopulation
from catalogdb.analysis.populations.tables import summary_row
from catalogdb.base.cells import SquareCells
from catalogdb.errors import CatalogError, CatalogWarning
from catalogdb.fitting.api import Execution
from catalogdb.fitting.plan import ConfigSource
from catalogdb.fitting.tasks import open_workers
from catalogdb.regions import Region
from catalogdb.storage.selection import Selection
from catalogdb.wording import call

USUAL_CELL_ARCSEC = 5.0
MOST_FOR_WHOLE = 200_000  # stars behind the history; with these, its errors are far below a cell's
CELLS_PER_TASK = 16
_DUST = ("av", *(quantity for quantity, _ in PARTS.values()))


@dataclass(frozen=True)
class MapRequest:
    grouping: Grouping  # whole, for the default cells
    disk: bool
    execution: Execution

    def of_stars(self, selection: Selection, config: ConfigSource) -> AvMap:
        selection = selection.with_fits_of(config)
        return self._fitted(selection, Request.of(selection, config, None, single=False), None)

    def of_stored(self, stored: StoredPopulation, region: Region | None, where: str | None) -> AvMap:
        if not stored.is_by_region:
            selection = stars_of(stored, region, where)
            return self._fitted(selection, request_of(stored, selection), stored.fit())
        if stored.cells is None:
            raise CatalogError(
                f"The regions of {stored.name!r} are no cells, so they make no map. Name a fit of a whole selection."
            )
        if not self.grouping.is_whole or where is not None or (region and region.condition() != "true"):
            raise CatalogError(
                f"{stored.name!r} was fitted in cells, and its map is of those. Give no others, nor a selection."
            )
        return AvMap.of(stored.regions.to_pylist(), stored.cells, stored.asset.provenance["release"], self.disk)

    def _fitted(self, selection: Selection, request: Request, whole: PopulationFit | None) -> AvMap:
        grouping = Grouping(cell_arcsec=USUAL_CELL_ARCSEC) if self.grouping.is_whole else self.grouping
        # Not in the database, which may be read-only.
        with open_workers(self.execution) as workers, tempfile.TemporaryDirectory(prefix="catalogdb-") as folder:
            stars = group_stars(selection, grouping, Path(folder))
            assert stars.cells is not None
            require_mappable(stars.cells)
            table, seed = stars.file.read(), request.options.seed
            fitter = request.fitter(table)
            whole = whole or workers.run(fitter.fit, seed, [thinned(table, MOST_FOR_WHOLE)])[0]
            _warn_if_doubtful(whole)
            dust = fitter.dust_fitter(whole)
            starts = range(0, len(stars.groups), CELLS_PER_TASK)
            tasks = [stars.groups[start : start + CELLS_PER_TASK] for start in starts]
            found = workers.run(_fit_cells, (dust, table, stars.cells, seed), tasks)
        rows = [row for task in found for row in task]
        require_a_fit(rows)
        return AvMap.of(rows, stars.cells, selection.release.name, self.disk)


def _warn_if_doubtful(whole: PopulationFit) -> None:
    if whole.status != "ok":
        status = whole.status + f" ({', '.join(whole.at_limit)})" * (whole.status == "at_limit")
        message = f"The fit of the whole selection has the status {status}, and every cell rests on it."
        warnings.warn(f"{message} Examine it with {call('populations.fit')}.", CatalogWarning, stacklevel=1)


def _fit_cells(groups: Sequence[Group], job: tuple[DustFitter, pa.Table, SquareCells, int]) -> list[dict[str, Any]]:
    dust, table, cells, seed = job

    def row_of(group: Group) -> dict[str, Any]:
        x, y = cells.place(group.cell or 0)
        place = {"cell_x": x, "cell_y": y, "n_selected": group.n_stars}
        try:
            return place | summary_row(dust.fit(group.among(table), group.seed(seed)), _DUST)
        except NOT_A_GROUPS_FAULT:
            raise
        except Exception as error:
            return place | failure(error)

    return list(map(row_of, groups))
