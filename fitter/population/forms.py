"""The forms that a population's ages and metallicities can take.

A form sorts a grid's stars into classes, and the classes into blocks. The mass of each block is free. The parameters
say how it is shared among the block's classes.
"""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from catalogdb.fitter.constants import OLDEST_GYR
from catalogdb.fitter.population.parameters import Ranges, Values
from catalogdb.fitter.population.shares import normal_shares, point_shares
from catalogdb.fitter.resolved.priors import cells

_YOUNG_BIN_DEX, _OLD_BIN_DEX, _OLD_LOGA = 0.25, 0.1, 9.0


class Members(NamedTuple):
    """A star may belong to several classes, or to none."""

    star: np.ndarray
    stellar_class: np.ndarray
    share: np.ndarray  # of the class's mass, that formed at the star's age


class Form(Protocol):
    def __hash__(self) -> int:
        """What is computed for a form is kept."""

    @property
    def shape(self) -> tuple[int, int]:
        """The blocks, and the classes in each."""

    def members(self, loga: np.ndarray, feh: np.ndarray) -> Members: ...

    def shares(self, values: Values) -> np.ndarray:
        """(trial, block, class)."""

    def within(self, ranges: Ranges) -> "Form":
        """The same form, without the classes that parameters in these ranges cannot reach."""


def age_cells(loga: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The ages that each value stands for. The oldest cell ends at the age of the universe, unless it lies beyond."""
    low, high = cells(loga)
    return low, np.minimum(high, np.maximum(loga, np.log10(OLDEST_GYR * 1e9)))


def default_age_edges(loga: np.ndarray) -> np.ndarray:
    """Bins of whole cells of the grid."""
    low, high = age_cells(np.unique(loga))
    edges = np.append(low, high[-1])
    stretched = np.where(edges > _OLD_LOGA, 1 / _OLD_BIN_DEX, 1 / _YOUNG_BIN_DEX) * (edges - _OLD_LOGA)
    wanted = np.linspace(stretched[0], stretched[-1], max(round(np.ptp(stretched)), 1) + 1)
    return edges[np.unique(np.abs(stretched - wanted[:, None]).argmin(axis=1))]


@dataclass(frozen=True)
class History:
    """A block is an age bin with a constant rate of star formation, and a class is one of its metallicities."""

    loga_edges: tuple[float, ...]
    feh: tuple[float, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.loga_edges) - 1, len(self.feh)

    @property
    def edges_yr(self) -> np.ndarray:
        return 10 ** np.array(self.loga_edges)

    def members(self, loga: np.ndarray, feh: np.ndarray) -> Members:
        ages, age = np.unique(loga, return_inverse=True)
        low, high = (np.clip(10 ** end[:, None], self.edges_yr[:-1], self.edges_yr[1:]) for end in age_cells(ages))
        share = (high - low) / np.diff(self.edges_yr)
        star, block = np.nonzero((share > 1e-6)[age])
        return Members(star, block * len(self.feh) + np.searchsorted(self.feh, feh[star]), share[age[star], block])

    def mean_feh(self, values: Values) -> np.ndarray:
        """(trial, bin). It rises as a power of the time since the oldest bin began."""
        young, old = self.feh_ends(values)
        elapsed = 1 - (self.edges_yr[1:] + self.edges_yr[:-1]) / 2 / self.edges_yr[-1]
        return old[:, None] + (young - old)[:, None] * elapsed ** values["feh_shape"][:, None]

    @staticmethod
    def feh_ends(values: Values) -> tuple[np.ndarray, np.ndarray]:
        """Today's mean and the first. Sorting two uniform values makes every rising pair equally likely."""
        return np.maximum(values["feh"], values["other_feh"]), np.minimum(values["feh"], values["other_feh"])

    def shares(self, values: Values) -> np.ndarray:
        return normal_shares(np.array(self.feh), self.mean_feh(values), values["feh_sigma"][:, None])

    def within(self, ranges: Ranges) -> "History":
        return self


@dataclass(frozen=True)
class Single:
    """One block, whose classes are the grid's isochrones."""

    loga: tuple[float, ...]
    feh: tuple[float, ...]

    @property
    def shape(self) -> tuple[int, int]:
        return 1, len(self.loga) * len(self.feh)

    def members(self, loga: np.ndarray, feh: np.ndarray) -> Members:
        star = np.flatnonzero(np.isin(loga, self.loga) & np.isin(feh, self.feh))
        isochrone = np.searchsorted(self.loga, loga[star]) * len(self.feh) + np.searchsorted(self.feh, feh[star])
        return Members(star, isochrone, np.ones(len(star)))

    def shares(self, values: Values) -> np.ndarray:
        by_age, by_feh = (point_shares(np.array(getattr(self, name)), values[name]) for name in ("loga", "feh"))
        return (by_age[:, :, None] * by_feh[:, None]).reshape(-1, *self.shape)

    def within(self, ranges: Ranges) -> "Single":
        def reached(name: str) -> tuple[float, ...]:
            nodes = getattr(self, name)
            first, last = np.flatnonzero(point_shares(np.array(nodes), np.array(ranges[name])).any(axis=0))[[0, -1]]
            return nodes[first : last + 1]

        return Single(reached("loga"), reached("feh"))
