"""Sequential Monte Carlo (Del Moral, Doucet & Jasra 2006), for a few parameters and perhaps several peaks.

Particles are drawn from the prior, and the likelihood is switched on in stages. They live in a space where the prior
is a standard normal, and move by preconditioned Crank-Nicolson steps (Cotter et al. 2013) around a t distribution.
"""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
from scipy.special import ndtr

Batch = Callable[[np.ndarray], np.ndarray]  # one row per particle, in and out

N_PARTICLES = 256
SECOND_TRY_PARTICLES = 4 * N_PARTICLES
KEPT_PER_STAGE = 0.5  # effective share of the particles that survives a stage's reweighting
TARGET_ACCEPTANCE = 0.3
# The squared distance to move, in variances of the particles. At 1, a posterior in a corner of its prior still lagged.
STAGE_TRAVEL = 1.5
MOST_ROUNDS = 5  # of a move
N_FOLDS = 8  # each is moved by the shape of the other seven
PROPOSAL_FREEDOM = 8  # of the t distribution, whose tails reach where the particles have not yet been
FEWEST_FINAL_MOVES, MOST_FINAL_MOVES = 2, 40
FINAL_CORRELATION = 0.25  # with where the particles were; 256 of them measure it to 0.06
LEAST_LEADING_SHARE = 0.1  # of the particles: enough to give a peak's shape
HOPELESS_GAP = 20  # in ln L, with 2 more for each parameter. No volume that a particle could have makes up for it


@dataclass(frozen=True)
class Posterior:
    samples: np.ndarray  # (particle, parameter), equally weighted
    log_evidence: float
    n_evaluations: int


