"""Simulated stars behind turbulent dust, whose A_V is known at every point.

The logarithm of the density is a Gaussian field with a power-law spectrum, in a disk. It is the sum of periodic boxes,
each of which holds three octaves, so that it has structure from hundreds of parsecs down to a quarter of one.
"""

import numpy as np
from scipy import fft
from scipy.ndimage import map_coordinates

from catalogdb.base.sky import unit_vectors
from catalogdb.database import Database
from catalogdb.fitting.plan import ConfigSource, resolve_settings
from catalogdb.simulate.api import USUAL_BANDS
from catalogdb.simulate.field import _Simulation
from catalogdb.simulate.survey import Survey

KOLMOGOROV = 11 / 3
BOX_CELLS, CELLS_KPC = 96, (0.008, 0.001, 0.000125)
OUTER_SCALE_KPC, LOG_SPREAD = 0.2, 1.2
AV_PER_KPC, HEIGHT_KPC, BUBBLE_KPC = 1.2, 0.125, 0.1
EDGES_KPC = np.geomspace(BUBBLE_KPC, 6, 410)  # of the steps along a ray, 1% each
RAYS_AT_ONCE = 2000
STARS_PER_SQUARE_DEGREE = 10_000


class TurbulentDust:
    def __init__(self, seed: int, slope: float = KOLMOGOROV) -> None:
        rng, boxes, longest = np.random.default_rng(seed), [], 0.0
        for cell in CELLS_KPC:
            axis = fft.fftfreq(BOX_CELLS, cell)
            frequency = np.sqrt(axis[:, None, None] ** 2 + axis[:, None] ** 2 + axis**2)
            power = (frequency**2 + OUTER_SCALE_KPC**-2) ** (-slope / 2) / cell**3
            power *= (longest < frequency) & (frequency <= 0.5 / cell)
            boxes.append(fft.ifftn(fft.fftn(rng.standard_normal(power.shape)) * np.sqrt(power)).real)
            longest = 0.5 / cell
        scale = LOG_SPREAD / np.sqrt(sum(box.var() for box in boxes))
        self._boxes = [np.pad(scale * box, (0, 1), "wrap").astype(np.float32) for box in boxes]

    def av(self, l: np.ndarray, b: np.ndarray, distance_kpc: np.ndarray) -> np.ndarray:
        """`distance_kpc` is (ray, any)."""
        place = np.interp(distance_kpc, EDGES_KPC, np.arange(len(EDGES_KPC))).clip(max=len(EDGES_KPC) - 1.001)
        av = np.empty(place.shape)
        for start in range(0, len(l), RAYS_AT_ONCE):
            rays = slice(start, start + RAYS_AT_ONCE)
            column, step = self._columns(l[rays], b[rays]), place[rays].astype(int)
            before, after = (np.take_along_axis(column, step + onward, axis=1) for onward in (0, 1))
            av[rays] = before + (place[rays] - step) * (after - before)
        return av

    def _columns(self, l: np.ndarray, b: np.ndarray) -> np.ndarray:
        points = np.array(unit_vectors(l, b))[:, None] * np.sqrt(EDGES_KPC[1:] * EDGES_KPC[:-1])[:, None]
        log_density = -np.abs(points[2]) / HEIGHT_KPC - LOG_SPREAD**2 / 2
        for box, cell in zip(self._boxes, CELLS_KPC, strict=True):
            cells = points / cell
            log_density += map_coordinates(box, cells - BOX_CELLS * np.floor(cells / BOX_CELLS), order=1)
        return np.pad(np.cumsum(AV_PER_KPC * np.exp(log_density.T) * np.diff(EDGES_KPC), axis=1), ((0, 0), (1, 0)))


def radius_deg_of(n_stars: int) -> float:
    return float(np.sqrt(n_stars / STARS_PER_SQUARE_DEGREE / np.pi))


def simulate(db: Database, release: str, n_stars: int, dust: TurbulentDust, config: ConfigSource, **survey) -> None:
    """As `db.simulate`, but the truth is in the stars' columns `true_av` and `true_distance`."""

    class BehindDust(_Simulation):
        def _extinction(self, l: np.ndarray, b: np.ndarray, modulus: np.ndarray) -> np.ndarray:
            return dust.av(l, b, 10 ** (modulus / 5))

    settings = resolve_settings(db.store, config, USUAL_BANDS)
    simulation = BehindDust(db.store, settings, Survey(bands=USUAL_BANDS, **survey))
    stars = simulation.listed_stars(n_stars)
    catalog = {name: stars[name] for name in ("source_id", "l", "b")} | simulation.measurements(stars, stars)
    for index, band in enumerate(simulation.bands):
        catalog |= {f"{band}_{name}": stars[name][:, index] for name in ("flux", "flux_err")}
    db.ingest(catalog | {"true_av": stars["av"], "true_distance": stars["distance"]}, release)
