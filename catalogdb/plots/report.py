"""One self-contained HTML page on the quality of a release's fits."""

import json
from collections.abc import Callable
from pathlib import Path
from string import Template

from matplotlib.figure import Figure

from catalogdb import sql
from catalogdb.base.files import timestamp
from catalogdb.errors import CatalogError
from catalogdb.export.columns import meaning_of
from catalogdb.export.outputs import appearing_whole
from catalogdb.fitter.constants import FIELD_QUANTITIES
from catalogdb.plots.census import picked, take_census, thin
from catalogdb.plots.cmd import color_magnitude
from catalogdb.plots.extinction import extinction, newest_profile
from catalogdb.plots.hr import hr_diagram
from catalogdb.plots.markup import Html, join, number, picture, table, tag
from catalogdb.plots.quality import Quality, p_values
from catalogdb.plots.residuals import residuals
from catalogdb.plots.sample import NothingToShow, Sample
from catalogdb.plots.sky import COUNT, sky_map
from catalogdb.plots.star import RESOLVED_QUANTITIES
from catalogdb.storage.spool import spooling
from catalogdb.version import __version__
from catalogdb.wording import call

TEMPLATE = Path(__file__).with_suffix(".html")
MOST_STARS_FOR_PHASES = 20_000
BAND_COLUMNS = (  # heading, name and format
    ("Stars", "n_stars", ","),
    ("Of them sampled", "n_sampled", ","),
    ("Median mag", "mag", ".2f"),
    ("Offset (mag)", "offset_mag", "+.3f"),
    ("Median (σ)", "median_sigma", "+.2f"),
    ("Scatter (σ)", "scatter_sigma", ".2f"),
    ("Beyond 3σ", "outliers", ".1%"),
)


