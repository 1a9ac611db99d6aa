"""From the stars' XP spectra to their likelihoods."""

import numpy as np
import pyarrow as pa

from catalogdb.base.xp import XP_COLUMNS
from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.field.problem import Spectra
from catalogdb.fitter.xp import bands
from catalogdb.fitter.xp.likelihood import Landmarks, likelihoods
from catalogdb.ingest.xp import contradicts_rp, samples
from catalogdb.models.stellar.xp import load_xp_calibration
from catalogdb.storage.floors import BLENDED_BANDS


def observed_bands(stars: pa.Table, blending: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Magnitudes and quoted errors (star, band) as they are fitted, and each star's error that all bands share.

    A spectrum takes in its neighbours' light as BP and RP do. One that is not the star's own, by its RP, has no bands.
    """
    flux, flux_error = (samples(stars[name]) for name in XP_COLUMNS)
    magnitude, error = bands.magnitudes(flux, flux_error)
    magnitude[contradicts_rp(stars, flux)] = np.nan
    share, doubt = BLENDED_BANDS["Gaia_BP_DR3"]
    return magnitude - 2.5 * np.log10(1 - share * blending)[:, None], error, doubt * blending / LN_FLUX_PER_MAG


def observed_spectra(stars: pa.Table, blending: np.ndarray, table: np.ndarray, landmarks: Landmarks) -> Spectra:
    magnitude, error, gray_error = observed_bands(stars, blending)
    used = bands.is_usable(magnitude)
    own = likelihoods(magnitude[used], error[used], gray_error[used], load_xp_calibration(), landmarks)
    return Spectra(np.where(used, np.cumsum(used) - 1, -1).astype(np.int32), own, table)
