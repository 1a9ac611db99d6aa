"""From a config and some stars to a fitter that is ready for any part of them."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, cast

import pyarrow as pa

from catalogdb.analysis.groups.stars import StarFile, thinned
from catalogdb.analysis.populations.fitter import PopulationFitter
from catalogdb.base.files import digest
from catalogdb.errors import CatalogError
from catalogdb.fitting.plan import ConfigSource, Plan, make_plan, read_config
from catalogdb.models.population import SurveyModel
from catalogdb.settings.population import PopulationSettings
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.storage.assets import open_asset
from catalogdb.storage.selection import Selection
from catalogdb.wording import argument

MOST_FOR_WINDOW = 1_000_000  # stars from which the default window and errors are found

ALGORITHM_VERSION = 1  # a run that was begun under another cannot be resumed


@dataclass(frozen=True)
class Request:
    """Everything but the stars that decides a population fit. It is small, and can be sent to another machine."""

    plan: Plan
    single: bool

    @classmethod
    def of(
        cls, selection: Selection, config: ConfigSource, overrides: Mapping[str, Any] | None, single: bool
    ) -> "Request":
        """Without a config, take the one last fitted to the release."""
        store, release = selection.store, selection.release
        source = selection.config.name if config is None and selection.config else config
        values = read_config(store, source, release, overrides)[0]
        if (grid := values.get("grid")) is None or open_asset(store, "grids", str(grid)).metadata["kind"] == "field":
            fault = "No config has been fitted to these stars" if source is None else "That config is for field stars"
            raise CatalogError(
                f"{fault}. With {argument('config')}, give one whose `grid` is for resolved populations."
            )
        # The fit finds the priors, so it reads none that another found.
        no_prior = {name: None for name in values if name.startswith("population_prior")}
        return cls(make_plan(store, release, source, {**(overrides or {}), **no_prior}), single)

    @property
    def settings(self) -> ResolvedSettings:
        return cast(ResolvedSettings, self.plan.settings)

    @property
    def options(self) -> PopulationSettings:
        return self.settings.population or PopulationSettings.model_validate({})

    @property
    def key(self) -> str:
        options = self.options.model_dump(mode="json")
        return digest([ALGORITHM_VERSION, self.plan.config.key, self.plan.bands, options, self.single])

    @property
    def content_hashes(self) -> dict[str, str]:
        """Of the grid and the other assets, by setting."""
        assets = self.settings.assets()
        return {setting: open_asset(self.plan.store, *where).content_hash for setting, where in assets.items()}

    def fitter(self, stars: pa.Table) -> PopulationFitter:
        """For any part of these stars."""
        model = SurveyModel(self.plan.store, self.settings, self.plan.bands)
        return PopulationFitter(model, self.options, self.single, thinned(stars, MOST_FOR_WINDOW))


@dataclass
class SharedFitter:
    """Each process builds the fitter once, for all its threads. Only the request is sent to a worker."""

    request: Request
    stars: StarFile
    _fitter: PopulationFitter | None = field(default=None, init=False)
    _lock: threading.Lock = field(default_factory=threading.Lock, init=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedFitter, (self.request, self.stars)

    def get(self) -> PopulationFitter:
        with self._lock:
            self._fitter = self._fitter or self.request.fitter(self.stars.read())
            return self._fitter
