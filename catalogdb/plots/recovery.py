"""Fitted against true values for a simulated release, as in figure 13 of Gordon et al. (2016)."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from catalogdb.analysis.resolved.fitted import Fitted
from catalogdb.analysis.resolved.recovery import PAPER_SCATTER, Recovered, recovered
from catalogdb.errors import CatalogError
from catalogdb.fitter.resolved.marginals import Bins
from catalogdb.fitter.resolved.priors import cells
from catalogdb.plots.quantities import QUANTITIES
from catalogdb.plots.style import DENSITY, INK, VERMILION, new_axes, new_figure, set_caption

_MOST_BINS, _FEWEST_FOR_A_TREND = 40, 10
_LABELS = {name: shown.label for name, shown in QUANTITIES.items()} | {
    "log_mini": r"$\log\,(M_\mathrm{ini}\,/\,M_\odot)$"
}


def recovery_figure(fitted: Fitted) -> Figure:
    found = (recovered(fitted, quantity) for quantity in (*PAPER_SCATTER, "distance"))
    if not (shown := [each for each in found if np.ptp(each.truth)]):
        raise CatalogError(f"The fitted stars of {fitted.release.name!r} are all alike. Simulate more of them.")
    n_columns = min(len(shown), 3 if len(shown) in (5, 6, 9) else 4)
    n_rows = -(-len(shown) // n_columns)
    figure = new_figure(0.3 + 2.5 * n_columns, 0.4 + 2.3 * n_rows)
    for index, quantity in enumerate(shown):
        label = _LABELS[quantity.label]
        _draw(new_axes(figure, n_rows, n_columns, index + 1, xlabel=f"True {label}", ylabel="Posterior mean"), quantity)
    set_caption(
        figure,
        f"Release {fitted.release.name}, config {fitted.config.name}: {len(shown[0].truth):,} stars; "
        "lines are the median and the 16th and 84th percentiles",
    )
    return figure


def _draw(axes: Axes, quantity: Recovered) -> None:
    truth, mean = quantity.truth, quantity.mean
    bins = Bins.of(truth, _MOST_BINS)
    low, high = cells(bins.centres)
    rows = np.linspace(min(low[0], mean.min()), max(high[-1], mean.max()), _MOST_BINS + 1)
    axes.hist2d(truth, mean, [np.append(low, high[-1]), rows], cmap=DENSITY, norm=LogNorm(), rasterized=True)
    axes.axline((rows[0], rows[0]), slope=1, color=INK, linewidth=0.6)
    place = bins.find(truth)
    filled = np.flatnonzero(np.bincount(place) >= _FEWEST_FOR_A_TREND)
    trend = np.reshape([np.percentile(mean[place == index], [16, 50, 84]) for index in filled], (-1, 3))
    axes.plot(bins.centres[filled], trend[:, 1], color=VERMILION, linewidth=1.4)
    axes.plot(bins.centres[filled], trend[:, ::2], color=VERMILION, linewidth=0.9, linestyle="--")
    axes.set_title(f"Scatter {np.std(mean - truth):.2g}", fontsize=9)
