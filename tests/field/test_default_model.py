"""The built-in grid at default settings: the models' own errors, derived quantities, Gaia, and unmapped clouds."""

import numpy as np
import pytest
from astropy import constants, units

import catalogdb
from catalogdb.fitter.constants import DERIVED
from catalogdb.settings.field import FieldSettings

EIGHT_BANDS = ["PS_g", "PS_r", "PS_i", "PS_z", "PS_y", "2MASS_J", "2MASS_H", "2MASS_Ks"]
GAIA = ["Gaia_G_DR3", "Gaia_BP_DR3", "Gaia_RP_DR3"]
# Willmer (2018) in 2MASS and Casagrande & VandenBerg (2018) in Gaia, as absolute magnitudes.
SUN = dict(zip([*GAIA, *EIGHT_BANDS[5:]], (4.67, 5.00, 4.18, 3.67, 3.32, 3.27), strict=True))
CONFIG = {"grid": "built"}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    folder = tmp_path_factory.mktemp("default")
    (folder / "recipe.toml").write_text(f"bands = {[*EIGHT_BANDS, *GAIA]}")
    db = catalogdb.init(folder / "db")
    db.grids.build(folder / "recipe.toml", "built")
    return db


def sun(bands=SUN, **columns):
    star = {"ra": 180.0, "dec": 30.0, "parallax": 100.0, "parallax_error": 0.02}
    star |= {f"{band}_mag": SUN[band] + 5 for band in bands} | {f"{band}_mag_err": 0.01 for band in bands}
    return {name: [value] for name, value in (star | {"parallax": 10.0} | columns).items()}


def fit(db, star, **settings):
    return db.fit_table(star, CONFIG | settings).to_pylist()[0]


def test_a_solar_twin(db):
    twin = fit(db, sun(feh=0.0, feh_error=0.05))
    assert twin["status"] == "ok" and twin["av_p84"] < 0.06
    for name, solar in {"teff": 5772, "radius": 1, "mact": 1, "density": 1.41, "age_gyr": 4.57}.items():
        assert twin[f"{name}_p025"] < solar < twin[f"{name}_p975"], name
    assert fit(db, sun(logg=2.5, logg_error=0.1))["status"] == "poor_fit"
    assert fit(db, sun(GAIA))["teff_p50"] == pytest.approx(5772, abs=100)


def test_the_models_error_does_not_shrink_with_the_datas(db):
    exact = {name: 1e-4 for name in sun() if name.endswith("_mag_err")}
    widths = []
    for errors in (None, (0, 0, 0)):
        sharp = {"error_floor_mag": 0.005, "av_range": (0, 0.001), "max_points": 400_000}
        twin = fit(db, sun(**exact), model_errors=errors, **sharp)
        widths.append((twin["logt_p84"] - twin["logt_p16"]) / 2)
    assert widths[1] < 0.002 < 0.0028 < widths[0]


def test_draws_hold_the_derived_quantities_of_fits(db):
    db.ingest(sun(source_id=1), "twin")
    db.fit("twin", CONFIG | {"n_draws": 4000, "min_ess": 4000})
    [summary], draws = (
        db.sql("FROM fits WHERE release = 'twin'").to_pylist(),
        db.sql("FROM draws JOIN models USING (grid, model_id) WHERE release = 'twin'"),
    )
    for name in DERIVED:
        width = summary[f"{name}_p84"] - summary[f"{name}_p16"]
        stored = [summary[f"{name}_{statistic}"] for statistic in ("mean", "p16", "p50", "p84")]
        assert [np.mean(draws[name]), *np.quantile(draws[name], (0.16, 0.5, 0.84))] == pytest.approx(
            stored, abs=0.04 * width
        )

    radius, teff, mass = (
        np.array(draws[name], float) * unit
        for name, unit in {"radius": units.R_sun, "teff": units.K, "mact": units.M_sun}.items()
    )
    luminosity = (4 * np.pi * radius**2 * constants.sigma_sb * teff**4).to_value("L_sun")
    assert np.log10(luminosity) == pytest.approx(np.add(draws["logl"], draws["dlogl"]), abs=1e-4)
    assert (mass / (4 / 3 * np.pi * radius**3)).to_value("g/cm3") == pytest.approx(np.array(draws["density"]), rel=1e-3)
    assert mass.value == pytest.approx(np.add(draws["mini"], draws["dmini"]), rel=0.01)


def test_neighbours_light_is_taken_out_of_gaias_colours(db):
    brighter = {f"{band}_mag": SUN[band] + 5 - (0.18 if band in GAIA else 0.09) for band in list(SUN)[1:]}
    alone, blended = fit(db, sun()), fit(db, sun(**brighter))
    assert alone["gaia_blending"] == 0 and blended["gaia_blending"] == pytest.approx(0.15, abs=0.015)
    assert blended["status"] == "ok" and blended["radius_p50"] == pytest.approx(alone["radius_p50"], rel=0.03)
    assert fit(db, sun(**brighter, Gaia_G_DR3_mag_err=0.1))["gaia_blending"] == 0
    assert fit(db, sun(**brighter), gaia_systematics=False)["status"] == "poor_fit"

    db.ingest(sun(source_id=1, **brighter), "blended")
    db.fit("blended", CONFIG)
    [chi2] = db.sql("SELECT sum(residual_sigma ^ 2) FROM residuals WHERE release = 'blended'")[0].to_pylist()
    assert chi2 <= blended["chi2_min"] + 0.01


