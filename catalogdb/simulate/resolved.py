"""Catalogs of resolved stars, drawn from a config's priors and observed through its noise model, with their truth."""

import numpy as np
import pyarrow as pa

from catalogdb.errors import CatalogError
from catalogdb.ingest.api import ingest
from catalogdb.models.population import SurveyModel
from catalogdb.models.resolved.tree_files import map_pieces
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.simulate.observer import Mock, Observer
from catalogdb.simulate.survey import Survey
from catalogdb.storage.releases import Release, open_release
from catalogdb.storage.store import Store

_REACH_SIGMAS, _REACH_FACTOR = 5, 2  # noise, and a blend that is not yet a chance match
_BATCH = 100_000
_LEAST_YIELD = 1e-3


def _mass_formed(survey: SurveyModel, prior: np.ndarray, places: np.ndarray) -> float:
    """The solar masses that form for each star of the grid, with those that are dead or too faint for it."""
    grid, (star, screen) = survey.grid, places.T
    isochrone = np.unique(np.transpose([grid.stars["loga"], grid.stars["z"]]), axis=0, return_inverse=True)[1][star]
    screens = grid.screen_weights() * survey.dust_factor
    per_mass = np.bincount(isochrone, grid.stars_per_solar_mass(survey.imf)[star] * (screens / screens.sum())[screen])
    return float(np.sum(np.bincount(isochrone, prior)[per_mass > 0] / per_mass[per_mass > 0]))


def _observe(observer: Observer, n_stars: int, rng: np.random.Generator) -> tuple[Mock, float]:
    """A catalog of `n_stars`, and the mass that had to form to give it. Limits apply to observed magnitudes."""
    survey, noise = observer.survey, observer.noise
    flux, places = survey.grid.fluxes(survey.bands), survey.grid.places()
    prior = survey.prior(survey.grid.weights(), places)

    def chance(models: np.ndarray) -> np.ndarray:
        errors = noise.gaussians(models, flux[models])
        in_reach = observer.within_limits(_REACH_FACTOR * errors.mean + _REACH_SIGMAS * errors.sigma)
        return observer.chance(models, flux[models]) * in_reach

    candidates = survey.trim(flux, prior, noise)[0]
    cumulative = np.cumsum(prior[candidates] * np.concatenate(list(map_pieces(chance, candidates))))
    too_few = CatalogError("Hardly any model is recovered and as bright as the limits. Give fainter ones.")
    if not cumulative[-1] > 0:
        raise too_few

    chosen, observed, n_wanted, n_drawn = [], [], n_stars, 0
    while n_wanted:
        models = candidates[np.searchsorted(cumulative, rng.random(_BATCH) * cumulative[-1], side="right")]
        measured = observer.measure(models, flux[models], rng)
        if len(seen := np.flatnonzero(observer.within_limits(measured))) < _LEAST_YIELD * _BATCH:
            raise too_few
        seen = seen[:n_wanted]
        n_wanted -= len(seen)
        n_drawn += _BATCH if n_wanted else seen[-1] + 1
        chosen.append(models[seen])
        observed.append(measured[seen])
    models = np.concatenate(chosen)
    mock = observer.listed(np.concatenate(observed), {"model_id": models, **survey.grid.labels(places[models])}, rng)
    return mock, n_drawn / cumulative[-1] * _mass_formed(survey, prior, places)


def simulate_resolved(store: Store, release: str, n_stars: int, settings: ResolvedSettings, options: Survey) -> Release:
    """A noise model's bins of source density get equal shares of the stars."""
    survey, rng = SurveyModel(store, settings), np.random.default_rng(options.seed)
    counts = np.bincount(np.arange(n_stars) % (len(survey.density_edges) + 1))
    observers = (Observer(survey, index, options.noise, options.brighter_than) for index in range(len(counts)))
    mocks, masses = zip(
        *(_observe(each, count, rng) for each, count in zip(observers, counts, strict=True)), strict=True
    )
    ids = pa.array(np.arange(n_stars))
    stars, truth = (pa.concat_tables(parts).set_column(0, "source_id", ids) for parts in zip(*mocks, strict=True))
    ingest(store, stars, release, truth=truth.append_column("mass_formed", pa.repeat(float(sum(masses)), n_stars)))
    return open_release(store, release)
