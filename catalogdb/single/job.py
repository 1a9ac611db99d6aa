"""One star and its settings, with models from the per-user cache, or else from a database that the user names."""

import tempfile
import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any, TypeVar, cast

from catalogdb.base.validation import validate
from catalogdb.errors import CatalogError, CatalogWarning
from catalogdb.fitting.engines.checks import Catalog
from catalogdb.fitting.engines.field import FieldEngine
from catalogdb.fitting.plan import Plan, make_plan
from catalogdb.models.field.builtin import builtin_bands, cached_builtin_grid
from catalogdb.models.field.grid import FieldGrid
from catalogdb.settings.field import FieldSettings
from catalogdb.single.observed import Observed
from catalogdb.storage import user_cache
from catalogdb.storage.store import Store
from catalogdb.wording import either

Result = TypeVar("Result")

_latest_plan: dict[object, Plan] = {}  # it serves the next star that has the same settings and kinds of measurement


@dataclass(frozen=True)
class Job:
    """A star with a position, and how to fit it."""

    observed: Observed
    settings: FieldSettings
    database: Store | None

    @classmethod
    def of(cls, observed: Observed, values: Mapping[str, Any], database: Store | None) -> "Job":
        settings = validate(FieldSettings, values, "the settings")
        if database is None and (stored := list(settings.assets())):
            option = either("`database`", "--db")
            raise CatalogError(f"{stored[0]} names something that a database holds. Say which one with {option}.")
        return cls(observed, settings, database)

    @property
    def bands(self) -> list[str]:
        return [band for band in self.observed.bands if band not in self.settings.ignore_bands]

    def run(self, work: Callable[[Plan, FieldEngine], Result]) -> Result:
        """Do some work with the plan and its engine. The models stay in place meanwhile."""
        if self.database:
            if self.settings.grid:
                FieldGrid.open(self.database, self.settings.grid)  # which refuses a resolved one
            return work(*_with_engine(self._plan(self.database)))
        with user_cache.opened() as store:
            if store:
                try:
                    loaded = self._loaded(store)
                except OSError:  # its disk is full
                    pass
                else:
                    return work(*loaded)
        return work(*self._loaded(_temporary_store()[0]))

    def _loaded(self, store: Store) -> tuple[Plan, FieldEngine]:
        grid = cached_builtin_grid(store, self.bands)
        request = (self.settings.model_dump_json(), tuple(self.observed.values))
        if (plan := _latest_plan.get(key := (store, grid.content_hash, request))) is None:
            plan = self._plan(store)
            _latest_plan.clear()
            _latest_plan[key] = plan
        return _with_engine(plan)

    def _plan(self, store: Store) -> Plan:
        """An engine for all of the built-in grid's bands serves the next star too, whichever of them that has."""
        bands = self.bands if self.settings.grid else builtin_bands(self.bands)
        star = Catalog("The star", tuple(bands), self.observed.values.__contains__)
        return make_plan(store, star, self.settings.model_dump())


def _with_engine(plan: Plan) -> tuple[Plan, FieldEngine]:
    return plan, cast(FieldEngine, plan.engine())


@cache
def _temporary_store() -> tuple[Store, object]:
    """A store for the models when there is no cache, and its folder, which is deleted when the process ends."""
    if user_cache.most_bytes():
        warnings.warn(
            f"Cannot write to the cache {user_cache.place()}, so each run builds the models again. "
            f"Set {user_cache.PLACE_VARIABLE} to a folder with room for them.",
            CatalogWarning,
            stacklevel=2,
        )
    folder = tempfile.TemporaryDirectory(prefix="catalogdb-")
    return Store.create(Path(folder.name) / "models"), folder
