"""`init`, `fit`, `sql` and `status`."""

import os
import shlex
import shutil
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer import Argument, Option

import catalogdb
from catalogdb.base.text import user_path
from catalogdb.cli import selection
from catalogdb.cli.selection import Region, with_region
from catalogdb.storage.asset_kinds import ASSET_SETTINGS
from catalogdb.storage.paths import Paths

if TYPE_CHECKING:
    import duckdb

app = typer.Typer()

DatabasePath = Annotated[Path, Argument(metavar="DB", help="The database's folder.")]
Assignments = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting. May be repeated.")
]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler's workers.")]
IdMap = Annotated[
    Path | None, Option(metavar="FILE", help="A table of old ids beside new ones, such as Gaia's dr2_neighbourhood.")
]
IdMapColumns = Annotated[
    tuple[str, str] | None,
    Option(metavar="OLD NEW", help="The id map's columns: that of the earlier release or parent, then the other."),
]


@app.command()
def init(db: DatabasePath) -> None:
    """Make an empty database."""
    existed = Paths(user_path(db)).marker.exists()
    catalogdb.init(db)
    typer.echo(f"{db} is already a database." if existed else f"Made the database {db}. Next: `catalogdb ingest`.")


@app.command()
@with_region
def fit(
    db: DatabasePath,
    release: selection.Release = None,
    config: Annotated[
        str | None, Option(metavar="FILE.toml", help="A file of settings, or the name of a config used before.")
    ] = None,
    assignments: Assignments = None,
    name: Annotated[
        str | None, Option("--name", metavar="NAME", help="The config's name. By default its file's, or `default`.")
    ] = None,
    region: Region = None,
    where: selection.Where = None,
    retry_failed: Annotated[bool, Option("--retry-failed", help="Also fit the selected stars that failed.")] = False,
    threads: selection.Threads = None,
    scheduler: Scheduler = None,
) -> None:
    """Fit the stars that have no result yet. Run it again to resume, or twice at once to share the work."""
    try:
        report = catalogdb.open(db).fit(
            release,
            config,
            overrides=overrides_of(assignments),
            name=name,
            region=region,
            where=where,
            retry_failed=retry_failed,
            threads=threads,
            scheduler=scheduler,
            progress=sys.stderr.isatty(),
        )
    except KeyboardInterrupt:
        typer.echo("Interrupted. The stars fitted so far are saved; run the same command to resume.", err=True)
        raise typer.Exit(130) from None
    typer.echo(report)
    if report.n_fitted:
        typer.echo(f"`catalogdb cite {shlex.quote(str(db))}` lists the models, maps and methods to cite.")


@app.command()
def sql(
    db: DatabasePath,
    query: Annotated[str, Argument(metavar="QUERY", help="DuckDB SQL over the views: stars, fits, draws, ...")],
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="FILE", help="Write every row here; the suffix gives the format.")
    ] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace the output file if it exists.")] = False,
    max_rows: Annotated[int, Option(metavar="N", min=1, help="The most rows to show on screen.")] = 100,
) -> None:
    """Run a query, and show its rows or write them to a file."""
    with catalogdb.open(db).query(query) as rows:
        if output is None:
            show_rows(rows, max_rows)
        else:
            write_rows(rows, output, overwrite)


@app.command()
def status(db: DatabasePath) -> None:
    """Show each release's progress under each config, with failures, time left and disk use."""
    typer.echo(catalogdb.open(db).status())


def overrides_of(assignments: list[str] | None) -> dict[str, Any]:
    from catalogdb.base.validation import parse_assignments

    return parse_assignments(assignments or (), as_text=ASSET_SETTINGS)


def report_stored(report: object) -> None:
    """The result is stored by now, so a closed pipe or a full log must not make the command fail."""
    try:
        typer.echo(report)
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or the flush at exit would fail too


def show_rows(rows: "duckdb.DuckDBPyRelation", max_rows: int) -> None:
    """A terminal gets the columns that fit; a pipe gets them all."""
    width = shutil.get_terminal_size().columns if sys.stdout.isatty() else 1_000_000
    rows.show(max_rows=max_rows, max_width=width)


def write_rows(rows: "duckdb.DuckDBPyRelation", path: Path, overwrite: bool) -> None:
    from catalogdb.export.tables import write_table

    typer.echo(f"Wrote {write_table(rows.to_arrow_reader(32_768), path, overwrite=overwrite):,} rows to {path}.")
