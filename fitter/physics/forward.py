"""From reddened spectra to the coefficients of `fitter.reddening`.

A band stays whole if the terms can follow it for every spectrum of the libraries, and is split if not. The choice thus
depends neither on a recipe's stars nor on its other bands.
"""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.physics.atmospheres import Atmospheres, Mix
from catalogdb.fitter.physics.extinction import Curve, milky_way_curve
from catalogdb.fitter.physics.leaks import split_band
from catalogdb.fitter.physics.passband import Passband
from catalogdb.fitter.physics.photometry import NO_DUST, Dust, library_fluxes
from catalogdb.fitter.reddening import CURVED_COEFFICIENTS, dark_coefficients, extinction_terms, summed_light

TOLERANCE_MAG = 0.02
DEPTHS_AV = np.array([10, 8.5, 7, 5.5, 4, 3, 2.5, 1.5, 0.5])
AV_NODES = np.append(DEPTHS_AV, 20)  # the last only restrains the extrapolation
RV_NODES = np.array([2.6, 3.3, 4.1])  # four standard deviations of the default prior, either way
RV_WEIGHTS = np.array([1.1, 0.7, 1])  # they even out the errors of Gaia G at 70,000 K, the hardest whole band
BETWEEN_RV, BETWEEN_AV = (2.9, 3.75), np.array([10, 5.5, 2.5])  # further nodes, for the further term of a part
WHOLE_WEIGHT_BEYOND, PART_WEIGHT_BEYOND = 0.03, 0.005  # of the nodes at A_V = 20
WHOLE_TOLERANCE_MAG = 0.019  # at the nodes, so as to keep 0.02 between them
SPLIT_TOLERANCE_MAG = 0.014  # lower, since the parts are chosen on a sample of the spectra
SAMPLE_PER_LIBRARY = 150
SCALE = 1e30  # lifts the faintest ultraviolet fluxes into single precision's range
ROUNDING = 2.0**-16  # far below any error, and it halves the stored size

_NODES = [(rv, AV_NODES) for rv in RV_NODES] + [(rv, BETWEEN_AV) for rv in BETWEEN_RV]
_av, _rv = np.concatenate([np.broadcast_arrays(av, rv) for rv, av in _NODES], axis=1)
_is_checked = _av <= DEPTHS_AV[0]
_part_terms = np.stack(extinction_terms(_av, _rv), axis=1).astype(np.float32)
_whole_terms = np.ascontiguousarray(_part_terms[: len(RV_NODES) * len(AV_NODES), : CURVED_COEFFICIENTS - 1])


@dataclass(frozen=True)
class Accuracy:
    """For each band, over some models: the A_V up to which all are within tolerance, and the worst error to 10."""

    depth_av: np.ndarray
    error_mag: np.ndarray

    @classmethod
    def at_nodes(cls, errors_mag: Sequence[np.ndarray]) -> "Accuracy":
        """From each band's worst error at each of its nodes."""
        up_to_depth = np.array(
            [[errors[_av[: len(errors)] <= depth].max() for errors in errors_mag] for depth in DEPTHS_AV], float
        )
        return cls(np.max(DEPTHS_AV[:, None] * (up_to_depth <= TOLERANCE_MAG), axis=0), up_to_depth[0])

    @classmethod
    def worst(cls, parts: Sequence["Accuracy"]) -> "Accuracy":
        return cls(
            np.min([part.depth_av for part in parts], axis=0), np.max([part.error_mag for part in parts], axis=0)
        )


def _solver(terms: np.ndarray, weight_beyond: float) -> np.ndarray:
    """The matrix that takes the extinctions at the nodes of `terms` to their weighted least-squares coefficients."""
    weights = np.where(_is_checked, np.interp(_rv, RV_NODES, RV_WEIGHTS), weight_beyond)[: len(terms)]
    return (np.linalg.pinv(terms * weights[:, None]) * weights).astype(np.float32)


_whole_solver, _part_solver = _solver(_whole_terms, WHOLE_WEIGHT_BEYOND), _solver(_part_terms, PART_WEIGHT_BEYOND)


