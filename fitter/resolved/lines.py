"""Functions that are straight between evenly spaced knots, and level beyond them."""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np


class Places(NamedTuple):
    """Where some points lie among the knots."""

    below: np.ndarray
    fraction: np.ndarray  # of the way to the next knot
    n_knots: int

    def read(self, heights: np.ndarray) -> np.ndarray:
        """The function with these heights at the knots, at each point."""
        return heights[self.below] + self.fraction * np.diff(heights)[self.below]

    def gather(self, values: np.ndarray) -> np.ndarray:
        """Each point's value, shared between the knots on its two sides and summed."""
        upper = values * self.fraction
        return np.bincount(self.below, values - upper, self.n_knots) + np.bincount(self.below + 1, upper, self.n_knots)


@dataclass(frozen=True)
class Knots:
    first: float
    step: float
    count: int

    @classmethod
    def over(cls, points: np.ndarray, step: float) -> Self:
        """Knots from the lowest point to the highest, at most `step` apart."""
        low, span = float(points.min()), max(float(np.ptp(points)), step)
        n_steps = int(np.ceil(span / step))
        return cls(low, span / n_steps, n_steps + 1)

    @property
    def points(self) -> np.ndarray:
        return self.first + self.step * np.arange(self.count)

    def find(self, points: np.ndarray) -> Places:
        steps = np.clip((points - self.first) / self.step, 0, self.count - 1)
        below = np.minimum(steps.astype(np.intp), self.count - 2)
        return Places(below, steps - below, self.count)

    def differences(self, order: int = 1) -> np.ndarray:
        """The matrix that takes heights to their differences of this order."""
        return np.diff(np.eye(self.count), order, axis=0)
