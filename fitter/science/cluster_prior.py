"""A cluster's parameters, and their prior."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

SCATTER_RANGE_MAG = (0.005, 0.1)
COOL_SCATTER_RANGE_MAG = (0.02, 0.5)
STRAY_RANGE = (0.002, 0.9)
DUST_SPREAD_RANGE = (0.02, 0.5)  # as a share of A_V
LEAST_PATCHY_AV = 0.05  # added to A_V for that, since a cluster that seems clear can have a little
DEPTH_LN_SPREAD = 0.5  # of the depth over the width: a stream seen end on is deeper, and a cone cuts the width short
# Of young clusters and of old ones, which have wandered from where they formed, or are globular.
YOUNG_AND_OLD_LOGA = (9.2, 9.6)
DISK_FEH_SPREADS = (0.1, 0.2)  # about the disk's gradient
OFF_DISK_SHARES = (1e-9, 0.02)  # whose [Fe/H] is unrelated to the disk's
LEAST_LEARNED_SHARE = 0.2  # of the parallax offset's variance: 256 samples cannot measure a smaller one

Range = tuple[float, float]


class Clusters(NamedTuple):
    """Clusters, one per element."""

    loga: np.ndarray
    feh: np.ndarray
    distance: np.ndarray  # kpc
    av: np.ndarray
    rv: np.ndarray
    av_spread: np.ndarray  # from star to star
    elongation: np.ndarray  # the depth over the width
    binary_fraction: np.ndarray
    stray_fraction: np.ndarray  # of the stars that move with the cluster, those that are off its isochrone
    faint_strays: np.ndarray  # the share of those that crowd at the faint end, where a selection errs most
    scatter_mag: np.ndarray  # added to each band's error
    cool_scatter_mag: np.ndarray  # of cool dwarfs' luminosities, from spots, activity and a spread of ages
    mass_tilt: np.ndarray  # added to the IMF's slope, for stars lost by the cluster or missed by the catalog
    parallax_offset: np.ndarray  # mas; the error that all the parallaxes share
    model_errors: np.ndarray  # (cluster, error), in standard deviations; see `isochrones.MODEL_ERRORS`

    @classmethod
    def of(cls, rows: np.ndarray) -> "Clusters":
        """From (cluster, parameter), with the models' errors last."""
        return cls(*rows.T[:N_NAMED].copy(), rows[:, N_NAMED:].copy())  # type: ignore[call-arg]


N_NAMED = len(Clusters._fields) - 1


@dataclass(frozen=True)
class ClusterPrior:
    """Flat in log age, log distance and A_V. So is [Fe/H], unless the disk's at the cluster's place is given."""

    loga: Range
    feh: Range
    distance: Range
    av: Range
    rv: float
    parallax_offset_error: float
    rv_spread: float = 0.0
    disk_feh: float | None = None

    def from_unit_cube(self, unit: np.ndarray) -> np.ndarray:
        cube = Clusters.of(unit)
        loga, av = np.interp(cube.loga, (0, 1), self.loga), np.interp(cube.av, (0, 1), self.av)
        young_feh, old_feh = (np.interp(cube.feh, *quantiles) for quantiles in self._feh_quantiles)
        clusters = Clusters(
            loga=loga,
            feh=young_feh + (old_feh - young_feh) * np.interp(loga, YOUNG_AND_OLD_LOGA, (0, 1)),
            distance=_log_uniform(cube.distance, self.distance),
            av=av,
            rv=(self.rv + self.rv_spread * _normal(cube.rv)).clip(1, 8),
            av_spread=_log_uniform(cube.av_spread, DUST_SPREAD_RANGE) * (av + LEAST_PATCHY_AV),
            elongation=np.exp(DEPTH_LN_SPREAD * _normal(cube.elongation)),
            binary_fraction=cube.binary_fraction,
            stray_fraction=_log_uniform(cube.stray_fraction, STRAY_RANGE),
            faint_strays=cube.faint_strays,
            scatter_mag=_log_uniform(cube.scatter_mag, SCATTER_RANGE_MAG),
            cool_scatter_mag=_log_uniform(cube.cool_scatter_mag, COOL_SCATTER_RANGE_MAG),
            mass_tilt=_normal(cube.mass_tilt),
            parallax_offset=_normal(cube.parallax_offset) * self.parallax_offset_error,
            model_errors=_normal(cube.model_errors),
        )
        return np.column_stack(clusters)

    def parallax_strain(self, offsets: np.ndarray) -> float | None:
        """The disagreement of the isochrone and the parallaxes, in standard deviations, from samples of the offset.

        The prior shrinks the offset toward 0. By chance its median varies only by the variance that the fit took away.
        """
        if not self.parallax_offset_error:
            return None
        offsets = offsets / self.parallax_offset_error
        return float(np.median(offsets) / np.sqrt(max(1 - offsets.var(), LEAST_LEARNED_SHARE)))

    @cached_property
    def _feh_quantiles(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Levels and the [Fe/H] at each, for young clusters and for old ones."""
        if self.disk_feh is None or self.feh[0] == self.feh[1]:
            return [(np.array([0, 1]), np.array(self.feh))] * 2
        feh, quantiles = np.linspace(*self.feh, 601), []
        for spread, off_disk in zip(DISK_FEH_SPREADS, OFF_DISK_SHARES, strict=True):
            levels = ndtr((feh - self.disk_feh) / spread) + off_disk * np.linspace(0, 1, len(feh))
            quantiles.append(((levels - levels[0]) / np.ptp(levels), feh))
        return quantiles


def _normal(level: np.ndarray) -> np.ndarray:
    return ndtri(level).clip(-8, 8)


def _log_uniform(level: np.ndarray, limits: Range) -> np.ndarray:
    return limits[0] * (limits[1] / limits[0]) ** level
