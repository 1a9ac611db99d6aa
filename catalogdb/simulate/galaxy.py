"""Galaxies of a given mass and history, simulated in memory, for testing fits of whole populations."""

from collections.abc import Callable, Mapping
from functools import cached_property

import numpy as np

from catalogdb.errors import CatalogError
from catalogdb.simulate.observer import Mock, Observer

# From some stars' labels to those that should leave the grid's values: "distance" in kpc, "av", or both.
Placing = Callable[[Mapping[str, np.ndarray], np.random.Generator], Mapping[str, np.ndarray | float]]

MOST_BORN = 2e9
_BATCH = 250_000
_FAINTEST_FLUX = 1e-35


class Galaxies:
    """Holds a grid's fluxes, so that many galaxies cost one reading of them."""

    def __init__(self, observer: Observer) -> None:
        self.observer, self.grid = observer, observer.survey.grid
        self.flux, self.places = self.grid.fluxes(observer.survey.bands), self.grid.places()

    def observe(
        self, per_solar_mass: np.ndarray, mass_formed: float, rng: np.random.Generator, placing: Placing | None = None
    ) -> Mock:
        """`per_solar_mass` is each model's number of stars for each solar mass formed. Their counts are Poisson."""
        expected = per_solar_mass * np.float64(mass_formed)
        if expected.shape != (len(self.flux),) or not (expected >= 0).all() or not expected.sum() <= MOST_BORN:
            raise CatalogError(
                f"A galaxy needs a number of stars for each of the grid's {len(self.flux):,} models. "
                f"None may be negative, and they may come to {MOST_BORN:,.0f}."
            )
        born_by = np.cumsum(rng.poisson(expected))
        batches = []
        for first in range(0, max(born_by[-1], 1), _BATCH):
            models = np.searchsorted(born_by, np.arange(first, min(first + _BATCH, born_by[-1])), side="right")
            batches.append(self._observe_some(models, rng, placing))
        order = rng.permutation(sum(len(measured) for measured, _ in batches))
        truth = {name: np.concatenate([labels[name] for _, labels in batches])[order] for name in batches[0][1]}
        truth["mass_formed"] = np.full(len(order), mass_formed, float)
        return self.observer.listed(np.concatenate([measured for measured, _ in batches])[order], truth, rng)

    def _observe_some(
        self, models: np.ndarray, rng: np.random.Generator, placing: Placing | None
    ) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        observer, labels, flux = self.observer, self.grid.labels(self.places[models]), self.flux[models]
        placed = {
            name: np.full(len(models), to, float) for name, to in (placing(labels, rng) if placing else {}).items()
        }
        if others := placed.keys() - {"distance", "av"}:
            raise CatalogError(
                f"Only distance and av can lie between a grid's values, not {', '.join(sorted(others))}."
            )
        if "av" in placed:
            flux = self._behind(models, placed["av"])
        if "distance" in placed:
            flux = flux * (labels["distance"] / placed["distance"])[:, None] ** 2
        found = np.flatnonzero(rng.random(len(models)) < observer.chance(models, flux) * flux.any(axis=1))
        measured = observer.measure(models[found], flux[found], rng)
        seen = observer.within_limits(measured)
        return measured[seen], {name: c[found[seen]] for name, c in ({"model_id": models} | labels | placed).items()}

    @cached_property
    def _along_av(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The values of A_V, each screen's family by its other labels, and the model at each (star, family, A_V)."""
        dust = self.grid.dust
        axis, node = np.unique(dust["av"], return_inverse=True)
        if len(axis) < 2:
            raise CatalogError("The grid has one A_V, so its stars can have no other. Build it with two or more.")
        family = np.unique(
            np.transpose([dust[name] for name in ("distance", "rv", "f_a")]), axis=0, return_inverse=True
        )[1]
        table = np.full((len(self.grid.stars["mini"]), family.max() + 1, len(axis)), -1, np.int32)
        star, screen = self.places.T
        table[star, family[screen], node[screen]] = np.arange(len(star))
        return axis, family, table

    def _behind(self, models: np.ndarray, av: np.ndarray) -> np.ndarray:
        """Magnitudes are linear in A_V between the grid's values, and beyond them. What a grid has trimmed is dark."""
        (axis, family, table), (star, screen) = self._along_av, self.places[models].T
        below = np.clip(np.searchsorted(axis, av) - 1, 0, len(axis) - 2)
        ends = np.array([table[star, family[screen], below + side] for side in (0, 1)])
        low, high = np.log(np.maximum(self.flux[ends], _FAINTEST_FLUX), dtype=np.float64)
        fraction = (av - axis[below]) / np.diff(axis)[below]
        return np.exp(low + fraction[:, None] * (high - low)) * (ends.min(axis=0) >= 0)[:, None]
