"""What a config says of a survey of resolved stars: its grid, noise and priors, in one catalog's bands."""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from catalogdb.base.arrow import float_column, float_columns
from catalogdb.errors import CatalogError
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.resolved import priors
from catalogdb.fitter.resolved.fit import Fitter
from catalogdb.fitter.resolved.noise import CatalogErrors, Noise, NoisePerModel
from catalogdb.fitter.resolved.search import TOLERANCE
from catalogdb.fitter.resolved.tree import Tree, Weights, sum_weights
from catalogdb.models.noise.model import NoiseModel
from catalogdb.models.offsets import check_factor, read_offsets
from catalogdb.models.population_prior import USUAL, PopulationPrior
from catalogdb.models.resolved.cells import axes
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.models.resolved.tree_files import map_pieces, write_tree
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.storage.assets import open_asset
from catalogdb.storage.cache import cached_arrays, cached_files
from catalogdb.storage.store import Store
from catalogdb.wording import call

_REGIONS_KEPT = 16  # at 4 bytes a model each. Stars come in their order on the sky, so few are needed at once
_TRIMMING = {"saturation_mag", "min_complete_bands"}
_PRIORS = {name for name in ResolvedSettings.model_fields if name.startswith(("imf_", "sfh_")) or "_prior" in name}


@dataclass(frozen=True)
class Searchable:
    """The models that trimming has left under one part of the noise model, ready to be fitted."""

    fitter: Fitter
    model_id: np.ndarray  # by slot


