"""Population fits of tables of stars, in memory."""

import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from copy import copy
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from catalogdb.analysis.populations.limits import default_faint_limits, window_of
from catalogdb.analysis.populations.noise import noise_of_catalog, noise_of_model
from catalogdb.analysis.populations.priors import form_of, layer_ranges, ranges_of
from catalogdb.analysis.populations.quantities import summarize, typical_draw
from catalogdb.analysis.populations.result import PopulationFit, TooFewStars
from catalogdb.base.threads import map_in_threads, usable_cores
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.population.fit import fit_population
from catalogdb.fitter.population.held import DustModel, draw_stars
from catalogdb.fitter.population.model import Stars
from catalogdb.fitter.population.problem import NothingVisible, Problem
from catalogdb.fitter.population.survey import Survey
from catalogdb.fitter.population.window import Contaminants
from catalogdb.fitter.resolved.fit import Photometry
from catalogdb.fitter.resolved.noise import NoiseCurves
from catalogdb.models.population import SurveyModel
from catalogdb.models.resolved.sources import read_sources
from catalogdb.settings.population import PopulationSettings
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.storage.store import Store

FEWEST_STARS, FEWEST_STARS_FOR_DUST = 20, 3
MOST_STARS = 3_000_000

_MODEL_ERRORS_MAG = [0.005, 0.01, 0.02, 0.04, 0.08]


def _on_every_core(function: Callable, items: Iterable) -> Iterator:
    """In a worker's own thread, the other workers have the other cores."""
    is_worker = threading.current_thread() is not threading.main_thread()
    return map(function, items) if is_worker else map_in_threads(function, items, usable_cores())


