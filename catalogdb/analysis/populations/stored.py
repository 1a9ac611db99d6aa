"""A stored population fit: its tables, and its report."""

from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from math import isclose
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from catalogdb.analysis.populations.result import PopulationFit, window_in_words
from catalogdb.analysis.populations.tables import FITTED
from catalogdb.base.cells import SquareCells
from catalogdb.base.display import Cells, Part, Readable
from catalogdb.base.rounding import round_interval, round_value
from catalogdb.errors import CatalogError, suggest
from catalogdb.models.population_draws import BY_AGE, PopulationDraws, read_draws, read_view
from catalogdb.storage.assets import Asset
from catalogdb.wording import argument, call

MOST_REGIONS_SHOWN = 20
# quantity -> its name in a report, and its unit
_SHOWN = {
    "loga": ("log age", ""),
    "feh": ("[M/H]", ""),
    "distance": ("distance", "kpc"),
    "av": ("A_V", "mag"),
    "av_foreground": ("  foreground", "mag"),
    "av_layer": ("  layer's median", "mag"),
    "av_sigma": ("  layer's σ in ln A_V", ""),
    "layer_share": ("  share behind it", ""),
    "mass_formed": ("mass formed", "M☉"),
    "imf_slope": ("IMF slope", ""),
    "binary_fraction": ("binary fraction", ""),
    "n_contaminants": ("contaminants", "stars"),
}
_OF_A_HISTORY = {"loga": "log of mean age", "feh": "mean [M/H]", "av": "mean A_V"}


