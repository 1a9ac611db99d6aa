"""A star's spectral energy distribution: the data as they were fitted, against the models."""

import re
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from catalogdb import sql
from catalogdb.base.xp import SAME_PHOTONS
from catalogdb.errors import CatalogError
from catalogdb.plots.band_names import band_labels
from catalogdb.plots.residuals import by_wavelength
from catalogdb.plots.star import Star
from catalogdb.plots.style import (
    BLUE,
    GRAY,
    INK,
    PAGE_WIDTH,
    VERMILION,
    new_axes,
    new_figure,
    set_caption,
    use_plain_log_ticks,
)
from catalogdb.storage.bands import described_bands

if TYPE_CHECKING:
    from catalogdb.fitter.physics.passband import Passband
    from catalogdb.plots.spectrum import Spectrum

DETECTION_SIGMAS = 2.0
DUSTY_AV = 0.2  # mag, from which the spectrum is also shown without its dust
_MARGIN = 1.4  # the factor in wavelength that is shown beyond the outermost bands
_XP_REACH_UM = (0.42, 0.85)  # with the margin, they take in the whole spectrum
_LETTER_WIDTH, _LINE_HEIGHT = 0.013, 0.025  # of a band's name, over the axes' width


def sed(star: Star) -> Figure:
    from catalogdb.plots.spectrum import AB_ZERO_POINT_JY, best_spectrum, passbands
    from catalogdb.plots.xp import XpFit

    rows = {row["band"]: row for row in star.sample.rows(f"FROM {star.sample.view('residuals', star.condition)}")}
    bands, known = by_wavelength(star.sample, list(rows)), described_bands(star.sample.grid)
    xp = XpFit.of(star)
    is_fitted = np.array([not (xp and band in SAME_PHOTONS) for band in bands])
    if unknown := [band for band in bands if band not in known]:
        raise CatalogError(f"The wavelength of {unknown[0]} is unknown. The view `residuals` has this star's fluxes.")
    wavelength = np.array([known[band].pivot_um for band in bands])
    to_jansky = AB_ZERO_POINT_JY * 10 ** (-0.4 * np.array([known[band].ab_offset for band in bands]))
    flux, error, model = (
        to_jansky * [rows[band][column] for band in bands] for column in ("flux", "flux_err", "model_flux")
    )
    unit, per_jansky = _unit_for(max(flux.max(), error.min()))
    flux, error, model = flux * per_jansky, error * per_jansky, model * per_jansky
    curves = passbands(star, bands)
    widths = np.transpose([_half_widths(curves.get(band), known[band].pivot_um) for band in bands])

    figure = new_figure(PAGE_WIDTH - 0.5, 5.9 if xp else 4.9)
    heights = (3.3, 1, 1) if xp else (3.3, 1)
    cells = figure.add_gridspec(len(heights), 1, height_ratios=heights)
    above = new_axes(figure, cells[0], xscale="log", yscale="log", ylabel=rf"$F_\nu$ ({unit})")
    below = new_axes(figure, cells[-1], sharex=above, xlabel="Wavelength (µm)", ylabel=r"Residual ($\sigma$)")
    reach = [*wavelength, *(_XP_REACH_UM if xp else ())]
    above.set_xlim(min(reach) / _MARGIN, max(reach) * _MARGIN)
    if star.fit["draw_model_id"]:
        low, high = np.percentile(_drawn_fluxes(star, bands), [2.5, 97.5], axis=0) * to_jansky * per_jansky
        above.vlines(wavelength, low, high, color=VERMILION, alpha=0.3, linewidth=6, label="Posterior, 95%")
    above.plot(wavelength, model, "s", color=VERMILION, fillstyle="none", markersize=7, zorder=3, label="Best model")
    shown = _draw_data(above, wavelength[is_fitted], widths[:, is_fitted], flux[is_fitted], error[is_fitted])
    if not is_fitted.all():
        above.plot(
            wavelength[~is_fitted], flux[~is_fitted], "o", color=GRAY, markersize=3.5, zorder=4, label="Not fitted"
        )
    if xp:
        shown = np.append(shown, xp.draw_spectrum(above, per_jansky))
        xp.draw_residuals(new_axes(figure, cells[1], sharex=above, ylabel="XP (%)"))
    above.set_ylim(_flux_range(shown, model))
    if spectrum := best_spectrum(star, {band: rows[band]["model_flux"] for band in bands}):
        _draw_spectrum(above, spectrum, per_jansky)
    figure.legend(
        loc="outside lower center", ncols=4 if xp else 6, fontsize=8, frameon=False, handlelength=1.3, columnspacing=1.0
    )
    above.tick_params(which="both", labelbottom=False, top=False)
    _draw_residuals(below, wavelength[is_fitted], ((flux - model) / error)[is_fitted])
    for axis in (above.xaxis, above.yaxis):
        use_plain_log_ticks(axis)
    _name_bands(above, wavelength, list(band_labels(bands).values()))
    set_caption(figure, star.caption)
    return figure


