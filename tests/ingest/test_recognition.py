"""Surveys, releases and spellings that are recognised from the columns. Most tests need no database."""

import tomllib
from dataclasses import replace

import numpy as np
import pytest
from pytest import approx

from catalogdb import CatalogError
from catalogdb.base.bands import known_bands
from catalogdb.ingest.column_map import load_column_map
from catalogdb.ingest.gaia_photometry import read_bands
from catalogdb.ingest.plan import Request, make_plan
from catalogdb.ingest.readers.arrow import read_memory
from catalogdb.ingest.readers.files import open_sources
from catalogdb.ingest.rows import Rows

PLACE = {"source_id": 1, "ra": 40.0, "dec": -10.0}
PARALLAX = {"parallax": 1.0, "parallax_error": 0.02}
GAIA = PARALLAX | {"phot_g_mean_mag": 14.0, "phot_g_mean_flux_over_error": 900.0}
DR3 = GAIA | {"nu_eff_used_in_astrometry": 1.5, "phot_bp_mean_mag": 14.4, "phot_bp_mean_flux_over_error": 300.0}


def pairs(*names, error="e_{}"):
    return {column: value for name in names for column, value in ((name, 14.0), (error.format(name), 0.02))}


def planned(star, surveys=(), columns=None, place=PLACE, **described):
    source = replace(read_memory({name: [value] for name, value in (place | star).items()}), **described)
    return make_plan(source, Request(load_column_map(columns), tuple(surveys), known_bands()))


def read(plan):
    """Each band's magnitude and error for the first star."""
    with np.errstate(all="ignore"):
        bands = read_bands(Rows(plan.source, next(plan.source.batches())), plan.bands)
    return {band: (-2.5 * np.log10(flux[0]), 1.0857362 * error[0] / flux[0]) for band, (flux, error) in bands.items()}


def columns_read(plan):
    return {band: rule.column for band, rule in plan.bands.items()}


@pytest.mark.parametrize(
    ("added", "surveys", "columns"),
    [
        (pairs("Jmag", "Ksmag"), (), None),
        (pairs("Jmag"), ["2mass"], None),
        (pairs("gmag", "rmag"), (), None),
        (pairs("PS_g_mag", error="{}_err"), (), None),
        ({"2MASS_J_flux": 1e-6, "2MASS_J_flux_err": 1e-8}, (), None),
        (pairs("Gaia_G_DR3_mag", error="{}_err"), (), None),
        ({"j": 12.0}, (), {"bands": {"2MASS_J": {"mag": "j", "error": 0.03}}}),
        ({}, (), {"bands": {"Gaia_G_DR3": {"mag": "phot_g_mean_mag", "error": 0.003}}}),
        ({}, (), {"drop": ["nu_eff_used_in_astrometry"]}),
    ],
    ids=range(9),
)
def test_no_addition_switches_gaia_off(added, surveys, columns):
    plan = planned(DR3 | added, surveys, columns)
    assert {"Gaia_G_DR3", "Gaia_BP_DR3"} <= set(plan.bands)
    assert plan.parallax_zero_point == planned(DR3).parallax_zero_point
    assert plan.parallax_zero_point.nu_eff


def test_renamed_gaia_bands_keep_the_zero_point_only_where_the_file_shows_gaia():
    native = PARALLAX | pairs("Gaia_G_DR3_mag", error="{}_err")
    assert planned(native).parallax_zero_point is None
    assert "No zero point" in planned(native).notes[0]
    assert planned(native | {"designation": "Gaia DR3 1"}).parallax_zero_point.mas == -0.017


def test_stored_stars_are_not_corrected_again(db, ingested, stored):
    first = ingested({name: [value] for name, value in (DR3 | pairs("Jmag") | {"bp_rp": 0.9}).items()})
    db.ingest(db.sql("SELECT * EXCLUDE (release) FROM stars"), "again")
    assert stored("again")["_star_key"] == first["_star_key"]


