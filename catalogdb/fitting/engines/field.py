"""The field-star engine: from a table of stars to the arrays of `fitter.field`, and back."""

from collections.abc import Sequence
from typing import ClassVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogdb.base.arrow import float_column, float_columns
from catalogdb.base.bands import known_bands
from catalogdb.base.sky import unit_vectors
from catalogdb.base.xp import SAME_PHOTONS, XP_FLUX
from catalogdb.errors import CatalogError, suggest
from catalogdb.fitter.constants import DEPARTURES, DERIVED, FIELD_QUANTITIES, LN_FLUX_PER_MAG, STATISTICS
from catalogdb.fitter.field.fit import fit_stars
from catalogdb.fitter.field.precompile import finish_compiling
from catalogdb.fitter.field.problem import (
    DETECTION_SIGMA,
    LEAST_CONSTRAINTS,
    MEASURED,
    Dust,
    Effort,
    Results,
    Spectra,
    Stars,
)
from catalogdb.fitter.measurements import MEASUREMENTS
from catalogdb.fitting.engines import gaia_systematics
from catalogdb.fitting.engines.base import Posteriors, result_table
from catalogdb.fitting.engines.checks import Catalog
from catalogdb.fitting.engines.field_models import ModelTables
from catalogdb.fitting.engines.field_priors import model_prior, star_priors
from catalogdb.models.dust.reddening import total_av
from catalogdb.models.dust.tiles import DustMap
from catalogdb.models.field.grid import MODELS, FieldGrid
from catalogdb.models.offsets import read_offsets
from catalogdb.settings.field import FieldSettings
from catalogdb.storage.floors import BLENDED_BANDS, error_floors_mag
from catalogdb.storage.store import Store

_POINT = ("model_id", "distance", "av", "rv", "place")
# 2MASS saturates from about magnitude 5, where its errors reach 0.35 mag. No survey's noise is that bright.
_SATURATED_FLUX, _SATURATED_SIGMA = 10 ** (-0.4 * 5), 2.0


def _detects(flux: np.ndarray, error: np.ndarray) -> np.ndarray:
    return flux >= np.where(flux > _SATURATED_FLUX, _SATURATED_SIGMA, DETECTION_SIGMA) * error


