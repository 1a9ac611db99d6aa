"""Whatever the models cannot explain: foreground stars, galaxies, blends and missing phases of evolution.

Each band follows the catalog's own smoothed distribution, and a Gaussian copula ties the bands loosely together. That
is far broader in colour than any population, is normalized within the window, and gives every star some density. Were
the bands independent, a deep layer of dust would explain red galaxies better.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr, ndtri

_N_BINS, _SMOOTHING, _FLAT_SHARE = 200, 0.4, 0.3  # the smoothing is in ln flux
_TIE = 0.8  # of the catalog's own correlations


@dataclass(frozen=True, eq=False)
class Contaminants:
    softening: np.ndarray  # (band,) the flux below which the scale is linear, rather than logarithmic
    edges: np.ndarray  # (band, bin + 1) in arcsinh(flux / softening)
    shares: np.ndarray  # (band, bin)
    correlation: np.ndarray  # (band, band) of the normal scores

    @classmethod
    def of(cls, flux: np.ndarray, softening: np.ndarray) -> "Contaminants":
        edges, shares, identity = [], [], np.eye(len(softening))
        for column in np.arcsinh(flux / softening).T:
            counts, band_edges = np.histogram(column[np.isfinite(column)], _N_BINS)
            smooth = gaussian_filter1d(counts / max(counts.sum(), 1), _SMOOTHING / max(np.diff(band_edges)[0], 1e-3))
            edges.append(band_edges)
            shares.append(smooth * (1 - _FLAT_SHARE) + (1 - smooth.sum() * (1 - _FLAT_SHARE)) / _N_BINS)
        independent = cls(softening, np.array(edges), np.array(shares), identity)
        scores = np.nan_to_num(independent._scores(flux))
        products = scores.T @ scores + identity
        scale = np.sqrt(products.diagonal())
        return replace(independent, correlation=_TIE * products / np.outer(scale, scale) + (1 - _TIE) * identity)

    @property
    def _levels(self) -> np.ndarray:
        """(band, bin + 1): the share below each edge."""
        return np.cumsum(np.pad(self.shares, ((0, 0), (1, 0))), axis=1)

    def _scores(self, flux: np.ndarray) -> np.ndarray:
        levels = list(map(np.interp, np.arcsinh(flux / self.softening).T, self.edges, self._levels))
        return ndtri(np.clip(levels, 1e-4, 1 - 1e-4)).T

    def log_density(self, flux: np.ndarray) -> np.ndarray:
        """In the bands that each star has."""
        width = self.edges[:, 1] - self.edges[:, 0]
        place = np.nan_to_num((np.arcsinh(flux / self.softening) - self.edges[:, 0]) / width)
        shares = self.shares[np.arange(len(width)), place.clip(0, _N_BINS - 1).astype(int)]
        log_density = np.nansum(np.log(shares / width / np.hypot(flux, self.softening)), axis=1)

        scores, has = self._scores(flux), np.isfinite(flux)
        _, firsts, kind = np.unique(has @ (1 << np.arange(len(width))), return_index=True, return_inverse=True)
        for index, bands in enumerate(has[firsts]):
            z, matrix = scores[kind == index][:, bands], self.correlation[np.ix_(bands, bands)]
            excess = np.sum(z * (z @ np.linalg.inv(matrix) - z), axis=1)
            log_density[kind == index] -= (excess + np.linalg.slogdet(matrix)[1]) / 2
        return log_density

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        levels = ndtr(rng.multivariate_normal(np.zeros(len(self.edges)), self.correlation, n))
        return np.sinh(np.transpose(list(map(np.interp, levels.T, self._levels, self.edges)))) * self.softening
