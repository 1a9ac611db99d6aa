"""The box of measured fluxes that a population fit analyses, and the contaminants within it."""

from dataclasses import dataclass

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import ndtr, ndtri

from catalogdb.fitter.resolved.gaussians import Gaussians

_SURE_SIGMAS = 4.5
_N_PATHS = 12
_HISTOGRAM_BINS, _SMOOTHING, _FLAT_SHARE = 200, 0.4, 0.3  # the smoothing is in ln flux


@dataclass(frozen=True, eq=False)
class Window:
    low: np.ndarray  # (band,) -inf where there is no limit
    high: np.ndarray

    @property
    def bands(self) -> np.ndarray:
        return np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high))

    def holds(self, flux: np.ndarray) -> np.ndarray:
        """A star that lacks one of the window's bands is outside it."""
        return np.asarray(((flux >= self.low) & (flux <= self.high))[:, self.bands].all(axis=1))

    def chance(self, gaussians: Gaussians) -> np.ndarray:
        """That a measurement from each Gaussian falls inside."""
        bands = self.bands
        low, high = (
            (limit[bands] - gaussians.mean[:, bands]) / gaussians.sigma[:, bands] for limit in (self.low, self.high)
        )
        inside = ((low < -_SURE_SIGMAS) & (high > _SURE_SIGMAS)).all(axis=1)
        doubtful = np.flatnonzero(~inside & ((low < _SURE_SIGMAS) & (high > -_SURE_SIGMAS)).all(axis=1))
        matrices = np.tile(np.eye(len(self.low)), (len(doubtful), 1, 1))
        if gaussians.correlated:
            matrices[:, *np.tril_indices(len(self.low), -1)] = gaussians.correlation[doubtful]
        chance = inside.astype(float)
        chance[doubtful] = _box_chance(
            low[doubtful], high[doubtful], np.linalg.cholesky(matrices[:, bands][:, :, bands])
        )
        return chance


def _box_chance(low: np.ndarray, high: np.ndarray, cholesky: np.ndarray) -> np.ndarray:
    """Genz's (1992) integral, band after band. Each box shifts its few paths differently, so their errors cancel."""
    n_boxes, n_bands = low.shape
    turns = np.sqrt([2, 3, 5, 7, 11, 13, 17, 19])[np.arange(n_bands) % 8] * (1 + np.arange(n_bands) // 8)
    chance, normals = np.ones((_N_PATHS, n_boxes)), np.zeros((n_bands, _N_PATHS, n_boxes))
    for band in range(n_bands):
        centre = np.einsum("ba,apb->pb", cholesky[:, band, :band], normals[:band])
        start, stop = (ndtr((limit[:, band] - centre) / cholesky[:, band, band]) for limit in (low, high))
        chance *= stop - start
        if band < n_bands - 1:
            level = (
                np.arange(_N_PATHS)[:, None] * (2 * band + 1) / _N_PATHS + np.arange(1, n_boxes + 1) * turns[band]
            ) % 1
            normals[band] = ndtri((start + level * (stop - start)).clip(1e-12, 1 - 1e-12))
    return chance.mean(axis=0)


@dataclass(frozen=True, eq=False)
class Contaminants:
    """Whatever the models cannot explain: foreground stars, galaxies, blends and missing phases of evolution.

    Each band follows the catalog's own smoothed distribution, independently of the others. That is far broader in
    colour than any population, is normalized within the window, and gives every star some density.
    """

    softening: np.ndarray  # (band,) the flux below which the scale is linear, rather than logarithmic
    edges: np.ndarray  # (band, bin + 1) in arcsinh(flux / softening)
    shares: np.ndarray  # (band, bin)

    @classmethod
    def of(cls, flux: np.ndarray, softening: np.ndarray) -> "Contaminants":
        edges, shares = [], []
        for column in np.arcsinh(flux / softening).T:
            counts, band_edges = np.histogram(column[np.isfinite(column)], _HISTOGRAM_BINS)
            smooth = gaussian_filter1d(counts / max(counts.sum(), 1), _SMOOTHING / max(np.diff(band_edges)[0], 1e-3))
            edges.append(band_edges)
            shares.append(smooth * (1 - _FLAT_SHARE) + (1 - smooth.sum() * (1 - _FLAT_SHARE)) / _HISTOGRAM_BINS)
        return cls(softening, np.array(edges), np.array(shares))

    def log_density(self, flux: np.ndarray) -> np.ndarray:
        """In the bands that each star has."""
        width = self.edges[:, 1] - self.edges[:, 0]
        place = np.nan_to_num((np.arcsinh(flux / self.softening) - self.edges[:, 0]) / width)
        shares = self.shares[np.arange(len(width)), place.clip(0, _HISTOGRAM_BINS - 1).astype(int)]
        return np.nansum(np.log(shares / width / np.hypot(flux, self.softening)), axis=1)

    def sample(self, n: int, rng: np.random.Generator) -> np.ndarray:
        levels = np.cumsum(np.pad(self.shares, ((0, 0), (1, 0))), axis=1)
        places = [np.interp(rng.random(n), level, edges) for level, edges in zip(levels, self.edges, strict=True)]
        return np.sinh(np.transpose(places)) * self.softening
