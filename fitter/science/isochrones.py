"""A lattice of isochrones, and one cluster's isochrone from it, with the models' errors."""

from typing import NamedTuple

import numpy as np

from catalogdb.fitter.jit import kernel
from catalogdb.fitter.reddening import extinction_terms, parts_of, reddened_magnitudes, summed_light
from catalogdb.fitter.science.cluster_prior import Clusters

# The errors that all of a cluster's stars of one kind share, so that no number of stars averages them away. First, the
# luminosity at a given colour, in mag, which runs straight between these masses and is level beyond them.
ERROR_MASSES = np.array([0.25, 0.5, 0.8, 1.2, 2.0])
# Then the luminosity of all the stars; and the colours of hot stars and of giants, as the A_V that would redden them
# as much. They are round figures, of the size of the corrections and residuals in docs/calibration.md.
MODEL_ERRORS = np.array([0.15, 0.1, 0.04, 0.04, 0.06, 0.04, 0.05, 0.1])


class IsochroneLattice(NamedTuple):
    """Isochrones whose points correspond, so that they can be interpolated in age and metallicity."""

    loga: np.ndarray
    feh: np.ndarray
    mass: np.ndarray  # (age, feh, point): initial mass, never descending
    coefficients: np.ndarray  # (age, feh, term, point, band), as in `fitter.reddening`
    giant_share: np.ndarray  # (point): from 0 on the main sequence to 1 on the giant branch


class Isochrones(NamedTuple):
    """Single stars, for each of some clusters."""

    mass: np.ndarray  # (cluster, point): initial
    magnitude: np.ndarray  # (cluster, point, band): apparent
    reddening: np.ndarray  # (cluster, band): a typical member's dimming by one more magnitude of A_V


def isochrones_of(clusters: Clusters, lattice: IsochroneLattice) -> Isochrones:
    n_ages, n_fehs, n_terms, n_points, n_bands = lattice.coefficients.shape
    place = np.column_stack(
        [np.interp(clusters.loga, lattice.loga, range(n_ages)), np.interp(clusters.feh, lattice.feh, range(n_fehs))]
    )
    ones = np.ones((len(place), 1))
    mass = np.zeros((len(place), n_points))
    _interpolate(lattice.mass[:, :, None], place, ones, mass)
    terms = np.column_stack([ones, *extinction_terms(clusters.av, clusters.rv)])
    table, parts = lattice.coefficients.reshape(n_ages, n_fehs, n_terms, -1), []
    for own_terms in parts_of(np.arange(n_terms)):
        factors = np.zeros((len(place), n_terms))
        factors[:, own_terms] = terms[:, : len(own_terms)]
        parts.append(np.zeros((len(place), n_points * n_bands), np.float32))
        _interpolate(table, place, factors, parts[-1])
    magnitude = summed_light(parts).astype(np.float32, copy=False).reshape(-1, n_points, n_bands)
    isochrones = Isochrones(mass, magnitude, typical_reddening(lattice, clusters.av, clusters.rv))
    _displace(isochrones, 5 * np.log10(clusters.distance), clusters.model_errors * MODEL_ERRORS, lattice.giant_share)
    return isochrones


def typical_reddening(lattice: IsochroneLattice, av: np.ndarray, rv: np.ndarray) -> np.ndarray:
    """The dimming (cluster, band) by one more magnitude of A_V, of a solar mass at the lattice's middle age."""
    age, feh, step = len(lattice.loga) // 2, np.abs(lattice.feh).argmin(), 0.1
    star = lattice.coefficients[age, feh, :, np.abs(lattice.mass[age, feh] - 1).argmin()].T
    less, more = reddened_magnitudes(star, av + np.array([[0], [step]]), rv)
    return ((more - less) / step).astype(np.float32)


@kernel
def _interpolate(table: np.ndarray, lattice_place: np.ndarray, factors: np.ndarray, result: np.ndarray) -> None:
    """For each row of `result`, blend `table` (age, feh, term, value) at a fractional (age, feh) and sum its terms."""
    for row in range(len(result)):
        age, feh = lattice_place[row]
        first_age, first_feh = min(int(age), table.shape[0] - 2), min(int(feh), table.shape[1] - 2)
        blend = result[row]
        for corner_age in range(first_age, first_age + 2):
            for corner_feh in range(first_feh, first_feh + 2):
                share = (1 - abs(age - corner_age)) * (1 - abs(feh - corner_feh))
                for term in range(table.shape[2]):
                    values, factor = table[corner_age, corner_feh, term], np.float32(share * factors[row, term])
                    for index in range(len(blend) if factor else 0):
                        blend[index] += factor * values[index]


@kernel
def _displace(isochrones: Isochrones, modulus: np.ndarray, errors: np.ndarray, giant_share: np.ndarray) -> None:
    """Move isochrones from 1 kpc to their distances, and by the models' errors."""
    for cluster in range(len(modulus)):
        error, reddening, node = errors[cluster], isochrones.reddening[cluster], 0
        colours = reddening - reddening.mean()
        for point, mass in enumerate(isochrones.mass[cluster]):
            while node < len(ERROR_MASSES) - 2 and mass > ERROR_MASSES[node + 1]:
                node += 1
            share = min(max((mass - ERROR_MASSES[node]) / (ERROR_MASSES[node + 1] - ERROR_MASSES[node]), 0), 1)
            grey = modulus[cluster] + error[-3] + (1 - share) * error[node] + share * error[node + 1]
            hot = share * (node == len(ERROR_MASSES) - 2) * (1 - giant_share[point])
            redder = hot * error[-2] + giant_share[point] * error[-1]
            for band in range(len(colours)):
                isochrones.magnitude[cluster, point, band] += grey + redder * colours[band]
