"""Everything that evaluates the forward model, on a built grid whose bands are split, behind deep dust."""

import warnings

import numpy as np
import pytest
from plain_field import BANDS as TOY_BANDS
from plain_field import toy_models
from plain_forward import AV, RV, exact_magnitudes
from plots.test_diagnostics import assert_residuals_make_chi2, columns

import catalogdb
from catalogdb.analysis.clusters.lattice import load_lattice
from catalogdb.errors import CatalogWarning
from catalogdb.fitter.constants import LN_FLUX_PER_MAG
from catalogdb.fitter.physics.stars import Stars
from catalogdb.fitter.reddening import reddened_magnitudes
from catalogdb.fitter.science.cluster_prior import N_NAMED, Clusters
from catalogdb.fitter.science.isochrones import MODEL_ERRORS, isochrones_of
from catalogdb.fitter.science.offsets import Calibrators, Draws, measure_scores
from catalogdb.models.field.build import FieldModels, build_field_grid
from catalogdb.models.field.grid import FieldGrid, FieldGridWriter
from catalogdb.models.field.recipe import FieldRecipe
from catalogdb.models.grid_report import describe
from catalogdb.storage.assets import stage_asset

LEAKY = ["GALEX_NUV", "HST_WFC3_F275W", "SDSS_u"]
BANDS = [*LEAKY, "PS_g", "PS_r", "PS_z", "2MASS_J", "2MASS_Ks"]
RECIPE = FieldRecipe(bands=BANDS, feh=[-0.5, -0.25, 0, 0.25], smf=0)
CONFIG = {"grid": "leaky", "galactic_prior": "disks_halo"}


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    """A survey so deep that it measures every band, behind A_V = 7."""
    db = catalogdb.init(tmp_path_factory.mktemp("leaky") / "db")
    build_field_grid(db.store, RECIPE, "leaky")
    db.simulate("deep", 200, CONFIG, clouds=[(0.001, 7.0)], depth_mag=60, parallax_error_mas=0.02)
    db.fit("deep", CONFIG)
    return db


@pytest.fixture(scope="module")
def grid(db):
    return FieldGrid.open(db.store, "leaky")


def test_the_stored_grid_matches_full_integration(grid):
    models, rows = FieldModels(RECIPE), slice(None, None, 97)
    labels = {name: values[rows] for name, values in grid.labels().items()}
    mix = models.atmospheres.mix(Stars.of(**{k: v for k, v in labels.items() if k not in ("model_id", "agewt")}))
    stored = reddened_magnitudes(grid.coefficients(BANDS)[rows, None, None], AV, RV[:, None])
    for index, band in enumerate(models.physics.passbands):
        exact = exact_magnitudes(models.atmospheres, [mix], band, RECIPE.dust_curve)
        assert np.abs(stored[..., index] - exact).max() < 0.02, band.name
    report = " ".join(describe(grid.asset))
    assert "sums of several parts: GALEX_NUV" in report and "except" not in report


def test_simulated_stars_come_back(db):
    query = "SELECT status, av_p16, av_p84, av FROM fits JOIN truth USING (release, source_id)"
    found = columns(db, query)
    assert np.mean(found["status"] == "ok") > 0.97
    assert np.mean((found["av_p16"] < found["av"]) & (found["av"] < found["av_p84"])) == pytest.approx(0.68, abs=0.1)


def test_residuals_follow_the_leaks(db):
    assert_residuals_make_chi2(db, "default", 200)
    query = "SELECT band, median(flux / flux_err) AS signal, stddev(residual_sigma) AS spread FROM residuals GROUP BY 1"
    found = columns(db, query)
    assert set(found["band"]) == set(BANDS) and found["signal"].min() > 5 and found["spread"].max() < 1.2


def test_the_sed_plot_lays_the_draws_around_the_best_model(db):
    axes = db.plot.sed(0).axes[0]
    for bar, (_, flux) in zip(axes.collections[0].get_segments(), axes.lines[0].get_xydata(), strict=True):
        assert bar[:, 1] == pytest.approx(flux, rel=0.25)


def test_offsets_compare_stars_with_all_the_parts(grid):
    coefficients = grid.coefficients(BANDS)[::1000]
    models = np.arange(len(coefficients))[:, None].repeat(2, axis=1)
    draws = Draws(models, *(np.full(models.shape, value, np.float32) for value in (1, 4, 3)))
    magnitude, deeper = (reddened_magnitudes(coefficients, av, 3.0) for av in (4.0, 4.05))
    flux, ones = 10 ** (-0.4 * magnitude), np.ones(len(models))
    precision = (0.02 * LN_FLUX_PER_MAG * flux) ** -2
    stars = Calibrators(flux, precision, ones, 100 * ones, 4 * ones, 100 * ones, 0 * flux)
    scores = measure_scores(stars, draws, coefficients)
    assert scores.score * 0.02**2 == pytest.approx(0, abs=1e-3)
    assert scores.reddening == pytest.approx((deeper - magnitude) / 0.05, abs=0.03)


def test_a_clusters_isochrone_sums_the_parts(grid):
    lattice = load_lattice(grid, ["SDSS_u", "PS_r"])
    age, feh = len(lattice.loga) // 2, len(lattice.feh) - 3
    parameters = np.zeros((1, N_NAMED + len(MODEL_ERRORS)))
    parameters[0, :5] = lattice.loga[age], lattice.feh[feh], 1, 7, 3
    expected = reddened_magnitudes(lattice.coefficients[age, feh].transpose(1, 2, 0), 7.0, 3.0)
    assert lattice.coefficients.shape[2] == 16
    assert isochrones_of(Clusters.of(parameters), lattice).magnitude[0] == pytest.approx(expected, abs=1e-3)


def test_a_fit_warns_of_a_band_that_an_older_grid_cannot_follow(tmp_path):
    db, (labels, coefficients) = catalogdb.init(tmp_path / "db"), toy_models(curved=True)
    report = {"forward_depth_av": {"PS_g": 3.0, "PS_r": 10.0}, "forward_error_mag": {"PS_g": 3.6, "PS_r": 0.01}}
    with stage_asset(db.store, "grids", "old") as staged:
        writer = FieldGridWriter(staged, TOY_BANDS, coefficients.shape[-1])
        writer.append(labels, coefficients.transpose(1, 2, 0))
        writer.publish(["mini", "eep", "feh"], report, {})
    db.simulate("stars", 3, {"grid": "old"})
    with pytest.warns(CatalogWarning, match=r"In PS_g.*up to A_V = 3.*3\.60 off.*Build it again"):
        db.fit("stars", {"grid": "old"})
    with warnings.catch_warnings(action="error", category=CatalogWarning):
        db.fit("stars", {"grid": "old", "ignore_bands": ["PS_g"]})
