"""Errors for simulated stars, each borrowed from a real artificial star near it in magnitude and colour."""

import numpy as np

from catalogdb.fitter.resolved.artificial_stars import Tests

MIN_TOGETHER, MIN_FOR_LOSSES = 50, 500  # recovered simultaneous tests

_FEWEST_LENDERS, _MOST_CANDIDATES = 150, 200
_SETS_OF_CANDIDATES = 4000


def _of_a_neighbour(
    injected: np.ndarray, residuals: np.ndarray, flux: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """The nearest of a few random tests.

    With more candidates, alike stars would draw on fewer tests, whose chance median would move them all together. That
    makes ripples of several percent in a luminosity function, which no real one has.
    """
    n_candidates = int(np.clip(min(len(injected) / _FEWEST_LENDERS, np.sqrt(len(injected)) / 3), 1, _MOST_CANDIDATES))
    tests, stars = np.log(injected), np.log(flux.clip(injected.min(axis=0), injected.max(axis=0)))
    nearest, half_squares = np.empty(len(flux), int), np.sum(tests**2, axis=1) / 2
    for some in np.array_split(rng.permutation(len(flux)), np.clip(len(flux), 1, _SETS_OF_CANDIDATES)):
        candidates = rng.integers(len(tests), size=n_candidates)
        nearest[some] = candidates[np.argmax(stars[some] @ tests[candidates].T - half_squares[candidates], axis=1)]
    return residuals[nearest]


def borrow_residuals(
    tests: Tests, residuals: np.ndarray, n_needed: int, flux: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    """Some of the tests' residuals for each recovered star, (star, band).

    A star lacks the bands that its test lacks, if the tests are enough to say so at its magnitudes. If not, those bands
    have tests of their own, as all do where hardly any tests are simultaneous.
    """
    borrowed, together = np.full(flux.shape, np.nan), tests.is_simultaneous & tests.is_listed(n_needed)
    if together.sum() >= MIN_TOGETHER:
        borrowed = _of_a_neighbour(tests.inputs[together], residuals[together], flux, rng)
    if together.sum() < MIN_FOR_LOSSES:
        for band, seen in enumerate(tests.recovered.T):
            own = _of_a_neighbour(tests.inputs[seen, band, None], residuals[seen, band], flux[:, [band]], rng)
            borrowed[:, band] = np.where(np.isnan(borrowed[:, band]), own, borrowed[:, band])
    return borrowed
