"""Stars drawn from the priors of the field-star fit, for simulations."""

from dataclasses import dataclass

import numpy as np

from catalogdb.fitter.field.dust_prior import TAIL_SCALE_MAG, column_space, tabulate_galactic_dust
from catalogdb.fitter.field.galaxy import COMPONENTS, SUN_RADIUS_KPC
from catalogdb.fitter.field.kinematics import CELESTIAL_POLE, ELLIPSOIDS, KM_S_PER_MAS_YR_KPC, OUTLIERS, SUN_VELOCITY
from catalogdb.fitter.field.problem import KNOWN, Priors
from catalogdb.fitter.field.sightline import Sightline, tabulate_stars
from catalogdb.fitter.jit import for_python

_tabulate_stars, _tabulate_dust = for_python(tabulate_stars), for_python(tabulate_galactic_dust)


@dataclass(frozen=True)
class Drawn:
    """Each array is (sightline, star)."""

    component: np.ndarray
    model: np.ndarray
    modulus: np.ndarray


class PriorSampler:
    def __init__(self, weights: np.ndarray, priors: Priors, rng: np.random.Generator) -> None:
        """`weights` are those of `ModelPrior`."""
        self._priors, self._rng = priors, rng
        self._cumulative = np.cumsum(weights.T, axis=1)
        self._totals = (weights.sum(axis=0, keepdims=True) / weights.sum()).astype(np.float32)
        self._sightline = Sightline.over(priors.modulus_range)
        self._edges = np.clip(
            self._sightline.moduli + np.array([[-0.5], [0.5]]) * self._sightline.step, *priors.modulus_range
        )

    def draw(self, directions: np.ndarray, per_sightline: int) -> Drawn:
        shape = len(directions), per_sightline
        cells = np.array([self._cells(direction, per_sightline) for direction in directions])
        entry, column = np.divmod(cells, self._totals.size)
        modulus = self._rng.uniform(*self._edges[:, entry])
        if self._priors.distance_prior == KNOWN:
            modulus = truncated_normal(self._rng, *self._priors.known_modulus, self._priors.modulus_range, shape)

        model = np.zeros(shape, np.int64)
        for index, cumulative in enumerate(self._cumulative):
            members = column == index
            model[members] = np.searchsorted(cumulative, self._rng.uniform(0, cumulative[-1], members.sum()), "right")
        return Drawn(np.where(column < len(COMPONENTS), column, 0), model, modulus)

    def _cells(self, direction: np.ndarray, count: int) -> np.ndarray:
        """Places in the sightline's flattened table of (entry, column of the weights)."""
        _tabulate_stars(self._sightline, self._priors, tuple(direction), self._totals)
        stars = self._sightline.stars
        if self._totals.size > len(COMPONENTS):  # its parts take the thin disk's place
            stars = np.hstack([stars * [0, 1, 1, 1], stars[:, :1] * self._sightline.thin_shares])
        cumulative = np.cumsum(stars * self._totals * np.diff(self._edges, axis=0).T)
        return np.searchsorted(cumulative, self._rng.uniform(0, cumulative[-1], count), "right")

    def extinctions(self, directions: np.ndarray, total_av: np.ndarray, modulus: np.ndarray) -> np.ndarray:
        """A_V (sightline, star) wherever no map holds."""
        from scipy.special import ndtr

        low, high = self._priors.av_range
        if not self._priors.has_galactic_dust:
            return self._rng.uniform(low, high, modulus.shape)
        sightline, column, prior = self._sightline, column_space(), np.zeros((3, *modulus.shape))
        for index, direction in enumerate(directions):
            _tabulate_dust(sightline, column, tuple(direction), total_av[index])
            prior[:, index] = [np.interp(modulus[index], sightline.moduli, row) for row in sightline.dust.T[:3]]
        mean, spread, tail_share = prior
        scale = mean + TAIL_SCALE_MAG
        in_tail = 1 / self._rng.uniform(1 / (high + scale), 1 / (low + scale)) - scale
        in_core = truncated_normal(self._rng, mean, spread, (low, high), mean.shape)
        tail = tail_share * (scale / (low + scale) - scale / (high + scale))
        core = (1 - tail_share) * (ndtr((mean - low) / spread) - ndtr((mean - high) / spread)) / ndtr(mean / spread)
        return np.where(self._rng.uniform(0, core + tail) < tail, in_tail, in_core)

    def proper_motions(self, directions: np.ndarray, distance_kpc: np.ndarray, component: np.ndarray) -> np.ndarray:
        """(star, 2) in mas/yr, toward celestial east and north."""
        is_outlier = self._rng.random(len(component)) < self._priors.motion_outlier_fraction
        rotation, *dispersions, angular_speed = np.where(
            is_outlier[:, None], OUTLIERS, np.take(ELLIPSOIDS, component, 0)
        ).T
        in_plane = (directions * distance_kpc[:, None] - [SUN_RADIUS_KPC, 0, 0]) * [1, 1, 0]
        radius = np.linalg.norm(in_plane, axis=1)
        outward, upward = in_plane / radius[:, None], np.array([0, 0, 1])
        radial, azimuthal, vertical = self._rng.normal(0, dispersions)[..., None]
        azimuthal += np.minimum(angular_speed * radius, rotation)[:, None]
        velocity = radial * outward + azimuthal * np.cross(outward, upward) + vertical * upward - SUN_VELOCITY

        east = np.cross(CELESTIAL_POLE, directions)
        east /= np.linalg.norm(east, axis=1, keepdims=True)
        across = np.column_stack([np.vecdot(velocity, east), np.vecdot(velocity, np.cross(directions, east))])
        return across / (KM_S_PER_MAS_YR_KPC * distance_kpc[:, None])


def truncated_normal(
    rng: np.random.Generator,
    mean: float | np.ndarray,
    spread: float | np.ndarray,
    limits: tuple[float, float],
    shape: tuple[int, ...],
) -> np.ndarray:
    from scipy.special import ndtr, ndtri

    levels = rng.uniform(ndtr((limits[0] - mean) / spread), ndtr((limits[1] - mean) / spread), shape)
    return np.clip(mean + spread * ndtri(levels), *limits)
