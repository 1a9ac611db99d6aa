"""Errors for simulated stars, each borrowed from a real artificial star near it in magnitude and colour."""

import numpy as np

from catalogdb.fitter.resolved.artificial_stars import Tests, standard_residuals
from catalogdb.fitter.resolved.noise import BandCurve, bias_and_scatter

MIN_TOGETHER, MIN_FOR_LOSSES = 50, 500  # recovered simultaneous tests

# Alike stars share one test from each group. Were the groups few, their chance median would bias all of those stars.
_TESTS_PER_GROUP, _GROUPS = 200, (150, 300)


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

    A star lacks the bands that its test lacks, if the tests are enough to say so at its magnitudes. If not, those bands
    have tests of their own, as all do where hardly any tests are simultaneous.
    """
    residuals, borrowed = standard_residuals(tests, curves), np.full(flux.shape, np.nan)
    together = tests.is_simultaneous & tests.is_listed(n_needed)
    if together.sum() >= MIN_TOGETHER:
        borrowed = _of_a_neighbour(tests.inputs[together], residuals[together], flux, rng)
    if together.sum() < MIN_FOR_LOSSES:
        for band, seen in enumerate(tests.recovered.T):
            own = _of_a_neighbour(tests.inputs[seen, band, None], residuals[seen, band], flux[:, [band]], rng)
            borrowed[:, band] = np.where(np.isnan(borrowed[:, band]), own, borrowed[:, band])
    bias, scatter = bias_and_scatter(curves, flux)
    return flux + bias + scatter * borrowed
