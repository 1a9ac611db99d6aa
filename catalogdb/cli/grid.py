"""`grid ...` and `bands`."""

from pathlib import Path
from typing import Annotated

import typer

import catalogdb
from catalogdb.cli.core import DatabasePath

app = typer.Typer()
grid = typer.Typer(help="Import, build and list grids of stellar models.", no_args_is_help=True)
app.add_typer(grid, name="grid")

NAME_HELP = "The name by which a config's `grid` setting will refer to it."


@grid.command("import")
def import_grid(
    db: DatabasePath,
    file: Annotated[Path, typer.Argument(help="A brutus grid (.h5) or a BEAST SED grid (.hd5).")],
    name: Annotated[str, typer.Option(help=NAME_HELP)],
    vega: Annotated[Path | None, typer.Option(help="For a BEAST grid, the vega.hd5 that it was made with.")] = None,
) -> None:
    """Import a grid that brutus or the BEAST made."""
    typer.echo(catalogdb.open(db).grids.import_file(file, name, vega))


@grid.command()
def build(
    db: DatabasePath,
    recipe: Annotated[Path, typer.Argument(help="A TOML recipe.")],
    name: Annotated[str | None, typer.Option(help=NAME_HELP)] = None,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Count the models and show the memory that they need, but store nothing.")
    ] = False,
) -> None:
    """Build a grid from tracks, atmospheres, a dust curve and passbands."""
    typer.echo(catalogdb.open(db).grids.build(recipe, name, dry_run))


@grid.command("list")
def list_grids(db: DatabasePath) -> None:
    """Describe each of a database's grids."""
    typer.echo(catalogdb.open(db).grids.list())


@app.command()
def bands(containing: Annotated[str, typer.Argument(help="List only the names that contain this.")] = "") -> None:
    """List the bands that are known by name, with their photometric systems."""
    from catalogdb.base.bands import get_band, known_bands

    found = [band for name, band in known_bands().items() if containing.lower() in name.lower()]
    lines = [f"{'band':<22}{'system':<8}{'pivot (µm)':>10}{'AB − Vega':>12}"]
    for band in found or [get_band(containing)]:
        note = "" if band.has_curve else "  imported grids only"
        lines.append(f"{band.name:<22}{band.system:<8}{band.pivot_um:>10.3f}{band.ab_minus_vega:>12.3f}{note}")
    typer.echo("\n".join(lines))