def write_report(sample: Sample, path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise CatalogError(f"The report is a web page, so end the name {path} with .html.")
    with appearing_whole(path, overwrite) as draft, spooling(sample.connection) as spool:
        draft.write_text(_page(take_census(sample, spool)), encoding="utf-8")


def _page(sample: Sample) -> str:
    config, grid, sampled = sample.fitted_config, sample.grid, thin(sample)
    quality = Quality.of(sample, sampled)
    sections = [_summary(sample, quality), *([_sky(sample)] if sample.release.has_positions else [])]
    if quality.n_fitted:
        sections += [_goodness(sample), _residuals(sampled, quality), _results(sample, sampled, quality)]
        sections.append(_edges(quality))
    population = "Field stars" if sample.is_field else "Resolved stars"
    texts = {
        "release": sample.release.name,
        "config": config.name,
        "subtitle": f"{population}, on the grid {grid.name} of {grid.metadata['n_models']:,} models",
        "footer": f"Made by catalogdb {__version__} on {timestamp()[:16]} UTC. Config key {config.key}.",
    }
    fields = {name: join([text]) for name, text in texts.items()}
    return Template(TEMPLATE.read_text("utf-8")).substitute(fields, sections=join([*sections, _provenance(sample)]))


def _section(title: str, *content: object) -> Html:
    return tag("section", tag("h2", title), *content)


def _sampling(sample: Sample) -> Html:
    if sample.one_in == 1:
        return Html()
    return tag("p", f"This section is from a sample: one fitted star in {sample.one_in:,}, picked by a hash of its id.")


def _figures(*entries: tuple[Callable[[], Figure], str]) -> Html:
    """Those figures that have something to show."""
    pictures = []
    for draw, caption in entries:
        try:
            pictures.append(picture(draw(), caption))
        except NothingToShow:
            continue
    return tag("div", *pictures, css="figures")


def _summary(sample: Sample, quality: Quality) -> Html:
    n_stars = sample.release.n_stars
    tiles = [
        tag("div", tag("b", f"{count:,}"), tag("span", name), tag("small", f"{count / max(n_stars, 1):.1%}"))
        for name, count in ({"stars": n_stars} | quality.statuses).items()
    ]
    findings = [tag("li", text) for text in quality.findings(sample.is_field)]
    clear = tag("p", "Every star is fitted, with few poor fits or edges and no large offset.", css="clear")
    return tag("section", tag("div", *tiles, css="tiles"), tag("ul", *findings, css="findings") if findings else clear)


def _sky(sample: Sample) -> Html:
    def draw(stars: Sample, value: str) -> Callable[[], Figure]:
        return lambda: sky_map(stars, value, galactic=False, order=None)

    return _section(
        "On the sky",
        _figures(
            (draw(sample, COUNT), "The number of stars in each cell."),
            (draw(sample.well_fitted(), "av_mean"), "The mean extinction of the well-fitted stars."),
        ),
    )


def _goodness(sample: Sample) -> Html:
    worst = [
        (
            row["source_id"],
            *(number(row[name], ".5f") for name in ("ra", "dec")),
            row["n_bands"],
            f"{row['chi2_min']:,.1f}",
        )
        for row in sample.rows(sql.load("report/worst", stars=sample.stars))
    ]
    poor = "(status = 'poor_fit')::INTEGER"
    figures = _figures(
        (
            lambda: p_values(sample),
            "A pile near 0 means that models or errors are wrong. One near 1 means that the errors, with their floors, "
            "are generous.",
        ),
        (
            lambda: sky_map(sample.well_fitted(poor_fits=True), poor, False, None, "Share of poor fits"),
            "Poor fits that gather on the sky point to crowding, or to a fault in the photometry there.",
        ),
    )
    listing = [
        tag("h3", "The poorest fits"),
        tag("p", f"{call('plot.sed')} shows what is wrong with each."),
        table(("source_id", "RA (deg)", "Dec (deg)", "Bands", "χ²"), worst),
    ]
    return _section("Goodness of fit", figures, *(listing if worst else ()))


def _residuals(sample: Sample, quality: Quality) -> Html:
    columns = [column for column in BAND_COLUMNS if column[1] != "n_sampled" or sample.one_in > 1]
    header = ("Band", *(heading for heading, _, _ in columns))
    rows = [(row["band"], *(number(row.get(name), style) for _, name, style in columns)) for row in quality.bands]
    note = (
        "Observed less the best model, poor fits included. The offset is the median over models above 10σ, and is "
        "positive where stars are fainter than those. The fit absorbs some noise, so expect a scatter below 1."
    )
    figure = _figures((lambda: residuals(sample, sigmas=True), "A trend with magnitude is more than a zero point."))
    return _section("Residuals", _sampling(sample), tag("p", note), table(header, rows), figure)


def _results(everyone: Sample, sample: Sample, quality: Quality) -> Html:
    good, rows = sample.well_fitted(), []
    for quantity in FIELD_QUANTITIES if sample.is_field else RESOLVED_QUANTITIES:
        [row] = sample.rows(sql.load("report/precision", quantity=quantity, stars=good.stars))
        meaning = meaning_of(quantity)
        if row["medians"] and (row["uncertainty"] or row["medians"][0] < row["medians"][-1]):
            name = meaning.description + (f" ({meaning.unit.replace('solMass', 'M☉')})" if meaning.unit else "")
            rows.append((name, *(number(value, ".3f") for value in (*row["medians"], row["uncertainty"]))))
    commonest = {row["band"] for row in sorted(quality.bands, key=lambda row: -row["n_bright"])[:4]}
    shown = [row["band"] for row in quality.bands if row["band"] in commonest]
    blue, red = shown[0], shown[-1]
    entries = [
        (lambda: hr_diagram(good, "uncertainty"), "Posterior medians, by the uncertainty of temperature."),
        (lambda: color_magnitude(good, blue, red, "av_p50", False), "As observed, by fitted extinction."),
    ]
    if sample.is_field:
        profile = newest_profile(sample)
        stars = everyone.well_fitted() if profile else good  # a profile picks a few stars of its own
        entries.append((lambda: extinction(stars, profile), "Extinction should rise with distance along a sightline."))
    header = ("Quantity", "5% of stars below", "Median", "95% below", "Typical uncertainty")
    content = (_sampling(sample), table(header, rows), _figures(*entries), _phases(good, quality))
    return _section("Results of the well-fitted stars", *content)


def _phases(sample: Sample, quality: Quality) -> Html:
    if sample.fitted_config.settings["summaries_only"]:
        return Html()
    one_in = max(quality.n_fitted // MOST_STARS_FOR_PHASES + 1, sample.one_in)
    shares = sample.rows(f"SELECT avg(COLUMNS('^p_')) FROM {sample.view('phases', picked(one_in))}")[0]
    rows = [
        (meaning_of(name, "phases").description, f"{share:.1%}") for name, share in shares.items() if share is not None
    ]
    heading = "Mean over all fits" if one_in == 1 else f"Mean over one fit in {one_in:,}"
    return join([tag("h3", "Kinds of star"), table(("Kind", heading), rows)] if rows else [])


def _edges(quality: Quality) -> Html:
    rows = [(edge, f"{count:,}", f"{count / quality.n_fitted:.1%}") for edge, count in quality.edges.items()]
    note = "A posterior that reaches the end of the grid, or a limit of A_V or distance, is cut short there."
    found = table(("Edge", "Stars", "Share of fits"), rows) if rows else tag("p", "None does.")
    return _section("Edges", tag("p", note), found)


def _provenance(sample: Sample) -> Html:
    release, config = sql.literal(sample.release.name), sample.fitted_config
    set_aside = sample.rows(
        f"SELECT reason, count(*) AS n FROM set_aside WHERE release = {release} GROUP BY 1 ORDER BY 2 DESC"
    )
    runs = [
        (
            f"{run['started_at']:%Y-%m-%d %H:%M}",
            run["release"],
            run["outcome"],
            number(run["n_fitted"], ","),
            number(run["seconds"], ".1f"),
        )
        for run in sample.rows(
            f"FROM runs WHERE config_key = {sql.literal(config.key)} ORDER BY started_at DESC LIMIT 10"
        )
    ]
    settings = [(name, json.dumps(value, ensure_ascii=False)) for name, value in config.settings.items()]
    return _section(
        "Provenance",
        table(("Set aside at ingest", "Rows"), [(row["reason"], f"{row['n']:,}") for row in set_aside])
        if set_aside
        else "",
        table(("Latest runs (UTC)", "Release", "Outcome", "Stars fitted", "Seconds"), runs),
        tag("details", tag("summary", "All settings"), table(("Setting", "Value"), settings, css="words")),
    )
