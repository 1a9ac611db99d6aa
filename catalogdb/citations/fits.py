"""The credits for a fit, from its settings and from the measurements that its stars have."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from catalogdb.base.xp import XP_FLUX
from catalogdb.citations.credits import Citations, Credit, credit, credit_table
from catalogdb.citations.grids import grid_credits
from catalogdb.fitting.engines.gaia_systematics import G_BAND
from catalogdb.settings.base import Settings
from catalogdb.settings.field import FieldSettings
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.storage.assets import Asset, open_asset
from catalogdb.storage.store import Store

_FIELD_IMF = ("imf_low_slope", "imf_high_slope", "imf_break_mass")


@dataclass(frozen=True)
class Fitted:
    """The stars of a fit."""

    bands: Sequence[str]
    has_values: Callable[[str], bool]  # whether any star has one in a column
    zero_point: str | None  # of the parallaxes, as an ingest describes it


def citations(subject: str, store: Store, values: Mapping[str, Any], stars: Fitted, *more: Credit) -> Citations:
    """`values` are settings as they are stored, with the grid's name filled in."""
    grid = open_asset(store, "grids", values["grid"])
    is_field = grid.metadata["kind"] == "field"
    settings = (FieldSettings if is_field else ResolvedSettings).model_construct(**values)
    bands = [band for band in stars.bands if band in grid.metadata["bands"] and band not in settings.ignore_bands]
    found = [credit("Method", grid.metadata["kind"]), *more, *grid_credits(grid, bands)]
    if isinstance(settings, FieldSettings):
        found += [*_measurements(settings, stars, bands), *_field_priors(settings), *_dust_maps(store, settings)]
    elif _keeps_defaults(settings, "imf_slope"):
        found.append(credit("Priors", "imf"))
    if values.get("offsets") and (file := _file_of(open_asset(store, "offsets", values["offsets"]))):
        found.append(credit("Offsets", file))
    roles = list(credit_table())
    return Citations(subject, tuple(sorted(dict.fromkeys(found), key=lambda each: roles.index(each.role))))


def _measurements(settings: FieldSettings, stars: Fitted, bands: Sequence[str]) -> Iterator[Credit]:
    if settings.use_xp and stars.has_values(XP_FLUX):
        yield credit("Calibration", "xp")
        yield from (credit("Atmospheres", name) for name in ("phoenix", "kurucz"))  # whatever the grid's are
    if settings.use_seismology and any(map(stars.has_values, ("numax_error", "dnu_error"))):
        yield credit("Method", "seismology")
    if settings.gaia_systematics and G_BAND in bands:
        yield credit("Gaia", "systematics")
    if settings.use_parallax and stars.zero_point:
        yield from (each for text in stars.zero_point.split("; ") if (each := credit("Gaia", text)).papers)


def _field_priors(settings: FieldSettings) -> Iterator[Credit]:
    used = {
        "imf": _keeps_defaults(settings, *_FIELD_IMF),
        "rv": _keeps_defaults(settings, "rv_mean"),
        "disks_halo": settings.has_components,
        "bar": settings.has_components and settings.galactic_prior == "milky_way",
        "motions": settings.use_proper_motions,
    }
    return (credit("Priors", name) for name, is_used in used.items() if is_used)


def _dust_maps(store: Store, settings: FieldSettings) -> Iterator[Credit]:
    stored = [("dust", settings.dust_map)]
    if settings.has_galactic_dust:
        yield credit("Dust map", "bundled")  # it also fills the gaps of any other reddening map
        stored.append(("reddening", settings.reddening_map))
    for kind, name in stored:
        if name and (file := _file_of(open_asset(store, kind, name))):
            yield credit("Dust map", file, f"{name}, from {file}")


def _file_of(asset: Asset) -> str:
    """Empty for what catalogdb made from the database's own stars."""
    return Path(asset.provenance.get("file", "")).name


def _keeps_defaults(settings: Settings, *names: str) -> bool:
    return all(getattr(settings, name) == type(settings).model_fields[name].default for name in names)
