"""A noise model that has kept its artificial stars, and learns from them what the bands' own curves cannot say."""

import threading
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from catalogdb.fitter.resolved.artificial_stars import Tests
from catalogdb.fitter.resolved.borrowed_errors import borrow_residuals
from catalogdb.fitter.resolved.completeness import Depth, JointCompleteness
from catalogdb.fitter.resolved.gaussians import Gaussians
from catalogdb.fitter.resolved.mixture import Mixture, Unit
from catalogdb.fitter.resolved.noise import NoiseCurves, bias_and_scatter

MIN_SIMULTANEOUS = 100  # tests with every band's input, for a joint completeness
MIN_FOR_MIXTURE = 50  # recovered tests in each band
MIN_FOR_TRENDS = 500  # with fewer, the mixture has one shape at every brightness, about the bands' own curves

_KNOT_STEP_MAG, _ONE_STEP_MAG = 0.5, 100  # the latter spans all the tests
_MOST_TESTS = 150_000  # more would change a fit little, and slow it


def _thinned(rows: np.ndarray) -> np.ndarray:
    return rows if len(rows) <= _MOST_TESTS else np.random.default_rng(0).choice(rows, _MOST_TESTS, replace=False)


@dataclass(frozen=True)
class NoiseWithTests(NoiseCurves):
    """Each fit to the tests is made when it is first needed. Where they are too few for one, the curves stand in."""

    tests: Tests
    _lock: threading.Lock = field(default_factory=threading.Lock, repr=False, compare=False)

    def recovered(self, models: np.ndarray, flux: np.ndarray) -> np.ndarray:
        with self._lock:
            joint = self._joint
        return joint.at(flux) if joint else super().recovered(models, flux)

    def components(self, models: np.ndarray, flux: np.ndarray) -> list[tuple[np.ndarray, Gaussians]]:
        with self._lock:
            mixture = self._mixture
        if mixture is None:
            return super().components(models, flux)
        bias, unit = self._scale(flux)
        return [
            (e.share, self._calibrated(flux, bias + unit * e.bias, unit * e.scatter, e.correlation))
            for e in mixture.at(flux)
        ]

    def _scale(self, flux: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The zero and the unit of the errors."""
        if not self.has_many:
            return bias_and_scatter(self.curves, flux)
        return np.zeros(1), np.transpose([unit.at(f) for unit, f in zip(self._units, flux.T, strict=True)])

    def as_tested(self, flux: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """One observation of each recovered star, with the errors of a test near it and those of the calibration."""
        calibration = rng.multivariate_normal(np.zeros(len(self.curves)), self.fractional_covariance, len(flux))
        borrowed = borrow_residuals(self.tests, self._residuals(self.tests), self.n_needed, flux, rng)
        bias, unit = self._scale(flux)
        return flux + bias + unit * borrowed + flux * calibration

    def _residuals(self, tests: Tests) -> np.ndarray:
        bias, unit = self._scale(tests.inputs)
        return (tests.measured - tests.inputs - bias) / unit

    @cached_property
    def depth(self) -> Depth:
        return Depth(np.array([curve.limit for curve in self.curves]), self.n_needed)

    @cached_property
    def _joint(self) -> JointCompleteness | None:
        tests = self.tests.take(_thinned(np.flatnonzero(self.tests.is_simultaneous)))
        if len(tests.inputs) < MIN_SIMULTANEOUS:
            return None
        n_measured = tests.recovered.sum(axis=1)
        is_partial = (n_measured > 0) & (n_measured < tests.covered.sum(axis=1))
        loses_single_bands = bool(is_partial.mean() > 0.02)
        return JointCompleteness.fit(self.depth, tests.inputs, tests.is_listed(self.n_needed), loses_single_bands)

    @cached_property
    def _listed(self) -> Tests:
        return self.tests.take(_thinned(np.flatnonzero(self.tests.is_listed(self.n_needed))))

    @cached_property
    def has_many(self) -> bool:
        """Fewer tests cannot show how the errors' shape changes with brightness."""
        return bool(self._listed.recovered.sum(axis=0).min() >= MIN_FOR_TRENDS)

    @cached_property
    def _units(self) -> list[Unit]:
        return [Unit.fit(c.flux[np.isfinite(c.scatter)], c.scatter[np.isfinite(c.scatter)]) for c in self.curves]

    @cached_property
    def _mixture(self) -> Mixture | None:
        if (tests := self._listed).recovered.sum(axis=0).min() < MIN_FOR_MIXTURE:
            return None
        is_correlated = np.sum(tests.recovered.sum(axis=1) > 1) >= MIN_FOR_MIXTURE
        step = _KNOT_STEP_MAG if self.has_many else _ONE_STEP_MAG
        return Mixture.fit(self.depth, tests.inputs, self._residuals(tests), step, bool(is_correlated))
