"""Real stars whose dust is known without any prior on it."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from astropy.coordinates import SkyCoord
from scipy.stats import truncnorm

from catalogdb.database import Database
from catalogdb.models.dust.reddening import bundled_av
from scripts.calibration.sample import GAIA, TWO_MASS, is_set_aside
from scripts.calibration.stars import ONE_IN, Columns, set_aside_truths
from scripts.calibration.xp import labelled, positions, xp_library

N_DRAWS = 32
MEMBERS_PER_CLUSTER = 10  # they share one measurement and most of a sightline
TEFF_RANGE_K = (4500, 6500)  # where APOGEE's scale is the models'
MEASURED = """
    SELECT source_id, any_value(f.l) AS l, any_value(f.b) AS b, any_value(av_p50) AS true_av,
        any_value(av_p84 - av_p16) / 2 AS true_av_error, any_value(distance_p50) AS distance_kpc,
        list(d.av ORDER BY draw) AS av_draws, list(d.distance ORDER BY draw) AS distance_draws
    FROM fits f JOIN draws d USING (release, source_id, config)
    WHERE release = 'spectra' AND status = 'ok' AND distance_p50 < 8 GROUP BY source_id ORDER BY source_id
"""


@dataclass(frozen=True)
class Reddened:
    """`av` and `distance_kpc` are (star, draw), under a uniform prior on A_V."""

    l: np.ndarray
    b: np.ndarray
    av: np.ndarray
    distance_kpc: np.ndarray
    weight: float = 1.0

    @property
    def total_av(self) -> np.ndarray:
        return bundled_av()(self.l, self.b)


def apogee_catalog(set_aside: bool) -> Columns:
    """The disk stars of the XP library, with APOGEE's labels and round errors."""
    library = labelled(xp_library(set_aside))
    stars = library[(library["teff"] > TEFF_RANGE_K[0]) & (library["teff"] < TEFF_RANGE_K[1]) & (library["fe_h"] > -1)]
    where, ones = positions(stars), np.ones(len(stars))
    columns = {"source_id": stars["gaiaedr3_source_id"].astype(np.int64), "ra": where.ra.deg, "dec": where.dec.deg}
    labels = {"teff": ("teff", np.where(stars["logg"] < 3.6, 60, 120)), "logg": ("logg", 0.1), "feh": ("fe_h", 0.05)}
    for name, (theirs, error) in labels.items():
        columns |= {name: stars[theirs].astype(float), f"{name}_error": error * ones}
    photometry = [f"gaiaedr3_phot_{band}_mean_mag" for band in ("g", "bp", "rp")] + list("jhk")
    for band, theirs in zip((*GAIA, *TWO_MASS), photometry, strict=True):
        error = 0.003 if band in GAIA else 0.025
        columns |= {f"{band}_mag": stars[theirs].astype(float), f"{band}_mag_err": error * ones}
    return columns


def measured_dust(db: Database, catalog: Columns) -> Columns:
    """The colours and APOGEE's Teff give A_V to 0.1 mag, and its gravity gives the distance to about 12%."""
    db.ingest(pa.table(catalog), "spectra")
    db.fit("spectra", {"dust_prior": "uniform", "n_draws": N_DRAWS, "min_ess": 100}, name="uniform")
    table = db.sql(MEASURED)
    return {name: np.array(table[name].to_pylist()) for name in table.column_names}


def field_stars(db: Database, set_aside: bool) -> Reddened:
    stars = measured_dust(db, apogee_catalog(set_aside))
    return Reddened(stars["l"], stars["b"], stars["av_draws"], stars["distance_draws"])


def cluster_members(data: Path, set_aside: bool) -> Reddened:
    stars = _read(data / "truth" / "clusters.parquet")
    names, rng = np.unique(stars["cluster"]), np.random.default_rng(0)
    names = names[is_set_aside(names, ONE_IN) == set_aside]
    rows = np.concatenate([rng.choice(np.flatnonzero(stars["cluster"] == name), MEMBERS_PER_CLUSTER) for name in names])
    return _catalogued(stars, rows, stars["true_distance"], weight=1.0)


def kepler_giants(data: Path, set_aside: bool) -> Reddened:
    stars = _read(data / "truth" / "giants.parquet")
    rows = np.flatnonzero((set_aside_truths(stars) == set_aside) & (stars["true_av"] > -1) & (stars["parallax"] > 0))
    return _catalogued(stars, rows, 1 / stars["parallax"], weight=0.5)  # they are all in one field


def _read(path: Path) -> Columns:
    table = pq.read_table(path)
    return {name: table[name].to_numpy() for name in table.column_names}


def _catalogued(stars: Columns, rows: np.ndarray, distance_kpc: np.ndarray, weight: float) -> Reddened:
    where = SkyCoord(stars["ra"][rows], stars["dec"][rows], unit="deg").galactic
    av, error = stars["true_av"][rows, None], stars["true_av_error"][rows, None]
    draws = truncnorm.ppf((np.arange(N_DRAWS) + 0.5) / N_DRAWS, -av / error, np.inf, av, error)
    return Reddened(where.l.deg, where.b.deg, draws, distance_kpc[rows, None].repeat(N_DRAWS, axis=1), weight)