class SurveyModel:
    def __init__(
        self, store: Store, settings: ResolvedSettings, bands: Sequence[str] | None = None, version: int = 0
    ) -> None:
        """Refuse what cannot work. `bands` are the catalog's; by default, all of the grid's.

        `version` is that of the algorithm which will search the trees, so that those of another are never used.
        """
        self._version = version
        if settings.grid is None:
            raise CatalogError("The settings must name a `grid` for resolved populations.")
        self.settings, self.grid = settings, ResolvedGrid.open(store, settings.grid)
        offered = self.grid.bands if bands is None else bands
        if unknown := [band for band in settings.ignore_bands if band not in {*offered, *self.grid.bands}]:
            raise CatalogError(f"ignore_bands has {', '.join(unknown)}, but the bands are {', '.join(offered)}.")
        wanted = [band for band in offered if band not in settings.ignore_bands]
        self.grid.require(wanted, "Use another grid, or leave those bands out with the `ignore_bands` setting.")
        self.grid.require(list(settings.saturation_mag), "Correct the `saturation_mag` setting.")
        self.bands = [band for band in self.grid.bands if band in wanted]
        self.min_bands = min(settings.min_bands, len(self.bands))
        if not self.bands:
            raise CatalogError("The `ignore_bands` setting leaves no band to fit.")

        self.grid.require(list(settings.band_offsets), "Correct the `band_offsets` setting.")
        factors = read_offsets(store, settings.offsets) if settings.offsets else {}
        factors |= {band: check_factor(f, f"band_offsets.{band}") for band, f in settings.band_offsets.items()}
        self.offsets = np.array([factors.get(band, 1.0) for band in self.bands])  # multiply the catalog's fluxes

        self.noise_model = None if settings.noise_model is None else NoiseModel.open(store, settings.noise_model)
        if self.noise_model:
            self.noise_model.check_suits(self.grid, self.bands)
        self.density_edges = self.noise_model.density_edges if self.noise_model else []
        self.imf = InitialMassFunction(high_slope=settings.imf_slope)
        self._star_factor, self.dust_factor = self._prior_factors()
        self._fitted_prior = None
        if settings.population_prior is not None:
            fit = open_asset(store, "populations", settings.population_prior)
            self._fitted_prior = PopulationPrior(fit, self.grid, settings.population_prior_label)
        self._in_region = lru_cache(_REGIONS_KEPT)(self._reweighted)
        self._searchable: dict[int, Searchable] = {}
        self._noise: dict[int, Noise] = {}
        self._lock = threading.RLock()

    def noise(self, density_bin: int) -> Noise:
        """The noise in one bin of source density. It is cached, unless it has a row for every model."""
        if self.noise_model is None:
            return CatalogErrors()
        with self._lock:
            noise = self._noise.get(density_bin) or self.noise_model.part(density_bin, self.bands, self.min_bands)
            if not isinstance(noise, NoisePerModel):
                self._noise[density_bin] = noise
            return noise

    def fluxes(self, stars: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """The stars' fluxes and errors, as (star, band), with the offsets."""
        flux, error = (float_columns(stars, [f"{band}_{end}" for band in self.bands]) for end in ("flux", "flux_err"))
        return flux * self.offsets, error * self.offsets

    def density_bins(self, stars: pa.Table) -> np.ndarray:
        """The part of the noise model for each star. An unknown source density sorts last, into the most crowded."""
        if not self.density_edges:
            return np.zeros(len(stars), int)
        if "source_density" not in stars.column_names:
            raise CatalogError(
                f"The noise model {self.settings.noise_model!r} has bins of source density, "
                f"so the stars need a `source_density` column. Add one with {call('noise.density')}."
            )
        return np.digitize(float_column(stars, "source_density"), self.density_edges)

    def regions(self, stars: pa.Table) -> np.ndarray:
        """The part of the prior for each star."""
        if self._fitted_prior is None:
            return np.full(len(stars), USUAL)
        return self._fitted_prior.regions(float_column(stars, "ra"), float_column(stars, "dec"))

    def prior(self, weight: np.ndarray, places: np.ndarray, region: int = USUAL) -> np.ndarray:
        """Some models' probabilities under the settings' priors, from their weights in the grid."""
        prior = _normalized(self._star_factor, self.dust_factor, places, weight)
        if self._fitted_prior is None:
            return prior
        fitted = self._fitted_prior.of(region)
        prior *= fitted.outside
        prior += (1 - fitted.outside) * _normalized(fitted.by_star, fitted.by_screen, places, weight > 0)
        return prior

    def trim(self, flux: np.ndarray, weight: np.ndarray, noise: Noise) -> tuple[np.ndarray, dict[str, int]]:
        """The models that a survey could see, and how many were left out for each reason."""
        limits = self.settings.saturation_mag
        saturated = (self.grid.fluxes(list(limits)) > 10 ** (-0.4 * np.array(list(limits.values())))).any(axis=1)

        def first_reason(models: np.ndarray) -> np.ndarray:
            n_complete = np.sum(noise.completeness(models, flux[models]) > 0, axis=1)
            too_faint = n_complete < self.settings.min_complete_bands
            conditions = [weight[models] <= 0, saturated[models], too_faint, ~noise.covers(models)]
            return np.select(conditions, [1, 2, 3, 4]).astype(np.int8)

        reasons = np.concatenate(list(map_pieces(first_reason, np.arange(len(flux), dtype=np.int32))))
        names = ("kept", "without weight", "saturated", "of zero completeness", "beyond the noise model")
        counts = {name: int(np.count_nonzero(reasons == index)) for index, name in enumerate(names)}
        if not counts["kept"]:
            found = ", ".join(f"{count:,} {name}" for name, count in counts.items() if count)
            raise CatalogError(
                f"Trimming leaves no model ({found}). Check the grid's distance and the trimming settings."
            )
        return np.flatnonzero(reasons == 0).astype(np.int32), counts

    def searchable(self, density_bin: int, region: int = USUAL) -> Searchable:
        """The first call for a grid, noise model and trimming builds their tree. Later ones map it from the cache."""
        with self._lock:
            if density_bin not in self._searchable:
                self._searchable[density_bin] = self._load(density_bin)
            return self._searchable[density_bin] if region == USUAL else self._in_region(density_bin, region)

    def _prior_factors(self) -> tuple[np.ndarray, np.ndarray]:
        settings, stars, dust = self.settings, self.grid.stars, self.grid.dust
        by_star = self.imf.density(stars["mini"]) / InitialMassFunction().density(stars["mini"])
        by_dust = np.ones(len(dust["av"]))
        if settings.sfh_rates:
            by_star *= priors.star_formation_factor(stars["loga"], settings.sfh_loga_edges, settings.sfh_rates)
        if settings.metallicity_prior != "flat_z":
            by_star *= priors.flat_weight(stars["feh"]) / priors.flat_weight(stars["z"])
        if settings.feh_prior_mean is not None and settings.feh_prior_sigma:
            by_star *= priors.normal_factor(stars["feh"], settings.feh_prior_mean, settings.feh_prior_sigma)
        if settings.av_prior_median:
            by_dust *= priors.log_normal_factor(dust["av"], settings.av_prior_median, settings.av_prior_sigma)
        if settings.distance_prior_kpc and settings.distance_prior_sigma_kpc:
            by_dust *= priors.normal_factor(
                dust["distance"], settings.distance_prior_kpc, settings.distance_prior_sigma_kpc
            )
        return by_star, by_dust

    def _tree_key(self, density_bin: int) -> list[Any]:
        noise_hash = self.noise_model.asset.content_hash if self.noise_model else None
        return [self._version, self.bands, noise_hash, density_bin, self.settings.model_dump(include=_TRIMMING)]

    def _tree_arrays(self, density_bin: int) -> Mapping[str, np.ndarray]:
        def write(folder: Path) -> None:
            flux, weight, noise = self.grid.fluxes(self.bands), self.grid.weights(), self.noise(density_bin)
            slots = write_tree(folder, self.trim(flux, weight, noise)[0], flux, weight, noise)
            np.save(folder / "places.npy", self.grid.places()[slots])

        return cached_files(self.grid.asset, self._tree_key(density_bin), write)

    def _weights(self, arrays: Mapping[str, np.ndarray], region: int) -> Weights:
        prior = self.prior(arrays["weight"], arrays["places"], region)
        with np.errstate(divide="ignore"):
            return sum_weights(np.log(prior, out=prior).astype(np.float32) + arrays["log_height"])

    def _load(self, density_bin: int) -> Searchable:
        arrays, of_priors = self._tree_arrays(density_bin), self.settings.model_dump(include=_PRIORS)
        of_priors["population_prior"] = self._fitted_prior and self._fitted_prior.asset.content_hash
        key = [*self._tree_key(density_bin), of_priors]
        weights = Weights(**cached_arrays(self.grid.asset, key, lambda: self._weights(arrays, USUAL)._asdict()))
        stars, dust = axes(self.grid)
        tree = Tree(*(arrays[name] for name in Tree._fields))
        tolerance = 0.0 if self.settings.exhaustive else TOLERANCE
        fitter = Fitter(tree, weights, stars, dust, tolerance, self.settings.percentile_error)
        return Searchable(fitter, arrays["model_id"])

    def _reweighted(self, density_bin: int, region: int) -> Searchable:
        """Not kept on disk, since a field may have thousands of regions."""
        usual, weights = self._searchable[density_bin], self._weights(self._tree_arrays(density_bin), region)
        return replace(usual, fitter=replace(usual.fitter, weights=weights))


def _normalized(by_star: np.ndarray, by_screen: np.ndarray, places: np.ndarray, weight: np.ndarray) -> np.ndarray:
    prior = by_star[places[:, 0]]
    prior *= by_screen[places[:, 1]]
    prior *= weight
    if not (total := prior.sum()) > 0:
        raise CatalogError("The priors give no weight to any model. Check them against the grid's ranges.")
    return np.divide(prior, total, out=prior)
