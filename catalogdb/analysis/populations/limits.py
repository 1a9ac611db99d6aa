"""The window of a population fit, and where it lies by default."""

import warnings
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from catalogdb.analysis.populations.priors import distance_of, modulus_of
from catalogdb.errors import CatalogError, CatalogWarning
from catalogdb.fitter.population.window import Window
from catalogdb.fitter.resolved.noise import BandCurve, NoiseCurves
from catalogdb.models.population import SurveyModel
from catalogdb.settings.population import PopulationSettings

# Nearer the limit, which stars are found depends on their noise, and artificial stars seldom get every cut that the
# catalog got. Without them, the window must end where any catalog is complete.
_LEAST_SIGNAL_WITH_TESTS, _LEAST_SIGNAL_WITHOUT = 8, 10
_LEAST_COMPLETENESS = 0.6  # of the band's highest
_FAINTEST_SHARE = 0.03  # of the stars are left out in each band, in case the catalog was cut there
_NEARLY_ALL = 0.95
_N_SELECTING = 2
_GRID_MARGIN_MAG = 0.5  # a star this far below a limit of 8σ needs 3σ of noise to rise into the window


def _trusted_flux(curve: BandCurve, least_signal: float) -> float:
    """The least flux from which a band is precise and complete enough. Crowding may keep it from that signal."""
    flux = np.geomspace(curve.flux[0] / 3, curve.flux[-1], 400)
    signal = flux / curve.bias_and_scatter(flux)[1]
    is_complete = curve.completeness_at(flux) >= _LEAST_COMPLETENESS * curve.completeness.max()
    return flux[np.argmax(is_complete & (signal >= min(least_signal, signal.max() / 2)))]


def _default_faint_limits(flux: np.ndarray, noises: Sequence[NoiseCurves], has_tests: bool) -> dict[int, float]:
    """Magnitudes by band. The two bands that measure most stars well select them. The others guard against cuts."""
    signal = _LEAST_SIGNAL_WITH_TESTS if has_tests else _LEAST_SIGNAL_WITHOUT
    trusted = np.median([[_trusted_flux(curve, signal) for curve in noise.curves] for noise in noises], axis=0)
    selecting = np.argsort(-np.sum(flux > trusted, axis=0), kind="stable")[:_N_SELECTING]
    limits = {}
    for band, column in enumerate(flux[np.isfinite(flux[:, selecting]).all(axis=1)].T):
        measured = column[np.isfinite(column)]
        edge = np.quantile(measured, _FAINTEST_SHARE) if len(measured) > _NEARLY_ALL * len(column) else 0
        if band in selecting:
            limits[band] = max(edge, trusted[band])
        elif edge > trusted[band] / 4:
            limits[band] = edge
    return {band: float(np.floor(-250 * np.log10(least)) / 100) for band, least in limits.items()}


def _limit_for_grid(
    model: SurveyModel, faintest: Mapping[str, float], given: Collection[str], flux: np.ndarray, nearest_modulus: float
) -> dict[str, float]:
    """A further limit, if the window would hold stars that the grid's recipe left out. Dust would stand in for them.

    The grid has every star that passes any one of its own limits, so one band is enough.
    """
    nearer_by = modulus_of(model.grid.dust["distance"].min()) - nearest_modulus
    deepest = {
        band: round(float(mag - nearer_by - _GRID_MARGIN_MAG), 2)
        for band, mag in model.grid.faintest_mag.items()
        if band in model.bands
    }
    if not deepest or any(faintest.get(band, np.inf) <= mag for band, mag in deepest.items()):
        return {}

    def n_kept(band: str) -> int:
        return int(np.sum(flux[:, model.bands.index(band)] > 10 ** (-0.4 * deepest[band])))

    band = max(deepest, key=lambda band: (band not in given, n_kept(band)))
    reach = (
        f"At {distance_of(nearest_modulus):.4g} kpc, the grid {model.grid.asset.name!r} has the stars for a window "
        f"only to {band} = {deepest[band]:.2f}"
    )
    if band in given:
        raise CatalogError(
            f"{reach}, and `faintest_mag` under [population] is {faintest[band]:g}. Set that brighter, or build the "
            "grid with a fainter `faintest_mag`."
        )
    remedy = "To use the fainter stars, build the grid with a fainter `faintest_mag`."
    warnings.warn(f"{reach}, so the window ends there. {remedy}", CatalogWarning, stacklevel=1)
    return {band: deepest[band]}


def with_window(
    options: PopulationSettings,
    model: SurveyModel,
    flux: np.ndarray,
    noises: Sequence[NoiseCurves],
    nearest_modulus: float,
) -> PopulationSettings:
    """With the defaults for both ends filled in. A limit that is given replaces only its own band's."""
    defaults = _default_faint_limits(flux, noises, has_tests=model.noise_model is not None)
    saturation = {band: mag for band, mag in model.settings.saturation_mag.items() if band in model.bands}
    faintest = {model.bands[band]: mag for band, mag in defaults.items()} | options.faintest_mag
    faintest |= _limit_for_grid(model, faintest, options.faintest_mag, flux, nearest_modulus)
    return options.model_copy(update={"faintest_mag": faintest, "brightest_mag": saturation | options.brightest_mag})


def window_of(bands: Sequence[str], faintest_mag: Mapping[str, float], brightest_mag: Mapping[str, float]) -> Window:
    if unknown := sorted({*faintest_mag, *brightest_mag} - {*bands}):
        raise CatalogError(
            f"The window has a limit in {', '.join(unknown)}, but the fit's bands are {', '.join(bands)}. "
            "Correct `faintest_mag` or `brightest_mag` under [population]."
        )
    low = [10 ** (-0.4 * faintest_mag[band]) if band in faintest_mag else -np.inf for band in bands]
    return Window(np.array(low), 10 ** (-0.4 * np.array([brightest_mag.get(band, -np.inf) for band in bands])))