class FieldEngine:
    ALGORITHM_VERSION: ClassVar[int] = 3

    def __init__(self, store: Store, settings: FieldSettings, bands: Sequence[str]) -> None:
        assert settings.grid is not None
        self.settings, self.grid = settings, FieldGrid.open(store, settings.grid)
        if not settings.age_weight and "eep" not in self.grid.axes:
            raise CatalogError(f"The grid {settings.grid!r} does not step through EEP, so leave age_weight on.")
        self.bands = fitted_bands(settings, self.grid, bands)
        self.offsets, self.floors_mag = calibration(store, settings, self.grid, self.bands)
        self._dust_map = DustMap.open(store, settings.dust_map) if settings.dust_map else None
        self._total_av = total_av(store, settings.reddening_map)
        self._labels = pq.read_schema(self.grid.asset.folder / MODELS).names
        self._tables = ModelTables(self.grid, settings.interpolate, self.ALGORITHM_VERSION)
        self._models = self._tables.models(self.bands, model_prior(settings))
        self._priors = star_priors(settings, self.grid)
        n_draws = 0 if settings.summaries_only else settings.n_draws
        self._effort = Effort(
            settings.min_ess, settings.max_points, settings.precise_factor, n_draws, settings.exhaustive
        )
        finish_compiling()

    @staticmethod
    def check(catalog: Catalog, settings: FieldSettings) -> None:
        catalog.require_positions()
        if bare := catalog.bands_without_errors(settings.ignore_bands):
            raise CatalogError(
                f"{catalog.title} has no errors in {', '.join(bare)}, and field stars need them. Add the "
                "errors, list those bands in `ignore_bands`, or name a resolved grid and noise model in the config."
            )
        if settings.use_proper_motions and not all(map(catalog.has_values, ("pmra_error", "pmdec_error"))):
            raise CatalogError(
                f"{catalog.title} has no pmra and pmdec with errors. Add them, or unset use_proper_motions."
            )

    def fit(self, stars: pa.Table, seeds: np.ndarray) -> pa.Table:
        l, b = float_column(stars, "l"), float_column(stars, "b")
        blending = self._blending(stars)
        spectra = self._spectra(stars, blending)
        flux, error = self._fluxes(stars, blending[:, None])
        flux[(spectra.row >= 0)[:, None] & np.isin(self.bands, SAME_PHOTONS)] = np.nan
        arrays = Stars(
            np.array(seeds, np.uint64),
            np.column_stack(unit_vectors(l, b)),
            self._total_av(l, b),
            flux,
            error,
            *self._measurements(stars, blending),
            self._proper_motions(stars),
            spectra,
        )
        dust = self._dust(stars)
        models = self._models
        if arrays.has_predicted():
            models = models._replace(predictions=self._tables.predictions)
        results = fit_stars(arrays, models, self._priors, dust, self._effort)

        n_bands, n_constraints = arrays.n_bands(), arrays.n_constraints(self._priors)
        is_detected = _detects(arrays.flux, arrays.flux_error).any(axis=1) | (spectra.row >= 0)
        dimension_term = (n_bands - 3) / 2 * np.log(np.maximum(n_bands, 1)) if self.settings.dim_prior else 0
        summaries = self._summaries(results)
        best, draws = self._points(results)
        p_white_dwarf = np.where("family" in self._labels, results.p_white_dwarf, np.float32(np.nan))
        posteriors = Posteriors(
            n_bands=n_bands,
            is_constrained=n_constraints >= LEAST_CONSTRAINTS,
            is_detected=is_detected,
            chi2_min=results.chi2_min,
            degrees_of_freedom=n_constraints - 3 * is_detected,  # distance and dust can absorb none of pure noise
            log_evidence=results.log_evidence + dimension_term,
            ess=results.ess,
            summaries=summaries,
            draws=draws,
            extras={f"best_{name}": values for name, values in best.items()}
            | {"gaia_blending": blending.astype(np.float32), "p_white_dwarf": p_white_dwarf},
            texts={"dust_prior": self._dust_priors(dust, summaries["distance"][:, STATISTICS.index("p50")])},
        )
        return result_table(posteriors, self.settings)

    def _summaries(self, results: Results) -> dict[str, np.ndarray]:
        """NaN for whatever needs a label that the grid lacks."""
        known = {*_POINT, *self._labels}
        known |= {name for name, law in DERIVED.items() if known.issuperset(law.exponents)}
        results.statistics[:, [name not in known for name in FIELD_QUANTITIES]] = np.nan
        return {name: results.statistics[:, index] for index, name in enumerate(FIELD_QUANTITIES)}

    def _points(self, results: Results) -> tuple[dict[str, np.ndarray], dict[str, np.ndarray]]:
        """The best point and the draws. They have places only in cells, and departures only with model errors."""
        best = dict(zip((*_POINT, "dlogl"), results.best.T, strict=True))
        best |= {name: best[name].astype(np.int32) for name in ("model_id", "place")}
        model_id, place = results.drawn_models
        draws = dict(
            zip((*_POINT, *DEPARTURES), (model_id, *results.draws[:3], place, *results.draws[3:]), strict=True)
        )
        unused = [] if len(self._models.geometry.slopes) else ["place"]
        for name in unused + ([] if any(self._priors.model_errors) else list(DEPARTURES)):
            best.pop(name, None)
            del draws[name]
        return best, draws

    def _dust_priors(self, dust: Dust, distance_kpc: np.ndarray) -> np.ndarray:
        """The prior on A_V that holds at each star's distance."""
        names = np.full(len(distance_kpc), "milky_way" if self._priors.has_galactic_dust else "uniform")
        covered = np.flatnonzero(dust.row >= 0)
        nearest, farthest = 10 ** (dust.reliable_moduli[dust.row[covered]].T / 5)
        names[covered[(nearest <= distance_kpc[covered]) & (distance_kpc[covered] <= farthest)]] = "map"
        return names

    def fluxes(self, stars: pa.Table) -> tuple[np.ndarray, np.ndarray]:
        """Fluxes and errors (star, band) as they are fitted, with offsets and floors; NaN where either is unknown."""
        return self._fluxes(stars, self._blending(stars)[:, None])

    def _fluxes(self, stars: pa.Table, blending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        flux = float_columns(stars, [f"{band}_flux" for band in self.bands]) * self.offsets
        error = float_columns(stars, [f"{band}_flux_err" for band in self.bands]) * self.offsets
        flux[np.isnan(error)] = np.nan
        share, doubt = np.array([BLENDED_BANDS.get(band, (0, 0)) for band in self.bands]).T
        flux *= 1 - blending * share
        return flux, np.hypot(error, np.hypot(LN_FLUX_PER_MAG * self.floors_mag, blending * doubt) * flux)

    def _spectra(self, stars: pa.Table, blending: np.ndarray) -> Spectra:
        if not self.settings.use_xp or XP_FLUX not in stars.column_names or stars[XP_FLUX].null_count == len(stars):
            return Spectra.none(len(stars))
        from catalogdb.fitting.engines.xp import observed_spectra

        return observed_spectra(stars, blending, *self._tables.spectra)

    def _blending(self, stars: pa.Table) -> np.ndarray:
        return gaia_systematics.blending(stars) if self.settings.gaia_systematics else np.zeros(len(stars))

    def _measurements(self, stars: pa.Table, blending: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Values and errors (star, MEASURED) as they are fitted. A value that is not used is NaN."""
        values, errors = (float_columns(stars, [name + end for name in MEASURED]) for end in ("", "_error"))
        kinds = [MEASUREMENTS[name] for name in MEASURED]
        values[~((errors > 0) & [getattr(self.settings, kind.switch) for kind in kinds])] = np.nan
        errors = np.hypot(errors, values * [kind.law_error for kind in kinds])
        if self.settings.gaia_systematics:
            gaia = gaia_systematics.has_gaia(stars), MEASURED.index("parallax")
            errors[gaia] = gaia_systematics.parallax_errors(errors[gaia], blending[gaia[0]])
        for name, kind, is_absent in zip(MEASURED, kinds, np.isnan(values).all(axis=0), strict=True):
            if kind.law and not is_absent and (lacking := kind.law.exponents.keys() - self._labels):
                raise CatalogError(
                    f"The release measures {name}, but the grid {self.settings.grid!r} has no {min(lacking)}. "
                    f"Use another grid, or set {kind.switch} = false."
                )
        return values, errors

    def _proper_motions(self, stars: pa.Table) -> np.ndarray:
        motions = float_columns(stars, ["pmra", "pmdec", "pmra_error", "pmdec_error", "pmra_pmdec_corr"])
        motions[:, -1] = np.nan_to_num(motions[:, -1])
        return motions if self.settings.use_proper_motions else np.full_like(motions, np.nan)

    def _dust(self, stars: pa.Table) -> Dust:
        if self._dust_map is None or not len(stars):
            return Dust.unmapped(len(stars))
        pixels = stars["_galactic_29"].to_numpy()
        row, av_mean, av_std, reliable = self._dust_map.sightlines(pixels)
        moduli = (self._dust_map.distance_moduli - 10).astype(np.float32)  # ours are 0 at 1 kpc
        shape = self._dust_map.linear_in_distance, self._dust_map.outlier_share
        return Dust(row, moduli, av_mean, av_std, reliable - 10, *shape)


def fitted_bands(settings: FieldSettings, grid: FieldGrid, release_bands: Sequence[str]) -> list[str]:
    """The release's bands less the ignored ones, in one order whatever the release's."""
    floors = settings.error_floor_mag if isinstance(settings.error_floor_mag, dict) else {}
    known = {*release_bands, *grid.bands, *known_bands()}
    for band in (*settings.ignore_bands, *floors):
        if band not in known:
            raise CatalogError(f"The settings name the unknown band {band!r}. {suggest(band, known)}")
    bands = sorted(set(release_bands) - set(settings.ignore_bands))
    if not bands:
        raise CatalogError("No band is left to fit. Ingest photometry, or shorten `ignore_bands`.")
    return bands


def calibration(
    store: Store, settings: FieldSettings, grid: FieldGrid, bands: Sequence[str]
) -> tuple[np.ndarray, np.ndarray]:
    """Each band's offset, a factor on the observed flux, and its error floor in mag."""
    offsets = grid.default_offsets if settings.grid_offsets else {}
    if settings.offsets:
        offsets = read_offsets(store, settings.offsets)
    floors = error_floors_mag(grid.asset, settings.error_floor_mag, bands)
    return np.array([offsets.get(band, 1.0) for band in bands]), np.array([floors[band] for band in bands])
