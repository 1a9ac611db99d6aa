"""Population fits of tables of stars, in memory."""

import threading
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from catalogdb.analysis.populations.limits import window_of, with_window
from catalogdb.analysis.populations.noise import noises_of, sky_sigma
from catalogdb.analysis.populations.priors import form_of, layer_ranges, ranges_of
from catalogdb.analysis.populations.quantities import summarize, typical_draw
from catalogdb.analysis.populations.refining import refined_near, solve
from catalogdb.analysis.populations.result import PopulationFit, TooFewStars, window_in_words
from catalogdb.base.threads import map_in_threads, usable_cores
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.population.contaminants import Contaminants
from catalogdb.fitter.population.forms import History
from catalogdb.fitter.population.held import DustModel, draw_stars
from catalogdb.fitter.population.model import Stars
from catalogdb.fitter.population.problem import Draws, NothingVisible, Problem
from catalogdb.fitter.population.sources import CLUSTER_BLUR, history_blur
from catalogdb.fitter.population.survey import Survey
from catalogdb.models.population import SurveyModel
from catalogdb.models.population_draws import as_fitted
from catalogdb.models.resolved.sources import read_sources
from catalogdb.settings.population import PopulationSettings

FEWEST_STARS, FEWEST_STARS_FOR_DUST = 20, 3
MOST_STARS = 3_000_000

_SOFTENING_SIGMAS = 3  # of the sky: the contaminants are spread in magnitude above this flux, and in flux below
_MODEL_ERRORS_MAG = [0.002, 0.005, 0.01, 0.02, 0.035, 0.06, 0.1]


def _on_every_core(function: Callable, items: Iterable) -> Iterator:
    """In a worker's own thread, the other workers have the other cores."""
    is_worker = threading.current_thread() is not threading.main_thread()
    return map(function, items) if is_worker else map_in_threads(function, items, usable_cores())


class PopulationFitter:
    """Fits some stars, or any part of them. Any number of threads may share one."""

    def __init__(self, model: SurveyModel, options: PopulationSettings, single: bool, stars: pa.Table) -> None:
        """The stars set the contaminants, the default window, which `options` then has, and any missing noise model."""
        self.model, self.bands = model, model.bands
        form = form_of(model.grid, options, single)
        ranges = ranges_of(model.grid, options, single, model.imf.high_slope)
        nearest_modulus = ranges["modulus"][0]
        flux, error = model.fluxes(stars)
        noises = noises_of(model, flux, error)
        self.options = with_window(options, model, flux, noises, nearest_modulus)
        window = window_of(self.bands, self.options.faintest_mag, self.options.brightest_mag)
        blur = CLUSTER_BLUR if single else history_blur(model.grid.stars["feh"])
        sources = replace(read_sources(model.grid, self.bands), blur=blur)
        survey = Survey(sources, noises, window, sky_sigma(noises), nearest_modulus)
        errors_mag = np.array([options.model_error_mag] if options.model_error_mag else _MODEL_ERRORS_MAG)
        self.problem = Problem(survey, form, ranges, tuple(LN_FLUX_PER_MAG * errors_mag), _on_every_core)
        self._contaminants = Contaminants.of(flux[self.analyses(flux)], _SOFTENING_SIGMAS * survey.sky_sigma)

    def analyses(self, flux: np.ndarray) -> np.ndarray:
        """Whether each star lies in the window, and has the bands that the completeness counts on."""
        survey = self.problem.survey
        return survey.window.holds(flux) & (np.isfinite(flux).sum(axis=1) >= survey.noises[0].n_needed)

    def inside(self, stars: pa.Table, fewest: int) -> Stars:
        flux, _ = self.model.fluxes(stars)
        if (count := np.count_nonzero(inside := self.analyses(flux))) < fewest:
            limits = window_in_words(self.options.brightest_mag, self.options.faintest_mag)
            raise TooFewStars(
                f"Only {count:,} of these {len(stars):,} stars lie in the window ({limits}), and a fit needs "
                f"{fewest}. Select more stars, or widen the window under [population]."
            )
        if count > MOST_STARS:
            raise CatalogError(f"The window holds {count:,} stars, and one fit takes {MOST_STARS:,}. Fit by region.")
        flux, bins = flux[inside], self.model.density_bins(stars)[inside]
        return Stars(flux, bins, self._contaminants.log_density(flux))

    def fit(self, stars: pa.Table, seed: int) -> PopulationFit:
        inside = self.inside(stars, FEWEST_STARS)
        try:
            solution = solve(self.problem, self.model, inside, self.options.min_ess, np.random.default_rng(seed))
        except NothingVisible:
            raise CatalogError(
                "No model of the grid falls in the window. Check the distance, the grid's `faintest_mag`, and that the "
                "artificial stars cover the catalog's magnitudes."
            ) from None
        return summarize(self.problem, solution, inside.size)

    def _held(self, fit: PopulationFit) -> tuple[Problem, Draws]:
        """A typical draw, and the problem in the form that it has."""
        draw, form = typical_draw(fit), self.problem.form
        if isinstance(form, History):
            edges, _ = as_fitted(fit.loga_edges, fit.history)
            return replace(self.problem, form=History.of_bins(edges, form.feh)), draw
        return refined_near(self.problem, self.model, draw.values), draw

    def dust_fitter(self, whole: PopulationFit) -> "DustFitter":
        """Under a layer, the layer varies and the foreground is held. Without one, the foreground varies."""
        has_layer = "layer_share" in self.problem.ranges
        free = layer_ranges(self.options) if has_layer else {"av_foreground": self.problem.ranges["av_foreground"]}
        if all(low == high for low, high in free.values()):
            raise CatalogError(
                "The dust is fixed, so there is nothing to map. Use a grid with several values of `av`, and leave the "
                "dust free under [population]."
            )
        problem, draw = self._held(whole)
        dust = DustModel.of(problem, draw, whole.n_stars, free)
        return DustFitter(self, replace(problem, ranges=dust.model.parameters.ranges), dust)

    def expected_stars(self, fit: PopulationFit, stars: pa.Table, n: int) -> tuple[np.ndarray, float]:
        """The fluxes of about `n` stars that are drawn from a fit of these, and how many real stars each stands for."""
        rng, (problem, draw) = np.random.default_rng(0), self._held(fit)
        bins, counts = np.unique(self.inside(stars, 1).density_bin, return_counts=True)
        n_contaminants = round(n * min(draw.n_contaminants[0] / fit.n_stars, 1))
        wanted = (n - n_contaminants) * counts // counts.sum()
        parts = [
            draw_stars(problem, draw, index, count, rng) for index, count in zip(bins.tolist(), wanted, strict=True)
        ]
        return np.concatenate([*parts, self._contaminants.sample(n_contaminants, rng)]), fit.n_stars / n


@dataclass(frozen=True)
class DustFitter:
    """Fits the dust and the amplitude of a few stars at a time, with all else held at the whole field's fit."""

    _fitter: PopulationFitter
    _problem: Problem
    _dust: DustModel

    def fit(self, stars: pa.Table, seed: int) -> PopulationFit:
        inside = self._fitter.inside(stars, FEWEST_STARS_FOR_DUST)
        return summarize(self._problem, self._dust.fit(inside, np.random.default_rng(seed)), inside.size)
