"""The Gaussian likelihood of one star: exact for a block of models, and bounded for a block of boxes.

The bias and covariance belong to the model (Gordon et al. 2016). A model's log weight already holds -½ ln det C over
all bands, so a band that the star lacks gives its share of the determinant back, which leaves the marginal Gaussian
of the other bands. `tree.py` describes the blocks.
"""

from typing import NamedTuple

import numpy as np

from catalogdb.fitter.jit import inline
from catalogdb.fitter.lane_math import log, square
from catalogdb.fitter.lanes import WIDTH, Lanes, clamp, larger, load, smaller, splat, store, where

_SWEEPS = 3  # for a close bound. On 57 million models, the third still saved a tenth of the time


class Star(NamedTuple):
    flux: np.ndarray  # (band,)
    inverse_error: np.ndarray  # (band,) the catalog's 1/σ, or 1 under a noise model
    bands: np.ndarray  # the observed bands, then the missing ones
    n_observed: int


@inline
def _row(block: np.ndarray, row: int) -> Lanes:
    return load(block, row * WIDTH)


@inline
def _pair(a: int, b: int) -> int:
    """The place of two different bands in a lower triangle that is packed by rows."""
    return max(a, b) * (max(a, b) - 1) // 2 + min(a, b)


@inline
def _log_missing_sigmas(star: Star, block: np.ndarray) -> Lanes:
    log_sigmas = splat(0)
    for i in range(star.n_observed, len(star.bands)):
        log_sigmas -= log(_row(block, len(star.bands) + star.bands[i]))
    return log_sigmas


@inline
def _most_cross_terms(star: Star, low: np.ndarray, high: np.ndarray, v: np.ndarray, i: int) -> Lanes:
    """The most that the correlations between an observed band and those before it can add to v·Rv in each box."""
    terms, twice = splat(0), 2 * _row(v, i)
    for j in range(i):
        product, row = twice * _row(v, j), 2 * len(star.bands) + _pair(star.bands[i], star.bands[j])
        terms += larger(product * _row(low, row), product * _row(high, row))
    return terms


@inline
def bound_boxes(star: Star, boxes: np.ndarray, work: np.ndarray) -> tuple[Lanes, Lanes]:
    """A lower bound on χ² within each box, and an upper bound on the log likelihood that `score_models` gives.

    Let v be the residuals, in standard deviations, that every model in the box has at least, and R the correlation
    matrix. By the Cauchy-Schwarz inequality χ² ≥ (v·v)² / (v·Rv), for any subset of the bands.
    """
    n_bands, n_rows = len(star.bands), len(boxes) // (2 * WIDTH)
    low, high = boxes[: n_rows * WIDTH], boxes[n_rows * WIDTH :]
    squares = cross_terms = splat(0)
    for i in range(star.n_observed):
        band = star.bands[i]
        outside = star.flux[band] - clamp(star.flux[band], _row(low, band), _row(high, band))
        v = outside * _row(low, n_bands + band) * star.inverse_error[band]
        squares += square(v)
        if n_rows > 2 * n_bands:
            store(work, i * WIDTH, v)
            cross_terms += _most_cross_terms(star, low, high, work, i)
    chi2 = where(squares > 0, squares / (1 + cross_terms / squares), 0)
    return chi2, _log_missing_sigmas(star, low) - 0.5 * chi2


@inline
def _residual_range(star: Star, low: np.ndarray, high: np.ndarray, band: int) -> tuple[Lanes, Lanes]:
    """The least and the greatest residual within each box, in standard deviations."""
    least, most = _row(low, len(star.bands) + band), _row(high, len(star.bands) + band)
    below = (star.flux[band] - _row(high, band)) * star.inverse_error[band]
    above = (star.flux[band] - _row(low, band)) * star.inverse_error[band]
    return smaller(below * least, below * most), larger(above * least, above * most)


