"""The likelihood of a population, as a table with a row for each star.

With n_a stars expected from block a, and n_b contaminants,

    ln L = Σ_i ln(Σ_a n_a F_ia + n_b) − Σ_a n_a − n_b

F_ia is the density of the block's stars at star i, over the contaminants'. It is a sum over nodes and classes, whose
shares of the block follow from the parameters. There can be 10⁵ of those, but those that a posterior allows are
sums of a few patterns. So a large table has a column for each. A trial costs one product with the table.
Near the peak, most rows of a long table can give way to a quadratic (`bulk.py`).
"""

from dataclasses import dataclass, replace
from functools import reduce

import numpy as np

from catalogdb.fitter.lanes import WIDTH
from catalogdb.fitter.population.bulk import Bulk
from catalogdb.fitter.population.columns import Columns
from catalogdb.fitter.population.continuity import Continuity
from catalogdb.fitter.population.model import Mapper, Model, Stars, to_float32

LEAST_DENSITY = 1e-3  # patterns can make a star's density negative, if nothing explains it
_SUMS_AT_ONCE, _ROWS_AT_ONCE = 8_000_000, 4096
_LONG_ROWS_PER_COLUMN, _LONG_ENTRIES = 4, 2_000_000
_STEADY = 0.2  # the most that a star's density may change among the likely points, for it to join the bulk


def flattened(counts: np.ndarray, amounts: np.ndarray) -> np.ndarray:
    """(trial, amount), as `Bulk` has them, from the amounts for one star of each block."""
    return np.column_stack([(counts[:, :-1, None] * amounts).reshape(len(counts), -1), counts[:, -1]])


@dataclass(frozen=True, eq=False)
class Likelihood:
    """A point is the square roots of the expected counts, the contaminants' last, then the parameters' coordinates."""

    model: Model
    columns: Columns
    table: np.ndarray  # (row, block, column)
    n_alike: np.ndarray  # (row,) the stars that each stands for
    continuity: Continuity  # a prior on the counts, which is no part of `log_likelihood`
    bulk: Bulk | None = None  # the stars that have no row

    @classmethod
    def of(cls, model: Model, stars: Stars, columns: Columns, apply: Mapper) -> "Likelihood":
        stars, n_alike = stars.merged(model.survey.sky_sigma)

        order = model.survey.alike_together(stars.flux)
        at_once = 2 ** int(np.log2(max(min(_SUMS_AT_ONCE / model.seen.size, len(order) / 4), WIDTH)))  # whole boxes
        table = np.empty((len(order), *columns.seen.shape), np.float32)

        def tabulate(start: int) -> None:
            table[start : start + at_once] = columns.rows(stars.take(order[start : start + at_once]))

        list(apply(tabulate, range(0, len(order), at_once)))
        return cls(model, columns, table, n_alike[order], Continuity(np.zeros(len(model.seen))))

    @property
    def n_counts(self) -> int:
        return self.table.shape[1] + 1

    @property
    def rows(self) -> np.ndarray:
        """(row, block and column)."""
        return self.table.reshape(-1, self.columns.seen.size)

    @property
    def is_long(self) -> bool:
        """Whether a bulk would save more than it costs."""
        return self.table.size > _LONG_ENTRIES and len(self.table) > _LONG_ROWS_PER_COLUMN * self.rows.shape[1]

    def near(self, centre: np.ndarray, likely: np.ndarray, apply: Mapper) -> "Likelihood":
        """A quicker one, which holds among the likely points around a centre."""
        density = self._density(amounts := self.flat_amounts(np.vstack([centre, likely])))
        is_steady = np.abs(density - density[:, :1]).max(axis=1) < _STEADY * (density[:, 0] - LEAST_DENSITY)
        steady = np.flatnonzero(is_steady)

        def expand(rows: np.ndarray) -> Bulk:
            return Bulk.of(np.insert(self.rows[rows], len(self.rows.T), 1, axis=1), self.n_alike[rows], amounts[0])

        bulk = reduce(Bulk.joined, apply(expand, np.split(steady, range(_ROWS_AT_ONCE, len(steady), _ROWS_AT_ONCE))))
        return replace(self, table=self.table[~is_steady], n_alike=self.n_alike[~is_steady], bulk=bulk)

    def amounts(self, coordinates: np.ndarray) -> np.ndarray:
        """(trial, block, column), for one star from each block."""
        values = self.model.parameters.values(coordinates)
        amounts, _ = self.columns.amounts(self.model.form.shares(values), self.model.lattice.shares(values))
        return amounts / self.stars_in(amounts)

    def stars_in(self, amounts: np.ndarray) -> np.ndarray:
        """(trial, block, 1), and infinite for a block that cannot be seen."""
        seen = np.einsum("tac,ac->ta", amounts, self.columns.seen)[..., None]
        return np.where(seen > 1e-12, seen, np.inf)

    def times(self, amounts: np.ndarray) -> np.ndarray:
        """(star, trial): the table times (trial, block, column)."""
        return self.rows @ to_float32(amounts.reshape(len(amounts), -1)).T

    def flat_amounts(self, points: np.ndarray) -> np.ndarray:
        return flattened(points[:, : self.n_counts] ** 2, self.amounts(points[:, self.n_counts :]))

    def _density(self, flat_amounts: np.ndarray) -> np.ndarray:
        return self.times(flat_amounts[:, :-1]) + flat_amounts[:, -1]

    def log_likelihood(self, points: np.ndarray) -> np.ndarray:
        amounts = self.flat_amounts(points)
        total = self.n_alike @ np.log(np.maximum(self._density(amounts), LEAST_DENSITY))
        return total + (self.bulk.at(amounts)[0] if self.bulk else 0) - np.sum(points[:, : self.n_counts] ** 2, axis=1)
