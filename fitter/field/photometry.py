"""The forward model and the flux likelihood, for one row of the model tables per lane."""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import CELL_LABELS, LN_FLUX_PER_MAG
from catalogdb.fitter.field.gaussian import Gaussian, Point, cross, dot, moved, scaled
from catalogdb.fitter.field.models import Layout, Spot, shift
from catalogdb.fitter.field.problem import Priors
from catalogdb.fitter.field.spectrum import (
    Comparison,
    Spectrum,
    compare_spectrum,
    exact_residuals,
    linearized,
    no_comparison,
)
from catalogdb.fitter.field.split_bands import DERIVATIVE_STEP, split_band
from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import exp, square
from catalogdb.fitter.lanes import Lanes, clamp, gather, lane_bits, larger, smaller, splat, sqrt
from catalogdb.fitter.reddening import extinction_terms

Terms = tuple[Lanes, ...]

_N_LABELS = len(CELL_LABELS)
_MOST_ITERATIONS = 24
_LONGEST_STEP_MAG = 3.0
_HIGHEST_SIGNAL = 2000.0  # beyond this signal-to-noise ratio, the Fisher matrix is singular in single precision
_CLEAR_SIGNAL = 5.0
_SPECTRUM_DIRECTIONS = 2  # neighbouring models differ in few ways, however many bands a spectrum has
_BRIGHTEST = 16.0  # ln of a model flux over its error, held where squares stay finite

BAND = np.dtype(
    [
        ("column", np.int64),  # of the band's coefficients in the photometry table
        ("n_parts", np.int64),
        ("slopes", np.int64),  # its place among the values that have slopes
        ("signal", np.float32),  # flux / error
        ("log_error", np.float32),
        ("softening", np.float32),
        ("ceiling", np.float32),  # of ln(model flux / error) in a fit, so that a bad start cannot overflow its sums
    ],
    align=True,
)


class Photometry(NamedTuple):
    """A star's measured bands, and the table that predicts them."""

    bands: np.ndarray  # of BAND
    table: np.ndarray
    slopes: np.ndarray
    is_curved: bool
    has_parts: bool  # whether any band of the table is split
    has_spectrum: bool
    spectrum: Spectrum


class Residuals(NamedTuple):
    """With the model's fluxes times 1 + ε, χ² is chi2 - 2 ε pull + ε² stiffness."""

    chi2: Lanes
    pull: Lanes
    stiffness: Lanes


class Fit(NamedTuple):
    gaussian: Gaussian
    chi2: Lanes  # at the mean, with the R_V prior
    blur2: Lanes  # the node's spread in units of the star's errors, squared and summed over the bands
    fisher_determinant: Lanes


@inline
def sharp(fit: Fit) -> Fit:
    """The fit of one place in a cell, which has none of the cell's spread."""
    return Fit(fit.gaussian, fit.chi2, splat(0), fit.fisher_determinant)


@inline
def set_band(band: np.void, layout: Layout, index: int, flux: float, error: float) -> None:
    band["column"], band["n_parts"] = layout.columns[index], layout.n_parts[index]
    band["slopes"] = _N_LABELS + index
    band["signal"], band["log_error"] = flux / error, math.log(error)
    band["softening"] = min(1.0, _HIGHEST_SIGNAL * error / abs(flux))
    band["ceiling"] = min(math.log(10 * abs(flux) / error + 100), _BRIGHTEST)


@inline
def n_directions(photometry: Photometry) -> int:
    """The number of independent residuals over which a node's spread is shared."""
    return len(photometry.bands) + _SPECTRUM_DIRECTIONS * photometry.has_spectrum


@inline
def _plain(photometry: Photometry) -> Photometry:
    """With its flags constant, the loops compile without split bands and spectra, which cost them registers."""
    bands, table, slopes, is_curved, _, _, spectrum = photometry
    return Photometry(bands, table, slopes, is_curved, False, False, spectrum)


