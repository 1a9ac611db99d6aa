"""Hess diagrams of a population fit: the stars, the model, and the significance of their difference."""

from typing import Any

import numpy as np
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from scipy.special import ndtri, pdtr, pdtrc

from catalogdb.analysis.populations.comparison import compare
from catalogdb.analysis.populations.stored import StoredPopulation
from catalogdb.errors import CatalogError, suggest
from catalogdb.plots.band_names import band_labels
from catalogdb.plots.cloud import clipped_ends
from catalogdb.plots.history import caption
from catalogdb.plots.style import DENSITY, PAGE_WIDTH, add_colorbar, new_axes, new_figure, set_caption

FAINTEST_SHOWN = 0.05  # of a star in a bin of the model
MOST_SIGMAS = 5


def hess(
    stored: StoredPopulation, label: str | None, blue: str | None, red: str | None, magnitude: str | None
) -> Figure:
    stars = compare(stored, label)
    shown = _bands(stars.bands, stars.observed, blue, red, magnitude)
    columns = [stars.bands.index(band) for band in shown]
    (x, y, _), (model_x, model_y, drawn) = (_places(flux[:, columns]) for flux in (stars.observed, stars.drawn))
    if not len(x):
        raise CatalogError(f"No star of the fit has a positive flux in each of {', '.join(shown)}. Choose other bands.")
    n_bins = int(np.clip(1.6 * len(x) ** 0.35, 12, 70))
    edges = _edges(x, n_bins, 0.003, 0.15), _edges(y, round(1.4 * n_bins), 0.0005, 0)
    observed = np.histogram2d(x, y, edges)[0].T
    model = np.histogram2d(model_x, model_y, edges, weights=stars.weights[drawn])[0].T

    figure, names = new_figure(PAGE_WIDTH, 4.3), band_labels(list(dict.fromkeys(shown)))
    counts: dict[str, Any] = {"cmap": DENSITY, "norm": LogNorm(FAINTEST_SHOWN * 4, max(observed.max(), model.max(), 2))}
    is_empty = (observed == 0) & (model < FAINTEST_SHOWN)
    panels: dict[str, tuple[np.ndarray, dict[str, Any]]] = {
        "Observed": (np.ma.masked_equal(observed, 0), counts),
        "Model": (np.ma.masked_less(model, FAINTEST_SHOWN), counts),
        "Observed − model": (
            np.ma.array(significance(observed, np.maximum(model, stars.weights.min() / 2)), mask=is_empty),
            {"cmap": "RdBu_r", "norm": Normalize(-MOST_SIGMAS, MOST_SIGMAS)},
        ),
    }
    for place, (title, (image, colors)) in enumerate(panels.items(), 1):
        axes = new_axes(figure, 1, 3, place, xlabel=f"{names[shown[0]]} − {names[shown[1]]} (mag)")
        mesh = axes.pcolormesh(*edges, image, rasterized=True, **colors)
        axes.set_ylim(edges[1][-1], edges[1][0])
        axes.set_title(title, fontsize=10)
        axes.set_ylabel(f"{names[shown[2]]} (mag)" * (place == 1))
        axes.tick_params(labelleft=place == 1)
        if colors is counts:
            add_colorbar(axes, mesh, "Stars per bin", location="bottom")
        else:
            add_colorbar(axes, mesh, "Significance (σ)", location="bottom", extend=clipped_ends(mesh))
    set_caption(figure, f"{caption(stored, label, stars.n_regions, len(stars.observed))} in the window")
    return figure


def significance(observed: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """The normal deviate that is as rare as a Poisson count, with half of the count's own chance in each tail."""
    before = np.maximum(observed - 1, 0)
    below = (pdtr(observed, expected) + np.where(observed > 0, pdtr(before, expected), 0)) / 2
    above = (pdtrc(observed, expected) + np.where(observed > 0, pdtrc(before, expected), 1)) / 2
    return np.where(below < above, 1, -1) * ndtri(np.minimum(below, above).clip(1e-300))


def _bands(bands: list[str], flux: np.ndarray, blue: str | None, red: str | None, magnitude: str | None) -> list[str]:
    """By default the colour is of the two bands that most stars have, with the bluer first."""
    for band in (blue, red, magnitude):
        if band is not None and band not in bands:
            raise CatalogError(f"The population was not fitted in {band!r}. {suggest(band, bands)}")
    by_count = [bands[index] for index in np.argsort(-(flux > 0).sum(axis=0), kind="stable")]
    spare = [band for band in by_count if band not in (blue, red)]
    if blue is None and red is None and len(spare) > 1:
        blue, red = sorted(spare[:2], key=bands.index)
    elif spare:
        blue, red = blue or spare[0], red or spare[0]
    if blue is None or red is None or blue == red:
        raise CatalogError(f"A colour needs two bands, and the population was fitted in {', '.join(bands)}.")
    return [blue, red, magnitude or red]


def _places(flux: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Colours and magnitudes, and which stars have them."""
    positive = flux.min(axis=1) > 0
    blue, red, height = -2.5 * np.log10(flux[positive].T)
    return blue - red, height, positive


def _edges(values: np.ndarray, n_bins: int, tail: float, margin: float) -> np.ndarray:
    low, high = np.quantile(values, [tail, 1 - tail])
    room = max(margin * (high - low), 0.05 - (high - low), 1e-6)
    return np.linspace(low - room, high + room, n_bins + 1)
