"""Hamiltonian Monte Carlo (Duane et al. 1987; Neal 2011) with chains in step, so that a leap is one matrix product.

The first coordinates cannot be negative, and bounce off zero.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

Target = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # ln density and its gradient, for each chain

N_CHAINS = 16
_WARM_UPS = (10, 15, 20)  # moves before each new estimate of the covariance
_MOVES_AT_ONCE, _MOST_ROUNDS = 16, 12
_TARGET_ACCEPTANCE = 0.75
_TRAVEL, _MOST_LEAPS = 2.0, 24  # a move's mean length, in standard deviations
_MOST_BOUNCES = 30


@dataclass(frozen=True)
class Chains:
    points: np.ndarray  # (draw, coordinate)
    ess: float  # the least among the watched quantities
    n_leaps: int


def effective_size(series: np.ndarray) -> np.ndarray:
    """Of (move, chain, quantity), by Geyer's (1992) sum of autocorrelations, in which chains that disagree count."""
    series = series - series.mean(axis=(0, 1))
    variance = np.maximum(np.mean(series**2, axis=(0, 1)), 1e-300)
    lags = range(len(series) // 4 * 2)
    correlation = (
        np.array([np.mean(series[lag:] * series[: len(series) - lag], axis=(0, 1)) for lag in lags]) / variance
    )
    pairs = np.minimum.accumulate(np.maximum(correlation[::2] + correlation[1::2], 0))
    return series.shape[0] * series.shape[1] / np.maximum(2 * pairs.sum(axis=0) - 1, 1)


class _Walkers:
    def __init__(
        self, target: Target, points: np.ndarray, covariance: np.ndarray, n_positive: int, rng: np.random.Generator
    ) -> None:
        self.target, self.n_positive, self.rng = target, n_positive, rng
        self.points, self.covariance = points, covariance
        self.height, self.slope = target(points)
        self.stride, self.n_leaps = 0.2, 0

    def _drift(self, points: np.ndarray, velocity: np.ndarray, time: np.ndarray) -> None:
        """Moves in place. At zero a chain is reflected in the covariance's metric, which keeps its energy."""
        walls, chains, time = slice(self.n_positive), np.arange(len(points)), time.copy()
        for _ in range(_MOST_BOUNCES):
            with np.errstate(divide="ignore", invalid="ignore"):
                until = np.where(velocity[:, walls] < 0, points[:, walls] / -velocity[:, walls], np.inf)
            wall = until.argmin(axis=1)
            moved = np.minimum(until[chains, wall], time)
            points += moved[:, None] * velocity
            time -= moved
            if not (bounces := time > 0).any():
                return
            kick = 2 * bounces * velocity[chains, wall] / self.covariance[wall, wall]
            velocity -= kick[:, None] * self.covariance[wall]
        velocity[bounces] = np.nan  # the move is refused

    def move(self) -> float:
        """Returns the mean chance of acceptance."""
        cholesky = np.linalg.cholesky(self.covariance)
        momentum = self.rng.standard_normal(self.points.shape)
        points, velocity, slope = self.points.copy(), momentum @ cholesky.T, self.slope
        stride = self.stride * self.rng.uniform(0.4, 1.6, len(points))  # some are short enough for any corner
        for _ in range(int(np.ceil(min(_TRAVEL / self.stride, _MOST_LEAPS) * self.rng.uniform(0.6, 1.4)))):
            velocity += stride[:, None] / 2 * (slope @ self.covariance)
            self._drift(points, velocity, stride)
            lost = ~(np.abs(points) < 1e5).all(axis=1)
            points[lost], velocity[lost] = self.points[lost], np.nan
            height, slope = self.target(points)
            velocity += stride[:, None] / 2 * (slope @ self.covariance)
            self.n_leaps += 1
        energy = np.sum((velocity @ np.linalg.inv(cholesky).T) ** 2 - momentum**2, axis=1) / 2
        chance = np.exp(np.minimum(np.nan_to_num(height - self.height - energy, nan=-np.inf), 0))
        taken = self.rng.random(len(points)) < chance
        self.points[taken], self.height[taken], self.slope[taken] = points[taken], height[taken], slope[taken]
        return chance.mean()

    def warm_up(self, n_moves: int) -> None:
        """Tune the stride. Then take the covariance from the visited points, steadied by the slopes there.

        For a Gaussian, the geometric mean of the points' covariance and the inverse of the slopes' is exact, however
        little the chains have spread (Seyboldt et al.'s nutpie).
        """
        points, slopes = [], []
        for _ in range(n_moves):
            self.stride *= np.exp(self.move() - _TARGET_ACCEPTANCE)
            points.append(self.points.copy())
            slopes.append(self.slope.copy())
        cholesky = np.linalg.cholesky(self.covariance)
        whitened = np.concatenate(points[n_moves // 3 :]) @ np.linalg.inv(cholesky).T
        spread, steepness = (
            np.atleast_2d(np.cov(part.T)) + 0.05 * np.eye(len(cholesky))
            for part in (whitened, np.concatenate(slopes[n_moves // 3 :]) @ cholesky)
        )
        root = _power(spread, 0.5)
        self.covariance = cholesky @ root @ _power(root @ steepness @ root, -0.5) @ root @ cholesky.T


def _power(matrix: np.ndarray, exponent: float) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * values**exponent @ vectors.T


def sample(
    target: Target,
    start: tuple[np.ndarray, np.ndarray],
    n_positive: int,
    enough: tuple[Callable[[np.ndarray], np.ndarray], float],
    rng: np.random.Generator,
) -> Chains:
    """`start` is each chain's point and a first covariance. `enough` is what to watch, and its effective size."""
    walkers, (watched, least_ess) = _Walkers(target, *start, n_positive, rng), enough
    for n_moves in _WARM_UPS:
        walkers.warm_up(n_moves)
    for _ in range(_WARM_UPS[0] // 2):
        walkers.stride *= np.exp(walkers.move() - _TARGET_ACCEPTANCE)
    points: list[np.ndarray] = []
    for rounds in range(1, int(_MOST_ROUNDS * max(least_ess / 200, 1)) + 1):
        for _ in range(_MOVES_AT_ONCE):
            walkers.move()
            points.append(walkers.points.copy())
        ess = effective_size(watched(np.concatenate(points)).reshape(len(points), len(walkers.points), -1)).min()
        if ess >= least_ess and rounds > 1:
            break
    return Chains(np.concatenate(points), ess, walkers.n_leaps)
