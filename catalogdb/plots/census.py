"""A release in the two forms that the report reads, so that its memory does not grow with the stars.

Counts and maps come from a few columns of every star. Medians and diagrams come from many columns of a sample.
"""

from dataclasses import replace

from catalogdb import sql
from catalogdb.base.xp import XP_COLUMNS
from catalogdb.plots.sample import Sample
from catalogdb.storage.spool import Spool

MOST_SAMPLED = 100_000


def take_census(sample: Sample, spool: Spool) -> Sample:
    """Every star, joined to its fit once."""
    needs_errors = not sample.fitted_config.settings.get("noise_model")
    has_bands = (_has_band(sample, band, needs_errors) for band in _fitted_bands(sample))
    flags = "".join(f", {test} AS has_band_{number}" for number, test in enumerate(has_bands))
    for rows in sample.selection.rows_by_stretch():
        sample.connection.execute(sql.load("report/census", rows=rows, flags=flags, file=spool.new_file("_census")))
    return replace(sample, table=spool.view("_census"))


def count_bands(everyone: Sample) -> dict[str, int]:
    """How many fits have used each band."""
    [counts] = everyone.rows(f"SELECT count_if(COLUMNS('^has_band_')) FROM {everyone.stars} WHERE chi2_min IS NOT NULL")
    return {band: int(count) for band, count in zip(_fitted_bands(everyone), counts.values(), strict=True) if count}


def thin(everyone: Sample) -> Sample:
    """At most about MOST_SAMPLED of the fitted stars, picked by a hash of their ids.

    From now on the connection's views, such as `residuals`, hold only those.
    """
    n_fitted = everyone.rows(f"SELECT count(chi2_min) AS n FROM {everyone.stars}")[0]["n"]
    one_in = max(1, -(-n_fitted // MOST_SAMPLED))
    inputs = ", ".join(sql.identifier(name) for name in everyone.release.fit_inputs if name not in XP_COLUMNS)
    for number, rows in enumerate(everyone.selection.rows_by_stretch()):
        chosen = sql.load("report/sampled", rows=rows, inputs=inputs, picked=picked(one_in))
        everyone.connection.execute(f"{'INSERT INTO _sampled' if number else 'CREATE TEMP TABLE _sampled AS'} {chosen}")
    everyone.connection.execute(sql.load("report/narrow_views", inputs=inputs))
    return replace(everyone, table="_sampled", one_in=one_in)


def picked(one_in: int) -> str:
    """A condition that keeps one star in so many. Unlike a remainder, it is tested before any draws are unpacked."""
    return f"hash(source_id) <= {(2**64 - 1) // one_in}::UBIGINT"


def _fitted_bands(sample: Sample) -> list[str]:
    return [band for band in sample.release.bands if band not in sample.fitted_config.settings["ignore_bands"]]


def _has_band(sample: Sample, band: str, needs_errors: bool) -> str:
    columns = [f"{band}_flux", *[f"{band}_flux_err"] * needs_errors]
    known = sample.release.columns
    return " AND ".join(f"{sql.identifier(name)} IS NOT NULL" if name in known else "false" for name in columns)
