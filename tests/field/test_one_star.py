"""`catalogdb star` and `catalogdb.fit_star`."""

import astropy.units as u
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.table import Table
from command_line import run
from plain_field import add_toy_grid

import catalogdb
from catalogdb import CatalogError, CatalogWarning, fit_star
from catalogdb.base.bands import known_bands
from catalogdb.fitter.measurements import MEASUREMENTS
from catalogdb.single.fit import EFFORT
from catalogdb.single.names import full_name
from catalogdb.single.request import Sources, read_star

SUN = {"G": 4.67, "BP": 4.99, "RP": 4.17, "J": 3.67, "H": 3.32, "Ks": 3.27}  # absolute magnitudes
POSITION = {"ra": 330.8, "dec": 18.9}


def sun(distance_pc=50, **more):
    bands = {band: (magnitude + 5 * np.log10(distance_pc / 10), 0.02) for band, magnitude in SUN.items()}
    return bands | {"parallax": (1000 / distance_pc, 0.02)} | more


def words(star):
    return [f"{name}={'+-'.join(map(str, np.atleast_1d(value)))}" for name, value in star.items()]


def read(**typed):
    return read_star(Sources(), typed.items(), None)[0].values


def width(fit, name):
    return (fit[f"{name}_p84"] - fit[f"{name}_p16"]) / 2


def test_it_fits_as_a_database_would_with_the_same_corrections(tmp_path):
    star = sun(20, **POSITION, teff=(5772, 60), parallax_zero_point=-0.02)
    fit = fit_star(star)
    row = {name: [value] for name, value in POSITION.items()}
    for name in (*SUN, "parallax", "teff"):
        column = f"{full_name(name, known_bands())}_mag" if name in SUN else name
        row |= {column: [float(star[name][0])], f"{column}_err": [float(star[name][1])]}
    stored = catalogdb.init(tmp_path / "db").fit_table(row, EFFORT, columns={"parallax_zero_point": -0.02})
    for name in ("teff_p50", "radius_p16", "distance_p84", "chi2_min"):
        assert fit[name] == pytest.approx(stored[name][0].as_py(), rel=1e-5)
    assert fit.status == "ok" and fit["radius_p50"] == pytest.approx(1, abs=0.03)
    assert "Corrected for saturation: Gaia_G_DR3." in fit.notes


@pytest.mark.parametrize(
    "given",
    [
        *("12.5+-0.25", "12.5 ± 0.25", "12.5+/-.25 mas", "1.25e-2+-2.5e-4arcsec", "12.5 +0.3 -0.2", "[12.5, 0.25]"),
        *(r"$12.5 \pm 0.25$", "12.5^{+0.3}_{-0.2}", "$12.5_{-0.2}^{+0.3}$ mas", "12.5 -0.2 +0.3", "12.5 [0.25]"),
        *("(12.5 ± 0.25) mas", "12.5 mas ± 0.25 mas", "12.5,0.25", "12.5 +0.3/-0.2"),
        *((12.5, 0.25), [12.5, 0.25] * u.mas, (0.0125 * u.arcsec, 250 * u.uas), (12.5 * u.mas, 0.25)),
    ],
    ids=str,
)
def test_ways_to_type_a_value(given):
    assert read(plx=given) == pytest.approx({"parallax": 12.5, "parallax_error": 0.25})


def test_ways_to_type_a_band_and_a_position():
    vega = read(Kmag="8+-0.02")
    assert vega["2MASS_Ks_flux"] == pytest.approx(10**-3.2)
    ab = 8 + known_bands()["2MASS_Ks"].ab_minus_vega
    assert read(Ks=(ab * u.ABmag, 0.02 * u.mag)) == pytest.approx(vega)
    flux = (ab * u.ABmag).to(u.mJy)
    assert read(**{"2mass_ks": (flux, 0.01842 * flux)}) == pytest.approx(vega, rel=1e-3)
    place = SkyCoord(330.75, -18.5, unit="deg")
    for given in (
        {"position": place.galactic},
        {"ra": "22:03:00", "dec": "-18 30 00"},
        {"ra": "330.75°", "dec": "−18°30′00″"},
        {"ra": place.ra.to(u.rad), "dec": place.dec},
        {"l": place.galactic.l.deg, "b": place.galactic.b.deg},
    ):
        assert read(**given) == pytest.approx({"ra": 330.75, "dec": -18.5})


