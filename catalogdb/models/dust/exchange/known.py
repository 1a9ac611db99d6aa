"""The maps of dustmaps 1.0.14: how each is opened and queried, and what its values mean."""

import math
import sys
from collections.abc import Callable, Mapping
from contextlib import redirect_stdout
from dataclasses import dataclass, field, replace
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

import healpy
import numpy as np
from astropy.coordinates import SkyCoord
from astropy.units import deg, kpc

from catalogdb.errors import CatalogError, suggest
from catalogdb.models.dust.readers import AV_PER_DECAPS_UNIT
from catalogdb.models.dust.reddening import AV_PER_SFD_UNIT
from catalogdb.models.dust.reddening_files import AV_PER_UNIT
from catalogdb.models.dust.tiles import AV_PER_BAYESTAR_UNIT
from catalogdb.wording import argument

# Extinction over A_V for a star like the Sun, with the models' own dust curve. So a fit gives back what a map measured.
KS_PER_AV, R_PER_AV, G_PER_AV, BP_RP_PER_AV = 0.093, 0.834, 0.818, 0.427
AV_PER_G_DEPTH = 2.5 / math.log(10) / G_PER_AV
AV_PER_EDENHOFER_UNIT = 2.8  # Edenhofer et al. (2024)


class Values(NamedTuple):
    """In the map's unit, with the shape of the coordinates. NaN is off the map."""

    mean: np.ndarray
    std: np.ndarray | float = 0.0
    is_reliable: np.ndarray | None = None  # if the map says


def _plain(query: Any, places: Any) -> Values:
    return Values(query(places))


def _with_sigma(query: Any, places: Any) -> Values:
    return Values(*query(places, return_sigma=True))


def _sampled(query: Any, places: Any) -> Values:
    samples = query(places, mode="samples")
    return Values(samples.mean(axis=-1), samples.std(axis=-1))


def _bayestar(query: Any, places: Any) -> Values:
    samples, flags = query(places, mode="samples", return_flags=True)
    return Values(samples.mean(axis=-1), samples.std(axis=-1), flags["converged"] & flags["reliable_dist"])


def _decaps(query: Any, places: Any) -> Values:
    mean, flags = query(places, mode="mean", return_flags=True)
    return Values(mean, is_reliable=flags["converged"] & flags["reliable_dist"] & ~flags["infilled"])


def _edenhofer(query: Any, places: Any) -> Values:
    return _sampled(query, places) if query.n_samples else _plain(query, places)


@dataclass(frozen=True)
class Kind:
    query_class: str  # within dustmaps
    av_per_unit: float
    order: int  # of HEALPix pixels about as fine as the map's own
    farthest_kpc: float | None = None  # None for a map without distances
    read: Callable[[Any, Any], Values] = _plain
    is_density: bool = False
    options: Mapping[str, Any] = field(default_factory=dict)  # for opening it by name


KINDS = {
    "bayestar": Kind("bayestar:BayestarQuery", AV_PER_BAYESTAR_UNIT, 10, 60, _bayestar),
    "decaps": Kind("decaps:DECaPSQueryLite", AV_PER_DECAPS_UNIT, 11, 60, _decaps, options={"mean_only": True}),
    "edenhofer2023": Kind(
        "edenhofer2023:Edenhofer2023Query", AV_PER_EDENHOFER_UNIT, 8, 2, _edenhofer, options={"integrated": True}
    ),
    "leike2020": Kind("leike2020:Leike2020Query", AV_PER_G_DEPTH, 8, 0.6, is_density=True),
    "leike2019": Kind("leike_ensslin_2019:LeikeEnsslin2019Query", AV_PER_G_DEPTH, 7, 0.53, is_density=True),
    "marshall": Kind("marshall:MarshallQuery", 1 / KS_PER_AV, 9, 25, _with_sigma),
    "chen2014": Kind("chen2014:Chen2014Query", 1 / R_PER_AV, 10, 6, _with_sigma),
    "chen2018": Kind("chen2018:Chen2018Query", 1 / BP_RP_PER_AV, 10, 6),
    "iphas": Kind("iphas:IPHASQuery", 1.0, 9, 16, _sampled),
    "sfd": Kind("sfd:SFDQuery", AV_PER_SFD_UNIT, 10),
    "csfd": Kind("csfd:CSFDQuery", AV_PER_SFD_UNIT, 10),
    "planck": Kind("planck:PlanckQuery", AV_PER_UNIT["EBV"], 11),
    "planck_gnilc": Kind("planck:PlanckGNILCQuery", AV_PER_UNIT["EBV"], 11),
    "lenz2017": Kind("lenz2017:Lenz2017Query", AV_PER_UNIT["EBV"], 10),
    "gaia_tge": Kind("gaia_tge:GaiaTGEQuery", 1.0, 9),
    "burstein_heiles": Kind("bh:BHQuery", AV_PER_UNIT["EBV"], 7),
}
_OTHER = Kind("", math.nan, 8, 60)


def kind_of(query: Any, av_per_unit: float | None) -> Kind:
    """Any other function is taken to give the extinction up to each distance, or in all if it ignores them."""
    classes = {each.__name__.removesuffix("Lite") for each in type(query).__mro__}
    if "PG2010Query" in classes:
        raise CatalogError("This is a correction to SFD, not a map. Import a function that returns the sum of both.")
    for kind in KINDS.values():
        if kind.query_class.split(":")[1].removesuffix("Lite") in classes:
            if not getattr(query, "integrated", True):
                raise CatalogError(
                    "This map was opened as a density, which lacks its inner 69 pc. Use integrated=True."
                )
            return kind
    if not callable(query):
        raise CatalogError(f"A {type(query).__name__} is neither a query object of dustmaps, nor the name of a map.")
    if av_per_unit is None:
        raise CatalogError(f"The unit of a {type(query).__name__} is not known. Give {argument('av_per_unit')}.")
    return replace(_OTHER, farthest_kpc=None) if _ignores_distance(query) else _OTHER


def _ignores_distance(query: Any) -> bool:
    l, b = healpy.pix2ang(16, np.arange(3072), lonlat=True)
    near, far = (np.asarray(query(SkyCoord(l * deg, b * deg, at * kpc, frame="galactic"))) for at in (0.1, 30))
    if near.shape != l.shape:
        raise CatalogError(f"The query must return one value for each coordinate, and gave the shape {near.shape}.")
    return bool((near > 0).any()) and np.array_equal(near, far, equal_nan=True)


def open_query(name: str, file: Path | None) -> Any:
    """From the file, or else from where dustmaps has downloaded it."""
    if name not in KINDS:
        raise CatalogError(f"There is no map {name!r} in dustmaps. {suggest(name, KINDS)}")
    kind = KINDS[name]
    try:
        query_class = resolve_name(f"dustmaps.{kind.query_class}")
    except ImportError:
        raise CatalogError(
            f"The map {name!r} needs dustmaps. Install it: `pip install 'catalogdb[dustmaps]'`."
        ) from None
    try:
        with redirect_stdout(sys.stderr):
            return query_class(file and str(file), **kind.options)
    except (OSError, KeyError, ValueError) as error:
        raise CatalogError(
            f"dustmaps cannot read {file or name} ({error}). Download the map with "
            f"{query_class.__module__}.fetch() in Python, or give its {argument('file')}."
        ) from None
