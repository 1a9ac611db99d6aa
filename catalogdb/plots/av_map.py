"""The map of a resolved population's dust, beside its errors."""

import numpy as np
from astropy.visualization.wcsaxes import WCSAxes
from matplotlib.colors import Normalize
from matplotlib.figure import Figure

from catalogdb.analysis.populations.av_map import AvMap
from catalogdb.plots.cloud import clipped_ends, robust_norm
from catalogdb.plots.style import DENSITY, GRAY, PAGE_WIDTH, VALUES, add_colorbar, label_of, new_figure, set_caption


def av_map(image: AvMap) -> Figure:
    cells = image.cells
    figure = new_figure(PAGE_WIDTH, 1.7 + 2.9 * np.clip(cells.height / cells.width, 0.3, 1.6))
    panels = (
        (image.av, VALUES, robust_norm(image.av), f"{'Twice the mean' if image.disk else 'Mean'} $A_V$ (mag)"),
        (image.av_error, DENSITY, Normalize(0, robust_norm(image.av_error).vmax), "Its error (mag)"),
    )
    for place, (values, colors, norm, label) in enumerate(panels, 1):
        axes: WCSAxes = figure.add_subplot(1, 2, place, projection=image.wcs)
        shown = axes.imshow(values, origin="lower", cmap=colors, norm=norm, interpolation="nearest")
        axes.coords.grid(color=GRAY, alpha=0.4, linewidth=0.4)
        names = map(label_of, ("ra", "dec")) if cells.middle else ("x (pixels)", "y (pixels)")
        for coordinate, name in zip(axes.coords, names, strict=True):
            if cells.middle:
                coordinate.set_format_unit("deg", decimal=True, show_decimal_unit=True)
            coordinate.set_ticks(number=4)
            coordinate.set_ticklabel(size=9, exclude_overlapping=True, simplify=False)
            coordinate.set_axislabel(name)
        axes.coords[1].set_ticklabel_visible(place == 1)
        add_colorbar(axes, shown, label, location="bottom", extend=clipped_ends(shown))
    side = f"{cells.side:g}{'″' if cells.middle else ' pixels'}"
    set_caption(figure, f"Release {image.release}: {image.n_stars.sum():,} stars; cells of {side}")
    return figure
