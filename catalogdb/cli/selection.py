"""The options that select stars."""

import inspect
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from catalogdb import regions

_Bounds = tuple[float, float, float, float] | None

Release = Annotated[str | None, Option(metavar="NAME", help="The stars' release. By default, the newest.")]
Config = Annotated[
    str | None, Option(metavar="FILE.toml", help="A file of settings, or a config's name. By default, the last fitted.")
]
FittedConfig = Annotated[str | None, Option(metavar="NAME", help="By default, the config that was last fitted.")]
Region = regions.Region | None  # see `with_region`
Cone = Annotated[
    tuple[float, float, float] | None, Option(metavar="RA DEC RADIUS_DEG", help="Only stars in this circle.")
]
Box = Annotated[
    _Bounds, Option(metavar="RA_MIN RA_MAX DEC_MIN DEC_MAX", help="Only stars in this box; 350 10 crosses RA = 0.")
]
GalacticBox = Annotated[_Bounds, Option(metavar="L_MIN L_MAX B_MIN B_MAX", help="Only stars in this Galactic box.")]
Healpix = Annotated[
    tuple[int, int] | None, Option(metavar="ORDER PIXEL", help="Only stars in this nested, equatorial pixel.")
]
Moc = Annotated[Path | None, Option(metavar="FILE", help="Only stars in this MOC (FITS, JSON or text).")]
Where = Annotated[str | None, Option(metavar="SQL", help="Only stars that meet this condition on `stars` and `fits`.")]
CellPixels = Annotated[
    float | None, Option(metavar="N", help="Use square cells of the catalog's `x` and `y`, with this side.")
]
Threads = Annotated[int | None, Option(metavar="N", help="By default, one for each core.")]


def with_region(command: Callable[..., None]) -> Callable[..., None]:
    """Give a command the options of the sky's regions, in the place of its parameter `region`."""
    options = inspect.signature(_region_of).parameters

    @wraps(command)
    def with_options(**arguments: Any) -> None:
        region = _region_of(**{name: arguments.pop(name) for name in options})
        command(region=region, **arguments)

    signature = inspect.signature(command)
    parameters = [
        each for name, own in signature.parameters.items() for each in (options.values() if name == "region" else [own])
    ]
    with_options.__signature__ = signature.replace(parameters=parameters)  # type: ignore[attr-defined]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return with_options


def _region_of(
    cone: Cone = None, box: Box = None, galactic_box: GalacticBox = None, healpix: Healpix = None, moc: Moc = None
) -> regions.Region:
    """The sky that lies in every region given."""
    given = (
        regions.Cone(*cone) if cone else None,
        regions.Box(*box) if box else None,
        regions.Box(*galactic_box, galactic=True) if galactic_box else None,
        regions.Healpix(*healpix) if healpix else None,
        regions.Moc.read(moc) if moc else None,
    )
    return regions.Intersection(tuple(filter(None, given)))
