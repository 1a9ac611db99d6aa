"""Stars with XP spectra, drawn from a grid and scattered as the calibration says that real ones are."""

import numpy as np

from catalogdb.fitter.constants import CELL_AXES, CELL_LABELS, LN_FLUX_PER_MAG, PLACE_STEPS
from catalogdb.fitter.derived import shifts
from catalogdb.fitter.reddening import PIVOT_RV, reddened_magnitudes
from catalogdb.fitter.xp.bands import EDGES, ZERO_POINT
from catalogdb.fitter.xp.calibration import kind_shares, labelled_stars
from catalogdb.models.field.xp import SpectralModels

BANDS = ["Gaia_G_DR3", "Gaia_BP_DR3", "Gaia_RP_DR3", "2MASS_J", "2MASS_H", "2MASS_Ks"]
ERROR_MAG = 0.015


def stars_with_spectra(grid, model_ids, seed=0):
    """Native columns with the spectra as arrays (star, sample), and the truth."""
    rng, models, count = np.random.default_rng(seed), SpectralModels(), len(model_ids)
    calibration, labels = models.calibration, grid.labels()
    point = {"model_id": model_ids, "place": rng.integers(PLACE_STEPS**CELL_AXES, size=count)}
    distance, av, rv = rng.uniform(0.3, 1.5, count), rng.uniform(0.2, 1.5, count), rng.normal(3.32, 0.18, count)
    truth = grid.properties(point) | {"distance": distance, "av": av}
    modulus = 5 * np.log10(distance)[:, None]

    own = {name: values[model_ids] for name, values in labels.items()}
    spectra, changes = models.magnitudes(own, grid.slopes(CELL_LABELS)[model_ids], np.unique(labels.get("smf", 0)))
    spectra = spectra + shifts(changes, point["place"]) + modulus
    spectra += np.column_stack([av, av * (PIVOT_RV / rv - 1)]) @ calibration.components[1:3]
    shares = kind_shares(labelled_stars(own["logt"], own["logg"], own["feh"]))
    covariance = np.tensordot(shares, calibration.scatter, 1)
    covariance[own.get("family", 0) > 0] = calibration.white_dwarfs
    covariance += av[:, None, None] ** 2 * calibration.dust
    spectra += np.matvec(
        np.linalg.cholesky(covariance + ERROR_MAG**2 * calibration.noise), rng.normal(size=spectra.shape)
    )
    flux = np.repeat(ZERO_POINT * 10 ** (-0.4 * spectra), np.diff(EDGES), axis=1)

    broad = reddened_magnitudes(grid.coefficients(BANDS)[model_ids], av, rv) + modulus
    broad += shifts(grid.slopes(BANDS)[model_ids], point["place"]) + rng.normal(0, 0.02, broad.shape)
    columns = {"source_id": np.arange(count), "ra": rng.uniform(80, 81, count), "dec": np.full(count, 10.0)}
    for band, magnitude in zip(BANDS, broad.T, strict=True):
        own_flux = 10 ** (-0.4 * magnitude) / grid.default_offsets.get(band, 1)
        columns |= {f"{band}_flux": own_flux, f"{band}_flux_err": 0.013 * own_flux}
    return columns | {"xp_flux": flux, "xp_flux_err": LN_FLUX_PER_MAG * ERROR_MAG * flux}, truth
