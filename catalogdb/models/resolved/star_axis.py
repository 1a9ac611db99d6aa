"""The stars of a recipe: every isochrone's single stars and binaries that have a spectrum and could be seen."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from catalogdb.errors import CatalogError
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.physics.atmospheres import Mix
from catalogdb.fitter.physics.photometry import library_fluxes
from catalogdb.fitter.physics.stars import Resolution
from catalogdb.fitter.physics.systems import MassCells, Systems, cut_isochrone
from catalogdb.fitter.resolved import priors
from catalogdb.models.resolved.recipe import ResolvedRecipe
from catalogdb.models.stellar.ingredients import Physics

BUILT_IN_RANGES = '"mist" spans loga 5 to 10.2 and feh -3 to 0.5, and "parsec" 6 to 10.2 and -2.19 to 0.3'


@dataclass(frozen=True, eq=False)
class StarAxis:
    """Rows run by metallicity, then age, then mass ratio, then mass."""

    labels: dict[str, np.ndarray]
    weight: np.ndarray  # in the prior
    mix: Mix
    counts: Counter[str]  # for the report

    @classmethod
    def concatenate(cls, parts: list["StarAxis"]) -> "StarAxis":
        labels = {name: np.concatenate([part.labels[name] for part in parts]) for name in parts[0].labels}
        weight = np.concatenate([part.weight for part in parts])
        counts = sum((part.counts for part in parts), Counter[str]())
        return cls(labels, weight, Mix.concatenate([part.mix for part in parts]), counts)


@dataclass(frozen=True)
class _Metals:
    z: float
    feh: float
    weight: float  # in the prior, which is flat in Z


def star_layers(recipe: ResolvedRecipe, physics: Physics) -> Iterator[StarAxis]:
    """The stars of each metallicity that has any."""
    dust_free = library_fluxes(physics.atmospheres, physics.passbands)[:, 0]
    z, feh = np.array(recipe.metallicities(physics.evolution)).T
    for metals in map(_Metals, z, feh, priors.flat_weight(z)):
        if cells := _cells(recipe, physics, metals):
            systems = Systems.of(cells, recipe.binaries, physics.atmospheres, dust_free, recipe.step_mag)
            yield _layer(recipe, physics, systems, systems.mix(dust_free), metals)


def _cells(recipe: ResolvedRecipe, physics: Physics, metals: _Metals) -> list[MassCells]:
    """One metallicity's cells, for each mass ratio. The IMF is that at birth, so dead stars are simply absent."""
    by_age = []
    isochrones = physics.evolution.isochrones(recipe.loga, metals.feh)
    for loga, points in zip(recipe.loga, isochrones, strict=True):
        if points is None:
            raise CatalogError(
                f"The tracks have no isochrone at loga = {loga:g} and z = {metals.z:g} (feh = {metals.feh:.2f}). "
                f"Narrow the recipe's ranges: {BUILT_IN_RANGES}. "
                "Files of isochrones serve only their own ages and metallicities."
            )
        if np.ptp(points["mini"].clip(*recipe.mini)):
            points, resolution = (
                points.replace(loga=np.array(loga)),
                Resolution(recipe.step_mag, stagger=loga * 7.3 % 1),
            )
            by_age.append(cut_isochrone(points, recipe.mini, resolution, recipe.binaries.ratios))
    return [MassCells.concatenate(parts) for parts in zip(*by_age, strict=True)]


def _layer(recipe: ResolvedRecipe, physics: Physics, systems: Systems, flux: np.ndarray, metals: _Metals) -> StarAxis:
    """`flux` is at 1 kpc without dust."""
    bands = [passband.name for passband in physics.passbands]
    limits = [10 ** (-0.4 * recipe.faintest_mag.get(band, -np.inf)) * recipe.distance[0] ** 2 for band in bands]
    kept = np.flatnonzero(systems.mix.covered & ((flux > limits).any(axis=1) | (not recipe.faintest_mag)))
    kept = kept[np.argsort(systems.primaries["loga"][kept], kind="stable")]
    stars, (lightest, heaviest) = systems.primaries.take(kept), systems.edges[kept].T
    age = np.searchsorted(recipe.loga, stars["loga"])

    born = InitialMassFunction().stars_per_solar_mass(lightest, heaviest) / recipe.binaries.mass_over_primaries
    labels = {name: stars[name].copy() for name in ("mini", "logl", "logt", "logg")}
    labels |= {"mact": np.minimum(stars.current_mass, stars["mini"]), "phase": stars["phase"].astype(np.int32)}
    labels |= {"loga": stars["loga"].copy(), "z": np.full(len(kept), metals.z)}
    labels |= {"feh": np.full(len(kept), metals.feh), "q": systems.ratio[kept]}
    labels |= {"mini_min": lightest, "mini_max": heaviest, "stars_per_solar_mass": born * systems.share[kept]}
    labels |= {f"{band}_flux_kpc": column for band, column in zip(bands, flux[kept].T, strict=True)}
    weight = labels["stars_per_solar_mass"] * priors.age_weight(np.array(recipe.loga))[age] * metals.weight
    mix = Mix(systems.mix.matrix[kept], systems.mix.covered[kept], systems.mix.held[kept])
    counts = {"models": len(kept), "outside_atmospheres": (~systems.mix.covered).sum(), "held_at_edge": mix.held.sum()}
    return StarAxis(labels, weight, mix, Counter({f"n_{name}": int(count) for name, count in counts.items()}))
