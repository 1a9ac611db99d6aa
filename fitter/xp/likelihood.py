"""Turns a spectrum and its correlated errors into independent measurements of a model's components.

The covariance of the bands is the sum of the star's noise, the scatter of stars of its kind about the models, the
models' error where they have no calibrators, and the scatter of dust curves. So a first, rough fit finds the star's
kind and its dust: the nearest of a few thousand landmarks among the models, under the covariance of a usual star.
"""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.field.problem import N_COMPONENTS, SPECTRUM
from catalogdb.fitter.jit import kernel, step
from catalogdb.fitter.lane_math import LN_SQRT_2PI, square
from catalogdb.fitter.lanes import WIDTH, count_from, greatest, load, splat, where
from catalogdb.fitter.xp.bands import N_BANDS, ZERO_POINT
from catalogdb.fitter.xp.calibration import N_FREE, STUDENT_FREEDOM, Calibration

N_LABELS = 3  # log Teff, log g and [Fe/H]
_LEFT_OUT_MAG = 100.0  # the error of a band without a value
_MOST_SCALE = 3.0  # on a star's covariance; beyond it, the spectrum is a poor fit
_OFF_TRACK_CHI2 = 2.0  # what it typically costs a real star that models lie only on tracks
_LN_FLUX_PER_STEP = math.log(LN_FLUX_PER_MAG * ZERO_POINT)


class Landmarks(NamedTuple):
    """Some models that span a grid, in float32. Their number is a multiple of WIDTH."""

    components: np.ndarray  # (component, landmark)
    steps: np.ndarray  # (landmark, N_LABELS, component): the change from one landmark to the next
    amounts: np.ndarray  # (landmark, part): of `Calibration.scatter` and `uncorrected` by kind, and `white_dwarfs`


class _Errors(NamedTuple):
    parts: np.ndarray  # (part, band, band): those of `Landmarks.amounts`, and then the dust's
    noise: np.ndarray
    usual: np.ndarray
    components: np.ndarray
    usual_factor: np.ndarray


def usual_factor(calibration: Calibration) -> np.ndarray:
    """The `factor` of a typical calibrator."""
    covariance = calibration.usual + calibration.noise * np.outer(calibration.typical_error, calibration.typical_error)
    return np.linalg.cholesky(calibration.components @ np.linalg.solve(covariance, calibration.components.T)).T.copy()


def likelihoods(
    magnitude: np.ndarray, error: np.ndarray, gray_error: np.ndarray, calibration: Calibration, landmarks: Landmarks
) -> np.ndarray:
    """One SPECTRUM for each row of `bands.magnitudes`. `gray_error` is an error that a star's bands all share."""
    parts = calibration.parts()
    errors = _Errors(parts, calibration.noise, calibration.usual, calibration.components, usual_factor(calibration))
    results = np.zeros(len(magnitude), SPECTRUM)
    _each(magnitude, error, gray_error, errors, landmarks, results)
    return results


@kernel
def _each(
    magnitude: np.ndarray,
    error: np.ndarray,
    gray_error: np.ndarray,
    errors: _Errors,
    landmarks: Landmarks,
    results: np.ndarray,
) -> None:
    # One Cholesky factorization whitens the components and the star, which lie beside the covariance, and a second
    # one of their products gives the triangle.
    size = N_BANDS + N_COMPONENTS + 1
    joint, triangle = np.empty((N_BANDS, size)), np.empty((N_COMPONENTS + 1, N_COMPONENTS + 1))
    local, small = np.empty((N_COMPONENTS - N_FREE, N_LABELS + 1)), np.empty((N_LABELS + 1, N_LABELS + 1))
    for star in range(len(results)):
        own = results[star]
        joint[:] = 0
        _add(joint, errors.usual, 1.0)
        _factorize(joint, triangle, magnitude[star], error[star], errors, own)
        nearest = _nearest(own, landmarks.components)

        joint[:] = gray_error[star] ** 2
        for part in range(landmarks.amounts.shape[1]):
            _add(joint, errors.parts[part], np.float64(landmarks.amounts[nearest, part]))
        _add(joint, errors.parts[-1], max(_rough_av(own, landmarks.components, nearest), 0.0) ** 2)
        _factorize(joint, triangle, magnitude[star], error[star], errors, own)
        _fit_locally(own, landmarks, nearest, errors.usual_factor, local, small)
        _rescale(own)


@step
def _add(joint: np.ndarray, covariance: np.ndarray, amount: float) -> None:
    if amount:
        for row in range(N_BANDS):
            for column in range(N_BANDS):
                joint[row, column] += amount * covariance[row, column]


@step
def _eliminate(matrix: np.ndarray) -> None:
    """Replace the upper triangle of a matrix's square part by its Cholesky factor, and whiten the columns beside it."""
    for pivot in range(len(matrix)):
        above = matrix[pivot, pivot:]
        scale = 1 / math.sqrt(max(above[0], 1e-12))
        for column in range(len(above)):
            above[column] *= scale
        for row in range(1, len(matrix) - pivot):
            below, rest = matrix[pivot + row, pivot + row :], above[row:]
            share = rest[0]
            for column in range(len(below)):
                below[column] -= share * rest[column]


