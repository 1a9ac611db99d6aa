"""Each axis's marginal prior against its formula, on a grid that is unevenly spaced along all of them."""

import numpy as np
import pytest
from scipy import stats

from catalogdb.base.validation import load_model
from catalogdb.errors import CatalogError
from catalogdb.fitter.resolved.priors import dust_mixtures
from catalogdb.models.population import SurveyModel
from catalogdb.settings.resolved import ResolvedSettings

AGE_EDGES = 10 ** np.array([6.85, 7.15, 7.65, 8.1, 8.6, 9.3, 9.9])
AV_EDGES = np.array([-0.125, 0.125, 0.375, 0.75, 1.5, 3, 5])
DISTANCE_EDGES = np.array([662, 738, 838, 962])


def prior_of(db, **settings):
    population = SurveyModel(db.store, load_model(ResolvedSettings, {"grid": "small", **settings}))
    places = population.grid.places()
    return population.grid.labels(places) | {"prior": population.prior(population.grid.weights(), places)}


def marginal(models, axis, where=True):
    return shares(np.bincount(np.unique(models[axis], return_inverse=True)[1], models["prior"] * where))


def shares(weights):
    return np.asarray(weights) / np.sum(weights)


def kroupa_between(low, high, slope=-2.3):
    def count_below(mass):
        ratio = np.asarray(mass) / 0.5
        return np.where(ratio < 1, (ratio**-0.3 - 1) / -0.3, (ratio ** (slope + 1) - 1) / (slope + 1))

    return count_below(high) - count_below(low)


def living_shares(models):
    """The share of the stars born that are still alive at each age."""
    heaviest = [models["mini"][models["loga"] == loga].max() for loga in np.unique(models["loga"])]
    return kroupa_between(0.3, heaviest)


def test_age_is_flat_in_years(built_db):
    models = prior_of(built_db)
    np.testing.assert_allclose(marginal(models, "loga"), shares(np.diff(AGE_EDGES) * living_shares(models)), rtol=0.02)


@pytest.mark.parametrize("slope", [-2.3, -1.7])
def test_mass_follows_the_imf_at_every_age(built_db, slope):
    models = prior_of(built_db, imf_slope=slope)
    for loga in np.unique(models["loga"]):
        here = (models["loga"] == loga) & (models["z"] == 0.008)
        masses, place = np.unique(models["mini"][here], return_inverse=True)
        probability = shares(np.bincount(place, models["prior"][here]))
        expected = kroupa_between(0.3, masses, slope) / kroupa_between(0.3, masses[-1], slope)
        np.testing.assert_allclose(np.cumsum(probability) - probability / 2, expected, atol=0.015)


def test_metallicity_is_flat_in_z(built_db):
    np.testing.assert_allclose(marginal(prior_of(built_db), "z"), shares([0.004, 0.0075, 0.011]), rtol=0.03)


def test_metallicity_may_be_flat_or_normal_in_its_logarithm(built_db):
    flat = prior_of(built_db, metallicity_prior="flat_feh")
    low, middle, high = np.unique(flat["feh"])
    edges = np.array([3 * low - middle, low + middle, middle + high, 3 * high - middle]) / 2
    np.testing.assert_allclose(marginal(flat, "z"), shares(np.diff(edges)), rtol=0.03)
    normal = prior_of(built_db, metallicity_prior="normal", feh_prior_mean=-0.5, feh_prior_sigma=0.2)
    np.testing.assert_allclose(marginal(normal, "z"), shares(np.diff(stats.norm(-0.5, 0.2).cdf(edges))), rtol=0.03)


def test_extinction_and_distance_are_flat(built_db):
    models = prior_of(built_db)
    np.testing.assert_allclose(marginal(models, "av"), shares(np.diff(AV_EDGES)), rtol=1e-5)
    np.testing.assert_allclose(marginal(models, "distance"), shares(np.diff(DISTANCE_EDGES)), rtol=1e-5)