@inline
def _coefficients(photometry: Photometry, rows: Lanes, band: np.void) -> tuple[Lanes, Terms, Lanes]:
    """A whole band's magnitude without dust, its six dust coefficients, and the node's spread."""
    magnitude, a, b, spread = gather(photometry.table, rows, band["column"])
    c = d = e = f = splat(0)
    if photometry.is_curved:
        c, d, e, f = gather(photometry.table, rows, band["column"] + 4)
    return magnitude, (a, b, c, d, e, f), spread


@inline
def _combine(photometry: Photometry, coefficients: Terms, terms: Terms) -> Lanes:
    result = coefficients[0] * terms[0] + coefficients[1] * terms[1]
    if photometry.is_curved:
        result += coefficients[2] * terms[2] + coefficients[3] * terms[3]
        result += coefficients[4] * terms[4] + coefficients[5] * terms[5]
    return result


@inline
def _slopes(after: Terms, before: Terms) -> Terms:
    def slope(term: int) -> Lanes:
        return (after[term] - before[term]) * (1 / DERIVATIVE_STEP)

    return slope(0), slope(1), slope(2), slope(3), slope(4), slope(5)


@inline
def _predicted_signal(band: np.void, magnitude: Lanes, ceiling: float) -> Lanes:
    return exp(smaller(-LN_FLUX_PER_MAG * magnitude - band["log_error"], ceiling))


@step
def compare_fluxes(photometry: Photometry, spot: Spot, point: Point) -> Residuals:
    """The exact χ² of the fluxes."""
    if photometry.has_parts or photometry.has_spectrum:
        return _compare(photometry, spot, point)
    return _compare(_plain(photometry), spot, point)


@inline
def _compare(photometry: Photometry, spot: Spot, point: Point) -> Residuals:
    terms = extinction_terms(point.av, point.rv)
    chi2 = pull = stiffness = splat(0)
    if photometry.has_spectrum:
        chi2, pull, stiffness = exact_residuals(photometry.spectrum, spot, point)
    for index in range(len(photometry.bands)):
        band = photometry.bands[index]
        if photometry.has_parts and band["n_parts"] > 1:
            magnitude = point.modulus + split_band(photometry.table, spot.rows, band, point.av, point.rv).magnitude
        else:
            magnitude, coefficients, _ = _coefficients(photometry, spot.rows, band)
            magnitude += point.modulus + _combine(photometry, coefficients, terms)
        magnitude += shift(photometry.slopes, spot, band["slopes"])
        predicted = _predicted_signal(band, magnitude, _BRIGHTEST)
        chi2 += square(band["signal"] - predicted)
        pull += predicted * (band["signal"] - predicted)
        stiffness += square(predicted)
    return Residuals(chi2, pull, stiffness)


@step
def fit_photometry(photometry: Photometry, spot: Spot, priors: Priors, start: Point) -> Fit:
    """Maximize the flux likelihood times the R_V prior by Gauss-Newton, ignoring the limits of A_V and distance.

    From a neighbour's solution this takes one step.
    """
    if photometry.has_parts or photometry.has_spectrum:
        return _fit(photometry, spot, priors, start)
    return _fit(_plain(photometry), spot, priors, start)


@inline
def _fit(photometry: Photometry, spot: Spot, priors: Priors, start: Point) -> Fit:
    comparison = compare_spectrum(photometry.spectrum, spot) if photometry.has_spectrum else no_comparison()
    for _ in range(_MOST_ITERATIONS):
        start = Point(start.modulus, start.av, clamp(start.rv, priors.rv_range[0], priors.rv_range[1]))
        fit, nonlinearity = _gauss_newton_step(photometry, spot, comparison, priors.rv, start)
        if not lane_bits(square(nonlinearity) > 0.1 + 0.1 * fit.blur2 + 0.02 * fit.chi2):
            break
        change = moved(fit.gaussian.mean, start, splat(-1))
        start = moved(start, change, smaller(_LONGEST_STEP_MAG / larger(abs(change.modulus), abs(change.av)), 1))
    return fit


