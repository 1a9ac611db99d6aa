"""One round of calibration: the stars are fitted with trial offsets, and each band is scored."""

from copy import copy
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from catalogdb.analysis.ensemble import Ensemble, draws_of, is_ok
from catalogdb.analysis.offsets.sample import (
    DETECTION_SNR,
    FEWEST_STARS,
    CalibrationOptions,
    grey_error_mag,
    select_calibrators,
    spectra_of,
)
from catalogdb.errors import CatalogError, suggest
from catalogdb.fitter.derived import shifts
from catalogdb.fitter.reddening import PART_COEFFICIENTS
from catalogdb.fitter.science.offsets import LABELS, Brightening, Calibrators, Draws, Scores, measure_scores
from catalogdb.fitter.science.offsets_chosen import Spectra
from catalogdb.fitting.memory import fit_in_memory

LEAST_AV = -1.5  # against a wall at 0, stars with little dust would all seem too blue
_STARS_AT_ONCE = 500


@dataclass(frozen=True)
class Round:
    """The stars that are well fitted with `offset_mag`."""

    offset_mag: np.ndarray
    stars: Calibrators
    spectra: Spectra
    weights: np.ndarray
    scores: Scores
    stars_per_band: np.ndarray
    free: np.ndarray
    anchored: np.ndarray  # a band with too few stars is neither


class Calibrator:
    """The stars with the best parallaxes. Offsets here are magnitudes, on top of the config's own factors."""

    def __init__(self, ensemble: Ensemble, options: CalibrationOptions) -> None:
        if not ensemble.settings.use_parallax or "parallax" not in ensemble.release.columns:
            raise CatalogError("Calibration needs parallaxes, in the release and with use_parallax = true.")
        av_range = (LEAST_AV, ensemble.settings.av_range[1])
        self.ensemble = ensemble.with_settings(av_range=av_range, use_av=True, use_xp=False)
        self.engine = self.ensemble.engine
        for band in options.anchors:
            if band not in self.engine.bands:
                raise CatalogError(f"The anchor {band!r} is not a fitted band. {suggest(band, self.engine.bands)}")
        self.anchored = np.isin(self.engine.bands, options.anchors)
        self.coefficients = self.engine.grid.coefficients(self.engine.bands)
        self._slopes = self.engine.grid.slopes(self.engine.bands) if self.engine.grid.has_cells else None
        self.stars, self.weights, self.measured = select_calibrators(ensemble, self.engine, options)
        self.spectra = spectra_of(self.stars, self.engine)
        self.n_rounds = 0

    def factors(self, offset_mag: np.ndarray) -> np.ndarray:
        return self.engine.offsets * 10 ** (0.4 * offset_mag)

    def fit(self, offset_mag: np.ndarray) -> Round:
        self.n_rounds += 1
        engine = copy(self.engine)  # scaling the stars' fluxes instead would pass for blending in Gaia's bands
        engine.offsets = self.factors(offset_mag)
        results = fit_in_memory(engine, self.stars, self.ensemble.threads)
        used = is_ok(results)
        stars = Calibrators(*(values[used] for values in self.measured))
        stars_per_band = np.sum(stars.flux * np.sqrt(stars.flux_precision) > DETECTION_SNR, axis=0)
        has_stars = stars_per_band >= FEWEST_STARS
        if not (free := has_stars & ~self.anchored).any():
            raise CatalogError(
                f"No band can be calibrated: {used.sum()} of the {len(used)} stars with good parallaxes and photometry "
                f"are well fitted, and a band needs {FEWEST_STARS} of them and no anchor."
            )
        change = 10 ** (0.4 * offset_mag)  # a band with too few stars is left out, lest it serve as an anchor
        stars = stars._replace(flux=stars.flux * change, flux_precision=has_stars * stars.flux_precision / change**2)
        results = results.filter(used)
        pieces = (slice(start, start + _STARS_AT_ONCE) for start in range(0, len(results), _STARS_AT_ONCE))
        scored = [self._score(Calibrators(*(values[rows] for values in stars)), results[rows]) for rows in pieces]
        scores = Scores(*map(np.concatenate, zip(*scored, strict=True)))
        spectra = Spectra(*(values[used] for values in self.spectra))
        anchored = has_stars & self.anchored
        return Round(offset_mag, stars, spectra, self.weights[used], scores, stars_per_band, free, anchored)

    def _score(self, stars: Calibrators, results: pa.Table) -> Scores:
        """Each draw counts as a model of its own, since it may lie between the grid's."""
        draws = Draws(*(draws_of(results, name) for name in Draws._fields))
        drawn = {
            name: draws_of(results, name).ravel()
            for name in ("model_id", "place")
            if f"draw_{name}" in results.column_names
        }
        coefficients, own = self.coefficients[drawn["model_id"]], self.engine.grid.properties(drawn)
        if self._slopes is not None and "place" in drawn:
            coefficients[..., ::PART_COEFFICIENTS] += shifts(self._slopes[drawn["model_id"]], drawn["place"])[..., None]
        labels = np.column_stack([own.get(name, np.zeros(len(coefficients))) for name in LABELS]).astype(np.float32)
        draws = draws._replace(model_id=np.arange(len(coefficients), dtype=np.int32).reshape(draws.av.shape))
        spread_mag = grey_error_mag(self.engine)
        brightening = Brightening(spread_mag, 2.5 * draws_of(results, "dlogl")) if spread_mag else None
        return measure_scores(stars, draws, coefficients, labels, brightening)
