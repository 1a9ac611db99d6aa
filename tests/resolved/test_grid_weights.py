"""Binaries, and how many stars each row of a resolved grid stands for."""

import numpy as np
import pytest
from scipy.integrate import quad

import catalogdb
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.physics.field_sampling import of_mass
from catalogdb.fitter.physics.photometry import library_fluxes
from catalogdb.models.resolved.derived_weights import screen_factors
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.models.stellar.ingredients import Ingredients

BANDS = ["HST_ACS_WFC_F475W", "HST_ACS_WFC_F814W"]
RECIPE = f'kind = "resolved"\nbands = {BANDS}\ndistance = 1\nloga = [8, 9.8]\nz = [0.001, 0.0153]\nav = [0, 1, 3]\n'
KROUPA = InitialMassFunction()


@pytest.fixture(scope="module")
def build(tmp_path_factory):
    folder = tmp_path_factory.mktemp("weights")
    db = catalogdb.init(folder / "db")

    def build(name, keys=""):
        (folder / "recipe.toml").write_text(RECIPE + keys)
        return ResolvedGrid(db.grids.build(folder / "recipe.toml", name))

    build.db = db
    return build


@pytest.fixture(scope="module")
def paired(build):
    return build("paired", "step_mag = 0.05\nq = { start = 0.2, stop = 1, step = 0.05 }")


@pytest.mark.parametrize("slope", [-2.3, -2, -1, -3.5])
def test_the_imf_counts_as_quadrature_does(slope):
    imf = InitialMassFunction(high_slope=slope)
    mass = quad(lambda m: m * imf.density(m), 0.1, 150, points=[0.5], limit=200)[0]
    cells = np.array([[0.1, 0.3], [0.4, 0.9], [2, 2 + 1e-7], [30, 150]])
    expected = [quad(imf.density, *cell)[0] / mass for cell in cells]
    np.testing.assert_allclose(imf.stars_per_solar_mass(*cells.T), expected, rtol=1e-6)


@pytest.mark.parametrize("imf", [KROUPA, InitialMassFunction(high_slope=-1.9)])
def test_counts_by_magnitude_are_those_of_stars_drawn_one_by_one(paired, imf):
    rng, physics, n = np.random.default_rng(0), Ingredients(bands=BANDS).load(), 300_000
    masses = np.geomspace(0.1, 150, 100_001)
    cumulative = np.cumsum(imf.density(masses) * masses)
    primary = np.interp((np.arange(n) + 0.5) / n, cumulative / cumulative[-1], masses)
    companion = primary * rng.random(n) * (rng.random(n) < 0.4)
    isochrone = physics.evolution.isochrone(9.8, 0)
    alive, library = primary < isochrone["mini"][-1], library_fluxes(physics.atmospheres, physics.passbands)[:, 0, 1]
    flux = sum(physics.atmospheres.mix(of_mass(isochrone, mass[alive]))(library) for mass in (primary, companion))

    own = (paired.stars["loga"] == 9.8) & (paired.stars["z"] == 0.0153)
    counts, grid_flux = paired.stars_per_solar_mass(imf)[own], paired.stars[f"{BANDS[1]}_flux_kpc"][own]
    for limit in 10 ** (-0.4 * np.array([30, 19, 17, 15, 13.5])):
        drawn = (flux > limit).sum() / (primary + companion).sum()
        assert counts[grid_flux > limit].sum() == pytest.approx(drawn, rel=0.02)


def test_a_binary_is_the_sum_of_two_single_stars(paired):
    stars = paired.stars
    own = (stars["loga"] == 8) & (stars["z"] == 0.001) & (stars["phase"] == 0)
    single, pair = (
        own & (stars["q"] == 0),
        own & (stars["q"] == 0.7) & (abs(stars["mini"] - 3) < 1.4),
    )  # short of the hook
    flux = paired.fluxes(BANDS)[-len(own) :, 0]  # behind the thickest dust

    def alone(mass):
        return np.exp(np.interp(np.log(mass), np.log(stars["mini"][single]), np.log(flux[single])))

    assert pair.sum() > 20
    np.testing.assert_allclose(flux[pair], alone(stars["mini"][pair]) + alone(0.7 * stars["mini"][pair]), rtol=0.005)


def test_unseen_companions_stay_with_the_single_star(build):
    single, paired = build("single", "binary_fraction = 0"), build("default")
    alone, is_single = single.stars_per_solar_mass(KROUPA), paired.stars["q"] == 0
    assert not single.stars["q"].any()
    is_old = single.stars["loga"] > 9
    assert paired.stars_per_solar_mass(KROUPA).sum() == pytest.approx(alone.sum() / 1.2)
    share = paired.stars_per_solar_mass(KROUPA)[is_single] * 1.2 / alone
    assert share[(single.stars["logl"] > 3) & (single.stars["phase"] == 2) & is_old].min() > 0.96  # only a twin
    assert share.min() == pytest.approx(1 - 0.4 * 0.75)
    assert len(is_single) < 2.6 * len(alone)


def test_leaving_stars_out_changes_no_other_star_s_count(build):
    whole, bright = build("whole"), build("bright", f"faintest_mag = {{ {BANDS[0]} = 14 }}")
    kept = whole.stars[f"{BANDS[0]}_flux_kpc"] > 10 ** (-0.4 * 14)
    np.testing.assert_allclose(bright.stars_per_solar_mass(KROUPA), whole.stars_per_solar_mass(KROUPA)[kept])


def test_sql_shows_the_counts_and_the_prior_is_their_product_with_the_screens(paired, build):
    rows = build.db.sql("FROM models WHERE grid = 'paired' AND loga = 8 AND z = 0.001 ORDER BY model_id")
    star, screen = paired.places()[rows["model_id"].to_numpy()].T
    np.testing.assert_allclose(rows["stars_per_solar_mass"], paired.stars_per_solar_mass(KROUPA)[star])
    ratio = rows["weight"].to_numpy() / (paired.stars_per_solar_mass(KROUPA)[star] * paired.screen_weights()[screen])
    np.testing.assert_allclose(ratio, ratio[0], rtol=1e-5)
    np.testing.assert_allclose(paired.screen_weights(), np.array([1, 1.5, 2]) / 4.5)


def test_an_imported_grid_gets_both_from_its_own_rows(phat, phat_db):
    imported = ResolvedGrid(phat_db.grids.list()[0])
    built = ResolvedGrid(catalogdb.open(phat.seds_file.parent / "builder").grids.get("grid"))
    assert not imported.stars["q"].any()
    np.testing.assert_allclose(imported.screen_weights(), built.screen_weights(), rtol=1e-5)
    dwarfs = (built.stars["phase"] == 0) & (built.stars["loga"] < 8)
    ratio = imported.stars_per_solar_mass(KROUPA) / built.stars_per_solar_mass(KROUPA)
    assert np.median(ratio[dwarfs]) == pytest.approx(1, abs=0.02)


def test_trimming_does_not_tilt_the_screens():
    rng = np.random.default_rng(0)
    by_star, by_screen = rng.random(200), rng.dirichlet(np.ones(10))
    places = np.argwhere(np.arange(200)[:, None] > 15 * np.arange(10))
    weight = by_star[places[:, 0]] * by_screen[places[:, 1]]
    np.testing.assert_allclose(screen_factors(weight, places, 10), by_screen, rtol=1e-4)
