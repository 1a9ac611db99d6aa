"""How the sky is cut up by the density of stars: into tiles, which are the units of work, and those into pixels.

Every cell is a nested Galactic HEALPix pixel. `places` are the stars' finest pixels in ascending order, so a cell's
stars are found by bisection, and the array may be mapped from a file.
"""

from dataclasses import dataclass

import healpy
import numpy as np

from catalogdb.base.healpix import bits_below, finest_range, pixel_count
from catalogdb.fitter.dust.tile import Layout

COARSEST_ORDER, FINEST_BUILT_ORDER = 2, 16  # 15° and 3″
TILE_STARS, BLOCK_STARS, PIXEL_STARS = 16_384, 48, 10  # the most in each
CROWDED = (
    3  # times those: a cell beside such a one is split too, so that a few stars at a field's edge claim little sky
)
REGION_STARS, WIDEST_MARGIN_ORDER = 2000, 5  # a tile's margin is widened for this many stars, up to 1.8°


@dataclass(frozen=True)
class Cells:
    order: np.ndarray
    index: np.ndarray

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, rows: np.ndarray | slice) -> "Cells":
        return Cells(self.order[rows], self.index[rows])

    @property
    def starts(self) -> np.ndarray:
        return finest_range(self.order, self.index)[0]

    def rows(self, places: np.ndarray) -> np.ndarray:
        """(2, cell): the first of each cell's stars, and the one after its last."""
        return np.searchsorted(places, finest_range(self.order, self.index))

    def counts(self, places: np.ndarray) -> np.ndarray:
        return np.diff(self.rows(places), axis=0)[0]

    def holding(self, places: np.ndarray) -> np.ndarray:
        """The cell of each place, or -1. The cells must be in order."""
        cell = np.searchsorted(self.starts, places, side="right") - 1
        return np.where(places >> bits_below(self.order[cell]) == self.index[cell], cell, -1)

    def neighbours(self) -> "Cells":
        """(8, cell). A few cells have seven, and stand in for the eighth themselves."""
        index = np.empty((8, len(self)), np.int64)
        for order in np.unique(self.order):
            same = self.order == order
            index[:, same] = healpy.get_all_neighbours(1 << int(order), self.index[same], nest=True)
        return Cells(np.broadcast_to(self.order, index.shape), np.where(index < 0, self.index, index))

    def split(self, places: np.ndarray, most: int, most_beside: float) -> "Cells":
        """Quarters, and quarters of those, until none holds more than `most` stars or lies beside `most_beside`."""
        cells, done = self, []
        while len(cells):
            counts = cells.counts(places)
            is_beside = (counts > 0) & (cells.neighbours().counts(places).max(axis=0) > most_beside)
            is_split = ((counts > most) | is_beside) & (cells.order < FINEST_BUILT_ORDER)
            done.append(cells[~is_split])
            cells = Cells(np.repeat(cells.order[is_split] + 1, 4), (4 * cells.index[is_split, None] + range(4)).ravel())
        cells = Cells(np.concatenate([part.order for part in done]), np.concatenate([part.index for part in done]))
        return cells[np.argsort(cells.starts)]


def tiles_of(places: np.ndarray) -> Cells:
    index = np.arange(pixel_count(COARSEST_ORDER))
    tiles = Cells(np.full(len(index), COARSEST_ORDER), index).split(places, TILE_STARS, np.inf)
    return tiles[tiles.counts(places) > 0]


@dataclass(frozen=True)
class Tile:
    pixels: Cells
    blocks: Cells
    rows: np.ndarray  # of `places`: the tile's stars, and those of its margin

    @classmethod
    def of(cls, cell: Cells, places: np.ndarray) -> "Tile":
        blocks = cell.split(places, BLOCK_STARS, CROWDED * BLOCK_STARS)
        pixels = blocks.split(places, PIXEL_STARS, CROWDED * PIXEL_STARS)
        # A pixel may be empty by chance or by dust. It is mapped if there are stars on every side.
        is_surrounded = Cells(pixels.order - 1, pixels.index >> 2).neighbours().counts(places).all(axis=0)
        pixels = pixels[(pixels.counts(places) > 0) | is_surrounded]
        blocks = blocks[np.unique(blocks.holding(pixels.starts))]
        own = _spread_over(pixels.rows(places), BLOCK_STARS)  # only the finest pixels can hold more
        for widening in range(FINEST_BUILT_ORDER):
            coarser = (blocks.order - WIDEST_MARGIN_ORDER).clip(0, widening)
            around = Cells(blocks.order - coarser, blocks.index >> 2 * coarser).neighbours()
            spans = np.unique(around[cell.holding(around.starts) < 0].rows(places), axis=1)
            rows = np.union1d(own, _spread_over(spans, CROWDED * BLOCK_STARS << 2 * widening))
            if len(rows) >= REGION_STARS:
                break
        return cls(pixels, blocks, rows)

    @property
    def layout(self) -> Layout:
        direction = np.column_stack(healpy.pix2vec(1 << self.pixels.order, self.pixels.index, nest=True))
        side = np.sqrt(4 * np.pi / pixel_count(self.pixels.order))
        return Layout(direction, side, self.blocks.holding(self.pixels.starts))


def _spread_over(spans: np.ndarray, most: int) -> np.ndarray:
    """The rows of each span (2, span), thinned evenly to `most`."""
    lengths = spans[1] - spans[0]
    taken = np.minimum(lengths, most)
    span = np.repeat(np.arange(len(taken)), taken)
    within = np.arange(len(span)) - (np.cumsum(taken) - taken)[span]
    return spans[0][span] + within * lengths[span] // taken[span]
