"""A stored grid, as a population fit reads it."""

import tempfile
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

import numpy as np

from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.population.lattice import CURVE_EDGES_RV
from catalogdb.fitter.population.sources import Mixtures, Sources
from catalogdb.models.resolved.build import build_resolved_grid
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.models.resolved.recipe import ResolvedRecipe
from catalogdb.models.stellar import bundled
from catalogdb.storage.store import Store

_MILKY_WAY_RV = 3.1


def dust_mixtures(grid: ResolvedGrid) -> tuple[np.ndarray, Mixtures]:
    """The index of each screen's pair of R_V and f_A, and the distinct pairs' curves and priors."""
    kinds, kind = np.unique(np.stack([grid.dust["rv"], grid.dust["f_a"]], axis=1), axis=0, return_inverse=True)
    prior, curve = np.bincount(kind, grid.screen_weights()) + 1e-300, np.digitize(kinds[:, 0], CURVE_EDGES_RV)
    foreground = int(np.abs(kinds - [_MILKY_WAY_RV, 1]).sum(axis=1).argmin())
    return kind, Mixtures(curve, prior / np.bincount(curve, prior)[curve], foreground)


def read_sources(grid: ResolvedGrid, bands: list[str]) -> Sources:
    """Distance only scales the fluxes, so a grid's distances all fill the same table."""
    (av, av_node), (kind, mixtures) = np.unique(grid.dust["av"], return_inverse=True), dust_mixtures(grid)
    star, screen = grid.places().T
    flux = grid.fluxes(bands)
    flux *= ((100 * grid.dust["distance"]) ** 2).astype(np.float32)[screen, None]
    is_lost = ~flux.any(axis=1)
    np.log(np.maximum(flux, np.float32(1e-30), out=flux), out=flux)
    flux[is_lost] = np.nan
    log_flux = np.full((len(mixtures.share), len(av), len(grid.stars["mini"]), len(bands)), np.nan, np.float32)
    log_flux[kind[screen], av_node[screen], star] = flux

    @lru_cache(maxsize=32)
    def per_solar_mass(slope: float) -> np.ndarray:
        return grid.stars_per_solar_mass(InitialMassFunction(high_slope=slope))

    return Sources(grid.stars, av, log_flux, mixtures, per_solar_mass, grid.binary_factors)


def can_refine(grid: ResolvedGrid) -> bool:
    """Whether it was built from tracks that serve any age and metallicity."""
    recipe = grid.asset.provenance.get("recipe")
    return recipe is not None and set(recipe["tracks"]) <= set(bundled.EVOLUTION)


def refined_sources(grid: ResolvedGrid, bands: list[str], axes: Mapping[str, list[float]]) -> Sources:
    """The sources that the grid's recipe gives with other values of `loga` and `feh`."""
    stored, folder = grid.asset.provenance["recipe"], Path(grid.asset.provenance["recipe_folder"])
    changes = {**axes, "z": None, "distance": stored["distance"][:1]}
    recipe = ResolvedRecipe.of_stored({"binary_fraction": 0} | stored | changes)  # 0.1.0's recipes had no binaries
    with tempfile.TemporaryDirectory(prefix="catalogdb-") as scratch:
        return read_sources(build_resolved_grid(Store.create(scratch), folder / "recipe", "fine", recipe), bands)
