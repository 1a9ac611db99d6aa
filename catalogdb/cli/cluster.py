"""`catalogdb cluster`."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

import catalogdb
from catalogdb.cli.core import DatabasePath, Scheduler, report_stored
from catalogdb.cli.selection import Config, Region, Release, Threads, Where, with_region

app = typer.Typer()
group = typer.Typer(help="Fit star clusters.", no_args_is_help=True)
app.add_typer(group, name="cluster")

Range = tuple[float, float] | None


@group.command()
@with_region
def fit(
    db: DatabasePath,
    release: Release = None,
    config: Config = None,
    name: Annotated[str | None, Option(help="The result's name. By default the release's, numbered if taken.")] = None,
    region: Region = None,
    where: Where = None,
    group_by: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Fit a cluster for each value of this column of `stars`, or of SQL."),
    ] = None,
    age_gyr: Annotated[Range, Option(metavar="MIN MAX", help="The prior's range. By default, the models'.")] = None,
    feh: Annotated[Range, Option(metavar="MIN MAX", help="The prior's range. By default, near the disk's.")] = None,
    distance_kpc: Annotated[Range, Option(metavar="MIN MAX", help="The prior's range. By default, the stars'.")] = None,
    av: Annotated[Range, Option(metavar="MIN MAX", help="The prior's range. By default, the stars'.")] = None,
    parallax_offset_error_mas: Annotated[
        float, Option(metavar="MAS", help="The error that all the parallaxes share, which does not average away.")
    ] = 0.02,
    proper_motions: Annotated[bool, Option(help="Let proper motions help to tell members, where given.")] = True,
    threads: Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Fit the age, [Fe/H], distance and A_V of the selected stars, or of each group. Run it again to resume.

    The result goes into the views clusters, cluster_members and cluster_samples.
    """
    try:
        stored = catalogdb.open(db).clusters.fit(
            release,
            config,
            name=name,
            region=region,
            where=where,
            group_by=group_by,
            age_gyr=age_gyr,
            feh=feh,
            distance_kpc=distance_kpc,
            av=av,
            parallax_offset_error_mas=parallax_offset_error_mas,
            proper_motions=proper_motions,
            threads=threads,
            scheduler=scheduler,
            progress=sys.stderr.isatty(),
        )
    except KeyboardInterrupt:
        typer.echo("Interrupted. Any clusters fitted so far are saved; run the same command to resume.", err=True)
        raise typer.Exit(130) from None
    report_stored(stored)


@group.command()
def show(
    db: DatabasePath,
    name: Annotated[str, Argument(metavar="NAME", help="The fit's name.")],
    label: Annotated[str | None, Option(metavar="VALUE", help="One cluster of a fit by group.")] = None,
) -> None:
    """Print a stored fit's report again."""
    typer.echo(catalogdb.open(db).clusters.open(name, label))