@pytest.mark.parametrize(
    ("added", "described", "survey"),
    [
        ({"DESIGNATION": "Gaia EDR3 1", "teff_val": 5000.0}, {}, "gaia_dr3"),
        ({"designation": "Gaia DR2 1", "gaia_dr3_id": 1}, {}, "gaia_dr2"),
        ({"designation": "Gaia DR4 1", "pseudocolour": 1.5}, {}, "gaia_dr4"),
        ({"ref_epoch": 2015.5}, {}, "gaia_dr2"),
        ({"ref_epoch": 2016}, {}, "gaia_dr3"),
        ({"ref_epoch": 2017.5, "teff_gspphot": 5000.0}, {}, "gaia_dr4"),
        ({"tentative_parallax_bias": -0.01, "pseudocolour": 1.5}, {}, "gaia_dr4"),
        ({"GaiaDR2": 1, "Name": "Gaia DR3 1"}, {}, "gaia_dr2"),
        ({"gaia_dr2_id": 1, "pseudocolour": 1.5}, {}, "gaia_dr3"),
        ({"teff_val": 5000.0}, {"header_text": "Members from Gaia Data Release 3"}, "gaia_dr3"),
        ({"pseudocolour": 1.5}, {"header_text": "FROM gaiadr4.gaia_source -- not Gaia DR3"}, "gaia_dr4"),
        ({}, {"header_text": "Name: I/345/gaia2"}, "gaia_dr2"),
        ({}, {"descriptions": {"ra": "Right ascension (ICRS) at Ep=2016.0"}}, "gaia_dr3"),
    ],
    ids=range(13),
)
def test_a_stated_release_is_believed(added, described, survey):
    assert planned(GAIA | added, **described).surveys == (survey,)


def test_dr4_is_never_dr3(ingested):
    star = DR3 | {"designation": "Gaia DR4 1", "phot_g_mean_mag": 5.0}
    assert planned(star).parallax_zero_point is None
    for options in ({"surveys": ["gaia_dr3"]}, {"columns": {"parallax_zero_point": "gaia_dr3"}}):
        with pytest.raises(CatalogError, match="is from Gaia DR4"):
            planned(star, **options)
    found = ingested({name: [value] for name, value in (star | {"tentative_parallax_bias": -0.004}).items()})
    assert (found["parallax"], found["Gaia_G_DR3_flux"]) == (approx([1.004]), approx([0.01]))
    assert "DR3's stand in" in str(found["report"])


def test_gaia_without_errors_gets_typical_ones():
    plan = planned({"Gmag": 15.0, "BPmag": 19.0, "phot_rp_mean_flux": 10 ** (0.4 * (24.747896 - 17))}, ["gaia_dr3"])
    assert np.array(list(read(plan).values())) == approx(np.array([(15, 0.00027), (19, 0.021), (17, 0.0069)]))
    assert "no errors for Gaia_G_DR3, Gaia_BP_DR3, Gaia_RP_DR3" in " ".join(plan.notes)


@pytest.mark.parametrize(
    "star",
    [
        {"Gmag": 14.0, "BP-RP": 1.5, "G-RP": 0.8},
        {"phot_g_mean_mag": 14.0, "bp_rp": 1.5, "bp_g": 0.7},
        {"gmag": 14.0, "bp_g": 0.7, "g_rp": 0.8, "ruwe": 1.0},
        {"RPmag": 13.2, "BP_RP": 1.5},
    ],
    ids=range(4),
)
def test_two_colours_give_bp_and_rp_exactly(star):
    found = read(planned(star, ["gaia_dr3"]))
    assert (found["Gaia_BP_DR3"][0], found["Gaia_RP_DR3"][0]) == approx((14.7, 13.2))


@pytest.mark.parametrize(("colour", "excess"), [(0.0, 1.15436), (1.0, 1.216844), (5.0, 1.760257), (8.0, np.nan)])
def test_one_colour_gives_them_by_the_flux_excess(colour, excess):
    (g, _), (bp, error), (rp, _) = read(planned({"Gmag": 14.0, "BP-RP": colour}, ["gaia_dr3"])).values()
    fluxes = 10 ** (-0.4 * (np.array([g, bp, rp]) - [25.687367, 25.338542, 24.747896]))
    assert (fluxes[1] + fluxes[2]) / fluxes[0] == approx(excess, nan_ok=True)
    assert np.isnan(excess) or (bp - rp == approx(colour) and error > 0.005)


