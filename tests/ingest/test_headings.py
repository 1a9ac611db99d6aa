"""Headings and shapes that people and archives give their tables."""

import json

import pytest
from astropy.table import Table
from pytest import approx

from catalogdb.errors import CatalogError
from catalogdb.ingest.readers.files import open_sources

STAR = {"id": 1, "ra": 10.0, "dec": 20.0, "Jmag": 12.0, "e_Jmag": 0.1}


@pytest.fixture
def typed(db, stored, tmp_path):
    def ingest(columns, /, **options):
        (tmp_path / "a.csv").write_text(f"{','.join(columns)}\n{','.join(map(str, columns.values()))}\n")
        report = db.ingest(tmp_path / "a.csv", "a", **options)
        return {name: values[0] for name, values in stored("a").items()} | {"report": report}

    return ingest


@pytest.mark.parametrize(
    ("columns", "expected"),
    [
        ({"[Fe/H]": -0.5, "E [Fe/H]": 0.07}, {"feh": -0.5, "feh_error": 0.07}),
        ({"[Fe/H] (dex)": -0.5, "err [Fe/H]": 0.07}, {"feh_error": 0.07}),
        ({"log (g)": 4.4, "sigma log (g)": 0.1}, {"logg": 4.4, "logg_error": 0.1}),
        (
            {"Teff(K)": 5000, "e_Teff(K)": 50, "Plx(arcsec)": 0.1, "e_Plx(arcsec)": 0.001},
            {"teff": 5000, "parallax": 100},
        ),
        ({"Teff": 5000, "E_Teff": 150, "e_Teff": 50}, {"teff_error": 100}),
        ({"Teff": 5000, "e_Teff": "", "E_Teff": 150}, {"teff": 5000, "teff_error": 150}),
        ({"teff": 5000, "teff_err1": 150, "teff_err2": -50}, {"teff_error": 100, "teff_err2": -50}),
        ({"E_Jmag": 0.3}, {"2MASS_J_flux_err": 10**-4.8 * 0.2 * 0.921034}),
        ({"nu_max": 30, "e_nu_max": 1, "Delta_nu": 4, "e_Delta_nu": 0.1}, {"numax": 30, "dnu": 4}),
        ({"rho_star": 1.4, "e_rho_star": 0.1, "LDD": 0.5, "e_LDD": 0.01}, {"density": 1.4, "angular_diameter": 0.5}),
        ({"B": 12.5, "B_err": 0.1, "V": 10, "V_err": 0.1}, {"Bessell_B_flux": 1e-5, "Bessell_V_flux": 1e-4}),
        (dict.fromkeys("ugriz", 15) | {f"err_{band}": 0.1 for band in "ugriz"}, {"SDSS_g_flux": 1e-6}),
    ],
    ids=lambda columns: " ".join(columns),
)
def test_measurements(typed, columns, expected):
    found = typed(STAR | columns)
    assert {name: found[name] for name in expected} == approx(expected, rel=1e-5)


def test_a_map_may_choose_one_side_of_the_errors(typed):
    columns = {"teff": {"column": "Teff", "error": "E_Teff"}}
    assert typed(STAR | {"Teff": 5000, "e_Teff": 50, "E_Teff": 150}, columns=columns)["teff_error"] == 150


def test_velocities_are_no_bands(typed):
    columns = {name: 1 for letter in "BUVW" for name in (letter, f"e_{letter}")}
    assert typed(STAR | columns)["report"].bands == ["2MASS_J"]


@pytest.mark.parametrize(
    ("quantity", "ucd", "unit", "description", "is_read"),
    [
        ("numax", "em.freq", "uHz", "Frequency of maximum power", True),
        ("dnu", "em.freq", "uHz", "Large frequency separation", True),
        ("dnu", "em.freq", "uHz", "Small frequency separation", False),
        ("density", "phys.density", "g/cm3", "Mean stellar density", True),
        ("density", "phys.density", "g/cm3", "Density of the planet of this star", False),
        ("density", "phys.density", "", "Stellar density, in the Sun's", False),
        ("angular_diameter", "phys.angSize", "mas", "Limb-darkened diameter", True),
        ("angular_diameter", "phys.angSize", "arcsec", "Petrosian radius", False),
    ],
)
def test_a_wide_ucd_needs_a_description(db, stored, quantity, ucd, unit, description, is_read):
    table = Table([STAR | {"x": 0.05, "e_x": 0.001}], units={"x": unit}, descriptions={"x": description})
    table["x"].meta["ucd"] = ucd
    db.ingest(table, "a")
    assert stored("a").get(quantity) == ([approx(0.05)] if is_read else None)


