"""A smooth function, tabulated on an even lattice so that millions of models and their slopes cost little."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy.sparse import csr_array


@dataclass(frozen=True, eq=False)
class Lattice:
    axes: tuple[np.ndarray, ...]
    values: np.ndarray  # (node, value), with the last axis fastest

    @classmethod
    def of(cls, function: Callable[..., np.ndarray], *axes: np.ndarray) -> "Lattice":
        return cls(axes, function(*(own.ravel() for own in np.meshgrid(*axes, indexing="ij"))).astype(np.float32))

    def values_at(self, points: np.ndarray) -> np.ndarray:
        return self.at(points, np.zeros((*points.shape, 0)))[0]

    def at(self, points: np.ndarray, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The values (point, value) at points (point, axis), linear between the nodes and constant beyond them.

        Also how they change (point, value, direction) as the points do by `slopes` (point, axis, direction).
        """
        sizes = np.array([len(axis) for axis in self.axes])
        first, steps = np.array([(axis[0], axis[1] - axis[0]) for axis in self.axes]).T
        place = (points - first) / steps
        held = place.clip(0, sizes - 1)
        left = np.minimum(held.astype(int), sizes - 2)
        corners = np.array([*product((0, 1), repeat=len(sizes))])
        nodes = np.ravel_multi_index(left.T, sizes)[:, None] + np.ravel_multi_index(corners.T, sizes)
        onward = (held - left).astype(np.float32)
        shares = [np.column_stack([1 - own, own])[:, side] for own, side in zip(onward.T, corners.T, strict=True)]

        def mixed(weights: np.ndarray) -> np.ndarray:
            pointers = np.arange(len(points) + 1) * len(corners)
            return csr_array((weights.ravel(), nodes.ravel(), pointers), (len(points), len(self.values))) @ self.values

        values = mixed(np.prod(shares, axis=0))
        if not slopes.shape[-1]:
            return values, np.zeros((*values.shape, 0), np.float32)
        signs = (2 * corners.T - 1).astype(np.float32)
        gradient = [
            mixed(sign * np.prod(shares[:axis] + shares[axis + 1 :], axis=0)) for axis, sign in enumerate(signs)
        ]
        moves = (slopes * ((abs(held - place) < 1e-3) / steps)[..., None]).astype(np.float32)
        return values, np.stack(gradient, axis=-1) @ moves
