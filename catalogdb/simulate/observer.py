"""A survey of resolved stars at work: which stars it lists, and what it measures of them."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from catalogdb.errors import CatalogError
from catalogdb.fitter.resolved.tested_noise import NoiseWithTests
from catalogdb.models.population import SurveyModel
from catalogdb.simulate.survey import NoiseKind

CENTRE_DEG, SIDE_DEG = (11.25, 41.9), 0.05


class Mock(NamedTuple):
    """A catalog under the native column names, and each star's truth, as `ingest` takes them."""

    stars: pa.Table
    truth: pa.Table


class Observer:
    """Observes stars in one bin of source density. Its methods take models' numbers and fluxes (star, band)."""

    def __init__(
        self,
        survey: SurveyModel,
        density_bin: int = 0,
        kind: NoiseKind | None = None,
        brighter_than: Mapping[str, float] | None = None,
    ) -> None:
        limits = brighter_than or {}
        if survey.noise_model is None:
            raise CatalogError(
                "A resolved population is simulated through a noise model. Name a `noise_model` in the config."
            )
        if unknown := [band for band in limits if band not in survey.bands]:
            raise CatalogError(f"There is no band {unknown[0]} to limit. The bands are {', '.join(survey.bands)}.")
        self.survey, self.density_bin, self.kind, self.noise = survey, density_bin, kind, survey.noise(density_bin)
        self.limited = [survey.bands.index(band) for band in limits]
        self.least_flux = 10 ** (-0.4 * np.array(list(limits.values()))) * survey.offsets[self.limited]

    def chance(self, models: np.ndarray, flux: np.ndarray) -> np.ndarray:
        """Each model's probability of being recovered."""
        return self.noise.covers(models) * (1.0 if self.kind == "gaussian" else self.noise.recovered(models, flux))

    def measure(self, models: np.ndarray, flux: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The fluxes of recovered stars."""
        if isinstance(self.noise, NoiseWithTests) and (self.kind == "tests" or (not self.kind and self.noise.has_many)):
            return self.noise.as_tested(flux, rng)
        if self.kind == "gaussian":
            return self.noise.gaussians(models, flux).sample(rng)
        shares, components = zip(*self.noise.components(models, flux), strict=True)
        chosen = np.sum(rng.random(len(flux)) > np.cumsum(shares, axis=0)[:-1], axis=0)
        return np.array([component.sample(rng) for component in components])[chosen, np.arange(len(flux))]

    def within_limits(self, measured: np.ndarray) -> np.ndarray:
        return (measured[:, self.limited] > self.least_flux).all(axis=1)

    def listed(self, measured: np.ndarray, truth: Mapping[str, np.ndarray], rng: np.random.Generator) -> Mock:
        """The catalog is miscalibrated by just what the config's offsets mend."""
        survey, ids = self.survey, np.arange(len(measured))
        ra, dec = (centre + SIDE_DEG * rng.uniform(-0.5, 0.5, len(ids)) for centre in CENTRE_DEG)
        stars = {"source_id": ids, "ra": ra, "dec": dec}
        for band, flux in zip(survey.bands, (measured / survey.offsets).T, strict=True):
            stars[f"{band}_flux"] = pa.array(flux, from_pandas=True)
        if edges := survey.density_edges:
            stars["source_density"] = np.full(len(ids), [edges[0] / 2, *edges][self.density_bin], float)
        return Mock(pa.table(stars), pa.table({"source_id": ids, **truth}))
