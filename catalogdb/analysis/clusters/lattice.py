"""Isochrones for cluster fits, made from the recipe of a built grid and cached beside it."""

from collections.abc import Sequence

import numpy as np

from catalogdb.errors import CatalogError
from catalogdb.fitter.imf import MASS_LIMITS
from catalogdb.fitter.physics.evolution import Tracks
from catalogdb.fitter.physics.forward import ForwardModel
from catalogdb.fitter.physics.stars import Stars
from catalogdb.fitter.reddening import PART_COEFFICIENTS
from catalogdb.fitter.science.isochrones import IsochroneLattice
from catalogdb.models.field.grid import FieldGrid
from catalogdb.storage.cache import cached_arrays

VERSION = 3
LOGA = np.linspace(6.5, 10.15, 74)
FEH = np.linspace(-2.5, 0.5, 13)

# Isochrones correspond by mass up to the middle of the main sequence, and then by equivalent evolutionary point.
N_LOWER_POINTS = 40
UPPER_EEP = np.concatenate([np.arange(353, 495, 3), np.arange(495, 605, 10), [605, 631], np.arange(640, 809, 12)])
SUBGIANT_EEP = (454, 495)  # from the end of the main sequence to the foot of the giant branch


def load_lattice(grid: FieldGrid, bands: Sequence[str]) -> IsochroneLattice:
    return IsochroneLattice(**cached_arrays(grid.asset, ["isochrones", VERSION, bands], lambda: _build(grid, bands)))


def _build(grid: FieldGrid, bands: Sequence[str]) -> dict[str, np.ndarray]:
    from catalogdb.models.field.build import FieldModels
    from catalogdb.models.field.recipe import FieldRecipe

    recipe = FieldRecipe.of_stored(grid.asset.provenance["recipe"])
    models = FieldModels(recipe.model_copy(update={"calibrated": grid.asset.metadata["calibrated"]}))
    tracks = models.physics.evolution
    if not isinstance(tracks, Tracks) or len(tracks.feh) < 2:
        raise CatalogError(
            f"A cluster fit interpolates tracks of several metallicities, and the grid {grid.asset.name!r} was not "
            "built from such. Use the built-in grid."
        )
    fehs = np.unique(FEH.clip(tracks.feh[0], tracks.feh[-1]))
    sheets = [tracks.at_feh(feh) for feh in fehs]
    by_age = {loga: [found for sheet in sheets if (found := sheet.isochrone(loga))] for loga in LOGA}
    by_age = {loga: isochrones for loga, isochrones in by_age.items() if len(isochrones) == len(sheets)}
    atmospheres = models.atmospheres
    passbands = {passband.name: passband for passband in models.physics.passbands}
    forward = ForwardModel(atmospheres, [passbands[band] for band in bands], models.recipe.dust_curve)
    # A fit applies the grid's stored offsets, which may be an earlier calibration's. The isochrones make up for that.
    offsets = models.calibration.offsets if models.calibration else {}
    stale_mag = 2.5 * np.log10([offsets.get(band, 1) / grid.default_offsets.get(band, 1) for band in bands])

    masses, coefficients = [], []
    for isochrones in by_age.values():
        stars = Stars.concatenate([_corresponding_points(isochrone) for isochrone in isochrones])
        mix = atmospheres.mix(models.corrected(stars))
        stand_in = _nearest_covered(mix.covered.reshape(len(fehs), -1))
        masses.append(stars["mini"][mix.covered][stand_in])
        by_band = forward.coefficients(mix.take(mix.covered))[0][..., stand_in]  # (band, term, feh, point)
        by_band[:, ::PART_COEFFICIENTS] += stale_mag[:, None, None, None]
        coefficients.append(by_band.transpose(2, 1, 3, 0))
    lattice = np.array(list(by_age)), fehs, np.array(masses), np.array(coefficients, np.float32, order="C")
    giant_share = np.interp(np.append(np.zeros(N_LOWER_POINTS), UPPER_EEP), SUBGIANT_EEP, (0, 1))
    return IsochroneLattice(*lattice, giant_share)._asdict()


def _corresponding_points(isochrone: Stars) -> Stars:
    """The same number of points on every isochrone, each at the same stage of life."""
    rows = np.arange(len(isochrone))
    upper = np.interp(UPPER_EEP, np.maximum.accumulate(isochrone["eep"]), rows)
    log_mass = np.log(isochrone["mini"])
    lightest = max(log_mass[0], np.log(MASS_LIMITS[0]))  # brown dwarfs would take the stars' points
    lower = np.linspace(lightest, np.interp(upper[0], rows, log_mass), N_LOWER_POINTS, endpoint=False)
    return isochrone.at(np.concatenate([np.interp(lower, log_mass, rows), upper]))


def _nearest_covered(covered: np.ndarray) -> np.ndarray:
    """For each (isochrone, point), the nearest point that has an atmosphere, numbered among such points.

    A point without one thus collapses onto its neighbour, mass and all, and its stretch holds no stars.
    """
    points = np.arange(covered.shape[1])
    nearest = np.where(covered[:, None, :], np.abs(points[:, None] - points), len(points)).argmin(axis=2)
    return np.take_along_axis(np.cumsum(covered).reshape(covered.shape) - 1, nearest, axis=1)