def test_gaias_parallax_errors_are_widened(db):
    fits = (fit(db, sun(), gaia_systematics=choice) for choice in (True, False))
    widened, bare = (twin["distance_p84"] - twin["distance_p16"] for twin in fits)
    assert widened / bare == pytest.approx(np.hypot(1.3, 0.0103 / 0.02), rel=0.1)


@pytest.mark.parametrize("bands", [EIGHT_BANDS, GAIA], ids=["eight", "gaia"])
def test_intervals_cover_simulated_truths(db, bands):
    name, n_stars = bands[0], 4000
    db.simulate(name, n_stars, CONFIG, bands=bands, radius_deg=180)
    db.fit(name, CONFIG)
    for quantity in ("distance", "av", "teff", "radius", "feh"):
        for low, high, rate in (("p16", "p84", 0.68), ("p025", "p975", 0.95)):
            covered = f"avg((truth.{quantity} BETWEEN {quantity}_{low} AND {quantity}_{high})::INT)"
            [share] = db.sql(
                f"SELECT {covered} FROM fits JOIN truth USING (release, source_id) WHERE release = ?", [name]
            )[0]
            assert share.as_py() == pytest.approx(rate, abs=3.3 * (rate * (1 - rate) / n_stars) ** 0.5), quantity


def test_the_data_overrule_a_map_that_misses_a_cloud(db):
    db.simulate("cloud", 1000, CONFIG, bands=EIGHT_BANDS, l=150, b=60, clouds=[(0.15, 2.5)])
    db.fit("cloud", CONFIG)
    [found] = db.sql(
        """SELECT median(av_p50 - truth.av) AS bias, avg((status = 'ok')::INT) AS ok
        FROM fits JOIN truth USING (release, source_id) WHERE release = 'cloud' AND truth.av > 0"""
    ).to_pylist()
    assert abs(found["bias"]) < 0.25 and found["ok"] > 0.9


@pytest.mark.parametrize("wrong", [{"logg": 2.5, "logg_error": 0.1}, {"teff": 3000.0, "teff_error": 50.0}])
def test_a_wrong_measurement_leaves_a_star_at_its_parallax(db, wrong):
    twin = fit(db, sun(**wrong))
    assert twin["status"] == "poor_fit" and twin["distance_p50"] == pytest.approx(0.1, rel=0.05)


def test_a_model_that_is_far_too_bright_never_fits(db):
    dimmed = {f"{band}_mag": SUN[band] + 10 for band in SUN}
    twin = fit(db, sun(ra=266.405, dec=-28.936, **dimmed), use_parallax=False, distance_range_kpc=(0.09, 0.11))
    assert twin["status"] == "poor_fit"


@pytest.mark.parametrize("interpolate", [True, False])
def test_a_diameter_with_saturated_photometry_is_well_sampled(db, interpolate):
    sirius = {"l": 227.2, "b": -8.9, "parallax": 379.2, "parallax_error": 1.6}
    sirius |= {"angular_diameter": 6.04, "angular_diameter_error": 0.02}
    for band in EIGHT_BANDS[5:]:
        sirius |= {f"{band}_mag": -1.39, f"{band}_mag_err": 0.2}
    found = fit(db, {name: [value] for name, value in sirius.items()}, interpolate=interpolate)
    assert found["status"] == "ok" and found["ess"] >= 4 * FieldSettings().min_ess
    assert found["radius_p50"] == pytest.approx(1.713, abs=0.01)


def test_a_star_that_saturates_every_band_is_detected(db):
    def status(modulus):
        columns = {f"{band}_mag": SUN[band] + modulus for band in EIGHT_BANDS[5:]}
        columns |= {f"{band}_mag_err": 0.35 for band in EIGHT_BANDS[5:]}
        return fit(db, sun([], parallax=100 * 10 ** (-modulus / 5), **columns))["status"]

    assert (status(0), status(13)) == ("ok", "undetected")


def nearby_dwarf(parallax, magnitudes):
    bands = [*GAIA, *EIGHT_BANDS[5:]]
    known = {band: mag for band, mag in zip(bands, magnitudes, strict=True) if mag}
    columns = {f"{band}_mag": mag for band, mag in known.items()} | {f"{band}_mag_err": 0.02 for band in known}
    return sun([], parallax=parallax, **columns)


def test_the_lightest_stars_need_no_dust(db):
    """TRAPPIST-1, against Agol et al. (2021)."""
    star = fit(db, nearby_dwarf(80.21, (15.623, None, None, 11.354, 10.718, 10.296)))
    assert star["status"] == "ok" and star["av_p975"] < 0.02
    assert star["teff_p50"] == pytest.approx(2566, abs=80)
    assert (star["radius_p50"], star["mact_p50"]) == pytest.approx((0.119, 0.090), rel=0.06)


@pytest.mark.parametrize(
    "magnitudes",
    [(22.25, None, 20.51, 16.91, 15.85, 15.2), (None, None, None, 17.8, 17.3, 17.2)],
    ids=["L6", "T4"],
)
def test_dust_never_explains_a_nearby_dwarf_that_is_cooler_than_the_grid(db, magnitudes):
    star = fit(db, nearby_dwarf(25.0, magnitudes))
    assert star["status"] == "poor_fit"
