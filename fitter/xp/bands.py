"""The sampling of Gaia's XP spectra, and the bands to which a fit reduces them."""

import numpy as np

WAVELENGTH_NM = np.arange(336, 1021, 2)
# The first sample of each band, and one past the last. They are narrowest in the blue, where the metals' lines are.
EDGES = np.searchsorted(
    WAVELENGTH_NM,
    [
        *(336, 356, 372, 384, 394, 404, 414, 424, 436, 448, 462, 476, 492, 508, 524, 542, 562, 584, 606, 628),
        *(648, 670, 694, 720, 748, 778, 810, 844, 878, 914, 950, 986, 1022),
    ],
)
N_BANDS = len(EDGES) - 1
ZERO_POINT = 3.631e-11  # W m⁻² nm⁻¹ at magnitude 0, as in the ST system
LEAST_SIGNAL = 4.0  # a band under this many errors is far from normal in magnitudes, and is left out
LEAST_BANDS = 10  # with fewer, a spectrum says little that G, BP and RP do not
_RESOLVING_POWER = 50.0  # a round figure for the models' blur; the corrections make up the rest


def band_means(samples: np.ndarray) -> np.ndarray:
    """(..., band) from (..., sample). A band with an unknown sample is unknown."""
    return np.add.reduceat(samples, EDGES[:-1], axis=-1, dtype=np.float64) / np.diff(EDGES)


def magnitudes(flux: np.ndarray, flux_error: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each band's magnitude and error from the samples. Both are NaN for a band that is left out.

    The samples of a band are far finer than the instrument's resolution, so they count as wholly correlated here.
    `Calibration.noise` has what the errors then come to.
    """
    with np.errstate(all="ignore"):
        mean, error = band_means(flux), band_means(np.where(flux_error > 0, flux_error, np.nan))
        mean[~((mean >= LEAST_SIGNAL * error) & np.isfinite(mean))] = np.nan
        return -2.5 * np.log10(mean / ZERO_POINT), 2.5 / np.log(10) * error / mean


def is_usable(magnitude: np.ndarray) -> np.ndarray:
    return np.count_nonzero(~np.isnan(magnitude), axis=1) >= LEAST_BANDS


def band_weights(wavelength_aa: np.ndarray) -> np.ndarray:
    """(band, wavelength): its product with a model's F_λ in erg s⁻¹ cm⁻² Å⁻¹ is each band's 10^(−0.4 m)."""
    offset = np.log(wavelength_aa[:, None] / (10 * WAVELENGTH_NM)) * _RESOLVING_POWER
    blur = 0.5 ** (4 * offset**2) * np.gradient(wavelength_aa)[:, None]
    return band_means(blur / blur.sum(axis=0)).T * (0.01 / ZERO_POINT)
