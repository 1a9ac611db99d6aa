"""The built-in grid at default settings, on real stars."""

import runpy
import subprocess
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import catalogdb

CHECKS = runpy.run_path(str(Path(__file__).resolve().parents[2] / "scripts" / "check_builtin.py"))


def test_stars_with_independent_answers(shared, tmp_path):
    db, fits = catalogdb.init(tmp_path / "db"), tmp_path / "fits.parquet"
    for name in ("hosts", "giants", "m_dwarfs", "apogee", "omega_cen", "clusters", "white_dwarfs"):
        db.ingest(shared / f"data/truth/{name}.parquet", name)
        db.fit(name)
    pq.write_table(db.sql("FROM fits"), fits)
    subprocess.run([sys.executable, shared / "check_sky.py", fits], check=True)
    shares = db.sql("SELECT release, avg((p_white_dwarf > 0.5)::INTEGER) AS share FROM fits GROUP BY release")
    for row in shares.to_pylist():
        assert row["share"] > 0.95 if row["release"] == "white_dwarfs" else row["share"] < 0.005, row


def test_m67_and_orion(shared, tmp_path):
    db = catalogdb.init(tmp_path / "db")
    m67 = CHECKS["m67"](db, shared / "data").to_pylist()
    assert len(m67) == 3
    for row in m67:
        assert row["av"] == pytest.approx(0.11, abs=0.05)
        assert row["ok"] >= 0.95
        assert row["distance_without_parallax"] == pytest.approx(0.84, rel=0.06)
    assert abs(m67[0]["teff_minus_apogee"]) < 100

    orion = {row["distance_kpc"]: row for row in CHECKS["orion"](db, shared / "data").to_pylist()}
    assert orion["0.35 to 0.4"]["mini"] < 0.5
    assert orion["0.35 to 0.4"]["av"] < 0.4 < orion["> 0.5"]["av"] < 1

    (grid,) = db.grids.list()  # built once, for both fields
    assert max(grid.metadata["forward_error_mag"].values()) < 0.02


def test_m67_has_the_same_dust_in_gaia_dr2(shared, tmp_path):
    recipe = tmp_path / "recipe.toml"
    recipe.write_text(f"bands = {list(CHECKS['GAIA_AND_2MASS'])}\nfeh = [-0.4, -0.2, 0, 0.2]\nsmf = [0, 0.6, 0.9]")
    db = catalogdb.init(tmp_path / "db")
    db.grids.build(recipe, "gaia")
    bright, faint = CHECKS["m67_with_gaia"](db, shared / "data", {"grid": "gaia"}).to_pylist()
    assert [bright["av"], faint["av"]] == pytest.approx([0.11, 0.11], abs=0.05)
    assert min(bright["ok"], faint["ok"]) > 0.85
