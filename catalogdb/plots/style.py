"""The look that all figures share. It is set on each figure, never on matplotlib's global settings."""

import io
import re
from typing import Any, Literal

import numpy as np
from matplotlib import colormaps, rc_context
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.cm import ScalarMappable
from matplotlib.colors import ListedColormap, LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from catalogdb.plots.band_names import band_label
from catalogdb.plots.quantities import QUANTITIES
from catalogdb.plots.text import plain

PAGE_WIDTH = 7.1  # inches: two columns of a journal

# Okabe and Ito's colours and the viridis family stay distinct under the common kinds of colour blindness.
BLUE, SKY, VERMILION, INK, GRAY = "#0072B2", "#56B4E9", "#D55E00", "#222222", "#777777"
VALUES = colormaps["viridis"]
DENSITY = ListedColormap(colormaps["Blues"](np.linspace(0.15, 1, 256)))

_COLUMNS = {
    "ra": "Right ascension (deg)",
    "dec": "Declination (deg)",
    "l": "Galactic longitude (deg)",
    "b": "Galactic latitude (deg)",
    "parallax": "Parallax (mas)",
    "pmra": r"$\mu_{\alpha *}$ (mas / yr)",
    "pmdec": r"$\mu_\delta$ (mas / yr)",
    "chi2_min": r"$\chi^2_\mathrm{min}$",
    "n_bands": "Number of bands",
    "count(*)": "Stars per cell",
} | {f"{name}_{kind}": shown.label for name, shown in QUANTITIES.items() for kind in ("p50", "mean", "best")}


class NotebookFigure(Figure):
    """Shows itself in a notebook, which a plain Figure does only once pyplot has been loaded."""

    def savefig(self, *arguments: Any, **options: Any) -> None:
        with rc_context({"pdf.fonttype": 42, "ps.fonttype": 42}):  # journals refuse the default, Type 3 fonts
            super().savefig(*arguments, **options)

    def _repr_png_(self) -> bytes:
        self.savefig(picture := io.BytesIO(), format="png", dpi=110)
        return picture.getvalue()


def new_figure(
    width: float, height: float, layout: Literal["constrained", "compressed"] | None = "constrained"
) -> Figure:
    return NotebookFigure((width, height), layout=layout)


def new_axes(figure: Figure, *place: Any, **options: Any) -> Axes:
    axes = figure.add_subplot(*place, **options)
    axes.minorticks_on()
    axes.tick_params(which="both", direction="in", top=True, right=True, labelsize=9)
    return axes


def label_of(expression: str) -> str:
    """A column's name and unit, or else the SQL itself."""
    if magnitude := re.fullmatch(r'"?(\w+)_mag"?', expression.strip()):
        return f"{band_label(magnitude[1])} (mag)"
    return _COLUMNS.get(expression.strip().lower()) or plain(expression)


def set_caption(figure: Figure, text: str) -> None:
    """What the figure was made from. `figure.suptitle("")` removes it."""
    figure.suptitle(plain(text, int(figure.get_figwidth() * 15.5)), fontsize=8.5, color=GRAY)


def add_colorbar(axes: Axes, colors: ScalarMappable, label: str, **options: Any) -> None:
    options.setdefault("pad", 0.02)
    bar = axes.figure.colorbar(colors, ax=axes, label=label, aspect=28, **options)
    bar.ax.tick_params(labelsize=9)
    if isinstance(colors.norm, LogNorm):
        if bar.orientation == "vertical":
            use_plain_log_ticks(bar.ax.yaxis)
        else:  # where the labels stand side by side
            use_plain_log_ticks(bar.ax.xaxis, most_divided_decades=2.5)


def use_plain_log_ticks(axis: Axis, most_divided_decades: float = 3.5) -> None:
    """0.2, 0.5, 1, 2 in place of powers of ten. Call it once the limits are set."""
    decades = np.ptp(np.log10(axis.get_view_interval()))
    divided = (1, 2, 5) if decades > 1.3 else (1, 1.5, 2, 3, 5, 7) if decades > 0.45 else None
    steps = (1,) if decades > most_divided_decades else divided
    axis.set_major_locator(LogLocator(subs=steps) if steps else MaxNLocator(6, steps=[1, 2, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
    axis.set_minor_formatter(NullFormatter())
