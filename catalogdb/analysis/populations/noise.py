"""Noise as a function of flux, which is how a population fit needs it, since its models lie between the grid's."""

import numpy as np

from catalogdb.errors import CatalogError
from catalogdb.fitter.resolved.noise import BandCurve, NoiseCurves
from catalogdb.models.population import SurveyModel

_N_BINS, _MOST_MODELS = 40, 200_000


def _curve(flux: np.ndarray, *columns: np.ndarray) -> BandCurve:
    """The medians of the bias, scatter and completeness, in bins of flux."""
    usable = np.flatnonzero((flux > 0) & (columns[1] > 0))
    if not len(usable):  # nothing is known of this band, so nothing has been measured in it
        return BandCurve(np.ones(1), np.zeros(1), np.ones(1), np.zeros(1), np.ones(1))
    log_flux = np.log(flux[usable])
    faintest = np.quantile(log_flux, 0.02)
    place = np.digitize(log_flux, np.linspace(faintest, log_flux.max(), _N_BINS)[1:-1])
    bins = [usable[place == index] for index in np.unique(place)]
    nodes, bias, scatter, completeness = (
        np.array([np.median(column[rows]) for rows in bins], float) for column in (flux, *columns)
    )
    return BandCurve(nodes, bias, scatter, completeness, np.array([len(rows) for rows in bins]))


def _from_curves(curves: list[BandCurve], n_needed: int) -> NoiseCurves:
    return NoiseCurves(curves, None, np.zeros((len(curves), len(curves))), n_needed)


def _of_catalog(flux: np.ndarray, error: np.ndarray) -> NoiseCurves:
    """The stars' typical errors. Without artificial stars, the catalog is taken to be complete within the window."""
    curves = [_curve(f, np.zeros(len(f)), e, np.ones(len(f))) for f, e in zip(flux.T, error.T, strict=True)]
    return _from_curves(curves, 1)


def _of_model(model: SurveyModel, density_bin: int) -> NoiseCurves:
    """An imported noise model, with its row for each of the grid's models, is reduced to a curve for each band."""
    noise = model.noise(density_bin)
    if isinstance(noise, NoiseCurves):
        return noise
    rows = np.arange(0, model.grid.n_models, model.grid.n_models // _MOST_MODELS + 1)
    flux = model.grid.fluxes(model.bands)[rows]
    gaussians, completeness = noise.gaussians(rows, flux), noise.completeness(rows, flux)
    columns = zip(flux.T, (gaussians.mean - flux).T, gaussians.sigma.T, completeness.T, strict=True)
    return _from_curves([_curve(*band) for band in columns], noise.n_needed)


def noises_of(model: SurveyModel, flux: np.ndarray, error: np.ndarray) -> list[NoiseCurves]:
    """One for each bin of source density."""
    if model.noise_model:
        return [_of_model(model, index) for index in range(len(model.density_edges) + 1)]
    if bare := np.array(model.bands)[(flux > 0).any(axis=0) & ~(error > 0).any(axis=0)].tolist():
        raise CatalogError(f"These stars have no errors in {', '.join(bare)}. Name a `noise_model` in the config.")
    return [_of_catalog(flux, error)]


def sky_sigma(noises: list[NoiseCurves]) -> np.ndarray:
    """The error of the faintest stars in each band, where they are least crowded."""
    return np.min([[curve.bias_and_scatter(np.zeros(1))[1][0] for curve in noise.curves] for noise in noises], axis=0)
