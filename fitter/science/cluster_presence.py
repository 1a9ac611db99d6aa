"""Whether there is a cluster at all.

Old field dwarfs follow an isochrone too, each at its own distance, so a fit finds "members" in any field. What marks a
cluster is that they crowd at one distance.
"""

import numpy as np

from catalogdb.fitter.science.cluster import class_log_odds
from catalogdb.fitter.science.cluster_prior import Clusters
from catalogdb.fitter.science.cluster_stars import Candidates
from catalogdb.fitter.science.isochrones import IsochroneLattice

SHIFTS_MAG = np.arange(-36, 37) * 0.05  # in distance modulus
SLAB_STEPS = 6  # from a slab's middle to its edge: 15% in distance, as thin as a usual cut in parallax
# In ln L. Added to the slabs, a cluster gained under 2.5 in six of seven simulated bare fields, and 9 or more in the
# real lists of members that the slabs fit best.
CHANCE_GAIN, LEAST_PREFERENCE = 5.0, 3.0
N_ROUNDS = 100


def is_spread_in_distance(samples: Clusters, stars: Candidates, lattice: IsochroneLattice) -> bool:
    """Whether the isochrone's stars lie in thick slabs, and not at one distance. False if they cannot tell."""
    likelihoods = _by_shift(samples, stars, lattice)
    windows = np.lib.stride_tricks.sliding_window_view(likelihoods, 2 * SLAB_STEPS + 1, axis=0)
    slabs, cluster = windows[::SLAB_STEPS].mean(axis=-1), likelihoods[SHIFTS_MAG == 0]
    as_cluster, as_slabs, as_both = map(_best_mixture, (cluster, slabs, np.vstack([cluster, slabs])))
    gain = as_both - as_slabs
    return gain < CHANCE_GAIN and as_slabs - as_cluster > gain + LEAST_PREFERENCE


def _by_shift(samples: Clusters, stars: Candidates, lattice: IsochroneLattice) -> np.ndarray:
    """(shift, star): the likelihood over the field's density, with the median cluster moved and no strays."""
    moved = Clusters.of(np.tile(np.median(np.column_stack(samples), axis=0), (len(SHIFTS_MAG), 1)))
    moved = moved._replace(distance=moved.distance * 10 ** (SHIFTS_MAG / 5), stray_fraction=np.zeros(len(SHIFTS_MAG)))
    single, binary, _ = class_log_odds(moved, stars, lattice, stars.half_kept_mag(np.inf))
    return 1 - stars.p_comoving + np.exp(np.logaddexp(single, binary))


def _best_mixture(likelihoods: np.ndarray) -> float:
    """ln L of the best shares of (part, star) and of the field, by expectation and maximization."""
    parts = np.vstack([likelihoods, np.ones(likelihoods.shape[1])])
    shares = np.full(len(parts), 1 / len(parts))
    for _ in range(N_ROUNDS):
        shares *= np.mean(parts / (shares @ parts), axis=1)
    return float(np.log(shares @ parts).sum())
