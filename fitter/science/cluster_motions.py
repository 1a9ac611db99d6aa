"""Which of the selected stars move together.

Proper motions are a mixture of two t distributions, a cluster's and a wider field's, fitted by expectation and
maximization. The cluster has one velocity in space, so its proper motion changes across the sky, as the Hyades' does.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from catalogdb.fitter.field.kinematics import KM_S_PER_MAS_YR_KPC

FEWEST_STARS = 20
FREEDOM = 4  # of both t distributions: binaries and escaping stars give a cluster wide tails
LEAST_FIELD_WIDTH = 4  # over the cluster's, so that a list of members is not split into a core and a halo
LEAST_GAIN = 15.0  # in ln L over one distribution: twice what the 7 further parameters would gain by chance, and more
LEAST_SPREAD = 0.01  # mas/yr
N_ROUNDS = 40
# No cluster's spread exceeds both: globular clusters reach 20 km/s, but stay under 1 mas/yr. The disk's is 20 km/s up.
MOST_SPREAD, MOST_SPREAD_KM_S = 1.2, 8.0


@dataclass(frozen=True)
class Motions:
    """In mas/yr, eastward and northward."""

    value: np.ndarray  # (star, 2)
    covariance: np.ndarray  # (star, 2, 2)
    axes: np.ndarray  # (star, 2, 3): the unit vectors to the east and the north

    @classmethod
    def of(cls, ra_deg: np.ndarray, dec_deg: np.ndarray, columns: np.ndarray) -> "Motions":
        """`columns` is (star, 5): the two motions, their errors, and the errors' correlation or NaN."""
        ra, dec = np.radians(ra_deg), np.radians(dec_deg)
        east = [-np.sin(ra), np.cos(ra), np.zeros_like(ra)]
        north = [-np.sin(dec) * np.cos(ra), -np.sin(dec) * np.sin(ra), np.cos(dec)]
        errors = columns[:, 2:4]
        correlation = np.where(np.eye(2), 1, np.nan_to_num(columns[:, 4, None, None]))
        covariance = correlation * errors[:, :, None] * errors[:, None, :]
        return cls(columns[:, :2], covariance, np.array([east, north]).transpose(2, 0, 1))

    @property
    def is_known(self) -> np.ndarray:
        return np.isfinite(self.value).all(axis=1) & np.isfinite(self.covariance).all(axis=(1, 2))

    def __getitem__(self, rows: np.ndarray) -> "Motions":
        return Motions(self.value[rows], self.covariance[rows], self.axes[rows])


class _Stream(NamedTuple):
    velocity: np.ndarray  # (3): in space, over the distance
    spread: np.ndarray  # (2, 2)


def comoving_probabilities(motions: Motions) -> np.ndarray:
    """All are 1 unless some stars stand out from the rest. A star with no proper motion gets the others' mean."""
    known = motions.is_known
    result = np.ones(len(known))
    if known.sum() >= FEWEST_STARS:
        result[known] = _fit_mixture(motions[known])
        result[~known] = result[known].mean()
    return result


def move_apart(members: Motions, distance_kpc: float) -> bool:
    """Whether their velocities differ by more than any cluster's do, and by more than their errors."""
    members = members[members.is_known]
    if len(members.value) < FEWEST_STARS // 2:
        return False
    error = np.sqrt(np.median(members.covariance[:, 0, 0]))
    most = max(MOST_SPREAD, MOST_SPREAD_KM_S / (KM_S_PER_MAS_YR_KPC * distance_kpc), error)
    return bool(np.linalg.det(_one_stream(members).spread) ** 0.25 > most)


def _one_stream(motions: Motions) -> _Stream:
    everyone = np.ones(len(motions.value))
    stream = _start(motions, everyone > 0)
    for _ in range(N_ROUNDS // 2):
        stream = _improve(stream, motions, everyone)
    return stream


def _fit_mixture(motions: Motions) -> np.ndarray:
    everyone, alone = np.ones(len(motions.value)), _one_stream(motions)

    # The cluster starts as the tightest knot of stars.
    reach, neighbours = KDTree(motions.value).query(motions.value, int(max(10, np.sqrt(len(everyone)))))
    cluster, field, share = _start(motions, neighbours[reach[:, -1].argmin()]), alone, 0.5
    for _ in range(N_ROUNDS):
        field = _at_least(field, LEAST_FIELD_WIDTH**2 * (cluster.spread + np.median(motions.covariance, axis=0)))
        in_cluster = np.log(share) + _log_density(cluster, motions)
        either = np.logaddexp(in_cluster, np.log1p(-share) + _log_density(field, motions))
        probability = np.exp(in_cluster - either)
        share = (probability.sum() + 1) / (len(probability) + 2)
        cluster, field = _improve(cluster, motions, probability), _improve(field, motions, 1 - probability)
    return probability if either.sum() - _log_density(alone, motions).sum() > LEAST_GAIN else everyone


def _start(motions: Motions, chosen: np.ndarray) -> _Stream:
    value, axes = motions.value[chosen], motions.axes[chosen]
    spread = np.median(np.abs(value - np.median(value, axis=0))) + LEAST_SPREAD
    return _Stream(np.median(np.einsum("sa,sai->si", value, axes), axis=0), (2 * spread) ** 2 * np.eye(2))


def _at_least(stream: _Stream, least: np.ndarray) -> _Stream:
    variances, axes = np.linalg.eigh(stream.spread)
    return stream._replace(spread=axes * np.maximum(variances, np.diag(axes.T @ least @ axes)) @ axes.T)


def _misses(stream: _Stream, motions: Motions) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each star's inverse covariance, that times its residual, and its χ²."""
    residual = motions.value - motions.axes @ stream.velocity
    inverse = np.linalg.inv(stream.spread + motions.covariance)
    pull = np.einsum("sab,sb->sa", inverse, residual)
    return inverse, pull, np.sum(pull * residual, axis=1)


def _log_density(stream: _Stream, motions: Motions) -> np.ndarray:
    """Less a constant."""
    inverse, _, chi2 = _misses(stream, motions)
    return np.log(np.linalg.det(inverse)) / 2 - (FREEDOM / 2 + 1) * np.log1p(chi2 / FREEDOM)


def _improve(stream: _Stream, motions: Motions, membership: np.ndarray) -> _Stream:
    """A round of extreme deconvolution (Bovy, Hogg & Roweis 2011), in which outliers weigh less."""
    inverse, pull, chi2 = _misses(stream, motions)
    membership = membership + 1e-9
    weight = membership * (FREEDOM + 2) / (FREEDOM + chi2)
    information = np.tensordot(weight, motions.axes.mT @ inverse @ motions.axes, 1)
    information += 1e-6 * np.trace(information) * np.eye(3)  # a small patch of sky says nothing of the radial velocity
    change = np.linalg.solve(information, np.einsum("s,sa,sai->i", weight, pull, motions.axes))
    excess = ((weight * pull.T) @ pull - np.tensordot(membership, inverse, 1)) / membership.sum()
    improved = _Stream(stream.velocity + change, stream.spread + stream.spread @ excess @ stream.spread)
    return _at_least(improved, LEAST_SPREAD**2 * np.eye(2))
