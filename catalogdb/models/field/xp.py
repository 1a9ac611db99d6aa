"""The XP spectra of a grid's models. They follow from the labels, by the built-in atmospheres and their corrections."""

from collections.abc import Mapping
from functools import cache, cached_property

import numpy as np

from catalogdb.fitter.constants import CELL_LABELS, LN_FLUX_PER_MAG
from catalogdb.fitter.field.problem import N_COMPONENTS
from catalogdb.fitter.lanes import WIDTH
from catalogdb.fitter.physics.cells import limited
from catalogdb.fitter.physics.evolution import Tracks
from catalogdb.fitter.physics.field_sampling import MAIN_SEQUENCE_EEPS
from catalogdb.fitter.physics.stars import Stars
from catalogdb.fitter.physics.white_dwarfs import Family
from catalogdb.fitter.xp.calibration import (
    corrected_magnitudes,
    ignorance,
    kind_shares,
    labelled_stars,
    synthetic_magnitudes,
)
from catalogdb.fitter.xp.lattice import Lattice
from catalogdb.fitter.xp.likelihood import Landmarks
from catalogdb.models.stellar.bundled import load_calibration
from catalogdb.models.stellar.white_dwarfs import atmospheres_of
from catalogdb.models.stellar.xp import builtin_physics, load_xp_calibration

Labels = Mapping[str, np.ndarray]

_SURFACE = ("logt", "logg", "feh")
_SURFACE_AXES = np.linspace(3.29, 4.85, 261), np.linspace(-1, 6, 29), np.linspace(-3, 0.5, 29)
_WHITE_DWARF_AXES = np.linspace(3.5, 4.85, 136), np.linspace(7, 9, 5), np.linspace(-3, 0.5, 2)
_COMPANION_AXES = (
    np.linspace(-3, 0.5, 15),
    np.linspace(-1.52, 1.7, 162),
    np.linspace(6, 10.16, 209),
)  # logs of mass and age
_LANDMARK_STEPS = np.array([0.0125, 0.6, 0.4])  # in _SURFACE
_MODELS_AT_ONCE = 8192
_LN_10 = np.log(10)


