"""Posteriors of a batch of stars: search the tree, sum the weights onto the grid's two axes, summarize and draw."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import STATISTICS
from catalogdb.fitter.jit import inline, kernel, step
from catalogdb.fitter.lane_math import square
from catalogdb.fitter.lanes import WIDTH, load, splat, total
from catalogdb.fitter.prefetch import prefetch
from catalogdb.fitter.resolved.leaves import TALLY, Found
from catalogdb.fitter.resolved.likelihood import Star
from catalogdb.fitter.resolved.quantities import Axis, summarize
from catalogdb.fitter.resolved.search import Effort, Room, search
from catalogdb.fitter.resolved.tree import LEAF_SIZE, Tree, Weights
from catalogdb.fitter.rng import uniform


class Photometry(NamedTuple):
    flux: np.ndarray  # (star, band) float32
    inverse_error: np.ndarray  # (star, band) float32
    bands: np.ndarray  # (star, band) the observed bands, then the missing ones
    n_observed: np.ndarray

    @classmethod
    def of(cls, flux: np.ndarray, error: np.ndarray | None = None) -> "Photometry":
        """A flux of NaN is a missing band. Errors are given only when the tree has no noise model."""
        inverse_error = np.ones(flux.shape) if error is None else 1 / error
        missing = np.isnan(flux) | np.isnan(inverse_error)
        with np.errstate(over="ignore"):
            flux, inverse_error = (np.ascontiguousarray(values, np.float32) for values in (flux, inverse_error))
        bands = np.ascontiguousarray(np.argsort(missing, axis=1, kind="stable"), np.uint32)
        return cls(flux, inverse_error, bands, np.sum(~missing, axis=1))

    def take(self, rows: np.ndarray) -> "Photometry":
        return Photometry(*(column[rows] for column in self))

    def log_constant(self, log_unit: np.ndarray | float = 0.0) -> np.ndarray:
        """The part of each star's log likelihood that all models share. `log_unit` converts each band's flux."""
        log_inverse_error = np.take_along_axis(
            np.log(self.inverse_error, dtype=np.float64) - log_unit, self.bands, axis=1
        )
        observed = np.arange(self.bands.shape[1]) < self.n_observed[:, None]
        return np.sum(log_inverse_error - 0.5 * np.log(2 * np.pi), axis=1, where=observed)


class Fits(NamedTuple):
    """One row per star. A star for which no model has a finite likelihood has a mass of 0, and nothing else."""

    tally: np.ndarray
    ess: np.ndarray  # the effective number of models
    star_summary: np.ndarray  # (star, quantity, mean and percentiles)
    dust_summary: np.ndarray
    draw_slots: np.ndarray  # (star, draw)


@step
def _marginalize(tree: Tree, found: Found, tally: np.void, by_star: np.ndarray, by_dust: np.ndarray) -> float:
    """Add the weights to both marginals. Returns the sum of the models' squared probabilities."""
    squares = 0.0
    for place in range(tally["n_leaves"]):
        ahead = found.leaf[min(place + 2, tally["n_leaves"] - 1)] * LEAF_SIZE
        prefetch(tree.places[ahead : ahead + LEAF_SIZE])
        scale = 1 / (found.chance[place] * tally["mass"])
        weight, places = found.weight[place], tree.places[found.leaf[place] * LEAF_SIZE :]
        for model in range(LEAF_SIZE):
            probability = weight[model] * scale
            by_star[places[model, 0]] += probability
            by_dust[places[model, 1]] += probability
        in_leaf = splat(0)
        for start in range(0, LEAF_SIZE, WIDTH):
            in_leaf += square(load(weight, start))
        squares += total(in_leaf) * scale / tally["mass"]
    return squares


