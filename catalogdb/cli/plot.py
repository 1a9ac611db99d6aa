"""`catalogdb plot` and `catalogdb report`."""

import sys
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import catalogdb
from catalogdb.base.text import user_path
from catalogdb.cli.core import DatabasePath
from catalogdb.cli.resolved import Cell, Disk, IdlePoorFits, MappedPopulation
from catalogdb.cli.selection import CellPixels, Config, FittedConfig, Region, Release, Threads, Where, with_region

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from catalogdb.api.plots import Plots

app = typer.Typer()
group = typer.Typer(help="Draw stars, fits and maps.", no_args_is_help=True)
app.add_typer(group, name="plot")

Picture = Annotated[Path, Argument(metavar="FILE", help="The picture to write: .png, .pdf, .svg, .jpg or .webp.")]
DustMapName = Annotated[str, Argument(metavar="MAP", help="A stored 3D dust map.")]
SourceId = Annotated[str, Argument(metavar="SOURCE_ID", help="The star's id.")]
PopulationName = Annotated[str, Argument(metavar="NAME", help="A stored population fit.")]
Label = Annotated[
    str | None, Option("--label", metavar="LABEL", help="One of the fit's regions. By default, they are added up.")
]
Color = Annotated[
    str | None, Option(metavar="SQL", help="Colour by an expression, `uncertainty` or `luminosity_uncertainty`.")
]
Quantities = Annotated[
    list[str] | None, Option("--quantity", "-q", metavar="NAME", help="Show this one, such as `av`. May be repeated.")
]
PoorFits = Annotated[bool, Option("--poor-fits", help="Also show stars with the status `poor_fit`.")]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the file if it exists.")]
NoCaption = Annotated[bool, Option("--no-caption", help="Leave out the line that names the data, as for a paper.")]


def _draw(db: Path, file: Path, overwrite: bool, no_caption: bool, draw: Callable[["Plots"], "Figure"]) -> None:
    from catalogdb.plots.files import check_picture_path, save

    database = catalogdb.open(db)
    check_picture_path(user_path(file), overwrite)
    figure = draw(database.plot)
    if no_caption:
        figure.suptitle("")
    save(figure, file, overwrite)
    typer.echo(f"Wrote {file}.")


