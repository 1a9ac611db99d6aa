"""Simulated surveys of resolved stars: who is listed, with what errors, and from how much mass."""

import numpy as np
import pytest
from command_line import run
from scipy import stats

import catalogdb
from catalogdb.errors import CatalogError
from catalogdb.models.population import SurveyModel
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.simulate.galaxy import Galaxies
from catalogdb.simulate.observer import Observer

BANDS = ["HST_ACS_WFC_F606W", "HST_ACS_WFC_F814W"]
CONFIG = {"grid": "coarse", "noise_model": "tests"}
RECIPE = f'kind = "resolved"\nbands = {BANDS}\nloga = [9.0, 9.5]\nz = 0.002\nstep_mag = 0.3\nbinary_fraction = 0\n'
YEARS = np.diff(10 ** np.array([8.75, 9.25, 9.75]))


def completeness(red_mag):
    return 0.9 * stats.norm.sf(red_mag, 26, 0.4)


def errors(rng, n_stars):
    """In mag. A tenth of the stars are blends, and brighter by exactly 0.3 in both bands."""
    return rng.normal(0, 0.02, (n_stars, 2)) - 0.3 * (rng.random((n_stars, 1)) < 0.1)


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("simulation"), np.random.default_rng(0)
    db = catalogdb.init(folder / "db")
    for name, axes in (("coarse", "distance = 100\nav = [0, 0.5, 1]"), ("between", "distance = 112\nav = 0.7")):
        (folder / "grid.toml").write_text(RECIPE + axes)
        db.grids.build(folder / "grid.toml", name)
    red = rng.uniform(14, 28, 30_000)
    difference = np.where(rng.random((len(red), 1)) < completeness(red[:, None]), errors(rng, len(red)), 9.999)
    np.savetxt(folder / "fake.dat", np.column_stack([red + rng.uniform(-0.5, 2, len(red)), red, difference]), "%.3f")
    db.noise.build(folder / "fake.dat", "tests", bands=BANDS)
    return db


def galaxies(db, kind="tests", **settings):
    return Galaxies(Observer(SurveyModel(db.store, ResolvedSettings(**CONFIG | settings)), kind=kind))


def per_solar_mass(source):
    """A constant rate of star formation, behind every screen alike."""
    grid, (star, screen) = source.grid, source.places.T
    by_age = np.where(grid.stars["loga"] == 9, *YEARS / YEARS.sum())
    return (by_age * grid.stars_per_solar_mass(source.observer.survey.imf))[star] * grid.screen_weights()[screen]


def magnitudes(stars):
    return -2.5 * np.log10(np.maximum([stars[f"{band}_flux"] for band in BANDS], 1e-20)).T


@pytest.mark.parametrize("kind", ["tests", "mixture"])
def test_a_galaxy_has_the_surveys_losses_and_errors(db, kind):
    source, rng = galaxies(db, kind), np.random.default_rng(1)
    stars, truth = source.observe(per_solar_mass(source), 2e5, rng)
    true = -2.5 * np.log10(source.flux)
    assert len(stars) == pytest.approx(2e5 * per_solar_mass(source) @ completeness(true[:, 1]), rel=0.03)
    assert set(truth["mass_formed"].to_pylist()) == {2e5}
    found = magnitudes(stars) - true[truth["model_id"]]
    assert stats.ks_2samp(found[:, 0], errors(rng, 50_000)[:, 0]).statistic < 0.03
    assert np.mean((found < -0.15).all(axis=1)) == pytest.approx(0.1, abs=0.02)


def test_stars_may_lie_between_the_grids_values(db):
    source, rng = galaxies(db), np.random.default_rng(2)
    stars, truth = source.observe(per_solar_mass(source), 5e4, rng, lambda labels, rng: {"distance": 112, "av": 0.7})
    assert (set(truth["av"].to_pylist()), set(truth["distance"].to_pylist())) == ({0.7}, {112})
    exact = -2.5 * np.log10(galaxies(db, grid="between").flux[source.places[truth["model_id"], 0]])
    np.testing.assert_allclose(np.median(magnitudes(stars) - exact, axis=0), np.median(errors(rng, 9999)), atol=0.003)

    assert len(source.observe(per_solar_mass(source), 0, rng).stars) == 0
    for weights, placing, message in [
        (np.ones(3), None, "each of the grid's"),
        (per_solar_mass(source), {"rv": 3}, "not rv"),
    ]:
        with pytest.raises(CatalogError, match=message):
            source.observe(weights, 10, rng, lambda labels, rng, placing=placing: placing)


def test_a_simulated_release_records_the_mass_that_formed(db):
    settings = {"imf_slope": -2.0, "band_offsets": {BANDS[1]: 1.5}}
    db.simulate("release", 20_000, CONFIG | settings, brighter_than={BANDS[1]: 26})
    (row,) = db.sql(f"""
        SELECT count(*) AS n, max({BANDS[1]}_flux), min({BANDS[1]}_flux) AS faintest, min(mass_formed) AS mass
        FROM stars JOIN truth USING (release, source_id)
    """).to_pylist()
    assert (row["n"], -2.5 * np.log10(row["faintest"])) == (20_000, pytest.approx(26, abs=0.02))
    source = galaxies(db, **settings)
    again = source.observe(per_solar_mass(source), row["mass"], np.random.default_rng(3)).stars
    assert np.sum(magnitudes(again)[:, 1] < 26) == pytest.approx(20_000, rel=0.03)


def test_the_figure_of_a_noise_model_shows_its_completeness(db, built_db, phat_db, tmp_path):
    plane = db.plot.noise("tests").axes[4].collections[0]
    red = plane.get_coordinates()[:, 0, 1]
    np.testing.assert_allclose(plane.get_array()[:, 60], completeness((red[1:] + red[:-1]) / 2), atol=0.06)
    run(
        "plot", "noise", built_db.store.root, "b15", tmp_path / "six.png", "--color", "HST_WFC3_F110W", "HST_WFC3_F160W"
    )
    assert (tmp_path / "six.png").stat().st_size > 20_000
    for options, message in [({"density_bin": 1}, "0 to 0"), ({"color": BANDS[:1]}, "two of the bands")]:
        with pytest.raises(CatalogError, match=message):
            db.plot.noise("tests", **options)
    with pytest.raises(CatalogError, match="was imported"):
        phat_db.plot.noise("phat")


def test_tests_of_one_camera_at_a_time_lend_their_errors_band_by_band(built_db):
    observer = Observer(SurveyModel(built_db.store, ResolvedSettings(grid="small", noise_model="b15")))
    flux, models = 10 ** np.random.default_rng(0).uniform(-8.5, -8, (5000, 6)), np.arange(5000)
    expected = observer.noise.gaussians(models, flux)
    residuals = (observer.measure(models, flux, np.random.default_rng(0)) - expected.mean) / expected.sigma
    np.testing.assert_allclose(np.percentile(residuals, [16, 50, 84]), [-1, 0, 1], atol=0.15)
