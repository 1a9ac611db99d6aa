"""The parameters of a population's shape, each uniform over a range, and the unbounded coordinates that are sampled."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtr, ndtri

Values = dict[str, np.ndarray]  # each (trial,)
Ranges = Mapping[str, tuple[float, float]]  # a range of no width fixes its parameter

_LOGARITHMIC = ("av_layer",)


@dataclass(frozen=True)
class Parameters:
    """In its coordinate, each free parameter's prior is a standard normal."""

    ranges: Ranges

    @cached_property
    def free(self) -> list[str]:
        return [name for name, (low, high) in self.ranges.items() if low < high]

    def values(self, coordinates: np.ndarray) -> Values:
        """From (trial, free parameter)."""
        values = {name: np.full(len(coordinates), low, float) for name, (low, _) in self.ranges.items()}
        for name, level in zip(self.free, ndtr(coordinates).T, strict=True):
            low, high = self.ranges[name]
            values[name] = low * (high / low) ** level if name in _LOGARITHMIC else low + (high - low) * level
        return values

    def levels(self, values: Values) -> np.ndarray:
        """(trial, free parameter): how far along its range each value lies, from 0 to 1."""
        levels = np.empty((len(values["modulus"]), len(self.free)))
        for column, name in enumerate(self.free):
            scale = np.log if name in _LOGARITHMIC else np.asarray
            levels[:, column] = np.interp(scale(values[name]), scale(self.ranges[name]), [0, 1])
        return levels

    def coordinates(self, values: Values) -> np.ndarray:
        """Values at or beyond an end come back a little inside it, where a climb can still move them."""
        return ndtri(self.levels(values).clip(0.01, 0.99))