@group.command()
@with_region
def extinction(
    db: DatabasePath,
    file: Picture,
    release: Release = None,
    config: FittedConfig = None,
    profile: Annotated[
        str | None,
        Option(metavar="NAME", help="A stored dust profile. By default the release's newest, unless --where."),
    ] = None,
    no_profile: Annotated[bool, Option("--no-profile", help="Show the stars alone.")] = False,
    region: Region = None,
    where: Where = None,
    poor_fits: PoorFits = False,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """Distance against extinction, with the fitted dust profile."""
    chosen = False if no_profile else profile or True
    _draw(
        db,
        file,
        overwrite,
        no_caption,
        lambda p: p.extinction(release, config, profile=chosen, region=region, where=where, poor_fits=poor_fits),
    )


@group.command()
@with_region
def hr(
    db: DatabasePath,
    file: Picture,
    release: Release = None,
    config: FittedConfig = None,
    color: Color = None,
    region: Region = None,
    where: Where = None,
    poor_fits: PoorFits = False,
    track: Annotated[
        list[float] | None, Option(metavar="MASS", help="Add the track of this many solar masses. May be repeated.")
    ] = None,
    tracks: Annotated[bool, Option("--tracks", help="Add tracks that span the stars' masses.")] = False,
    isochrone: Annotated[
        list[float] | None, Option(metavar="GYR", help="Add the isochrone of this age. May be repeated.")
    ] = None,
    isochrones: Annotated[bool, Option("--isochrones", help="Add isochrones that span the stars' ages.")] = False,
    feh: Annotated[
        float | None, Option(metavar="DEX", help="[Fe/H] of the tracks and isochrones. By default, the stars' median.")
    ] = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """The Hertzsprung-Russell diagram of the posterior medians."""

    def draw(plot: "Plots") -> "Figure":
        return plot.hr(
            release,
            config,
            color=color,
            region=region,
            where=where,
            poor_fits=poor_fits,
            tracks=track or tracks,
            isochrones=isochrone or isochrones,
            feh=feh,
        )

    _draw(db, file, overwrite, no_caption, draw)


@group.command()
@with_region
def cmd(
    db: DatabasePath,
    blue: Annotated[str, Argument(help="The bluer band of the colour, or SQL for a magnitude.")],
    red: Annotated[str, Argument(help="The redder one.")],
    file: Picture,
    release: Release = None,
    config: FittedConfig = None,
    color: Color = None,
    region: Region = None,
    where: Where = None,
    magnitude: Annotated[
        str | None, Option(metavar="BAND", help="The band, or SQL, of the vertical axis. By default, the redder one.")
    ] = None,
    min_snr: Annotated[float, Option(metavar="N", help="Leave out stars with less signal to noise in a band.")] = 3.0,
    absolute: Annotated[bool, Option("--absolute", help="Take off each star's fitted distance modulus.")] = False,
    cluster: Annotated[str | None, Option(metavar="NAME", help="Show this cluster's members and isochrone.")] = None,
    label: Annotated[str | None, Option(metavar="VALUE", help="Which cluster, if that fit is by group.")] = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """A colour-magnitude diagram. It needs no fit."""

    def draw(plot: "Plots") -> "Figure":
        return plot.cmd(
            blue,
            red,
            release,
            config,
            color=color,
            region=region,
            where=where,
            absolute=absolute,
            cluster=cluster,
            label=label,
            magnitude=magnitude,
            min_snr=min_snr,
        )

    _draw(db, file, overwrite, no_caption, draw)


@group.command()
@with_region
def scatter(
    db: DatabasePath,
    x: Annotated[str, Argument(help="SQL for the horizontal axis.")],
    y: Annotated[str, Argument(help="SQL for the vertical axis.")],
    file: Picture,
    release: Release = None,
    config: FittedConfig = None,
    color: Color = None,
    region: Region = None,
    where: Where = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """One SQL expression against another."""
    _draw(
        db,
        file,
        overwrite,
        no_caption,
        lambda plot: plot.scatter(x, y, release, config, color=color, region=region, where=where),
    )


@group.command()
@with_region
def sky(
    db: DatabasePath,
    file: Picture,
    value: Annotated[
        str, Option(metavar="SQL", help="An aggregate such as `median(av_p50)`, or an expression to average.")
    ] = "count(*)",
    release: Release = None,
    config: FittedConfig = None,
    region: Region = None,
    where: Where = None,
    galactic: Annotated[bool, Option("--galactic", help="Use Galactic coordinates.")] = False,
    order: Annotated[int | None, Option(metavar="N", help="The cells' HEALPix order. By default, to suit.")] = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """A map of any SQL expression, over a small field or the whole sky."""
    _draw(
        db,
        file,
        overwrite,
        no_caption,
        lambda p: p.sky(value, release, config, region=region, where=where, galactic=galactic, order=order),
    )


@group.command("av-map")
@with_region
def av_map(
    db: DatabasePath,
    file: Picture,
    cell: Cell = None,
    cell_pixels: CellPixels = None,
    disk: Disk = False,
    population: MappedPopulation = None,
    release: Release = None,
    config: Config = None,
    region: Region = None,
    where: Where = None,
    threads: Threads = None,
    poor_fits: IdlePoorFits = False,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """The mean A_V of a resolved population in square cells, beside its errors."""

    def draw(plot: "Plots") -> "Figure":
        return plot.av_map(
            cell,
            release,
            config,
            disk=disk,
            population=population,
            cell_pixels=cell_pixels,
            region=region,
            where=where,
            threads=threads,
            progress=sys.stderr.isatty(),
        )

    _draw(db, file, overwrite, no_caption, draw)


@group.command()
def history(
    db: DatabasePath,
    name: PopulationName,
    file: Picture,
    label: Label = None,
    linear: Annotated[bool, Option("--linear", help="Show age on a linear axis, as suits an old population.")] = False,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """A population's rate of star formation, the cumulative form of that, and its metallicity, against age."""
    _draw(db, file, overwrite, no_caption, lambda plot: plot.history(name, label=label, linear=linear))


@group.command()
def hess(
    db: DatabasePath,
    name: PopulationName,
    file: Picture,
    blue: Annotated[
        str | None, Option(metavar="BAND", help="The colour's bluer band. By default, one that most stars have.")
    ] = None,
    red: Annotated[str | None, Option(metavar="BAND", help="Its redder one.")] = None,
    magnitude: Annotated[
        str | None, Option(metavar="BAND", help="The band of the vertical axis. By default, the redder one.")
    ] = None,
    label: Label = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """The observed, model and residual Hess diagrams of a population fit."""
    _draw(db, file, overwrite, no_caption, lambda plot: plot.hess(name, blue, red, magnitude=magnitude, label=label))


@group.command()
@with_region
def residuals(
    db: DatabasePath,
    file: Picture,
    release: Release = None,
    config: FittedConfig = None,
    region: Region = None,
    where: Where = None,
    sigmas: Annotated[bool, Option("--sigmas", help="In standard deviations of flux, rather than in mag.")] = False,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """Each band's residuals against magnitude."""
    _draw(
        db,
        file,
        overwrite,
        no_caption,
        lambda plot: plot.residuals(release, config, region=region, where=where, sigmas=sigmas),
    )


@group.command()
def sed(
    db: DatabasePath,
    source_id: SourceId,
    file: Picture,
    release: Release = None,
    config: FittedConfig = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """A star's spectral energy distribution against its model and that model's spectrum."""
    _draw(db, file, overwrite, no_caption, lambda plot: plot.sed(source_id, release, config))


@group.command()
def corner(
    db: DatabasePath,
    source_id: SourceId,
    file: Picture,
    release: Release = None,
    config: FittedConfig = None,
    quantities: Quantities = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """A star's posterior over each pair of quantities."""
    _draw(
        db,
        file,
        overwrite,
        no_caption,
        lambda plot: plot.corner(source_id, release, config, quantities=quantities or ()),
    )


@group.command()
def posteriors(
    db: DatabasePath,
    source_id: SourceId,
    file: Picture,
    release: Release = None,
    config: FittedConfig = None,
    quantities: Quantities = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """A star's posterior over each quantity alone."""
    _draw(
        db,
        file,
        overwrite,
        no_caption,
        lambda plot: plot.posteriors(source_id, release, config, quantities=quantities or ()),
    )


@group.command()
def noise(
    db: DatabasePath,
    name: Annotated[str, Argument(metavar="NOISE_MODEL", help="A noise model from `noise build`.")],
    file: Picture,
    color: Annotated[
        tuple[str, str] | None,
        Option(metavar="BLUE RED", help="The bands of the colour-magnitude plane. By default, the middle two."),
    ] = None,
    density_bin: Annotated[int, Option(metavar="N", help="The bin of source density, from 0 for the sparsest.")] = 0,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """The artificial stars' bias, scatter and completeness in each band, and their joint completeness."""
    _draw(db, file, overwrite, no_caption, lambda plot: plot.noise(name, color=color or (), density_bin=density_bin))


@group.command()
def recovery(
    db: DatabasePath,
    file: Picture,
    release: Release = None,
    config: FittedConfig = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """Fitted against true values, for a simulated release of resolved stars."""
    _draw(db, file, overwrite, no_caption, lambda plot: plot.recovery(release, config))


@group.command()
def dust_sky(
    db: DatabasePath,
    name: DustMapName,
    file: Picture,
    distance: Annotated[float, Option(metavar="KPC", help="Show the dust out to here.")],
    beyond: Annotated[float | None, Option(metavar="KPC", help="Show only the dust beyond here.")] = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """The sky in a 3D dust map's A_V, out to a distance."""
    _draw(db, file, overwrite, no_caption, lambda plot: plot.dust_sky(name, distance, beyond=beyond))


@group.command()
def dust_slice(
    db: DatabasePath,
    name: DustMapName,
    file: Picture,
    l: Annotated[
        float | None, Option(metavar="DEG", help="Slice upright through the plane, at this longitude.")
    ] = None,
    b: Annotated[float | None, Option(metavar="DEG", help="Or slice at this latitude.")] = None,
    distance: Annotated[float | None, Option(metavar="KPC", help="How far to show.")] = None,
    no_caption: NoCaption = False,
    overwrite: Overwrite = False,
) -> None:
    """A 3D dust map's density in a slice through the Sun: by default the Galactic plane, or a field's middle."""
    _draw(db, file, overwrite, no_caption, lambda plot: plot.dust_slice(name, l=l, b=b, distance=distance))


@app.command()
def report(
    db: DatabasePath,
    file: Annotated[Path, Argument(metavar="FILE.html", help="The page to write.")],
    release: Release = None,
    config: FittedConfig = None,
    overwrite: Overwrite = False,
) -> None:
    """Write one self-contained HTML page on the quality of a release's fits."""
    catalogdb.open(db).plot.report(file, release, config, overwrite=overwrite)
    typer.echo(f"Wrote {file}.")
