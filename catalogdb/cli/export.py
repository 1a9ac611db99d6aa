"""The command that takes results out."""

from pathlib import Path
from typing import Annotated

import typer

import catalogdb
from catalogdb.cli.core import DatabasePath
from catalogdb.cli.selection import FittedConfig, Region, Release, with_region

app = typer.Typer()


@app.command()
@with_region
def export(
    database: DatabasePath,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="Its suffix gives the format.", show_default=False)],
    release: Release = None,
    config: FittedConfig = None,
    view: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="fits, fits_with_draws, draws, models, stars, photometry, set_aside, or a population fit's.",
        ),
    ] = "fits",
    region: Region = None,
    where: Annotated[
        str | None, typer.Option(metavar="SQL", help="A condition on the columns of the view, `stars` and `fits`.")
    ] = None,
    columns: Annotated[
        str, typer.Option(metavar="A,B,...", help="Only these. A quantity such as teff is its median and interval.")
    ] = "",
    format: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="parquet, fits, csv, tsv, ecsv, votable, latex, mrt, hats or brutus."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the file if it exists.")] = False,
) -> None:
    """Write a release's results to a file, with units and provenance.

    The suffix .tex gives a LaTeX table, .mrt a journal's machine-readable table, .hats a HATS folder, and .h5
    brutus's file of results.
    """
    n_rows = catalogdb.open(database).export(
        file,
        release=release,
        config=config,
        view=view,
        region=region,
        where=where,
        columns=[name.strip() for name in columns.split(",") if name.strip()],
        format=format,
        overwrite=overwrite,
    )
    typer.echo(f"Wrote {n_rows:,} rows to {file}.")
