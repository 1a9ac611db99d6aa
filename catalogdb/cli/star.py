"""`star`."""

import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from catalogdb.base.text import user_path
from catalogdb.errors import CatalogError

app = typer.Typer()


def _file(meaning: str) -> typer.models.OptionInfo:
    return Option(metavar="FILE", help=meaning)


@app.command(no_args_is_help=True)
def star(
    words: Annotated[
        list[str] | None,
        Argument(
            metavar="[FILE] NAME=VALUE...",
            help="Magnitudes and measurements with their errors, such as G=9.12+-0.01 or parallax=12.3+-0.02, and any "
            "ra, dec and name. FILE has such lines, or is a table of one row.",
        ),
    ] = None,
    gaia: Annotated[
        str | None, Option(metavar="ID", help="Get the star with this DR3 id from the Gaia archive.")
    ] = None,
    survey: Annotated[
        str | None, Option(metavar="NAME", help="The presets that read a table, as for `ingest`.")
    ] = None,
    columns: Annotated[Path | None, Option(metavar="FILE.toml", help="A column map that reads a table.")] = None,
    config: Annotated[Path | None, Option(metavar="FILE.toml", help="A file of settings.")] = None,
    settings: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change one setting. May be repeated.")
    ] = None,
    db: Annotated[
        Path | None, Option("--db", metavar="DB", help="The database of any grid, map or offsets that a setting names.")
    ] = None,
    table: Annotated[Path | None, _file("Write the results as one row; the suffix gives the format.")] = None,
    draws: Annotated[Path | None, _file("Write the posterior's draws; the suffix gives the format.")] = None,
    latex: Annotated[Path | None, _file("Write a row of a LaTeX table, below its headings as comments.")] = None,
    sed: Annotated[Path | None, _file("Draw the fluxes against the best model.")] = None,
    corner: Annotated[Path | None, _file("Draw the posterior over each pair of quantities.")] = None,
    posteriors: Annotated[Path | None, _file("Draw the posterior over each quantity alone.")] = None,
    cite: Annotated[bool, Option("--cite", help="List the models, maps and methods to cite.")] = False,
    bibtex: Annotated[Path | None, _file("Write their papers as BibTeX.")] = None,
    overwrite: Annotated[bool, Option("--overwrite", help="Replace output files that exist.")] = False,
) -> None:
    """Fit one star from typed values or a small file, with no database."""
    from catalogdb.single.files import check_outputs, write_output
    from catalogdb.single.fit import fit_one
    from catalogdb.single.request import Sources
    from catalogdb.single.typed import assignments

    _spare_pandas()
    asked = {"table": table, "draws": draws, "latex": latex, "bibtex": bibtex}
    asked |= {"sed": sed, "corner": corner, "posteriors": posteriors}
    outputs = {kind: user_path(path) for kind, path in asked.items() if path}
    check_outputs(outputs, overwrite)
    file, lines = _divided(words or [])
    fit = fit_one(Sources(file, gaia, survey, columns, config), assignments([*lines, *(settings or ())]), db)
    typer.echo(fit)
    if cite:
        typer.echo(fit.cite())
    for kind, path in outputs.items():
        write_output(fit, kind, path, overwrite)
        typer.echo(f"Wrote {path}.")


def _spare_pandas() -> None:
    """pyarrow looks for pandas once, when it makes its first array. Importing it would take longer than the fit."""
    import pyarrow as pa

    class Refusal:
        def find_spec(self, name: str, *_: object, **__: object) -> None:
            if name == "pandas":
                raise ModuleNotFoundError(name)

    sys.meta_path.insert(0, refusal := Refusal())
    try:
        pa.array([0])
    finally:
        sys.meta_path.remove(refusal)


def _divided(words: list[str]) -> tuple[str | None, list[str]]:
    """The file, and the assignments. Those that the shell split, such as `G=9.12 ± 0.01`, are joined again."""
    files: list[str] = []
    lines: list[str] = []
    for word in words:
        if Path(word).suffix and user_path(word).is_file():
            files.append(word)
        elif "=" in word:
            lines.append(word)
        elif lines:
            lines[-1] += f" {word}"
        else:
            files.append(word)
    if len(files) > 1:
        raise CatalogError(f"{files[0]!r} and {files[1]!r} would be two files. Give one, or NAME=VALUE without spaces.")
    return (files[0] if files else None), lines
