"""The quantities of one star's table, in the units that papers use."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from catalogdb.base.latex import escape
from catalogdb.base.rounding import Rounded, round_interval
from catalogdb.errors import CatalogError, suggest


class Shown(NamedTuple):
    title: str
    unit: str = ""
    stored: str | None = None  # the quantity of the view `fits` behind it, if that has another name
    convert: Callable[[float], float] = float  # which keeps the order of values, and so their percentiles


SHOWN = {
    "teff": Shown("Teff", "K"),
    "logg": Shown("log g", "dex"),
    "feh": Shown("[Fe/H]", "dex"),
    "radius": Shown("Radius", "solRad"),
    "mact": Shown("Mass", "solMass"),
    "luminosity": Shown("Luminosity", "solLum", "logl", lambda logl: 10**logl),
    "density": Shown("Density", "g/cm3"),
    "age_gyr": Shown("Age", "Gyr"),
    "distance": Shown("Distance", "pc", convert=lambda kpc: 1000 * kpc),
    "av": Shown("A_V", "mag"),
}
USUAL = tuple(SHOWN)
_FURTHER = {"mini": Shown("Initial mass", "solMass")} | {name: Shown(name) for name in ("rv", "loga", "logt", "logl")}


def text_rows(summary: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """The report's row for each quantity that the grid has."""
    rounded = {name: _rounded(summary, name) for name in SHOWN}
    return [(shown.title, rounded[name].text(), shown.unit) for name, shown in SHOWN.items() if rounded[name].value]


def latex_row(name: str, summary: Mapping[str, Any], quantities: Sequence[str]) -> str:
    return _joined(escape(name), *(_rounded(summary, quantity).latex() for quantity in quantities))


def latex_header(quantities: Sequence[str]) -> list[str]:
    from catalogdb.export.latex import HEADINGS, UNITS

    units = [_shown(name).unit for name in quantities]
    return [
        _joined("Star", *((HEADINGS | {"luminosity": "$L$"})[name] for name in quantities)),
        _joined("", *(unit and f"({UNITS.get(unit, unit)})" for unit in units)),
    ]


def _shown(name: str) -> Shown:
    if name not in (known := SHOWN | _FURTHER):
        raise CatalogError(f"{name!r} is not a quantity of a star's table. {suggest(name, known, 20)}")
    return known[name]


def _rounded(summary: Mapping[str, Any], name: str) -> Rounded:
    shown = _shown(name)
    values = (summary[f"{shown.stored or name}_{statistic}"] for statistic in ("p50", "p16", "p84"))
    return round_interval(*(None if value is None else shown.convert(value) for value in values))


def _joined(*cells: str) -> str:
    return " & ".join(cells) + r" \\"
