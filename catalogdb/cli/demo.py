"""`demo` and `simulate`."""

import shlex
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import catalogdb
from catalogdb.cli.core import DatabasePath, show_rows

app = typer.Typer()

Repeated = list[str] | None


@app.command()
def demo(
    folder: Annotated[Path, Argument(metavar="DIR", help="Where to put the database and picture.")] = Path("demo"),
) -> None:
    """Simulate stars behind a cloud, fit them, query them and draw them."""
    from catalogdb.demo import CLOUD_AV, CLOUD_KPC, QUERY, Demo

    run = Demo.start(folder)
    typer.echo(f"Simulating stars around a cloud of A_V = {CLOUD_AV} at {CLOUD_KPC} kpc.")
    run.simulate()
    typer.echo("Fitting them. The first fit on a machine waits for the engine to compile.")
    typer.echo(f"{run.fit(progress=sys.stderr.isatty())}\n\n{QUERY}")
    with run.db.query(QUERY) as rows:
        show_rows(rows, max_rows=20)
    db = shlex.quote(str(run.db_path))
    typer.echo(
        f"Saved {run.draw()}. Try next:\n"
        f"  catalogdb status {db}\n"
        f'  catalogdb sql {db} "select source_id, distance_p50, av_p50, mini_p50 from fits limit 10"\n'
        f"  catalogdb dust profile {db} --name cloud\n"
        f"  catalogdb ingest {db} YOUR_FILE --release mine && catalogdb fit {db}"
    )


@app.command()
def simulate(
    db: DatabasePath,
    release: Annotated[str, Option(metavar="NAME", help="The name of the new release.")],
    stars: Annotated[int, Option(metavar="N", help="How many stars to list.")] = 1000,
    config: Annotated[str | None, Option(metavar="FILE.toml", help="The grid and priors, as for `fit`.")] = None,
    seed: Annotated[int, Option(help="The same seed gives the same stars.")] = 0,
    band: Annotated[Repeated, Option(metavar="NAME", help="A band to observe. May be repeated.")] = None,
    brighter_than: Annotated[Repeated, Option(metavar="BAND=MAG", help="List only stars this bright.")] = None,
    assignments: Annotated[
        Repeated,
        Option("--survey", metavar="KEY=VALUE", help="How stars are observed: l, b, depth_mag, clouds, noise, ..."),
    ] = None,
) -> None:
    """Draw a catalog from a grid's priors. The truth goes in the view `truth`."""
    from catalogdb.base.validation import parse_assignments

    options = {"seed": seed, "brighter_than": parse_assignments(brighter_than or ())} | (
        {"bands": band} if band else {}
    )
    made = catalogdb.open(db).simulate(release, stars, config, **options | parse_assignments(assignments or ()))
    typer.echo(f"Release {made.name!r} has {made.n_stars:,} simulated stars.")
