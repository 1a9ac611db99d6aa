"""Maps of the sky: any SQL expression in HEALPix cells."""

from __future__ import annotations

from dataclasses import dataclass

import healpy
import numpy as np
from astropy.units import deg
from astropy.visualization.wcsaxes import WCSAxes
from astropy.visualization.wcsaxes.frame import EllipticalFrame, RectangularFrame
from astropy.wcs import WCS
from matplotlib.colors import LogNorm, Normalize
from matplotlib.figure import Figure
from matplotlib.patheffects import withStroke

from catalogdb import sql
from catalogdb.errors import CatalogError
from catalogdb.plots.cloud import clipped_ends, robust_norm
from catalogdb.plots.sample import NothingToShow, Sample
from catalogdb.plots.style import GRAY, VALUES, add_colorbar, label_of, new_figure, set_caption
from catalogdb.storage.selection import expression
from catalogdb.wording import call

WIDEST_FIELD_DEG = 60.0  # in radius; stars that spread farther get the whole sky
SMALLEST_FIELD_DEG = 1 / 3600
FIELD_PIXELS, SKY_PIXELS = 640, 1280  # across the image
STARS_PER_CELL = 10
BASE_CELL_DEG = 58.63  # the side of a cell of order 0
COUNT = "count(*)"


@dataclass(frozen=True)
class Field:
    """The circle that holds the stars, in their frame's degrees."""

    longitude: float
    latitude: float
    radius: float
    n_stars: int
    galactic: bool

    @classmethod
    def of(cls, sample: Sample, galactic: bool) -> Field:
        if not sample.release.has_positions:
            raise NothingToShow(
                f"Release {sample.release.name!r} has no sky positions, which a map needs. "
                f"If it has pixels, use {call('plot.scatter')} on them."
            )
        longitude, latitude = ("l", "b") if galactic else ("ra", "dec")
        materialized = "NOT MATERIALIZED" if sample.table else "MATERIALIZED"  # a join is too slow to make twice
        fragments = {"longitude": longitude, "latitude": latitude, "stars": sample.stars, "materialized": materialized}
        row = sample.rows(sql.load("plots/field", **fragments))[0]
        if not row["n_stars"]:
            raise sample.nothing_to_show("a position")
        return cls(row["longitude"], row["latitude"], max(row["radius"], SMALLEST_FIELD_DEG), row["n_stars"], galactic)

    @property
    def is_whole_sky(self) -> bool:
        return self.radius > WIDEST_FIELD_DEG

    def order_for(self, cells_across: float) -> int:
        return max(0, round(np.log2(BASE_CELL_DEG * cells_across / (360 if self.is_whole_sky else 2 * self.radius))))

    def projection(self, cell_deg: float) -> tuple[WCS, tuple[int, int]]:
        """An equal-area projection with east to the left, and its image's shape."""
        if self.is_whole_sky:
            code, middle, shape = "MOL", (0.0 if self.galactic else 180.0, 0.0), (SKY_PIXELS // 2, SKY_PIXELS)
            width = np.degrees(4 * np.sqrt(2)) * 0.9999  # so that the frame lies just inside the sky
        else:
            code, middle, shape = "ZEA", (self.longitude, self.latitude), (FIELD_PIXELS, FIELD_PIXELS)
            width = 2 * min(self.radius + 1.3 * cell_deg, 80)
        wcs = WCS(naxis=2)
        wcs.wcs.ctype = [f"{name}-{code}" for name in (("GLON", "GLAT") if self.galactic else ("RA--", "DEC-"))]
        wcs.wcs.crval, wcs.wcs.crpix = middle, [(shape[1] + 1) / 2, (shape[0] + 1) / 2]
        wcs.wcs.cdelt, wcs.wcs.lonpole = [-width / shape[1], width / shape[1]], 0 if self.is_whole_sky else 180
        return wcs, shape


def sky_map(sample: Sample, value: str, galactic: bool, order: int | None, label: str | None = None) -> Figure:
    field = Field.of(sample, galactic)
    finest = field.order_for(FIELD_PIXELS / 2)
    if order is None:
        order = min(finest, field.order_for(np.clip(np.sqrt(field.n_stars / STARS_PER_CELL) * 1.3, 8, 256)))
        order = max(order, 4) if field.is_whole_sky else order
    elif not 0 <= order <= finest:
        raise CatalogError(
            f"The HEALPix order of this map is from 0 to {finest}; finer cells would be too small to see."
        )
    aggregate, is_own = _aggregate(sample, value)
    pixel = "_galactic_29" if galactic else "_healpix_29"
    query = sql.load("plots/sky_cells", pixel=pixel, order=order, aggregate=aggregate, stars=sample.stars)
    cells = sample.connection.sql(query).to_arrow_table()
    if not len(cells):
        raise sample.nothing_to_show(f"a value of {value}")

    cell_deg, values = BASE_CELL_DEG / 2**order, cells["value"].to_numpy()
    wcs, shape = field.projection(cell_deg)
    image = _paint(wcs, shape, order, cells["cell"].to_numpy(), values)
    norm = robust_norm(values)
    if value == COUNT:
        norm = LogNorm() if values.max() > 200 * values.min() else Normalize(0)
    figure = show_image(image, wcs, norm, label or label_of(value), field.is_whole_sky)
    set_caption(figure, f"{sample.caption(field.n_stars)}; {'' if is_own else 'means in '}cells of {_angle(cell_deg)}")
    return figure


def _aggregate(sample: Sample, value: str) -> tuple[str, bool]:
    """The SQL for a cell's value, and whether the user's is an aggregate: only those give a row for no stars."""
    checked = expression(value)
    if sample.rows(f"SELECT {checked} FROM {sample.stars} WHERE false"):
        return checked, True
    return f"avg({checked}::DOUBLE) FILTER (isfinite({checked}::DOUBLE))", False


def _paint(wcs: WCS, shape: tuple[int, int], order: int, cells: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Each image pixel takes the value of the cell under it. `cells` ascend."""
    longitude, latitude = wcs.array_index_to_world_values(*np.indices(shape))
    on_sky, image = np.isfinite(longitude + latitude), np.full(shape, np.nan)
    under = healpy.ang2pix(2**order, longitude[on_sky], latitude[on_sky], nest=True, lonlat=True)
    places = np.minimum(np.searchsorted(cells, under), len(cells) - 1)
    image[on_sky] = np.where(cells[places] == under, values[places], np.nan)
    return image


def show_image(image: np.ndarray, wcs: WCS, norm: Normalize, label: str, is_whole_sky: bool = False) -> Figure:
    figure = new_figure(7.5, 4.5) if is_whole_sky else new_figure(6.4, 5.0, "compressed")
    axes: WCSAxes = figure.add_subplot(
        projection=wcs, frame_class=EllipticalFrame if is_whole_sky else RectangularFrame
    )
    colors = axes.imshow(image, origin="lower", cmap=VALUES, norm=norm, interpolation="nearest")
    axes.coords.grid(color=GRAY, alpha=0.4, linewidth=0.4)
    names = ("l", "b") if wcs.wcs.ctype[0].startswith("GLON") else ("ra", "dec")
    for coordinate, name in zip(axes.coords, names, strict=True):
        coordinate.set_format_unit("deg", decimal=True, show_decimal_unit=True)
        coordinate.set_ticklabel(size=9, exclude_overlapping=True, simplify=False)
        coordinate.set_axislabel(label_of(name))
    if is_whole_sky:
        _label_whole_sky(axes, names)
    placement = {"location": "bottom", "shrink": 0.6, "pad": 0.04} if is_whole_sky else {}
    add_colorbar(axes, colors, label, extend=clipped_ends(colors), **placement)
    return figure


def _label_whole_sky(axes: WCSAxes, names: tuple[str, str]) -> None:
    """Longitudes lie along the equator, over the map, so they need an outline."""
    longitude, latitude = axes.coords
    longitude.set_ticks(spacing=60 * deg)
    longitude.set_ticklabel(size=9, path_effects=[withStroke(linewidth=2, foreground="white")])
    longitude.set_axislabel_visibility_rule("always")
    longitude.set_axislabel(" ")
    latitude.set_ticks(spacing=30 * deg)
    latitude.set_axislabel(" ")
    axes.set_title("Galactic" if names[0] == "l" else "Equatorial (ICRS)", loc="left", fontsize=9, y=0.94)


def _angle(degrees: float) -> str:
    if degrees >= 1:
        return f"{degrees:.3g}°"
    return f"{degrees * 60:.3g}′" if degrees >= 1 / 60 else f"{degrees * 3600:.3g}″"
