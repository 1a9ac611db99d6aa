"""The stars selected for a cluster fit, and what can be said of them before any isochrone is tried."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import expit

from catalogdb.fitter.lanes import WIDTH
from catalogdb.fitter.science.cluster_field import log_magnitude_density, log_parallax_density
from catalogdb.fitter.science.cluster_prior import Range

THINNING_MAG = 1.5  # over which a faint star's chance of being kept falls by e
LEAST_P_COMOVING = 0.001  # a star with less could not move the fit
FAINT_END_MAG = 1.0  # over which the strays at the faint end grow by e, as Gaia's variances roughly do
_FAR_MAG = 30
WIDTH_RANGE = (0.001, 0.3)  # of a cluster, as a share of its distance


class StarGroups(NamedTuple):
    """Stars of similar brightness, side by side in lanes. A variance is infinite where nothing was measured."""

    magnitude: np.ndarray  # (group, band, WIDTH)
    variance: np.ndarray
    brightness: np.ndarray  # (lane), like the next six
    parallax: np.ndarray
    parallax_variance: np.ndarray
    width: np.ndarray
    p_comoving: np.ndarray
    log_field_density: np.ndarray
    faintness: np.ndarray  # the density of strays at the faint end, over that
    window_band: int
    window: Range
    half_kept_mag: float  # where half of the stars were left out
    rows: np.ndarray  # the star in each lane, up to the padding


@dataclass(frozen=True)
class Candidates:
    """The selected stars. NaN marks what was not measured."""

    magnitude: np.ndarray  # (star, band)
    magnitude_error: np.ndarray
    parallax: np.ndarray
    parallax_error: np.ndarray
    direction: np.ndarray  # (star, 3): unit vectors
    p_comoving: np.ndarray  # that it moves with the cluster
    reddening: np.ndarray  # (band): roughly, the dimming by a magnitude of A_V

    @cached_property
    def window(self) -> tuple[int, float, float]:
        """The band that most stars have, and the span of its magnitudes. Models outside it could not be selected."""
        band = int(np.isfinite(self.magnitude).sum(axis=0).argmax())
        return band, np.nanmin(self.magnitude[:, band]) - 0.1, np.nanmax(self.magnitude[:, band]) + 0.1

    @cached_property
    def centre(self) -> np.ndarray:
        middle = np.array([self._median(axis) for axis in self.direction.T])
        return middle / max(float(np.linalg.norm(middle)), 1e-9)

    @cached_property
    def radius(self) -> float:
        """The angle, in radians, that holds half of the stars that move with the cluster."""
        return self._median(self._separation)

    @cached_property
    def farthest_kpc(self) -> float:
        """The distance of the cluster's middle, at the most, by the parallaxes. It is infinite if they set no limit."""
        least = self._median(np.nan_to_num(self.parallax - 2 * self.parallax_error))
        return 1 / least if least > 0 else np.inf

    @cached_property
    def width(self) -> np.ndarray:
        """The scale of each star's depth, as a share of it, if the cluster is a Plummer sphere of that radius."""
        return np.sqrt((self.radius**2 + self._separation**2) / 4).clip(*WIDTH_RANGE)

    @cached_property
    def brightness(self) -> np.ndarray:
        """The magnitude in the window's band, or else a guess at it."""
        mean, own = np.nanmean(self.magnitude, axis=1), self.magnitude[:, self.window[0]]
        return np.where(np.isnan(own), mean + np.nanmedian(own - mean), own)

    @cached_property
    def log_field_density(self) -> np.ndarray:
        parallaxes = self.parallax, self.parallax_error
        of_magnitudes = log_magnitude_density(self.magnitude, self.magnitude_error, self.reddening, *parallaxes)
        return of_magnitudes + log_parallax_density(*parallaxes, self.p_comoving)

    def half_kept_mag(self, most: float) -> float:
        """Where a star's chance of being kept must fall to a half, to keep about `most` that move with the cluster."""
        _, bright, faint = self.window
        if self.p_comoving.sum() <= most + 1:
            return faint + _FAR_MAG
        return brentq(lambda mag: self._chances(mag) @ self.p_comoving - most, bright - _FAR_MAG, faint + _FAR_MAG)

    def kept(self, half_kept_mag: float) -> np.ndarray:
        """The rows of a sample that is evenly spaced in those chances."""
        rows = np.argsort(self.brightness, kind="stable")
        rows = rows[self.p_comoving[rows] > LEAST_P_COMOVING]
        return rows[np.diff(np.floor(0.5 + np.cumsum(self._chances(half_kept_mag)[rows])), prepend=0) > 0]

    def groups(self, rows: np.ndarray, half_kept_mag: float) -> StarGroups:
        """Some stars, with the field's densities as they are among those kept."""
        missing, (band, bright, faint) = np.isnan(self.magnitude), self.window
        chances, faintness = self._chances(half_kept_mag), np.exp((self.brightness - faint).clip(max=0) / FAINT_END_MAG)
        order = rows[np.lexsort([self.brightness[rows], missing[rows].any(axis=1)])]
        lanes = np.pad(order, (0, -len(order) % WIDTH), "edge")

        def in_lanes(values: np.ndarray) -> np.ndarray:
            by_group = values[lanes].reshape(-1, WIDTH, values.shape[1]).mT if values.ndim > 1 else values[lanes]
            return by_group.astype(np.float32, "C")

        return StarGroups(
            magnitude=in_lanes(np.nan_to_num(self.magnitude)),
            variance=in_lanes(np.where(missing, np.inf, self.magnitude_error**2)),
            brightness=in_lanes(self.brightness),
            parallax=in_lanes(np.nan_to_num(self.parallax)),
            parallax_variance=in_lanes(np.where(np.isnan(self.parallax), np.inf, self.parallax_error**2)),
            width=in_lanes(self.width),
            p_comoving=in_lanes(self.p_comoving),
            log_field_density=in_lanes(self.log_field_density - np.log(np.average(chances, weights=self.p_comoving))),
            faintness=in_lanes(faintness / np.average(faintness, weights=chances * self.p_comoving)),
            window_band=band,
            window=(float(bright), float(faint)),
            half_kept_mag=float(half_kept_mag),
            rows=order,
        )

    def _chances(self, half_kept_mag: float) -> np.ndarray:
        return expit((half_kept_mag - self.brightness) / THINNING_MAG)

    @cached_property
    def _separation(self) -> np.ndarray:
        return np.linalg.norm(self.direction - self.centre, axis=1)

    def _median(self, values: np.ndarray) -> float:
        """Among the stars that move with the cluster."""
        known = np.isfinite(values)
        return float(np.quantile(values[known], 0.5, weights=self.p_comoving[known] + 1e-9, method="inverted_cdf"))
