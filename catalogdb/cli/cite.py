"""`cite`."""

from typing import Annotated, Literal

import typer
from typer import Option

import catalogdb
from catalogdb.cli.core import DatabasePath
from catalogdb.cli.selection import FittedConfig, Release

app = typer.Typer()


@app.command()
def cite(
    db: DatabasePath,
    release: Release = None,
    config: FittedConfig = None,
    cluster: Annotated[str | None, Option(metavar="NAME", help="A cluster fit, in place of a config.")] = None,
    population: Annotated[str | None, Option(metavar="NAME", help="A population fit, in place of a config.")] = None,
    format: Annotated[
        Literal["text", "bibtex", "bibcodes"], Option(help="A table, BibTeX entries, or a list for ADS.")
    ] = "text",
) -> None:
    """List the models, maps and methods that a fit used, with the papers to cite."""
    found = catalogdb.open(db).cite(release, config, cluster=cluster, population=population)
    typer.echo(found if format == "text" else getattr(found, format)())