def test_an_equinox_is_no_unit(typed):
    band = {"id": 1, "Jmag": 12, "e_Jmag": 0.1}
    with pytest.raises(CatalogError, match="no column 'ra'"):
        typed(band | {"RA (B1950)": "01:00:00", "Dec (B1950)": "+20:00:00"})
    assert typed(band | {"RA (J2000)": 15.5, "Dec (J2000)": 20})["ra"] == 15.5


def test_sexagesimal_positions_without_seconds(typed):
    found = typed(STAR | {"ra": "01 30.4", "dec": "-00 30"})
    assert (found["ra"], found["dec"]) == approx((22.6, -0.5))


def test_blank_lines_and_comments_in_an_ipac_table(db, tmp_path):
    Table([STAR, STAR | {"id": 2}]).write(path := tmp_path / "a.tbl", format="ipac")
    path.write_text(path.read_text() + "\n# checked\n  \n")
    assert db.ingest(path, "a").n_stars == 2


def test_ecliptic_positions_and_aperture_magnitudes(typed):
    found = typed({"objID": 1, "lambda": 90, "beta": 0, "iMeanApMag": 20})
    assert (found["ra"], found["dec"], found["PS_i_flux"]) == approx((90, 23.43928, 1e-8), rel=1e-6)


def test_a_table_without_positions_or_photometry_is_told_of_both(typed):
    with pytest.raises(CatalogError, match=r"(?s)no column 'ra', and no photometry.*positions=False"):
        typed({"Name": "a", "Mass": 1, "Age": 2})


@pytest.mark.parametrize("document", [STAR, {"result": {"data": [STAR]}}, [[*STAR], [*STAR.values()]], {"a": STAR}])
def test_other_shapes_of_json(db, stored, tmp_path, document):
    (tmp_path / "a.json").write_text(json.dumps(document))
    db.ingest(tmp_path / "a.json", "a")
    assert stored("a")["2MASS_J_flux"] == approx([10**-4.8])


@pytest.mark.parametrize("position", [("RAICRS", "DEICRS"), ("RA2000", "DE2000"), ("ALPHA_J2000", "DELTA_J2000")])
def test_xmatch_with_other_names_for_the_surveys_position(db, stored, position):
    db.ingest(STAR, "a")
    row = {"angDist": 3.6, "ra": 10.0, "dec": 20.0, position[0]: 10.0, position[1]: 20.001, "W1mag": 9, "e_W1mag": 0.1}
    assert db.join(row, "b", parent="a", radius_arcsec=5).changes["matched"] == 1
    assert stored("b")["allwise_separation"] == approx([3.6], abs=1e-3)


def test_a_plain_ra_of_1950_is_refused(db):
    table = Table([STAR], descriptions={"ra": "Right ascension (B1950)"})
    with pytest.raises(CatalogError, match="'ra' is of an old equinox"):
        db.ingest(table, "a")


def test_the_first_table_of_a_topcat_match_gives_ids_and_positions(typed):
    found = typed(
        {"id_1": 7, "ra_1": 1.0, "dec_1": 2.0, "id_2": 8, "ra_2": 1.1, "dec_2": 2.1, "Jmag": 12, "e_Jmag": 0.1}
    )
    assert (found["source_id"], found["ra"], found["dec"]) == (7, 1, 2)


def test_numbers_in_single_quotes(typed):
    found = typed({f"'{name}'": f"'{value}'" for name, value in STAR.items()})
    assert (found["source_id"], found["ra"], found["2MASS_J_flux"]) == (1, 10, approx(10**-4.8))


