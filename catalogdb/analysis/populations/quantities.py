"""From the sampler's draws to the quantities that are reported, and back."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from catalogdb.analysis.populations.priors import distance_of, modulus_of
from catalogdb.analysis.populations.result import PopulationFit
from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.population.forms import FEH_LEVELS, History, feh_levels, values_of_levels
from catalogdb.fitter.population.lattice import mean_av
from catalogdb.fitter.population.problem import Draws, Problem, Solution
from catalogdb.models.population_draws import BY_AGE, HALVES, as_fitted

_AS_SAMPLED = (
    "loga",
    "feh",
    "imf_slope",
    "binary_fraction",
    "av_foreground",
    "av_layer",
    "av_sigma",
    "layer_share",
    "grey_share",
    "steep_share",
    "feh_sigma",
)
_MOST_CONTAMINANTS = 0.5  # of the stars, beyond which the models have failed rather than the field intruded
_LEAST_ESS = 50
_FEWEST_STARS_FOR_REACH = 1000  # a smaller fit is judged as if it had these, and keeps its upper limits
# A range that ends at or beyond these cuts nothing off: there is no less dust than none, or than the thinnest layer.
_NATURAL_ENDS = {
    **dict.fromkeys(("distance", "imf_slope", "loga", "feh"), (-np.inf, np.inf)),
    "av_foreground": (0, np.inf),
    "av_layer": (0.05, np.inf),
    "binary_fraction": (0, 1),
}


def _pressed(problem: Problem, draws: dict[str, np.ndarray]) -> Iterator[str]:
    """The quantities whose median is nearer to an end of the range than their own spread."""
    for name, (least, greatest) in _NATURAL_ENDS.items():
        low, high = problem.ranges.get("modulus" if name == "distance" else name, (0, 0))
        values = modulus_of(draws[name]) if name == "distance" else draws[name]
        ends = [low] * (low > least) + [high] * (high < greatest)
        if low < high and any(abs(np.median(values) - end) < values.std() for end in ends):
            yield name


def _reached(form: History, solution: Solution, n_stars: int) -> np.ndarray:
    """Whether each bin is no older than the oldest that the window can measure.

    Every bin's prior gives it about half a star. Where a star in the window stands for a vast mass, as for old ages in
    a bright window, that half would outweigh the whole galaxy. A bin is measured if it surely has stars, or if a
    constant rate of star formation would give it one.
    """
    in_bin = form.years_in_bins
    if (mass_per_star := solution.mass_per_star) is None:
        return np.ones(in_bin.shape[1], bool)
    stars_per_mass = np.divide(1, mass_per_star, out=np.zeros(mass_per_star.shape), where=mass_per_star > 0)
    steady = np.median(stars_per_mass @ in_bin, axis=0)
    fewest = np.quantile((solution.draws.mass * stars_per_mass) @ (in_bin > 0), 0.025, axis=0)
    is_measured = (steady * max(n_stars, _FEWEST_STARS_FOR_REACH) >= steady.sum()) | (fewest >= 1)
    return np.logical_or.accumulate(is_measured[::-1])[::-1]


def _halves(form: History, mass: np.ndarray) -> dict[str, np.ndarray]:
    split, older_share = np.full((2, len(mass), len(form.bin_edges) - 1), np.nan)
    older = np.flatnonzero(~np.isin(form.loga_edges, form.bin_edges))  # the blocks that start within a bin
    bins = form.years_in_bins[older].argmax(axis=1)
    split[:, bins] = np.take(form.loga_edges, older)
    older_share[:, bins] = mass[:, older] / np.maximum(mass[:, older] + mass[:, older - 1], 1e-300)
    return dict(zip(HALVES, (split, older_share), strict=True))


def summarize(problem: Problem, solution: Solution, n_stars: int) -> PopulationFit:
    values, mass, form = solution.draws.values, solution.draws.mass, solution.form
    if isinstance(form, History):
        reached = _reached(form, solution, n_stars)
        mass = mass * form.years_in_bins[:, reached].any(axis=1)
    missing = np.full(len(mass), np.nan)
    draws = {name: values.get(name, missing) for name in _AS_SAMPLED} | {
        "distance": distance_of(values["modulus"]),
        "av": mean_av(values),
        "mass_formed": mass.sum(axis=1),
        "model_error_mag": np.full(len(mass), solution.draws.model_error / LN_FLUX_PER_MAG),
        **dict.fromkeys(FEH_LEVELS, missing),
        "n_contaminants": solution.draws.n_contaminants,
    }
    edges, history = np.empty(0), {name: np.empty((len(mass), 0)) for name in BY_AGE + HALVES}
    if isinstance(form, History):
        edges, years, feh = np.array(form.bin_edges), form.years_in_bins, form.mean_feh(values)
        shares = mass / np.maximum(mass.sum(axis=1, keepdims=True), 1e-300)
        history = {
            "sfr": mass @ (years > 0) / years.sum(axis=0),
            "cumulative": replace(solution.draws, mass=mass).cumulative[:, (years > 0).argmax(axis=0)],
            "feh": feh @ years / years.sum(axis=0),
        }
        history = {name: np.where(reached, by_bin, np.nan) for name, by_bin in history.items()} | _halves(form, mass)
        draws |= dict(zip(FEH_LEVELS, feh_levels(values).T, strict=True))
        draws["loga"] = np.log10(shares @ (form.edges_yr[1:] + form.edges_yr[:-1]) / 2)
        draws["feh"] = np.sum(shares * feh, axis=1)

    at_limit = tuple(_pressed(problem, draws))
    faults = {
        "poor_fit": np.median(draws["n_contaminants"]) > _MOST_CONTAMINANTS * n_stars + 3,
        "unconverged": not solution.is_settled or solution.ess < _LEAST_ESS,
        "at_limit": bool(at_limit),
    }
    status = next((name for name, holds in faults.items() if holds), "ok")
    return PopulationFit(
        n_stars, status, at_limit, float(solution.ess), float(solution.log_likelihood), draws, edges, history
    )


def typical_draw(fit: PopulationFit) -> Draws:
    """The draw nearest to the medians. The medians themselves need not make a population that fits."""
    columns = np.column_stack([*fit.draws.values(), fit.history["cumulative"]])
    columns = columns[:, np.ptp(columns, axis=0) > 0]
    row = [int(np.sum(((columns - np.median(columns, axis=0)) / columns.std(axis=0)) ** 2, axis=1).argmin())]
    draws = {name: column[row] for name, column in fit.draws.items() if np.isfinite(column[0])}
    values = {name: draws[name] for name in _AS_SAMPLED if name in draws} | {"modulus": modulus_of(draws["distance"])}
    errors = draws["n_contaminants"], float(draws["model_error_mag"][0] * LN_FLUX_PER_MAG)
    if not len(fit.loga_edges):
        return Draws(values, draws["mass_formed"][:, None], *errors)
    del values["loga"]
    values |= values_of_levels(np.column_stack([draws[name] for name in FEH_LEVELS]))
    return Draws(values, as_fitted(fit.loga_edges, fit.history)[1][row], *errors)
