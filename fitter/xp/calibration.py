"""What real stars teach about XP spectra: corrections to the models and the dust curve, and how stars scatter."""

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import NdBSpline
from scipy.sparse import csr_array

from catalogdb.fitter.physics.atmospheres import SOLAR_FLUX_AT_KPC, Atmospheres
from catalogdb.fitter.physics.extinction import DEFAULT_CURVE, milky_way_curve
from catalogdb.fitter.physics.interpolation import at_value
from catalogdb.fitter.physics.stars import Phase, Stars
from catalogdb.fitter.reddening import PIVOT_RV
from catalogdb.fitter.xp.bands import WAVELENGTH_NM, band_means, band_weights

# The corrections are quadratic splines, with these knots in 5040 K / Teff, log g and [Fe/H], and constant beyond them.
KNOTS = (np.linspace(0.2, 1.7, 21), np.linspace(-0.5, 5.5, 9), np.linspace(-2.5, 0.5, 7))
SPLINE_SHAPE = tuple(len(knots) + 1 for knots in KNOTS)
N_FREE = 3  # the directions that distance, A_V and R_V move a spectrum in
STUDENT_FREEDOM = 12.0  # a few stars scatter far more than the rest, as under Student's t

# Stars scatter about their models in a way that depends on their kind. Each star is a blend of neighbouring kinds.
_GIANT_TEFF_K, _DWARF_TEFF_K = (3600, 4000, 4500, 5100), (3400, 4200, 5200, 6300, 8000, 12_000)
_GIANT_LOGG, _POOR_FEH = (3.2, 3.9), (-1.4, -0.6)
_HOTTEST_K = (20_000, 25_000)
N_KINDS = len(_GIANT_TEFF_K) + len(_DWARF_TEFF_K) + 2


@dataclass(frozen=True)
class Calibration:
    """Everything is in magnitudes, and by band along its last axes."""

    corrections: np.ndarray  # (*SPLINE_SHAPE, band), added to the models
    ignorance: np.ndarray  # SPLINE_SHAPE: 0 among many calibrators, and 1 far from any
    components: np.ndarray  # (component, band): the `free_directions`, and then the shapes in which models differ
    projection: np.ndarray  # (component, band): from a spectrum to its components
    scatter: np.ndarray  # (N_KINDS, band, band): the covariance of stars about the corrected models
    usual: np.ndarray  # (band, band): its mean over the calibrators
    uncorrected: np.ndarray  # (N_KINDS, band, band): that of the corrections themselves; it counts times `ignorance`
    white_dwarfs: np.ndarray  # (band, band): in place of both, since no calibrator is one
    dust: np.ndarray  # (band, band): of dust curves beyond what R_V describes, per A_V²
    noise: np.ndarray  # (band, band): of the measurements, per product of the two bands' quoted errors
    typical_error: np.ndarray  # (band,): the calibrators' median quoted error

    def parts(self) -> np.ndarray:
        """(part, band, band): the covariances of which a star has its own amounts, with the dust's last."""
        return np.concatenate([self.scatter, self.uncorrected, [self.white_dwarfs, self.dust]])


def labelled_stars(logt: np.ndarray, logg: np.ndarray, feh: np.ndarray) -> Stars:
    """Stars of one solar luminosity, of which no more is known."""
    unknown = dict.fromkeys(("mini", "eep", "loga"), np.nan)
    return Stars.of(logt=logt, logg=logg, feh=feh, logl=0, phase=Phase.MAIN_SEQUENCE, **unknown)


def spline_basis(stars: Stars) -> csr_array:
    """(star, coefficient)."""
    labels = 5040 / 10 ** stars["logt"], stars["logg"], stars["feh"]
    places = np.column_stack(
        [
            np.interp(label, knots, np.linspace(0, len(knots) - 1 - 1e-9, len(knots)))
            for label, knots in zip(labels, KNOTS, strict=True)
        ]
    )
    basis = NdBSpline.design_matrix(places, tuple(np.arange(-2.0, len(knots) + 2) for knots in KNOTS), 2)
    return csr_array((basis.data, basis.indices, basis.indptr), (len(stars), int(np.prod(SPLINE_SHAPE))))


def kind_shares(stars: Stars) -> np.ndarray:
    """(star, kind), summing to 1: giants and dwarfs by temperature, and then the metal-poor of each."""

    def by_teff(nodes_k: tuple[int, ...]) -> np.ndarray:
        return at_value(np.eye(len(nodes_k)), np.log10(nodes_k), stars["logt"])

    giant = np.interp(stars["logg"], _GIANT_LOGG, (1, 0)) * np.interp(10 ** stars["logt"], (5500, 6500), (1, 0))
    poor = np.interp(stars["feh"], _POOR_FEH, (1, 0)) * np.interp(
        10 ** stars["logt"], (3700, 4100, 6500, 7500), (0, 1, 1, 0)
    )
    giant, poor = giant[:, None], poor[:, None]
    rich = np.hstack([giant * by_teff(_GIANT_TEFF_K), (1 - giant) * by_teff(_DWARF_TEFF_K)])
    return np.hstack([(1 - poor) * rich, poor * giant, poor * (1 - giant)])


def ignorance(calibration: Calibration, stars: Stars) -> np.ndarray:
    """The splines cannot tell O stars from the hottest calibrators, so those are marked apart."""
    too_hot = np.interp(10 ** stars["logt"], _HOTTEST_K, (0, 1))
    return np.maximum(spline_basis(stars) @ calibration.ignorance.ravel(), too_hot)


def free_directions() -> np.ndarray:
    """(N_FREE, band): the change per unit of modulus, of A_V, and of A_V (PIVOT_RV / R_V − 1), by the default curve."""
    usual, steep, flat = (
        band_means(milky_way_curve(DEFAULT_CURVE, rv)(10.0 * WAVELENGTH_NM)) for rv in (float(PIVOT_RV), 2.9, 3.8)
    )
    return np.stack([np.ones_like(usual), usual, (steep - flat) / (PIVOT_RV / 2.9 - PIVOT_RV / 3.8)])


def synthetic_magnitudes(atmospheres: Atmospheres, stars: Stars) -> np.ndarray:
    """(star, band) for one solar luminosity at 1 kpc, without corrections. Beyond the libraries, their edges serve."""
    libraries, mix = atmospheres.libraries, atmospheres.mix(stars.replace(logl=np.zeros(len(stars))))
    fluxes = [library.shapes @ band_weights(library.wavelength_aa).T for library in libraries]
    flux, logt = mix(np.concatenate(fluxes)), stars["logt"]
    # The nearest in Teff, and of those the largest.
    gaps = [abs(logt - logt.clip(own.logt.min(), own.logt.max())) + 1e-3 / len(own.logt) for own in libraries]
    for index, library in enumerate(libraries):
        is_own = ~mix.covered & (np.argmin(gaps, axis=0) == index)
        flux[is_own] = library.interpolate(fluxes[index], stars.take(is_own))
    return -2.5 * np.log10(flux * SOLAR_FLUX_AT_KPC)


def corrected_magnitudes(calibration: Calibration, atmospheres: Atmospheres, stars: Stars) -> np.ndarray:
    corrections = calibration.corrections.reshape(-1, calibration.corrections.shape[-1])
    return synthetic_magnitudes(atmospheres, stars) + spline_basis(stars) @ corrections
