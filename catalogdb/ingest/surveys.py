"""The presets for surveys, as read from their TOML files."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field, fields
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from catalogdb.base.validation import read_toml
from catalogdb.errors import CatalogError, suggest
from catalogdb.ingest.column_map import ColumnMap, parse_column_map
from catalogdb.wording import argument

FOLDER = Path(__file__).parent / "presets"


@dataclass(frozen=True)
class Preset:
    """A survey's column map, and what tells the survey where the names of its bands do not."""

    name: str
    description: str
    columns: ColumnMap
    # Of its positions: the first and last of its `years`, and `columns` that date a row.
    epoch: dict[str, list[Any]] = field(default_factory=dict)
    signature: Sequence[str] = ()  # columns of which any one identifies the survey
    mentioned_as: str | None = None  # a pattern for its name in a file's header or a column's description
    assumed: bool = False  # takes its columns unless something speaks for another survey
    needs_signature: bool = False  # its names for bands are too common to hint at it
    gaia_release: int | None = None
    note: str | None = None

    @cached_property
    def band_columns(self) -> set[str]:
        """The columns whose names suggest this survey. A lone letter does not: `z` may be a redshift."""
        return {rule.column for rules in self.columns.bands.values() for rule in rules if len(rule.column) > 1}


@cache
def preset_names() -> list[str]:
    return sorted(path.stem for path in FOLDER.glob("*.toml"))


def survey_names(given: str | Sequence[str] | None) -> tuple[str, ...]:
    """The presets that a user names, in a list or between commas."""
    names = ",".join([given] if isinstance(given, str) else given or ())
    return tuple(filter(None, map(str.strip, names.lower().replace("-", "_").split(","))))


@cache
def get_preset(name: str) -> Preset:
    if name not in preset_names():
        raise CatalogError(f"There is no survey preset named {name!r}. {suggest(name, preset_names(), 30)}")
    document = _document(name)
    facts = {key.name: document.pop(key.name) for key in fields(Preset) if key.name in document}
    filters, rules = document.pop("filters", {}), document.pop("each_filter", [])
    document["bands"] = {band: _filled_in(rules, words) for band, words in filters.items()}
    return Preset(name, columns=parse_column_map(document, f"the preset {name}"), **facts)


@cache
def survey_band_columns() -> Counter[str]:
    """For each name of a column that suggests a band, how many surveys use that name."""
    presets = (preset for preset in map(get_preset, preset_names()) if not preset.needs_signature)
    return Counter(column for preset in presets for column in preset.band_columns)


def listed_presets(presets: Sequence[Preset]) -> str:
    return "".join(f"\n  {argument('survey', preset.name)}: {preset.description}" for preset in presets)


def _document(name: str) -> dict[str, Any]:
    document = read_toml(FOLDER / f"{name}.toml")
    return _document(document.pop("extends")) | document if "extends" in document else document


def _filled_in(rules: list[dict[str, Any]], words: dict[str, Any]) -> list[dict[str, Any]]:
    """The rules with each {word} replaced. A fraction that stands alone stays a number."""
    text = json.dumps(rules)
    for key, word in words.items():
        text = text.replace(f'"{{{key}}}"', json.dumps(word)).replace(f"{{{key}}}", str(word))
    return json.loads(text)
