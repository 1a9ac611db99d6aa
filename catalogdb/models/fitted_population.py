"""The prior over a grid's models that a fitted population implies."""

from collections.abc import Mapping

import numpy as np

from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.population.forms import FEH_LEVELS, History, Single, values_of_levels
from catalogdb.fitter.population.lattice import curve_shares, layer_shares
from catalogdb.fitter.population.shares import exact_shares
from catalogdb.models.population_draws import as_fitted
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.models.resolved.sources import dust_mixtures

Draws = Mapping[str, np.ndarray]


def _by_star(grid: ResolvedGrid, draws: Draws, loga_edges: np.ndarray, history: Draws) -> np.ndarray:
    loga, feh = (tuple(np.unique(grid.stars[name]).tolist()) for name in ("loga", "feh"))
    form: History | Single
    if len(loga_edges):
        edges, by_block = as_fitted(loga_edges, history)
        metals = values_of_levels(np.column_stack([draws[name] for name in FEH_LEVELS]))
        mass = by_block[..., None] * (form := History.of_bins(edges, feh)).shares({**draws, **metals})
    else:
        mass = (form := Single(loga, feh)).shares(dict(draws))
    members = form.members(grid.stars["loga"], grid.stars["feh"])
    formed = np.bincount(
        members.star, mass.mean(axis=0).ravel()[members.stellar_class] * members.share, len(grid.stars["loga"])
    )
    # A fit without binaries, on a grid that had none, says nothing of this grid's.
    if grid.binary_fraction and (fraction := float(draws["binary_fraction"].mean())):
        formed *= grid.binary_factors(fraction)
    return formed * grid.stars_per_solar_mass(InitialMassFunction(high_slope=float(np.median(draws["imf_slope"]))))


def _by_screen(grid: ResolvedGrid, draws: Draws) -> np.ndarray:
    (av, av_node), (distances, distance_node) = (
        np.unique(grid.dust[name], return_inverse=True) for name in ("av", "distance")
    )
    (kind, mixtures), behind = dust_mixtures(grid), np.nan_to_num(draws["layer_share"])[:, None]
    in_front = np.mean((1 - behind) * exact_shares(av, draws["av_foreground"]), axis=0)
    dust = in_front[av_node] * (kind == mixtures.foreground)
    if behind.any():
        by_mixture = (curve_shares(dict(draws)).mean(axis=0)[mixtures.curve] + 1e-9) * mixtures.share
        dust += np.mean(behind * layer_shares(av, dict(draws)), axis=0)[av_node] * by_mixture[kind] / by_mixture.sum()
    return dust * exact_shares(distances, draws["distance"]).mean(axis=0)[distance_node]


def population_weights(
    grid: ResolvedGrid, draws: Draws, loga_edges: np.ndarray, history: Draws
) -> tuple[np.ndarray, np.ndarray]:
    """The probability of each of the grid's stars and of each of its screens, averaged over a fit's draws.

    A single population has no `loga_edges`. The grid need not be the one that was fitted.
    """
    by_star, by_screen = _by_star(grid, draws, loga_edges, history), _by_screen(grid, draws)
    return by_star / max(by_star.sum(), 1e-300), by_screen / by_screen.sum()