def test_a_list_in_decimal_hours_is_not_taken_for_degrees(ingested):
    stars = {"ra": [0.5 + 2 * n for n in range(12)], "dec": [-55.0 + 10 * n for n in range(12)], "PS_g_mag": [15] * 12}
    with pytest.raises(CatalogError, match="runs only up to 24"):
        ingested(stars)
    assert ingested(stars, columns={"ra": {"column": "ra", "unit": "hourangle"}})["ra"][1] == approx(37.5)
    assert ingested(stars | {"dec": [1.0] * 12})["ra"][1] == 2.5


def test_degrees_with_colons_are_not_taken_for_hours(ingested):
    stars = {"ra": ["10:30:00"] * 3 + ["187:30:00"] * 2, "PS_g_mag": [15] * 5}
    with pytest.raises(CatalogError, match="cannot be in hours"):
        ingested(stars)
    assert ingested(stars, columns={"ra": {"column": "ra", "unit": "d:m:s"}})["ra"][2:4] == [10.5, 187.5]


@pytest.mark.parametrize(
    "second", ["id,DeDeg,RaDeg,Ksmag,Jmag", "id,_RAJ2000,dedeg,KSMAG,jMag", "# ID,dEdEg,rAdEg,Jmag,Ksmag"]
)
def test_a_second_header_in_any_case_and_another_order_is_refused(db, tmp_path, second):
    (path := tmp_path / "a.csv").write_text(f"id,RAdeg,DEdeg,Jmag,Ksmag\n1,1,2,15,14\n{second}\n2,3,4,14,15\n")
    with pytest.raises(CatalogError, match="second, different header"):
        db.ingest(path, "a")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("gmag,Gmag", "Gmag,gmag"),
        ("[3.4],[4.6]", "[4.6],[3.4]"),
        ("Jmag,Hmag,Kmag,e_Kmag", "W1mag,W2mag,W3mag,e_W3mag"),
        ("parallax [mas],parallax_error [mas]", "parallax [arcsec],parallax_error [arcsec]"),
    ],
)
def test_a_second_header_with_other_bands_or_units_is_refused(tmp_path, first, second):
    values = ",0.5" * (first.count(",") + 1)
    text = f"id,ra,dec,PS_r_mag,{first}\n1,1,2,15{values}\nid,ra,dec,PS_r_mag,{{}}\n2,3,4,15{values}\n"
    (path := tmp_path / "a.csv").write_text(text.format(second))
    with pytest.raises(CatalogError, match="second, different header"):
        open_sources(path)
    path.write_text(text.format(first) + "# note that the ra and dec below are from Gaia, as is each star's id\n")
    assert sum(map(len, open_sources(path)[0].batches())) == 2


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("id ra dec x y\n1 10.5 20.2  1.5\t2.5\n", ["1", "10.5", "20.2", "1.5", "2.5"]),
        ("id  name   ra    dec\n1   HD 1   10.5  20.2\n2   BD 22  11.5  21.2\n", ["1", "HD 1", "10.5", "20.2"]),
        ("id;ra;dec;x\n1;10,5;–0,5;4,0D-02\n", ["1", "10.5", "–0.5", "4.0D-02"]),
    ],
)
def test_cells_are_cut_where_the_typist_meant(tmp_path, text, expected):
    (path := tmp_path / "a.txt").write_text(text)
    assert list(next(open_sources(path)[0].batches()).to_pylist()[0].values()) == expected


def test_a_second_header_in_another_case(db, tmp_path):
    for name, second in (("same", "ID,RA,DEC,PS_G_MAG"), ("other", "ID,DEC,RA,PS_G_MAG")):
        (tmp_path / f"{name}.csv").write_text(f"id,ra,dec,PS_g_mag\n1,1,2,15\n{second}\n2,3,4,15\n")
    assert db.ingest(tmp_path / "same.csv", "a").n_read == 2
    with pytest.raises(CatalogError, match="second, different header"):
        db.ingest(tmp_path / "other.csv", "b")