@step
def _products(matrix: np.ndarray, first: int, products: np.ndarray) -> None:
    """Of a matrix's columns from `first` on."""
    products[:] = 0
    for row in range(len(matrix)):
        values = matrix[row, first:]
        for left in range(len(products)):
            value = values[left]
            for right in range(len(products)):
                products[left, right] += value * values[right]


@step
def _factorize(
    joint: np.ndarray, triangle: np.ndarray, magnitude: np.ndarray, error: np.ndarray, errors: _Errors, own: np.void
) -> None:
    """Add the star's noise to the covariance that begins `joint`, and fill in the star's likelihood."""
    count, total = 0, 0.0
    for band in range(N_BANDS):
        if not math.isnan(magnitude[band]):
            count, total = count + 1, total + magnitude[band]
    mean = total / count
    for row in range(N_BANDS):
        for column in range(row, N_BANDS):
            if math.isnan(magnitude[row] + magnitude[column]):
                joint[row, column] = _LEFT_OUT_MAG**2 * (row == column)
            else:
                joint[row, column] += error[row] * error[column] * errors.noise[row, column]
        for component in range(N_COMPONENTS):
            joint[row, N_BANDS + component] = errors.components[component, row]
        joint[row, -1] = 0 if math.isnan(magnitude[row]) else magnitude[row] - mean
    _eliminate(joint)
    _products(joint, N_BANDS, triangle)
    _eliminate(triangle)

    # A density in flux, like that of the other bands.
    log_normalization = (LN_FLUX_PER_MAG * mean - _LN_FLUX_PER_STEP - LN_SQRT_2PI) * count
    for band in range(N_BANDS):
        log_normalization -= 0 if math.isnan(magnitude[band]) else math.log(joint[band, band])
    for row in range(N_COMPONENTS):
        own["target"][row] = triangle[row, -1] + (mean * triangle[0, 0] if row == 0 else 0)
        for column in range(row, N_COMPONENTS):
            own["factor"][row, column] = triangle[row, column]
    own["other_chi2"], own["log_normalization"] = triangle[-1, -1] ** 2, log_normalization
    own["n_bands"], own["magnitude"] = count, mean


@step
def _nearest(own: np.void, components: np.ndarray) -> int:
    """The landmark that fits best, at any distance and with any dust."""
    factor, least, nearest = own["factor"], splat(math.inf), splat(0)
    for first in range(0, components.shape[1], WIDTH):
        chi2 = splat(0)
        for row in range(N_FREE, N_COMPONENTS):
            residual = splat(own["target"][row])
            for column in range(row, N_COMPONENTS):
                residual -= factor[row, column] * load(components[column], first)
            chi2 += square(residual)
        nearest, least = where(chi2 < least, count_from(first), nearest), where(chi2 < least, chi2, least)
    return int(greatest(where(least <= -greatest(-least), nearest, 0)))


@step
def _residual(own: np.void, components: np.ndarray, landmark: int, row: int) -> float:
    residual = np.float64(own["target"][row])
    for column in range(row, N_COMPONENTS):
        residual -= own["factor"][row, column] * components[column, landmark]
    return residual


@step
def _rough_av(own: np.void, components: np.ndarray, landmark: int) -> float:
    """At the usual R_V."""
    second, third = own["factor"][1, 1], own["factor"][2, 1]
    pull = second * _residual(own, components, landmark, 1) + third * _residual(own, components, landmark, 2)
    return pull / (second**2 + third**2)


@step
def _fit_locally(
    own: np.void, landmarks: Landmarks, nearest: int, usual: np.ndarray, local: np.ndarray, small: np.ndarray
) -> None:
    """Fill in `least_chi2` and `blur_scale`, with the models taken as linear in their labels about a landmark."""
    own_blur2 = usual_blur2 = 1e-9
    for row in range(N_FREE, N_COMPONENTS):
        local[row - N_FREE, N_LABELS] = _residual(own, landmarks.components, nearest, row)
        for label in range(N_LABELS):
            own_step = usual_step = 0.0
            for column in range(row, N_COMPONENTS):
                own_step += own["factor"][row, column] * landmarks.steps[nearest, label, column]
                usual_step += usual[row, column] * landmarks.steps[nearest, label, column]
            local[row - N_FREE, label] = own_step
            own_blur2, usual_blur2 = own_blur2 + own_step**2, usual_blur2 + usual_step**2
    _products(local, 0, small)
    for label in range(N_LABELS):
        small[label, label] += 0.25  # the star lies within about two steps
    _eliminate(small)
    own["least_chi2"], own["blur_scale"] = small[-1, -1] ** 2, own_blur2 / usual_blur2


@step
def _rescale(own: np.void) -> None:
    """Some stars scatter more than others in every way, as under Student's t. What no model fits tells how much."""
    freedom = own["n_bands"] - N_FREE - N_LABELS
    scale = min((STUDENT_FREEDOM + own["other_chi2"] + own["least_chi2"]) / (STUDENT_FREEDOM + freedom), _MOST_SCALE)
    for row in range(N_COMPONENTS):
        own["target"][row] /= math.sqrt(scale)
        for column in range(row, N_COMPONENTS):
            own["factor"][row, column] /= math.sqrt(scale)
    own["other_chi2"], own["least_chi2"] = own["other_chi2"] / scale, own["least_chi2"] / scale + _OFF_TRACK_CHI2
    own["blur_scale"] /= scale
    own["log_normalization"] -= 0.5 * own["n_bands"] * math.log(scale)
