"""From the sampler's draws to the quantities that are reported, and back."""

from collections.abc import Iterator

import numpy as np

from catalogdb.analysis.populations.priors import modulus_of
from catalogdb.analysis.populations.result import PopulationFit
from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.population.forms import FEH_LEVELS, History, feh_levels, values_of_levels
from catalogdb.fitter.population.lattice import mean_av
from catalogdb.fitter.population.problem import Draws, Problem, Solution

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


def _pressed(problem: Problem, draws: dict[str, np.ndarray]) -> Iterator[str]:
    """The quantities whose median is nearer to an end of the range than their own spread. No dust is no limit."""
    for name in ("distance", "av_foreground", "imf_slope", "loga", "feh"):
        low, high = problem.ranges.get("modulus" if name == "distance" else name, (0, 0))
        values = modulus_of(draws[name]) if name == "distance" else draws[name]
        low_end = -np.inf if name == "av_foreground" and low == 0 else low
        if low < high and min(np.median(values) - low_end, high - np.median(values)) < values.std():
            yield name


def summarize(problem: Problem, solution: Solution, n_stars: int) -> PopulationFit:
    values, mass, form = solution.draws.values, solution.draws.mass, solution.form
    missing = np.full(len(mass), np.nan)
    draws = {name: values.get(name, missing) for name in _AS_SAMPLED} | {
        "distance": 10 ** (values["modulus"] / 5 - 2),
        "av": mean_av(values),
        "mass_formed": mass.sum(axis=1),
        "model_error_mag": np.full(len(mass), solution.draws.model_error / LN_FLUX_PER_MAG),
        **dict.fromkeys(FEH_LEVELS, missing),
        "n_contaminants": solution.draws.n_contaminants,
    }
    edges, history = np.empty(0), {name: np.empty((len(mass), 0)) for name in ("sfr", "cumulative", "feh")}
    if isinstance(form, History):
        edges, years, feh = np.array(form.bin_edges), form.years_in_bins, form.mean_feh(values)
        shares = mass / np.maximum(mass.sum(axis=1, keepdims=True), 1e-300)
        history = {
            "sfr": mass @ (years > 0) / years.sum(axis=0),
            "cumulative": solution.draws.cumulative[:, (years > 0).argmax(axis=0)],
            "feh": feh @ years / years.sum(axis=0),
        }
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
    return Draws(values, fit.history["sfr"][row] * np.diff(10**fit.loga_edges), *errors)
