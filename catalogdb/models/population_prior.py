"""A stored population fit as the prior of each star's own fit."""

from typing import NamedTuple

import numpy as np

from catalogdb.base.cells import SquareCells
from catalogdb.errors import CatalogError, suggest
from catalogdb.models.fitted_population import population_weights
from catalogdb.models.population_draws import read_draws, read_view
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.storage.assets import Asset

USUAL = -1  # the region of a star that has none of its own
MOST_POOLED = 64  # regions, spread over the field, whose average serves those stars


class RegionPrior(NamedTuple):
    by_star: np.ndarray  # probabilities along the grid's two axes
    by_screen: np.ndarray
    outside: float  # the chance that a star is not of the population


class PopulationPrior:
    """A population fit as each star's prior. The regions that could be fitted are numbered in their stored order."""

    def __init__(self, asset: Asset, grid: ResolvedGrid, label: str | None) -> None:
        self.asset, self._grid = asset, grid
        rows = read_view(asset, "populations").to_pylist()
        self._rows = [row for row in rows if row["error"] is None and label in (None, row["label"])]
        cells = asset.metadata["cells"]
        self._cells = SquareCells(**cells) if cells and cells["middle"] and label is None else None
        labels = [row["label"] for row in rows if row["error"] is None and row["label"] is not None]
        if not self._rows:
            hint = suggest(str(label), labels) if labels else "It is not by region, so remove that setting."
            raise CatalogError(
                f"`population_prior_label` is {label!r}, but {asset.name!r} has no fit of such a region. {hint}"
            )
        if labels and label is None and self._cells is None:
            raise CatalogError(
                f"A star's fit does not know which region of {asset.name!r} it is in, since those are not cells of the "
                f"sky. Name one with the `population_prior_label` setting, and select its stars. {suggest('', labels)}"
            )

    def regions(self, ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
        """The number of each star's region."""
        if self._cells is None:
            return np.full(len(ra), USUAL)
        if np.isnan(ra).any():
            raise CatalogError(
                f"The prior {self.asset.name!r} is by cell, and these stars have no sky positions. "
                "Name one cell with the `population_prior_label` setting."
            )
        ascending = np.array([row["cell_y"] * self._cells.width + row["cell_x"] for row in self._rows])
        cells = self._cells.numbers(ra, dec)
        places = np.searchsorted(ascending, cells).clip(max=len(ascending) - 1)
        return np.where(ascending[places] == cells, places, USUAL)

    def of(self, region: int) -> RegionPrior:
        rows = self._rows[:: -(-len(self._rows) // MOST_POOLED)] if region == USUAL else [self._rows[region]]
        counts = np.array([row["n_stars"] for row in rows])
        draws = (read_draws(self.asset, row["label"])[row["label"]] for row in rows)
        axes = zip(*(population_weights(self._grid, *each) for each in draws), strict=True)
        by_star, by_screen = (np.average(axis, axis=0, weights=counts) for axis in axes)
        # Even a fit without contaminants has only shown that they are rarer than one among its stars.
        n_outside = sum(row["n_contaminants_mean"] for row in rows) + 1
        return RegionPrior(by_star, by_screen, min(n_outside / counts.sum(), 1.0))
