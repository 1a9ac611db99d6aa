"""The weights of stars and of screens, for grids that do not store them: imported ones, and those of 0.1.0."""

import numpy as np

from catalogdb.fitter.resolved.priors import cells
from catalogdb.models.resolved.parquet import Columns

MOST_ROUNDS = 200


def mass_cells(stars: Columns) -> tuple[np.ndarray, np.ndarray]:
    """Each star's span of initial mass, halfway to its neighbours on its isochrone. A star without any has no span."""
    mini = stars["mini"]
    lightest, heaviest = mini.copy(), mini.copy()
    isochrone = np.unique(np.stack([stars["loga"], stars["z"]], axis=1), axis=0, return_inverse=True)[1].ravel()
    for rows in np.split(np.argsort(isochrone), np.cumsum(np.bincount(isochrone))[:-1]):
        if np.ptp(mini[rows]):
            lightest[rows], heaviest[rows] = cells(mini[rows])
    return np.maximum(lightest, mini.min() / 2), heaviest


def screen_factors(weight: np.ndarray, places: np.ndarray, n_screens: int) -> np.ndarray:
    """A model's weight is its star's factor times its screen's. These are the screens', summing to 1.

    Summing the weights by screen would slight the dusty screens of a trimmed grid, which lack their faint stars. So
    each kind of factor is solved for in turn, over the models that exist.
    """
    weight, (star, screen) = weight[weight > 0], places[weight > 0].T.astype(np.intp)
    by_star, by_screen = np.bincount(star, weight), np.bincount(screen, weight, n_screens)
    factors = by_screen / by_screen.sum()
    for _ in range(MOST_ROUNDS):
        star_factors = by_star / np.bincount(star, factors[screen]).clip(1e-300)
        before, factors = factors, by_screen / np.bincount(screen, star_factors[star], n_screens).clip(1e-300)
        factors /= factors.sum()
        if np.allclose(factors, before, rtol=1e-6, atol=0):
            break
    return factors
