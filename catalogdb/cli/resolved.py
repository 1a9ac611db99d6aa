"""`catalogdb resolved`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Argument, Option

import catalogdb
from catalogdb.cli.core import DatabasePath, show_rows, write_rows
from catalogdb.cli.selection import CellPixels, Config, FittedConfig, Region, Release, Threads, Where, with_region

if TYPE_CHECKING:
    import pyarrow as pa

app = typer.Typer()
group = typer.Typer(help="Posteriors, maps and tests of resolved populations.", no_args_is_help=True)
app.add_typer(group, name="resolved")

Output = Annotated[
    Path | None, Option("--output", "-o", metavar="FILE", help="Write every row here; the suffix gives the format.")
]
Overwrite = Annotated[bool, Option("--overwrite", help="Replace the output if it exists.")]
Cell = Annotated[float | None, Option(metavar="ARCSEC", help="The side of a cell. By default, 5.")]
Disk = Annotated[bool, Option("--disk", help="Double A_V, for the whole column of a disk galaxy.")]
MappedPopulation = Annotated[
    str | None,
    Option(metavar="NAME", help="Take the stars and the history from this stored fit, or map its own cells."),
]
IdlePoorFits = Annotated[bool, Option("--poor-fits", hidden=True)]  # every star counts now; scripts may still pass it

_MOST_ROWS_SHOWN = 200


def _show_or_write(table: "pa.Table", output: Path | None = None, overwrite: bool = False) -> None:
    import duckdb

    if output is None:
        show_rows(duckdb.from_arrow(table), _MOST_ROWS_SHOWN)
    else:
        write_rows(duckdb.from_arrow(table), output, overwrite)


@group.command()
def recipe(file: Annotated[Path, Argument(help="The TOML file to write.")], overwrite: Overwrite = False) -> None:
    """Write the recipe of a PHAT grid, to build as it is or to edit."""
    from catalogdb.models.resolved.recipe import write_phat_recipe

    write_phat_recipe(file, overwrite)
    typer.echo(f"Wrote {file}. Next: `catalogdb grid build DB {file} --name NAME`.")


@group.command()
def posterior(
    db: DatabasePath,
    source_id: Annotated[str, Argument(help="The star's id.")],
    quantities: Annotated[
        list[str] | None, Argument(help="One or two, such as `av logt`. With none, every model that matters.")
    ] = None,
    release: Release = None,
    config: FittedConfig = None,
    bins: Annotated[int, Option(metavar="N", help="The most bins for each quantity.")] = 200,
    output: Output = None,
    overwrite: Overwrite = False,
) -> None:
    """Give a star's full posterior in one dimension, in two, or model by model."""
    table = catalogdb.open(db).resolved.posterior(
        source_id, *quantities or (), release=release, config=config, bins=bins
    )
    _show_or_write(table, output, overwrite)


@group.command("av-map")
@with_region
def av_map(
    db: DatabasePath,
    output: Annotated[Path, Argument(help="The FITS file to write.")],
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
    overwrite: Overwrite = False,
) -> None:
    """Map the mean A_V and its error, from a fit of the stars as a population, as FITS images with a WCS."""
    from catalogdb.analysis.populations.av_map import check_map_path

    database = catalogdb.open(db)
    check_map_path(output, overwrite)
    image = database.resolved.av_map(
        cell,
        release=release,
        config=config,
        disk=disk,
        population=population,
        cell_pixels=cell_pixels,
        region=region,
        where=where,
        threads=threads,
        progress=sys.stderr.isatty(),
    )
    image.write(output, overwrite)
    typer.echo(f"{image}\nWrote {output}.")


@group.command()
def recovery(
    db: DatabasePath,
    release: Release = None,
    config: FittedConfig = None,
    output: Output = None,
    overwrite: Overwrite = False,
) -> None:
    """Compare a simulated release's fits with its truth: bias, scatter, and how often the intervals hold it."""
    _show_or_write(catalogdb.open(db).resolved.recovery(release, config), output, overwrite)


@group.command("export")
@with_region
def export_beast(
    db: DatabasePath,
    prefix: Annotated[Path, Argument(help="The files will be PREFIX_stats.fits and PREFIX_pdf1d.fits.")],
    release: Release = None,
    config: FittedConfig = None,
    region: Region = None,
    where: Where = None,
    pdf1d: Annotated[bool, Option(help="Write the 1-D posteriors too, at about 20 kB a star.")] = True,
    overwrite: Overwrite = False,
) -> None:
    """Write the BEAST's statistics and 1-D posterior files, for scripts that read them."""
    resolved = catalogdb.open(db).resolved
    paths = resolved.export_beast(
        prefix, release=release, config=config, region=region, where=where, pdf1d=pdf1d, overwrite=overwrite
    )
    typer.echo(f"Wrote {' and '.join(map(str, paths))}.")


@group.command()
def trimming(db: DatabasePath, config: Annotated[Path, Argument(help="A TOML file of settings.")]) -> None:
    """Count the models that a config keeps, and those that it trims as saturated or of zero completeness."""
    _show_or_write(catalogdb.open(db).resolved.trimming(config))


@group.command()
def wavelengths(
    db: DatabasePath,
    model_ids: Annotated[list[int], Argument(help="Models' numbers, such as a fit's `best_model_id`.")],
    grid: Annotated[str, Option(metavar="NAME", help="Their grid.")],
) -> None:
    """Give each band's effective wavelength, in Å, for some models."""
    _show_or_write(catalogdb.open(db).resolved.effective_wavelengths(grid, model_ids))
