"""A stored cluster fit: its tables, and its report."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from catalogdb.analysis.ensemble import StoredResult
from catalogdb.base.display import Cells, Part
from catalogdb.base.rounding import round_interval
from catalogdb.errors import CatalogError, suggest
from catalogdb.wording import argument

MOST_CLUSTERS_SHOWN = 20
STRAINED_SIGMAS = 2.5
LOOSE_AGE_DEX = 1.0  # the span of a 95% interval that no turn-off holds


@dataclass(frozen=True, repr=False)
class Cluster(StoredResult):
    """A stored fit, of one cluster or of many.

    Its asset's provenance has the `release`, the SQL `selection`, the `settings` and, unless by group, the `prior`.
    """

    label: str | None = None  # the one cluster that is meant, of many
    n_earlier: int = 0  # clusters that the call which returned this found already fitted

    def of(self, label: str) -> "Cluster":
        """One of the clusters of a fit by group."""
        if not self.asset.provenance.get("group_by"):
            raise CatalogError(f"The cluster fit {self.name!r} is not by group. Leave out {argument('label')}.")
        if label not in (labels := self._read("clusters")["label"].to_pylist()):
            raise CatalogError(f"The cluster fit {self.name!r} has no group {label!r}. {suggest(label, labels)}")
        return replace(self, label=label, n_earlier=0)

    @property
    def table(self) -> pa.Table:
        """Its rows of `clusters`."""
        return self._own("clusters")

    @property
    def summary(self) -> dict[str, Any]:
        """One cluster's row of `clusters`."""
        if self._is_many:
            raise CatalogError(f"The cluster fit {self.name!r} is by group, so name one with {argument('label')}.")
        return self.table.to_pylist()[0]

    @property
    def members(self) -> pa.Table:
        return self._own("cluster_members")

    @property
    def samples(self) -> pa.Table:
        return self._own("cluster_samples")

    def isochrone(self) -> pa.Table:
        """Single stars at the median parameters: `mini`, and each `<band>_mag` as the catalog would list it."""
        if error := self.summary.get("error"):
            raise CatalogError(f"The group {self.label!r} of {self.name!r} was not fitted. {error}")
        isochrone = self._own("isochrone")
        return isochrone.select([column for column in isochrone.column_names if column != "label"])

    @property
    def _is_many(self) -> bool:
        return self.label is None and bool(self.asset.provenance.get("group_by"))

    def _own(self, table: str) -> pa.Table:
        rows = self._read(table)
        return rows if self.label is None else rows.filter(pc.field("label") == self.label)

    def _parts(self) -> Iterator[Part]:
        rows = self.table.to_pylist()
        yield from self._of_many(rows) if self._is_many else self._of_one(rows[0])
        if self.n_earlier == len(rows):
            yield "An earlier run had stored this fit, so nothing was pending."
        elif self.n_earlier:
            yield f"An earlier run had fitted {self.n_earlier:,} of the groups."

    def _of_one(self, row: Mapping[str, Any]) -> Iterator[Part]:
        title = f"Cluster {self.name!r}" if self.label is None else f"Cluster {self.label!r} of {self.name!r}"
        if row.get("error"):
            yield f"{title} was not fitted. {row['error']}"
            return
        yield (
            f"{title}: about {row['n_members']:,.0f} members among {row['n_stars']:,} stars "
            f"({row['n_selected']:,} selected), on the models of the grid {row['grid']!r}:"
        )
        quantities = [
            ("age", f"{_interval(row, 'age_gyr')} Gyr"),
            ("[Fe/H]", _interval(row, "feh")),
            ("distance", f"{_interval(row, 'distance')} kpc"),
            ("A_V", f"{_interval(row, 'av')} mag"),
            ("binaries", _interval(row, "binary_fraction")),
        ]
        yield Cells(quantities, n_text_columns=2, indent="  ")
        if "status" in row:
            yield "The errors include those of the stellar models."
        else:  # 0.1.0 stored it
            yield "The errors are statistical; the models' own are usually larger."
        if row["at_limit"]:
            yield f"At a limit of the prior, so only a bound: {', '.join(row['at_limit'])}."
        if _is_loose(row):
            limits = f"{row['age_gyr_p025']:.2g} to {row['age_gyr_p975']:.2g} Gyr"
            yield f"These stars barely date the cluster, which may be from {limits} old. Add its brightest members."
        if _is_strained(row):
            yield (
                f"The parallaxes are strained: the isochrone needs them to be off by {row['parallax_offset_p50']:+.3f} "
                f"mas, a disagreement of {abs(row['parallax_strain']):.1f}σ. Check their zero point, the "
                f"selection, and {argument('parallax_offset_error_mas')}."
            )

    def _of_many(self, rows: Sequence[Mapping[str, Any]]) -> Iterator[Part]:
        facts, counts = self.asset.provenance, Counter(row["status"] for row in rows).most_common()
        yield (
            f"Clusters {self.name!r}, by {facts['group_by']}, on the models of the grid {rows[0]['grid']!r}: "
            f"{', '.join(f'{count:,} {status}' for status, count in counts)}."
        )
        header = ("label", "status", "members", "log age", "[Fe/H]", "distance (kpc)", "A_V")
        yield Cells([_cells(row) for row in rows[:MOST_CLUSTERS_SHOWN]], header, n_text_columns=2, indent="  ")
        if len(rows) > MOST_CLUSTERS_SHOWN:
            yield f"The view `clusters` has the other {len(rows) - MOST_CLUSTERS_SHOWN:,} too."
        yield "The errors include those of the stellar models."
        fitted = [row for row in rows if row["status"] == "ok"]
        for remark, labels in {
            "At a limit of a prior, so only a bound": [row["label"] for row in fitted if row["at_limit"]],
            "Barely dated by their stars": [row["label"] for row in fitted if _is_loose(row)],
            "With strained parallaxes": [row["label"] for row in fitted if _is_strained(row)],
        }.items():
            if labels:
                yield f"{remark}: {', '.join(labels[:5])}{f' and {len(labels) - 5:,} more' * (len(labels) > 5)}."
        if failed := [row for row in rows if row["status"] == "failed"]:
            yield f"The first failure, of {failed[0]['label']}: {failed[0]['error']}"
        if facts["n_ungrouped"]:
            yield f"Left out: {facts['n_ungrouped']:,} stars that have no value."


def _is_strained(row: Mapping[str, Any]) -> bool:
    return abs(row.get("parallax_strain") or 0) > STRAINED_SIGMAS


def _is_loose(row: Mapping[str, Any]) -> bool:
    return row["loga_p975"] - row["loga_p025"] > LOOSE_AGE_DEX


def _cells(row: Mapping[str, Any]) -> tuple[str, ...]:
    if row["error"]:
        return row["label"], row["status"], *[""] * 5
    intervals = (_interval(row, quantity) for quantity in ("loga", "feh", "distance", "av"))
    return row["label"], row["status"], f"{row['n_members']:,.0f}", *intervals


def _interval(row: Mapping[str, Any], quantity: str) -> str:
    return str(round_interval(*(row[f"{quantity}_{statistic}"] for statistic in ("p50", "p16", "p84"))))
