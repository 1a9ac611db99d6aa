"""Selected stars, fitted in memory: what offsets, dust profiles and cluster fits all start from.

A star's random numbers come from its key, so these draws equal the stored ones wherever the settings do.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import count
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from catalogdb import sql
from catalogdb.base.display import Readable
from catalogdb.base.threads import usable_cores
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import LEVELS, STATISTICS
from catalogdb.fitting.api import Execution
from catalogdb.fitting.engines.field import FieldEngine
from catalogdb.fitting.memory import fit_in_memory
from catalogdb.fitting.plan import ConfigSource, Plan, make_plan
from catalogdb.settings.field import FieldSettings
from catalogdb.storage.assets import Asset, has_asset
from catalogdb.storage.selection import OfSelection, Selection

N_DRAWS = 250
# Every analysis has a model of the dust of its own, so a prior on A_V would count twice, or pass for evidence.
# Drawing anew without one divides it out exactly. Reweighting could not reach where it left no draws.
_OWN_SETTINGS = {
    "dust_prior": "uniform",
    "dust_map": None,
    "n_draws": N_DRAWS,
    "summaries_only": False,
    "exhaustive": False,
}


@dataclass(frozen=True)
class Ensemble(OfSelection):
    plan: Plan
    threads: int
    dust_map: str | None  # the config's, which the fits do without

    @classmethod
    def open(cls, selection: Selection, config: ConfigSource, threads: int | None) -> "Ensemble":
        """Without a config, take the one last fitted to the release, or else the defaults."""
        threads = Execution(threads).threads or usable_cores()
        selection = selection.with_fits_of(config)
        if selection.is_empty():  # before any grid is built
            raise selection.nothing_selected()
        if config is None and selection.config:
            config = selection.config.requested_settings
        plan = make_plan(selection.store, selection.release, config)
        if not isinstance(plan.settings, FieldSettings):
            raise CatalogError(
                f"The grid {plan.settings.grid!r} is for resolved populations. Give a config of field stars."
            )
        return cls(selection, plan, threads, plan.settings.dust_map).with_settings(**_OWN_SETTINGS)

    @property
    def settings(self) -> FieldSettings:
        return cast(FieldSettings, self.plan.settings)

    @cached_property
    def engine(self) -> FieldEngine:
        return cast(FieldEngine, self.plan.engine())

    @property
    def provenance(self) -> dict[str, Any]:
        settings = self.settings.model_dump(mode="json")
        return {"release": self.release.name, "selection": self.selection.condition, "settings": settings}

    def with_settings(self, **changes: Any) -> "Ensemble":
        return replace(self, plan=self.plan.with_settings(**changes))

    def where(self, condition: str) -> "Ensemble":
        return replace(self, selection=self.selection.where(condition))

    def stars(self, most: int, preference: str = "_star_key") -> pa.Table:
        """Up to `most` stars, the first by a SQL ordering. The column `_n_selected` counts them all."""
        stars = self.selection.table(self._query("0::BIGINT", most, preference))
        if not len(stars):
            raise self.selection.nothing_selected()
        return stars.combine_chunks()

    def groups(self, key: str, most: int) -> Iterator[tuple[int, pa.Table]]:
        """Up to `most` stars for each value of a SQL expression, streamed in ascending order."""
        with self.selection.query(self._query(key, most, "_star_key")) as rows:
            reader = rows.to_arrow_reader(32_768)
            held = reader.schema.empty_table()
            for batch in reader:
                held = pa.concat_tables([held, pa.Table.from_batches([batch])]).combine_chunks()
                keys, start = held["_group"].to_numpy(), 0
                for stop in (np.flatnonzero(np.diff(keys)) + 1).tolist():
                    yield int(keys[start]), held.slice(start, stop - start)
                    start = stop
                held = held.slice(start)
            if len(held):
                yield held["_group"][0].as_py(), held

    def _query(self, group: str, most: int, preference: str) -> str:
        return sql.load(
            "queries/ensemble_stars",
            group=group,
            inputs=", ".join(sql.identifier(column) for column in self.release.fit_inputs if column != "_star_key"),
            selected=self.selection.stars(),
            preference=preference,
            most=int(most),
        )

    def fit(self, stars: pa.Table, threads: int | None = None) -> pa.Table:
        """Each star's row of results, in order."""
        return fit_in_memory(self.engine, stars, threads or self.threads)

    def unused_name(self, kind: str) -> str:
        """The release's name, numbered from its second result on."""
        names = (self.release.name[:90] + (f"-{number}" if number > 1 else "") for number in count(1))
        return next(name for name in names if not has_asset(self.store, kind, name))


@dataclass(frozen=True, repr=False)
class StoredResult(Readable):
    """What was found from an ensemble, as an asset of tables."""

    asset: Asset

    @property
    def name(self) -> str:
        return self.asset.name

    def _read(self, table: str) -> pa.Table:
        return pq.ParquetFile(self.asset.folder / f"{table}.parquet").read()


def is_ok(results: pa.Table) -> np.ndarray:
    return pc.equal(results["status"], "ok").to_numpy()


def draws_of(results: pa.Table, quantity: str) -> np.ndarray:
    """(star, draw), for stars that were all fitted."""
    return np.array(pc.list_flatten(results[f"draw_{quantity}"]).to_numpy()).reshape(len(results), -1)


def summarize(samples: Mapping[str, np.ndarray]) -> dict[str, float]:
    """Each quantity's mean and percentiles, named as in `fits`."""
    return {
        f"{quantity}_{statistic}": float(value)
        for quantity, values in samples.items()
        for statistic, value in zip(STATISTICS, (values.mean(), *np.quantile(values, LEVELS)), strict=True)
    }


def with_errors(row: Mapping[str, Any], quantity: str, digits: int) -> str:
    """A summarized quantity as its median and the distances to its 84th and 16th percentiles."""
    low, median, high = (row[f"{quantity}_{statistic}"] for statistic in ("p16", "p50", "p84"))
    return f"{median:.{digits}f} +{high - median:.{digits}f} -{median - low:.{digits}f}"
