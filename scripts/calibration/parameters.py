"""What the calibration fits, and its priors: smooth in Teff and wavelength, and centred on no correction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.linalg import block_diag

from catalogdb.fitter.physics.alpha import AlphaTrend
from catalogdb.fitter.physics.corrections import (
    Calibration,
    SpectrumCorrection,
    TemperatureCorrection,
    Term,
    giant_share,
)
from catalogdb.fitter.physics.interpolation import at_value
from catalogdb.fitter.physics.stars import Stars
from scripts.calibration.sample import BANDS, GAIA, MEASURED, N_BANDS, PAN_STARRS, Sample

# Profiles in [Fe/H]. Missing line opacity and magnetic inflation both wane as the metals do.
METAL_RICH = (-2.0, -0.5), (0, 1)
SLOPE = (-2.0, -0.7, 0.5), (0, -0.7, 0.5)
METAL_POOR = (-2.0, -0.5), (1, 0)


def term(stars: Any, profile: tuple[Sequence[float], Sequence[float]], sizes: dict[int, float], last_k: int) -> Term:
    """A term whose values are their own priors' standard deviations, given by Teff."""
    feh, strength = (np.array(part, float) for part in profile)
    return Term(stars, feh, strength, np.array([*sizes, last_k], float), np.array([*sizes.values()]))


# Dust forms in the atmospheres of the coolest dwarfs, and the models miss much of its effect.
M_DWARF_PRIORS_MAG = {2000: 0.3, 2300: 0.25, 2600: 0.18, 2900: 0.12, 3300: 0.1, 3800: 0.06}
TEMPERATURE_PRIORS_DEX = (
    term(
        "dwarfs",
        METAL_RICH,
        dict.fromkeys((2200, 2600, 2900, 3200, 3500, 3900, 4400), 0.02) | {5100: 0.01},
        5800,
    ),
    term("dwarfs", SLOPE, {3600: 0.01}, 6500),
    term("giants", METAL_RICH, {4500: 0.01, 5000: 0.01}, 6000),
    term("giants", SLOPE, {4800: 0.02}, 6000),
    term("giants", METAL_POOR, {4400: 0.01, 5200: 0.01}, 6500),
)
SPECTRUM_PRIORS_MAG = (
    term("dwarfs", METAL_RICH, M_DWARF_PRIORS_MAG | {4400: 0.04, 5200: 0.02, 6200: 0.015}, 8000),
    term("dwarfs", SLOPE, {3400: 0.1, 4000: 0.06, 5000: 0.02}, 7000),
    term("giants", METAL_RICH, {3800: 0.04, 4400: 0.02, 5000: 0.02}, 8000),
    term("giants", SLOPE, {4600: 0.02}, 7000),
    term("all", METAL_POOR, {5000: 0.02}, 8000),
)
WAVELENGTHS_AA = np.array([3600, 4700, 6200, 7600, 9200, 12400, 16500, 21600, 46000, 120000], float)
ULTRAVIOLET_PRIOR_MAG = 0.08  # more, at the first node, where the models are worst
CORRELATION_LOGT, CORRELATION_LN_WAVELENGTH = 0.12, 0.5
OFFSET_PRIORS_MAG = dict.fromkeys(BANDS, 0.02) | dict.fromkeys(GAIA, 0.005)
XP_OFFSET_PRIOR_MAG = 0.02  # of Pan-STARRS magnitudes made from XP spectra, against the survey's own
# APOGEE's scale of Teff strays from the others at both ends, so it is free to: for dwarfs, and for giants.
# It also drifts with metallicity, which one more term allows.
XP_SCALE_K, XP_SCALE_PRIOR_DEX = (3600, 4200, 4800, 5600, 6500), 0.015

LOGT = MEASURED.index("logt")


class Parameters:
    """One vector: the temperature's terms, the spectrum's, the offsets in mag, and the XP library's own faults."""

    def __init__(self, alpha: AlphaTrend) -> None:
        self.alpha = alpha
        across = _correlation(np.log(WAVELENGTHS_AA) / CORRELATION_LN_WAVELENGTH)
        blocks = [self._along_teff(prior, prior.values) for prior in TEMPERATURE_PRIORS_DEX]
        for prior in SPECTRUM_PRIORS_MAG:
            blocks.append(np.kron(self._along_teff(prior, prior.values), across))
            if prior is SPECTRUM_PRIORS_MAG[0]:  # only M67's dwarfs have a u band
                more = self._along_teff(prior, np.full_like(prior.values, ULTRAVIOLET_PRIOR_MAG))
                blocks[-1][:: len(across), :: len(across)] += more
        blocks += [np.diag([*OFFSET_PRIORS_MAG.values()]) ** 2, np.eye(len(PAN_STARRS)) * XP_OFFSET_PRIOR_MAG**2]
        blocks += [np.eye(2 * len(XP_SCALE_K) + 1) * XP_SCALE_PRIOR_DEX**2]
        self.ends = np.cumsum([len(block) for block in blocks])
        self.precision = np.linalg.inv(block_diag(*blocks))
        self.vector = np.zeros(self.ends[-1])

    @staticmethod
    def _along_teff(prior: Term, sizes: np.ndarray) -> np.ndarray:
        return np.outer(sizes, sizes) * _correlation(np.log10(prior.teff_k[:-1]) / CORRELATION_LOGT)

    @property
    def calibration(self) -> Calibration:
        parts = iter(np.split(self.vector, self.ends[:-1]))
        temperature = [replace(prior, values=next(parts)) for prior in TEMPERATURE_PRIORS_DEX]
        spectrum = [replace(prior, values=next(parts).reshape(len(prior.values), -1)) for prior in SPECTRUM_PRIORS_MAG]
        offsets = dict(zip(BANDS, 10 ** (0.4 * next(parts)), strict=True))
        return Calibration(
            self.alpha, TemperatureCorrection(temperature), SpectrumCorrection(WAVELENGTHS_AA, spectrum), offsets
        )

    @property
    def offsets(self) -> np.ndarray:
        return self.vector[self.ends[-4] :]


def offset_design(stars: Sample, typical: Stars) -> np.ndarray:
    """(star, MEASURED, offset): how the parameters' `offsets` move the measurements."""
    unit = np.broadcast_to(np.eye(len(MEASURED)), (len(typical), len(MEASURED), len(MEASURED)))
    nodes, giant = at_value(np.eye(len(XP_SCALE_K)), np.log10(XP_SCALE_K), typical["logt"]), giant_share(typical)
    drifts = np.column_stack(
        [nodes * (1 - giant[:, None]), nodes * giant[:, None], np.interp(typical["feh"], *METAL_POOR)]
    )
    scale = unit[..., [LOGT]] * drifts[:, None, :]
    faults = np.dstack([unit[..., [BANDS.index(band) for band in PAN_STARRS]], scale])
    return np.dstack([unit[..., :N_BANDS], faults * stars.from_xp])


def _correlation(position: np.ndarray) -> np.ndarray:
    """Matérn's, of order 3/2."""
    gap = 3**0.5 * np.abs(position[:, None] - position)
    return (1 + gap) * np.exp(-gap)