def test_the_dust_mixture_is_flat_over_its_allowed_area(built_db):
    models = prior_of(built_db)
    np.testing.assert_allclose(marginal(models, "rv", models["f_a"] == 1), shares([0.5, 0.75, 1]), rtol=1e-5)
    np.testing.assert_allclose(marginal(models, "rv", models["f_a"] == 0.5), shares([0.5, 0.75, 0]), rtol=1e-5)
    np.testing.assert_allclose(1 / models["rv"], models["f_a"] / models["rv_a"] + (1 - models["f_a"]) / 2.74)

    _, f_a, area = dust_mixtures(np.linspace(2, 6, 2001), np.linspace(0.1, 1, 10))
    share = np.unique(f_a)
    width = 1 / (share / 6 + (1 - share) / 2.74) - 1 / (share / 2 + (1 - share) / 2.74)
    np.testing.assert_allclose(marginal({"f_a": f_a, "prior": area}, "f_a"), shares(width), rtol=0.01)
    assert dust_mixtures(np.array([2.74, 3.1]), np.array([0.0]))[0].tolist() == [2.74]


def test_a_binned_star_formation_history(built_db):
    models = prior_of(built_db, sfh_loga_edges=[7.5, 8.4, 9.3], sfh_rates=[5, 1])
    years = [np.diff(AGE_EDGES.clip(10**low, 10**high)) for low, high in ((7.5, 8.4), (8.4, 9.3))]
    expected = shares((5 * years[0] + years[1]) * living_shares(models))
    np.testing.assert_allclose(marginal(models, "loga"), expected, rtol=0.02, atol=1e-12)


def test_a_log_normal_extinction(built_db):
    models = prior_of(built_db, av_prior_median=0.4, av_prior_sigma=0.8)
    np.testing.assert_allclose(
        marginal(models, "av"), shares(np.diff(stats.lognorm(0.8, scale=0.4).cdf(AV_EDGES))), 1e-5
    )


def test_a_gaussian_distance(built_db):
    models = prior_of(built_db, distance_prior_kpc=750, distance_prior_sigma_kpc=40)
    np.testing.assert_allclose(
        marginal(models, "distance"), shares(np.diff(stats.norm(750, 40).cdf(DISTANCE_EDGES))), 1e-5
    )


def test_a_new_prior_moves_the_fit_without_a_new_tree(built_db, phat):
    built_db.ingest(phat.catalog_file, "priors", survey="phat")
    config = {"grid": "small", "noise_model": "b15"}
    built_db.fit("priors", config, name="flat")
    trees = set(built_db.store.paths.cache.rglob("places.npy"))
    built_db.fit("priors", config | {"av_prior_median": 2, "av_prior_sigma": 0.2}, name="dusty")
    assert set(built_db.store.paths.cache.rglob("places.npy")) == trees
    query = "SELECT avg(av_mean) AS av FROM fits WHERE release = 'priors' AND config = ?"
    assert built_db.sql(query, ["dusty"])["av"][0].as_py() > built_db.sql(query, ["flat"])["av"][0].as_py() + 0.2


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"sfh_loga_edges": [7, 8], "sfh_rates": [1, 1]}, "one value more"),
        ({"sfh_loga_edges": [1e7, 1e9], "sfh_rates": [1]}, "log10 years"),
        ({"sfh_loga_edges": [5, 6], "sfh_rates": [1]}, "no weight to any model"),
        ({"av_prior_sigma": 0.1}, "needs an av_prior_median"),
        ({"distance_prior_kpc": 776}, "go together"),
        ({"metallicity_prior": "normal", "feh_prior_mean": 0}, "go together"),
        ({"feh_prior_mean": 0, "feh_prior_sigma": 0.2}, "go together"),
        ({"band_offsets": {"F475W": 1.02}}, "lacks F475W"),
        ({"band_offsets": {"HST_ACS_WFC_F475W": 0.02}}, "3% brighter is 1.03"),
        ({"saturation_mag": {"F475W": 15}}, "lacks F475W"),
    ],
)
def test_priors_that_cannot_work_are_refused(built_db, settings, message):
    with pytest.raises(CatalogError, match=message):
        prior_of(built_db, **settings)
