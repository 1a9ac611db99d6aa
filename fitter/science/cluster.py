"""A cluster's shared age, metallicity, distance and extinction, from a selection that also holds field stars.

Each star is a single member, a binary member or a field star. Members lie along an isochrone, with their masses summed
out, and share a parallax. Field stars follow a broad distribution that is fitted to the selection itself.
"""

from dataclasses import dataclass

import numpy as np
from scipy.special import ndtri

from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.science.cluster_density import log_odds
from catalogdb.fitter.science.cluster_prior import N_NAMED, ClusterPrior, Clusters
from catalogdb.fitter.science.cluster_stars import Candidates, StarGroups
from catalogdb.fitter.science.isochrones import MODEL_ERRORS, IsochroneLattice, isochrones_of
from catalogdb.fitter.science.sampler import sample_posterior

N_SCOUTS = 4096
PARTICLES_PER_CHUNK = 256
# With more members than this the models' errors dominate, so further faint ones would add only time and false weight.
MOST_MEMBERS = 160
MOST_STRAYS = 0.4  # above this share, the fit is repeated on enough stars to hold that many members

# Errors of the models that only relabel an isochrone, so that no fit can see them.
# Ages: magnetic fields before the main sequence; then rotation and overshoot, which fade in old clusters' small cores.
AGE_ERROR_LOGA, AGE_ERROR_DEX = (7.3, 7.8, 9.0, 9.6), (0.15, 0.1, 0.1, 0.05)
FEH_ERROR_DEX = 0.05  # the Sun's composition, and the scale of the calibrators' spectroscopy
AV_ERROR_MAG = 0.04  # 0.015 mag in an optical colour


@dataclass(frozen=True)
class ClusterFit:
    samples: Clusters
    field_fraction: np.ndarray  # (sample): of all the stars
    p_member: np.ndarray
    p_binary: np.ndarray  # of being a member with a companion bright enough to matter


def fit_cluster(stars: Candidates, lattice: IsochroneLattice, prior: ClusterPrior, threads: int = 1) -> ClusterFit:
    limit = stars.half_kept_mag(MOST_MEMBERS)
    samples = _sample(stars.groups(stars.kept(limit), limit), lattice, prior, threads)
    strays = float(np.median(samples.stray_fraction))
    if strays > MOST_STRAYS and (deeper := stars.half_kept_mag(MOST_MEMBERS / (1 - strays))) > limit:
        limit = deeper
        samples = _sample(stars.groups(stars.kept(limit), limit), lattice, prior, threads)
    single, binary, anything = class_log_odds(samples, stars, lattice, limit)
    member = np.exp(np.logaddexp(single, binary) - anything).clip(max=1)
    p_binary = np.exp(binary - anything).clip(max=1).mean(axis=0)
    return ClusterFit(samples, 1 - member.mean(axis=1), member.mean(axis=0), p_binary)


def with_scale_errors(samples: Clusters, prior: ClusterPrior) -> Clusters:
    """Spread the samples by the errors of the models' scales. They reflect off the prior's limits."""
    errors = {
        "loga": np.interp(samples.loga, AGE_ERROR_LOGA, AGE_ERROR_DEX),
        "feh": FEH_ERROR_DEX,
        "av": AV_ERROR_MAG,
    }
    rng, n_pairs, spread = np.random.default_rng(0), len(samples.loga) // 2, {}
    sizes = ndtri(0.5 + (np.arange(n_pairs) + 0.5) / (2 * n_pairs))
    for name, error in errors.items():
        values, (least, greatest) = getattr(samples, name), getattr(prior, name)
        steps = np.empty(len(values))  # opposite for each two neighbours, so that they add no noise to the median
        steps[np.argsort(values)] = np.outer(rng.permutation(sizes), (1, -1)).ravel()
        span = greatest - least
        spread[name] = greatest - np.abs((values + error * steps - least) % (2 * span) - span) if span else values
    return samples._replace(**spread)


def class_log_odds(
    clusters: Clusters, stars: Candidates, lattice: IsochroneLattice, half_kept_mag: float
) -> np.ndarray:
    """ln of the likelihood over the field's density, as single, binary and anything: (class, cluster, star)."""
    groups = stars.groups(np.arange(len(stars.parallax)), half_kept_mag)
    return _odds_by_lane(clusters, groups, lattice)[..., np.argsort(groups.rows)].transpose(1, 0, 2).astype(float)


def _sample(groups: StarGroups, lattice: IsochroneLattice, prior: ClusterPrior, threads: int) -> Clusters:
    def log_likelihood(parameters: np.ndarray) -> np.ndarray:
        chunks = np.split(parameters, range(PARTICLES_PER_CHUNK, len(parameters), PARTICLES_PER_CHUNK))
        by_lane = (_odds_by_lane(Clusters.of(chunk), groups, lattice)[:, 2] for chunk in chunks)
        return np.concatenate([odds[:, : len(groups.rows)].sum(axis=1, dtype=float) for odds in by_lane])

    n_parameters = N_NAMED + len(MODEL_ERRORS)
    return Clusters.of(sample_posterior(prior.from_unit_cube, log_likelihood, n_parameters, threads, N_SCOUTS).samples)


def _odds_by_lane(clusters: Clusters, groups: StarGroups, lattice: IsochroneLattice) -> np.ndarray:
    isochrones = isochrones_of(clusters, lattice)
    middle = (isochrones.mass[:, 1:] + isochrones.mass[:, :-1]) / 2
    births = InitialMassFunction().density(middle) * middle ** clusters.mass_tilt[:, None] * np.diff(isochrones.mass)
    return log_odds(clusters, isochrones, births, groups)
