"""A dust map of independent pixels, all of one size, each with a profile of thin clouds."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import islice

import numpy as np
import pyarrow as pa

from catalogdb import sql
from catalogdb.analysis.dust.profiles import (
    ProfileOptions,
    Sightline,
    fit_sightline,
    summary_tables,
    write_summaries,
)
from catalogdb.analysis.dust.tiling import FINEST_BUILT_ORDER
from catalogdb.analysis.ensemble import Ensemble
from catalogdb.base.healpix import bits_below
from catalogdb.base.progress import progress_bar
from catalogdb.base.threads import map_in_threads
from catalogdb.errors import CatalogError
from catalogdb.fitter.dust.tile import EDGE_STARS
from catalogdb.models.dust.pixels import Pixels
from catalogdb.models.dust.tiles import DustMap, write_tiles
from catalogdb.storage.assets import stage_asset

DISTANCE_MODULI = np.arange(2, 20, 0.125)  # 25 pc to 94 kpc, in Bayestar's steps
PIXELS_PER_TILE = 1024
STARS_PER_PIXEL = 150  # what the default order aims to leave in the pixel of a typical star


def build_pixels(ensemble: Ensemble, name: str, order: int | None, options: ProfileOptions, progress: bool) -> DustMap:
    if order is not None and not 0 <= order <= FINEST_BUILT_ORDER:
        raise CatalogError(
            f"A map's HEALPix order is from 0 to {FINEST_BUILT_ORDER}, not {order}. It is log2 of nside."
        )
    with stage_asset(ensemble.store, "dust", name) as staged:
        order, n_pixels = _choose_order(ensemble, order)
        summaries = []

        def tiles(sightlines: Iterator[Sightline]) -> Iterator[Pixels]:
            while block := list(islice(sightlines, PIXELS_PER_TILE)):
                summaries.append(summary_tables(block))
                yield _as_pixels(block)

        sightlines = _fit_pixels(ensemble, order, options, n_pixels if progress else 0)
        metadata = write_tiles(staged.folder, DISTANCE_MODULI, tiles(sightlines), "built")
        if not summaries:
            raise CatalogError(
                f"No pixel of order {order} holds {options.min_stars} well-fitted stars. Choose a lower order."
            )
        write_summaries(staged.folder, *map(pa.concat_tables, zip(*summaries, strict=True)))
        metadata |= {"healpix_order": order, "n_pixels_with_stars": n_pixels}
        return DustMap(staged.publish(metadata, ensemble.provenance))


def _choose_order(ensemble: Ensemble, order: int | None) -> tuple[int, int]:
    """The order asked for, or the finest with enough stars in a pixel; and the number of pixels with stars."""
    orders = list(range(FINEST_BUILT_ORDER + 1)) if order is None else [order]
    query = sql.load("queries/stars_per_pixel", orders=sql.literal(orders), selected=ensemble.selection.stars())
    rows = ensemble.selection.table(query).to_pylist()
    enough = min(STARS_PER_PIXEL, rows[0]["typical_count"])
    chosen = [row for row in rows if row["typical_count"] >= enough][-1]
    return chosen["healpix_order"], chosen["n_pixels"]


def _fit_pixels(ensemble: Ensemble, order: int, options: ProfileOptions, n_shown: int) -> Iterator[Sightline]:
    """The profiles of the pixels that have enough stars. `n_shown` is the progress bar's length, or 0 for none."""

    def fit(pixel: tuple[int, pa.Table]) -> Sightline | None:
        index, stars = pixel
        sightline = fit_sightline(ensemble, stars, options, threads=1)
        place = {"healpix_order": order, "healpix_index": index}
        return sightline and replace(sightline, facts=sightline.facts | place)

    _ = ensemble.engine  # built once, before the threads ask for it
    pixels = ensemble.groups(f"_galactic_29 >> {bits_below(order)}", options.max_stars)
    with progress_bar(n_shown, n_shown > 0) as show:
        for done, sightline in enumerate(map_in_threads(fit, pixels, ensemble.threads), start=1):
            show(done)
            if sightline:
                yield sightline


def _as_pixels(sightlines: list[Sightline]) -> Pixels:
    """The spread is what a star should expect: the profile's uncertainty, and the stars' scatter around it."""
    av_mean, av_std = np.empty((2, len(sightlines), len(DISTANCE_MODULI)))
    for row, sightline in enumerate(sightlines):
        av = sightline.fit.samples.av_at(DISTANCE_MODULI)
        scatter = sightline.fit.samples.spread_around(av)
        av_mean[row], av_std[row] = av.mean(axis=0), np.sqrt(av.var(axis=0) + np.mean(scatter**2, axis=0))
    order, index = (np.array([line.facts[key] for line in sightlines]) for key in ("healpix_order", "healpix_index"))
    reliable = np.array([line.star_moduli[[EDGE_STARS - 1, -EDGE_STARS]] for line in sightlines])
    return Pixels(order, index, np.ones(len(sightlines), bool), reliable, av_mean, av_std)
