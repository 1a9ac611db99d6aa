"""A weak prior that neighbouring ages have like rates of star formation.

Jeffreys's prior alone favours empty blocks, so where the stars hardly tell two ages apart it piles their mass into one.
Near equal rates, this factor is Prospector's continuity prior (Leja et al. 2019): Student's t in the ratio's logarithm,
with two degrees of freedom and a scale of 0.3 dex. But it levels off at 1/11, so a burst or a gap costs little.
"""

from dataclasses import dataclass

import numpy as np

_EXPONENT, _SHARPNESS = 1.5, 4.0  # the factor is (1 + sharpness × contrast²)^−exponent


@dataclass(frozen=True, eq=False)
class Continuity:
    rate_per_star: np.ndarray  # (block,) what one star in the window stands for; 0 leaves a block out

    def _contrasts(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(trial, pair): two rates' difference over their sum, and its derivatives in the counts as a last axis.

        The sum has one more star in each block, which smooths the prior where both are empty.
        """
        younger = np.flatnonzero((self.rate_per_star[:-1] > 0) & (self.rate_per_star[1:] > 0))
        first, second = (np.eye(counts.shape[1])[own] * self.rate_per_star[own, None] for own in (younger, younger + 1))
        total = (counts + 1) @ (first + second).T
        contrast = counts @ (first - second).T / total
        return contrast, (first - second - contrast[..., None] * (first + second)) / total[..., None]

    def at(self, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Its logarithm for each trial, and the gradient of that. The contaminants' count comes last."""
        contrast, slopes = self._contrasts(counts)
        base = 1 + _SHARPNESS * contrast**2
        gradient = np.einsum("tp,tpc->tc", -2 * _EXPONENT * _SHARPNESS * contrast / base, slopes)
        return -_EXPONENT * np.log(base).sum(axis=1), gradient

    def curvature(self, counts: np.ndarray) -> np.ndarray:
        """At one trial's counts, without the terms that could make it negative."""
        (contrast,), (slopes,) = self._contrasts(counts[None])
        return slopes.T * (2 * _EXPONENT * _SHARPNESS / (1 + _SHARPNESS * contrast**2)) @ slopes
