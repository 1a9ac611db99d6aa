"""What a Gaia catalog leaves out and published relations supply: errors, and BP and RP from a colour."""

from collections.abc import Mapping

import numpy as np
from numpy.polynomial.polynomial import polyval

from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.ingest.column_map import BandRule, Colours
from catalogdb.ingest.header import Header
from catalogdb.ingest.photometry import read_band
from catalogdb.ingest.rows import Rows
from catalogdb.ingest.saturation import Photometry
from catalogdb.ingest.surveys import Preset

# The Gaia consortium's fit to the errors of EDR3 (Riello et al. 2021), as PyGaia 3.2 evaluates it for DR3.
MAGNITUDES = (4, 6, 8, 10, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21)
TYPICAL_ERRORS_MMAG = {
    "G": (1.5, 0.25, 0.21, 0.18, 0.17, 0.19, 0.19, 0.27, 0.44, 0.74, 1.3, 2.4, 4.5, 9.4),
    "BP": (2.8, 0.81, 0.6, 0.43, 0.61, 0.62, 0.78, 1.3, 2.3, 4.5, 9.5, 21, 44, 94),
    "RP": (2.4, 0.57, 0.32, 0.26, 0.36, 0.51, 0.84, 1.6, 3.1, 6.9, 15, 32, 72, 110),
}
FILTERS = {f"Gaia_{name}_{end}": name for name in TYPICAL_ERRORS_MMAG for end in ("DR3", "MAW", "MAWb", "MAWf")}

# The flux excess (BP + RP) / G as polynomials of BP - RP, each up to a colour: Riello et al. (2021), table 2.
BLUEST_COLOUR = -1.0
EXCESS = {
    0.5: (1.154360, 0.033772, 0.032277),
    4.0: (1.162004, 0.011464, 0.049255, -0.005879),
    7.0: (1.057572, 0.140537),
}
OTHER_RELEASE_MAG = 0.02  # an allowance: DR2's stars in M67 lie from 0.003 (blue) to 0.03 mag (red) off the relation
COLOUR_NAMES = (
    ("bp_rp", "BPRP", "BPmag-RPmag", "GBP-GRP", "G_BP-G_RP"),
    ("bp_g", "BPmag-Gmag"),
    ("g_rp", "Gmag-RPmag"),
    ("phot_bp_rp_excess_factor", "E(BP/RP)"),
)


def with_typical_errors(bands: Mapping[str, BandRule]) -> dict[str, BandRule]:
    """A bare flux in the stored form stays bare, since it may serve a noise model."""
    return {
        band: rule.but(typical_errors=band in FILTERS and not rule.has_error and (rule.is_mag or bool(rule.zero_point)))
        for band, rule in bands.items()
    }


def bands_from_colours(header: Header, preset: Preset, read: Mapping[str, BandRule]) -> dict[str, BandRule]:
    """Rules for a BP or RP that is not `read`, if the file's colours give it."""
    have = {FILTERS[band]: band for band in read if band in FILTERS}
    bands = tuple(have.get(FILTERS[band], band) for band in preset.columns.bands)
    zero_points = tuple(max(rule.zero_point or 0 for rule in rules) for rules in preset.columns.bands.values())
    bp_rp, bp_g, g_rp, excess = (next(filter(None, map(header.find, names)), None) for names in COLOUR_NAMES)
    # Punctuation is ignored, so E(BP/RP) would also find a colour's error or excess, e_BP-RP or E(BP-RP).
    excess = excess if excess and ("/" in excess or "factor" in excess.lower()) else None
    if "G" not in have:
        bp_g = g_rp = None
    colours = Colours(bands, zero_points, preset.gaia_release == 3, bp_rp, bp_g, g_rp, excess)
    rules = {}
    for name, band, column in (("BP", bands[1], bp_g or bp_rp), ("RP", bands[2], g_rp or bp_rp)):
        if have and column and name not in have:
            error = header.find(f"e_{name}mag") or header.find(f"phot_{name}_mean_mag_error")
            snr = None if error else header.find(f"phot_{name}_mean_flux_over_error")
            rules[band] = BandRule.model_validate({"mag": column}).but(error=error, snr=snr, colours=colours)
    return rules


