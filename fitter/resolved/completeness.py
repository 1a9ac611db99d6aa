"""The chance that a star enters the catalog, learned from artificial stars in all bands together.

Its log odds are a sum of free functions: of each band's magnitude, of the signal in all bands combined, and of the
band that decides whether the star has enough of them. The last two tie the bands together. The prior charges for
every rise and fall, so a function stays level unless the tests show otherwise, and can still follow a sharp limit.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from catalogdb.fitter.resolved.lines import Knots

_KNOT_STEP_MAG = 0.25
_COST_OF_CHANGE = 1.0  # in ln(prior), for each unit by which the log odds rise or fall
_SMALL_CHANGE = 0.02  # below this, that cost is rounded off
_TYPICAL_BEND = 0.35  # of the log odds at one knot
_FADE_MAG = 1.0
_MOST_STEPS, _SETTLED = 60, 0.02


@dataclass(frozen=True)
class Depth:
    """How a catalog's bands compare, and how many of them a star needs."""

    limit: np.ndarray  # (band,) the flux at which a band loses half of its stars
    n_needed: int

    def margins(self, flux: np.ndarray) -> list[np.ndarray]:
        """Magnitudes above the limit: in each band, in the last that is needed, and in all combined."""
        ratio = np.maximum(flux / self.limit, 1e-12)
        each = 2.5 * np.log10(ratio)
        return [*each.T, np.sort(each, axis=1)[:, -self.n_needed], self.combined(flux)]

    def combined(self, flux: np.ndarray) -> np.ndarray:
        """The margin of the bands' signals in quadrature. A flux of NaN adds nothing."""
        ratio = np.nan_to_num(flux / self.limit)
        return 1.25 * np.log10(np.einsum("ij,ij->i", ratio, ratio) + 1e-24)


@dataclass(frozen=True)
class JointCompleteness:
    """Beyond the tests' colours and their bright end it stays level. Below their faint end it fades to zero."""

    depth: Depth
    knots: list[Knots]  # for each of the depth's margins
    log_odds: list[np.ndarray]
    n_fading: int  # how many of the margins, from the last, end it

    @classmethod
    def fit(cls, depth: Depth, injected: np.ndarray, is_listed: np.ndarray, loses_single_bands: bool) -> Self:
        """Where a catalog keeps or loses all of a star's bands together, one faint band need not end it."""
        margins = depth.margins(injected)
        knots = [Knots.over(margin, _KNOT_STEP_MAG) for margin in margins]
        return cls(depth, knots, _most_probable(knots, margins, is_listed), 1 + loses_single_bands)

    def at(self, flux: np.ndarray) -> np.ndarray:
        margins = self.depth.margins(flux)
        terms = zip(self.knots, margins, self.log_odds, strict=True)
        chance = _chance(np.sum([knots.find(margin).read(heights) for knots, margin, heights in terms], axis=0))
        for knots, margin in zip(self.knots[-self.n_fading :], margins[-self.n_fading :], strict=True):
            left = np.clip(1 + (margin - knots.first) / _FADE_MAG, 0, 1)
            chance *= left * left * (3 - 2 * left)
        return chance


def _chance(log_odds: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(log_odds / 2)


def _most_probable(knots: list[Knots], margins: list[np.ndarray], is_listed: np.ndarray) -> list[np.ndarray]:
    """Logistic regression by Newton's method, with the cost of change as a quadratic that touches it at each step."""
    from scipy import linalg, sparse

    blocks, tests = [], np.tile(np.arange(len(is_listed)), 2)
    for below, fraction, n_knots in map(Knots.find, knots, margins):
        entries = np.append(1 - fraction, fraction), (tests, np.append(below, below + 1))
        blocks.append(sparse.csr_array(entries, (len(is_listed), n_knots)))
    design = sparse.hstack(blocks, format="csr")
    transposed = design.T.tocsr()
    changes, bends = (linalg.block_diag(*(each.differences(order) for each in knots)) for order in (1, 2))
    stiffness = bends.T @ bends / _TYPICAL_BEND**2 + 1e-4 * np.eye(design.shape[1])  # the terms share one level

    def cost(heights: np.ndarray) -> float:
        log_odds = design @ heights
        prior = _COST_OF_CHANGE * np.hypot(changes @ heights, _SMALL_CHANGE).sum() + heights @ stiffness @ heights / 2
        return np.logaddexp(0, np.where(is_listed, -log_odds, log_odds)).sum() + prior

    heights, sizes, least = np.zeros(design.shape[1]), np.ones(len(changes)), np.inf
    for _ in range(_MOST_STEPS):
        chance = _chance(design @ heights)
        prior = stiffness + changes.T * (_COST_OF_CHANGE / sizes) @ changes
        curvature = (transposed @ design.multiply((chance * (1 - chance))[:, None]).tocsr()).toarray()
        step = np.linalg.solve(curvature + prior, transposed @ (is_listed - chance) - prior @ heights)
        while (reached := cost(heights + step)) > least + _SETTLED:
            step /= 2
        heights += step
        if least - reached < _SETTLED:
            break
        sizes, least = np.hypot(changes @ heights, _SMALL_CHANGE), reached
    return np.split(heights, np.cumsum([each.count for each in knots])[:-1])
