"""One star, ready for the kernels."""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.field.dust_prior import normalize, tabulate_galactic_dust, tabulate_map
from catalogdb.fitter.field.gaussian import Range
from catalogdb.fitter.field.kinematics import ProperMotion, Vector
from catalogdb.fitter.field.models import Models
from catalogdb.fitter.field.photometry import Photometry, set_band
from catalogdb.fitter.field.problem import DETECTION_SIGMA, KNOWN, Dust, Priors, Stars
from catalogdb.fitter.field.sightline import Sightline, add_proper_motion, tabulate_stars
from catalogdb.fitter.field.spectrum import spectrum_of
from catalogdb.fitter.jit import inline, step
from catalogdb.fitter.lane_math import LN_SQRT_2PI
from catalogdb.fitter.lanes import Lanes

_PARALLAX, _AV, _FIRST_PREDICTED = range(3)  # in MEASURED
_FAINT_SIGNAL = 7.0  # of all bands together; below it, the likelihood is far from a Gaussian in magnitudes
_EVERYWHERE = (-math.inf, math.inf)


class Measurement(NamedTuple):
    value: float
    sharpness: float  # one over the error; 0 if nothing was measured


class Star(NamedTuple):
    seed: np.uint64
    photometry: Photometry
    is_faint: bool
    parallax: Measurement
    modulus: Measurement  # a known distance
    av: Measurement
    observed: np.ndarray  # of OBSERVED: the other measurements
    sightline: Sightline
    has_dust_prior: bool
    dust_moduli: Range  # outside them, A_V is uniform
    log_normalization: float  # what `posterior` leaves out, but for the constants of the A_V and R_V priors


class StarSpace(NamedTuple):
    """The arrays that a Star points into."""

    bands: np.ndarray
    observed: np.ndarray
    sightline: Sightline
    dust_column: np.ndarray
    components: np.ndarray


@inline
def tension(measurement: Measurement, predicted: Lanes) -> Lanes:
    """How many errors the measurement lies above the prediction."""
    return (measurement.value - predicted) * measurement.sharpness


@inline
def _measurement(stars: Stars, index: int, column: int) -> Measurement:
    value, error = stars.measured[index, column], stars.measured_error[index, column]
    return Measurement(value, 1 / error) if not math.isnan(value + error) else Measurement(0.0, 0.0)


@inline
def _direction(stars: Stars, index: int) -> Vector:
    return stars.direction[index, 0], stars.direction[index, 1], stars.direction[index, 2]


@step
def prepare_star(stars: Stars, index: int, models: Models, priors: Priors, dust: Dust, space: StarSpace) -> Star:
    n_bands, log_normalization, best_signal, total_signal2 = 0, 0.0, 0.0, 0.0
    for band in range(stars.flux.shape[1]):
        flux, error = stars.flux[index, band], stars.flux_error[index, band]
        if not math.isnan(flux + error):
            set_band(space.bands[n_bands], models.layout, band, flux, error)
            log_normalization -= math.log(error) + LN_SQRT_2PI
            best_signal, total_signal2 = max(best_signal, flux / error), total_signal2 + max(flux / error, 0.0) ** 2
            n_bands += 1
    spectrum = spectrum_of(stars.spectra, index, space.components)
    if spectrum.row >= 0:
        log_normalization += spectrum.likelihoods[spectrum.row]["log_normalization"]
    n_observed = 0
    for column in range(stars.measured.shape[1]):
        value, sharpness = _measurement(stars, index, column)
        log_normalization += math.log(sharpness) - LN_SQRT_2PI if sharpness else 0.0
        if sharpness and column >= _FIRST_PREDICTED:
            observed = space.observed[n_observed]
            observed["kind"], observed["value"], observed["sharpness"] = column - _FIRST_PREDICTED, value, sharpness
            n_observed += 1

    prior_integral = tabulate_stars(space.sightline, priors, _direction(stars, index), models.weights)
    modulus = Measurement(0.0, 0.0)
    if priors.distance_prior == KNOWN:
        modulus = Measurement(priors.known_modulus[0], 1 / priors.known_modulus[1])
        prior_integral = models.weights[0, 0] * math.exp(LN_SQRT_2PI) * priors.known_modulus[1]

    motion = stars.proper_motion[index]
    if not math.isnan(motion[0] + motion[1] + motion[2] + motion[3]):
        measured = ProperMotion(motion[0], motion[1], motion[2], motion[3], motion[4])
        add_proper_motion(space.sightline, priors, _direction(stars, index), measured)

    has_dust_prior = priors.has_galactic_dust or dust.row[index] >= 0
    return Star(
        stars.seed[index],
        Photometry(
            space.bands[:n_bands],
            models.geometry.photometry,
            models.geometry.slopes,
            models.layout.is_curved,
            models.layout.has_parts,
            spectrum.row >= 0,
            spectrum,
        ),
        spectrum.row < 0 and (best_signal < DETECTION_SIGMA or total_signal2 < _FAINT_SIGNAL**2),
        _measurement(stars, index, _PARALLAX),
        modulus,
        _measurement(stars, index, _AV),
        space.observed[:n_observed],
        space.sightline,
        has_dust_prior,
        _prepare_dust(stars, index, priors, dust, space) if has_dust_prior else (0.0, 0.0),
        log_normalization - math.log(prior_integral),
    )


@inline
def _prepare_dust(stars: Stars, index: int, priors: Priors, dust: Dust, space: StarSpace) -> Range:
    """Fill `sightline.dust`. Returns the moduli between which it holds."""
    row, reliable = dust.row[index], _EVERYWHERE
    if priors.has_galactic_dust:
        tabulate_galactic_dust(space.sightline, space.dust_column, _direction(stars, index), stars.total_av[index])
    if row >= 0:
        reliable = np.float64(dust.reliable_moduli[row, 0]), np.float64(dust.reliable_moduli[row, 1])
        tabulate_map(space.sightline, priors, dust, row, reliable if priors.has_galactic_dust else _EVERYWHERE)
    normalize(space.sightline, priors.av_range)
    return _EVERYWHERE if priors.has_galactic_dust else reliable
