"""What a population fit returns."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from catalogdb.errors import CatalogError


class TooFewStars(CatalogError):
    """The window holds too few of the selection's stars for a fit."""


@dataclass(frozen=True)
class PopulationFit:
    n_stars: int  # within the window
    status: str  # "ok", "at_limit", "unconverged" or "poor_fit"
    at_limit: tuple[str, ...]  # the parameters that press against an end of their range
    ess: float  # the smallest effective number of draws among the main quantities
    log_likelihood: float  # the best draw's, relative to a field of contaminants alone
    draws: dict[str, np.ndarray]  # (draw,) for each quantity. One that the model lacks is NaN
    loga_edges: np.ndarray  # (bin + 1,), and empty for a single population
    history: dict[str, np.ndarray]  # (draw, bin) for each column of `history_samples`; NaN where out of reach

    @property
    def n_bins_reached(self) -> int:
        """The older ones put too few stars in the window to be measured, and count in no total."""
        return int(np.isfinite(self.history["sfr"][0]).sum())


def window_in_words(brightest_mag: Mapping[str, float], faintest_mag: Mapping[str, float]) -> str:
    bright = {band: f"{mag:.2f} < " for band, mag in brightest_mag.items()}
    faint = {band: f" < {mag:.2f}" for band, mag in faintest_mag.items()}
    return ", ".join(bright.get(band, "") + band + faint.get(band, "") for band in bright | faint)
