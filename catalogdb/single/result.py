"""One star's fit: its report, table, draws, LaTeX row and figures."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from catalogdb.base.display import Cells, Part, Readable
from catalogdb.errors import CatalogError, suggest
from catalogdb.fitter.constants import FIELD_QUANTITIES
from catalogdb.fitter.field.problem import DETECTION_SIGMA
from catalogdb.single import quantities as shown
from catalogdb.single.blame import MOST_LEFT_OUT
from catalogdb.single.job import Job
from catalogdb.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from catalogdb.citations.credits import Citations
    from catalogdb.export.frames import AnyTable, TableFormat
    from catalogdb.single.figures import Figures

LEAST_ESS = 20  # with fewer effective points, only two or three lie beyond each end of a 68% interval


@dataclass(frozen=True, repr=False, eq=False)
class StarFit(Readable):
    """What `catalogdb.fit_star` gives. `fit["teff_p50"]` is a column of the view `fits`, in its unit."""

    _job: Job
    _row: pa.Table
    _summary: dict[str, Any]  # the row without its draws
    has_position: bool
    used: tuple[str, ...]  # the bands and measurements that were fitted
    culprits: tuple[tuple[str, ...], ...]  # of a poor fit: without any one of these sets, it is `ok`
    notes: tuple[str, ...]  # what was corrected, left out or assumed

    @property
    def name(self) -> str:
        return self._job.observed.name or "star"

    @property
    def status(self) -> str:
        return self["status"]

    @property
    def problem(self) -> str | None:
        """Why the status is not `ok`."""
        if self.status == "ok":
            return None
        if self.status == "undetected":
            return f"No band is detected at {DETECTION_SIGMA}σ, so these numbers mostly show the prior."
        verdict = "No model fits these measurements, so do not trust the results."
        if not self.culprits:
            return (
                f"{verdict} Leaving out up to {MOST_LEFT_OUT} of them does not help, or leaves too few. "
                "Check them all. The star may be a blend, a variable or a quasar."
            )
        choices = ", or without ".join(" and ".join(names) for names in self.culprits)
        return f"{verdict} The fit is ok without {choices}."

    @property
    def provenance(self) -> dict[str, Any]:
        """What the files that hold this fit say about its origin."""
        return {
            "software": f"catalogdb {__version__}",
            "measurements": {
                name: value
                for name, value in self._job.observed.values.items()
                if self.has_position or name not in ("ra", "dec")
            },
            "settings": self._job.settings.model_dump(mode="json", exclude_defaults=True),
            "notes": [*filter(None, [self.problem]), *self.notes],
        }

    def __getitem__(self, column: str) -> Any:
        if column not in self._summary:
            raise CatalogError(f"A fit has no column {column!r}. {suggest(f'{column}_p50', self._summary)}")
        return self._summary[column]

    def __iter__(self) -> Iterator[str]:
        return iter(self._summary)

    def table(self, format: TableFormat = "astropy") -> AnyTable:
        """One row with the columns of the view `fits`, as an "astropy" table with units, or "arrow" or "polars"."""
        from catalogdb.export.frames import in_format

        values = self._job.observed.values
        position = {
            name: pa.array([values[name] if self.has_position else None], pa.float64()) for name in ("ra", "dec")
        }
        results = {name: self._row[name] for name in self._summary}
        return in_format(pa.table({"source_id": [self.name]} | position | results), format)

    def draws(self, format: TableFormat = "astropy") -> AnyTable:
        """Equally weighted draws from the posterior, with a column for each quantity. `format` is as for `table`."""
        from catalogdb.export.frames import in_format

        if self._job.settings.summaries_only:
            raise CatalogError("This fit kept no draws. Unset summaries_only.")
        lists = (name for name in self._row.column_names if name.startswith("draw_"))
        points = {name.removeprefix("draw_"): np.asarray(self._row[name][0].values) for name in lists}
        points |= self._job.run(lambda _, engine: engine.grid.properties(points))
        return in_format(
            pa.table({name: points[name] for name in (*FIELD_QUANTITIES, "smf") if name in points}), format
        )

    def latex(self, quantities: Sequence[str] = shown.USUAL, header: bool = False) -> str:
        """A row of a LaTeX table: the name, and each median with its 68% interval. `header` adds headings and units."""
        quantities = [quantities] if isinstance(quantities, str) else quantities
        remark = f" % status: {self.status}" if self.problem else ""
        return "\n".join(
            [
                *(shown.latex_header(quantities) if header else ()),
                shown.latex_row(self.name, self._summary, quantities) + remark,
            ]
        )

    def cite(self) -> Citations:
        """The models, maps and methods that this fit used, with their papers."""
        from catalogdb.citations.fits import Fitted, citations

        observed = self._job.observed
        star = Fitted(self._job.bands, observed.values.__contains__, observed.zero_point)
        return self._job.run(lambda plan, _: citations(self.name, plan.store, plan.config.settings, star))

    def sed(self) -> Figure:
        """The fluxes against the best model, with the residuals."""
        return self._figures.draw("sed")

    def corner(self, quantities: Sequence[str] = ()) -> Figure:
        """The posterior over each pair of quantities."""
        return self._figures.draw("corner", quantities=quantities)

    def posteriors(self, quantities: Sequence[str] = ()) -> Figure:
        """The posterior over each quantity alone."""
        return self._figures.draw("posteriors", quantities=quantities)

    @cached_property
    def _figures(self) -> Figures:
        from catalogdb.single.figures import Figures

        return Figures(self._job, self.name, self.name + (f" ({self.status})" if self.problem else ""))

    def _parts(self) -> Iterator[Part]:
        chance = "" if self["p_value"] is None else f", p = {self['p_value']:.2g}"
        yield f"{self.name}: {self.status} (χ² = {self['chi2_min']:.1f} with {len(self.used)} measurements{chance})"
        if self.problem:
            yield f"Warning: {self.problem}"
        if self["ess"] >= LEAST_ESS:
            yield Cells(shown.text_rows(self._summary), ("Quantity", "Median and 68% interval", "Unit"), 3, "  ")
        else:
            yield "Too few of the fit's points came near the measurements to give intervals."
        yield f"Fitted: {', '.join(self.used)}."
        yield from (f"Note: {note}" for note in self.notes)