@pytest.mark.parametrize("name", MEASUREMENTS)
def test_every_kind_of_measurement_can_be_typed(name):
    value = MEASUREMENTS[name].plausible[1] / 2
    assert read(**{name: f"{value}+-0.5 {MEASUREMENTS[name].unit}"}) == {name: value, f"{name}_error": 0.5}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"g": (9, 0.1)}, "which survey's g .* PS_g, SDSS_g"),
        ({"tef": (5000, 50)}, "Did you mean 'teff'"),
        ({"parallax_error": 0.1}, "together with its value"),
        ({"K": (8, 0.1)}, "2MASS_Ks is given twice"),
        ({"G": 9.1}, "needs an error"),
        ({"G": "nine"}, "Cannot read Gaia_G_DR3"),
        ({"G": (np.nan, 0.1)}, "Cannot read Gaia_G_DR3"),
        ({"G": (99.999, 0.1)}, "code for no value"),
        ({"G": "9+-0.1 K"}, "Gaia_G_DR3 cannot be in 'K'"),
        ({"teff": (5.7, 0.1)}, "outside 100"),
        ({"teff": "5700+-50 km"}, "Give it in K"),
        ({"parallax": (0.02, 2e-5)}, "arcsec"),
        ({"parallax": "20,5"}, "decimals with a point"),
        ({"parallax": "20 mas ± 20 uas"}, "Cannot read parallax"),
        ({"ra": "330,8", "dec": "18,9"}, "not a number"),
        ({"parallax_zero_point": -17}, "such as uas"),
        ({"ra": 10}, "ra and dec, or l and b"),
        ({"ra": 10, "dec": 95}, "out of range"),
        ({"binary_fraction": 2}, "binary_fraction = 2"),
        ({"dust_map": "bayestar"}, "`database`"),
        ({"use_proper_motions": True}, "needs the star's position"),
        (dict.fromkeys(SUN), "at least one magnitude"),
        (dict.fromkeys(list(SUN)[2:]), "needs 4 measurements"),
    ],
    ids=str,
)
def test_refusals(change, message):
    with pytest.raises(CatalogError, match=message):
        fit_star(sun() | change)


def test_the_digits_are_steady():
    """A star's random numbers follow from its values, so a tiny change gives other ones."""
    fits = [fit_star(sun(), ra=10 + 1e-9 * step, dec=20) for step in range(8)]
    for name in ("teff", "radius", "mact", "feh", "age_gyr"):
        assert 0 < np.std([fit[f"{name}_p50"] for fit in fits]) < 0.03 * width(fits[0], name)


def test_a_near_star_needs_no_position():
    fit = fit_star(sun())
    assert "No position" in str(fit) and fit.table()["ra"].mask.all()
    for l, b in ((0, 0), (180, -15), (0, 90)):
        placed = fit_star(sun(), l=l, b=b)
        for name in ("teff", "radius", "mact", "age_gyr", "distance"):
            assert abs(fit[f"{name}_p50"] - placed[f"{name}_p50"]) < 0.25 * width(placed, name)


def test_a_far_star_without_a_position_may_be_behind_any_dust():
    per_av = {"G": 0.8, "BP": 1.0, "RP": 0.6, "J": 0.26, "H": 0.16, "Ks": 0.11}
    star = sun(800, teff=(5772, 60))
    fit = fit_star(star | {band: (star[band][0] + 1.5 * share, 0.02) for band, share in per_av.items()})
    assert fit["dust_prior"] == "uniform" and fit["av_p50"] == pytest.approx(1.5, abs=0.2)
    assert "before you publish" in str(fit)


@pytest.mark.parametrize(
    ("change", "culprits"),
    [
        ({"H": (6.0, 0.02)}, ("2MASS_H",)),
        ({"teff": (4000, 50)}, ("teff",)),
        ({"H": (6.0, 0.02), "W1": (7.6, 0.02)}, ("2MASS_H", "WISE_W1")),
    ],
)
def test_a_poor_fit_names_what_is_to_blame(change, culprits):
    with pytest.warns(CatalogWarning, match=f"poor_fit.*ok without .*{culprits[0]}"):
        fit = fit_star(sun() | change)
    assert set(fit.culprits[0]) == set(culprits)
    assert "do not trust" in str(fit) and "do not trust" in fit._repr_html_() and "% status: poor_fit" in fit.latex()
    if culprits == ("2MASS_H",):
        assert fit_star(sun() | change, ignore_bands="H").status == "ok"


def test_an_end_of_the_grid_is_noted():
    assert "reaches feh = 0.5" in str(fit_star(sun(feh=(0.5, 0.05), poor_fit_p_value=0)))
    assert "reaches" not in str(fit_star(sun()))


def test_thick_dust_in_front_of_a_nearby_star_is_noted():
    late_l_dwarf = {"J": (18.4, 0.02), "H": (17.35, 0.02), "K": (16.7, 0.02)}
    assert "too much dust" in str(fit_star(late_l_dwarf, parallax=(12.5, 0.1), poor_fit_p_value=0))
    assert "too much dust" not in str(fit_star(sun(90)))


def test_none_leaves_a_measurement_out():
    star = sun(**POSITION, teff=(5772, 60))
    for source in (star, Table({name: [value] for name, value in read(**star).items()})):
        assert {*fit_star(source).used} - {*fit_star(source, teff=None, H=None).used} == {"teff", "2MASS_H"}


