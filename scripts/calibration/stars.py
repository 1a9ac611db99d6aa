"""The real stars that calibrate the built-in models, and the rules that set others aside to test them."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow.parquet as pq
from astropy import units as u
from astropy.coordinates import SkyCoord
from astropy.io import fits

import catalogdb
from scripts.calibration.dust import foreground_dust
from scripts.calibration.sample import (
    BANDS,
    GAIA,
    GAIA_DR2,
    LN_10,
    PAN_STARRS,
    SDSS,
    TWO_MASS,
    WISE,
    Sample,
    is_set_aside,
    photometry,
)
from scripts.calibration.ultracool import ultracool_sample
from scripts.calibration.xp import positions, xp_library, xp_samples

Columns = dict[str, np.ndarray]

# Each table's share of binaries, and its weight.
TRUTHS = {
    "hosts": (0.1, 1.0),
    "giants": (0.0, 0.4),
    "m_dwarfs": (0.05, 1.0),
    "apogee": (0.2, 1.0),
    "omega_cen": (0.0, 1.0),
}
HOTTEST_HOST_K = 6400  # above it, SWEET-Cat is 180 K hotter than the infrared flux method
ONE_IN = 3  # is set aside
SAME_STAR = 3 * u.arcsec
# The file's Gaia DR2 parallax, which is 0.054 mas too small (Schönrich et al. 2019), and proper motion.
M67_PARALLAX_MAS, DR2_ZERO_POINT_MAS, M67_PROPER_MOTION = 1.135, -0.054, (-10.97, -2.95)


def ingested(catalog: Path | dict[str, list]) -> Columns:
    """The stars as a fit would see them, with whatever `ingest` corrects or leaves out."""
    with tempfile.TemporaryDirectory() as folder:
        db = catalogdb.init(folder)
        db.ingest(catalog, "stars")
        table = db.sql("FROM stars ORDER BY source_id")
    return {name: table[name].to_numpy() for name in table.column_names}


def magnitudes(stars: Columns) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    fluxes = {band: stars[f"{band}_flux"].astype(float) for band in BANDS if f"{band}_flux" in stars}
    with np.errstate(all="ignore"):
        return {
            band: (-2.5 * np.log10(flux), 2.5 / LN_10 * stars[f"{band}_flux_err"] / flux)
            for band, flux in fluxes.items()
        }


def is_among(stars: SkyCoord, others: SkyCoord) -> np.ndarray:
    return np.asarray(stars.match_to_catalog_sky(others)[1] < SAME_STAR)


def set_aside_truths(stars: Columns) -> np.ndarray:
    """A third of a table of truths, and any of its stars that the XP library sets aside."""
    where = SkyCoord(stars["ra"], stars["dec"], unit="deg")
    return is_set_aside(stars["source_id"], ONE_IN) | is_among(where, positions(xp_library(set_aside=True)))


def truth_sample(folder: Path, name: str, binary_fraction: float, weight: float, set_aside: bool) -> Sample:
    stars = ingested(folder / f"{name}.parquet")
    chosen = set_aside_truths(stars) == set_aside
    if "true_distance" not in stars:
        chosen &= stars["parallax"] > 5 * stars["parallax_error"]
    stars = {column: values[chosen] for column, values in stars.items()}

    def truth(quantity: str) -> tuple[np.ndarray, np.ndarray]:
        absent = np.full(chosen.sum(), np.nan)
        value, error = (stars.get(f"true_{quantity}{suffix}", absent).astype(float) for suffix in ("", "_error"))
        return value, error

    def log_truth(quantity: str) -> tuple[np.ndarray, np.ndarray]:
        value, error = truth(quantity)
        return np.log10(value), error / value / LN_10

    distance, distance_error = truth("distance")
    if np.isnan(distance).all():
        distance, distance_error = 1 / stars["parallax"], stars["parallax_error"] / stars["parallax"] ** 2
    sample = photometry(name, magnitudes(stars), distance, binary_fraction)
    sample.weight, sample.modulus_error = weight, 5 / LN_10 * distance_error / distance
    mapped = foreground_dust(SkyCoord(stars["ra"], stars["dec"], unit="deg"), distance)
    sample.av, sample.av_error = np.where(np.isfinite(truth("av")[0]), truth("av"), mapped)
    if name == "hosts":
        is_hot = stars["true_teff"] > HOTTEST_HOST_K
        stars |= {column: np.where(is_hot, np.nan, stars[column]) for column in ("true_teff", "true_feh")}
    sample.know("logt", *log_truth("teff"))
    sample.know("log_radius", *log_truth("radius"))
    sample.know("logg", *truth("logg"))
    sample.know("feh", *truth("feh"))
    if "feh" in stars:
        sample.know("feh", stars["feh"].astype(float), stars["feh_error"].astype(float))
    sample.know("feh", -0.03, 0.2)  # the Sun's neighbours
    sample.know_ages()
    return sample


def m67(path: Path, set_aside: bool) -> Sample:
    """Members below the turnoff, where the age matters little. The file's odd rows are set aside."""
    table = fits.getdata(path)[int(set_aside) :: 2]
    moves_along = np.hypot(table["PM_RA"] - M67_PROPER_MOTION[0], table["PM_Dec"] - M67_PROPER_MOTION[1]) < 0.6
    near = np.abs(table["Parallax"] - M67_PARALLAX_MAS) < 0.15
    table = table[moves_along & near & (table["gaia_dr2_source.phot_g_mean_mag"] > 13.8)]
    columns = {name: table[f"gaia_dr2_source.{name}"] for name in ("source_id", "ra", "dec")}
    for index, band in enumerate(PAN_STARRS):
        columns[f"{band}_flux"] = table["ucal_fluxqz.median"][:, index]
        columns[f"{band}_flux_err"] = table["ucal_fluxqz.err"][:, index]
    for band in (*SDSS, *TWO_MASS, *WISE[:2]):
        columns |= {f"{band}_mag": table[band], f"{band}_mag_err": table[f"{band}_Err"]}
    for band, theirs in zip(GAIA_DR2, ("g", "bp", "rp"), strict=True):
        stem = f"gaia_dr2_source.phot_{theirs}_mean"
        columns[f"{band}_mag"] = table[f"{stem}_mag"]
        columns[f"{band}_mag_err"] = 2.5 / LN_10 * table[f"{stem}_flux_error"] / table[f"{stem}_flux"]
    stars = ingested({name: values.tolist() for name, values in columns.items()})
    distance_kpc = np.full(len(stars["source_id"]), 1 / (M67_PARALLAX_MAS - DR2_ZERO_POINT_MAS))
    sample = photometry("m67", magnitudes(stars), distance_kpc, binary_fraction=0.4)
    sample.modulus_error += 0.02
    sample.av += 0.11  # as in the dust map of Schlegel et al. (1998)
    sample.av_error += 0.02
    sample.know("feh", 0.0, 0.02)
    sample.know("age_gyr", 4.0, 0.8)
    return sample


def _catalogued(data: Path) -> SkyCoord:
    """Every star of the tables of truths and of M67's field."""
    cluster = fits.getdata(data / "NGC_2682.fits")
    tables = [pq.read_table(data / "truth" / f"{name}.parquet") for name in TRUTHS]
    ra, dec = (
        np.concatenate([cluster[f"gaia_dr2_source.{angle}"], *(table[angle].to_numpy() for table in tables)])
        for angle in ("ra", "dec")
    )
    return SkyCoord(ra[np.isfinite(ra)], dec[np.isfinite(ra)], unit="deg")


def samples(data: Path, set_aside: bool) -> list[Sample]:
    """No star is in two samples."""
    truths = {name: truth_sample(data / "truth", name, *how, set_aside) for name, how in TRUTHS.items()}
    crowded = [BANDS.index(band) for band in GAIA[1:]]
    truths["omega_cen"].errors[:, crowded] += 0.15  # the neighbours' light falls into BP and RP
    library = xp_library(set_aside)
    library = library[~is_among(positions(library), _catalogued(data))]
    mean_stars = [] if set_aside else [ultracool_sample()]
    return [*truths.values(), m67(data / "NGC_2682.fits", set_aside), *xp_samples(library), *mean_stars]
