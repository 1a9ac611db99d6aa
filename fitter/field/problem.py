"""What the field-star engine is given, and what it gives back."""

from typing import NamedTuple

import numpy as np

from catalogdb.fitter.field.galaxy import Galaxy
from catalogdb.fitter.measurements import PREDICTED

MEASURED = ("parallax", "av", *PREDICTED)
LEAST_CONSTRAINTS = 4  # one more than distance, A_V and R_V
DETECTION_SIGMA = 3.5  # noise reaches this in one of eight bands for one row in 500

N_COMPONENTS = 20  # of a model's XP spectrum; a multiple of four
# A spectrum's χ² is |target - factor @ components|² + other_chi2, with distance and dust added to the first three.
SPECTRUM = np.dtype(
    [
        ("factor", np.float32, (N_COMPONENTS, N_COMPONENTS)),  # upper triangular
        ("target", np.float32, (N_COMPONENTS,)),
        ("other_chi2", np.float32),
        ("least_chi2", np.float32),  # about what the best model leaves of the first term; it only steers the sampling
        ("blur_scale", np.float32),  # a node's squared spread in units of this star's errors, over the table's
        ("magnitude", np.float32),  # the bands' mean
        ("log_normalization", np.float64),
        ("n_bands", np.int64),
    ],
    align=True,
)

# How stars are spread in distance.
GALACTIC, FLAT, KNOWN = range(3)


class Priors(NamedTuple):
    """The priors on distance, dust and a star's departure from its model.

    Here a modulus is 5 log10(d / kpc), and a normal is (mean, spread).
    """

    distance_prior: int
    galaxy: Galaxy
    populations: np.ndarray  # `ModelPrior.normals`
    known_modulus: tuple[float, float]  # normal; used if the distance prior is KNOWN
    modulus_range: tuple[float, float]
    modulus_step: float  # of a sightline's tables
    av_range: tuple[float, float]
    rv_range: tuple[float, float]
    rv: tuple[float, float]  # normal
    has_galactic_dust: bool  # or else A_V is uniform wherever no map holds
    dust_scatter_mag: float
    motion_outlier_fraction: float
    model_errors: tuple[float, float, float]  # the spreads of DEPARTURES


class Effort(NamedTuple):
    min_ess: int
    max_points: int
    precise_factor: int  # on both, for a star with any of PREDICTED
    n_draws: int
    exhaustive: bool


class Spectra(NamedTuple):
    """The stars' XP spectra, and the models'."""

    row: np.ndarray  # int32, per star; -1 without a spectrum
    likelihoods: np.ndarray  # of SPECTRUM
    table: np.ndarray  # (row of the models, column): the components, their squared spread, padding, and their slopes

    @classmethod
    def none(cls, n_stars: int) -> "Spectra":
        return cls(np.full(n_stars, -1, np.int32), np.zeros(0, SPECTRUM), np.zeros((0, 4), np.float32))

    def n_bands(self) -> np.ndarray:
        return np.append(self.likelihoods["n_bands"], 0)[self.row]


class Stars(NamedTuple):
    """One row per star, in float64. NaN marks what was not measured."""

    seed: np.ndarray  # uint64
    direction: np.ndarray  # (star, 3): a unit vector in Galactic coordinates
    total_av: np.ndarray  # through the whole Galaxy
    flux: np.ndarray  # (star, band)
    flux_error: np.ndarray
    measured: np.ndarray  # (star, MEASURED)
    measured_error: np.ndarray
    proper_motion: np.ndarray  # (star, the fields of ProperMotion)
    spectra: Spectra

    def n_bands(self) -> np.ndarray:
        return np.count_nonzero(~np.isnan(self.flux), axis=1) + self.spectra.n_bands()

    def has_predicted(self) -> bool:
        return not np.isnan(self.measured[:, -len(PREDICTED) :]).all()

    def n_constraints(self, priors: Priors) -> np.ndarray:
        """Every band and measurement, and a known distance. Without a band, they constrain no model's brightness."""
        others = np.count_nonzero(~np.isnan(self.measured), axis=1) + (priors.distance_prior == KNOWN)
        return np.where(self.n_bands() > 0, self.n_bands() + others, 0)


class Dust(NamedTuple):
    """The map along the stars' sightlines, in float32."""

    row: np.ndarray  # int32, per star; -1 where the map says nothing
    moduli: np.ndarray  # (node,)
    av_mean: np.ndarray  # (row, node)
    av_std: np.ndarray
    reliable_moduli: np.ndarray  # (row, 2)
    starts_flat: bool = False  # before its first node, a map is either constant or proportional to distance
    tail_share: float = 0.0  # of the stars, which the map does not describe

    @classmethod
    def unmapped(cls, n_stars: int) -> "Dust":
        profiles = np.zeros((3, 0, 2), np.float32)
        return cls(np.full(n_stars, -1, np.int32), np.zeros(2, np.float32), profiles[0], profiles[1], profiles[2])


class Results(NamedTuple):
    """One row per star. The evidence is NaN for a star that was not fitted."""

    log_evidence: np.ndarray
    ess: np.ndarray
    chi2_min: np.ndarray
    p_white_dwarf: np.ndarray
    best: np.ndarray  # (star, 6): model id, distance, A_V, R_V, place and the departure in log L at the smallest χ²
    statistics: np.ndarray  # (star, FIELD_QUANTITIES, STATISTICS)
    drawn_models: np.ndarray  # (2, star, draw), int32: model id and place
    draws: np.ndarray  # (6, star, draw): distance, A_V, R_V and DEPARTURES
