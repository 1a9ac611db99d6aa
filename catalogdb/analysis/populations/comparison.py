"""A stored fit's stars, beside those that it predicts."""

import tempfile
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catalogdb.analysis.groups.grouping import Grouping
from catalogdb.analysis.groups.stars import group_stars
from catalogdb.analysis.populations.reopen import request_of, stars_of
from catalogdb.analysis.populations.stored import StoredPopulation
from catalogdb.models.population_draws import by_label, read_view

DRAWN_PER_STAR = 30  # so that the model's own noise adds 2% to a bin's Poisson error
FEWEST_DRAWN, MOST_DRAWN = 300_000, 3_000_000


@dataclass(frozen=True)
class Comparison:
    """Measured fluxes within the fit's window, as (star, band)."""

    bands: list[str]
    observed: np.ndarray
    drawn: np.ndarray
    weights: np.ndarray  # how many real stars each drawn one stands for
    n_regions: int


def compare(stored: StoredPopulation, label: str | None) -> Comparison:
    """One region's, or without a label those of all that were fitted."""
    fits, selection = stored.fits(label), stars_of(stored)
    request, members = request_of(stored, selection), read_view(stored.asset, "population_stars")
    with tempfile.TemporaryDirectory(prefix="catalogdb-") as folder:
        everyone = group_stars(selection, Grouping(), Path(folder)).file.read()
        fitter = request.fitter(everyone)
        in_order = by_label(everyone.take(pc.index_in(members["source_id"], everyone["source_id"])), members["label"])
    n_stars = sum(fit.n_stars for fit in fits.values())
    per_star = np.clip(DRAWN_PER_STAR * n_stars, FEWEST_DRAWN, MOST_DRAWN) / n_stars
    parts = [fitter.expected_stars(fit, in_order[key], int(per_star * fit.n_stars) + 1) for key, fit in fits.items()]
    flux = fitter.model.fluxes(pa.concat_tables(in_order[key] for key in fits))[0]
    observed = flux[fitter.analyses(flux)]
    weights = np.concatenate([np.full(len(drawn), weight) for drawn, weight in parts])
    return Comparison(fitter.bands, observed, np.concatenate([drawn for drawn, _ in parts]), weights, len(fits))
