"""Measures the built-in grid on real stars that its calibration never saw: M67's odd rows, and the Orion field.

python -m scripts.check_builtin ../shared/data
"""

import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from astropy.io import fits

import catalogdb
from catalogdb.database import Database

EXAMPLES = Path(__file__).resolve().parents[1] / "examples"

ODD_MEMBERS = """
    SELECT f.*, -2.5 * log10(nullif(greatest(s.PS_g_flux, 0), 0)) AS g, nullif(s."payne.teff", 0) AS apogee_teff
    FROM fits f JOIN stars s USING (release, source_id)
    WHERE release = 'm67' AND list_contains($odd_ids, source_id)
      AND abs(s.parallax - 1.135) < 0.15 AND (s.PM_RA + 10.97) ** 2 + (s.PM_Dec + 2.95) ** 2 < 0.6 ** 2
"""
M67_BY_MAGNITUDE = f"""
    SELECT CASE WHEN g < 16.5 THEN '< 16.5' WHEN g <= 18 THEN '16.5 to 18' ELSE '> 18' END AS g_mag,
        count(*) FILTER (config = 'default') AS stars,
        median(av_p50) FILTER (config = 'default') AS av,
        avg((status = 'ok')::INT) FILTER (config = 'default') AS ok,
        median(distance_p50) FILTER (config = 'no_parallax') AS distance_without_parallax,
        1.4826 * mad(distance_p50) FILTER (config = 'no_parallax') AS its_scatter,
        count(apogee_teff) FILTER (config = 'default') AS apogee_stars,
        median(teff_p50 - apogee_teff) FILTER (config = 'default') AS teff_minus_apogee,
        1.4826 * mad(teff_p50 - apogee_teff) FILTER (config = 'default') AS teff_scatter
    FROM ({ODD_MEMBERS}) WHERE g IS NOT NULL GROUP BY ALL ORDER BY min(g)
"""
GAIA_AND_2MASS = {f"2MASS_{band}": f"2MASS_{band}" for band in ("J", "H", "Ks")}
GAIA_AND_2MASS |= {"Gaia_G_MAW": "Gaia_G_DR2Rev", "Gaia_BP_MAWf": "Gaia_BP_DR2Rev", "Gaia_RP_MAW": "Gaia_RP_DR2Rev"}
GAIA_BY_MAGNITUDE = """
    SELECT -2.5 * log10(Gaia_G_MAW_flux) > 16 AS fainter_than_16, count(*) AS stars, median(av_p50) AS av,
        avg((status = 'ok')::INT) AS ok
    FROM fits JOIN stars USING (release, source_id) WHERE release = 'gaia' AND config = 'gaia' GROUP BY ALL ORDER BY ALL
"""
ORION_BY_DISTANCE = """
    SELECT CASE WHEN distance_p50 < 0.35 THEN '< 0.35' WHEN distance_p50 < 0.4 THEN '0.35 to 0.4'
            WHEN distance_p50 < 0.5 THEN '0.4 to 0.5' ELSE '> 0.5' END AS distance_kpc,
        count(*) AS stars, median(av_p50) AS av, median(mini_p50) AS mini, avg((status = 'ok')::INT) AS ok
    FROM fits WHERE release = 'orion' AND distance_p50 IS NOT NULL GROUP BY ALL ORDER BY min(distance_p50)
"""


def odd_ids(data: Path) -> list[int]:
    return fits.getdata(data / "NGC_2682.fits")["gaia_dr2_source.source_id"][1::2].tolist()


def m67(db: Database, data: Path) -> pa.Table:
    db.ingest(data / "NGC_2682.fits", "m67", columns=EXAMPLES / "m67_columns.toml")
    db.fit("m67")
    db.fit("m67", {"use_parallax": False}, name="no_parallax")
    return db.sql(M67_BY_MAGNITUDE, {"odd_ids": odd_ids(data)})


def m67_with_gaia(db: Database, data: Path, config: dict[str, object] | None = None) -> pa.Table:
    """The odd members again, with Gaia DR2 in place of Pan-STARRS."""
    stars = fits.getdata(data / "NGC_2682.fits")[1::2]
    moves_along = np.hypot(stars["PM_RA"] + 10.97, stars["PM_Dec"] + 2.95) < 0.6
    stars = stars[moves_along & (np.abs(stars["Parallax"] - 1.135) < 0.15)]
    columns = {"source_id": "Gaia_DR2_ID", "parallax": "Parallax", "parallax_error": "Parallax_Err"}
    columns |= {angle: f"gaia_dr2_source.{angle}" for angle in ("ra", "dec")}
    for band, column in GAIA_AND_2MASS.items():
        columns |= {f"{band}_mag": column, f"{band}_mag_err": f"{column}_Err"}
    db.ingest({ours: stars[theirs].tolist() for ours, theirs in columns.items()}, "gaia")
    db.fit("gaia", config, name="gaia")
    return db.sql(GAIA_BY_MAGNITUDE)


def orion(db: Database, data: Path) -> pa.Table:
    db.ingest(data / "Orion_l204.7_b-19.2.h5", "orion", columns=EXAMPLES / "orion_columns.toml")
    db.fit("orion")
    return db.sql(ORION_BY_DISTANCE)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        for field in (m67, m67_with_gaia, orion):
            for row in field(catalogdb.init(folder), Path(sys.argv[1])).to_pylist():
                print(field.__name__, {key: round(x, 3) if isinstance(x, float) else x for key, x in row.items()})
