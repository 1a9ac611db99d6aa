"""The engine for resolved populations: Arrow batches in and out of `fitter.resolved`."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from catalogdb.base.arrow import float_column
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import LN_FLUX_PER_MAG, STATISTICS
from catalogdb.fitter.resolved.fit import Photometry
from catalogdb.fitting.engines.base import Posteriors, result_table
from catalogdb.fitting.engines.checks import Catalog
from catalogdb.models.population import SurveyModel
from catalogdb.models.resolved.grid import DUST_QUANTITIES, STAR_QUANTITIES
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.storage.store import Store
from catalogdb.wording import call

FITTED_PARAMETERS = 3  # mass, age and A_V set an SED's shape; the others only adjust it


class ResolvedEngine:
    ALGORITHM_VERSION = 1

    def __init__(self, store: Store, settings: ResolvedSettings, bands: Sequence[str]) -> None:
        self.settings, self.population = settings, SurveyModel(store, settings, bands, self.ALGORITHM_VERSION)
        if len(self.population.bands) < settings.min_bands:
            raise CatalogError(
                f"A fit needs {settings.min_bands} bands, and these stars have only {len(self.population.bands)}. "
                "To fit them anyway, lower the `min_bands` setting."
            )
        if not self.population.density_edges:
            self.population.searchable(0)

    @staticmethod
    def check(catalog: Catalog, settings: ResolvedSettings) -> None:
        if settings.noise_model is None and (bare := catalog.bands_without_errors(settings.ignore_bands)):
            raise CatalogError(
                f"{catalog.title} has no errors in {', '.join(bare)}. Name a `noise_model` in the config."
            )

    def photometry(self, stars: pa.Table) -> Photometry:
        flux, error = (
            np.stack([float_column(stars, f"{band}_{suffix}") for band in self.population.bands], axis=1)
            for suffix in ("flux", "flux_err")
        )
        if self.population.noise_model:
            return Photometry.of(flux)
        error = np.hypot(error, self.settings.error_floor_mag * LN_FLUX_PER_MAG * flux)
        return Photometry.of(flux, np.where(error > 0, error, np.nan))

    def density_bins(self, stars: pa.Table) -> np.ndarray:
        """The part of the noise model for each star. An unknown source density sorts last, into the most crowded."""
        if not self.population.density_edges:
            return np.zeros(len(stars), int)
        if "source_density" not in stars.column_names:
            raise CatalogError(
                f"The noise model {self.settings.noise_model!r} has bins of source density, "
                f"so the stars need a `source_density` column. Add one with {call('noise.density')}."
            )
        return np.digitize(float_column(stars, "source_density"), self.population.density_edges)

    def fit(self, stars: pa.Table, seeds: np.ndarray) -> pa.Table:
        photometry = self.photometry(stars)
        bins, enough = self.density_bins(stars), photometry.n_observed >= self.settings.min_bands
        posteriors = self._unfitted(photometry.n_observed)
        for density_bin in np.unique(bins[enough]).tolist():
            rows = np.flatnonzero(enough & (bins == density_bin))
            self._fill(posteriors, rows, density_bin, photometry.take(rows), seeds[rows])
        return result_table(posteriors, self.settings)

    def _unfitted(self, n_bands: np.ndarray) -> Posteriors:
        def unknown(*shape: int, dtype: type = np.float32) -> np.ndarray:
            return np.full((len(n_bands), *shape), -1 if dtype is np.int32 else np.nan, dtype)

        quantities = DUST_QUANTITIES + STAR_QUANTITIES
        n_draws = 0 if self.settings.summaries_only else self.settings.n_draws
        draws = {name: unknown(n_draws) for name in ("distance", "av", "rv")}
        return Posteriors(
            n_bands=n_bands,
            is_constrained=n_bands >= self.settings.min_bands,
            is_detected=np.ones(len(n_bands), bool),
            chi2_min=unknown(),
            degrees_of_freedom=np.maximum(n_bands - FITTED_PARAMETERS, 0),
            log_evidence=unknown(),
            ess=unknown(),
            summaries={name: unknown(len(STATISTICS)) for name in quantities},
            draws={"model_id": unknown(n_draws, dtype=np.int32), **draws},
            extras={"best_model_id": unknown(dtype=np.int32), **{f"{name}_best": unknown() for name in quantities}},
        )

    def _fill(self, into: Posteriors, rows: np.ndarray, density_bin: int, stars: Photometry, seeds: np.ndarray) -> None:
        models, grid = self.population.searchable(density_bin), self.population.grid
        fits = models.fitter.fit(stars, seeds, into.draws["model_id"].shape[1])
        tally, places = fits.tally, models.fitter.tree.places
        with np.errstate(divide="ignore", invalid="ignore", over="ignore"):
            into.log_evidence[rows] = tally["log_best"] + np.log(tally["mass"]) + stars.log_constant()
        into.chi2_min[rows], into.ess[rows] = tally["chi2_min"], fits.ess

        for names, summary in ((STAR_QUANTITIES, fits.star_summary), (DUST_QUANTITIES, fits.dust_summary)):
            for index, name in enumerate(names):
                into.summaries[name][rows] = summary[:, index]
        into.extras["best_model_id"][rows] = models.model_id[tally["best_slot"]]
        for name, values in grid.labels(places[tally["best_slot"]]).items():
            into.extras[f"{name}_best"][rows] = values
        into.draws["model_id"][rows] = models.model_id[fits.draw_slots]
        for name, values in grid.labels(places.take(fits.draw_slots, axis=0), ("distance", "av", "rv")).items():
            into.draws[name][rows] = values
