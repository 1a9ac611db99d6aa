"""Declared units, turned into factors. astropy is imported only for a unit that is not the expected one."""

import re
import warnings
from functools import cache
from typing import Any

from catalogdb.base.bands import Band
from catalogdb.base.sirius import SIRIUS_OVER_VEGA
from catalogdb.errors import CatalogError
from catalogdb.fitter.measurements import MEASUREMENTS
from catalogdb.ingest.column_map import BandRule
from catalogdb.wording import argument

STORED_UNITS = dict.fromkeys(("ra", "dec", "l", "b"), "deg")
STORED_UNITS |= {name: kind.unit for name, kind in MEASUREMENTS.items() if kind.unit}
NO_UNIT = {"", "-", "--", "---", "none", "null", "dimensionless"}
SPELLINGS = {
    r"(?i)\bdeg(ree)?s?\b": "deg",
    r"(?i)\bradians?\b": "rad",
    r"(?i)\barcsec(ond)?s?\b": "arcsec",
    r"(?i)\b(mas|milliarcsec(ond)?s?)\b": "mas",
    r"\b[µμ]as\b": "uas",
    r"(?i)^([µμu]|mu|micro)(hz|hertz)$": "uHz",
    r"^g/cc$": "g/cm3",
    r"\byears?\b": "yr",
    r"(?i)^mag(nitude)?s?$": "mag",
    r"^hms$|^h:m:s$|^h$|^hours?$|^hrs?$": "hourangle",
    r"^dms$|^d:m:s$": "deg",
    r" / ": "/",
}
MAGGIES = {"mgy": 1.0, "maggy": 1.0, "maggies": 1.0, "nmgy": 1e-9, "nanomaggy": 1e-9, "nanomaggies": 1e-9}
MAGNITUDE_SYSTEMS = {"mag": None, "mag(ab)": "AB", "abmag": "AB", "ab": "AB", "vegamag": "Vega", "mag(vega)": "Vega"}
AB_ZERO_JY = 3630.780547701


@cache
def tidy_unit(unit: str | None) -> str | None:
    unit = (unit or "").strip(' "[]')
    if unit.startswith("(") and unit.endswith(")"):
        unit = unit[1:-1]
    for pattern, spelling in SPELLINGS.items():
        unit = re.sub(pattern, spelling, unit)
    return None if unit.lower() in NO_UNIT else unit


def quantity_factor(quantity: str, unit: str | None, where: str) -> float:
    """What turns a number in `unit` into the stored unit."""
    stored = STORED_UNITS.get(quantity)
    if unit is None or stored in (None, unit):
        return 1.0
    return _converted(unit, stored, where)


def magnitude_factor(rule: BandRule, unit: str | None, where: str) -> float:
    """What turns 10^(-0.4 m) into a flux in the band's own system."""
    if unit is not None and unit.lower() not in MAGNITUDE_SYSTEMS:
        raise CatalogError(f"{where} is read as a magnitude, but its unit is {unit!r}. Map it as a flux.")
    return _system_factor(rule.band, rule.system or MAGNITUDE_SYSTEMS[(unit or "mag").lower()], where)


def flux_factor(rule: BandRule, unit: str | None, where: str) -> float:
    """What turns a flux in `unit` into 10^(-0.4 m) in the band's own system."""
    if rule.zero_point is not None or unit is None:
        return 10 ** (-0.4 * (rule.zero_point or 0)) * _system_factor(rule.band, rule.system, where)
    if unit.lower() in MAGGIES:
        return MAGGIES[unit.lower()] * _system_factor(rule.band, rule.system or "AB", where)
    from astropy import units

    per_wavelength = units.spectral_density(rule.band.pivot_um * units.um) if rule.band else ()
    return _converted(unit, "Jy", where, per_wavelength) / AB_ZERO_JY * _system_factor(rule.band, "AB", where)


def _system_factor(band: Band | None, system: str | None, where: str) -> float:
    if system is None:
        return 1.0
    if band is None:
        raise CatalogError(f"{where}: this band's system is not known, so give m or 10^(-0.4 m), without a unit.")
    if system == "Sirius":
        if band.name not in SIRIUS_OVER_VEGA:
            raise CatalogError(f"{where}: Sirius's zero points are known only for NIRCam. Give the system AB or Vega.")
        return SIRIUS_OVER_VEGA[band.name] * _system_factor(band, "Vega", where)
    sign = 0 if system == band.system else 1 if system == "AB" else -1
    return 10 ** (0.4 * sign * band.ab_minus_vega)


def _converted(unit: str, stored: Any, where: str, equivalencies: Any = ()) -> float:
    from astropy import units

    for style in ("generic", "cds"):
        try:
            with warnings.catch_warnings(action="ignore"):
                return float(units.Unit(unit, format=style).to(stored, equivalencies=list(equivalencies)))
        except ValueError:
            continue
    raise CatalogError(
        f"{where} is in {unit!r}, which does not convert to {stored}. "
        f"In a {argument('columns')} map, give its `unit`, or for a flux its `zero_point`."
    )
