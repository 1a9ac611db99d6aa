"""The errors of recovered artificial stars as a mixture of Gaussians: a core, and the broad, bright tails of blends.

In each band, a component's mean and width are functions of that band's magnitude. Its share and its correlations are
functions of the star's brightness in all bands. They are fitted by expectation and maximization, under a prior that
they change slowly, and stay level beyond the tests. Errors are in units of some smooth scale, which the caller chooses.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from catalogdb.fitter.resolved.artificial_stars import MIN_PER_CORRELATION
from catalogdb.fitter.resolved.completeness import Depth
from catalogdb.fitter.resolved.lines import Knots, Places

MOST_COMPONENTS = 3

_TYPICAL_CHANGE = 0.1  # between knots: of ln(width), of ln(share), and of a mean in units of its width
_PRIOR_TESTS = 100  # a knot's correlations are drawn to those of all the tests, as by so many more of its own
_NARROWEST = 0.3  # of the unit; a narrower component would fit the rounding of the magnitudes
_FIRST_GUESSES = ((0.0, 0.9, 0.85), (1.0, 2.5, 0.12), (5.0, 10.0, 0.03))  # mean and width in units, and share
_LEAST_GAIN = 0.01  # in ln(likelihood) a test, for another component to be worth the time that it costs a fit
_MOST_STEPS, _SETTLED = 60, 2e-4


@dataclass(frozen=True)
class Unit:
    """A smooth scale for one band's errors, from the sky, the star's photons and a share of its flux."""

    variances: np.ndarray  # the coefficients of 1, flux and flux², with fluxes in units of the brightest
    brightest: float

    @classmethod
    def fit(cls, flux: np.ndarray, scatter: np.ndarray) -> Self:
        from scipy.optimize import nnls

        design = np.vander(flux / flux[-1], 3, increasing=True) / (scatter[:, None] / flux[-1]) ** 2
        norms = np.linalg.norm(design, axis=0)
        variances = nnls(design / norms, np.ones(len(flux)))[0] / norms
        variances[0] = max(variances[0], (0.1 * scatter[0] / flux[-1]) ** 2)
        return cls(variances, flux[-1])

    def at(self, flux: np.ndarray) -> np.ndarray:
        """Above the brightest tests it stays the same fraction of the flux."""
        x = np.minimum(flux / self.brightest, 1, dtype=np.float64)
        sky, photons, fraction = self.variances
        return np.sqrt(sky + x * (photons + x * fraction)) * np.maximum(flux, self.brightest)


class Component(NamedTuple):
    """Heights at the knots."""

    log_share: np.ndarray  # before the shares are scaled to a sum of 1
    mean: list[np.ndarray]  # for each band, in units
    log_width: list[np.ndarray]
    correlation: np.ndarray  # (knot, band, band)


class Errors(NamedTuple):
    """One component, for some stars."""

    share: np.ndarray
    bias: np.ndarray  # (star, band)
    scatter: np.ndarray
    correlation: np.ndarray | None  # (pair, star), the lower triangle by rows


def _magnitude(flux: np.ndarray) -> np.ndarray:
    return -2.5 * np.log10(np.maximum(flux, 1e-30))


def _shares(components: list[Component], places: Places) -> np.ndarray:
    shares = np.exp([places.read(component.log_share) for component in components])
    return shares / shares.sum(axis=0)


def _pairs(component: Component, places: Places, bands: np.ndarray) -> np.ndarray:
    rows, columns = np.tril_indices(len(bands), -1)
    pairs = [places.read(heights) for heights in component.correlation[:, bands[rows], bands[columns]].T]
    return np.reshape(pairs, (len(rows), len(places.below)))


@dataclass(frozen=True)
class Mixture:
    depth: Depth
    band_knots: list[Knots]
    knots: Knots  # along the depth's combined margin
    components: list[Component]
    is_correlated: bool

    @classmethod
    def fit(
        cls, depth: Depth, injected: np.ndarray, residuals: np.ndarray, knot_step_mag: float, is_correlated: bool
    ) -> Self:
        """From recovered tests, (test, band). A band that did not measure a test is NaN in `residuals`."""
        training = _Training(depth, injected, residuals, knot_step_mag, is_correlated)
        best, best_score = training.fit(1)
        for n_components in range(2, MOST_COMPONENTS + 1):
            components, score = training.fit(n_components)
            n_heights = training.knots.count + 2 * sum(knots.count for knots in training.band_knots)
            if score - best_score < max(_LEAST_GAIN, n_heights / 2 / len(injected)):
                break
            best, best_score = components, score
        return cls(depth, training.band_knots, training.knots, best, is_correlated)

    def at(self, flux: np.ndarray) -> list[Errors]:
        places = self.knots.find(self.depth.combined(flux))
        in_bands = [knots.find(_magnitude(f)) for knots, f in zip(self.band_knots, flux.T, strict=True)]
        return [
            Errors(
                share,
                np.transpose(list(map(Places.read, in_bands, component.mean))),
                np.exp(list(map(Places.read, in_bands, component.log_width))).T,
                _pairs(component, places, np.arange(len(in_bands))) if self.is_correlated else None,
            )
            for share, component in zip(_shares(self.components, places), self.components, strict=True)
        ]


def _climb(heights: np.ndarray, slope: np.ndarray, curvature: np.ndarray, change: float | np.ndarray) -> np.ndarray:
    """The step of Fisher scoring, under a prior that neighbouring heights differ by about `change`."""
    differences = np.diff(np.eye(len(heights)), axis=0)
    prior = differences.T / change**2 @ differences
    return np.linalg.solve(prior + np.diag(curvature + 1e-6), slope - prior @ heights)


class _Training:
    def __init__(
        self, depth: Depth, injected: np.ndarray, residuals: np.ndarray, knot_step_mag: float, is_correlated: bool
    ) -> None:
        self.seen, self.residuals = np.isfinite(residuals).T, np.nan_to_num(residuals.T.copy())
        self.is_correlated = is_correlated
        brightness = depth.combined(injected)
        self.knots = Knots.over(brightness, knot_step_mag)
        self.places = self.knots.find(brightness)
        self.band_knots, self.in_bands = [], []
        for seen, flux in zip(self.seen, injected.T, strict=True):
            flux = np.where(seen, flux, flux[seen][0])
            self.band_knots.append(Knots.over(_magnitude(flux), knot_step_mag))
            self.in_bands.append(self.band_knots[-1].find(_magnitude(flux)))

    def fit(self, n_components: int) -> tuple[list[Component], float]:
        """The components, and the mean of the tests' ln(likelihood), apart from a constant."""
        centres = [np.median(residual[seen]) for residual, seen in zip(self.residuals, self.seen, strict=True)]
        components = [
            Component(
                np.full(self.knots.count, np.log(share)),
                [np.full(knots.count, centre + mean) for knots, centre in zip(self.band_knots, centres, strict=True)],
                [np.full(knots.count, np.log(width)) for knots in self.band_knots],
                np.tile(np.eye(len(centres)), (self.knots.count, 1, 1)),
            )
            for mean, width, share in _FIRST_GUESSES[:n_components]
        ]
        previous = -np.inf
        for _ in range(_MOST_STEPS):
            shares, standardized = _shares(components, self.places), list(map(self._standardized, components))
            log_joint = np.log(shares) + [
                self._log_density(component, *each) for component, each in zip(components, standardized, strict=True)
            ]
            peak = log_joint.max(axis=0)
            weights = np.exp(log_joint - peak)
            total = weights.sum(axis=0)
            if abs((score := float(np.mean(peak + np.log(total)))) - previous) < _SETTLED:
                break
            previous = score
            components = list(map(self._improved, components, shares, weights / total, standardized))
        return components, score

    def _standardized(self, component: Component) -> tuple[np.ndarray, np.ndarray]:
        """The residuals in widths from the mean, and the widths' logarithms. Both are 0 where a band saw nothing."""
        heights = component.mean, component.log_width
        mean, log_width = (np.array(list(map(Places.read, self.in_bands, each))) for each in heights)
        return (self.residuals - mean) * np.exp(-log_width) * self.seen, log_width * self.seen

    def _log_density(self, component: Component, z: np.ndarray, log_width: np.ndarray) -> np.ndarray:
        """Band by band, each given those before it. An unseen band is made independent, and so drops out."""
        log_density, z = -log_width.sum(axis=0), z.copy()
        if not self.is_correlated:
            return log_density - 0.5 * (z * z).sum(axis=0)
        pairs = iter(_pairs(component, self.places, np.arange(len(z))))
        # The lower triangle of the correlations, which becomes the covariance that the earlier bands leave
        left = [[*(next(pairs) * (self.seen[a] & self.seen[b]) for b in range(a)), 1.0] for a in range(len(z))]
        for b in range(len(z)):
            log_density -= 0.5 * (z[b] ** 2 / left[b][b] + np.log(left[b][b]))
            for a in range(b + 1, len(z)):
                slope = left[a][b] / left[b][b]
                z[a] -= slope * z[b]
                for c in range(b + 1, a + 1):
                    left[a][c] = left[a][c] - slope * left[c][b]
        return log_density

    def _improved(
        self, old: Component, share: np.ndarray, weight: np.ndarray, standardized: tuple[np.ndarray, np.ndarray]
    ) -> Component:
        means, log_widths, z = [], [], standardized[0]
        for band, places in enumerate(self.in_bands):
            mean, log_width, seen = old.mean[band], old.log_width[band], weight * self.seen[band]
            count, first, second = (places.gather(values) for values in (seen, seen * z[band], seen * z[band] ** 2))
            width = np.exp(log_width)
            means.append(mean + _climb(mean, first / width, count / width**2, _TYPICAL_CHANGE * width[1:]))
            widening = _climb(log_width, second - count, count + np.maximum(count, second), _TYPICAL_CHANGE)
            log_widths.append(np.maximum(log_width + widening, np.log(_NARROWEST)))
        expected, found = self.places.gather(share), self.places.gather(weight)
        growth = _climb(old.log_share, found - expected, np.maximum(found, expected), _TYPICAL_CHANGE)
        correlation = self._correlation(z, weight) if self.is_correlated else old.correlation
        return Component(old.log_share + growth, means, log_widths, correlation)

    def _correlation(self, z: np.ndarray, weight: np.ndarray) -> np.ndarray:
        """From the tests that every band saw, so that each matrix is positive definite.

        If those are few, all tests count, with no error in the bands that they lack. That draws the matrix toward 1.
        """
        if (is_whole := self.seen.all(axis=0)).sum() >= MIN_PER_CORRELATION * len(z):
            weight = weight * is_whole
        weighted, products = z * weight, np.empty((self.knots.count, len(z), len(z)))
        for a, b in zip(*np.tril_indices(len(z)), strict=True):
            products[:, a, b] = products[:, b, a] = self.places.gather(weighted[a] * z[b])
        overall = products.sum(axis=0) + len(z) * np.eye(len(z))
        products += _PRIOR_TESTS * overall / overall.diagonal().mean()
        scale = np.sqrt(products.diagonal(axis1=1, axis2=2))
        return 0.999 * products / scale[:, :, None] / scale[:, None, :] + 0.001 * np.eye(len(z))
