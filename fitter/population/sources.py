"""A grid as a population fit reads it: stars whose fluxes are known at any A_V, each standing for a cell."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from catalogdb.fitter.physics.stars import COLOUR_K

_LONGEST_STEP = 1.5  # in ln flux; a longer one is a jump, or is in a band that has no light
_HARMLESS_FEH_DEX = 0.05  # less than any galaxy's spread


class Blur(NamedTuple):
    """A cell's variances, in squared steps of the grid.

    A uniform cell has 1/12, but then the density ripples by 39% from model to model. A sixth leaves 7%, a quarter 1%.
    """

    along: float  # an isochrone
    across: tuple[float, float, float]  # in age, metallicity and mass ratio


CLUSTER_BLUR = Blur(1 / 4, (1 / 12, 1 / 12, 1 / 12))


def history_blur(feh: np.ndarray) -> Blur:
    """A history's many isochrones smooth the ripples along them, so its turn-off can be sharper.

    Ripples between metallicities would pass for features of age. So those are blurred as far as the spread in [M/H],
    which is free, can make up for it.
    """
    step = np.diff(np.unique(feh)).max(initial=_HARMLESS_FEH_DEX)
    return Blur(1 / 6, (1 / 12, np.clip((_HARMLESS_FEH_DEX / step) ** 2, 1 / 12, 1 / 4), 1 / 12))


@dataclass(frozen=True, eq=False)
class Mixtures:
    """A grid's kinds of dust."""

    curve: np.ndarray  # (mixture,) its group of curves
    share: np.ndarray  # of its group, by the grid's prior
    foreground: int  # the one most like the Milky Way's

    def of(self, curve: int | None) -> tuple[np.ndarray, np.ndarray]:
        """A group's mixtures and their shares, or with None the foreground's."""
        if curve is None:
            return np.array([self.foreground]), np.ones(1)
        return np.flatnonzero(self.curve == curve), self.share[self.curve == curve]


@dataclass(frozen=True, eq=False)
class Sources:
    labels: Mapping[str, np.ndarray]  # (star,) for loga, feh, q, mini, logl and logt
    av: np.ndarray
    log_flux: np.ndarray  # (mixture, A_V, star, band) at 10 pc; NaN where the grid has no such model
    mixtures: Mixtures
    per_solar_mass: Callable[[float], np.ndarray]  # (star,), for a slope of the IMF
    with_binaries: Callable[[float], np.ndarray]  # (star,) the factor in that, for another binary fraction
    blur: Blur = CLUSTER_BLUR

    def reddened(self, av: float, mixtures: np.ndarray, stars: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """ln flux and its slope in A_V, (mixture, star, band). It is linear between the grid's values, and beyond."""
        if len(self.av) == 1:
            return (log_flux := self.log_flux[mixtures, 0][:, stars]), np.zeros_like(log_flux)
        upper = int(np.clip(np.searchsorted(self.av, av), 1, len(self.av) - 1))
        below, above = (self.log_flux[mixtures, node][:, stars] for node in (upper - 1, upper))
        slope = (above - below) / np.float32(self.av[upper] - self.av[upper - 1])
        return above + slope * np.float32(av - self.av[upper]), slope

    @cached_property
    def spread(self) -> np.ndarray:
        """(star, pair of bands): the covariance of ln flux over each star's cell, as a lower triangle and diagonal.

        Real stars lie between a grid's isochrones, and between its masses, often by many times their errors.
        """
        labels, log_flux = self.labels, self.log_flux[self.mixtures.foreground, 0]
        # Each star's place in a colour-magnitude diagram, and the indices of its isochrone and mass ratio
        place = np.stack([COLOUR_K / 10 ** labels["logt"], 2.5 * labels["logl"] / 1.5], axis=1)
        sequence = np.stack([np.unique(labels[name], return_inverse=True)[1] for name in ("loga", "feh", "q")], axis=1)
        following = _next_in_sequence(sequence, labels["mini"], place)
        tangent, along = place[following] - place, log_flux[following] - log_flux
        rows, columns = np.tril_indices(log_flux.shape[1])

        def covariance(step: np.ndarray) -> np.ndarray:
            step = np.nan_to_num(step).clip(-_LONGEST_STEP, _LONGEST_STEP)
            return step[:, rows] * step[:, columns]

        spread = self.blur.along * covariance(along)
        for axis, nearest in _nearest_on_adjacent_sequences(sequence, place).items():
            # Only the part of the step that is across the isochrone, since the rest is counted above
            slide = np.sum((place[nearest] - place) * tangent, axis=1) / np.maximum(np.sum(tangent**2, axis=1), 1e-12)
            across = log_flux[nearest] - log_flux - slide.clip(-1, 1)[:, None] * along
            spread += self.blur.across[axis] * covariance(across)
        return spread


def _next_in_sequence(sequence: np.ndarray, mass: np.ndarray, place: np.ndarray) -> np.ndarray:
    """The nearer of each star's two neighbours in mass, or itself if it has none."""
    order = np.lexsort([mass, *sequence.T])
    joined = (np.diff(sequence[order], axis=0) == 0).all(axis=1)
    gaps = np.pad(np.where(joined, np.hypot(*np.diff(place[order], axis=0).T), np.inf), 1, constant_values=np.inf)
    side = np.argmin([np.full(len(order), 1e30), gaps[1:], gaps[:-1]], axis=0)
    following = np.empty_like(order)
    following[order] = order[np.arange(len(order)) + np.array([0, 1, -1])[side]]
    return following


def _nearest_on_adjacent_sequences(sequence: np.ndarray, place: np.ndarray) -> dict[int, np.ndarray]:
    """For each of age, metallicity and mass ratio: the nearest star one step down that axis, or the star itself.

    The first age and metallicity look up instead. Single stars have no width in mass ratio.
    """
    sizes, apart = sequence.max(axis=0) + 2, 1000  # so far apart in one tree that no search leaves its sequence

    def coordinates(sequence: np.ndarray) -> np.ndarray:
        return np.column_stack([apart * np.ravel_multi_index(tuple(sequence.T), sizes), place])

    tree, found = KDTree(coordinates(sequence), balanced_tree=False), {}
    for axis in np.flatnonzero(sizes > 2):
        adjacent = sequence.copy()
        adjacent[:, axis] = np.abs(adjacent[:, axis] - 1) if axis < 2 else np.maximum(adjacent[:, axis] - 1, 0)
        gap, nearest = tree.query(coordinates(adjacent), distance_upper_bound=apart / 2)
        found[int(axis)] = np.where(np.isfinite(gap), nearest, np.arange(len(place)))
    return found
