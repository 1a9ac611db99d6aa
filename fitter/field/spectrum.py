"""The likelihood of an XP spectrum, for one row of the model tables per lane.

`fitter.xp.likelihood` has turned the spectrum and its correlated errors into independent measurements of a model's
components, in a triangle: only the first three involve the modulus, A_V and R_V. So a model is compared once, and its
distance and dust then cost as much as three bands.
"""

from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import CELL_AXES, LN_FLUX_PER_MAG
from catalogdb.fitter.field.gaussian import Point
from catalogdb.fitter.field.models import Spot
from catalogdb.fitter.field.problem import Spectra
from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import square
from catalogdb.fitter.lanes import WIDTH, Lanes, gather, larger, load, splat, store
from catalogdb.fitter.reddening import PIVOT_RV


class Spectrum(NamedTuple):
    """A star's, if `row` is not negative."""

    row: int
    likelihoods: np.ndarray  # `Spectra.likelihoods`
    table: np.ndarray
    components: np.ndarray  # room for those of one row per lane


class Comparison(NamedTuple):
    """A spectrum less a model at 1 kpc without dust, in units of the errors."""

    free: Point  # what distance and dust can take up
    chi2: Lanes  # of the rest
    blur2: Lanes


@inline
def spectrum_of(spectra: Spectra, star: int, components: np.ndarray) -> Spectrum:
    return Spectrum(int(spectra.row[star]), spectra.likelihoods, spectra.table, components)


@inline
def no_comparison() -> Comparison:
    return Comparison(Point(splat(0), splat(0), splat(0)), splat(0), splat(0))


@step
def compare_spectrum(spectrum: Spectrum, spot: Spot) -> Comparison:
    own, table, components = spectrum.likelihoods[spectrum.row], spectrum.table, spectrum.components
    factor, target = own["factor"], own["target"]
    size = len(target)
    for first in range(0, size, 4):
        four = gather(table, spot.rows, first)
        for index in range(4):
            value = four[index]
            if spot.is_inside:
                a, b, c, d = gather(table, spot.rows, size + 4 + CELL_AXES * (first + index))
                value += a * spot.place[0] + b * spot.place[1] + c * spot.place[2] + d * spot.place[3]
            store(components, WIDTH * (first + index), value)

    free, chi2 = no_comparison().free, splat(0)
    for row in range(0, size, 4):  # four sums at once keep the processor busy
        a, b, c, d = splat(target[row]), splat(target[row + 1]), splat(target[row + 2]), splat(target[row + 3])
        for column in range(row, size):
            value = load(components, WIDTH * column)
            a, b = a - factor[row, column] * value, b - factor[row + 1, column] * value
            c, d = c - factor[row + 2, column] * value, d - factor[row + 3, column] * value
        if row == 0:
            free, chi2 = Point(a, b, c), square(d)
        else:
            chi2 += square(a) + square(b) + square(c) + square(d)
    return Comparison(free, chi2, own["blur_scale"] * gather(table, spot.rows, size)[0])


@inline
def linearized(spectrum: Spectrum, comparison: Comparison, axis: int, point: Point) -> tuple[Lanes, Point]:
    """One of the three residuals that depend on a point, and how the model's side of it changes with the point."""
    factor = spectrum.likelihoods[spectrum.row]["factor"]
    per_modulus, per_av, per_tilt = factor[axis, 0], factor[axis, 1], factor[axis, 2]
    steepness = PIVOT_RV / point.rv
    reddening = per_av + per_tilt * (steepness - 1)
    residual = comparison.free[axis] - per_modulus * point.modulus - reddening * point.av
    return residual, Point(splat(per_modulus), reddening, -per_tilt * larger(point.av, 0) * steepness / point.rv)


@inline
def exact_residuals(spectrum: Spectrum, spot: Spot, point: Point) -> tuple[Lanes, Lanes, Lanes]:
    """The fields of `photometry.Residuals`."""
    comparison = compare_spectrum(spectrum, spot)
    chi2 = comparison.chi2 + spectrum.likelihoods[spectrum.row]["other_chi2"]
    for axis in range(1, 3):
        chi2 += square(linearized(spectrum, comparison, axis, point)[0])
    residual, slopes = linearized(spectrum, comparison, 0, point)
    per_scale = slopes.modulus * (1 / LN_FLUX_PER_MAG)
    return chi2 + square(residual), -residual * per_scale, square(per_scale)
