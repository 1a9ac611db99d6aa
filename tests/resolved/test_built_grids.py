"""Grids from recipes, and what simulations on them recover."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from command_line import run
from scipy import stats

import catalogdb
from catalogdb.analysis.resolved.fitted import Fitted
from catalogdb.errors import CatalogError
from catalogdb.fitter.physics.atmospheres import SOLAR_FLUX_AT_KPC
from catalogdb.fitter.physics.extinction import mixture_curve
from catalogdb.fitter.physics.stars import Stars
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.models.resolved.recipe import PHAT_RECIPE
from catalogdb.models.stellar.ingredients import Ingredients
from catalogdb.storage.selection import Selection

CONFIG = {"grid": "small", "noise_model": "b15", "av_prior_median": 0.7}


@pytest.fixture(scope="module")
def models(built_db):
    grid = ResolvedGrid.open(built_db.store, "small")
    return grid.labels(grid.places()) | {"flux": grid.fluxes(grid.bands).astype(float)}


@pytest.fixture(scope="module")
def simulated(built_db):
    built_db.simulate("simulated", 2000, CONFIG, brighter_than={"HST_ACS_WFC_F475W": 27.6}, noise="gaussian")
    built_db.fit("simulated", CONFIG, name="simulated")
    return built_db


def test_fluxes_are_integrals_of_the_reddened_spectrum(models, phat):
    physics = Ingredients(bands=phat.bands).load()
    for model in np.random.default_rng(0).integers(len(models["flux"]), size=3):
        labels = {name: values[model] for name, values in models.items()}
        mix = physics.atmospheres.mix(Stars.of(**labels, eep=np.zeros(1), phase=0)).matrix.toarray()[0]
        flux = 0
        for library in physics.atmospheres.libraries:
            spectrum, mix = mix[: len(library.shapes)] @ library.shapes, mix[len(library.shapes) :]
            dimming = 10 ** (-0.4 * labels["av"] * mixture_curve(labels["rv_a"], labels["f_a"])(library.wavelength_aa))
            flux += np.array([band.weights(library.wavelength_aa) @ (spectrum * dimming) for band in physics.passbands])
        np.testing.assert_allclose(labels["flux"], flux * SOLAR_FLUX_AT_KPC / labels["distance"] ** 2, rtol=1e-4)


def test_dust_after_integration_errs_by_tens_of_percent(tmp_path):
    """For the models that PHAT could detect, the paper's largest errors are 56, 15, 45, 34, 29 and 3 percent."""
    run("resolved", "recipe", tmp_path / "phat.toml")
    (tmp_path / "one_curve.toml").write_text((tmp_path / "phat.toml").read_text().partition("\nrv =")[0] + "\nrv = 3")
    grid = ResolvedGrid(catalogdb.init(tmp_path / "db").grids.build(tmp_path / "one_curve.toml", "one_curve"))
    flux = grid.fluxes(grid.bands).reshape(len(grid.dust["av"]), -1, 6)
    per_av = mixture_curve(3.0, 1.0)(np.array(list(grid.asset.metadata["wavelengths_aa"].values())))
    error = np.abs(flux[0] * 10 ** (-0.4 * grid.dust["av"][:, None, None] * per_av) / flux - 1)
    detected = flux > 10 ** (-0.4 * np.array([25, 25.5, 27.6, 26.5, 24, 23]))
    np.testing.assert_allclose((error * detected).max(axis=(0, 1)), [0.56, 0.15, 0.45, 0.34, 0.29, 0.03], rtol=0.5)


def test_the_red_leak_carries_f275w_for_red_stars_only(models, built_db):
    red = np.flatnonzero((models["logt"] < 3.6) & (models["av"] == 2))[0]
    blue = np.flatnonzero((models["logt"] > 4.3) & (models["av"] == 0))[0]
    rows = built_db.resolved.effective_wavelengths("small", [red, blue]).to_pylist()
    leaking, clean = (row["effective_aa"] for row in rows if row["band"] == "HST_WFC3_F275W")
    assert leaking > 5000
    assert clean == pytest.approx(2700, abs=50)
    shown = run("resolved", "wavelengths", built_db.store.root, blue, "--grid", "small")
    assert f" {int(clean)}." in next(line for line in shown.splitlines() if "F275W" in line)


