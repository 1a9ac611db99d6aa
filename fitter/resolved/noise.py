"""Noise models: from a model's fluxes to the Gaussian of its observations, and to its completeness."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from catalogdb.fitter.resolved.gaussians import Gaussians

_FAINTEST_FLUX = 1e-30
_LIMIT_SIGMAS = 4  # as in PHAT's catalogs


class Noise(Protocol):
    """The methods take some models' numbers and their fluxes, (model, band)."""

    n_needed: int  # the bands in which a star must be measured, to count as recovered

    def gaussians(self, models: np.ndarray, flux: np.ndarray) -> Gaussians:
        """The one Gaussian that describes the core of each model's errors."""

    def completeness(self, models: np.ndarray, flux: np.ndarray) -> np.ndarray:
        """The chance that each band measures each model, (model, band)."""

    def recovered(self, models: np.ndarray, flux: np.ndarray) -> np.ndarray:
        """The chance that each model passes the catalog's cuts and is measured in enough bands, (model,).

        Without tests in all bands at once, a star is taken to lose its bands in the order of their completeness.
        """
        return np.sort(self.completeness(models, flux), axis=1)[:, -self.n_needed].astype(np.float64)

    def components(self, models: np.ndarray, flux: np.ndarray) -> list[tuple[np.ndarray, Gaussians]]:
        """The measured fluxes of recovered stars, as Gaussians with each model's share in them. The core is first."""
        return [(np.ones(len(flux)), self.gaussians(models, flux))]

    def covers(self, models: np.ndarray) -> np.ndarray:
        """Whether each model has a Gaussian."""
        return np.ones(len(models), bool)


class CatalogErrors(Noise):
    """No noise model. Each star brings its own errors, which scale these unit ones."""

    n_needed = 1

    def gaussians(self, models: np.ndarray, flux: np.ndarray) -> Gaussians:
        return Gaussians.independent(flux, np.ones_like(flux))

    def completeness(self, models: np.ndarray, flux: np.ndarray) -> np.ndarray:
        return np.ones_like(flux)


@dataclass(frozen=True)
class NoisePerModel(Noise):
    """One row for each model of one grid, as the BEAST writes it."""

    bias: np.ndarray
    sigma: np.ndarray
    correlation: np.ndarray
    complete: np.ndarray
    n_needed: int

    def gaussians(self, models: np.ndarray, flux: np.ndarray) -> Gaussians:
        return Gaussians(flux + self.bias[models], self.sigma[models], self.correlation[models])

    def completeness(self, models: np.ndarray, flux: np.ndarray) -> np.ndarray:
        return self.complete[models]

    def covers(self, models: np.ndarray) -> np.ndarray:
        return (self.sigma[models] > 0).all(axis=1)


@dataclass(frozen=True)
class BandCurve:
    """One band's artificial stars, in bins of ascending input flux. Bins with few recoveries have NaN bias and scatter.

    Below the faintest measured bin, the sky and the crowd set the scatter. Only the brighter of the faintest tests
    are recovered, which narrows their scatter and biases them. So toward zero flux the bias fades, and the scatter
    becomes at least that where half are recovered. Above the brightest bin, both stay the same fraction of the flux.
    """

    flux: np.ndarray
    bias: np.ndarray
    scatter: np.ndarray
    completeness: np.ndarray
    n_tests: np.ndarray

    def bias_and_scatter(self, flux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        measured = np.isfinite(self.scatter)
        nodes, scatter = np.append(0, self.flux[measured]), self.scatter[measured]
        sky = max(scatter[0], scatter[np.argmax(self.completeness[measured] >= 0.5)])
        brighter = np.maximum(flux / nodes[-1], 1)
        bias = np.interp(flux, nodes, np.append(0, self.bias[measured]))
        return bias * brighter, np.interp(flux, nodes, np.append(sky, scatter)) * brighter

    @property
    def limit(self) -> float:
        """The flux at which the completeness first rises to half of its highest, or else that of a bare detection."""
        half = self.completeness.max() / 2
        if first := int(np.argmax(self.completeness >= half)):
            return float(np.interp(half, self.completeness[first - 1 : first + 1], self.flux[first - 1 : first + 1]))
        return _LIMIT_SIGMAS * float(self.bias_and_scatter(np.zeros(1))[1][0])

    def completeness_at(self, flux: np.ndarray) -> np.ndarray:
        """It falls to zero a magnitude below the faintest tests."""
        return np.interp(flux, np.append(self.flux[0] * 10**-0.4, self.flux), np.append(0, self.completeness))


def bias_and_scatter(curves: list[BandCurve], flux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each (model, band)."""
    bias, scatter = np.stack([curve.bias_and_scatter(f) for curve, f in zip(curves, flux.T, strict=True)], axis=2)
    return bias, scatter


def brightness(flux: np.ndarray) -> np.ndarray:
    """The mean magnitude of each row of fluxes, along which the correlations between bands are tabulated."""
    return -2.5 * np.log10(np.maximum(flux, _FAINTEST_FLUX)).mean(axis=1)


@dataclass(frozen=True)
class Correlations:
    """Correlation matrices for groups of tests, by brightness. A mix of two is positive definite, as they are."""

    flux: np.ndarray  # (group, band) each group's typical input
    matrices: np.ndarray  # (group, band, band)

    def at(self, flux: np.ndarray) -> Iterator[np.ndarray]:
        """Each model's correlation, for one pair of bands after another."""
        magnitude, nodes = brightness(flux), brightness(self.flux)
        order = np.argsort(nodes)
        for a, b in zip(*np.tril_indices(flux.shape[1], -1), strict=True):
            yield np.interp(magnitude, nodes[order], self.matrices[order, a, b])


@dataclass(frozen=True)
class NoiseCurves(Noise):
    """Noise from artificial-star tests, plus an absolute calibration's (Gordon et al. 2016, section 4.4)."""

    curves: list[BandCurve]
    correlations: Correlations | None
    fractional_covariance: np.ndarray  # (band, band)
    n_needed: int

    def gaussians(self, models: np.ndarray, flux: np.ndarray) -> Gaussians:
        bias, scatter = bias_and_scatter(self.curves, flux)
        return self._calibrated(flux, bias, scatter, self.correlations.at(flux) if self.correlations else None)

    def completeness(self, models: np.ndarray, flux: np.ndarray) -> np.ndarray:
        return np.stack([curve.completeness_at(f) for curve, f in zip(self.curves, flux.T, strict=True)], 1)

    def _calibrated(
        self, flux: np.ndarray, bias: np.ndarray, scatter: np.ndarray, crowding: Iterable[np.ndarray] | None
    ) -> Gaussians:
        """Add the calibration to the tests' errors. `crowding` has their correlations, pair by pair of bands."""
        calibration = self.fractional_covariance
        sigma = np.sqrt(scatter**2 + calibration.diagonal() * flux.astype(np.float64) ** 2)
        if crowding is None:
            return Gaussians.independent(flux + bias, sigma)

        rows, columns = np.tril_indices(len(self.curves), -1)
        correlation = np.empty((len(rows), len(flux)), np.float32)
        measured, calibrated = (scatter / sigma).T.copy(), (flux / sigma).T.copy()
        for pair, (a, b, tested) in enumerate(zip(rows, columns, crowding, strict=True)):
            correlation[pair] = tested * measured[a] * measured[b] + calibration[a, b] * calibrated[a] * calibrated[b]
        return Gaussians(flux + bias, sigma, correlation.T)
