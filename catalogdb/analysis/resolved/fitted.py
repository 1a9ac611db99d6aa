"""A release's resolved fits under one config. Whole posteriors are not stored, since a star's takes a millisecond."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple, cast

import numpy as np
import pyarrow as pa

from catalogdb import sql
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import FITTED_STATUSES
from catalogdb.storage.selection import Selection
from catalogdb.storage.views import results_of

if TYPE_CHECKING:
    from catalogdb.fitting.engines.resolved import ResolvedEngine
    from catalogdb.models.population import Searchable


class Posterior(NamedTuple):
    """Every model that matters to one star."""

    models: "Searchable"
    slots: np.ndarray
    probability: np.ndarray
    tally: np.void

    @property
    def places(self) -> np.ndarray:
        return self.models.fitter.tree.places.take(self.slots, axis=0)


class Fitted:
    def __init__(self, selection: Selection) -> None:
        self.selection, self.release, self.config = selection, selection.release, selection.fitted_config
        if self.config.engine != "resolved":
            raise CatalogError(f"The config {self.config.name!r} fitted field stars. Name one with a resolved grid.")

    @cached_property
    def engine(self) -> "ResolvedEngine":
        from catalogdb.fitting.plan import make_plan

        return cast("ResolvedEngine", make_plan(self.selection.store, self.release, self.config.settings).engine())

    def stars(self, where: str | None = None, limit: int = 1, columns: Sequence[str] = ()) -> pa.Table:
        """The stars that have a row in `fits`, in the order of their ids, with `_status` and `_<column>`."""
        stars, results = self.selection.where(where).stars(), results_of(self.selection.store, self.config)
        more = "".join(f", r.{column} AS _{column}" for column in columns)
        query = sql.load("queries/fitted_stars", stars=stars, results=results, more=more, limit=limit)
        return self.selection.table(query)

    def posteriors(self, stars: pa.Table) -> Iterator[Posterior | None]:
        """Each of those stars' posterior, or None if its fit found none."""
        photometry, bins = self.engine.photometry(stars), self.engine.population.density_bins(stars)
        regions = self.engine.population.regions(stars)
        for row, status in enumerate(stars["_status"].to_pylist()):
            if status in FITTED_STATUSES:
                models = self.engine.population.searchable(int(bins[row]), int(regions[row]))
                yield Posterior(models, *models.fitter.posterior(photometry, row))
            else:
                yield None
