"""Fits a population: closes in on the peak with a few stars, then with more, and samples the posterior with all.

Each round places the models on a lattice over the ranges that are still in question (`lattice.py`, `survey.py`),
tabulates the stars' likelihoods (`likelihood.py`) and climbs (`climb.py`). The peak's width gives the next round its
ranges (`zoom.py`) and its patterns (`columns.py`).
"""

from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from catalogdb.fitter.population import zoom
from catalogdb.fitter.population.climb import Peak, climb, log_posterior, near_peak
from catalogdb.fitter.population.columns import Columns, Patterns, Whole
from catalogdb.fitter.population.continuity import Continuity
from catalogdb.fitter.population.forms import History, Single
from catalogdb.fitter.population.gradient import posterior_and_gradient
from catalogdb.fitter.population.hamiltonian import N_CHAINS, Chains, sample
from catalogdb.fitter.population.lattice import Lattice, mean_av
from catalogdb.fitter.population.likelihood import Likelihood
from catalogdb.fitter.population.model import Model, Stars
from catalogdb.fitter.population.parameters import Ranges, Values
from catalogdb.fitter.population.problem import Draws, NothingVisible, Problem, Solution, held_at

_FIRST_TABLE_ENTRIES, _FEWEST_FIRST_STARS, _MOST_FIRST_STARS = 20_000_000, 300, 3000
_FEW_STARS, _MANY_STARS = 1000, 10_000
# The size of the patches, where 1 is the usual: for few stars in many bands, and for many stars by the number of bands
_COARSE, _FINE_BY_BANDS = 4, {History: {1: 0.3, 2: 0.3, 3: 0.7}, Single: {1: 0.45, 2: 0.45, 3: 0.7}}
_GROWTH = 8  # in stars, from one round to the next
_MOST_FIRST_ROUNDS, _MOST_FINAL_ROUNDS = 8, 4
_N_SCOUTS, _N_CLIMBERS = 256, 3
_N_TRIALS, _WIDENINGS = 192, (1, 1.5, 1, 2.5)  # patterns come from so many likely points, spread wider in turn
_WANTED_SIGMAS, _NEEDED_SIGMAS = 4.5, 2.5  # the reach of a new range, and of one that still serves
_PROBE_ENTRIES, _PROBE_STARS = 10_000_000, (300, 1000)
_N_JUDGED, _MOST_MISFIT, _BULK_MISFIT = 32, 1, 0.2  # as variances of the error in ln L
# The largest table that is sampled whole. A single population's lattice is small, and needs nearly as many patterns.
_MOST_WHOLE_ENTRIES = {History: 3_000_000, Single: 200_000_000}


@dataclass(frozen=True)
class _Guess:
    """What one round hands to the next."""

    ranges: Ranges
    mass_shares: dict[int, float]  # of the bins of source density
    model_error: float
    best: Values
    trials: Values
    count_shares: np.ndarray  # of the stars, by block and then for the contaminants


@dataclass(frozen=True)
class _Round:
    likelihood: Likelihood
    peak: Peak
    has_served: bool  # whether its lattice and columns suit the points that it was judged by
    guess: _Guess