@pytest.mark.parametrize(
    ("star", "expected"),
    [
        (pairs("Ksmag", "Vmag", "NUVmag", "BTmag"), ["2MASS_Ks", "Bessell_V", "GALEX_NUV", "Tycho_B"]),
        (pairs("JMAG", "W1MAG", "VMAG", error="E_{}"), ["2MASS_J", "WISE_W1", "Bessell_V"]),
        (pairs("gmag", "bpmag", "rpmag", error="{}_err"), ["Gaia_G_DR3", "Gaia_BP_DR3", "Gaia_RP_DR3"]),
        (pairs("G", "BP", "RP", error="{}_error"), ["Gaia_G_DR3", "Gaia_BP_DR3", "Gaia_RP_DR3"]),
        (pairs("J", "H", "Ks", error="e{}"), ["2MASS_J", "2MASS_H", "2MASS_Ks"]),
        (pairs("V_mag", "mag_B", "nuv_mag", error="{}_err"), ["Bessell_V", "Bessell_B", "GALEX_NUV"]),
        (pairs("gpmag", "rpmag") | {"SDSS16": "x"}, ["SDSS_g", "SDSS_r"]),
        (pairs("[3.4]", "[12]"), ["WISE_W1", "WISE_W3"]),
        (pairs("Jmag", "Kmag") | {"ULAS": "x"}, ["UKIDSS_J", "UKIDSS_K"]),
        (pairs("Jmag3", "Ksmag3"), ["VISTA_J", "VISTA_Ks"]),
        (pairs("Jmag", "VMAG"), ["2MASS_J"]),
        (pairs("Gaia_G_mag", "gaia_bp", error="{}_err"), ["Gaia_G_DR3", "Gaia_BP_DR3"]),
        (pairs("Vmag", "bmag"), ["Bessell_V"]),
        (pairs("Jmag", "umag", "vmag", "bmag", "ymag"), ["2MASS_J"]),
        (pairs("Jmag", "umag", "vmag", "gmag"), ["2MASS_J"]),
    ],
    ids=range(15),
)
def test_usual_spellings_of_bands(star, expected):
    plan = planned(star)
    assert columns_read(plan) == dict(zip(expected, list(star)[::2], strict=False))
    assert [value for pair in read(plan).values() for value in pair] == approx([14, 0.02] * len(expected), abs=1e-4)


def test_descriptions_tell_the_survey():
    descriptions = {"Jmag": "VISTA J magnitude", "gmag": "Pan-STARRS g magnitude", "Hmag": "2MASS H magnitude"}
    plan = planned(pairs(*descriptions), descriptions=descriptions)
    assert columns_read(plan) == {"VISTA_J": "Jmag", "PS_g": "gmag", "2MASS_H": "Hmag"}


@pytest.mark.parametrize("names", [("RAJ2000", "DEJ2000"), ("_raj2000", "_dej2000"), ("RA", "DE"), ("GLON", "GLAT")])
def test_vizier_conventions_need_no_preset(names):
    star = pairs("PS_g_mag", "Teff", "__Fe_H_", "Plx", "pmRA*", "pmDE") | {"E_Teff": 1.0}
    plan = planned(star, place={"Name": "a"} | dict.fromkeys(names, 1.0))
    assert tuple(rule.column for rule in plan.position.values()) == names
    assert [rule.error for rule in plan.quantities.values()] == ["e_Plx", "e_Teff", "e___Fe_H_", "e_pmRA*", "e_pmDE"]
    assert plan.source_id.column == "Name"


def test_limit_flags(ingested):
    columns = {"l_Vmag": [">", "<", None], "Vmag": [15.0] * 3, "e_Vmag": [0.1] * 3}
    found = ingested(columns | {"l_[Fe/H]": [None, "<", ""], "[Fe/H]": [-1.0] * 3, "e_[Fe/H]": [0.1] * 3})
    assert (found["Bessell_V_flux"], found["feh"]) == ([None, None, approx(1e-6)], [-1, None, -1])
    assert found["report"].values["Bessell_V"] == {"measured": 1, "upper limit": 1, "flagged": 1}


