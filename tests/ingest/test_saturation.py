"""Saturated photometry is corrected once, or left out, however it arrives."""

import numpy as np
import pyarrow as pa
import pytest
from pytest import approx

from catalogdb.fitting.table import _normalized
from catalogdb.ingest.api import Reading
from catalogdb.ingest.saturation import SATURATION

OFF, ON = {"correct_saturation": False}, {"correct_saturation": True}
GAIA = {"Gaia_G_DR3": [3.0, 6.0, 12.0], "Gaia_BP_DR3": [4.0, 6.5, 12.5], "Gaia_RP_DR3": [2.5, 5.5, 11.5]}
BRIGHT = GAIA | {"WISE_W2": [1.0, 4.0, 10.0]}


def native(bands):
    errors = {f"{band}_mag_err": [0.01] * len(values) for band, values in bands.items()}
    return {f"{band}_mag": values for band, values in bands.items()} | errors


def magnitudes(stars, band):
    return [flux and -2.5 * np.log10(flux) for flux in stars[f"{band}_flux"]]


@pytest.mark.parametrize(
    ("band", "published", "expected"),
    [
        ("Gaia_G_DR3", [1.99, 2, 5, 8], [None, 1.98393, 5.01338, 8]),
        ("Gaia_RP_DR3", [1.99, 2, 3, 3.5], [None, 1.276, 2.958, 3.5]),
        ("Gaia_G_MAW", [1.99, 3, 6, 11, 16, 19], [None, 3.0813, 6, 10.984, 15.968, 18.968]),
        ("Gaia_BP_MAWb", [1.99, 3, 4], [None, 2.82844, 4]),
        ("Gaia_BP_MAWf", [1.99, 3, 4], [None, 2.82844, 4]),
        ("Gaia_RP_MAW", [1.99, 3, 3.5], [None, 2.9374, 3.5]),
        ("WISE_W1", [3.99, 4, 7], [None, 4, 7]),
        ("WISE_W2", [6.69, 6.7], [None, 6.7]),
        ("WISE_W3", [-0.1, 2], [None, 2]),
        ("WISE_W4", [-0.5, 1], [None, 1]),
        ("2MASS_Ks", [-1, 3], [-1, 3]),
    ],
)
def test_each_band_has_its_rule(ingested, band, published, expected):
    stars = ingested(native({band: published}))
    assert magnitudes(stars, band) == approx(expected, abs=1e-5)
    assert [error is None for error in stars[f"{band}_flux_err"]] == [value is None for value in expected]


def test_bp_is_corrected_by_the_published_g(ingested):
    stars = ingested(native({"Gaia_G_DR3": [1.9, 3, 4, None, None], "Gaia_BP_DR3": [2.9, 4, 3.9, 3, 9]}))
    assert magnitudes(stars, "Gaia_BP_DR3") == approx([None, 3.80692, 3.9, None, 9], abs=1e-5)
    assert magnitudes(ingested(native({"Gaia_BP_DR3": [3, 9]})), "Gaia_BP_DR3") == approx([None, 9])


def test_a_correction_widens_the_error(ingested):
    stars = ingested(native(GAIA))
    error_mag = np.array(stars["Gaia_BP_DR3_flux_err"]) / stars["Gaia_BP_DR3_flux"] * 2.5 / np.log(10)
    assert error_mag == approx([np.linalg.norm([0.01, 0.19308 / 4, 0.045]), 0.01, 0.01])


@pytest.mark.parametrize(("band", "published"), [("Gaia_RP_DR3", [3.9, 4.95, 6.1]), ("WISE_W3", [2, 3.4, 3.9])])
def test_saturation_that_has_no_correction_widens_the_error(ingested, band, published):
    stars = ingested(native({band: published}))
    error_mag = np.array(stars[f"{band}_flux_err"]) / stars[f"{band}_flux"] * 2.5 / np.log(10)
    assert error_mag == approx(np.hypot(0.01, np.array([1, 0.5, 0]) * (0.05 if band == "WISE_W3" else 0.0315)))


def test_a_star_without_g_is_doubted_by_its_own_magnitude(ingested):
    stars = ingested(native({"Gaia_G_DR3": [None, 4.0], "Gaia_RP_DR3": [4.0, 4.0]}))
    assert stars["Gaia_RP_DR3_flux_err"][0] == approx(stars["Gaia_RP_DR3_flux_err"][1])


