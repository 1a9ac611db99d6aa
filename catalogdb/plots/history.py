"""A population's history: its rate of star formation, the cumulative form of that, and its metallicity by age."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from catalogdb.analysis.populations.result import PopulationFit
from catalogdb.analysis.populations.stored import StoredPopulation
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import LEVELS
from catalogdb.plots.style import BLUE, INK, new_axes, new_figure, set_caption, use_plain_log_ticks
from catalogdb.wording import call

SHADES = {"95%": (0, 4, 0.18), "68%": (1, 3, 0.35)}  # -> two of LEVELS, and the opacity
MEDIAN = 2


def history(stored: StoredPopulation, label: str | None, linear: bool) -> Figure:
    """Without a label, the regions are added up."""
    if stored.is_single:
        raise CatalogError(f"{stored.name!r} is a single population, so it has no history. See {call('plot.hess')}.")
    fits = list(stored.fits(label).values())
    draws = added_up(fits)
    ages = 10 ** (fits[0].loga_edges[: draws["sfr"].shape[1] + 1] - 9)
    figure = new_figure(5.2, 7.0)
    rate = new_axes(figure, 3, 1, 1, xscale="linear" if linear else "log", ylabel=r"SFR ($M_\odot$ / yr)")
    share = new_axes(figure, 3, 1, 2, sharex=rate, ylabel="Share of the mass formed", ylim=(0, 1.03))
    metals = new_axes(figure, 3, 1, 3, sharex=rate, ylabel="Mean [M/H]", xlabel="Age (Gyr)")

    _draw(rate, ages.repeat(2)[1:-1], draws["sfr"].repeat(2, axis=1))
    _draw(metals, ages.repeat(2)[1:-1], draws["feh"].repeat(2, axis=1))
    # The rate is constant within a bin, so the share is linear in age, whatever the axis.
    between = np.union1d(ages, np.geomspace(ages[0], ages[-1], 300))
    _draw(share, between, np.array([np.interp(between, ages, np.append(row, 0)) for row in draws["cumulative"]]))

    rate.set(xlim=(ages[-1], 0 if linear else ages[0]))
    _frame_rate(rate, draws["sfr"])
    if not linear:
        use_plain_log_ticks(metals.xaxis)
    for axes in (rate, share):
        axes.tick_params(labelbottom=False)
    share.legend(loc="lower right", fontsize=8.5, edgecolor="none")
    figure.align_ylabels()
    set_caption(figure, caption(stored, label, len(fits), sum(fit.n_stars for fit in fits)))
    return figure


def caption(stored: StoredPopulation, label: str | None, n_regions: int, n_stars: int) -> str:
    which = f", region {label}" if label is not None else f", sum of {n_regions:,} regions" * stored.is_by_region
    return f"Population {stored.name}{which}: {n_stars:,} stars"


def added_up(fits: list[PopulationFit]) -> dict[str, np.ndarray]:
    """(draw, bin) for the regions together, as far as all reach. Their independent draws are paired at random."""
    n_bins = min(fit.n_bins_reached for fit in fits)
    n_draws, rng = max(len(fit.history["sfr"]) for fit in fits), np.random.default_rng(0)
    sfr = metals = np.zeros((n_draws, n_bins))
    for fit in fits:
        chosen = rng.permutation(n_draws) % len(fit.history["sfr"])
        rate = np.maximum(fit.history["sfr"][chosen, :n_bins], np.finfo(np.float32).tiny)
        sfr, metals = sfr + rate, metals + rate * fit.history["feh"][chosen, :n_bins]
    formed = np.cumsum((sfr * np.diff(10 ** fits[0].loga_edges)[:n_bins])[:, ::-1], axis=1)[:, ::-1]
    return {"sfr": sfr, "cumulative": formed / formed[:, :1], "feh": metals / sfr}


def _draw(axes: Axes, ages: np.ndarray, draws: np.ndarray) -> None:
    levels = np.quantile(draws, LEVELS, axis=0)
    axes.plot(ages, levels[MEDIAN], color=INK, linewidth=1.2, label="Median", zorder=3)
    for name, (low, high, alpha) in SHADES.items():
        axes.fill_between(ages, levels[low], levels[high], color=BLUE, alpha=alpha, linewidth=0, label=name)


def _frame_rate(axes: Axes, sfr: np.ndarray) -> None:
    """A bin that the stars hardly constrain does not set the scale."""
    _, _, median, high, highest = np.quantile(sfr, LEVELS, axis=0)
    axes.set_ylim(0, 1.08 * min(highest.max(), max(high.max(), 2 * median.max()), 4 * median.max()))
