"""The populations that some ranges of the parameters allow, as one survey would see them."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.population.forms import Form
from catalogdb.fitter.population.grouping import Groups, in_steps
from catalogdb.fitter.population.lattice import Lattice
from catalogdb.fitter.population.parameters import Parameters, Values
from catalogdb.fitter.population.survey import Placed, Sight, Survey
from catalogdb.fitter.resolved.class_sums import class_sums
from catalogdb.fitter.resolved.fit import Photometry

Mapper = Callable[[Callable, Iterable], Iterator]  # like `map`, perhaps on several threads

_STAR_STEP_SIGMAS = 0.6  # stars so close are fitted as one, which narrows their scatter by 1.5%
_LEAST_SCATTER = 0.02  # of a bright flux: the lattice blurs the models by more


def to_float32(numbers: np.ndarray) -> np.ndarray:
    """Without the tiny numbers whose products would be subnormal, and slow."""
    return np.where(np.abs(numbers) > 1e-18, numbers, 0).astype(np.float32, copy=False)


class Stars(NamedTuple):
    """Those within the window."""

    photometry: Photometry
    density_bin: np.ndarray
    log_contaminant_density: np.ndarray

    @property
    def size(self) -> int:
        return len(self.density_bin)

    def first(self, n_stars: int | np.integer) -> "Stars":
        return self.take(np.arange(min(int(n_stars), self.size)))

    def take(self, rows: np.ndarray) -> "Stars":
        return Stars(self.photometry.take(rows), self.density_bin[rows], self.log_contaminant_density[rows])

    def merged(self, sky_sigma: np.ndarray) -> tuple["Stars", np.ndarray]:
        """One for each group that the noise cannot tell apart, and the groups' sizes. Two bands make few groups."""
        flux = self.photometry.flux.astype(float)
        steps = in_steps(flux, sky_sigma, _LEAST_SCATTER) / _STAR_STEP_SIGMAS
        groups = Groups.of([self.density_bin, *np.nan_to_num(steps, nan=-1e9).T], np.ones(len(flux)))
        photometry = Photometry.of(groups.means(flux.T))
        return Stars(
            photometry, self.density_bin[groups.first], self.log_contaminant_density[groups.first]
        ), groups.total


@dataclass(frozen=True, eq=False)
class Model:
    survey: Survey
    parameters: Parameters
    form: Form
    lattice: Lattice
    sights: dict[int, list[Sight]]  # for each bin of source density that has stars, by node
    placed: dict[int, list[Placed]]
    mass_shares: dict[int, float]  # of those bins
    model_error: float

    def seen_in(self, density_bin: int) -> np.ndarray:
        """(block, node, class): the stars in the window for each solar mass formed."""
        seen = np.concatenate([node.seen for node in self.placed[density_bin]])
        return seen.reshape(-1, *self.form.shape).swapaxes(0, 1).copy()

    @cached_property
    def seen(self) -> np.ndarray:
        return np.sum([share * self.seen_in(index) for index, share in self.mass_shares.items()], axis=0)

    def mass_by_class(self, values: Values) -> np.ndarray:
        """(trial, block, node, class): the shares of each block's mass."""
        return self.lattice.shares(values)[:, None, :, None] * self.form.shares(values)[:, :, None]

    def mass_per_star(self, values: Values) -> np.ndarray:
        """(trial, block): the mass formed for each star in the window, or 0 for a block that cannot be seen."""
        seen = np.einsum(
            "tac,tac->ta", self.form.shares(values), np.tensordot(self.lattice.shares(values), self.seen, (1, 1))
        )
        return np.divide(1, seen, out=np.zeros_like(seen), where=seen > 1e-12)

    def mass_for_one_star(self, values: Values) -> np.ndarray:
        """(trial, block, node and class): the masses with which each block would put one star in the window."""
        mass = self.mass_by_class(values) * self.mass_per_star(values)[:, :, None, None]
        return mass.reshape(*mass.shape[:2], -1)

    @cached_property
    def _imf_normalizations(self) -> list[float]:
        return [float(self.survey.slope_factor(slope, 0)) for slope in self.lattice.ticks["imf_slope"].nodes]

    def _under_each_slope(self, ends: list[np.ndarray]) -> Iterator[np.ndarray]:
        """The models of one class that fit one star have nearly one mass, so their sum is exponential in the slope."""
        found, (first, *others) = ends[0], self._imf_normalizations
        yield found * first
        if others:
            growth = np.divide(ends[1], found, out=np.ones_like(found), where=found > 0) ** (1 / len(others))
            for normalization in others:
                yield (found := found * growth) * normalization

    def sums(self, stars: Stars) -> np.ndarray:
        """(star, block, node and class): the stars' densities for one solar mass formed, over the contaminants'."""
        n_blocks, n_classes = self.form.shape
        sums = np.zeros((stars.size, n_blocks, self.seen.shape[1], n_classes), np.float32)
        n_slopes = len(self._imf_normalizations)
        for index, placed in self.placed.items():
            some = stars.take(rows := np.flatnonzero(stars.density_bin == index))
            log_scale = some.photometry.log_constant() - some.log_contaminant_density + np.log(self.mass_shares[index])
            for node, (tree, weights, _) in enumerate(placed):
                if tree:
                    ends = [class_sums(tree, end, some.photometry, log_scale, n_blocks * n_classes) for end in weights]
                    for place, found in enumerate(self._under_each_slope(ends), node * n_slopes):
                        sums[rows, :, place] = to_float32(found).reshape(-1, n_blocks, n_classes)
        return sums.reshape(len(sums), n_blocks, -1)