def _drawn_fluxes(star: Star, bands: list[str]) -> np.ndarray:
    """(draw, band)."""
    from catalogdb.fitter.derived import shifts
    from catalogdb.fitter.reddening import reddened_magnitudes
    from catalogdb.models.field.grid import FieldGrid

    grid, fit = star.sample.grid, star.fit
    field = FieldGrid(grid)
    file = "models" if star.is_resolved else "coefficients"
    columns = [f"{band}_flux" for band in bands] if star.is_resolved else field.columns(bands)
    query = sql.load(
        "plots/drawn_models",
        columns=", ".join(map(sql.identifier, columns)),
        models=sql.path_literal(grid.folder / f"{file}.parquet"),
        model_ids=sql.literal(fit["draw_model_id"]),
    )
    values = np.column_stack(list(star.sample.arrays(query).values()))
    if star.is_resolved:
        return values
    distance, av, rv = (np.array(fit[f"draw_{name}"]) for name in ("distance", "av", "rv"))
    scale = (1 + np.log(10) * np.array(fit["draw_dlogl"] or 0)) / distance**2
    magnitudes = reddened_magnitudes(field.by_band(bands, values), av, rv)
    if fit["draw_place"]:
        magnitudes += shifts(field.slopes(bands)[fit["draw_model_id"]], np.array(fit["draw_place"]))
    return 10 ** (-0.4 * magnitudes) * scale[:, None]


def _half_widths(passband: "Passband | None", pivot_um: float) -> np.ndarray:
    """How far below and above its pivot a band has half of its peak throughput, in µm."""
    if passband is None:
        return np.zeros(2)
    ends_um = passband.wavelength_aa[passband.throughput >= passband.throughput.max() / 2][[0, -1]] / 1e4
    return ((ends_um - pivot_um) * (-1, 1)).clip(0)


def _draw_data(
    axes: Axes, wavelength: np.ndarray, widths: np.ndarray, flux: np.ndarray, error: np.ndarray
) -> np.ndarray:
    """Returns the height at which each band is shown."""
    seen = flux > DETECTION_SIGMAS * error
    heights = np.where(seen, flux, np.maximum(flux, 0) + DETECTION_SIGMAS * error)
    for which, errors, marker, size, label in (
        (seen, error[seen], "o", 3.5, "Observed"),
        (~seen, None, "v", 5.5, rf"{DETECTION_SIGMAS:g}$\sigma$ upper limit"),
    ):
        if which.any():
            points = wavelength[which], heights[which], errors, widths[:, which]
            axes.errorbar(*points, fmt=marker, color=INK, markersize=size, linewidth=0.7, zorder=4, label=label)
    return heights


def _flux_range(shown: np.ndarray, model: np.ndarray) -> tuple[float, float]:
    """It holds the data, and the model unless that is far below them."""
    return max(min(shown.min(), model.min()), shown.min() / 300) / 2.5, max(shown.max(), model.max()) * 1.8


def _draw_spectrum(axes: Axes, spectrum: "Spectrum", per_jansky: float) -> None:
    first, last = np.searchsorted(spectrum.wavelength_um, axes.get_xlim())
    part = slice(max(first - 1, 0), last + 1)
    wavelength = spectrum.wavelength_um[part]
    axes.plot(wavelength, spectrum.jansky[part] * per_jansky, color=BLUE, linewidth=0.8, label=spectrum.label)
    if spectrum.av >= DUSTY_AV:
        dust_free, (bottom, top) = spectrum.dust_free_jansky[part] * per_jansky, axes.get_ylim()
        axes.plot(wavelength, dust_free, color="#BBBBBB", linewidth=0.6, zorder=1, label="Without dust")
        axes.set_ylim(bottom, np.clip(1.25 * dust_free.max(), top, 10 * top))


def _name_bands(axes: Axes, wavelength: np.ndarray, names: list[str]) -> None:
    """Along the top, moved apart where they would touch, each with a line to its wavelength."""
    from scipy.optimize import isotonic_regression

    places = np.interp(np.log(wavelength), np.log(axes.get_xlim()), (0, 1))
    width = _LETTER_WIDTH * (1 + max(len(re.sub(r"\\mathrm|[$_{}]", "", name)) for name in names))
    is_level = width * len(names) < 0.7
    gaps = (width if is_level else min(_LINE_HEIGHT, 1 / len(names))) * np.arange(len(names))
    style: dict[str, Any] = {"va": "baseline"} if is_level else {"va": "bottom", "rotation": 90}
    moved = isotonic_regression(places - gaps).x.clip(0, 1 - gaps[-1]) + gaps
    for name, place, own in zip(names, moved, places, strict=True):
        axes.plot([own, own, place], [0.98, 1, 1.025], color=GRAY, lw=0.5, clip_on=False, transform=axes.transAxes)
        axes.text(place, 1.045, name, fontsize=8.5, ha="center", transform=axes.transAxes, **style)


def _draw_residuals(axes: Axes, wavelength: np.ndarray, sigmas: np.ndarray) -> None:
    axes.axhspan(-1, 1, color=GRAY, alpha=0.18, linewidth=0)
    axes.axhline(0, color=GRAY, linewidth=0.6)
    axes.plot(wavelength, sigmas, "o", color=INK, markersize=3.5)
    reach = max(2.9, 1.25 * np.abs(sigmas).max(initial=0))
    axes.set_ylim(-reach, reach)


def _unit_for(jansky: float) -> tuple[str, float]:
    """The unit in which a flux density reads best, and how many make a jansky."""
    steps = int(np.clip(-np.floor(np.log10(jansky) / 3), 0, 3))
    return ("Jy", "mJy", "µJy", "nJy")[steps], 1000.0**steps
