"""What artificial-star tests say about a survey's noise: bias, scatter, completeness and correlations, all in flux."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from catalogdb.fitter.resolved.noise import BandCurve, Correlations, bias_and_scatter, brightness

MIN_RECOVERED_PER_BIN = 10
MIN_PER_CORRELATION = 50
CHANCE_RATIO = 2.0  # as in the BEAST

_TESTS_PER_BIN = 25
_MOST_BINS = 50
_MOST_GROUPS = 12
_TESTS_PER_GROUP = 400
_SKY_ALLOWANCE = 7  # generous, since a positive bias makes the negative fluxes understate the noise
_ROUNDING = 3e-4  # the scatter of magnitudes that are printed to 0.001
_MEDIAN_DEVIATION = 0.6745  # of a unit Gaussian


@dataclass(frozen=True)
class Tests:
    """Fluxes, (test, band). `inputs` is NaN where a band was left out of a test, and `measured` where it was lost."""

    inputs: np.ndarray
    measured: np.ndarray
    covered: np.ndarray  # whether the band had an input, and its images reached the test's place

    @classmethod
    def of(cls, inputs: np.ndarray, measured: np.ndarray, covered: np.ndarray | bool = True) -> Self:
        covered = np.isfinite(inputs) & covered
        return cls(inputs, np.where(covered, measured, np.nan), covered)

    @classmethod
    def concatenate(cls, parts: Sequence["Tests"]) -> Self:
        return cls(
            *map(np.concatenate, zip(*((part.inputs, part.measured, part.covered) for part in parts), strict=True))
        )

    def take(self, rows: np.ndarray) -> Self:
        return type(self)(self.inputs[rows], self.measured[rows], self.covered[rows])

    @property
    def injected(self) -> np.ndarray:
        """The inputs, with NaN where a band did not observe them."""
        return np.where(self.covered, self.inputs, np.nan)

    @property
    def is_simultaneous(self) -> np.ndarray:
        return np.isfinite(self.inputs).all(axis=1) & self.covered.any(axis=1)

    def is_listed(self, n_needed: int) -> np.ndarray:
        """Whether each test was measured in so many bands, or else in all that observed it."""
        return self.recovered.sum(axis=1) >= np.clip(self.covered.sum(axis=1), 1, n_needed)

    @property
    def recovered(self) -> np.ndarray:
        return np.isfinite(self.measured)

    def without_chance_matches(self) -> Self:
        """Count a test as not recovered where it came back over twice as bright, since that is a neighbour's light.

        Forced photometry of a band too faint to detect does so half of the time through noise alone. The negative
        fluxes show how large that noise is, and several times as much is allowed on top.
        """
        negative = [-flux[flux < 0] for flux in self.measured.T]
        sky = [np.median(flux) / _MEDIAN_DEVIATION if len(flux) >= MIN_RECOVERED_PER_BIN else 0 for flux in negative]
        by_chance = self.measured > CHANCE_RATIO * self.injected + _SKY_ALLOWANCE * np.array(sky)
        return replace(self, measured=np.where(by_chance, np.nan, self.measured))


def _bins(sorted_flux: np.ndarray) -> list[slice]:
    """Bins of equal width in magnitude, widened where they would hold too few tests."""
    edges = np.geomspace(sorted_flux[0], sorted_flux[-1], _MOST_BINS + 1)[1:-1]
    starts = [0]
    for start in np.searchsorted(sorted_flux, edges):
        if min(start - starts[-1], len(sorted_flux) - start) >= _TESTS_PER_BIN:
            starts.append(int(start))
    return [slice(*ends) for ends in zip(starts, [*starts[1:], len(sorted_flux)], strict=True)]


def _bin_statistics(injected: np.ndarray, measured: np.ndarray) -> tuple[float, float, float, float, int]:
    """The median residual and half the span of the central 68%, which a few blends cannot move."""
    recovered = np.isfinite(measured)
    if recovered.sum() < MIN_RECOVERED_PER_BIN:
        return np.median(injected), np.nan, np.nan, recovered.mean(), len(injected)
    flux = np.median(injected[recovered])
    low, bias, high = np.percentile((measured - injected)[recovered], [15.87, 50, 84.13])
    return flux, bias, max((high - low) / 2, _ROUNDING * flux), recovered.mean(), len(injected)


def band_curve(injected: np.ndarray, measured: np.ndarray) -> BandCurve:
    """One band's curve. It must have been observed in at least one test."""
    order = np.argsort(injected, kind="stable")[: np.isfinite(injected).sum()]
    injected, measured = injected[order], measured[order]
    rows = [_bin_statistics(injected[rows], measured[rows]) for rows in _bins(injected)]
    return BandCurve(*map(np.array, zip(*rows, strict=True)))


def standard_residuals(tests: Tests, curves: list[BandCurve]) -> np.ndarray:
    """(measured - injected - bias) / scatter for each test and band; NaN where it was not recovered."""
    bias, scatter = bias_and_scatter(curves, tests.injected)
    return (tests.measured - tests.injected - bias) / scatter


def _rank_correlation(residuals: np.ndarray) -> np.ndarray:
    """The correlation of normal scores, which is robust and positive definite (Boudt, Cornelissen and Croux 2012)."""
    from scipy.special import ndtri
    from scipy.stats import rankdata

    n_tests, n_bands = residuals.shape
    scores = ndtri(rankdata(residuals, axis=0) / (n_tests + 1))
    scores /= np.maximum(np.linalg.norm(scores, axis=0), 1e-12)
    matrix = scores.T @ scores * (1 - max(n_bands / n_tests, 1e-3))  # shrunk, since few tests overstate it
    np.fill_diagonal(matrix, 1)
    return matrix


def correlations(tests: Tests, curves: list[BandCurve]) -> Correlations:
    """Correlations between bands, from the simultaneous tests that were recovered in all of them."""
    tests = tests.take(np.flatnonzero(tests.recovered.all(axis=1)))
    residuals = standard_residuals(tests, curves)
    n_groups = np.clip(len(residuals) // _TESTS_PER_GROUP, 1, _MOST_GROUPS)
    groups = np.array_split(np.argsort(brightness(tests.injected)), n_groups)
    typical = [np.exp(np.log(tests.inputs[group]).mean(axis=0)) for group in groups]
    return Correlations(np.array(typical), np.array([_rank_correlation(residuals[group]) for group in groups]))


def choose_inputs(flux: np.ndarray, n_wanted: int, rng: np.random.Generator) -> np.ndarray:
    """Rows of `flux` to inject, which fill each band's range of magnitudes as evenly as the models allow."""
    magnitude = -2.5 * np.log10(np.maximum(flux, 1e-30))
    bins = [np.digitize(column, np.histogram_bin_edges(column, _MOST_BINS)[1:-1]) for column in magnitude.T]
    rarity = np.sum([1 / np.bincount(places)[places] for places in bins], axis=0)
    return rng.choice(len(flux), n_wanted, p=rarity / rarity.sum())
