"""Corrects the photometry of stars that saturate a survey, or leaves it out where no correction holds."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.polynomial.polynomial import polyval

from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.ingest.rows import Rows
from catalogdb.wording import argument

CORRECTED, LEFT_OUT, AS_GIVEN = "corrected for saturation", "left out as saturated", "bright and taken as given"
DRIFTED, DOUBTED = "corrected for the drift with magnitude", "given a wider error for saturation"
# The share of a correction that joins the error in quadrature. It is an allowance, not a published figure: a K giant
# whose RP is corrected by 0.25 mag is left about 0.07 mag off the colours of fainter ones.
CORRECTION_UNCERTAINTY = 0.25


@dataclass(frozen=True)
class Saturation:
    """Stars brighter than `brightest_mag` are left out. From there to `onset_mag`, a polynomial is added."""

    brightest_mag: float
    onset_mag: float = -np.inf
    coefficients: tuple[float, ...] = (0.0,)  # of the published magnitude, from the constant up
    judged_by: str | None = None  # the band of that magnitude, if it is another

    @property
    def least_flux(self) -> float:
        """The flux of the faintest star that saturation affects."""
        return 10 ** (-0.4 * max(self.brightest_mag, self.onset_mag))


SATURATION = {
    # Riello et al. (2021), A&A 649, A3, appendix C.1.
    "Gaia_G_DR3": Saturation(2.0, 8.0, (-0.09892, 0.059, -0.009775, 0.0004934)),
    "Gaia_BP_DR3": Saturation(2.0, 3.94, (-0.9921, -0.02598, 0.1833, -0.02862), judged_by="Gaia_G_DR3"),
    "Gaia_RP_DR3": Saturation(2.0, 3.45, (-14.94, 14.41, -4.657, 0.503)),
    # Maíz Apellániz and Weiler (2018): 0.0271 (6 - G).
    "Gaia_G_MAW": Saturation(2.0, 6.0, (0.1626, -0.0271)),
    # Evans et al. (2018), A&A 616, A4. Each range ends where its correction vanishes.
    **dict.fromkeys(("Gaia_BP_MAWb", "Gaia_BP_MAWf"), Saturation(2.0, 4.0, (-2.0384, 0.95282, -0.11018))),
    "Gaia_RP_MAW": Saturation(2.0, 3.5, (-13.946, 13.239, -4.23, 0.4532)),
    # WISE saturates from 8.1, 6.7, 3.8 and -0.4 mag, but its profile fits then use the wings. W1 and W3 stay within
    # about their errors well beyond that, and W2 does not: docs/presets.md has the figures.
    "WISE_W1": Saturation(4.0),
    "WISE_W2": Saturation(6.7),
    "WISE_W3": Saturation(0.0),
    "WISE_W4": Saturation(-0.4),
}
# Saturated stars scatter even after any correction (docs/presets.md has the figures), so their errors are widened.
# band -> the band that decides, the magnitudes between which the addition falls from its full size to 0, and that size
DOUBTS = {
    **dict.fromkeys(("Gaia_G_DR3", "Gaia_BP_DR3", "Gaia_RP_DR3"), ("Gaia_G_DR3", (2.0, 6.0), 0.06)),
    "WISE_W3": ("WISE_W3", (3.0, 3.8), 0.05),
}
# A star is hardly fainter in W1 or W2 than in Ks. One that is brighter in Ks than their limit, by this margin for Ks's
# own error, has saturated them however faint their published values are.
WITNESS_BAND, WITNESSED_BANDS, WITNESS_MARGIN_MAG = "2MASS_Ks", ("WISE_W1", "WISE_W2"), 0.5
# Maíz Apellániz and Weiler's curve for DR2's G holds once 3.2 mmag are taken off for each magnitude from 6 to 16.
DRIFTING_BAND, DRIFT_FROM_MAG, DRIFT_TO_MAG, DRIFT_PER_MAG = "Gaia_G_MAW", 6.0, 16.0, -0.0032

Photometry = Mapping[str, tuple[np.ndarray, np.ndarray]]  # band -> fluxes and their errors


def desaturated(rows: Rows, published: Photometry, as_given: Collection[str]) -> Photometry:
    """Stars without a correction keep every bit, and so their star keys. The bands `as_given` are only counted."""
    photometry = dict(published)
    for band in (band for band in published if band in SATURATION):
        saturation, (flux, error) = SATURATION[band], published[band]
        judge, _ = published.get(saturation.judged_by or band, (np.nan, np.nan))
        # Without the band that judges it, a bright value cannot be corrected.
        is_bright = (flux > 0) & (np.where(np.isnan(judge), flux, judge) > saturation.least_flux * (1 + 1e-9))
        if band in as_given:
            rows.count(band, AS_GIVEN, is_bright)
        elif is_bright.any():
            magnitude = np.round(-2.5 * np.log10(judge), 9)  # so that a published 2.0 is not 1.9999999999999998
            shift = np.where(magnitude >= saturation.brightest_mag, polyval(magnitude, saturation.coefficients), np.nan)
            factor = np.exp(-LN_FLUX_PER_MAG * shift)
            wider = np.hypot(error, CORRECTION_UNCERTAINTY * LN_FLUX_PER_MAG * shift * flux)
            photometry[band] = np.where(is_bright, factor * flux, flux), np.where(is_bright, factor * wider, error)
            rows.count(band, CORRECTED, is_bright & ~np.isnan(shift))
            rows.count(band, LEFT_OUT, is_bright & np.isnan(shift))
    for band in WITNESSED_BANDS:
        if band in photometry and band not in as_given and WITNESS_BAND in published:
            (flux, error), (witness, _) = photometry[band], published[WITNESS_BAND]
            is_lost = witness > SATURATION[band].least_flux * np.exp(LN_FLUX_PER_MAG * WITNESS_MARGIN_MAG)
            photometry[band] = np.where(is_lost, np.nan, flux), np.where(is_lost, np.nan, error)
            rows.count(band, LEFT_OUT, is_lost & ~np.isnan(flux))
    for band, (judged_by, magnitudes, most_mag) in DOUBTS.items():
        if band in photometry and band not in as_given:
            (flux, error), (judge, _) = photometry[band], published.get(judged_by, published[band])
            judge = np.where(np.isnan(judge), published[band][0], judge)
            doubt = np.interp(-2.5 * np.log10(judge), magnitudes, (most_mag, 0))
            photometry[band] = flux, np.where(doubt > 0, np.hypot(error, LN_FLUX_PER_MAG * doubt * flux), error)
            rows.count(band, DOUBTED, (doubt > 0) & ~np.isnan(flux))
    if DRIFTING_BAND in photometry and DRIFTING_BAND not in as_given:
        magnitude = -2.5 * np.log10(published[DRIFTING_BAND][0])
        shift = DRIFT_PER_MAG * (np.fmin(magnitude, DRIFT_TO_MAG).clip(DRIFT_FROM_MAG) - DRIFT_FROM_MAG)
        factor, (flux, error) = np.exp(-LN_FLUX_PER_MAG * shift), photometry[DRIFTING_BAND]
        photometry[DRIFTING_BAND] = factor * flux, factor * error
        rows.count(DRIFTING_BAND, DRIFTED, magnitude > DRIFT_FROM_MAG)
    return photometry


def saturation_notes(outcomes: Mapping[str, Mapping[str, int]]) -> list[str]:
    """What a report says, given its counts of each band's outcomes."""
    notes = []
    if changed := [band for band, counts in outcomes.items() if counts.get(CORRECTED) or counts.get(LEFT_OUT)]:
        notes.append(
            f"Saturated values were corrected or left out in {', '.join(changed)}. If the file's are corrected "
            f"already, set correct_saturation = false in a {argument('columns')} map."
        )
    if given := [band for band, counts in outcomes.items() if counts.get(AS_GIVEN)]:
        notes.append(
            f"Bright stars in {', '.join(given)} are taken to be corrected for saturation already. If they are as "
            f"the survey published them, set correct_saturation = true in a {argument('columns')} map."
        )
    return notes
