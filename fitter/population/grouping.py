"""Groups of rows whose fluxes lie close together."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np


def in_steps(flux: np.ndarray, floor: np.ndarray, fraction: np.ndarray | float) -> np.ndarray:
    """A scale on which one step is `floor` for a faint flux, and `fraction` of a bright one."""
    return np.arcsinh(flux * fraction / floor) / fraction


@dataclass(frozen=True, eq=False)
class Groups:
    first: np.ndarray  # (group,) a row of each
    group: np.ndarray  # (row,)
    weight: np.ndarray  # (row,)
    total: np.ndarray  # (group,)

    @classmethod
    def of(cls, columns: Iterable[np.ndarray], weight: np.ndarray) -> "Groups":
        """The rows that agree in the whole part of every column, by a 64-bit hash."""
        key = np.zeros(len(weight), np.uint64)
        for column in columns:
            key = (key + np.floor(column).astype(np.int64).view(np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
        _, first, group = np.unique(key, return_index=True, return_inverse=True)
        return cls(first, group, weight, np.bincount(group, weight))

    def means(self, columns: Iterable[np.ndarray]) -> np.ndarray:
        """(group, column)."""
        sums = np.transpose([np.bincount(self.group, self.weight * column) for column in columns])
        return sums / self.total[:, None]
