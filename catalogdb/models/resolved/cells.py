"""How finely a grid samples each quantity, which no interval can beat."""

import numpy as np

from catalogdb.fitter.resolved.quantities import Axis
from catalogdb.models.resolved.grid import DUST_QUANTITIES, STAR_QUANTITIES, ResolvedGrid

ALONG_ISOCHRONES = ("mini", "mact", "logl", "logt", "logg", "radius")  # the others take a few values each


def axes(grid: ResolvedGrid) -> list[Axis]:
    """The axis of the stars, and that of the dust screens."""
    return [
        Axis.of(
            np.stack([columns[name] for name in names], axis=1),
            [index for index, name in enumerate(names) if name not in ALONG_ISOCHRONES],
        )
        for columns, names in ((grid.stars, STAR_QUANTITIES), (grid.dust, DUST_QUANTITIES))
    ]


def isochrone_steps(grid: ResolvedGrid) -> dict[str, np.ndarray]:
    """For each star, the step in each quantity to its nearer neighbour along its isochrone; 0 if it has none.

    The farther one may lie across a gap in the sequence, or in another phase of its life.
    """
    stars = grid.stars
    order = np.lexsort([stars[name] for name in ("mini", "q", "loga", "z")])
    is_same = np.all([np.diff(stars[name][order]) == 0 for name in ("q", "loga", "z")], axis=0)
    steps = {}
    for name in ALONG_ISOCHRONES:
        gaps = np.abs(np.diff(stars[name][order]))
        gaps = np.pad(np.where(is_same & (gaps > 0), gaps, np.nan), 1, constant_values=np.nan)
        steps[name] = np.nan_to_num(np.fmin(gaps[:-1], gaps[1:]))[np.argsort(order)]
    return steps
