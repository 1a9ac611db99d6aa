"""A population's log posterior and its gradient, at many points at once."""

from collections.abc import Callable

import numpy as np

from catalogdb.fitter.population.likelihood import LEAST_DENSITY, Likelihood, flattened
from catalogdb.fitter.population.model import Mapper, to_float32
from catalogdb.fitter.population.parameters import Parameters, Values

_NUDGE = 1e-5
_ENTRIES_AT_ONCE = 150_000  # of the table: a piece stays in the cache between its two products
_FEWEST_ROWS_AT_ONCE, _PIECES_FOR_A_THREAD = 256, 20


def _with_slopes(
    shares: Callable[[Values], np.ndarray], parameters: Parameters, coordinates: np.ndarray, used: list[int]
) -> tuple[np.ndarray, np.ndarray]:
    """Some shares, and their derivatives in the coordinates that they use, as a new first axis."""
    nudges = np.zeros((len(used) + 1, 1, coordinates.shape[1]))
    nudges[np.arange(1, len(used) + 1), 0, used] = _NUDGE
    found = shares(parameters.values((coordinates + nudges).reshape(len(nudges) * len(coordinates), -1)))
    found = found.reshape(len(nudges), len(coordinates), *found.shape[1:])
    return found[0], (found[1:] - found[0]) / _NUDGE


def _over_stars(likelihood: Likelihood, rows: range, amounts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Σ ln(density), and its derivatives in the flat amounts."""
    total, by_amount = np.zeros(len(amounts)), np.zeros(amounts.shape)
    for start in rows:
        piece, n_alike = (part[start : start + rows.step] for part in (likelihood.rows, likelihood.n_alike))
        density = np.maximum(amounts[:, :-1] @ piece.T + amounts[:, -1:], np.float32(LEAST_DENSITY))
        total += np.log(density) @ n_alike
        inverse = np.where(density > LEAST_DENSITY, n_alike.astype(np.float32) / density, np.float32(0))
        by_amount[:, :-1] += inverse @ piece
        by_amount[:, -1] += inverse.sum(axis=1)
    return total, by_amount


def posterior_and_gradient(
    likelihood: Likelihood, apply: Mapper
) -> Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]:
    model = likelihood.model
    of_form = [index for index, name in enumerate(model.parameters.free) if name.startswith(("loga", "feh"))]
    of_lattice = [index for index in range(len(model.parameters.free)) if index not in of_form]
    n_rows, n_columns = likelihood.rows.shape
    starts = range(0, max(n_rows, 1), max(_ENTRIES_AT_ONCE // n_columns, _FEWEST_ROWS_AT_ONCE))
    pieces = [starts[first : first + _PIECES_FOR_A_THREAD] for first in range(0, len(starts), _PIECES_FOR_A_THREAD)]

    def evaluate(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        roots, coordinates = np.split(points, [likelihood.n_counts], axis=1)
        counts = roots**2
        stellar, stellar_slopes = _with_slopes(model.form.shares, model.parameters, coordinates, of_form)
        screens, screen_slopes = _with_slopes(model.lattice.shares, model.parameters, coordinates, of_lattice)
        unscaled, backward = likelihood.columns.amounts(stellar, screens)
        amounts = unscaled / (seen := likelihood.stars_in(unscaled))

        flat = flattened(counts, amounts)
        scaled = to_float32(flat)
        parts = list((apply if len(pieces) > 1 else map)(lambda rows: _over_stars(likelihood, rows, scaled), pieces))
        if likelihood.bulk:
            parts.append(likelihood.bulk.at(flat))
        total, by_flat = (np.sum(each, axis=0) for each in zip(*parts, strict=True))

        by_amount, by_contaminants = by_flat[:, :-1].reshape(amounts.shape), by_flat[:, -1]
        by_count = np.sum(by_amount * amounts, axis=2)
        by_unscaled = (by_amount - by_count[..., None] * likelihood.columns.seen) * (counts[:, :-1, None] / seen)
        by_stellar, by_screen = backward(by_unscaled)
        by_coordinate = -coordinates
        by_coordinate[:, of_form] += np.einsum("ptac,tac->tp", stellar_slopes, by_stellar)
        by_coordinate[:, of_lattice] += np.einsum("pts,ts->tp", screen_slopes, by_screen)
        log_prior, by_prior = likelihood.continuity.at(counts)
        by_root = 2 * roots * (np.column_stack([by_count, by_contaminants]) + by_prior - 1)
        log_prior -= np.sum(coordinates**2, axis=1) / 2
        return total - counts.sum(axis=1) + log_prior, np.hstack([by_root, by_coordinate])

    return evaluate
