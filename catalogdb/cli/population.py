"""`catalogdb population`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

import catalogdb
from catalogdb.cli.core import Assignments, DatabasePath, Scheduler, overrides_of, report_stored
from catalogdb.cli.selection import CellPixels, Config, Region, Release, Threads, Where, with_region

app = typer.Typer()
group = typer.Typer(help="Fit a population's history, metals, distance and dust.", no_args_is_help=True)
app.add_typer(group, name="population")


@group.command()
@with_region
def fit(
    db: DatabasePath,
    name: Annotated[str, Option("--name", metavar="NAME", help="The result's name.")],
    release: Release = None,
    config: Config = None,
    single: Annotated[
        bool, Option("--single", help="Fit one age, metallicity, distance and A_V, in place of a history.")
    ] = False,
    assignments: Assignments = None,
    region: Region = None,
    where: Where = None,
    group_by: Annotated[
        str | None, Option(metavar="COLUMN", help="Make one fit for each value of this column of `stars`, or of SQL.")
    ] = None,
    cell: Annotated[
        float | None, Option(metavar="ARCSEC", help="Make one fit for each square cell of the sky, with this side.")
    ] = None,
    cell_pixels: CellPixels = None,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Fit the selected stars as a population, whole or by region. Run it again to resume.

    The result goes into the views populations, histories, population_samples, history_samples and population_stars.
    """
    try:
        stored = catalogdb.open(db).populations.fit(
            release,
            config,
            name=name,
            single=single,
            overrides=overrides_of(assignments),
            region=region,
            where=where,
            group_by=group_by,
            cell_arcsec=cell,
            cell_pixels=cell_pixels,
            threads=threads,
            scheduler=scheduler,
            progress=sys.stderr.isatty(),
        )
    except KeyboardInterrupt:
        typer.echo("Interrupted. Any regions fitted so far are saved; run the same command to resume.", err=True)
        raise typer.Exit(130) from None
    report_stored(stored)


@group.command()
def show(db: DatabasePath, name: Annotated[str, Argument(metavar="NAME", help="The fit's name.")]) -> None:
    """Print a stored fit's report again."""
    typer.echo(catalogdb.open(db).populations.open(name))


@group.command("list")
def list_fits(db: DatabasePath) -> None:
    """List the stored fits."""
    fits = catalogdb.open(db).populations.list()
    typer.echo("\n".join(each.headline for each in fits) or fits)
