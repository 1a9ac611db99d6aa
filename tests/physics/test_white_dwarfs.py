"""White dwarfs as further families of a grid's models."""

import numpy as np
import pyarrow as pa
import pytest
from made_up.xp import BANDS, stars_with_spectra

import catalogdb
from catalogdb.base.arrow import float_column
from catalogdb.fitter.field.model_prior import ModelPrior
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.physics.white_dwarfs import CHANNELS, Family, Remnants
from catalogdb.ingest.xp import as_lists
from catalogdb.models.field.grid import FieldGrid
from catalogdb.models.field.recipe import FieldRecipe
from catalogdb.models.stellar.bundled import load_tracks
from catalogdb.models.stellar.white_dwarfs import cooling_of

RECIPE = f"""
bands = {[*BANDS, "SDSS_u"]}
mini = {{ start = 0.5, stop = 3, step_dex = 0.05 }}
feh = [-0.5, 0, 0.3]
smf = [0, 0.8]
"""


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    folder = tmp_path_factory.mktemp("white_dwarfs")
    db = catalogdb.init(folder / "db")
    for name, line in {"with": "white_dwarfs = true", "without": ""}.items():
        (folder / "recipe.toml").write_text(RECIPE + line)
        db.grids.build(folder / "recipe.toml", name)
    return db


@pytest.fixture(scope="module")
def grid(db):
    return FieldGrid.open(db.store, "with")


def observed(grid, is_chosen, count):
    """Stars drawn from the prior, at a tenth of the usual distances, with parallaxes."""
    weight = ModelPrior().weights(grid.labels(), grid.axes)[:, 0] * is_chosen
    columns, truth = stars_with_spectra(
        grid, np.random.default_rng(0).choice(len(weight), count, p=weight / weight.sum())
    )
    columns |= {name: 100 * values for name, values in columns.items() if "_flux" in name}
    columns |= {"parallax": 10 / truth["distance"], "parallax_error": np.full(count, 0.05)}
    return pa.table({name: as_lists(own) if own.ndim > 1 else own for name, own in columns.items()}), truth


def test_only_recipes_of_all_stars_have_them_by_default():
    assert FieldRecipe(bands=BANDS, smf=0, step_mag=0.2).has_white_dwarfs
    assert not FieldRecipe(bands=BANDS, feh=0).has_white_dwarfs
    assert not FieldRecipe(bands=BANDS, white_dwarfs=False).has_white_dwarfs


def test_a_family_changes_no_other_ones_models_or_weights(db, grid):
    plain, prior = FieldGrid.open(db.store, "without"), ModelPrior(binary_fraction=0.4)
    is_star = grid.labels()["family"] == Family.STARS
    assert set(grid.labels()["family"]) == set(Family) and "family" not in plain.labels()
    assert np.array_equal(prior.weights(grid.labels(), grid.axes)[is_star], prior.weights(plain.labels(), plain.axes))
    assert np.array_equal(grid.coefficients(grid.bands)[is_star], plain.coefficients(grid.bands))
    assert np.array_equal(grid.slopes(grid.bands)[is_star], plain.slopes(grid.bands))


def test_every_dead_star_leaves_one(grid):
    """With one star born in each Gyr and dex of [Fe/H], those that died in the last 2 Gyr have cooled for less."""
    labels, mini = grid.labels(), np.geomspace(0.95, 8, 2000)
    is_young = (labels["family"] > 0) & (labels["cooling_gyr"] < 2) & (labels["mini"] > 1)
    is_young &= labels["feh"] == labels["feh"][np.argmin(abs(labels["feh"] + 0.1))]
    weights = ModelPrior().weights(labels, grid.axes)[:, 0]
    per_dex = weights[is_young].sum() / 0.365
    assert per_dex == pytest.approx(2 * np.trapezoid(InitialMassFunction().density(mini), mini), rel=0.12)


def test_a_two_solar_mass_star_leaves_the_montreal_tables_remnant():
    """Their 0.6 solar masses at 10,000 K has log g = 8.0, M_bol = 11.82 and a cooling age of 0.633 Gyr."""
    remnants = Remnants(CHANNELS[Family.HYDROGEN], cooling_of(Family.HYDROGEN), load_tracks("mist"))
    star, cooling_gyr = remnants.at(np.array([[4, 2, 0, -0.049]]))
    assert [star.current_mass, star["logg"], 4.75 - 2.5 * star["logl"]] == pytest.approx([0.6, 8, 11.82], abs=0.02)
    assert cooling_gyr == pytest.approx(0.633, abs=0.01)
    assert 1.1 < 10 ** (star["loga"] - 9) - cooling_gyr < 1.5


@pytest.mark.parametrize("use_xp", [False, True])
def test_white_dwarfs_are_told_from_other_stars(db, grid, use_xp):
    labels, config = grid.labels(), {"grid": "with", "galactic_prior": "flat", "use_xp": use_xp}
    stars, truth = observed(grid, (labels["family"] > 0) & (labels["logt"] > 3.8), 60)
    fits = db.fit_table(stars, config)
    assert float_column(fits, "p_white_dwarf").min() > 0.99
    assert fits["status"].to_pylist().count("ok") >= 57
    for name in ("logt", "logg", "mact"):
        low, high = float_column(fits, f"{name}_p025"), float_column(fits, f"{name}_p975")
        assert np.mean((low < truth[name]) & (truth[name] < high)) > 0.85, name
    others = observed(grid, (labels["family"] == 0) & (labels["logt"] > 3.6), 30)[0]
    assert float_column(db.fit_table(others, config), "p_white_dwarf").max() < 0.01


def test_the_probability_is_that_of_the_draws_and_null_without_the_family(db, grid):
    stars = observed(grid, (grid.labels()["family"] > 0) & (grid.labels()["logt"] > 3.8), 20)[0]
    db.ingest(stars.drop_columns(["parallax", "parallax_error", "xp_flux", "xp_flux_err"]), "faint")
    db.fit("faint", {"grid": "with", "n_draws": 1000}, name="with")
    rows = db.sql("SELECT p_white_dwarf, p_post_agb FROM fits JOIN phases USING (release, config, source_id)")
    probability = float_column(rows, "p_white_dwarf")
    assert probability == pytest.approx(float_column(rows, "p_post_agb"), abs=0.03)
    assert ((probability > 0.1) & (probability < 0.9)).any()
    assert db.fit_table(stars[:1], {"grid": "without"})["p_white_dwarf"].to_pylist() == [None]


def test_the_sed_has_a_white_dwarfs_spectrum(db, grid):
    db.ingest(observed(grid, (grid.labels()["family"] == Family.HYDROGEN) & (grid.labels()["logt"] > 4), 1)[0], "one")
    db.fit("one", {"grid": "with"})
    assert {"Model spectrum", "XP"} <= set(db.plot.sed(0, release="one").axes[0].get_legend_handles_labels()[1])
