"""Square cells over a field: on the sky, in a gnomonic (TAN) projection, or in an image's pixels."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np

from catalogdb.base.sky import unit_vectors
from catalogdb.errors import CatalogError

MOST_CELLS_ACROSS = 2**30

Positions = tuple[np.ndarray, np.ndarray]  # ra and dec in degrees, or x and y in pixels
Batches = Callable[[], Iterable[Positions]]  # each call goes through all the stars


@dataclass(frozen=True)
class SquareCells:
    """A cell is at column x and row y, from 0. On the sky, x runs west and y north, as in a picture."""

    side: float  # in arcsec, or pixels
    corner: tuple[float, float]  # where cell (0, 0) begins, in the same unit
    width: int
    height: int
    middle: tuple[float, float] | None  # the ra and dec that the projection touches; None for pixels

    @classmethod
    def on_sky(cls, batches: Batches, side: float) -> "SquareCells":
        """The fewest cells that cover the stars, centred on them. The stars' order has no effect."""
        middle = _direction(_bounds(np.array(unit_vectors(*batch)) for batch in batches()).mean(axis=0))
        low, high = _bounds(_projected(middle, *batch) for batch in batches())
        if not np.isfinite([low, high]).all():
            raise CatalogError("These stars span more than a hemisphere, which no flat map can show.")
        counts = np.floor((high - low) / side) + 1
        return cls._checked(side, (low + high - counts * side) / 2, counts, middle)

    @classmethod
    def in_pixels(cls, batches: Batches, side: float) -> "SquareCells":
        """The cells' edges are multiples of their side."""
        first, last = np.floor(_bounds(np.array(batch) for batch in batches()) / side)
        return cls._checked(side, first * side, last - first + 1, None)

    @classmethod
    def _checked(
        cls, side: float, corner: np.ndarray, counts: np.ndarray, middle: tuple[float, float] | None
    ) -> "SquareCells":
        if counts.max() > MOST_CELLS_ACROSS:
            raise CatalogError(f"These stars span {counts.max():.3g} cells. Use larger ones, or select fewer stars.")
        return cls(side, (float(corner[0]), float(corner[1])), int(counts[0]), int(counts[1]), middle)

    @property
    def unit(self) -> str:
        return "arcsec" if self.middle else "pixels"

    def numbers(self, first: np.ndarray, second: np.ndarray) -> np.ndarray:
        """Each position's cell, as y * width + x, or -1 beyond them all."""
        plane = _projected(self.middle, first, second) if self.middle else np.array([first, second])
        x, y = (plane - np.array(self.corner)[:, None]) / self.side
        rounding = 1e-9  # of a cell: the outermost stars stay inside
        inside = (x > -rounding) & (x < self.width + rounding) & (y > -rounding) & (y < self.height + rounding)
        column, row = (
            np.clip(np.where(inside, place, 0), 0, count - 1).astype(np.int64)
            for place, count in ((x, self.width), (y, self.height))
        )
        return np.where(inside, row * self.width + column, -1)

    def place(self, number: int) -> tuple[int, int]:
        """A cell's x and y."""
        return number % self.width, number // self.width

    def label(self, number: int) -> str:
        return "x{}y{}".format(*self.place(number))

    def centre(self, number: int) -> tuple[float, float]:
        """As ra and dec, or in pixels."""
        across, up = np.add(self.corner, np.add(self.place(number), 0.5) * self.side)
        if self.middle is None:
            return float(across), float(up)
        return _direction(np.array([1, np.radians(-across / 3600), np.radians(up / 3600)]) @ _axes(self.middle))


def _bounds(batches: Iterable[np.ndarray]) -> np.ndarray:
    """The least and the greatest along each axis, of batches that are (axis, star)."""
    ends = np.array([(batch.min(axis=1), batch.max(axis=1)) for batch in batches if batch.size])
    return np.array([ends[:, 0].min(axis=0), ends[:, 1].max(axis=0)])


def _direction(vector: np.ndarray) -> tuple[float, float]:
    x, y, z = vector
    return float(np.degrees(np.arctan2(y, x)) % 360), float(np.degrees(np.arctan2(z, np.hypot(x, y))))


def _axes(middle: tuple[float, float]) -> np.ndarray:
    """Unit vectors toward a position, and east and north of it."""
    ra, dec = middle
    return np.array(unit_vectors(np.array([ra, ra + 90, ra]), np.array([dec, 0, dec + 90]))).T


def _projected(middle: tuple[float, float], ra: np.ndarray, dec: np.ndarray) -> np.ndarray:
    """Arcseconds west and north, or NaN on the far side of the sky. Each star's depend on that star alone."""
    x, y, z = unit_vectors(ra, dec)
    toward, east, north = (axis[0] * x + axis[1] * y + axis[2] * z for axis in _axes(middle))
    return np.degrees(np.array([-east, north]) / np.where(toward > 0, toward, np.nan)) * 3600
