"""Stellar evolution, from tracks or from isochrones."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from catalogdb.fitter.physics.interpolation import Ragged, at_value
from catalogdb.fitter.physics.isochrone_table import IsochroneTable, ParsecIsochrones, continued
from catalogdb.fitter.physics.stars import SOLAR_Z, Stars, feh_of_z, phase_at

STATE = ("loga", "logt", "logl", "logg")
SAME = 0.011  # dex within which an age or a metallicity is an isochrone's own


@dataclass(frozen=True, eq=False)
class Curves:
    """Tracks laid end to end. `curve` numbers each point's track."""

    points: Stars
    curve: np.ndarray

    @cached_property
    def _by_age(self) -> Ragged:
        return Ragged(self.curve, self.points["loga"])

    def between_ages(self, youngest_loga: float, oldest_loga: float) -> "Curves":
        """The same tracks, with every point outside these ages moved onto the limit."""
        loga = self.points["loga"]
        outside = np.flatnonzero((loga < youngest_loga) | (loga > oldest_loga))
        table = self.points.table.copy()
        table[outside] = self.at_age(self.curve[outside], loga[outside].clip(youngest_loga, oldest_loga)).table
        return Curves(Stars(table), self.curve)

    def at_age(self, curve: np.ndarray, loga: np.ndarray) -> Stars:
        return self.points.at(self._by_age.position(curve, loga))


@dataclass(frozen=True, eq=False)
class Tracks:
    """`states` is (feh, mini, eep, STATE), NaN where a track has ended.

    Stars at the same equivalent evolutionary point (EEP) are in the same stage of life, so that is where tracks of
    different mass and metallicity are interpolated (Dotter 2016).
    """

    feh: np.ndarray
    mini: np.ndarray
    eep: np.ndarray
    states: np.ndarray
    pulsing_agb: IsochroneTable | None = None  # continues the isochrones that reach the last EEP
    oldest_loga: float = np.inf

    def feh_of_z(self, z: float) -> float:
        return float(feh_of_z(z))

    def z_of_feh(self, feh: float) -> float:
        return SOLAR_Z * 10**feh

    def at_feh(self, feh: float) -> "Sheet":
        return Sheet(feh, self.mini, self.eep, at_value(self.states, self.feh, feh))

    def isochrone(self, loga: float, feh: float) -> Stars | None:
        """Every living star of one age and metallicity, by mass. None if the tracks do not reach there."""
        return self.isochrones([loga], feh)[0]

    def isochrones(self, ages: Sequence[float], feh: float) -> list[Stars | None]:
        if not self.feh[0] - SAME <= feh <= self.feh[-1] + SAME:
            return [None] * len(ages)
        sheet = self.at_feh(feh)
        return [self._isochrone(sheet, loga) if loga <= self.oldest_loga else None for loga in ages]

    def _isochrone(self, sheet: "Sheet", loga: float) -> Stars | None:
        points = sheet.isochrone(loga)
        if points is None or self.pulsing_agb is None or points["eep"][-1] < self.eep[-1]:
            return points
        return continued(points, loga, sheet.feh, self.pulsing_agb)


@dataclass(frozen=True, eq=False)
class Sheet:
    """The tracks of one metallicity. `states` is (mini, eep, STATE)."""

    feh: float
    mini: np.ndarray
    eep: np.ndarray
    states: np.ndarray

    def _stars(self, mini: np.ndarray, eep: np.ndarray, states: np.ndarray) -> Stars:
        return Stars.of(
            mini=mini, eep=eep, feh=self.feh, phase=phase_at(eep), **dict(zip(STATE, states.T, strict=True))
        )

    def between_eeps(self, first: float, last: float) -> "Sheet":
        inner = (self.eep > first) & (self.eep < last)
        eep = np.union1d(self.eep[inner], np.clip([first, last], self.eep[0], self.eep[-1]))
        states = at_value(self.states.swapaxes(0, 1), self.eep, eep).swapaxes(0, 1)
        return Sheet(self.feh, self.mini, eep, np.ascontiguousarray(states))

    def curves(self, mini: np.ndarray) -> tuple[np.ndarray, Curves]:
        """Which of these masses have a track, and those tracks."""
        states = at_value(self.states, np.log(self.mini), np.log(mini))
        alive = np.isfinite(states[..., 0])
        alive[(mini < self.mini[0] * (1 - 1e-9)) | (mini > self.mini[-1] * (1 + 1e-9))] = False
        found = alive.any(axis=1)
        row, column = np.nonzero(alive)
        return found, Curves(self._stars(mini[row], self.eep[column], states[row, column]), (np.cumsum(found) - 1)[row])

    @cached_property
    def _table(self) -> np.ndarray:
        return np.dstack([*np.meshgrid(np.log(self.mini), self.eep, indexing="ij"), self.states])

    def isochrone(self, loga: float) -> Stars | None:
        """The contour of one age: where it crosses each track, and where it crosses each EEP between two tracks."""
        table, gap = self._table, self.states[..., 0] - loga
        points = np.concatenate([_crossings(table, gap), _crossings(table.swapaxes(0, 1), gap.T)])
        points = points[np.unique(points[:, 0], return_index=True)[1]]
        return self._stars(np.exp(points[:, 0]), points[:, 1], points[:, 2:]) if len(points) > 1 else None


def _crossings(table: np.ndarray, gap: np.ndarray) -> np.ndarray:
    """The points between neighbours on the first axis at which `gap` is zero."""
    row, column = np.nonzero((gap[:-1] * gap[1:] <= 0) & (gap[:-1] != gap[1:]))
    share = gap[row, column] / (gap[row, column] - gap[row + 1, column])
    return table[row, column] + (table[row + 1, column] - table[row, column]) * share[:, None]


@dataclass(frozen=True, eq=False)
class Isochrones:
    """Isochrones as a file gives them, each by mass. They serve their own ages and metallicities only."""

    members: tuple[Stars, ...]
    z_and_feh: tuple[tuple[float, float], ...] = ()  # PARSEC's [M/H] follows Z / X, and so is not that of Z alone

    def feh_of_z(self, z: float) -> float:
        """The metallicity that the files give to this Z."""
        gap, feh = min(((abs(np.log10(own / z)), feh) for own, feh in self.z_and_feh if own > 0), default=(np.inf, 0))
        return feh if gap <= SAME else float(feh_of_z(z))

    def z_of_feh(self, feh: float) -> float:
        gap, z = min(((abs(own - feh), z) for z, own in self.z_and_feh), default=(np.inf, 0))
        return z if gap <= SAME else SOLAR_Z * 10**feh

    @property
    def feh(self) -> np.ndarray:
        return np.unique([member["feh"][0] for member in self.members])

    def at_feh(self, feh: float) -> list[Stars]:
        """The isochrones of one metallicity, from young to old."""
        found = [member for member in self.members if abs(member["feh"][0] - feh) <= SAME]
        return sorted(found, key=lambda member: member["loga"][0])

    def isochrone(self, loga: float, feh: float) -> Stars | None:
        nearest = min(self.at_feh(feh), key=lambda member: abs(member["loga"][0] - loga), default=None)
        return nearest if nearest is not None and abs(nearest["loga"][0] - loga) <= SAME else None

    def isochrones(self, ages: Sequence[float], feh: float) -> list[Stars | None]:
        return [self.isochrone(loga, feh) for loga in ages]


Evolution = Tracks | Isochrones | ParsecIsochrones