def sample_posterior(
    from_unit_cube: Batch,
    log_likelihood: Batch,
    n_parameters: int,
    threads: int = 1,
    n_scouts: int = N_PARTICLES,
    least_log_evidence: float = -np.inf,
) -> Posterior:
    """Sample a posterior whose prior is the image of the unit cube. The same inputs give the same samples.

    `n_scouts` points are drawn from the prior. Use many where most of the prior gives no hint of the peak.
    A model below `least_log_evidence` is taken as rejected, and its samples are left rough to save time.

    A swarm that still has far to climb at the end descends from a few lucky particles, whose peak may be a minor one.
    A larger swarm then starts afresh, and the one that holds more of the posterior is kept.
    """
    with ThreadPoolExecutor(threads) as pool:
        threads = min(threads, N_PARTICLES // 16)
        apply = pool.map if threads > 1 else map

        def evaluate(points: np.ndarray) -> np.ndarray:
            return np.concatenate(list(apply(log_likelihood, np.array_split(from_unit_cube(ndtr(points)), threads))))

        swarms = []
        for n_particles in (N_PARTICLES, SECOND_TRY_PARTICLES):
            swarms.append(swarm := _Swarm(evaluate, n_scouts * n_particles // N_PARTICLES, n_parameters, n_particles))
            while swarm.power < 1:
                swarm.reweight()
                swarm.move()
            if swarm.log_evidence < least_log_evidence or swarm.settle() <= swarm.usual_spread:
                break
    best = max(swarms, key=_Swarm.log_mass_held)
    points = best.points[:: best.n_particles // N_PARTICLES]
    return Posterior(from_unit_cube(ndtr(points)), best.log_evidence, sum(swarm.n_evaluations for swarm in swarms))


class _Swarm:
    """Particles that sample prior × likelihood ** power."""

    def __init__(self, evaluate: Batch, n_scouts: int, n_parameters: int, n_particles: int) -> None:
        self.evaluate, self.n_particles = evaluate, n_particles
        self.rng = np.random.default_rng(0)
        self.points = self.rng.standard_normal((n_scouts, n_parameters))
        self.log_likelihoods = evaluate(self.points)
        self.n_evaluations = n_scouts
        self.power = self.log_evidence = 0.0
        self.stride = 1.0

    def reweight(self) -> None:
        """Raise the power as far as the particles allow, and resample them."""
        best = self.log_likelihoods.max()
        rises = (1 - self.power) * np.geomspace(1e-8, 1, 100)
        weights = np.exp(rises[:, None] * (self.log_likelihoods - best))
        effective = weights.sum(axis=1) ** 2 / (weights**2).sum(axis=1)
        chosen = np.flatnonzero(effective >= KEPT_PER_STAGE * effective[0])[-1]
        self.power = 1.0 if chosen == len(rises) - 1 else self.power + rises[chosen]
        self.log_evidence += float(rises[chosen] * best + np.log(weights[chosen].mean()))
        cumulative = np.cumsum(weights[chosen])
        marks = (np.arange(self.n_particles) + self.rng.random()) / self.n_particles
        parents = np.searchsorted(cumulative, marks * cumulative[-1])
        self.points, self.log_likelihoods = self.points[parents], self.log_likelihoods[parents]

    @property
    def usual_spread(self) -> float:
        """Of ln L. In one peak it is at most √(n / 2), and more means that only some particles have found the peak."""
        return min(self.log_likelihoods.std(), np.sqrt(self.points.shape[1] / 2))

    def log_mass_held(self) -> float:
        """ln of the posterior's mass where the particles are, but for a constant, were they a Gaussian."""
        log_posterior = self.log_likelihoods - 0.5 * np.sum(self.points**2, axis=1)
        return log_posterior.mean() + 0.5 * np.linalg.slogdet(np.atleast_2d(np.cov(self.points.T)))[1]

    def settle(self) -> float:
        """Move until every parameter forgets its start, and ln L stops climbing. Returns how far it has climbed."""
        start, means = self.points.copy(), []
        for _ in range(MOST_FINAL_MOVES):
            means.append(self.log_likelihoods.mean())
            self._gather_stragglers()
            self.move()
            if len(means) >= FEWEST_FINAL_MOVES:
                climb = self.log_likelihoods.mean() - means[-FEWEST_FINAL_MOVES]
                noise = self.usual_spread * np.sqrt(2 / N_PARTICLES)
                memory = np.mean((start - start.mean(axis=0)) * self.points, axis=0)
                if climb <= 2 * noise and all(
                    memory <= FINAL_CORRELATION * start.std(axis=0) * self.points.std(axis=0)
                ):
                    break
        return self.log_likelihoods.mean() - means[0]

    def _gather_stragglers(self) -> None:
        """Moves alone would take long to bring them to a narrow peak that enough of the others have found."""
        lowest = np.quantile(self.log_likelihoods, 1 - LEAST_LEADING_SHARE) - HOPELESS_GAP - 2 * self.points.shape[1]
        if (is_behind := self.log_likelihoods < lowest).any():
            leaders = self.rng.choice(np.flatnonzero(~is_behind), is_behind.sum())
            self.points[is_behind], self.log_likelihoods[is_behind] = (
                self.points[leaders],
                self.log_likelihoods[leaders],
            )

    def move(self) -> None:
        """Metropolis steps that spread the copies made by resampling."""
        start = self.points.copy()
        centres, shapes = _shapes_of_other_folds(start)
        whiten = np.linalg.inv(shapes)
        travelled = 0.0
        for _ in range(MOST_ROUNDS):
            before = _by_fold(whiten, self.points - centres)
            trial, log_proposal_ratio = self._crank_nicolson(before)
            acceptance = self._try(centres + _by_fold(shapes, trial), log_proposal_ratio)
            self.stride = min(1.0, self.stride * np.exp(acceptance - TARGET_ACCEPTANCE))
            if self.stride < 1:  # at full stride the t distribution fits, and its draws go farther for the cost
                self._try(self.points + self._differences(start), 0.0)
            travelled += np.mean((_by_fold(whiten, self.points - centres) - before) ** 2)
            if travelled >= STAGE_TRAVEL:
                break

    def _crank_nicolson(self, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Steps that would leave a standard t distribution as it is, and ln of the ratio that allows for that."""
        freedom = PROPOSAL_FREEDOM + points.shape[1]
        reach = PROPOSAL_FREEDOM + np.sum(points**2, axis=1)
        scale = np.sqrt(reach / self.rng.chisquare(freedom, len(points)))[:, None]
        trial = np.sqrt(1 - self.stride**2) * points + self.stride * scale * self.rng.standard_normal(points.shape)
        return trial, freedom / 2 * np.log((PROPOSAL_FREEDOM + np.sum(trial**2, axis=1)) / reach)

    def _differences(self, points: np.ndarray) -> np.ndarray:
        """Steps of differential evolution (ter Braak 2006) in a few parameters, which suit each peak's own width."""
        n_particles, n_parameters = points.shape
        first, second = self.rng.integers(n_particles, size=(2, n_particles))
        moved = self.rng.random(points.shape).argsort(axis=1) < self.rng.integers(1, n_parameters, (n_particles, 1))
        return (points[first] - points[second]) * moved * self.rng.uniform(0.1, 1, (n_particles, 1))

    def _try(self, points: np.ndarray, log_proposal_ratio: np.ndarray | float) -> float:
        """Accept or reject one proposal per particle, and return the share accepted."""
        log_likelihoods = self.evaluate(points)
        self.n_evaluations += len(points)
        gain = self.power * (log_likelihoods - self.log_likelihoods) + 0.5 * np.sum(self.points**2 - points**2, axis=1)
        accepted = np.log(self.rng.random(len(points))) < gain + log_proposal_ratio
        self.points[accepted], self.log_likelihoods[accepted] = points[accepted], log_likelihoods[accepted]
        return float(accepted.mean())


def _shapes_of_other_folds(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A centre for each particle, and a Cholesky factor for each fold, from the particles outside that fold.

    A proposal fitted to the particle that it moves is too dense there, so stragglers leave the tails too readily and
    the swarm shrinks at each stage. Folds are runs of particles, which keeps the copies of one parent together.
    """
    fold = np.repeat(np.arange(N_FOLDS), len(points) // N_FOLDS)
    others = [points[fold != number] for number in range(N_FOLDS)]
    covariances = np.array([np.cov(other.T) + 1e-12 * np.eye(points.shape[1]) for other in others])
    return np.mean(others, axis=1)[fold], np.linalg.cholesky(covariances)


def _by_fold(matrices: np.ndarray, points: np.ndarray) -> np.ndarray:
    """Each particle, multiplied by its fold's matrix."""
    return (points.reshape(N_FOLDS, -1, points.shape[1]) @ matrices.transpose(0, 2, 1)).reshape(points.shape)
