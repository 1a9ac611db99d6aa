"""How a model's labels and magnitudes change across its cell, from its neighbours in the grid.

With these slopes the cells tile the space between the models, so that a fit is continuous in every label.
"""

from collections.abc import Mapping

import numpy as np

from catalogdb.fitter.constants import CELL_LABELS

_TRACK_STRIDE = 1e4  # beyond any EEP or mass
_MOST_EXTRAPOLATION = 0.75  # of a step, since a track's last model lies within its last cell


class Layer:
    """The models of one [Fe/H]. They lie on tracks, or on isochrones, each of one mass ratio."""

    def __init__(self, labels: Mapping[str, np.ndarray], magnitudes: np.ndarray, across: str) -> None:
        """`magnitudes` is (model, band). `across` is the label that tells one track from the next."""
        own = {**labels, "age_gyr": 10 ** (labels["loga"].astype(float) - 9)}
        # Mass and bolometric corrections take the places of gravity and magnitudes. They vary slowly, so limiting
        # their slopes apart from the luminosity's cannot make stars that break the relations among these.
        own["logg"] = labels["logg"] + labels["logl"] - 4 * labels["logt"]
        corrections = magnitudes + 2.5 * labels["logl"][:, None]
        self.values = np.column_stack([*(own[name] for name in CELL_LABELS), corrections]).astype(np.float32)
        self.has_eep = "eep" in labels  # without it, nothing says which points of two isochrones correspond
        self.along = labels["eep" if self.has_eep else "mini"].astype(float)
        self.smf, self.across = labels.get("smf", np.zeros(len(magnitudes))), labels[across]
        self._tracks, self._track = np.unique(self.smf + 1j * self.across, return_inverse=True)
        keys = self._track * _TRACK_STRIDE + self.along
        self._order = np.argsort(keys, kind="stable")
        self._keys = keys[self._order]
        self._starts = np.searchsorted(self._track[self._order], np.arange(len(self._tracks) + 1))

    def slopes(self, poorer: "Layer | None", richer: "Layer | None") -> np.ndarray:
        """(model, CELL_LABELS and then bands, CELL_AXES): the change from one side of each cell to the other."""
        nowhere = np.full_like(self.values, np.nan)

        def on(layer: Layer | None, smf: np.ndarray, across: np.ndarray) -> np.ndarray:
            return layer.at(smf, across, self.along) if layer else nowhere

        crossing = self if self.has_eep else None
        sides = [
            [self._next_along(step) for step in (-1, 1)],
            [on(crossing, self.smf, _next_value(self.across, step)) for step in (-1, 1)],
            [on(crossing and layer, self.smf, self.across) for layer in (poorer, richer)],
            [on(self, _next_value(self.smf, step), self.across) for step in (-1, 1)],
        ]
        slopes = np.stack([limited(self.values - before, after - self.values) for before, after in sides], axis=-1)
        slopes[self.smf == 0, :, -1] = slopes[:, : len(CELL_LABELS), -1] = 0  # a companion changes only the light
        logt, logg, logl = (slopes[:, CELL_LABELS.index(name)] for name in ("logt", "logg", "logl"))
        logg += 4 * logt - logl
        slopes[:, len(CELL_LABELS) :] -= 2.5 * logl[:, None]
        return slopes

    def at(self, smf: np.ndarray, across: np.ndarray, along: np.ndarray) -> np.ndarray:
        """The values at some places on tracks; NaN where there is no such track, or it does not reach."""
        wanted = smf + 1j * across
        track = np.searchsorted(self._tracks, wanted).clip(max=len(self._tracks) - 1)
        key, first, last = track * _TRACK_STRIDE + along, self._starts[track], self._starts[track + 1] - 1
        before = np.maximum(np.minimum(np.searchsorted(self._keys, key), last) - 1, first)
        after = np.minimum(before + 1, last)
        with np.errstate(divide="ignore", invalid="ignore"):
            onward = (key - self._keys[before]) / (self._keys[after] - self._keys[before])
        onward[(self._tracks[track] != wanted) | ~(abs(onward - 0.5) <= 0.5 + _MOST_EXTRAPOLATION)] = np.nan
        low, high = self.values[self._order[before]], self.values[self._order[after]]
        return low + onward.astype(np.float32)[:, None] * (high - low)

    def _next_along(self, step: int) -> np.ndarray:
        neighbour = np.empty_like(self._order)
        neighbour[self._order] = np.roll(self._order, -step)
        is_onward = (self._track[neighbour] == self._track) & (step * (self.along[neighbour] - self.along) > 0)
        return np.where(is_onward[:, None], self.values[neighbour], np.nan)


def _next_value(values: np.ndarray, step: int) -> np.ndarray:
    distinct, index = np.unique(values, return_inverse=True)
    return np.concatenate([[np.nan], distinct, [np.nan]])[index + 1 + step]


def limited(before: np.ndarray, after: np.ndarray) -> np.ndarray:
    """The mean of two steps, held to twice the smaller and to 0 at a turning point, so that no cell spans a jump.

    This is van Leer's monotonized central slope. With one step missing, it is the other.
    """
    before, after = np.where(np.isnan(before), after, before), np.where(np.isnan(after), before, after)
    most = np.where(before * after > 0, 2 * np.minimum(abs(before), abs(after)), 0)
    return np.nan_to_num(np.clip((before + after) / 2, -most, most))