def test_presets_are_refused_for_typed_values():
    with pytest.raises(CatalogError, match="`survey` says how to read a table"):
        fit_star(sun(), survey="gaia")


def test_the_result():
    fit = fit_star(sun(numax=(3090, 30), dnu=(135.1, 0.5)), name="<b>50% & $x_1$")
    assert fit["mact_p50"] == pytest.approx(1, abs=0.05) and width(fit, "logg") < 0.01
    table, draws = fit.table(), fit.draws()
    assert (table["teff_p50"].unit, draws["radius"].unit, len(draws)) == (u.K, u.solRad, EFFORT["n_draws"])
    for name in ("teff", "radius", "feh", "age_gyr", "distance"):
        assert np.median(draws[name]) == pytest.approx(fit[f"{name}_p50"], abs=0.05 * width(fit, name))
    assert "<b>" not in fit._repr_html_() and repr(fit).startswith("<b>50%")
    assert fit.latex().startswith(r"$<$b$>$50\% \& \$x\_1\$ & $5")
    assert [line.count(" & ") for line in fit.latex(["teff", "mini"], header=True).splitlines()] == [2] * 3
    assert fit.sed().axes
    assert fit.latex("teff") == fit.latex(["teff"]) and "teff_p50" in fit
    with pytest.raises(CatalogError, match="teff_p50"):
        fit["teff"]


def test_files_and_the_command(tmp_path):
    star = sun(**POSITION, name="Sun #2")
    lines = [word.replace("=", " = ") + "  # a remark" for word in words(star)[:-1]]
    (tmp_path / "sun.txt").write_text("\n".join(["# The Sun", *lines, 'name = "Sun #2"']))
    row = {name: [value] for name, value in read(**star).items()}
    Table(row | {"source_id": ["Sun #2"]}).write(tmp_path / "sun.csv")
    expected = f"{fit_star(star)}\n"
    assert run("star", *words(star)) == run("star", tmp_path / "sun.txt") == expected
    assert run("star", tmp_path / "sun.csv") == expected
    assert "teff" in run("star", tmp_path / "sun.csv", "teff=5772", "±", "60", "--set", "binary_fraction=0")

    Table({name: values * 2 for name, values in row.items()}).write(tmp_path / "two.csv")
    with pytest.raises(CatalogError, match="must hold one star"):
        run("star", tmp_path / "two.csv")
    with pytest.raises(CatalogError, match="already exists"):
        run("star", *words(star), "--latex", tmp_path / "row.tex", "--draws", tmp_path / "sun.csv")
    assert not (tmp_path / "row.tex").exists()


def test_a_file_of_values_is_not_taken_for_a_table(tmp_path):
    (tmp_path / "star.txt").write_text("log g = 4.4 +- 0.1")
    assert read_star(Sources(tmp_path / "star.txt"), (), None)[0].measurements == ["logg"]
    (tmp_path / "star.toml").write_text("[star]\nG = [8.2, 0.01]")
    with pytest.raises(CatalogError, match="not of the form NAME=VALUE"):
        fit_star(tmp_path / "star.toml")


def test_the_whole_row_is_refused_as_latex(tmp_path):
    with pytest.raises(CatalogError, match="use --latex"):
        run("star", *words(sun()), "--table", tmp_path / "row.tex")


def test_a_databases_own_grid(tmp_path):
    db = catalogdb.init(tmp_path / "db")
    add_toy_grid(db, "toy")
    db.simulate("stars", 1, {"grid": "toy"})
    fit = fit_star(db.sql("SELECT * EXCLUDE (release) FROM stars"), grid="toy", database=db)
    assert fit.status == "ok" and fit.corner().axes and len(fit.posteriors("av").axes) == 1
    assert [grid.name for grid in db.grids.list()] == ["toy"]


def test_a_star_from_the_archive(archive):
    from made_up.gaia_archive import DISTANCE_KPC, tables

    source_id = next(table for name, table in tables().items() if name.endswith("gaia_source"))["source_id"][1].as_py()
    fit = fit_star(gaia=source_id, feh=(0, 0.05))
    assert fit.name == f"Gaia DR3 {source_id}" and {"2MASS_J", "parallax", "feh"} <= set(fit.used)
    assert fit.has_position and fit["distance_p50"] == pytest.approx(DISTANCE_KPC, rel=0.1)
    assert "zero point" in run("star", "--gaia", source_id)


def test_a_white_dwarf_is_named():
    bands = {"G": (17.468, 0.003), "BP": (17.491, 0.01), "RP": (17.518, 0.014)}  # Gaia DR3 288175125714560
    fit = fit_star(bands | {"parallax": (6.54, 0.12), "ra": 44.287, "dec": 0.774})
    assert fit["logg_p50"] == pytest.approx(7.9, abs=0.2) and "a white dwarf with probability 1.00" in str(fit)
    assert "white dwarf" not in str(fit_star(sun()))
