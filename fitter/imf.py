"""The initial mass function."""

from dataclasses import dataclass

import numpy as np

MASS_LIMITS = (0.1, 150.0)  # solar masses between which the mass formed is counted: those of the built-in tracks


@dataclass(frozen=True)
class InitialMassFunction:
    """A broken power law, dN/dM ∝ M^slope. The defaults are those of Kroupa (2001)."""

    low_slope: float = -1.3
    high_slope: float = -2.3
    break_mass: float = 0.5

    def density(self, mass: np.ndarray) -> np.ndarray:
        """Stars per solar mass, relative to the break."""
        ratio = np.asarray(mass, np.float64) / self.break_mass
        return ratio ** np.where(ratio < 1, self.low_slope, self.high_slope)

    def stars_per_solar_mass(self, lightest: np.ndarray, heaviest: np.ndarray) -> np.ndarray:
        """The stars born between two masses, for each solar mass that is born within the `MASS_LIMITS`."""
        return self._moment(0, lightest, heaviest) / self._moment(1, *np.array(MASS_LIMITS))

    def _moment(self, power: int, lightest: np.ndarray, heaviest: np.ndarray) -> np.ndarray:
        """The integral of M^power times the density, in a form that keeps its digits in the narrowest cells."""
        total = np.zeros(np.shape(lightest))
        for slope, side in ((self.low_slope, np.minimum), (self.high_slope, np.maximum)):
            low, high = (side(mass / self.break_mass, 1) for mass in (lightest, heaviest))
            exponent, span = slope + power + 1, np.log(high / low)
            total += low**exponent * (np.expm1(exponent * span) / exponent if exponent else span)
        return total * self.break_mass ** (power + 1)
