"""Single stars and unresolved binaries of one metallicity, with the light that each system gives."""

from dataclasses import dataclass, replace

import numpy as np

from catalogdb.fitter.physics.atmospheres import Atmospheres, Mix
from catalogdb.fitter.physics.field_sampling import of_mass
from catalogdb.fitter.physics.stars import Resolution, Stars, sample_isochrone

# A companion shows if it brightens some band by this part of the step between neighbouring models.
VISIBLE_STEPS = 0.25
# Each mass ratio holds a small share of the stars, and they interleave, so a cell spans this many of the single stars'.
BINARY_SPAN = 2


@dataclass(frozen=True)
class Binaries:
    """A `fraction` of all systems are pairs, uniform in mass ratio from 0 to 1."""

    fraction: float
    ratios: tuple[float, ...]  # ascending, above 0

    @property
    def shares(self) -> np.ndarray:
        """The share of all systems that is nearer to each ratio than to another, or to 0."""
        ratios = np.array([0, *self.ratios])
        return self.fraction * np.diff(np.append((ratios[:-1] + ratios[1:]) / 2, 1))

    @property
    def mass_over_primaries(self) -> float:
        return 1 + self.fraction / 2


@dataclass(frozen=True, eq=False)
class MassCells:
    """Cells in initial mass at one mass ratio, along one isochrone after another."""

    members: list[Stars]  # the primaries, and then any companions
    edges: np.ndarray  # (cell, 2)
    n_singles: np.ndarray  # how many cells of single stars each cell spans

    @classmethod
    def concatenate(cls, parts: tuple["MassCells", ...]) -> "MassCells":
        members = [Stars.concatenate(one) for one in zip(*(part.members for part in parts), strict=True)]
        return cls(members, np.vstack([part.edges for part in parts]), np.hstack([part.n_singles for part in parts]))


def cut_isochrone(
    isochrone: Stars, mini: tuple[float, float], resolution: Resolution, ratios: tuple[float, ...]
) -> list[MassCells]:
    """The single stars between two masses, and then the binaries of each ratio. Companions may be lighter."""
    masses = np.unique(isochrone["mini"].clip(*mini))
    singles, widths = sample_isochrone(of_mass(isochrone, masses), resolution)
    edges = masses[0] + np.append(0, np.cumsum(widths))
    found = [MassCells([singles], np.stack([edges[:-1], edges[1:]], axis=1), np.ones(len(singles), np.intp))]
    for index, ratio in enumerate(ratios):
        ends = np.unique([0, *range(index % BINARY_SPAN, len(singles), BINARY_SPAN), len(singles)])
        own = np.stack([edges[ends[:-1]], edges[ends[1:]]], axis=1)
        found.append(
            MassCells([of_mass(isochrone, own.mean(axis=1) * part) for part in (1, ratio)], own, np.diff(ends))
        )
    return found


@dataclass(frozen=True, eq=False)
class Systems:
    """The single stars, and then the binaries whose companion shows. The others' share stays with the single stars."""

    primaries: Stars
    edges: np.ndarray
    ratio: np.ndarray
    share: np.ndarray  # of the systems between the edges
    mix: Mix

    @classmethod
    def of(
        cls, cells: list[MassCells], binaries: Binaries, atmospheres: Atmospheres, flux: np.ndarray, step_mag: float
    ) -> "Systems":
        """`flux` is the libraries', (spectrum, band)."""
        singles, *paired = cells
        primaries, edges = [singles.members[0]], [singles.edges]
        mixes, shares = [atmospheres.mix(primaries[0])], [np.ones(len(singles.edges))]
        for own, share in zip(paired, binaries.shares, strict=True):
            primary, companion = map(atmospheres.mix, own.members)
            faintest = primary(flux) * (10 ** (0.4 * VISIBLE_STEPS * step_mag) - 1)
            shows = (companion(flux) > faintest).any(axis=1) & primary.covered
            shares[0] -= share * np.repeat(shows, own.n_singles)
            shares.append(np.full(shows.sum(), share))
            primaries.append(own.members[0].take(shows))
            edges.append(own.edges[shows])
            mixes.append(replace(primary, matrix=primary.matrix + companion.matrix).take(shows))
        ratio = np.repeat([0.0, *binaries.ratios], [len(part) for part in shares])
        return cls(Stars.concatenate(primaries), np.vstack(edges), ratio, np.hstack(shares), Mix.concatenate(mixes))