class PopulationFitter:
    """Any number of threads may share one."""

    def __init__(
        self, store: Store, settings: ResolvedSettings, options: PopulationSettings, bands: Sequence[str], single: bool
    ) -> None:
        self.options, self._model = options, SurveyModel(store, settings, bands)
        self.bands = self._model.bands
        self._form = form_of(self._model.grid, options, single)
        self._ranges = ranges_of(self._model.grid, options, single, settings.imf_slope)
        window_of(self.bands, options.faintest_mag, options.brightest_mag)
        self._prepared: tuple[Problem, Contaminants] | None = None

    def prepared(self, stars: pa.Table) -> "PopulationFitter":
        """A fitter for these stars and any part of them, whose `options` have the window."""
        flux, error = self._fluxes(stars)
        noises = self._noises(flux, error)
        faintest = self.options.faintest_mag or {
            self.bands[band]: mag
            for band, mag in default_faint_limits(flux, noises, self._model.noise_model is not None).items()
        }
        saturation = {band: mag for band, mag in self._model.settings.saturation_mag.items() if band in self.bands}
        brightest = saturation | self.options.brightest_mag
        window = window_of(self.bands, faintest, brightest)
        sky = np.array([[curve.bias_and_scatter(np.zeros(1))[1][0] for curve in noise.curves] for noise in noises]).min(
            axis=0
        )
        errors_mag = [self.options.model_error_mag] if self.options.model_error_mag else _MODEL_ERRORS_MAG
        sources = read_sources(self._model.grid, self.bands)
        survey = Survey(sources, noises, window, sky, self._ranges["modulus"][0])

        fitter = copy(self)
        fitter.options = self.options.model_copy(update={"faintest_mag": faintest, "brightest_mag": brightest})
        problem = Problem(
            survey, self._form, self._ranges, tuple(LN_FLUX_PER_MAG * mag for mag in errors_mag), _on_every_core
        )
        fitter._prepared = problem, Contaminants.of(flux[window.holds(flux)], 3 * sky)
        return fitter

    def _fluxes(self, stars: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        from catalogdb.base.arrow import float_column

        flux, error = (
            np.stack([float_column(stars, f"{band}_{suffix}") for band in self.bands], axis=1)
            for suffix in ("flux", "flux_err")
        )
        return flux, error

    def _density_bins(self, stars: pa.Table) -> np.ndarray:
        from catalogdb.base.arrow import float_column

        edges = self._model.density_edges
        return np.digitize(float_column(stars, "source_density"), edges) if edges else np.zeros(len(stars), int)

    def _noises(self, flux: np.ndarray, error: np.ndarray) -> list[NoiseCurves]:
        if self._model.noise_model:
            return [noise_of_model(self._model, index) for index in range(len(self._model.density_edges) + 1)]
        if bare := [
            band for band, f, e in zip(self.bands, flux.T, error.T, strict=True) if (f > 0).any() and not (e > 0).any()
        ]:
            raise CatalogError(f"These stars have no errors in {', '.join(bare)}. Name a `noise_model` in the config.")
        return [noise_of_catalog(flux, error)]

    @property
    def _problem(self) -> Problem:
        assert self._prepared
        return self._prepared[0]

    def _inside(self, stars: pa.Table, fewest: int) -> Stars:
        assert self._prepared
        flux, _ = self._fluxes(stars)
        inside = self._problem.survey.window.holds(flux)
        if inside.sum() < fewest:
            limits = ", ".join(f"{band} < {mag:g}" for band, mag in self.options.faintest_mag.items())
            raise TooFewStars(
                f"Only {inside.sum():,} of these {len(stars):,} stars lie in the window ({limits}), and a fit needs "
                f"{fewest}. Select more stars, or set `faintest_mag` under [population]."
            )
        if inside.sum() > MOST_STARS:
            raise CatalogError(
                f"The window holds {inside.sum():,} stars, and one fit takes {MOST_STARS:,}. Fit by region."
            )
        flux, bins = flux[inside], self._density_bins(stars)[inside]
        return Stars(Photometry.of(flux), bins, self._prepared[1].log_density(flux))

    def fit(self, stars: pa.Table, seed: int) -> PopulationFit:
        if not self._prepared:
            return self.prepared(stars).fit(stars, seed)
        inside = self._inside(stars, FEWEST_STARS)
        try:
            solution = fit_population(self._problem, inside, self.options.min_ess, np.random.default_rng(seed))
        except NothingVisible:
            raise CatalogError(
                "No model of the grid falls in the window. Check the distance, the grid's `faintest_mag`, and that the "
                "artificial stars cover the catalog's magnitudes."
            ) from None
        return summarize(self._problem, solution, inside.size)

    def dust_fitter(self, whole: PopulationFit) -> "DustFitter":
        """Under a layer, the layer varies and the foreground is held. Without one, the foreground varies."""
        has_layer = "layer_share" in self._ranges
        free = layer_ranges(self.options) if has_layer else {"av_foreground": self._ranges["av_foreground"]}
        if all(low == high for low, high in free.values()):
            raise CatalogError(
                "The dust is fixed, so there is nothing to map. Use a grid with several values of `av`, and leave the "
                "dust free under [population]."
            )
        return DustFitter(self, DustModel.of(self._problem, typical_draw(whole), whole.n_stars, free))

    def expected_stars(self, fit: PopulationFit, stars: pa.Table, n: int) -> tuple[np.ndarray, float]:
        """The fluxes of about `n` stars that are drawn from a fit of these, and how many real stars each stands for."""
        if not self._prepared:
            return self.prepared(stars).expected_stars(fit, stars, n)
        rng, draw = np.random.default_rng(0), typical_draw(fit)
        bins, counts = np.unique(self._inside(stars, 1).density_bin, return_counts=True)
        n_contaminants = round(n * min(draw.n_contaminants[0] / fit.n_stars, 1))
        wanted = (n - n_contaminants) * counts // counts.sum()
        parts = [
            draw_stars(self._problem, draw, index, count, rng)
            for index, count in zip(bins.tolist(), wanted, strict=True)
        ]
        return np.concatenate([*parts, self._prepared[1].sample(n_contaminants, rng)]), fit.n_stars / n


@dataclass(frozen=True)
class DustFitter:
    """Fits the dust and the amplitude of a few stars at a time, with all else held at the whole field's fit."""

    _fitter: PopulationFitter
    _dust: DustModel

    def fit(self, stars: pa.Table, seed: int) -> PopulationFit:
        inside = self._fitter._inside(stars, FEWEST_STARS_FOR_DUST)
        solution = self._dust.fit(inside, np.random.default_rng(seed))
        held = replace(self._fitter._problem, ranges=self._dust.model.parameters.ranges)
        return summarize(held, solution, inside.size)
