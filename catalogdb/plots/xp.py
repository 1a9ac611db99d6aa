"""A star's XP spectrum beside its best model's."""

from dataclasses import dataclass

import numpy as np
from matplotlib.axes import Axes

from catalogdb.base.xp import XP_FLUX
from catalogdb.fitter.constants import CELL_LABELS, LN_FLUX_PER_MAG
from catalogdb.fitter.derived import shifts
from catalogdb.fitter.reddening import PIVOT_RV
from catalogdb.fitter.xp.bands import EDGES, WAVELENGTH_NM, band_means, is_usable
from catalogdb.plots.star import Star
from catalogdb.plots.style import GRAY, INK

_JANSKY = 1e26 * 1e-9 / 2.99792458e8 * WAVELENGTH_NM**2  # per W m⁻² nm⁻¹


@dataclass(frozen=True)
class XpFit:
    jansky: np.ndarray  # (sample,): as observed
    residual: np.ndarray  # (band,): observed over model, less 1; NaN for a band that was left out
    error: np.ndarray  # as quoted, and a fraction too
    scatter_mag: np.ndarray  # of stars of its kind about their models

    @classmethod
    def of(cls, star: Star) -> "XpFit | None":
        """None unless the star's fit used a spectrum."""
        release = star.sample.release
        if XP_FLUX not in release.fit_inputs or not star.sample.fitted_config.settings.get("use_xp"):
            return None
        from catalogdb.fitting.engines.xp import observed_bands

        row = star.sample.connection.sql(f"FROM {release.scan} WHERE {star.condition}").to_arrow_table()
        magnitude, error, _ = observed_bands(row, np.array([star.fit["gaia_blending"] or 0.0]))
        if not is_usable(magnitude)[0]:
            return None
        model, scatter = _best_model(star)
        jansky, residual = np.array(row[XP_FLUX][0].as_py(), float) * _JANSKY, 10 ** (0.4 * (model - magnitude[0])) - 1
        return cls(jansky, residual, LN_FLUX_PER_MAG * error[0], scatter)

    def draw_spectrum(self, axes: Axes, per_jansky: float) -> np.ndarray:
        """Returns the heights that the axes should take in."""
        shown = np.where(self.jansky > 0, self.jansky * per_jansky, np.nan)
        axes.plot(WAVELENGTH_NM / 1e3, shown, color=INK, linewidth=0.9, zorder=3.5, label="XP")
        return np.nanpercentile(shown, [5, 100])

    def draw_residuals(self, axes: Axes) -> None:
        axes.axhline(0, color=GRAY, linewidth=0.6)
        points = band_means(WAVELENGTH_NM) / 1e3, 100 * self.residual, 100 * self.error, np.diff(EDGES) / 1e3
        low, high = (100 * np.expm1(side * LN_FLUX_PER_MAG * self.scatter_mag) for side in (-1, 1))
        axes.fill_between(points[0], low, high, color=GRAY, alpha=0.18, linewidth=0)
        axes.errorbar(*points, fmt="o", color=INK, markersize=2, linewidth=0.6)
        reach = max(3.0, 125 * np.nanmax(abs(self.residual)))
        axes.set_ylim(-reach, reach)
        axes.tick_params(which="both", labelbottom=False)


def _best_model(star: Star) -> tuple[np.ndarray, np.ndarray]:
    """Its magnitudes, and the scatter about them."""
    from catalogdb.models.field.grid import FieldGrid
    from catalogdb.models.field.xp import SpectralModels

    fit, grid, models = star.fit, FieldGrid(star.sample.grid), SpectralModels()
    labels, rows = grid.labels(), [fit["best_model_id"]]
    has_place = fit["best_place"] is not None
    slopes = grid.slopes(CELL_LABELS)[rows] if has_place else np.zeros((1, len(CELL_LABELS), 0), np.float32)
    own = {name: values[rows] for name, values in labels.items()}
    magnitudes, changes = models.magnitudes(own, slopes, np.unique(labels.get("smf", 0)))
    if has_place:
        magnitudes += shifts(changes, np.array([fit["best_place"]]))
    components = models.calibration.projection @ magnitudes[0]
    modulus = 5 * np.log10(fit["best_distance"]) - 2.5 * (fit["best_dlogl"] or 0)
    components[:3] += modulus, fit["best_av"], fit["best_av"] * (PIVOT_RV / fit["best_rv"] - 1)
    return components @ models.calibration.components, models.scatter(own, fit["best_av"])
