"""A recipe's dust curves, foreground, metallicities and steps, and its dry run."""

from itertools import count

import astropy.units as u
import numpy as np
import pytest
from command_line import run
from dust_extinction import averages, parameter_averages

import catalogdb
from catalogdb.errors import CatalogError
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.models.resolved.recipe import PHAT_RECIPE
from catalogdb.models.stellar.axes import expand_axis
from catalogdb.models.stellar.passbands import named_passband

BANDS = ["HST_WFC3_F336W", "HST_ACS_WFC_F814W", "HST_WFC3_F160W"]
KEYS = {"kind": "resolved", "bands": BANDS, "distance": 50, "loga": 7.5, "z": 0.008, "av": [0, 1], "step_mag": 0.3}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    return catalogdb.init(tmp_path_factory.mktemp("recipes") / "db")


@pytest.fixture(scope="module")
def build(db):
    names = count()

    def build(**keys):
        path = db.store.root.parent / "recipe.toml"
        path.write_text("\n".join(f"{key} = {value!r}" for key, value in (KEYS | keys).items() if value is not None))
        return ResolvedGrid(db.grids.build(path, f"grid_{next(names)}"))

    return build


def by_screen(grid):
    return grid.fluxes(BANDS).reshape(len(grid.dust["av"]), -1, len(BANDS))


@pytest.mark.parametrize(
    ("keys", "model"),
    [
        ({"dust_curve": "F99", "rv": 4.0}, parameter_averages.F99(Rv=4)),
        ({"dust_curve": "F19"}, parameter_averages.F19(Rv=3.1)),
        ({"dust_curve": "G23", "rv": 2.5}, parameter_averages.G23(Rv=2.5)),
        ({"dust_curve": "SMC"}, averages.G03_SMCBar()),
        ({"dust_curve": "LMC"}, averages.G03_LMCAvg()),
    ],
)
def test_hot_stars_are_dimmed_by_the_chosen_curve(build, keys, model):
    grid = build(**keys)
    hottest, flux = grid.stars["logt"].argmax(), by_screen(grid)
    wavelength = np.geomspace(2000, 20_000, 3000)
    black_body = wavelength**-5 / np.expm1(1.4388e8 / wavelength / 10 ** grid.stars["logt"][hottest])
    photons = np.array([named_passband(band).weights(wavelength) for band in BANDS]) * black_body
    expected = photons @ 10 ** (-0.4 * model(wavelength * u.AA)) / photons.sum(axis=1)
    np.testing.assert_allclose(flux[1, hottest] / flux[0, hottest], expected, rtol=0.005)
    np.testing.assert_allclose(grid.dust["rv"], getattr(model.Rv, "value", model.Rv))


def test_a_foreground_dims_as_the_same_dust_would_and_leaves_av_alone(db, build):
    behind, plain = build(foreground_av=0.4, dust_curve="F99"), build(av=[0.4, 1.4], dust_curve="F99")
    np.testing.assert_allclose(by_screen(behind), by_screen(plain), rtol=1e-5)
    assert behind.dust["av"].tolist() == [0, 1]
    one, other = (db.resolved.effective_wavelengths(grid.asset.name, [0]) for grid in (behind, plain))
    np.testing.assert_allclose(one["effective_aa"], other["effective_aa"], rtol=1e-6)
    smc = build(foreground_av=0.4, dust_curve="SMC")
    np.testing.assert_allclose(by_screen(smc)[0], by_screen(plain)[0], rtol=1e-5)


@pytest.mark.parametrize(("tracks", "z"), [("mist", 0.00153), ("parsec", 0.0015467)])
def test_feh_serves_as_z(build, tracks, z):
    by_feh, by_z = build(z=None, feh=-1, tracks=tracks), build(z=z, tracks=tracks)
    assert set(by_feh.stars["feh"]) == {-1}
    np.testing.assert_allclose(by_feh.stars["z"], z, rtol=1e-4)
    np.testing.assert_allclose(np.median(by_screen(by_feh) / by_screen(by_z)), 1, rtol=1e-3)


def test_the_prior_is_flat_in_z_on_an_axis_of_feh(build):
    grid = build(z=None, feh=[-1, -0.5, 0], av=0)
    per_mass = grid.weights() / grid.stars_per_solar_mass(InitialMassFunction())
    z, first = np.unique(grid.stars["z"], return_index=True)
    np.testing.assert_allclose(per_mass[first] / per_mass[0], np.gradient(z) / (z[1] - z[0]), rtol=1e-5)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"feh": 0}, "either as `z` or as `feh`"),
        ({"z": None}, "either as `z` or as `feh`"),
        ({"z": None, "feh": -2.5, "tracks": "parsec"}, r"feh = -2.50.*-2.19 to 0.3"),
        ({"dust_curve": "smc"}, "Did you mean 'SMC'"),
        ({"dust_curve": "LMC", "rv": [3, 4]}, "no rv to vary"),
        ({"dust_curve": "F19", "f_a": 0.5}, "no f_a to vary"),
        ({"dust_curve": "G23", "rv": 6}, "rv must lie between 2.3 and 5.6"),
        ({"foreground_av": -0.1}, "foreground_av"),
        ({"binary_fraction": 40}, "binary_fraction"),
        ({"q": [0.5, 2]}, "q must lie between 0 and 1"),
    ],
)
def test_contradictions_are_refused(build, keys, message):
    with pytest.raises(CatalogError, match=message):
        build(**keys)


def test_the_step_is_the_step_used():
    assert expand_axis({"start": 6, "stop": 10.13, "step": 1}) == [6, 7, 8, 9, 10]
    assert expand_axis({"start": 0, "stop": 0.3, "step": 0.1}) == [0, 0.1, 0.2, 0.3]
    assert expand_axis({"start": 0, "stop": 1, "step": 0.33334})[-1] == 1
    in_z = expand_axis({"start": 1e-5, "stop": 0.03, "step_dex": 0.25})
    np.testing.assert_allclose(np.diff(np.log10(in_z)), np.full(13, 0.25), rtol=1e-3)


@pytest.mark.parametrize(
    "recipe",
    [
        f'kind = "resolved"\nbands = {BANDS}\ndistance = [50, 60]\nloga = [7, 9]\nfeh = -1\nav = [0, 1]\nrv = [3, 4]',
        'bands = ["PS_g"]\nfeh = [-1, 0]\nmini = [0.5, 1, 30]',
    ],
    ids=["resolved", "field"],
)
def test_a_dry_run_counts_what_a_build_makes_and_stores_nothing(tmp_path, recipe):
    db, path = catalogdb.init(tmp_path / "db"), tmp_path / "recipe.toml"
    path.write_text(recipe)
    shown, counted = run("grid", "build", db.store.root, path, "--dry-run"), db.grids.build(path, "x", dry_run=True)
    assert not db.grids.list()
    assert counted.n_models == db.grids.build(path, "x").metadata["n_models"]
    assert f"{counted.n_models:,} {counted.kind} models" in shown
    assert "B of memory" in shown


def test_a_dry_run_counts_a_grid_that_is_too_large(db, tmp_path):
    wide = PHAT_RECIPE.read_text().replace("distance = 776 ", "distance = { start = 776, stop = 1775, step = 1 } ")
    (tmp_path / "wide.toml").write_text(wide)
    counted = db.grids.build(tmp_path / "wide.toml", dry_run=True)
    assert counted.n_models / 1000 == pytest.approx(5e6, rel=0.15)
    assert "too many" in str(counted)
    with pytest.raises(CatalogError, match="Give the grid a name"):
        db.grids.build(tmp_path / "wide.toml")
