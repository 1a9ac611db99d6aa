"""Stores a published reddening map: in A_V, on Galactic pixels, and with its gaps filled from the bundled one."""

import warnings
from pathlib import Path

import healpy
import numpy as np

from catalogdb.errors import CatalogError, CatalogWarning
from catalogdb.models.dust.other_galaxies import pixels_of_other_galaxies
from catalogdb.models.dust.reddening import BUNDLED_NSIDE, bundled_av, write_pixels
from catalogdb.models.dust.reddening_files import Layout, ReddeningFile, read_reddening
from catalogdb.storage.assets import Asset, StagedAsset, stage_asset
from catalogdb.storage.store import Store
from catalogdb.wording import argument, call

BLOCK_PIXELS = 1 << 18
COMPARED_PIXELS = 100_000
WIDE_SKY_FRACTION = 0.1  # over less, two good maps need not correlate
# Planck's map and the bundled one correlate at 0.98 in their logarithms, and not at all if the frame is mistaken.
LEAST_CORRELATION = 0.6
MOST_RATIO = 2.0


def import_reddening(store: Store, path: Path, name: str, layout: Layout, keep_galaxies: bool) -> Asset:
    with stage_asset(store, "reddening", name) as staged:
        return store_reddening(staged, path, read_reddening(path, layout), keep_galaxies)


def store_reddening(staged: StagedAsset, path: Path, source: ReddeningFile, keep_galaxies: bool = False) -> Asset:
    """`path` names the source in messages."""
    nside = max(source.nside, BUNDLED_NSIDE)
    av = _on_pixels(source, nside)
    if np.isnan(av).all():
        raise CatalogError(
            f"{path} has no positive value of {source.quantity}. Check the file, and {argument('column')}."
        )
    if not keep_galaxies:
        av[pixels_of_other_galaxies(nside)] = np.nan
    known = ~np.isnan(av)
    if not known.any():
        raise CatalogError(
            f"{path} covers only the LMC, the SMC or M31. Give {argument('keep_galaxies', True)} to import it."
        )
    sky_fraction = float(known.mean())
    ratio = _compare(path, source, av, known, sky_fraction)
    for start in range(0, len(av), BLOCK_PIXELS):
        gaps = start + np.flatnonzero(~known[start : start + BLOCK_PIXELS])
        av[gaps] = bundled_av()(*healpy.pix2ang(nside, gaps, lonlat=True))
    write_pixels(staged.folder, av)
    provenance = {"file": path.name, "quantity": source.quantity, "av_per_unit": source.av_per_unit}
    return staged.publish({"nside": nside}, provenance | {"sky_fraction": sky_fraction, "ratio_to_bundled": ratio})


def _on_pixels(source: ReddeningFile, nside: int) -> np.ndarray:
    factor = np.float32(source.av_per_unit)
    if source.pixels is not None and nside == source.nside:
        return factor * source.pixels
    av = np.empty(12 * nside**2, np.float32)
    for start in range(0, len(av), BLOCK_PIXELS):
        block = np.arange(start, min(start + BLOCK_PIXELS, len(av)))
        av[block] = factor * source.at(*healpy.pix2ang(nside, block, lonlat=True))
    return av


def _compare(path: Path, source: ReddeningFile, av: np.ndarray, known: np.ndarray, sky_fraction: float) -> float:
    """The median ratio to the bundled map. A wrong unit, frame or ordering shows here, and nowhere else."""
    step = max(int(known.sum()) // COMPARED_PIXELS, 1)
    pixels = step * np.flatnonzero(known[::step])
    logs = np.log([av[pixels], bundled_av()(*healpy.pix2ang(healpy.npix2nside(len(av)), pixels, lonlat=True))])
    ratio, is_wide = float(np.exp(np.median(logs[0] - logs[1]))), sky_fraction >= WIDE_SKY_FRACTION
    if is_wide and not np.cov(logs)[0, 1] > LEAST_CORRELATION * logs.std(axis=1).prod():
        layout = f"{argument('frame')}, {argument('ordering')} and {argument('column')}"
        doubt = f"does not look like the Galaxy's dust. Check {layout}"
    elif not 1 / MOST_RATIO < ratio < MOST_RATIO:
        doubt = f"gives {ratio:.3g} times the A_V of the bundled map. Check {argument('av_per_unit')}"
    elif source.frame is None and not is_wide:
        doubt = f"does not name its frame, and was read as Galactic. Check {argument('frame')}"
    else:
        return ratio
    warnings.warn(f"{path} {doubt}. To import it again, first {call('drop')} it.", CatalogWarning, stacklevel=5)
    return ratio
