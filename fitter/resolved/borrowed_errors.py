"""Errors for simulated stars, each borrowed from a real artificial star near it in magnitude and colour."""

import numpy as np

from catalogdb.fitter.resolved.artificial_stars import Tests, standard_residuals
from catalogdb.fitter.resolved.noise import BandCurve

MIN_TOGETHER = 500  # recovered simultaneous tests; with fewer, a star's neighbours in all bands are too far from it

_TESTS_PER_GROUP, _GROUPS = 200, (10, 300)


def _of_a_neighbour(
    injected: np.ndarray, residuals: np.ndarray, flux: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The nearest test of a random group, so that stars which are alike draw on as many tests as there are groups."""
    from scipy.spatial import KDTree

    n_groups = min(np.clip(len(injected) // _TESTS_PER_GROUP, *_GROUPS), len(injected))
    within = np.log(flux.clip(injected.min(axis=0), injected.max(axis=0)))
    nearest = np.empty(len(flux), int)
    groups = (np.array_split(rng.permutation(len(rows)), n_groups) for rows in (injected, flux))
    for tests, stars in zip(*groups, strict=True):
        nearest[stars] = tests[KDTree(np.log(injected[tests])).query(within[stars])[1]]
    return residuals[nearest]


def borrow_errors(
    tests: Tests, curves: list[BandCurve], n_needed: int, flux: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The measured fluxes of recovered stars. A residual is scaled from its test's flux to the star's by the curves.

    A star lacks the bands that its test lacks. Where few tests are simultaneous, each band has a test of its own.
    """
    residuals = standard_residuals(tests, curves)
    if (together := tests.is_simultaneous & tests.is_listed(n_needed)).sum() >= MIN_TOGETHER:
        borrowed = _of_a_neighbour(tests.inputs[together], residuals[together], flux, rng)
    else:
        borrowed = np.column_stack(
            [
                _of_a_neighbour(tests.inputs[seen, band, None], residuals[seen, band], flux[:, [band]], rng)
                for band, seen in enumerate(tests.recovered.T)
            ]
        )
    bias, scatter = np.stack([curve.bias_and_scatter(f) for curve, f in zip(curves, flux.T, strict=True)], axis=2)
    return flux + bias + scatter * borrowed
