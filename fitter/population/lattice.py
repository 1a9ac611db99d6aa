"""The nodes at which a population's models are placed: in distance, in dust, and in the slope of the IMF.

They are not the grid's. Those of distance, foreground dust and slope cover just the ranges that a fit still considers,
so they close in as it does. They are multiples of a step, so that a node can serve one fit after another.
"""

import math
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.population.parameters import Ranges, Values
from catalogdb.fitter.population.shares import log_normal_shares, point_shares

# The A_V of stars behind the layer, foreground included. They are the same for every grid, so that no result depends
# on where a grid ends.
LAYER_AV = np.array([0, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1, 1.25, 1.5, 1.8, 2.1, 2.5, 3, 3.5, 4, 4.6, 5.3, 6, 7, 8, 10])
# A step blurs the model by half of itself. These keep that near the best photometry's errors.
FINEST_STEPS = {"modulus": 0.05, "av_foreground": 0.04, "imf_slope": 0.15}
_MOST_STEPS = 6  # across a range. A posterior that needs more is too broad to feel the blur


class Node(NamedTuple):
    av: float
    av_width: float  # of the cell that it stands for in the layer, and 0 for a star in front of the layer
    modulus: float
    imf_slope: float


@dataclass(frozen=True)
class Ticks:
    """One axis of the lattice, whose shares are exact between `low` and `high`."""

    low: float
    high: float
    step: float

    @classmethod
    def covering(cls, low: float, high: float, finest_step: float) -> "Ticks":
        if low == high:
            return cls(low, high, 0)
        step = finest_step * 2 ** max(math.ceil(math.log2((high - low) / (_MOST_STEPS - 1) / finest_step)), 0)
        return cls((math.floor(low / step + 0.5) - 0.5) * step, (math.ceil(high / step - 0.5) + 0.5) * step, step)

    @property
    def nodes(self) -> np.ndarray:
        if not self.step:
            return np.array([self.low])
        return np.arange(round(self.low / self.step - 0.5), round(self.high / self.step + 0.5) + 1) * self.step


@dataclass(frozen=True)
class Lattice:
    ticks: dict[str, Ticks]
    has_layer: bool

    @classmethod
    def covering(cls, ranges: Ranges) -> "Lattice":
        ticks = {name: Ticks.covering(*ranges[name], step) for name, step in FINEST_STEPS.items()}
        return cls(ticks, "layer_share" in ranges)

    @property
    def coarseness(self) -> float:
        """How much larger the patches can be than the finest, without adding much to the lattice's own blur."""
        return (
            min(max(1, *(self.ticks[name].step / FINEST_STEPS[name] for name in ("modulus", "av_foreground"))), 4)
            ** 0.8
        )

    @property
    def nodes(self) -> list[Node]:
        dust = [(av, 0.0) for av in self.ticks["av_foreground"].nodes.tolist()]
        dust += list(zip(LAYER_AV.tolist(), np.gradient(LAYER_AV).tolist(), strict=True)) if self.has_layer else []
        others = (self.ticks[name].nodes.tolist() for name in ("modulus", "imf_slope"))
        return [Node(av, width, modulus, slope) for (av, width), modulus, slope in product(dust, *others)]

    def shares(self, values: Values) -> np.ndarray:
        """(trial, node)."""
        dust, modulus, slope = (
            point_shares(self.ticks[name].nodes, values[name]) for name in ("av_foreground", "modulus", "imf_slope")
        )
        if self.has_layer:
            behind = values["layer_share"][:, None]
            dust = np.hstack([(1 - behind) * dust, behind * layer_shares(LAYER_AV, values)])
        return np.einsum("td,tm,ts->tdms", dust, modulus, slope).reshape(len(dust), -1)


def layer_shares(av: np.ndarray, values: Values) -> np.ndarray:
    return log_normal_shares(av, values["av_foreground"], values["av_layer"], values["av_sigma"])


def mean_av(values: Values) -> np.ndarray:
    """Over all stars, those too dusty to be seen included."""
    if "layer_share" not in values:
        return values["av_foreground"]
    return values["av_foreground"] + values["layer_share"] * values["av_layer"] * np.exp(values["av_sigma"] ** 2 / 2)