def test_simulated_intervals_are_calibrated(simulated, tmp_path):
    options = ("--release", "simulated", "--config", "simulated", "--output", tmp_path / "recovery.parquet")
    run("resolved", "recovery", simulated.store.root, *options)
    rows = pq.read_table(tmp_path / "recovery.parquet").to_pylist()
    assert {"av", "log_mini"} <= {row["quantity"] for row in rows}
    for row in rows:
        assert row["n_stars"] == 2000
        assert row["inside_68"] - 0.03 < 0.68 < row["within_68"] + 0.03
        assert row["inside_95"] - 0.015 < 0.95 < row["within_95"] + 0.015
        assert row["quantity"] == "log_mini" or abs(row["bias"]) < 3.5 * row["scatter"] / np.sqrt(2000)


def test_the_truth_has_a_uniform_rank_in_its_posterior(simulated):
    fitted, rng = Fitted(Selection.of(simulated.store, "simulated", "simulated")), np.random.default_rng(0)
    truths = simulated.sql("FROM truth WHERE release = 'simulated' ORDER BY source_id").to_pylist()
    ranks = []
    for truth, posterior in zip(truths, fitted.posteriors(fitted.stars("true", 2000)), strict=True):
        labels = fitted.engine.population.grid.labels(posterior.places, ("av", "loga", "mini", "rv", "distance"))
        below = [(values < truth[name]) + rng.random() * (values == truth[name]) for name, values in labels.items()]
        ranks.append(below @ posterior.probability)
    assert stats.kstest(ranks, "uniform").pvalue.min() > 0.001


def test_the_recovery_figure_has_a_panel_for_each_quantity(simulated, tmp_path):
    table = {row["quantity"]: row for row in simulated.resolved.recovery("simulated", "simulated").to_pylist()}
    panels = simulated.plot.recovery("simulated", "simulated").axes
    assert (len(panels), panels[0].get_title()) == (9, f"Scatter {table['av']['scatter']:.2g}")
    run("plot", "recovery", simulated.store.root, tmp_path / "a.png", "--release", "simulated", "--config", "simulated")
    assert (tmp_path / "a.png").stat().st_size > 20_000


def test_simulations_that_cannot_work_are_refused(built_db):
    for config, limits, message in [
        ({"grid": "small"}, {}, "noise_model"),
        (CONFIG, {"F475W": 27}, "no band F475W"),
        (CONFIG, {"HST_ACS_WFC_F475W": 5}, "fainter"),
    ]:
        with pytest.raises(CatalogError, match=message):
            built_db.simulate("refused", 10, config, brighter_than=limits)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("distance = 776 ", "distance = { start = 1, stop = 1500, step = 1 } ", "GB of memory"),
        ("distance = 776 ", "distance = 776000 ", "in kpc"),
        ("stop = 10.1,", "stop = 10.5,", "no isochrone at loga = 10.3"),
        ("f_a = { start = 0, stop = 1, step = 0.25 }", "f_a = 0", "No pair"),
        ("z = [0.004,", "z = [-0.5,", "mass fractions"),
        ("{ HST_ACS_WFC_F475W", "{ F475W", "faintest_mag names F475W"),
        ("step_mag", "stepmag", "Did you mean 'step_mag'"),
    ],
)
def test_recipes_that_cannot_work_are_refused(built_db, tmp_path, old, new, message):
    (tmp_path / "recipe.toml").write_text(PHAT_RECIPE.read_text().replace(old, new))
    with pytest.raises(CatalogError, match=message):
        built_db.grids.build(tmp_path / "recipe.toml", "refused")
    assert [grid.name for grid in built_db.grids.list()] == ["small"]
