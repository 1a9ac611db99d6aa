"""Catalogs drawn from a config's priors and noise model, with their truth, as in the paper's sensitivity tests."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from catalogdb.base.validation import load_model
from catalogdb.errors import CatalogError
from catalogdb.ingest.api import ingest
from catalogdb.models.population import SurveyModel
from catalogdb.models.resolved.tree_files import map_pieces
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.storage.releases import Release, open_release
from catalogdb.storage.store import Store

MAX_STARS = 10_000_000
CENTRE_DEG, SIDE_DEG = (11.25, 41.9), 0.05

_REACH_SIGMAS = 5
_BATCH = 100_000
_LEAST_YIELD = 1e-3


def _least_fluxes(population: SurveyModel, brighter_than: Mapping[str, float]) -> np.ndarray:
    if unknown := [band for band in brighter_than if band not in population.bands]:
        raise CatalogError(f"There is no band {unknown[0]} to limit. The bands are {', '.join(population.bands)}.")
    return np.array([10 ** (-0.4 * brighter_than[b]) if b in brighter_than else -np.inf for b in population.bands])


def _observe(
    population: SurveyModel, density_bin: int, n_stars: int, least_flux: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Models and their observed fluxes. Limits apply to what is observed, so the fit's priors stay the true ones."""
    grid, noise = population.grid, population.noise(density_bin)
    flux, weight = grid.fluxes(population.bands), grid.weights()

    def within_reach(models: np.ndarray) -> np.ndarray:
        gaussians = noise.gaussians(models, flux[models])
        return models[(gaussians.mean + _REACH_SIGMAS * gaussians.sigma > least_flux).all(axis=1)]

    candidates = population.trim(flux, weight, noise)[0]
    if np.isfinite(least_flux).any():
        candidates = np.concatenate(list(map_pieces(within_reach, candidates)))
    too_bright = CatalogError("Hardly any model is as bright as these limits. Give fainter ones.")
    if not len(candidates):
        raise too_bright
    cumulative = np.cumsum(population.prior(weight[candidates], grid.places()[candidates]))

    chosen, observed, n_seen = [], [], 0
    while n_seen < n_stars:
        models = candidates[np.searchsorted(cumulative, rng.random(_BATCH) * cumulative[-1])]
        noisy = noise.gaussians(models, flux[models]).sample(rng)
        if (seen := (noisy > least_flux).all(axis=1)).mean() < _LEAST_YIELD:
            raise too_bright
        n_seen += seen.sum()
        chosen.append(models[seen])
        observed.append(noisy[seen])
    return np.concatenate(chosen)[:n_stars], np.concatenate(observed)[:n_stars]


def simulate_resolved(
    store: Store,
    release: str,
    n_stars: int,
    config: str | Path | Mapping[str, Any],
    seed: int = 0,
    brighter_than: Mapping[str, float] | None = None,
) -> Release:
    """Add a release of stars that are observed brighter than a magnitude in each of some bands.

    A noise model's bins of source density get equal shares of the stars.
    """
    if not 1 <= n_stars <= MAX_STARS:
        raise CatalogError(f"A simulation has from 1 to {MAX_STARS:,} stars, not {n_stars:,}.")
    population = SurveyModel(store, load_model(ResolvedSettings, config))
    if population.noise_model is None:
        raise CatalogError(
            "A resolved population is simulated through a noise model. Name a `noise_model` in the config."
        )
    rng, least_flux = np.random.default_rng(seed), _least_fluxes(population, brighter_than or {})
    edges = population.density_edges
    bins, counts = np.unique(np.arange(n_stars) % (len(edges) + 1), return_counts=True)
    parts = [
        _observe(population, int(index), count, least_flux, rng) for index, count in zip(bins, counts, strict=True)
    ]
    models, flux = (np.concatenate(arrays) for arrays in zip(*parts, strict=True))

    ids = np.arange(n_stars)
    ra, dec = (centre + SIDE_DEG * rng.uniform(-0.5, 0.5, n_stars) for centre in CENTRE_DEG)
    stars = {"source_id": ids, "ra": ra, "dec": dec}
    stars |= {f"{band}_flux": column for band, column in zip(population.bands, flux.T, strict=True)}
    if edges:
        stars["source_density"] = np.repeat(np.append(edges[0] / 2, edges)[bins], counts)
    labels = population.grid.labels(population.grid.places()[models])
    ingest(store, pa.table(stars), release, truth=pa.table({"source_id": ids, "model_id": models, **labels}))
    return open_release(store, release)
