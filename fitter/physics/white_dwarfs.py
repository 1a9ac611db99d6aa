"""White dwarfs: from a progenitor's mass and metallicity, through its remnant's mass, to a place on a cooling track."""

from dataclasses import dataclass
from enum import IntEnum
from itertools import product

import numpy as np
from scipy.interpolate import RegularGridInterpolator

from catalogdb.fitter.constants import CELL_AXES, OLDEST_GYR
from catalogdb.fitter.physics.atmospheres import Atmospheres
from catalogdb.fitter.physics.evolution import Tracks
from catalogdb.fitter.physics.stars import LOGG_CONSTANT, Phase, Stars

EEP = 1710.0  # MIST's for the cooling sequence
# The initial-final mass relation of Cummings et al. (2018) on MIST's scale, continued to 8 solar masses.
_INITIAL_MASS, _FINAL_MASS = (0.75, 2.85, 3.6, 8.0), (0.549, 0.717, 0.857, 1.327)
_FEH = np.array([-2.1, -1.4, -0.85, -0.45, -0.1, 0.28])  # a remnant's light says nothing of it, but the priors do
_LOGT_STEP = 0.025
# Round figures: the remnants that have lost their hydrogen, and the giants of 0.9 to 2.1 solar masses that a companion
# strips to their cores.
_HELIUM_SHARE, _STRIPPED_SHARE = 0.25, 0.1


class Family(IntEnum):
    """The label `family` of a grid's models. Each has its own lattice."""

    STARS = 0
    HYDROGEN = 1  # white dwarfs, by their atmospheres
    HELIUM = 2
    STRIPPED = 3  # white dwarfs of hydrogen atmosphere that are too light for any single star to leave


@dataclass(frozen=True, eq=False)
class Cooling:
    mass: np.ndarray
    logt: np.ndarray
    logg: np.ndarray  # (mass, logt)
    age_gyr: np.ndarray

    def at(self, mass: np.ndarray, logt: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """log g and the cooling age, held at the table's edges."""
        table = RegularGridInterpolator((self.mass, self.logt), np.dstack([self.logg, self.age_gyr]))
        logg, age_gyr = table((mass.clip(*self.mass[[0, -1]]), logt.clip(*self.logt[[0, -1]]))).T
        return logg, age_gyr


@dataclass(frozen=True, eq=False)
class Channel:
    """One way to become a white dwarf."""

    mini: np.ndarray  # of the progenitors
    masses: np.ndarray  # evenly spaced
    shares: np.ndarray  # (mini, mass): of those progenitors, that end with that mass
    follows_relation: bool  # then `masses` are departures from the initial-final mass relation

    def final_mass(self, mini: np.ndarray, mass: np.ndarray) -> np.ndarray:
        return mass + self.follows_relation * np.interp(mini, _INITIAL_MASS, _FINAL_MASS)


def _single(share: float) -> Channel:
    """Remnants scatter about the relation by 0.04 solar masses."""
    mini = np.append(np.geomspace(0.82, 2, 11), np.geomspace(2, 7.4, 10)[1:])
    unstripped = 1 - _STRIPPED_SHARE * ((mini > 0.9) & (mini < 2.1))
    return Channel(mini, np.array([-0.05, 0, 0.05]), share * np.outer(unstripped, [0.25, 0.5, 0.25]), True)


CHANNELS = {
    Family.HYDROGEN: _single(1 - _HELIUM_SHARE),
    Family.HELIUM: _single(_HELIUM_SHARE),
    Family.STRIPPED: Channel(
        np.array([1.1, 1.5, 1.9]), np.linspace(0.225, 0.475, 6), np.full((3, 6), _STRIPPED_SHARE / 6), False
    ),
}


def on_library(stars: Stars, atmospheres: Atmospheres) -> Stars:
    """White dwarfs as their one library knows them: without metals, and held at its edges."""
    [library] = atmospheres.libraries
    held = {
        name: stars[name].clip(own.min(), own.max()) for name, own in (("logt", library.logt), ("logg", library.logg))
    }
    return stars.replace(feh=np.zeros(len(stars)), **held)


@dataclass(frozen=True, eq=False)
class Remnants:
    """A channel's models, on a lattice along the cooling track, and in progenitor's mass, [Fe/H] and final mass."""

    channel: Channel
    cooling: Cooling
    tracks: Tracks

    def cells(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The centres and widths (model, CELL_AXES) of the cells that have had time to form, and their weights.

        A weight is the cell's duration in Gyr, times the share of such progenitors that pass through it.
        """
        logt = np.arange(self.cooling.logt[0] + _LOGT_STEP / 2, self.cooling.logt[-1] - _LOGT_STEP / 2, _LOGT_STEP)
        axes = logt, self.channel.mini, _FEH, self.channel.masses
        centres, widths = np.array([*product(*axes)]), np.array([*product(*map(np.gradient, axes))])
        (_, later), (_, earlier) = (self.at(centres + side * widths * np.eye(CELL_AXES)[0]) for side in (-0.5, 0.5))
        weights = (later - earlier) * np.broadcast_to(self.channel.shares[:, None], [*map(len, axes)]).ravel()
        stars = self.at(centres)[0]
        is_real = (weights > 0) & (stars["loga"] <= 9 + np.log10(OLDEST_GYR))
        return centres[is_real], widths[is_real], weights[is_real]

    def at(self, places: np.ndarray) -> tuple[Stars, np.ndarray]:
        """The stars at some places (star, CELL_AXES), and their cooling ages in Gyr."""
        logt, mini, feh, own_mass = places.T
        mass = self.channel.final_mass(mini, own_mass)
        logg, cooling_gyr = self.cooling.at(mass, logt)
        loga = np.log10(10 ** self._log_lifetime(mini, feh) + 1e9 * cooling_gyr)
        logl = np.log10(mass) + 4 * logt - logg + LOGG_CONSTANT
        stars = Stars.of(mini=mini, eep=EEP, feh=feh, loga=loga, logt=logt, logl=logl, logg=logg, phase=Phase.POST_AGB)
        return stars, cooling_gyr

    def _log_lifetime(self, mini: np.ndarray, feh: np.ndarray) -> np.ndarray:
        """In yr: to the end of the tracks, after which under a few Myr remain."""
        tracks = self.tracks
        ends = RegularGridInterpolator(
            (tracks.feh, np.log(tracks.mini)), np.fmax.reduce(tracks.states[..., 0], axis=-1)
        )
        return ends((feh.clip(*tracks.feh[[0, -1]]), np.log(mini)))