@inline
def bound_boxes_closely(star: Star, boxes: np.ndarray, work: np.ndarray) -> tuple[Lanes, Lanes]:
    """Like `bound_boxes`. For correlated bands it is slower, but much closer.

    For residuals r and any vector u, χ² ≥ (u·r)² / (u·Ru). The best u is R⁻¹r at the box's nearest point, and sweeps
    of coordinate descent approach it.
    """
    n_bands, n_rows = len(star.bands), len(boxes) // (2 * WIDTH)
    if n_rows == 2 * n_bands:
        return bound_boxes(star, boxes, work)
    low, high = boxes[: n_rows * WIDTH], boxes[n_rows * WIDTH :]
    for sweep in range(_SWEEPS):
        for i in range(star.n_observed):
            band, expected = star.bands[i], splat(0)
            for j in range(star.n_observed if sweep else i):
                if j != i:
                    row = 2 * n_bands + _pair(band, star.bands[j])
                    expected += 0.5 * (_row(low, row) + _row(high, row)) * _row(work, j)
            least, most = _residual_range(star, low, high, band)
            store(work, i * WIDTH, clamp(expected, least, most) - expected)
    projection = variance = splat(0)  # the least that u·r can be, and the most that u·Ru can
    for i in range(star.n_observed):
        u, (least, most) = _row(work, i), _residual_range(star, low, high, star.bands[i])
        projection += smaller(u * least, u * most)
        variance += square(u) + _most_cross_terms(star, low, high, work, i)
    chi2 = where(projection > 0, projection * (projection / variance), 0)
    return chi2, _log_missing_sigmas(star, low) - 0.5 * chi2


@inline
def _residual(star: Star, models: np.ndarray, band: int) -> Lanes:
    return (star.flux[band] - _row(models, band)) * _row(models, len(star.bands) + band) * star.inverse_error[band]


@inline
def _whiten(star: Star, models: np.ndarray, work: np.ndarray) -> None:
    """Put the independent residuals into the first rows of `work`, with each missing band at its expected flux."""
    n_bands = len(star.bands)
    for i, band in enumerate(star.bands):
        store(work, band * WIDTH, _residual(star, models, band) if i < star.n_observed else splat(0))
    row = len(models) // WIDTH
    for a in range(n_bands - 1, 0, -1):
        row -= a
        residual = _row(work, a)
        for b in range(a):
            residual += _row(models, row + b) * _row(work, b)
        store(work, a * WIDTH, residual)


@inline
def _dot(work: np.ndarray, first: int, second: int, length: int) -> Lanes:
    """Of the two vectors that begin at these rows."""
    products = splat(0)
    for a in range(length):
        products += _row(work, first + a) * _row(work, second + a)
    return products


@inline
def _integrate_missing(star: Star, models: np.ndarray, work: np.ndarray) -> Lanes:
    """Integrate over the missing bands' fluxes, and return ln of their variances in units of the block's σ².

    Each such flux moves the residuals along a column of U. Modified Gram-Schmidt takes those directions out of them.
    """
    n_bands, start, log_variances = len(star.bands), 0, splat(0)
    for band in star.bands[star.n_observed :]:
        start += n_bands
        for a in range(n_bands):
            entry = _row(models, 2 * n_bands + _pair(a, band)) if a > band else splat(1 if a == band else 0)
            store(work, (start + a) * WIDTH, entry)
    while start:
        variance = 1 / _dot(work, start, start, n_bands)
        log_variances += log(variance)
        for other in range(0, start, n_bands):
            share = _dot(work, start, other, n_bands) * variance
            for a in range(n_bands):
                store(work, (other + a) * WIDTH, _row(work, other + a) - share * _row(work, start + a))
        start -= n_bands
    return log_variances


@inline
def score_models(star: Star, models: np.ndarray, work: np.ndarray) -> tuple[Lanes, Lanes]:
    """Each model's χ², and the part of its log likelihood that depends on both the model and the star."""
    chi2 = log_variances = splat(0)
    if len(models) > 2 * len(star.bands) * WIDTH:
        _whiten(star, models, work)
        log_variances = _integrate_missing(star, models, work)
        chi2 = _dot(work, 0, 0, len(star.bands))
    else:
        for i in range(star.n_observed):
            chi2 += square(_residual(star, models, star.bands[i]))
    return chi2, _log_missing_sigmas(star, models) + 0.5 * (log_variances - chi2)
