"""A stored grid, as a population fit reads it."""

from functools import lru_cache

import numpy as np

from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.population.sources import Sources
from catalogdb.models.resolved.grid import ResolvedGrid

_MILKY_WAY_RV = 3.1


def dust_mixtures(grid: ResolvedGrid) -> tuple[np.ndarray, np.ndarray, int]:
    """Each screen's kind of dust, each kind's share of the prior, and the kind that is most like the Milky Way's."""
    kinds, kind = np.unique(np.stack([grid.dust["rv"], grid.dust["f_a"]], axis=1), axis=0, return_inverse=True)
    shares = np.bincount(kind, grid.screen_weights())
    return kind, shares / shares.sum(), int(np.abs(kinds - [_MILKY_WAY_RV, 1]).sum(axis=1).argmin())


def read_sources(grid: ResolvedGrid, bands: list[str]) -> Sources:
    """Distance only scales the fluxes, so a grid's distances all fill the same table."""
    (av, av_node), (kind, shares, foreground) = np.unique(grid.dust["av"], return_inverse=True), dust_mixtures(grid)
    star, screen = grid.places().T
    flux = grid.fluxes(bands)
    flux *= ((100 * grid.dust["distance"]) ** 2).astype(np.float32)[screen, None]
    is_lost = ~flux.any(axis=1)
    np.log(np.maximum(flux, np.float32(1e-30), out=flux), out=flux)
    flux[is_lost] = np.nan
    log_flux = np.full((len(shares), len(av), len(grid.stars["mini"]), len(bands)), np.nan, np.float32)
    log_flux[kind[screen], av_node[screen], star] = flux

    @lru_cache(maxsize=32)
    def per_solar_mass(slope: float) -> np.ndarray:
        return grid.stars_per_solar_mass(InitialMassFunction(high_slope=slope))

    return Sources(grid.stars, av, log_flux, shares, foreground, per_solar_mass)