@dataclass(frozen=True, repr=False)
class StoredPopulation(Readable):
    """Its asset's provenance has the `release`, the `selection` and the `settings`, with the window that was used."""

    asset: Asset
    n_earlier: int = 0  # regions that the call which returned this found already fitted

    @property
    def name(self) -> str:
        return self.asset.name

    @property
    def is_single(self) -> bool:
        return self.asset.metadata["single"]

    @property
    def is_by_region(self) -> bool:
        return self.regions["label"].null_count == 0

    @property
    def cells(self) -> SquareCells | None:
        return (facts := self.asset.metadata["cells"]) and SquareCells(**facts)

    @property
    def regions(self) -> pa.Table:
        """Its rows of `populations`: one for each region, or just one."""
        return read_view(self.asset, "populations")

    @property
    def summary(self) -> dict[str, Any]:
        """The one row of a fit that is not by region."""
        return self.row(None)

    @property
    def history(self) -> pa.Table:
        """Its rows of `histories`."""
        return read_view(self.asset, "histories")

    @property
    def samples(self) -> pa.Table:
        """Its rows of `population_samples`."""
        return read_view(self.asset, "population_samples")

    def row(self, label: str | None) -> dict[str, Any]:
        """A region's row of `populations`. Without a label, that of a fit that is not by region."""
        rows = {row["label"]: row for row in self.regions.to_pylist()}
        if label in rows:
            return rows[label]
        if None in rows:
            raise CatalogError(f"The population fit {self.name!r} is not by region. Leave out {argument('label')}.")
        fault = f"is by region, so name one with {argument('label')}" if label is None else f"has no region {label!r}"
        raise CatalogError(f"The population fit {self.name!r} {fault}. {suggest(label or '', rows)}")

    def fit(self, label: str | None = None) -> PopulationFit:
        """A region's posterior draws, as arrays."""
        if (row := self.row(label))["status"] not in FITTED:
            raise CatalogError(f"The region {label!r} of {self.name!r} was not fitted. {row['error']}")
        return _fit_of(row, read_draws(self.asset, label)[label])

    def fits(self, label: str | None = None) -> dict[str | None, PopulationFit]:
        """The same by label, for one region or else for every one that was fitted."""
        if label is not None:
            return {label: self.fit(label)}
        rows = {row["label"]: row for row in self.regions.to_pylist()}
        return {key: _fit_of(rows[key], draws) for key, draws in read_draws(self.asset).items()}

    @property
    def headline(self) -> str:
        """What was fitted, in one sentence."""
        rows = self.regions
        n_stars, n_selected = (pc.sum(rows[count]).as_py() for count in ("n_stars", "n_selected"))
        kind = ("a single population" if self.is_single else "a history") + " by region" * self.is_by_region
        return (
            f"Population {self.name!r}: {kind} from {n_stars:,} of {n_selected:,} stars of release "
            f"{rows['release'][0]}, on the grid {rows['grid'][0].as_py()!r}."
        )

    def _parts(self) -> Iterator[Part]:
        rows, options = self.regions.to_pylist(), self.asset.provenance["settings"]["population"]
        yield self.headline
        if window := window_in_words(options["brightest_mag"], options["faintest_mag"]):
            yield f"Window: {window}."
        yield from self._of_regions(rows) if self.is_by_region else self._of_whole(rows[0])
        if self.n_earlier == len(rows):
            yield "An earlier run had stored this fit, so nothing was pending."
        elif self.n_earlier:
            yield f"An earlier run had fitted {self.n_earlier:,} of the regions."

    def _of_whole(self, row: Mapping[str, Any]) -> Iterator[Part]:
        lines = []
        for quantity, (name, unit) in _SHOWN.items():
            repeats_av = quantity == "av_foreground" and row["av_layer_p50"] is None
            if row[f"{quantity}_p50"] is None or repeats_av:
                continue
            note = " (fixed)" * isclose(row[f"{quantity}_p025"], row[f"{quantity}_p975"])
            if quantity == "loga":
                note += f", or {round_value(10 ** (row['loga_p50'] - 9), 3)} Gyr"
            name = name if self.is_single else _OF_A_HISTORY.get(quantity, name)
            lines.append((name, f"{_interval(row, quantity)} {unit}".rstrip() + note))
        lines.append(("models' error", f"{row['model_error_mag_p50']:.3g} mag"))
        yield Cells(lines, n_text_columns=2, indent="  ")
        if bins := self.history.filter(pc.field("sfr_p50").is_valid()).to_pylist():
            header = ("log age", "SFR (M☉/yr)", "cumulative", "[M/H]")
            cells = [
                (f"{each['loga_min']:5.2f} to {each['loga_max']:5.2f}", *(_interval(each, name) for name in BY_AGE))
                for each in bins
            ]
            yield Cells(cells, header, n_text_columns=4, indent="  ")
        if len(bins) < len(self.history):
            yield (
                f"The window is too bright for stars older than log age {bins[-1]['loga_max']:.2f}, so the mass "
                "formed, its shares and the means leave them out."
            )
        yield "The errors are statistical; the stellar models' own are often larger."
        if row["at_limit"]:
            yield f"At a limit of its range, so only a bound: {', '.join(row['at_limit'])}."
        if row["status"] == "poor_fit":
            yield f"The models explain too few of these stars, so do not trust this. Look at {call('plot.hess')}."
        if row["status"] == "unconverged":
            yield f"The sampler did not converge ({row['ess']:.0f} effective draws), so do not trust the errors."

    def _of_regions(self, rows: list[dict[str, Any]]) -> Iterator[Part]:
        facts, cells = self.asset.provenance, self.cells
        kind = f"cells of {cells.side:g} {cells.unit}" if cells else f"values of {facts['group_by']}"
        counts = Counter(row["status"] for row in rows).most_common()
        yield f"{len(rows):,} {kind}: {', '.join(f'{count:,} {status}' for status, count in counts)}."
        shown = ("mass_formed", "loga", "feh", "distance", "av")
        header = ("label", "status", "stars", *(_SHOWN[name][0] for name in shown))
        lines = [
            (row["label"], row["status"], f"{row['n_stars'] or 0:,}", *(_interval(row, name) for name in shown))
            for row in rows[:MOST_REGIONS_SHOWN]
        ]
        yield Cells(lines, header, n_text_columns=2, indent="  ")
        if len(rows) > MOST_REGIONS_SHOWN:
            yield f"The view `populations` has the other {len(rows) - MOST_REGIONS_SHOWN:,} too."
        if n_short := len(pc.unique(self.history.filter(pc.field("sfr_p50").is_null())["label"])):
            yield f"In {n_short:,} of them the window is too bright for the oldest stars, which the totals leave out."
        if failed := [row for row in rows if row["status"] == "failed"]:
            yield f"The first failure, of {failed[0]['label']}: {failed[0]['error']}"
        if facts["n_ungrouped"]:
            yield f"Left out: {facts['n_ungrouped']:,} stars that have no {'position' if cells else 'value'}."


def _interval(row: Mapping[str, Any], quantity: str) -> str:
    return str(round_interval(*(row[f"{quantity}_{statistic}"] for statistic in ("p50", "p16", "p84"))))


def _fit_of(row: Mapping[str, Any], draws: PopulationDraws) -> PopulationFit:
    facts = {name: row[name] for name in ("n_stars", "status", "ess", "log_likelihood")}
    return PopulationFit(**facts, at_limit=tuple(row["at_limit"]), **draws._asdict())
