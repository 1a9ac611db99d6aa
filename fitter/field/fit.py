"""The four steps of a field-star fit, star by star."""

import math
from typing import NamedTuple

import numpy as np

from catalogdb.fitter.constants import FIELD_QUANTITIES, STATISTICS
from catalogdb.fitter.field.descend import Frontier, descend, start_at_root
from catalogdb.fitter.field.draws import save_draws
from catalogdb.fitter.field.dust_prior import column_space
from catalogdb.fitter.field.galaxy import normal_mass
from catalogdb.fitter.field.integrate import Points, Round, integrate, pool
from catalogdb.fitter.field.keep import Kept, keep_models, keep_nodes
from catalogdb.fitter.field.models import Models
from catalogdb.fitter.field.photometry import BAND
from catalogdb.fitter.field.predictions import OBSERVED
from catalogdb.fitter.field.problem import LEAST_CONSTRAINTS, N_COMPONENTS, Dust, Effort, Priors, Results, Stars
from catalogdb.fitter.field.report import ReportSpace, polish_best, summarize_points
from catalogdb.fitter.field.sightline import Sightline
from catalogdb.fitter.field.star import Star, StarSpace, prepare_star
from catalogdb.fitter.jit import entry_step, inline
from catalogdb.fitter.lane_math import LN_SQRT_2PI
from catalogdb.fitter.lanes import WIDTH
from catalogdb.fitter.rng import random_bits, uniform

_USUAL_EFFICIENCY = 0.7  # effective sample size per point
_MOST_GROWTH = 2.0  # of a round over all the rounds before it
_NODES_PER_POINT = 16  # room in the frontier


class Workspace(NamedTuple):
    star: StarSpace
    frontier: Frontier
    kept: Kept
    points: Points
    report: ReportSpace


def fit_stars(stars: Stars, models: Models, priors: Priors, dust: Dust, effort: Effort) -> Results:
    """Fit on the calling thread, without the GIL. A star's result depends on nothing but its own row."""
    n_stars, n_bands = stars.flux.shape
    most_points = effort.max_points * (effort.precise_factor if stars.has_predicted() else 1) + WIDTH
    workspace = Workspace(
        StarSpace(
            np.zeros(n_bands, BAND),
            np.zeros(stars.measured.shape[1], OBSERVED),
            Sightline.over(priors.modulus_range, priors.modulus_step),
            column_space(),
            np.zeros(N_COMPONENTS * WIDTH, np.float32),
        ),
        Frontier.for_nodes(
            len(models.weights) if effort.exhaustive else _NODES_PER_POINT * (effort.max_points + WIDTH)
        ),
        Kept.for_points(most_points),
        Points.for_points(most_points),
        ReportSpace.for_points(most_points, effort.n_draws),
    )
    results = Results(
        log_evidence=np.full(n_stars, np.nan),
        ess=np.full(n_stars, np.nan),
        chi2_min=np.full(n_stars, np.nan),
        p_white_dwarf=np.zeros(n_stars, np.float32),
        best=np.zeros((n_stars, 6), np.float32),
        statistics=np.zeros((n_stars, len(FIELD_QUANTITIES), len(STATISTICS)), np.float32),
        drawn_models=np.zeros((2, n_stars, effort.n_draws), np.int32),
        draws=np.zeros((6, n_stars, effort.n_draws), np.float32),
    )
    constrained = np.flatnonzero(stars.n_constraints(priors) >= LEAST_CONSTRAINTS)
    _fit_each(stars, constrained, models, priors, dust, effort, workspace, results)

    rv_volume = priors.rv[1] * normal_mass(*priors.rv, *priors.rv_range)
    results.log_evidence[:] -= LN_SQRT_2PI + math.log(rv_volume * (priors.av_range[1] - priors.av_range[0]))
    return results


@entry_step
def _fit_each(
    stars: Stars,
    indices: np.ndarray,
    models: Models,
    priors: Priors,
    dust: Dust,
    effort: Effort,
    space: Workspace,
    results: Results,
) -> None:
    for index in indices:
        star = prepare_star(stars, index, models, priors, dust, space.star)
        count, log_integral, ess = _sample(star, models, priors, effort, space)
        if abs(log_integral) < math.inf:
            results.p_white_dwarf[index] = summarize_points(
                models, space.points, count, space.report, results.statistics[index]
            )
            results.chi2_min[index] = polish_best(star, models, priors, space.points, count, results.best[index])
            results.log_evidence[index], results.ess[index] = log_integral + star.log_normalization, ess
            if effort.n_draws:
                save_draws(space.points, count, space.report, priors, star.seed, results, index)


@inline
def _sample(star: Star, models: Models, priors: Priors, effort: Effort, space: Workspace) -> tuple[int, float, float]:
    """Add rounds of points, each over a finer frontier, until their effective sample size is enough.

    Returns the number of points, ln of the integral, and that size.
    """
    start_at_root(star, space.frontier)
    n_nodes, count, ess, log_integral = 0, 0, 0.0, 0.0
    factor = effort.precise_factor if len(star.observed) else 1
    min_ess, max_points = factor * effort.min_ess, factor * effort.max_points
    wanted = min_ess / _USUAL_EFFICIENCY
    while ess < min_ess and count < max_points:
        size = WIDTH * math.ceil(min(wanted, max_points - count) / WIDTH)
        round_ = Round(count, size, random_bits(~star.seed, count))
        count += size

        n_nodes = descend(star, models, priors, space.frontier, n_nodes, math.inf if effort.exhaustive else count)
        keep_nodes(space.frontier, n_nodes, space.kept, size, uniform(round_.seed, 0))
        keep_models(models, star.sightline, space.kept, size)
        integrate(star, models, priors, space.kept, space.points, round_)

        log_integral, ess = pool(space.points, count)
        wanted = min(max(1.2 * count * (min_ess / ess - 1), 8.0 * WIDTH), _MOST_GROWTH * count)
    return count, log_integral, ess