@inline
def _gauss_newton_step(
    photometry: Photometry, spot: Spot, comparison: Comparison, rv_prior: tuple[float, float], start: Point
) -> tuple[Fit, Lanes]:
    """The fit of the model linearized at `start`, and the error of that linearization in units of the star's."""
    av, negative_av = larger(start.av, 0), smaller(start.av, 0)
    terms = extinction_terms(av, start.rv)
    per_av = _slopes(extinction_terms(av + DERIVATIVE_STEP, start.rv), terms)
    per_rv = _slopes(extinction_terms(av, start.rv + DERIVATIVE_STEP), terms)

    # The sums begin with the R_V prior, and with a weak pull toward the start for stars that say nothing.
    zero, damping, rv_precision = splat(0), splat(_LONGEST_STEP_MAG**-2), splat(rv_prior[1] ** -2)
    by_modulus, by_av, by_rv = Point(damping, zero, zero), Point(zero, damping, zero), Point(zero, zero, rv_precision)
    gradient = Point(zero, zero, (rv_prior[0] - start.rv) * rv_precision)
    chi2, blur2 = square(rv_prior[0] - start.rv) * rv_precision, zero

    if photometry.has_spectrum:
        # The noise that no model fits is left out, or a node's spread would seem to explain it.
        spectrum = photometry.spectrum
        chi2 += larger(comparison.chi2 - spectrum.likelihoods[spectrum.row]["least_chi2"], 0)
        blur2 += comparison.blur2
        for axis in range(3):
            excess, jacobian = linearized(spectrum, comparison, axis, start)
            by_modulus, by_av = moved(by_modulus, jacobian, jacobian.modulus), moved(by_av, jacobian, jacobian.av)
            by_rv, gradient = moved(by_rv, jacobian, jacobian.rv), moved(gradient, jacobian, excess)
            chi2 += square(excess)

    for index in range(len(photometry.bands)):
        band = photometry.bands[index]
        if photometry.has_parts and band["n_parts"] > 1:
            magnitude, reddening, tilting, spread = split_band(photometry.table, spot.rows, band, av, start.rv)
            magnitude += start.modulus + reddening * negative_av
        else:
            magnitude, coefficients, spread = _coefficients(photometry, spot.rows, band)
            reddening, tilting = _combine(photometry, coefficients, per_av), _combine(photometry, coefficients, per_rv)
            magnitude += start.modulus + _combine(photometry, coefficients, terms) + reddening * negative_av
        magnitude += shift(photometry.slopes, spot, band["slopes"])
        predicted = _predicted_signal(band, magnitude, band["ceiling"])
        excess = (predicted - band["signal"]) * band["softening"]
        # Far below a clear detection the tangent is flat and would overshoot, so the slope is taken nearer to it.
        per_mag = larger(predicted, band["signal"] - _CLEAR_SIGNAL) * (LN_FLUX_PER_MAG * band["softening"])
        jacobian = Point(per_mag, per_mag * reddening, per_mag * tilting)

        by_modulus = moved(by_modulus, jacobian, jacobian.modulus)
        by_av = moved(by_av, jacobian, jacobian.av)
        by_rv = moved(by_rv, jacobian, jacobian.rv)
        gradient = moved(gradient, jacobian, excess)
        chi2 += square(excess)
        blur2 += square(per_mag * spread)

    # The matrix is symmetric, and saying so spares the loop three sums.
    by_av, by_rv = Point(by_modulus.av, by_av.av, by_av.rv), Point(by_modulus.rv, by_av.rv, by_rv.rv)
    determinant = larger(dot(by_modulus, cross(by_av, by_rv)), 1e-8 * by_modulus.modulus * by_av.av * by_rv.rv)
    inverse = 1 / determinant
    first, second = scaled(cross(by_av, by_rv), inverse), scaled(cross(by_rv, by_modulus), inverse)
    third = scaled(cross(by_modulus, by_av), inverse)
    change = Point(dot(first, gradient), dot(second, gradient), dot(third, gradient))
    decrease = dot(change, gradient)
    gaussian = Gaussian(moved(start, change, splat(1)), (first, second, third))
    nonlinearity = LN_FLUX_PER_MAG / 2 * decrease / sqrt(by_modulus.modulus)
    return Fit(gaussian, larger(chi2 - decrease, 0), blur2, determinant), nonlinearity