def test_ks_shows_a_saturated_wise_band_whose_published_value_is_faint(ingested):
    wise = {"WISE_W1": [6.2, 2.0, 4.1, 7.0, 7.0], "WISE_W2": [7.0, 2.0, 7.0, 7.0, 7.0]}
    stars = ingested(native({"2MASS_Ks": [2.5, 2.5, 3.8, 6.5, None]} | wise))
    assert magnitudes(stars, "WISE_W1") == approx([None, None, 4.1, 7, 7])
    assert magnitudes(stars, "WISE_W2") == approx([None, None, None, 7, 7])
    assert stars["report"].values["WISE_W1"] == {"measured": 3, "left out as saturated": 2}


def test_a_preset_and_a_map_agree_with_the_native_names(ingested):
    flux = 10 ** (-0.4 * (np.array(GAIA["Gaia_G_DR3"]) - 25.687367))
    archive = {"phot_g_mean_flux": flux, "phot_g_mean_flux_error": flux / 100}
    mapped = {"bands": {"Gaia_G_DR3": {"mag": "g", "error": 0.01}}}
    expected = approx(ingested(native(GAIA))["Gaia_G_DR3_flux"])
    assert ingested(archive, survey="gaia_dr3")["Gaia_G_DR3_flux"] == expected
    assert ingested({"g": GAIA["Gaia_G_DR3"]}, columns=mapped)["Gaia_G_DR3_flux"] == expected


def test_the_report_tells_and_a_map_turns_it_off(ingested):
    on, off = ingested(native(BRIGHT)), ingested(native(BRIGHT), columns=OFF)
    outcomes = {"measured": 3, "corrected for saturation": 2, "given a wider error for saturation": 1}
    assert on["report"].values["Gaia_G_DR3"] == outcomes
    assert on["report"].values["WISE_W2"] == {"measured": 1, "left out as saturated": 2}
    assert "correct_saturation = false" in str(on["report"])
    assert {band: magnitudes(off, band) for band in BRIGHT} == {band: approx(mags) for band, mags in BRIGHT.items()}
    assert on["_star_key"][2] == off["_star_key"][2]


@pytest.mark.parametrize("suffix", ["parquet", "csv", "fits", "vot"])
def test_an_export_is_not_corrected_again(db, ingested, stored, tmp_path, suffix):
    first = ingested(native(BRIGHT))
    db.export(tmp_path / f"stars.{suffix}", view="stars")
    report = db.ingest(tmp_path / f"stars.{suffix}", "again")
    assert stored("again")["_star_key"] == first["_star_key"]
    assert "correct_saturation = true" in str(report)


def test_a_delta_is_corrected_once_in_either_form(db, ingested, stored):
    first = ingested(native(BRIGHT))
    db.ingest(db.sql("SELECT source_id, ra, dec, COLUMNS('_flux') FROM stars"), "from_sql", parent="release0")
    assert stored("from_sql")["_star_key"] == first["_star_key"]
    assert ingested(native(BRIGHT), parent="from_sql")["_star_key"] == first["_star_key"]


def test_native_fluxes_are_exact_unless_they_are_said_to_be_published(ingested):
    """So are those of a simulation, which come under these names."""
    fluxes = {f"{band}_flux{end}": [0.1] for band in SATURATION for end in ("", "_err")}
    stars = ingested(fluxes)
    assert {name: stars[name] for name in fluxes} == fluxes
    assert ingested(fluxes, columns=ON)["WISE_W2_flux"] == [None]
    in_jy = {"bands": {"WISE_W2": {"flux": "WISE_W2_flux", "unit": "Jy"}}}
    assert ingested({"WISE_W2_flux": [10.0]}, columns=in_jy)["WISE_W2_flux"] == [None]


def test_fit_table_reads_the_same_fluxes(db, ingested):
    table = pa.table(native(BRIGHT) | {"ra": [10.0] * 3, "dec": [20.0] * 3})
    stars, _ = _normalized(db.store, table, Reading())
    assert stars["Gaia_BP_DR3_flux"].to_pylist() == ingested(native(BRIGHT))["Gaia_BP_DR3_flux"]
