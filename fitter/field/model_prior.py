"""The prior weight of each grid model, in each Galactic component."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from catalogdb.fitter.field.galaxy import COMPONENTS, Population
from catalogdb.fitter.imf import InitialMassFunction

Labels = Mapping[str, np.ndarray]


@dataclass(frozen=True)
class ModelPrior:
    # One per component, and then any `thin_disk_parts`. Without any, no [Fe/H] or age is preferred.
    populations: tuple[Population | None, ...] = ()
    imf: InitialMassFunction = field(default_factory=InitialMassFunction)
    age_weight: bool = True
    binary_fraction: float = 0.0

    def weights(self, labels: Labels, axes: Sequence[str]) -> np.ndarray:
        """(model, population). `axes` are the labels that span the grid. A factor without its label is left out."""
        weight = np.ones(len(labels[axes[0]]))
        families = labels.get("family", np.zeros(len(weight), np.int8))
        for family in np.unique(families):  # each has its own lattice
            for axis in axes:
                if axis != "smf":
                    weight[families == family] *= _local_spacing(labels[axis][families == family])
        if "mini" in labels:
            weight *= self.imf.density(labels["mini"])
        if self.age_weight and "agewt" in labels:
            weight *= labels["agewt"]
        primary_labels = {*axes, "phase", "family"} - {"smf"}
        if "smf" in labels and labels["smf"].any():
            weight *= self._multiplicity(labels["smf"], [labels[name] for name in labels if name in primary_labels])

        weights = np.zeros((len(weight), max(len(self.populations), len(COMPONENTS))))
        weights[:, 0] = weight
        for component, population in enumerate(self.populations):
            if population is None:
                continue
            weights[:, component] = weight
            if "feh" in labels:
                weights[:, component] *= population.feh_density(labels["feh"].astype(np.float64))
            if "loga" in labels:
                weights[:, component] *= population.age_density(10 ** (labels["loga"].astype(np.float64) - 9))
        return weights

    def normals(self) -> np.ndarray:
        """(population, 4): the mean of [Fe/H] and one over its spread, then those of age. Zeros prefer nothing."""
        table = np.zeros((2 * len(COMPONENTS), 4), np.float32)
        for index, own in enumerate(self.populations):
            if own:
                table[index] = own.feh[0], 1 / own.feh[1], own.age_gyr[0], 1 / own.age_gyr[1]
        return table

    def _multiplicity(self, mass_ratio: np.ndarray, primary_axes: list[np.ndarray]) -> np.ndarray:
        """Binaries are uniform in mass ratio.

        A grid leaves out the companions that are too faint to matter, so their share stays with the single star.
        """
        ratios, index = np.unique(np.append(mass_ratio, 0), return_inverse=True)
        edges = np.concatenate([[0], (ratios[:-1] + ratios[1:]) / 2, [1]])
        binary_share = np.where(mass_ratio > 0, self.binary_fraction * np.diff(edges)[index[:-1]], 0)
        cells = [np.unique(axis, return_inverse=True)[1] for axis in primary_axes]
        primary = np.unique(np.ravel_multi_index(cells, [cell.max() + 1 for cell in cells]), return_inverse=True)[1]
        once = np.unique(primary * len(ratios) + index[:-1], return_index=True)[1]  # a built track has many cells
        return np.where(mass_ratio > 0, binary_share, 1 - np.bincount(primary[once], binary_share[once])[primary])


def _local_spacing(values: np.ndarray) -> np.ndarray:
    distinct = np.unique(values)
    spacing = np.gradient(distinct.astype(np.float64)) if len(distinct) > 1 else np.ones(1)
    return spacing[np.searchsorted(distinct, values)]
