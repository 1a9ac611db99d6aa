"""The peak of a population's posterior, and a Gaussian around it, by Levenberg and Marquardt's method."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import block_diag

from catalogdb.fitter.population.likelihood import LEAST_DENSITY, Likelihood, flattened
from catalogdb.fitter.population.model import Mapper, to_float32

_MOST_STEPS, _SMALL_GAIN, _ROUGH_GAIN = 100, 0.02, 10
_N_LIKELY = 32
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
    """The prior is flat in the roots of the counts, which is Jeffreys's for a Poisson rate, times `Continuity`."""
    roots, coordinates = np.split(points, [likelihood.n_counts], axis=1)
    return likelihood.log_likelihood(points) + likelihood.continuity.at(roots**2)[0] - np.sum(coordinates**2, 1) / 2


def _slope_and_curvature(likelihood: Likelihood, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The curvature is the information that the stars' own scores give, which cannot be negative."""
    roots, coordinates = np.split(point, [likelihood.n_counts])
    amounts = likelihood.amounts(coordinates + _NUDGE * np.eye(len(coordinates) + 1, len(coordinates), -1))
    by_block = (likelihood.table.swapaxes(0, 1) @ to_float32(amounts[0])[..., None])[..., 0].T
    by_count = np.pad(by_block.astype(float), ((0, 0), (0, 1)), constant_values=1)
    shifts = (roots[:-1, None] ** 2 * (amounts - amounts[0]) / _NUDGE).reshape(len(amounts), -1)
    by_shape = likelihood.times(shifts)[:, 1:]
    density = by_count @ roots**2
    inverse = np.where(density > LEAST_DENSITY, 1 / np.maximum(density, LEAST_DENSITY), 0)
    scores = np.hstack([by_count, by_shape]) * inverse[:, None]
    slope, curvature = likelihood.n_alike @ scores, scores.T * likelihood.n_alike @ scores
    if bulk := likelihood.bulk:
        jacobian = np.vstack([block_diag(*amounts[0], 1), np.pad(shifts[1:], ((0, 0), (0, 1)))])
        slope += jacobian @ bulk.at(flattened(roots[None] ** 2, amounts[:1]))[1][0]
        curvature += jacobian @ bulk.curvature @ jacobian.T
    slope[: len(roots)] += likelihood.continuity.at(roots[None] ** 2)[1][0]
    curvature[: len(roots), : len(roots)] += likelihood.continuity.curvature(roots**2)
    surplus = 2 * np.maximum(1 - slope[: len(roots)], 0) + 1e-2  # holds an empty block at 0
    scale, priors = (np.append(of_roots, np.ones(len(coordinates))) for of_roots in (2 * roots, surplus))
    return scale * slope - np.append(2 * roots, coordinates), np.outer(scale, scale) * curvature + np.diag(priors)


def _climb(likelihood: Likelihood, point: np.ndarray, small_gain: float) -> Peak:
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
        if (idle := idle + 1 if gains[best] < small_gain else 0) == 2:
            break
    return Peak(point, np.linalg.inv(curvature), height)


def near_peak(likelihood: Likelihood, peak: Peak, apply: Mapper) -> Likelihood:
    """With a bulk, if its table is long."""
    likely = peak.draw(_N_LIKELY, 1, np.random.default_rng(0))
    return likelihood.near(peak.point, likely, apply) if likelihood.is_long else likelihood


def climb(likelihood: Likelihood, point: np.ndarray, apply: Mapper) -> Peak:
    """A long table serves only until the peak is near."""
    if likelihood.is_long:
        rough = _climb(likelihood, point, _ROUGH_GAIN)
        likelihood, point = near_peak(likelihood, rough, apply), rough.point
    return _climb(likelihood, point, _SMALL_GAIN)
