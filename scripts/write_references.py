"""Writes the reference pages of the manual from the code. Run `python -m scripts.write_references` after a change."""

import json
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import typer
from pydantic import BaseModel

from catalogdb.cli.app import app
from catalogdb.export.columns import column_glossary
from catalogdb.models.field.recipe import FieldRecipe
from catalogdb.models.resolved.recipe import ResolvedRecipe
from catalogdb.models.stellar.ingredients import Ingredients
from catalogdb.settings.base import Settings
from catalogdb.settings.field import FieldSettings
from catalogdb.settings.population import PopulationSettings
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.simulate.survey import Survey

ROOT = Path(__file__).resolve().parents[1]
REGION = ("cone", "box", "galactic_box", "healpix", "moc")
REGION_ROW = ("`REGION`", "Any of the options in the next table. A star must lie in every region given.")
FEWEST_SHARING = 4
NOTICE = "<!-- Written by scripts/write_references.py. -->"

Row = tuple[str, str]


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join("| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines)


def leaves(command: Any, words: tuple[str, ...]) -> Iterator[tuple[tuple[str, ...], Any]]:
    if not hasattr(command, "commands"):
        yield words, command
    for name, inner in getattr(command, "commands", {}).items():
        yield from leaves(inner, (*words, name))


def arguments(command: Any) -> list[Row]:
    """The options of a region count as one."""
    has_region = {each.name for each in command.params} >= set(REGION)
    own = [each for each in command.params if each.name not in ("db", "database", *(REGION if has_region else ()))]
    return described(command, own) + [REGION_ROW] * has_region


def described(command: Any, parameters: Iterable[Any]) -> list[Row]:
    records = (parameter.get_help_record(typer.Context(command)) for parameter in parameters)
    return [(f"`{name}`", " ".join(meaning.split())) for name, meaning in filter(None, records)]


def commands() -> Iterator[str]:
    """An option that many commands share, to the letter, is described once."""
    every = dict(leaves(typer.main.get_command(app), ("catalogdb",)))
    counts = Counter(row for command in every.values() for row in arguments(command))
    shared: dict[str, str] = {}
    for (name, meaning), count in counts.most_common():
        if count >= FEWEST_SHARING and name.startswith(("`-", REGION_ROW[0])):
            shared.setdefault(name, meaning)
    fit = every["catalogdb", "fit"]
    yield f"## Shared options\n\n{table(('Option', 'Meaning'), shared.items())}"
    yield table(("Region", "Meaning"), described(fit, [each for each in fit.params if each.name in REGION]))
    for words, command in every.items():
        usage = " ".join([*words, *command.collect_usage_pieces(typer.Context(command))])
        yield f"## {' '.join(words[1:])}\n\n`{usage}`"
        yield " ".join(command.help.split())
        if own := [row for row in arguments(command) if row not in shared.items()]:
            yield table(("Argument", "Meaning"), own)
        if others := [name for name, meaning in arguments(command) if shared.get(name) == meaning]:
            yield f"Shared: {', '.join(others)}."


def settings(title: str, model: type[BaseModel], shared: type[BaseModel] = BaseModel) -> str:
    inherited = {} if shared is BaseModel else shared.model_fields
    defaults = model.model_construct().model_dump(
        mode="json", warnings=False, exclude_none=True, exclude_defaults=False
    )
    rows = []
    for name, field in model.model_fields.items():
        if name not in inherited:
            default = f"`{json.dumps(defaults[name])}`" if defaults.get(name) not in (None, [], {}) else ""
            rows.append((f"`{name}`", "required" if field.is_required() else default, field.description or ""))
    return f"## {title}\n\n{table(('Setting', 'Default', 'Meaning'), rows)}"


def columns(title: str, entries: Mapping[str, Mapping[str, str]], prefix: str = "") -> str:
    rows = [(f"`{prefix}{name}`", entry.get("unit", ""), entry["description"]) for name, entry in entries.items()]
    return f"## {title}\n\n{table(('Column', 'Unit', 'Meaning'), rows)}"


def pages() -> dict[Path, str]:
    glossary = column_glossary()
    statistics = {name: {"description": meaning.capitalize()} for name, meaning in glossary["statistics"].items()}
    parts = {
        "commands": [
            "# Commands",
            "`DB` is a database's folder.",
            *commands(),
        ],
        "settings": [
            "# Settings",
            "A config or recipe is a TOML file of these keys. `fit --set KEY=VALUE` changes one for a run.",
            settings("Every fit", Settings),
            settings("Field stars", FieldSettings, Settings),
            settings("Resolved populations", ResolvedSettings, Settings),
            settings("Population fits, under `[population]`", PopulationSettings),
            settings("Every grid recipe", Ingredients),
            settings("Recipes for field stars", FieldRecipe, Ingredients),
            settings("Recipes for resolved populations", ResolvedRecipe, Ingredients),
            settings("Simulations", Survey),
        ],
        "columns": [
            "# Columns",
            "[Queries](queries.md) lists the views. What is unknown is NULL.",
            columns("Fitted quantities", glossary["quantities"]),
            columns("Their statistics", statistics, "{quantity}_"),
            columns("Columns of several views", glossary["columns"]),
            columns("Columns for each band", glossary["band_columns"], "{band}_"),
            *(columns(f"In `{view}`", entries) for view, entries in glossary["views"].items()),
        ],
    }
    return {ROOT / f"docs/{name}.md": "\n\n".join([NOTICE, *texts]) + "\n" for name, texts in parts.items()}


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text)
