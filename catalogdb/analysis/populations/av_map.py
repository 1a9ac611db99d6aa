"""A population's dust, cell by cell, as images with a world coordinate system."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from astropy.io import fits
from astropy.wcs import WCS

from catalogdb.analysis.populations.tables import STATUSES
from catalogdb.base.cells import SquareCells
from catalogdb.base.display import Readable
from catalogdb.errors import CatalogError
from catalogdb.export.outputs import appearing_whole, check_target
from catalogdb.wording import call

MAX_CELLS = 25_000_000
# The images beside the mean A_V: a FITS extension -> the quantity whose median it holds, and its unit
PARTS = {
    "FOREGROUND": ("av_foreground", "mag"),
    "LAYER": ("av_layer", "mag"),
    "SIGMA": ("av_sigma", ""),
    "SHARE": ("layer_share", ""),
}


@dataclass(frozen=True, repr=False)
class AvMap(Readable):
    """Images indexed [y, x], with north up and east to the left. A cell without a fit is NaN, as FITS has it."""

    av: np.ndarray  # the median of the posterior of the stars' mean A_V
    av_low: np.ndarray  # its 16th percentile
    av_high: np.ndarray  # and its 84th
    n_stars: np.ndarray  # within the window
    status: np.ndarray  # an index of STATUSES
    parts: Mapping[str, np.ndarray]  # av_foreground, av_layer, av_sigma and layer_share
    cells: SquareCells
    release: str
    disk: bool

    @classmethod
    def of(cls, rows: Sequence[Mapping[str, Any]], cells: SquareCells, release: str, disk: bool) -> "AvMap":
        """From rows like those of `populations`."""
        require_mappable(cells)
        x, y = (np.array([row[name] for row in rows]) for name in ("cell_x", "cell_y"))

        def image(values: Sequence[Any], empty: np.generic) -> np.ndarray:
            pixels = np.full((cells.height, cells.width), empty)
            pixels[y, x] = [empty if value is None else value for value in values]
            return pixels

        def column(name: str) -> np.ndarray:
            return image([row.get(name) for row in rows], np.float32(np.nan))

        av, low, high = (column(f"av_{statistic}") * (2 if disk else 1) for statistic in ("p50", "p16", "p84"))
        n_stars = image([row.get("n_stars") for row in rows], np.int32(0))
        status = image([STATUSES.index(row["status"]) for row in rows], np.uint8(STATUSES.index("too_few_stars")))
        parts = {quantity: column(f"{quantity}_p50") for quantity, _ in PARTS.values()}
        return cls(av, low, high, n_stars, status, parts, cells, release, disk)

    @property
    def av_error(self) -> np.ndarray:
        """Half the span of the 68% interval."""
        return (self.av_high - self.av_low) / 2

    @cached_property
    def wcs(self) -> WCS:
        """For cells in pixels, it is linear, and gives the catalog's x and y."""
        wcs, cells = WCS(naxis=2), self.cells
        wcs.wcs.crpix = 0.5 - np.array(cells.corner) / cells.side
        if cells.middle:
            wcs.wcs.ctype, wcs.wcs.radesys, wcs.wcs.crval = ["RA---TAN", "DEC--TAN"], "ICRS", cells.middle
            wcs.wcs.cdelt = [-cells.side / 3600, cells.side / 3600]
        else:
            wcs.wcs.ctype, wcs.wcs.cunit, wcs.wcs.cdelt = ["X", "Y"], ["pix", "pix"], [cells.side, cells.side]
        return wcs

    def _parts(self) -> Iterator[str]:
        cells = self.cells
        yield (
            f"Map of A_V: {self.n_stars.sum():,} stars in {cells.width} by {cells.height} cells of "
            f"{cells.side:g} {cells.unit}."
        )
        least, median, most = np.nanquantile(self.av, [0, 0.5, 1])
        doubled = ", doubled for a disk" if self.disk else ""
        yield (
            f"It runs from {least:.2f} to {most:.2f} mag, with a median of {median:.2f}{doubled}. "
            f"A cell's typical error is {np.nanmedian(self.av_error):.2f}."
        )
        counts = np.bincount(self.status.ravel(), minlength=len(STATUSES))
        yield f"Cells: {', '.join(f'{count:,} {flag}' for flag, count in zip(STATUSES, counts, strict=True) if count)}."

    def write(self, path: str | Path, overwrite: bool = False) -> None:
        """As FITS: the mean A_V, then ERROR, NSTARS, P16, P84, STATUS, FOREGROUND, LAYER, SIGMA and SHARE.

        :param path: The file to write.
        :param overwrite: Replace it if it exists.
        """
        check_map_path(path, overwrite)

        def header(unit: str = "", **cards: Any) -> fits.Header:
            header = self.wcs.to_header()
            header.update({"BUNIT": unit} if unit else {}, **cards)
            return header

        of_av = header("mag", DISK=(self.disk, "A_V is doubled, for the whole column of a disk"))
        images = [
            fits.PrimaryHDU(self.av, of_av),
            fits.ImageHDU(self.av_error, of_av, "ERROR"),
            fits.ImageHDU(self.n_stars, header(), "NSTARS"),
            fits.ImageHDU(self.av_low, of_av, "P16"),
            fits.ImageHDU(self.av_high, of_av, "P84"),
            fits.ImageHDU(self.status, header(**{f"STATUS{n}": flag for n, flag in enumerate(STATUSES)}), "STATUS"),
            *(fits.ImageHDU(self.parts[quantity], header(unit), name) for name, (quantity, unit) in PARTS.items()),
        ]
        with appearing_whole(path, overwrite) as draft:
            fits.HDUList(images).writeto(draft)


def check_map_path(path: str | Path, overwrite: bool) -> None:
    if Path(path).suffix.lower() not in (".fits", ".fit"):
        raise CatalogError(f"This writes FITS, so {path} must end in .fits. For a picture, use {call('plot.av_map')}.")
    check_target(path, overwrite)


def require_mappable(cells: SquareCells) -> None:
    if cells.width * cells.height > MAX_CELLS:
        raise CatalogError(
            f"That map has {cells.width:,} by {cells.height:,} cells, and the limit is {MAX_CELLS:,}. Use larger ones."
        )
