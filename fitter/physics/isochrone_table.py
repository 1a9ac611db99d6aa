"""Isochrones on a lattice of ages and metallicities, matched point for point so that they can be interpolated."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from catalogdb.fitter.physics.interpolation import at_value
from catalogdb.fitter.physics.stars import Stars

# PARSEC's mixture (Bressan et al. 2012): Y = 0.2485 + 1.78 Z, and [M/H] = log(Z / X) − log 0.0207.
PRIMORDIAL_X, X_LOST_PER_Z, SOLAR_Z_OVER_X = 0.7515, 2.78, 0.0207
ROUNDING_DEX = 0.011
FIELD_STEPS = {"feh": 0.1, "loga": 0.04}


@dataclass(frozen=True, eq=False)
class IsochroneTable:
    """`states` is (feh, loga, point, 4): ln of the initial mass, then log Teff, L and g. `phase` has its first axes."""

    feh: np.ndarray
    loga: np.ndarray
    states: np.ndarray
    phase: np.ndarray

    def at(self, loga: float, feh: float) -> tuple[np.ndarray, np.ndarray]:
        """The states, held at the lattice's edges, and the phases of the nearest isochrone."""
        nearest = np.abs(self.feh - feh).argmin(), np.abs(self.loga - loga).argmin()
        return at_value(at_value(self.states, self.feh, feh), self.loga, loga), self.phase[nearest]


def _stars(states: np.ndarray, phase: np.ndarray, loga: float, feh: float) -> Stars:
    """A star can jump, as at the helium flash, so a hair is added to keep the masses ascending."""
    log_mass, logt, logl, logg = states.T
    mini = np.exp(np.maximum.accumulate(log_mass) + 1e-11 * np.arange(len(states)))
    return Stars.of(mini=mini, eep=np.nan, feh=feh, loga=loga, logt=logt, logl=logl, logg=logg, phase=phase)


def continued(isochrone: Stars, loga: float, feh: float, changes: IsochroneTable) -> Stars:
    """An isochrone with a further phase. The table has each point's change from the last star before that phase."""
    states, phase = changes.at(loga, feh)
    if not states[-1, 0] > 0:
        return isochrone
    last = [np.log(isochrone["mini"][-1]) + 1e-11, *(isochrone[name][-1] for name in ("logt", "logl", "logg"))]
    return Stars.concatenate([isochrone, _stars(states + last, phase, loga, feh)])


@dataclass(frozen=True, eq=False)
class ParsecIsochrones:
    """They serve any age and metallicity within the table's. PARSEC's [M/H] is taken as [Fe/H]."""

    table: IsochroneTable

    def feh_of_z(self, z: float) -> float:
        return float(np.log10(z / (PRIMORDIAL_X - X_LOST_PER_Z * z) / SOLAR_Z_OVER_X))

    def z_of_feh(self, feh: float) -> float:
        return PRIMORDIAL_X / (X_LOST_PER_Z + 10**-feh / SOLAR_Z_OVER_X)

    @property
    def feh(self) -> np.ndarray:
        """The metallicities that field grids may have."""
        return _multiples(FIELD_STEPS["feh"], self.table.feh)

    def at_feh(self, feh: float) -> list[Stars]:
        """Isochrones for a field grid, from young to old."""
        return list(filter(None, self.isochrones(_multiples(FIELD_STEPS["loga"], self.table.loga).tolist(), feh)))

    def isochrone(self, loga: float, feh: float) -> Stars | None:
        for value, nodes in ((loga, self.table.loga), (feh, self.table.feh)):
            if not nodes[0] - ROUNDING_DEX <= value <= nodes[-1] + ROUNDING_DEX:
                return None
        return _stars(*self.table.at(loga, feh), loga, feh)

    def isochrones(self, ages: Sequence[float], feh: float) -> list[Stars | None]:
        return [self.isochrone(loga, feh) for loga in ages]


def _multiples(step: float, nodes: np.ndarray) -> np.ndarray:
    first, last = np.ceil((nodes[0] - ROUNDING_DEX) / step), np.floor((nodes[-1] + ROUNDING_DEX) / step)
    return (np.arange(first, last + 1) * step).round(6)
