"""The peak of a population's posterior, and a Gaussian around it, by Levenberg and Marquardt's method."""

from dataclasses import dataclass

import numpy as np

from catalogdb.fitter.population.likelihood import LEAST_DENSITY, Likelihood
from catalogdb.fitter.population.model import to_float32

_MOST_STEPS, _SMALL_GAIN = 100, 0.02
_DAMPINGS = np.geomspace(1e-2, 1e2, 5)  # tried together, around the last that worked
_NUDGE = 1e-4
_LEAST_ROOT = 0.05  # a count of exactly 0 could never rise again


@dataclass(frozen=True)
class Peak:
    point: np.ndarray
    covariance: np.ndarray
    log_posterior: float

    def draw(self, n: int, widening: float, rng: np.random.Generator) -> np.ndarray:
        return self.point + widening * rng.standard_normal((n, len(self.point))) @ np.linalg.cholesky(self.covariance).T


def log_posterior(likelihood: Likelihood, points: np.ndarray) -> np.ndarray:
    """The prior is flat in the roots of the counts, which is Jeffreys's for a Poisson rate."""
    return likelihood.log_likelihood(points) - np.sum(points[:, likelihood.n_counts :] ** 2, axis=1) / 2


def _slope_and_curvature(likelihood: Likelihood, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curvature is the information that the stars' own scores give, which cannot be negative."""
    roots, coordinates = np.split(point, [likelihood.n_counts])
    amounts = likelihood.amounts(coordinates + _NUDGE * np.eye(len(coordinates) + 1, len(coordinates), -1))
    by_block = (likelihood.table.swapaxes(0, 1) @ to_float32(amounts[0])[..., None])[..., 0].T
    by_count = np.pad(by_block.astype(float), ((0, 0), (0, 1)), constant_values=1)
    by_shape = likelihood.times(roots[:-1, None] ** 2 * (amounts - amounts[0]) / _NUDGE)[:, 1:]
    density = by_count @ roots**2
    inverse = np.where(density > LEAST_DENSITY, 1 / np.maximum(density, LEAST_DENSITY), 0)
    scores = np.hstack([2 * roots * by_count, by_shape]) * inverse[:, None]
    surplus = 2 * np.maximum(1 - (likelihood.n_alike * inverse) @ by_count, 0) + 1e-2  # holds an empty block at 0
    curvature = scores.T * likelihood.n_alike @ scores + np.diag(np.append(surplus, np.ones(len(coordinates))))
    return likelihood.n_alike @ scores - np.append(2 * roots, coordinates), curvature


def climb(likelihood: Likelihood, point: np.ndarray) -> Peak:
    height, damping, idle = log_posterior(likelihood, point[None])[0], 1.0, 0
    for _ in range(_MOST_STEPS):
        slope, curvature = _slope_and_curvature(likelihood, point)
        dampings = damping * _DAMPINGS
        trials = point + np.linalg.solve(curvature + dampings[:, None, None] * np.eye(len(point)), slope)
        trials[:, : likelihood.n_counts] = np.maximum(np.abs(trials[:, : likelihood.n_counts]), _LEAST_ROOT)
        gains = np.nan_to_num(log_posterior(likelihood, trials) - height, nan=-np.inf)
        if gains[best := gains.argmax()] > 0:
            point, height, damping = trials[best], height + gains[best], max(dampings[best], 1e-2)
        else:
            damping *= 1e3
        if (idle := idle + 1 if gains[best] < _SMALL_GAIN else 0) == 2:
            break
    return Peak(point, np.linalg.inv(curvature), height)