def test_ucds_name_what_the_names_do_not():
    ucds = {"n": "meta.id;meta.main", "x": "pos.eq.ra;meta.main", "y": "pos.eq.dec;meta.main", "x2": "pos.eq.ra"}
    ucds |= {"p": "pos.parallax.trig", "dp": "stat.error;pos.parallax", "m": "phot.mag;em.IR.K"}
    ucds |= {"dm": "stat.error;phot.mag;em.IR.K", "q": "phot.mag;em.opt.V"}
    plan = planned(dict.fromkeys(ucds, 1), place={}, ucds=ucds)
    found = [(rule.column, rule.error) for rule in plan.rules.values()]
    assert found == [("n", None), ("x", None), ("y", None), ("p", "dp"), ("m", "dm")]
    assert "not used as bands: q." in " ".join(plan.notes)


def test_every_unused_measurement_is_listed():
    unused = pairs("gmag", "3.6mag", "RV") | {"Vmag": 1.0, "B-V": 1.0, "mag_auto_r": 1.0, "[M/H]": 1.0}
    notes = " ".join(planned(pairs("PS_g_mag") | unused | {"ruwe": 1.0, "f_Vmag": 1}).notes)
    assert "not used as bands: gmag, 3.6mag, Vmag, B-V, mag_auto_r." in notes
    assert "no fit will use: RV, [M/H]." in notes


@pytest.mark.parametrize(
    ("star", "bands"),
    [
        (pairs("sdss_r_psfmag", "tmass_J_magnitude") | {"obj_ra": 1.0, "obj_dec": 1.0}, {"SDSS_r", "2MASS_J"}),
        (pairs("gmag", "rmag") | PLACE, {"PS_g", "PS_r"}),
        ({"Hmag": 9.0, "parallax": 1.0} | PLACE, {"2MASS_H"}),
    ],
    ids=range(3),
)
def test_the_map_that_a_refusal_prints_can_be_pasted(star, bands):
    with pytest.raises(CatalogError) as refusal:
        planned(star, place={})
    columns = tomllib.loads(str(refusal.value).partition("'columns.toml'`:")[2])
    assert set(planned(star, columns=columns, place={}).bands) == bands


def test_positions_in_hours_or_of_1950_do_not_pass_for_degrees_of_2000():
    def guess(star, **described):
        with pytest.raises(CatalogError) as refusal:
            planned(pairs("Jmag") | star, place={"source_id": 1}, **described)
        return tomllib.loads(str(refusal.value).partition("'columns.toml'`:")[2])

    assert guess({"RA_hours": 1.0, "Dec_deg": 1.0}) == {"ra": {"column": "RA_hours", "unit": "hourangle"}}
    assert guess({"RA_B1950": 1.0, "Dec_B1950": 1.0}) == {}
    assert guess({"RAdeg": 1.0, "DEdeg": 1.0}, descriptions=dict.fromkeys(("RAdeg", "DEdeg"), "Equinox=B1950")) == {}


def test_one_row_of_a_stack_stays_for_each_object(ingested):
    columns = {"source_id": [1, 1, 2, 3, 3], "primaryDetection": [0, 1, 0, 1, 1], "bestDetection": [1, 0, 0, 0, 1]}
    found = ingested(columns | {"gPSFMag": [11.0, 12, 13, 14, 15], "gPSFMagErr": [0.1] * 5})
    assert (found["gPSFMag"], found["report"].set_aside) == ([12, 13, 15], {"secondary detection": 2})


@pytest.mark.parametrize(
    "below", ["Total,3,3,30,0.2", "TOTAL (2 stars),3,3,30,0.2\nMean:,1.5,1.5,15,0.1", ",Sum,3,30,"]
)
def test_a_total_row_is_no_star(tmp_path, below):
    (tmp_path / "a.csv").write_text(f"source_id,ra,dec,Jmag,e_Jmag\n1,1,1,15,0.1\n2,2,2,15,0.1\n{below}\n")
    (source,) = open_sources(tmp_path / "a.csv", None)
    plan = make_plan(source, Request(load_column_map(None), (), known_bands()))
    assert (sum(map(len, plan.source.batches())), plan.source.schema.field("source_id").type) == (2, "int64")
    assert "spreadsheet's summary" in plan.notes[0]


def test_an_xmatch_files_stars_are_where_the_survey_has_them(db, stored):
    row = {"angDist": 3.6, "ra": 10.0, "dec": 0.0, "mine": 1, "2MASS": "a", "RAJ2000": 10.0, "DEJ2000": 0.001}
    db.ingest({name: [value] for name, value in (row | pairs("Jmag")).items()}, "r")
    assert stored("r")["dec"] == approx([0.001])