class ForwardModel:
    """Integrates each model fully at a lattice of A_V and R_V, and fits the extinction's terms by least squares."""

    def __init__(self, atmospheres: Atmospheres, passbands: Sequence[Passband], curve: str) -> None:
        self._dusts = [NO_DUST, *((_remembered(milky_way_curve(curve, rv)), av) for rv, av in _NODES)]
        fluxes = np.split(self._integrate(atmospheres, passbands, self._dusts[: 1 + len(RV_NODES)]), len(passbands), 1)
        self._parts = [[band] for band in passbands]
        for index, band in enumerate(passbands):
            errors = _fit(_magnitudes(fluxes[index].copy()).transpose(1, 2, 0))[1]
            if Accuracy.at_nodes([errors]).error_mag[0] > WHOLE_TOLERANCE_MAG:
                self._parts[index] = self._split(atmospheres, band)
                fluxes[index] = self._integrate(atmospheres, self._parts[index], self._dusts)
        self.n_parts = [band.shape[1] for band in fluxes]
        self._ends = np.cumsum([band[0].size for band in fluxes])
        self._fluxes = np.hstack([band.reshape(len(band), -1) for band in fluxes])  # nodes within parts within bands

    def of(self, atmospheres: Atmospheres) -> "ForwardModel":
        """The same bands, split in the same way, for other spectra."""
        other, n_whole = copy(self), 1 + len(RV_NODES)
        fluxes = (
            self._integrate(atmospheres, own, self._dusts[: n_whole if len(own) == 1 else None]) for own in self._parts
        )
        other._fluxes = np.hstack([band.reshape(len(band), -1) for band in fluxes])
        return other

    def coefficients(self, *components: Mix) -> tuple[np.ndarray, Accuracy]:
        """(band, term, model) for the summed light of the components."""
        flux = components[0](self._fluxes)
        for component in components[1:]:
            flux += component(self._fluxes)
        bands = zip(np.split(_magnitudes(flux).T, self._ends[:-1]), self.n_parts, strict=True)
        fits = (_fit(band.reshape(n_parts, len(band) // n_parts, len(flux))) for band, n_parts in bands)
        by_band, errors = zip(*fits, strict=True)
        coefficients = dark_coefficients((len(by_band), max(map(len, by_band)), len(flux)), axis=1)
        for band, own in enumerate(by_band):
            coefficients[band, : len(own)] = np.rint(own / ROUNDING) * ROUNDING
        return coefficients, Accuracy.at_nodes(errors)

    @staticmethod
    def _integrate(atmospheres: Atmospheres, passbands: Sequence[Passband], dusts: Sequence[Dust]) -> np.ndarray:
        """Scaled fluxes (spectrum, band, node)."""
        return np.ascontiguousarray(library_fluxes(atmospheres, passbands, dusts).swapaxes(1, 2) * SCALE, np.float32)

    def _split(self, atmospheres: Atmospheres, band: Passband) -> list[Passband]:
        sample = Atmospheres(
            [
                replace(library, shapes=library.shapes[:: len(library.shapes) // SAMPLE_PER_LIBRARY + 1])
                for library in atmospheres.libraries
            ]
        )

        def integrate(parts: Sequence[Passband]) -> np.ndarray:
            return library_fluxes(sample, parts, self._dusts).T

        def imitate(flux: np.ndarray) -> np.ndarray:
            log_flux = np.log(flux.clip(np.finfo(float).tiny))
            fitted = log_flux[0] + _part_terms @ (_part_solver @ (log_flux[1:] - log_flux[0]))
            log_flux[1:][_is_checked] = fitted[_is_checked]
            return np.exp(log_flux)

        usual_curve = self._dusts[2][0]  # R_V = 3.3
        return split_band(band, usual_curve, integrate, imitate, SPLIT_TOLERANCE_MAG)


def _remembered(curve: Curve) -> Curve:
    """The same curve, evaluated once for each set of wavelengths."""
    at: Callable[[bytes], np.ndarray] = cache(lambda wavelength: curve(np.frombuffer(wavelength)))
    return lambda wavelength_aa: at(wavelength_aa.astype(float).tobytes())


def _magnitudes(flux: np.ndarray) -> np.ndarray:
    """From scaled fluxes, which it overwrites."""
    magnitudes = np.log(flux.clip(np.finfo(np.float32).tiny, out=flux), out=flux)
    magnitudes *= np.float32(-1 / LN_FLUX_PER_MAG)
    return magnitudes


def _fit(magnitudes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """One band's coefficients (term, model) from `_magnitudes` (part, node, model), and each node's worst error."""
    intrinsic = magnitudes[:, :1]
    extinction = np.subtract(magnitudes[:, 1:], intrinsic, order="C")
    if len(magnitudes) == 1:
        terms = _whole_solver @ extinction
        errors = (_whole_terms @ terms - extinction)[0]
    else:
        terms = _part_solver @ extinction
        errors = summed_light(intrinsic + _part_terms @ terms) - summed_light(intrinsic + extinction)
    coefficients = np.concatenate([intrinsic + np.float32(2.5 * np.log10(SCALE)), terms], axis=1)
    return np.concatenate(coefficients), np.abs(errors).max(axis=1, initial=0)