@inline
def _model_at(weight: np.ndarray, remaining: float) -> int:
    """The model at which so much of a leaf's weight is passed. Whatever the rounding, it has some weight itself."""
    first, before, passed = 0, 0.0, 0.0
    for start in range(0, LEAF_SIZE, WIDTH):
        in_block = total(load(weight, start))
        if (in_block > 0) & (passed <= remaining):
            first, before = start, passed
        passed += in_block
    found = first
    for model in range(first, first + WIDTH):
        found = model if (weight[model] > 0) & (before <= remaining) else found
        before += weight[model]
    return found


@step
def _draw(found: Found, tally: np.void, seed: np.uint64, slots: np.ndarray) -> None:
    """Resample systematically, first the leaves and then their models. Shuffled, so any few draws are fair too."""
    place, below, start = 0, 0.0, uniform(seed, 0)
    for draw in range(len(slots)):
        target = (start + draw) / len(slots) * tally["mass"]
        while below + found.mass[place] <= target and place < tally["n_leaves"] - 1:
            below += found.mass[place]
            place += 1
        model = _model_at(found.weight[place], (target - below) * found.chance[place])
        other = int(uniform(seed, 1 + draw) * (draw + 1))
        slots[draw] = slots[other]
        slots[other] = found.leaf[place] * LEAF_SIZE + model


@kernel
def _fit(
    model: tuple, photometry: Photometry, seeds: np.ndarray, sequence: np.ndarray, room: tuple, fits: Fits
) -> None:
    tree, weights, stars, dust, effort = model
    leaves, by_star, by_dust = room
    for i in sequence:
        star = Star(photometry.flux[i], photometry.inverse_error[i], photometry.bands[i], photometry.n_observed[i])
        tally = fits.tally[i]
        search(star, tree, weights, effort, seeds[i], leaves, tally)
        if tally["mass"] > 0:
            fits.ess[i] = 1 / _marginalize(tree, leaves.found, tally, by_star.probability, by_dust.probability)
            summarize(stars, by_star, fits.star_summary[i])
            summarize(dust, by_dust, fits.dust_summary[i])
            _draw(leaves.found, tally, seeds[i], fits.draw_slots[i])


@dataclass(frozen=True)
class Fitter:
    """Everything that stays the same from star to star. Any number of threads may share one."""

    tree: Tree
    weights: Weights
    stars: Axis
    dust: Axis
    tolerance: float
    percentile_error: float = 0.0  # in probability, that sampling may add. 0 never samples

    def fit(self, photometry: Photometry, seeds: np.ndarray, n_draws: int) -> Fits:
        n_stars = len(seeds)
        stars, dust = (np.zeros((n_stars, axis.values.shape[1], len(STATISTICS))) for axis in (self.stars, self.dust))
        fits = Fits(np.zeros(n_stars, TALLY), np.zeros(n_stars), stars, dust, np.zeros((n_stars, n_draws), np.int32))
        by_brightness = np.argsort(np.nansum(photometry.flux, axis=1))  # alike stars find their leaves in the cache
        room = Room.for_tree(self.tree), self.stars.make_room(), self.dust.make_room()
        model = self.tree, self.weights, self.stars, self.dust, Effort.of(self.tolerance, self.percentile_error)
        _fit(model, photometry, np.array(seeds, np.uint64), by_brightness, room, fits)
        return fits

    def posterior(self, photometry: Photometry, row: int) -> tuple[np.ndarray, np.ndarray, np.void]:
        """One star's whole posterior, never a sample: the slots that matter, their probabilities, and the tally."""
        room, tally = Room.for_tree(self.tree), np.zeros(1, TALLY)[0]
        star, effort = Star(*(column[row] for column in photometry)), Effort.of(self.tolerance, 0)
        search(star, self.tree, self.weights, effort, np.uint64(0), room, tally)
        kept = slice(tally["n_leaves"])
        probability = room.found.weight[kept].ravel().astype(np.float64) / tally["mass"]
        slots = (room.found.leaf[kept, None] * LEAF_SIZE + np.arange(LEAF_SIZE)).ravel()
        return slots[probability > 0], probability[probability > 0], tally
