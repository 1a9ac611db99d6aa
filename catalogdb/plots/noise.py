"""A noise model: each band's errors and completeness, and the joint completeness over colour and magnitude."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure

from catalogdb.base.bands import known_bands
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.resolved.artificial_stars import Tests
from catalogdb.fitter.resolved.noise import BandCurve, NoiseCurves
from catalogdb.models.noise.model import NoiseModel
from catalogdb.plots.band_names import band_labels
from catalogdb.plots.style import BLUE, DENSITY, INK, VALUES, VERMILION, add_colorbar, new_axes, new_figure, set_caption
from catalogdb.wording import argument, call

_MOST_POINTS = 3000
_BANDS_IN_A_ROW = 3
_REACH = 0.8  # of the errors shown, as a share of the flux


def _magnitude(flux: np.ndarray) -> np.ndarray:
    return -np.log(flux) / LN_FLUX_PER_MAG


def noise_figure(model: NoiseModel, color: Sequence[str] = (), density_bin: int = 0) -> Figure:
    name, bands, n_bins = model.asset.name, model.bands, len(model.density_edges) + 1
    if not 0 <= density_bin < n_bins:
        raise CatalogError(f"The noise model {name!r} has the bins of source density 0 to {n_bins - 1}.")
    if color and (len(set(color)) != 2 or len(color) != 2 or not set(color) <= set(bands)):
        raise CatalogError(f"For {argument('color')}, give two of the bands {', '.join(bands)}.")
    if not isinstance(noise := model.part(density_bin, bands), NoiseCurves):
        raise CatalogError(
            f"The noise model {name!r} was imported, so it has no artificial stars to show. "
            f"Make one from them with {call('noise.build')}."
        )
    tests, labels = model.tests(density_bin, bands), list(band_labels(bands).values())
    n_columns = min(len(bands), _BANDS_IN_A_ROW)
    n_rows, has_plane = -(-len(bands) // n_columns), len(bands) > 1
    figure = new_figure(0.7 + 2.3 * n_columns + 3.3 * has_plane, 0.9 + 2.7 * n_rows)
    panels = figure.add_gridspec(
        2 * n_rows,
        n_columns + has_plane,
        height_ratios=[2, 1] * n_rows,
        width_ratios=[1] * n_columns + [1.3] * has_plane,
    )
    for band, curve in enumerate(noise.curves):
        row, column = divmod(band, n_columns)
        errors = new_axes(figure, panels[2 * row, column])
        complete = new_axes(figure, panels[2 * row + 1, column], sharex=errors, xlabel=f"Input {labels[band]} (mag)")
        _draw_errors(errors, curve, tests, band)
        complete.plot(_magnitude(curve.flux), curve.completeness, color=BLUE, linewidth=1.4)
        complete.set_ylim(0, 1.05)
        complete.locator_params("x", nbins=4, integer=True)
        errors.tick_params(labelbottom=False, labelleft=not column)
        complete.tick_params(labelleft=not column)
        if not column:
            errors.set_ylabel("Error / input flux")
            complete.set_ylabel("Completeness")
    if has_plane:
        blue, red = [bands.index(band) for band in color] or [(len(bands) - 2) // 2, len(bands) // 2]
        plane = new_axes(figure, panels[:, -1], xlabel=f"{labels[blue]} − {labels[red]} (mag)")
        plane.set_ylabel(f"{labels[red]} (mag)")
        _draw_plane(plane, noise, tests, _color_terms(bands, blue, red), blue, red)
    where = f", density bin {density_bin}" * (n_bins > 1)
    counted = f"{len(tests.inputs):,} artificial stars; " if tests else ""
    set_caption(figure, f"Noise model {name}{where}: {counted}lines are the bias, and the scatter about it")
    return figure


def _draw_errors(axes: Axes, curve: BandCurve, tests: Tests | None, band: int) -> None:
    if tests:
        injected, measured = (flux[tests.recovered[:, band], band] for flux in (tests.inputs, tests.measured))
        x, y = _magnitude(injected), measured / injected - 1
        if len(x) <= _MOST_POINTS:
            axes.scatter(x, y, 4, BLUE, linewidths=0, alpha=0.6)
        else:
            limits = [(x.min(), x.max()), (-_REACH, _REACH)]
            axes.hist2d(x, y, 90, range=limits, cmap=DENSITY, norm=LogNorm(), rasterized=True)
    magnitude, bias, scatter = _magnitude(curve.flux), curve.bias / curve.flux, curve.scatter / curve.flux
    axes.axhline(0, color=INK, linewidth=0.6)
    axes.plot(magnitude, bias, color=VERMILION, linewidth=1.4)
    axes.plot(magnitude, bias - scatter, magnitude, bias + scatter, color=VERMILION, linewidth=0.9, linestyle="--")
    axes.set(xlim=(magnitude.min() - 0.5, magnitude.max() + 0.5), ylim=(-_REACH, _REACH))


def _color_terms(bands: Sequence[str], blue: int, red: int) -> np.ndarray:
    """Each band less the red one, for a unit colour. As in a blackbody's Wien tail, that is linear in wavenumber."""
    known = known_bands()
    wavenumber = np.array([1 / known[band].pivot_um if band in known else np.nan for band in bands])
    terms = np.nan_to_num((wavenumber - wavenumber[red]) / (wavenumber[blue] - wavenumber[red] or np.nan))
    terms[blue] = 1
    return terms


def _draw_plane(axes: Axes, noise: NoiseCurves, tests: Tests | None, terms: np.ndarray, blue: int, red: int) -> None:
    tested = _magnitude(tests.inputs[:, blue] / tests.inputs[:, red]) if tests else np.empty(0)
    colors = np.nanpercentile(tested, [0.5, 99.5]) + np.array([-0.1, 0.1]) if np.isfinite(tested).any() else (-0.5, 3)
    reds = _magnitude(noise.curves[red].flux[[-1, 0]]) + np.array([-0.2, 0.5])
    x, y = np.meshgrid(np.linspace(colors[0], colors[1], 120), np.linspace(reds[0], reds[1], 240))
    flux = np.exp(-LN_FLUX_PER_MAG * (y.reshape(-1, 1) + x.reshape(-1, 1) * terms))
    chance = noise.recovered(np.arange(x.size), flux).reshape(x.shape)
    image = axes.pcolormesh(x, y, chance, cmap=VALUES, vmin=0, vmax=1, rasterized=True)
    axes.contour(x, y, chance, [0.5], colors="white", linewidths=0.8)
    axes.invert_yaxis()
    add_colorbar(axes, image, f"Completeness in {noise.n_needed} bands together")