class SpectralModels:
    def __init__(self) -> None:
        self.physics, self.calibration = builtin_physics(), load_xp_calibration()
        self._surfaces = cache(self._tabulate)

    def components(self, labels: Labels, slopes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(model, component) and (model, component, axis), given the slopes of CELL_LABELS."""
        projection = self.calibration.projection.astype(np.float32)
        components = np.empty((len(slopes), N_COMPONENTS), np.float32)
        own_slopes = np.empty((*components.shape, slopes.shape[-1]), np.float32)
        ratios = np.unique(labels.get("smf", 0))
        for start in range(0, len(slopes), _MODELS_AT_ONCE):
            rows = slice(start, start + _MODELS_AT_ONCE)
            magnitudes, changes = self.magnitudes(
                {name: own[rows] for name, own in labels.items()}, slopes[rows], ratios
            )
            components[rows], own_slopes[rows] = magnitudes @ projection.T, projection @ changes
        return components, own_slopes

    def magnitudes(self, labels: Labels, slopes: np.ndarray, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The bands at 1 kpc, with any companion, and their slopes. `ratios` are all the grid's mass ratios."""
        names = (*_SURFACE, "logl")
        own = slopes[:, [CELL_LABELS.index(name) for name in names]]
        points, families = np.column_stack([labels[name] for name in names]), _families(labels)
        magnitudes, changes = self._light(points, own)
        for family in np.unique(families[families > 0]):
            rows = families == family
            magnitudes[rows], changes[rows] = self._light(points[rows], own[rows], Family(family))
        if len(pairs := np.flatnonzero(labels["smf"] if {"smf", "mini", "loga"} <= labels.keys() else 0)):
            primaries = {name: values[pairs] for name, values in labels.items()}
            other, other_changes = self._light(*self._companions(primaries, slopes[pairs], ratios))
            ratio = np.exp(np.float32(LN_FLUX_PER_MAG) * (magnitudes[pairs] - other))
            magnitudes[pairs] -= np.log1p(ratio) / LN_FLUX_PER_MAG
            changes[pairs] += (other_changes - changes[pairs]) * (ratio / (1 + ratio))[..., None]
        return magnitudes, changes

    def landmarks(self, labels: Labels) -> Landmarks:
        surface, families = np.column_stack([labels[name] for name in _SURFACE]), _families(labels)
        surface[families > 0, -1] = 0
        groups = (self._landmarks(surface[families == family], Family(family)) for family in np.unique(families))
        components, steps, amounts = (np.concatenate(arrays, dtype=np.float32) for arrays in zip(*groups, strict=True))
        return Landmarks(np.ascontiguousarray(components.T), np.ascontiguousarray(steps), amounts)

    def _landmarks(self, surface: np.ndarray, family: Family) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        cells = np.floor(surface / _LANDMARK_STEPS + 100) @ [1e6, 1e3, 1]
        _, cell, counts = np.unique(cells, return_inverse=True, return_counts=True)
        centres = np.column_stack([np.bincount(cell, own) / counts for own in surface.T])
        centres = np.pad(centres, ((0, -len(centres) % WIDTH), (0, 0)), "edge")
        magnitudes, steps = self._surfaces(family).at(centres, np.tile(np.diag(_LANDMARK_STEPS), (len(centres), 1, 1)))
        projection = self.calibration.projection
        return magnitudes @ projection.T, (projection @ steps).mT, self._amounts(centres, family)

    def scatter(self, labels: Labels, av: float) -> np.ndarray:
        """(band,): how far real stars lie from one model, in magnitudes. Most of it is shared by the bands."""
        [amounts] = self._amounts(np.column_stack([labels[name] for name in _SURFACE]), Family(_families(labels)[0]))
        return np.sqrt(np.einsum("p,pbb->b", np.append(amounts, av**2), self.calibration.parts()))

    def _amounts(self, surface: np.ndarray, family: Family) -> np.ndarray:
        stars = labelled_stars(*surface.T)
        shares = kind_shares(stars) * (not family)
        unknown = shares * ignorance(self.calibration, stars)[:, None]
        return np.column_stack([shares, unknown, np.full(len(stars), bool(family))])

    def _light(
        self, labels: np.ndarray, slopes: np.ndarray, family: Family = Family.STARS
    ) -> tuple[np.ndarray, np.ndarray]:
        """Single stars' magnitudes, and their changes across a cell, from the labels _SURFACE and log L."""
        magnitudes, changes = self._surfaces(family).at(labels[:, :3], slopes[:, :3])
        magnitudes -= 2.5 * labels[:, 3:]
        changes -= 2.5 * slopes[:, 3:]
        return magnitudes, changes

    def _companions(self, primaries: Labels, slopes: np.ndarray, ratios: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The arguments of `_light`, for the stars that share these primaries' ages and metallicities.

        Their slopes come from the neighbouring cells, as the grid's do. A companion that still contracts at a young
        cell's centre has settled long before its end, so a derivative would be far too steep.
        """
        names = ("feh", "mini", "age_gyr")
        mini, smf = primaries["mini"], primaries["smf"]
        centres = np.column_stack([primaries["feh"], mini, 10 ** (primaries["loga"] - 9)])

        def points(places: np.ndarray) -> np.ndarray:
            feh, mass, age_gyr = places.T
            return np.column_stack([feh, np.log10(mass.clip(1e-3) * smf), 9 + np.log10(age_gyr.clip(1e-3))])

        by_ratio = np.zeros((len(smf), len(names), slopes.shape[-1]))
        by_ratio[:, 1, -1:] = self._ratio_steps(primaries, ratios)[:, None] / _LN_10  # a cell's last axis, if any
        own, changes = self._dwarfs.at(points(centres), by_ratio)
        for axis in range(slopes.shape[-1] - 1):
            step = slopes[:, [CELL_LABELS.index(name) for name in names], axis]
            before, after = (self._dwarfs.values_at(points(centres + side * step)) for side in (-1, 1))
            changes[..., axis] = limited(own - before, after - own)
        return own, changes

    def _ratio_steps(self, primaries: Labels, ratios: np.ndarray) -> np.ndarray:
        """The change of ln(mass ratio) that brightens each cell as `cells.Layer` does, between its neighbours."""

        def light(smf: np.ndarray) -> np.ndarray:
            points = np.column_stack(
                [primaries["feh"], np.log10(primaries["mini"] * smf.clip(1e-3)), primaries["loga"]]
            )
            logl = self._dwarfs.values_at(points)[:, -1]
            return np.log1p(10.0 ** (logl - primaries["logl"]) * (smf > 0))

        smf = primaries["smf"]
        index, own = np.searchsorted(ratios, smf), light(smf)
        before, after = (light(ratios[(index + step).clip(0, len(ratios) - 1)]) - own for step in (-1, 1))
        change = limited(-before, np.where(smf < ratios[-1], after, np.nan))
        return (change * 0.01 / np.maximum(own - light(0.99 * smf), 1e-9)).clip(0, 1)

    def _tabulate(self, family: Family) -> Lattice:
        def magnitudes(*labels: np.ndarray) -> np.ndarray:
            if family:
                return synthetic_magnitudes(atmospheres_of(family), labelled_stars(*labels))
            return corrected_magnitudes(self.calibration, self.physics.atmospheres, labelled_stars(*labels))

        return Lattice.of(magnitudes, *(_WHITE_DWARF_AXES if family else _SURFACE_AXES))

    @cached_property
    def _dwarfs(self) -> Lattice:
        tracks, (fehs, log_masses, logas) = self.physics.evolution, _COMPANION_AXES
        assert isinstance(tracks, Tracks)
        layers = []
        for feh in fehs:
            has_track, curves = tracks.at_feh(feh).between_eeps(0, MAIN_SEQUENCE_EEPS[1]).curves(10**log_masses)
            curve = (np.cumsum(has_track) - 1).clip(0)
            layers.append(curves.at_age(np.repeat(curve, len(logas)), np.tile(logas, len(curve))))
        stars = load_calibration().temperature(Stars.concatenate(layers))
        return Lattice(_COMPANION_AXES, np.column_stack([stars[name] for name in (*_SURFACE, "logl")]).astype("f4"))


def _families(labels: Labels) -> np.ndarray:
    return labels.get("family", np.zeros(len(labels["logt"]), np.int8))