@dataclass(frozen=True)
class _Fit:
    problem: Problem
    stars: Stars  # in random order
    rng: np.random.Generator

    def few_stars(self, ranges: Ranges, most: int = _MOST_FIRST_STARS) -> Stars:
        """As many as a table with every node and class can have."""
        n_columns = np.prod(self.problem.form.within(ranges).shape) * Lattice.covering(ranges).size
        return self.stars.first(np.clip(_FIRST_TABLE_ENTRIES // n_columns, _FEWEST_FIRST_STARS, most))

    def first_round(self) -> _Round:
        """Climbs from the best of some scouts from the prior."""
        problem, (bins, counts) = self.problem, np.unique(self.stars.density_bin, return_counts=True)
        mass_shares = dict(zip(bins.tolist(), counts / counts.sum(), strict=True))
        model = problem.model(problem.ranges, mass_shares, problem.model_errors[len(problem.model_errors) // 2])
        if not model.seen.any():
            raise NothingVisible
        likelihood = Likelihood.of(model, stars := self.few_stars(problem.ranges), Whole(model), problem.apply)
        n_blocks = model.form.shape[0]
        roots = np.tile(np.sqrt(np.append(np.full(n_blocks, 0.8 / n_blocks), 0.2) * stars.size), (_N_SCOUTS, 1))
        scouts = np.hstack([roots, self.rng.standard_normal((_N_SCOUTS, len(model.parameters.free)))])
        heights = np.concatenate([log_posterior(likelihood, some) for some in np.split(scouts, 8)])
        peaks = [climb(likelihood, scout, problem.apply) for scout in scouts[np.argsort(-heights)[:_N_CLIMBERS]]]
        return self.judged(likelihood, max(peaks, key=lambda peak: peak.log_posterior))

    def round(self, guess: _Guess, stars: Stars, is_whole: bool = False) -> _Round:
        return self.judged(*self._climbed(guess, stars, is_whole))

    def _climbed(self, guess: _Guess, stars: Stars, is_whole: bool) -> tuple[Likelihood, Peak]:
        model, counts = (
            self.problem.model(guess.ranges, guess.mass_shares, guess.model_error),
            guess.count_shares * stars.size,
        )
        columns: Columns = Whole(model)
        if not is_whole and stars.size * model.seen.size > _MOST_WHOLE_ENTRIES[type(model.form)]:
            probe = stars.first(np.clip(_PROBE_ENTRIES // model.seen.size, *_PROBE_STARS))
            sums = model.sums(probe.take(model.survey.alike_together(probe.flux)))
            columns = Patterns.of(model, guess.trials, sums, counts)
        likelihood = Likelihood.of(model, stars, columns, self.problem.apply)
        if isinstance(model.form, History):
            rate_per_star = model.mass_per_star(guess.best)[0] / np.diff(model.form.edges_yr)
            likelihood = replace(likelihood, continuity=Continuity(rate_per_star))
        start = np.append(np.sqrt(counts + 0.1), model.parameters.coordinates(guess.best))
        return likelihood, climb(likelihood, start, self.problem.apply)

    def judged(self, likelihood: Likelihood, peak: Peak, likely: np.ndarray | None = None) -> _Round:
        """By some likely points, or else by the Gaussian around the peak."""
        model, priors, counts = likelihood.model, self.problem.ranges, peak.point[: likelihood.n_counts] ** 2
        is_sampled = likely is not None
        likely = peak.draw(_N_TRIALS, 1, self.rng) if likely is None else self.rng.permutation(likely)[:_N_TRIALS]
        best, coordinates = Draws.at(model, peak.point[None]), likely[:, likelihood.n_counts :]
        values, centre = model.parameters.values(coordinates), coordinates.mean(axis=0)
        needed, wanted = (zoom.reach(priors, model, values, sigmas) for sigmas in (_NEEDED_SIGMAS, _WANTED_SIGMAS))
        misfit = likelihood.columns.misfit(model.parameters.values(coordinates[:_N_JUDGED]), counts)
        guess = _Guess(
            ranges=zoom.widened(wanted, priors),
            mass_shares=self._mass_shares(model, best),
            model_error=model.model_error,
            best=best.values,
            trials=model.parameters.values(centre + (coordinates - centre) * np.resize(_WIDENINGS, (len(likely), 1))),
            count_shares=counts / counts.sum(),
        )
        serves = zoom.holds(model, needed) and (is_sampled or zoom.is_fine(model, wanted)) and misfit < _MOST_MISFIT
        return _Round(likelihood, peak, serves, guess)

    def _mass_shares(self, model: Model, best: Draws) -> dict[int, float]:
        """Those with which each bin of source density would have its share of the stars."""
        mass = model.mass_by_class(best.values)[0] * best.mass[0, :, None, None]
        seen = {index: max(np.sum(mass * model.seen_in(index)), 1e-300) for index in model.placed}
        shares = {index: np.mean(self.stars.density_bin == index) / stars for index, stars in seen.items()}
        return {index: share / sum(shares.values()) for index, share in shares.items()}

    def model_error(self, guess: _Guess, most_stars: int) -> float:
        """The most likely one near the guess's, with the distance, the foreground and the IMF held."""
        errors, held = self.problem.model_errors, held_at(guess.best)
        ranges = {**guess.ranges, **{name: held[name] for name in Lattice.covering(guess.ranges).ticks}}
        stars = self.few_stars(ranges, most_stars)

        @cache
        def height(index: int) -> float:
            return self._climbed(replace(guess, ranges=ranges, model_error=errors[index]), stars, True)[1].log_posterior

        index = errors.index(guess.model_error)
        for step in (-1, 1):
            while 0 <= index + step < len(errors) and height(index + step) > height(index):
                index += step
        return errors[index]

    def chains(self, found: _Round, min_ess: int) -> Chains:
        """With every row of the table, if a bulk turns out not to hold where they go."""

        def watched(points: np.ndarray) -> np.ndarray:
            draws = Draws.at(whole.model, points)
            shapes = [draws.values[name] for name in ("modulus", "imf_slope", "loga") if name in draws.values]
            series = draws.mass.sum(axis=1), *draws.cumulative.T, mean_av(draws.values), *shapes
            return np.transpose([np.sort(values).searchsorted(values) for values in series])  # their ranks

        whole, points = found.likelihood, found.peak.draw(N_CHAINS, 0.3, self.rng)
        points[:, : whole.n_counts] = np.abs(points[:, : whole.n_counts])
        for quick in near_peak(whole, found.peak, self.problem.apply), whole:
            target = posterior_and_gradient(quick, self.problem.apply)
            chains = sample(
                target, (points.copy(), found.peak.covariance), whole.n_counts, (watched, min_ess), self.rng
            )
            judged = chains.points[:: len(chains.points) // _N_JUDGED + 1]
            if not quick.bulk or np.var(quick.log_likelihood(judged) - whole.log_likelihood(judged)) < _BULK_MISFIT:
                break
        return chains


def _suited(problem: Problem, n_stars: int) -> Problem:
    """With as much detail as the stars can show.

    Many stars, or a cluster's, show the ripples between patches. Finer ones cost little in few bands, but much in many.
    """
    form, n_bands = problem.form, len(problem.survey.sky_sigma)
    fine = _FINE_BY_BANDS[type(form)]
    if not isinstance(form, History) or n_stars > _MANY_STARS:
        return replace(problem, coarseness=fine.get(n_bands, 1))
    coarseness = _COARSE if n_stars < _FEW_STARS and n_bands not in fine else 1
    return replace(problem, form=History.of_bins(form.bin_edges, form.feh), coarseness=coarseness)


def fit_population(problem: Problem, stars: Stars, min_ess: int, rng: np.random.Generator) -> Solution:
    """Rounds with a few stars find the ranges, and larger ones narrow them. The sampling is repeated if its draws
    leave the ranges or the patterns that it was given.
    """
    problem = _suited(problem, stars.size)
    fit = _Fit(replace(problem, coarseness=max(problem.coarseness, 1)), stars.take(rng.permutation(stars.size)), rng)
    guess = fit.first_round().guess
    guess = replace(guess, model_error=fit.model_error(guess, _MOST_FIRST_STARS))
    for _ in range(_MOST_FIRST_ROUNDS):
        found = fit.round(guess, some := fit.few_stars(guess.ranges), is_whole=True)
        guess = found.guess
        if found.has_served:
            break
    for shrinking in (_GROWTH**2, _GROWTH):
        if stars.size // shrinking > 2 * some.size:
            guess = fit.round(guess, fit.stars.first(stars.size // shrinking)).guess
    fit = replace(fit, problem=problem)
    guess = replace(guess, model_error=fit.model_error(guess, stars.size))

    if not (found := fit.round(guess, fit.stars)).has_served:
        found = fit.round(found.guess, fit.stars)
    for remaining in reversed(range(_MOST_FINAL_ROUNDS)):
        chains, likelihood, peak = fit.chains(found, min_ess), found.likelihood, found.peak
        if (sampled := fit.judged(likelihood, peak, chains.points)).has_served or not remaining:
            break
        ranges = zoom.hull(sampled.guess.ranges, likelihood.model.parameters.ranges)
        # Chains that have not spread would give too few patterns, and the next climb would leave them behind.
        trials = {name: np.ravel([new, found.guess.trials[name]], "F") for name, new in sampled.guess.trials.items()}
        found = fit.round(replace(sampled.guess, ranges=ranges, trials=trials), fit.stars)
    # Less that of a field of contaminants alone, whose likeliest number is that of the stars
    best = likelihood.log_likelihood(peak.point[None])[0] - stars.size * (np.log(stars.size) - 1)
    draws = Draws.at(likelihood.model, chains.points)
    mass_per_star = likelihood.model.mass_per_star(draws.values)
    return Solution(problem.form, draws, chains.ess, sampled.has_served, best, mass_per_star)
