"""A posterior in the BEAST's terms: its names and units, and its quantities for each band."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from catalogdb.analysis.resolved.fitted import Posterior
from catalogdb.fitter.resolved.marginals import Bins, thin
from catalogdb.models.population import Searchable, SurveyModel
from catalogdb.models.resolved.beast_grid import DUST_NAMES, PC_PER_KPC, STAR_NAMES

_SOLAR_MBOL = 4.74
_SYMLOG_FLAM = 1e-20
_FAINTEST_FLAM = 1e-100
_BAND_POINTS = 4096  # a band's quantities differ for every model, so a broad posterior is thinned for them
_LOGARITHMIC = ("M_ini", "M_act", "radius")


class Marginal(NamedTuple):
    """Some quantities, (quantity, point), at the points of a posterior and at its best model."""

    values: np.ndarray
    probability: np.ndarray
    best: np.ndarray


def _symlog(flam: np.ndarray) -> np.ndarray:
    return np.sign(flam) * np.log10(1 + np.abs(flam) / _SYMLOG_FLAM)


def _log(flam: np.ndarray) -> np.ndarray:
    return np.log10(np.maximum(flam, _FAINTEST_FLAM))


class BeastQuantities:
    def __init__(self, population: SurveyModel, searched: list[Searchable]) -> None:
        grid, bands = population.grid, population.bands
        stars = {theirs: grid.stars[ours] for ours, theirs in STAR_NAMES.items()}
        stars |= {"radius": grid.stars["radius"], "mbol": _SOLAR_MBOL - 2.5 * grid.stars["logl"]}
        dust = {theirs: grid.dust[ours] for ours, theirs in DUST_NAMES.items()}
        dust |= {"distance": grid.dust["distance"] * PC_PER_KPC, "Rv_A": grid.dust["rv_a"]}
        self._axes = [np.array(list(axis.values())) for axis in (stars, dust)]
        self.bins = {name: Bins.of(values, logarithmic=name in _LOGARITHMIC) for name, values in (stars | dust).items()}

        self._flux, self._zero_points = grid.fluxes(bands), grid.zero_points(bands)[:, None]
        self._log_dimming = -2 * np.log10(grid.dust["distance"])
        dust_free = [band for band in bands if f"{band}_flux_kpc" in grid.stars]
        flam = [grid.stars[f"{band}_flux_kpc"] * grid.zero_points([band]) for band in dust_free]
        self._log_dust_free = _log(np.reshape(flam, (len(dust_free), len(grid.stars["mini"]))))

        expected = np.hstack([models.fitter.tree.expected_flux_range(len(bands)) for models in searched])
        extremes = np.stack([self._flux.min(axis=0), self._flux.max(axis=0)], axis=1)
        farthest, nearest = self._log_dimming.min(), self._log_dimming.max()
        for band, values in zip(dust_free, self._log_dust_free, strict=True):
            self.bins[f"log{band}_nd"] = Bins.between(values.min() + farthest, values.max() + nearest)
        for band, values in zip(bands, _log(extremes * self._zero_points), strict=True):
            self.bins[f"log{band}_wd"] = Bins.between(*values)
        for band, values in zip(bands, _symlog(expected * self._zero_points), strict=True):
            self.bins[f"symlog{band}_wd_bias"] = Bins.between(values.min(), values.max())

    def marginals(self, posterior: Posterior) -> Iterator[Marginal]:
        """Every quantity, in the order of `bins`."""
        best_slot, places = posterior.tally["best_slot"], posterior.places
        for axis, rows, best in zip(self._axes, places.T, posterior.models.fitter.tree.places[best_slot], strict=True):
            probability = np.bincount(rows, posterior.probability)
            present = np.flatnonzero(probability)
            yield Marginal(axis[:, present], probability[present], axis[:, best])
        chosen, probability = thin(posterior.probability, _BAND_POINTS)
        values = self._by_band(posterior.models, np.append(posterior.slots[chosen], best_slot))
        yield Marginal(values[:, :-1], probability, values[:, -1])

    def _by_band(self, models: Searchable, slots: np.ndarray) -> np.ndarray:
        tree = models.fitter.tree
        star, dust = tree.places[slots].T
        with_dust = _log(self._flux[models.model_id[slots]].T * self._zero_points)
        with_bias = _symlog(tree.expected_flux(slots, len(with_dust)) * self._zero_points)
        return np.vstack([self._log_dust_free[:, star] + self._log_dimming[dust], with_dust, with_bias])
