"""The engine for resolved populations: Arrow batches in and out of `fitter.resolved`."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa

from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import LN_FLUX_PER_MAG, STATISTICS
from catalogdb.fitter.field.problem import DETECTION_SIGMA
from catalogdb.fitter.resolved.fit import Photometry
from catalogdb.fitter.resolved.quantities import at_least_as_wide
from catalogdb.fitting.engines.base import Posteriors, result_table
from catalogdb.fitting.engines.checks import Catalog
from catalogdb.fitting.engines.detections import with_catalogs_detections
from catalogdb.models.population import Searchable, SurveyModel
from catalogdb.models.resolved.cells import isochrone_steps
from catalogdb.models.resolved.grid import DUST_QUANTITIES, STAR_QUANTITIES
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.storage.store import Store


class ResolvedEngine:
    ALGORITHM_VERSION = 3

    def __init__(self, store: Store, settings: ResolvedSettings, bands: Sequence[str]) -> None:
        self.settings, self.population = settings, SurveyModel(store, settings, bands, self.ALGORITHM_VERSION)
        if not self.population.density_edges:
            self.population.searchable(0)

    @staticmethod
    def check(catalog: Catalog, settings: ResolvedSettings) -> None:
        if settings.noise_model is None and (bare := catalog.bands_without_errors(settings.ignore_bands)):
            raise CatalogError(
                f"{catalog.title} has no errors in {', '.join(bare)}. Name a `noise_model` in the config."
            )

    def photometry(self, stars: pa.Table) -> Photometry:
        """The stars' fluxes as they are fitted, with the offsets and any floor."""
        flux, error = self.population.fluxes(stars)
        if self.population.noise_model:
            return Photometry.of(flux)
        error = np.hypot(error, self.settings.error_floor_mag * LN_FLUX_PER_MAG * flux)
        return Photometry.of(flux, np.where(error > 0, error, np.nan))

    def fit(self, stars: pa.Table, seeds: np.ndarray) -> pa.Table:
        photometry = self.photometry(stars)
        bins, enough = self.population.density_bins(stars), photometry.n_observed >= self.population.min_bands
        posteriors = self._unfitted(photometry.n_observed)
        regions = self.population.regions(stars)
        for density_bin, region in np.unique(np.column_stack([bins, regions])[enough], axis=0).tolist():
            rows = np.flatnonzero(enough & (bins == density_bin) & (regions == region))
            models = self.population.searchable(density_bin, region)
            self._fill(posteriors, rows, models, photometry.take(rows), seeds[rows])
        return result_table(with_catalogs_detections(posteriors, stars, self.population.bands), self.settings)

    @cached_property
    def _steps(self) -> dict[str, np.ndarray]:
        return isochrone_steps(self.population.grid)

    @cached_property
    def _n_parameters(self) -> int:
        """Mass, age and A_V set an SED's shape. The others only adjust it, unless the grid fixes one of those."""
        labels = self.population.grid.stars | self.population.grid.dust
        return min(sum(np.ptp(labels[name]) > 0 for name in ("mini", "loga", "z", "av", "distance")), 3)

    def _degrees_of_freedom(self, n_bands: np.ndarray, n_detected: np.ndarray, ess: np.ndarray) -> np.ndarray:
        """A parameter absorbs a band only if that detects the star, and the grid offers it a choice of two values.

        Even if they outnumber the bands, the models fill a bounded region. A star's distance beyond its border is one
        degree of freedom.
        """
        n_choices = np.rint(np.log2(np.fmax(ess, 1))).astype(int)
        return np.maximum(n_bands - np.minimum(n_detected, n_choices.clip(max=self._n_parameters)), 1)

    def _unfitted(self, n_bands: np.ndarray) -> Posteriors:
        def unknown(*shape: int, dtype: type = np.float32) -> np.ndarray:
            return np.full((len(n_bands), *shape), -1 if dtype is np.int32 else np.nan, dtype)

        quantities = DUST_QUANTITIES + STAR_QUANTITIES
        n_draws = 0 if self.settings.summaries_only else self.settings.n_draws
        draws = {name: unknown(n_draws) for name in ("distance", "av", "rv")}
        return Posteriors(
            n_bands=n_bands,
            is_constrained=n_bands >= self.population.min_bands,
            is_detected=np.zeros(len(n_bands), bool),
            chi2_min=unknown(),
            degrees_of_freedom=np.zeros(len(n_bands), int),
            log_evidence=unknown(),
            ess=unknown(),
            summaries={name: unknown(len(STATISTICS)) for name in quantities},
            draws={"model_id": unknown(n_draws, dtype=np.int32), **draws},
            extras={
                "n_detected": np.zeros(len(n_bands), np.int16),
                "best_model_id": unknown(dtype=np.int32),
                **{f"{name}_best": unknown() for name in quantities},
            },
        )

    def _fill(
        self, into: Posteriors, rows: np.ndarray, models: Searchable, stars: Photometry, seeds: np.ndarray
    ) -> None:
        grid = self.population.grid
        fits = models.fitter.fit(stars, seeds, into.draws["model_id"].shape[1])
        tally, places = fits.tally, models.fitter.tree.places
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            into.log_evidence[rows] = tally["log_best"] + np.log(tally["mass"]) + stars.log_constant()
        into.chi2_min[rows], into.ess[rows] = tally["chi2_min"], fits.ess

        sigma = models.fitter.tree.sigma(tally["chi2_slot"], stars.flux.shape[1])
        with np.errstate(over="ignore", invalid="ignore"):
            n_detected = np.sum(stars.flux * stars.inverse_error >= DETECTION_SIGMA * sigma, axis=1)
        into.extras["n_detected"][rows] = n_detected
        into.degrees_of_freedom[rows] = self._degrees_of_freedom(stars.n_observed, n_detected, fits.ess)

        for names, summary in ((STAR_QUANTITIES, fits.star_summary), (DUST_QUANTITIES, fits.dust_summary)):
            for index, name in enumerate(names):
                into.summaries[name][rows] = summary[:, index]
        for name, steps in self._steps.items():
            widened = at_least_as_wide(into.summaries[name][rows], steps[places[tally["best_slot"], 0]])
            into.summaries[name][rows] = widened.clip(grid.stars[name].min(), grid.stars[name].max())
        into.extras["best_model_id"][rows] = models.model_id[tally["best_slot"]]
        for name, values in grid.labels(places[tally["best_slot"]]).items():
            into.extras[f"{name}_best"][rows] = values
        into.draws["model_id"][rows] = models.model_id[fits.draw_slots]
        for name, values in grid.labels(places.take(fits.draw_slots, axis=0), ("distance", "av", "rv")).items():
            into.draws[name][rows] = values
