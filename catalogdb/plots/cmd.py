"""The colour-magnitude diagram, of a release or of a cluster's members."""

import re
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from catalogdb import sql
from catalogdb.base.arrow import float_column
from catalogdb.errors import CatalogError, suggest
from catalogdb.plots.band_names import band_labels
from catalogdb.plots.diagrams import diagram
from catalogdb.plots.quantities import suited_to
from catalogdb.plots.sample import Sample
from catalogdb.plots.style import VERMILION, set_caption
from catalogdb.plots.text import plain
from catalogdb.storage.selection import expression

if TYPE_CHECKING:
    from catalogdb.analysis.clusters.stored import Cluster

LEAST_SNR = 3.0
MEMBER_PROBABILITY = 0.5


@dataclass(frozen=True)
class Magnitude:
    """A band, or SQL that may use some."""

    text: str
    sql: str
    bands: tuple[str, ...]

    @classmethod
    def of(cls, sample: Sample, text: str) -> "Magnitude":
        bands = sample.release.bands
        if text in bands:
            return cls(text, f"magnitude({sql.identifier(text + '_flux')})", (text,))
        if re.fullmatch(r"\w+", text):
            if text.lower() not in map(str.lower, sample.connection.sql(f"FROM {sample.stars}").columns):
                raise CatalogError(f"The release {sample.release.name!r} has no band {text!r}. {suggest(text, bands)}")
            checked = sql.identifier(text)
        else:
            checked = expression(text)
        named = (band for band in bands if re.search(rf"\b{re.escape(band)}_(mag|flux)\b", text, re.IGNORECASE))
        return cls(text, checked, tuple(named))


def color_magnitude(
    sample: Sample,
    blue: str,
    red: str,
    color: str | None,
    absolute: bool,
    magnitude: str | None = None,
    min_snr: float = LEAST_SNR,
    cluster: "Cluster | None" = None,
) -> Figure:
    if not 0 <= min_snr < np.inf:
        raise CatalogError(f"The least signal-to-noise ratio must be 0 or more, not {min_snr:g}.")
    first, second, height = terms = [Magnitude.of(sample, text) for text in (blue, red, magnitude or red)]
    bands = list(dict.fromkeys(band for term in terms for band in term.bands))
    x, y = f"{first.sql} - {second.sql}", height.sql + " - 5 * log10(distance_p50 * 100)" * absolute
    candidates = sample
    if cluster:
        sample = _members(candidates, cluster, are_members=True)
    is_noise = _is_noise(sample, bands, min_snr)
    counts = sample.rows(f"SELECT count(*) AS n, count(*) FILTER ({is_noise}) AS n_noisy FROM {sample.stars}")[0]
    if counts["n"] == counts["n_noisy"] > 0:
        raise CatalogError(
            f"No star is detected at {min_snr:g}σ in each of {', '.join(bands)}. Choose other bands, or lower the "
            "least signal-to-noise ratio."
        )
    x = f"CASE WHEN NOT ({is_noise}) THEN {x} END"
    figure, axes, cloud = diagram(sample, x, y, color)
    if counts["n_noisy"]:
        set_caption(figure, f"{cloud.caption()}; {counts['n_noisy']:,} more are under {min_snr:g}σ in a band")
    if cluster:
        axes.collections[0].set_label(plain(f"Members of {cluster.label or cluster.name}", 30))
        _draw_rejected(axes, _members(candidates, cluster, are_members=False), x, y)
        _draw_isochrone(axes, sample, cluster, terms)

    names = band_labels(bands)
    blue, red, magnitude = (names.get(term.text) or plain(term.text, 40) for term in terms)
    if second.text not in names and not re.fullmatch(r"\w+", second.text):
        red = f"({red})"
    if absolute:
        magnitude += r" − 5 log$\,$($d$ / 10 pc)"
    axes.set(xlabel=f"{blue} − {red} (mag)", ylabel=f"{magnitude} (mag)")
    axes.invert_yaxis()
    return figure


def _is_noise(sample: Sample, bands: list[str], min_snr: float) -> str:
    """A condition. Where the catalog has no errors, those of a resolved fit's noise model serve."""
    tests = ["false"]
    for band in bands:
        flux, error = (sql.identifier(f"{band}_{suffix}") for suffix in ("flux", "flux_err"))
        tests.append(f"coalesce({flux} <= {min_snr} * coalesce({error}, 0), false)")
        has_errors = f"SELECT 1 FROM {sample.release.scan} WHERE {error} IS NOT NULL LIMIT 1"
        if min_snr and sample.selection.config and not sample.is_field and not sample.rows(has_errors):
            rows = sample.view("residuals", "true")
            tests.append(sql.load("plots/under_noise", rows=rows, band=sql.literal(band), snr=min_snr).strip())
    return " OR ".join(tests)


def _members(sample: Sample, cluster: "Cluster", are_members: bool) -> Sample:
    """The cluster's likely members, or else the other stars that its fit considered."""
    sample.connection.register("_candidates", cluster.members)
    test = f"p_member {'>' if are_members else '<='} {MEMBER_PROBABILITY}"
    return sample.where(f"source_id::VARCHAR IN (SELECT source_id::VARCHAR FROM _candidates WHERE {test})")


def _draw_rejected(axes: Axes, others: Sample, x: str, y: str) -> None:
    points = others.arrays(f"SELECT ({x})::DOUBLE AS x, ({y})::DOUBLE AS y FROM {others.stars}")
    if np.isfinite(points["x"] + points["y"]).any():
        axes.scatter(points["x"], points["y"], 9, "#AAAAAA", marker="x", linewidths=0.6, zorder=0.9, label="Rejected")


def _draw_isochrone(axes: Axes, sample: Sample, cluster: "Cluster", terms: list[Magnitude]) -> None:
    isochrone, row = cluster.isochrone(), cluster.summary
    for band in dict.fromkeys(band for term in terms for band in term.bands):
        if f"{band}_mag" not in isochrone.column_names:
            raise CatalogError(f"The cluster {cluster.name!r} was not fitted in {band}. Choose other bands.")
        isochrone = isochrone.append_column(f"{band}_flux", [10 ** (-0.4 * float_column(isochrone, f"{band}_mag"))])
    if lacking := [term.text for term in terms if not term.bands]:
        raise CatalogError(f"The cluster's isochrone has no {lacking[0]}. Choose bands, or SQL of their magnitudes.")
    sample.connection.register("_isochrone", isochrone)
    first, second, height = (term.sql for term in terms)
    curve = sample.arrays(f"SELECT {first} - {second} AS x, {height} AS y FROM _isochrone")
    age, distance = (_with_unit(name, row[f"{name}_p50"]) for name in ("age_gyr", "distance"))
    label = f"{age}, [Fe/H] = {row['feh_p50']:+.2f},\n{distance}, $A_V$ = {row['av_p50']:.2f}".replace("-", "−")
    axes.plot(curve["x"], curve["y"], color=VERMILION, linewidth=1.1, label=label)
    axes.legend(fontsize=8, edgecolor="none")


def _with_unit(name: str, value: float) -> str:
    quantity = suited_to(name, value)
    return f"{value * quantity.per_stored_unit:.3g} {quantity.unit}"
