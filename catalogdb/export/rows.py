"""The rows and columns of a view that go to a file or a table."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import duckdb

from catalogdb.base.files import timestamp
from catalogdb.errors import CatalogError, suggest
from catalogdb.export.columns import INTERVAL, Meaning
from catalogdb.export.own_columns import own_columns
from catalogdb.export.stream import Stream, describe
from catalogdb.sql import identifier, literal
from catalogdb.storage.asset_kinds import GROUP_VIEWS
from catalogdb.storage.configs import Config
from catalogdb.storage.selection import Selection
from catalogdb.version import __version__

OF_A_FIT = ("fits", "fits_with_draws", "draws", "models")
VIEWS = (*OF_A_FIT, "stars", "photometry", "set_aside", *GROUP_VIEWS)
WITH_STARS_COLUMNS = ("fits", "fits_with_draws", "draws", "photometry")
ORDERS = {"draws": "", "photometry": "", "models": "ORDER BY model_id", "set_aside": 'ORDER BY file, "row"'}
ORDERS |= dict.fromkeys(GROUP_VIEWS, "")  # they are stored by group, sample and age


@dataclass(frozen=True)
class Rows:
    """The rows of a view that belong to some stars."""

    selection: Selection
    view: str
    columns: Sequence[str] = ()  # by default, all of the view's

    def __post_init__(self) -> None:
        if self.view not in VIEWS:
            raise CatalogError(f"Cannot export the view {self.view!r}. {suggest(self.view, VIEWS)}")

    @property
    def config(self) -> Config | None:
        return self.selection.fitted_config if self.view in OF_A_FIT else None

    @cached_property
    def query(self) -> str:
        """One release's rows with that release's own columns and types, whatever else the database holds."""
        selection, release = self.selection, self.selection.release
        if self.view == "stars":
            hidden = "release, _star_key, _healpix_29, _galactic_29"
            if not release.has_positions:
                return f"SELECT * EXCLUDE ({hidden}, ra, dec, l, b) FROM {selection.stars()}"
            return f"SELECT * EXCLUDE ({hidden}), _healpix_29 FROM {selection.stars()}"
        if self.view == "models":
            grid = literal(selection.fitted_config.settings["grid"])
            return f"FROM (FROM models WHERE grid = {grid} AND {selection.condition})"
        if self.view in GROUP_VIEWS:
            return f"FROM {self.view} WHERE release = {literal(release.name)} AND {selection.condition}"
        columns = (
            "*" if self.view == "set_aside" else f"* REPLACE (source_id::{release.columns['source_id']} AS source_id)"
        )
        return f"SELECT {columns} FROM {selection.view(self.view, per_config=self.view in OF_A_FIT)}"

    @property
    def provenance(self) -> dict[str, Any]:
        release = self.selection.release
        ingest = {key: release.provenance.get(key) for key in ("files", "surveys", "parallax_zero_point", "cuts")}
        facts = {"software": f"catalogdb {__version__}", "exported_at": timestamp(), "view": self.view}
        facts |= {"release": release.name, "where": self.selection.wording or "true"}
        if config := self.config:
            facts |= {"config": config.name, "config_key": config.key}
        settings = {"settings": config.settings} if config else {}
        return {**facts, **settings, "ingest": ingest | {"bands": release.bands, "parent": release.parent}}

    def stream(self, connection: duckdb.DuckDBPyConnection) -> Stream:
        """The chosen columns, in order of the rows' ids. A fit's may be joined by those of its star."""
        release, in_view = self.selection.release, connection.sql(self.query).columns
        borrowable = [name for name in release.columns if self.view in WITH_STARS_COLUMNS and name not in in_view]
        names = _expanded(self.columns, [*in_view, *borrowable]) or in_view
        source = f"({self.query})"
        if borrowed := [name for name in names if name in borrowable]:
            stars = f"SELECT source_id, {', '.join(map(identifier, borrowed))} FROM {release.scan}"
            source += f" JOIN ({stars}) USING (source_id)"
        query = (
            f"SELECT {', '.join(map(identifier, names))} FROM {source} {ORDERS.get(self.view, 'ORDER BY source_id')}"
        )
        reader = connection.sql(query).to_arrow_reader(4_096 if self.view == "fits_with_draws" else 65_536)
        return describe(reader, self.provenance, self.view, self.own_meanings(borrowed))

    def own_meanings(self, borrowed: Sequence[str] = ()) -> dict[str, Meaning]:
        own = own_columns(self.selection.release)
        return own if self.view == "stars" else {name: own[name] for name in borrowed if name in own}


def _expanded(chosen: Sequence[str], known: Sequence[str]) -> list[str]:
    """A fitted quantity stands for its median and interval. As in SQL, case does not matter."""
    spellings, names = {name.lower(): name for name in known}, []
    for name in [chosen] if isinstance(chosen, str) else chosen:
        interval = [f"{name.lower()}_{statistic}" for statistic in INTERVAL]
        wanted = interval if all(each in spellings for each in interval) else [name.lower()]
        if wanted[0] not in spellings:
            raise CatalogError(f"There is no column {name!r}. {suggest(name, {*known, *_quantities(known)})}")
        names += [spellings[each] for each in wanted]
    return list(dict.fromkeys(names))


def _quantities(columns: Sequence[str]) -> list[str]:
    return [name.removesuffix(f"_{INTERVAL[0]}") for name in columns if name.endswith(f"_{INTERVAL[0]}")]