def needs_relation(colours: Colours, derived: Mapping[str, BandRule]) -> bool:
    return len(derived) == 2 and not (colours.bp_g or colours.g_rp or colours.excess)


def read_bands(rows: Rows, rules: Mapping[str, BandRule]) -> Photometry:
    """Each band's fluxes and errors, as published, or else derived from colours and typical errors."""
    found = {band: read_band(rows, band, rule) for band, rule in rules.items() if not rule.colours}
    for band, (flux, _) in found.items():
        if rules[band].typical_errors:
            found[band] = flux, flux * LN_FLUX_PER_MAG * _typical_error(band, -2.5 * np.log10(flux))
    if colours := next((rule.colours for rule in rules.values() if rule.colours), None):
        magnitudes, scatter = _magnitudes(rows, colours, found)
        for band in (band for band, rule in rules.items() if rule.colours):
            rule, flux = rules[band], np.exp(-LN_FLUX_PER_MAG * magnitudes[band])
            given = rows.errors(rule) / (LN_FLUX_PER_MAG if rule.snr else 1)
            error = np.hypot(np.where(np.isfinite(given), given, _typical_error(band, magnitudes[band])), scatter)
            found[band] = flux, flux * LN_FLUX_PER_MAG * error
    return {band: found[band] for band in rules}


def _typical_error(band: str, magnitude: np.ndarray) -> np.ndarray:
    return np.exp(np.interp(magnitude, MAGNITUDES, np.log(TYPICAL_ERRORS_MMAG[FILTERS[band]]))) / 1000


def _magnitudes(rows: Rows, colours: Colours, found: Photometry) -> tuple[dict[str, np.ndarray], np.ndarray]:
    """BP and RP, exactly where the columns allow. Also the error that the excess relation adds where they do not."""
    unknown = np.full(len(rows), np.nan)
    g, bp, rp = (-2.5 * np.log10(found[band][0]) if band in found else unknown for band in colours.bands)
    columns = (colours.bp_rp, colours.bp_g, colours.g_rp, colours.excess)
    bp_rp, bp_g, g_rp, excess = (rows.values(column, ()) if column else unknown for column in columns)
    bp_rp, bp_g, g_rp = (np.where(np.abs(each) < 9, each, np.nan) for each in (bp_rp, bp_g, g_rp))  # 9.999 is no colour

    g_zero, bp_zero, rp_zero = colours.zero_points
    rp_if_no_excess = g - g_zero + rp_zero + 2.5 * np.log10(1 + 10 ** (-0.4 * (bp_rp - bp_zero + rp_zero)))
    exact = _first_known(rp, g - g_rp, bp - bp_rp, g + bp_g - bp_rp, rp_if_no_excess - 2.5 * np.log10(excess))
    ranges = [bp_rp < BLUEST_COLOUR, *(bp_rp < reddest for reddest in EXCESS)]
    expected = np.select(ranges, [unknown, *(polyval(bp_rp, terms) for terms in EXCESS.values())], np.nan)
    rp = _first_known(exact, rp_if_no_excess - 2.5 * np.log10(expected))
    scatter = (0.0059898 + 8.817481e-12 * np.abs(g) ** 7.618399) / expected / LN_FLUX_PER_MAG  # their equation 18
    scatter = np.hypot(scatter, 0 if colours.is_dr3 else OTHER_RELEASE_MAG)
    magnitudes = {colours.bands[1]: _first_known(g + bp_g, rp + bp_rp), colours.bands[2]: rp}
    return magnitudes, np.where(np.isfinite(exact) | np.isnan(rp), 0, scatter)


def _first_known(*choices: np.ndarray) -> np.ndarray:
    return np.select([np.isfinite(values) for values in choices], choices, np.nan)
