"""The numbers of the quality report, and what they suggest."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from catalogdb import sql
from catalogdb.fitter.constants import STATUSES
from catalogdb.plots.census import count_bands
from catalogdb.plots.residuals import by_wavelength
from catalogdb.plots.sample import Sample
from catalogdb.plots.style import BLUE, INK, SKY, new_axes, new_figure, set_caption
from catalogdb.wording import call

Row = dict[str, Any]

MOST_POOR_FITS, MOST_AT_EDGE, LARGEST_OFFSET_MAG, FEWEST_FOR_AN_OFFSET = 0.05, 0.10, 0.02, 30
N_P_VALUE_BINS = 20


@dataclass(frozen=True)
class Quality:
    statuses: dict[str, int]
    bands: list[Row]
    edges: dict[str, int]  # stars at each edge, and at "any"

    @classmethod
    def of(cls, everyone: Sample, sampled: Sample) -> "Quality":
        """The counts are exact. The statistics of residuals are those of the sampled stars."""
        statuses = everyone.rows(sql.load("report/statuses", stars=everyone.stars))
        edges = everyone.rows(sql.load("report/edges", table=sql.literal(everyone.table)))
        rows = sampled.rows(sql.load("report/bands", residuals=sampled.view("residuals")))
        measured, counts = {row["band"]: row for row in rows}, count_bands(everyone)
        return cls(
            dict.fromkeys([*STATUSES, "pending"], 0) | {row["status"]: row["n_stars"] for row in statuses},
            [
                measured.get(band, {"band": band, "n_sampled": 0, "n_bright": 0}) | {"n_stars": counts[band]}
                for band in by_wavelength(everyone, list(counts))
            ],
            {row["edge"]: row["n_stars"] for row in edges},
        )

    @property
    def n_fitted(self) -> int:
        return self.statuses["ok"] + self.statuses["poor_fit"]

    def findings(self, is_field: bool) -> Iterator[str]:
        """What deserves a look, and what to do about it."""
        if n_pending := self.statuses["pending"]:
            yield f"{n_pending:,} stars are not fitted yet. Run {call('fit')} to finish."
        if n_failed := self.statuses["failed"]:
            retry = call("fit", retry_failed=True)
            yield f"{n_failed:,} fits failed. The view “runs” has any error, and {retry} tries again."
        if (n_short := self.statuses["too_few_bands"]) > MOST_POOR_FITS * sum(self.statuses.values()):
            yield f"{n_short:,} stars have too few measurements to be fitted. {call('join')} adds another survey's."
        if (n_poor := self.statuses["poor_fit"]) > MOST_POOR_FITS * self.n_fitted:
            causes = "offsets or error floors" if is_field else "the noise model or a coarse grid"
            yield f"{n_poor / self.n_fitted:.0%} of the fits are poor. Suspect {causes}, and see the residuals."
        offsets = [
            f"{row['band']} ({row['offset_mag']:+.3f})"
            for row in self.bands
            if row["n_bright"] >= FEWEST_FOR_AN_OFFSET and abs(row["offset_mag"] or 0) > LARGEST_OFFSET_MAG
        ]
        if offsets:
            remedy = f"{call('offsets.calibrate')} measures zero points." if is_field else "Check the zero points."
            yield f"Bright stars miss their models by over {LARGEST_OFFSET_MAG} mag in {', '.join(offsets)}. {remedy}"
        if (n_at_edge := self.edges.get("any", 0)) > MOST_AT_EDGE * self.n_fitted:
            commonest = next(edge for edge in self.edges if edge != "any")
            yield (
                f"{n_at_edge / self.n_fitted:.0%} of the posteriors reach an edge, most often {commonest}. "
                "Their intervals are cut short there: widen the grid or the limits."
            )


def p_values(sample: Sample) -> Figure:
    """How well the best models fit. With true models and errors, and free parameters counted right, it is flat."""
    step = f"least(floor(p_value * {N_P_VALUE_BINS}), {N_P_VALUE_BINS - 1})"
    counts = sample.arrays(f"SELECT {step} AS step, count(*) AS n FROM {sample.stars} WHERE p_value >= 0 GROUP BY 1")
    if not len(counts["n"]):
        raise sample.nothing_to_show("a p-value")
    heights = np.bincount(counts["step"].astype(int), counts["n"], N_P_VALUE_BINS)
    figure = new_figure(5.6, 5.0)
    axes = new_axes(figure, xlabel=r"$p$-value of $\chi^2_\mathrm{min}$", ylabel="Stars", xlim=(0, 1))
    axes.stairs(heights, np.linspace(0, 1, N_P_VALUE_BINS + 1), fill=True, facecolor=SKY, edgecolor=BLUE, linewidth=1)
    axes.axhline(heights.mean(), color=INK, linewidth=0.8, linestyle="--", label="Uniform")
    axes.legend(loc="upper center", fontsize=9, frameon=False)
    set_caption(figure, sample.caption(int(heights.sum())))
    return figure
