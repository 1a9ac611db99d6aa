"""Population fits of simulated stars, which come from a finer grid than the fit's."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from catalogdb import CatalogError, CatalogWarning
from catalogdb.analysis.populations.quantities import typical_draw
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.population import class_sums
from catalogdb.fitter.population.climb import climb, log_posterior
from catalogdb.fitter.population.columns import Patterns, Whole
from catalogdb.fitter.population.continuity import Continuity
from catalogdb.fitter.population.gradient import posterior_and_gradient
from catalogdb.fitter.population.likelihood import Likelihood
from catalogdb.models.fitted_population import population_weights
from catalogdb.plots.history import added_up

BLUE, RED = "HST_ACS_WFC_F475W", "HST_ACS_WFC_F814W"
EDGES = (8.45, 9.15, 9.55, 9.85, 10.14)
KNOWN = {"distance": 150, "av_foreground": 0.1, "model_error_mag": 0.01}


def cluster(loga, feh):
    return 1.0 * (np.isclose(loga, 9.5375) & np.isclose(feh, -1.1))


def two_bursts(loga, feh):
    """Seven tenths of the mass is old and poor in metals."""

    def burst(at, mean):
        return (np.abs(loga - at) < 0.1) * np.exp(-(((feh - mean) / 0.1) ** 2) / 2)

    return 0.7 * burst(10.0, -1.3) + 0.3 * burst(9.35, -1.05)


def medians(fit, *names):
    return [np.median(fit.draws[name]) for name in names]


def with_field_stars(stars, n):
    rng = np.random.default_rng(5)
    red = 10 ** (-0.4 * rng.uniform(19, 25, n))
    field = {f"{RED}_flux": red, f"{BLUE}_flux": red * 10 ** (-0.4 * rng.uniform(0, 2, n))}
    return pa.concat_tables([stars.select(list(field)), pa.table(field)])


def test_a_cluster_between_the_grids_values_among_field_stars(sky):
    stars = with_field_stars(sky.observe(cluster, 20_000, distance=143.0, av=0.17), 150)
    fit = sky.fitter(stars, single=True).fit(stars, 0)
    loga, feh, distance, av, mass, n_field = medians(
        fit, "loga", "feh", "distance", "av", "mass_formed", "n_contaminants"
    )
    assert (fit.status, fit.loga_edges.size) == ("ok", 0)
    assert (loga, feh, av) == (
        pytest.approx(9.5375, abs=0.02),
        pytest.approx(-1.1, abs=0.15),
        pytest.approx(0.17, abs=0.05),
    )
    assert (distance, mass) == (pytest.approx(143, rel=0.03), pytest.approx(20_000, rel=0.07))
    assert n_field == pytest.approx(150, rel=0.3)


def test_a_history_with_its_distance_and_dust(sky):
    stars = sky.observe(two_bursts, 150_000, distance=156.0, av=0.22)
    fit = sky.fitter(stars, loga_edges=EDGES).fit(stars, 0)
    assert fit.status == "ok"
    assert np.median(fit.history["cumulative"], axis=0) == pytest.approx([1, 1, 0.7, 0.7], abs=0.04)
    assert np.median(fit.history["feh"], axis=0)[[1, 3]] == pytest.approx([-1.05, -1.3], abs=0.15)
    assert medians(fit, "distance", "mass_formed") == pytest.approx([156, 150_000], rel=0.04)
    assert medians(fit, "av") == pytest.approx([0.22], abs=0.04)
    assert fit.history["sfr"] @ np.diff(10**fit.loga_edges) == pytest.approx(fit.draws["mass_formed"])


def test_a_burst_in_one_half_of_a_bin_stays_there_in_the_fits_prior(sky):
    stars = sky.observe(lambda loga, feh: 1.0 * (np.abs(loga - 9.5) < 0.05) * np.isclose(feh, -1.1), 120_000)
    fitter = sky.fitter(stars, loga_edges=(8.45, 9.25, 9.45, 9.55, 9.65, 10.14), **KNOWN)
    form = replace(fitter.problem.form, bin_edges=(8.45, 9.45, 9.65, 10.14))
    fitter.problem = replace(fitter.problem, form=form)
    fit, grid = fitter.fit(stars, 0), fitter.model.grid
    assert fit.n_stars > 10_000
    assert fit.history["loga_split"][0] == pytest.approx([9.25, 9.55, np.nan], nan_ok=True)
    assert typical_draw(fit).mass[0] / 120_000 == pytest.approx([0, 0, 1, 0, 0], abs=0.15)
    by_star, _ = population_weights(grid, fit.draws, fit.loga_edges, fit.history)
    assert by_star[np.isclose(grid.stars["loga"], 9.5)].sum() > 0.85


def test_ages_that_the_stars_hardly_tell_apart_share_their_mass(sky, monkeypatch):
    stars = sky.observe(lambda loga, feh: 10**loga * (loga > 9.65) * np.isclose(feh, -1.1), 10_000)
    fitter = sky.fitter(stars, loga_edges=(9.65, 9.75, 9.85, 9.95, 10.05, 10.14), **KNOWN)

    def roughness():
        return np.abs(np.diff(np.log(fitter.fit(stars, 0).history["sfr"]))).mean()

    with_prior = roughness()
    monkeypatch.setattr("catalogdb.fitter.population.continuity._EXPONENT", 0)
    assert with_prior < 0.75 * roughness()


def test_a_layer_of_dust_beyond_the_grids_end(sky):
    def av(n, rng):
        return 0.1 + (rng.random(n) < 0.6) * rng.lognormal(np.log(0.7), 0.4, n)

    stars = sky.observe(two_bursts, 100_000, av=av)
    fit = sky.fitter(stars, loga_edges=EDGES, differential_dust=True, **KNOWN).fit(stars, 0)
    assert medians(fit, "av") == pytest.approx([0.1 + 0.6 * 0.7 * np.exp(0.08)], abs=0.05)
    assert medians(fit, "layer_share", "av_layer") == pytest.approx([0.6, 0.7], abs=0.1)


def test_the_imfs_slope(sky):
    stars = sky.observe(cluster, 300_000, slope=-1.9)
    fit = sky.fitter(stars, single=True, imf_slope=(-3, -1), **KNOWN).fit(stars, 0)
    assert medians(fit, "imf_slope") == pytest.approx([-1.9], abs=0.12)


def test_the_sums_between_two_slopes_are_those_of_each_slope_alone(sky, monkeypatch):
    monkeypatch.setattr(class_sums, "_SLIGHT", 1e-20)  # which terms are slight depends on the slopes
    stars = sky.observe(two_bursts, 3000)
    fitter = sky.fitter(stars, loga_edges=EDGES, imf_slope=(-2.6, -2), **KNOWN)
    problem, inside = fitter.problem, fitter.inside(stars, 1)
    free = problem.model(problem.ranges, {0: 1.0}, 0.01)
    sums = free.sums(inside).reshape(-1, *free.seen.shape)
    slopes = free.lattice.ticks["imf_slope"].nodes
    assert len(slopes) > 4
    for node, slope in enumerate(slopes):
        held = problem.model(problem.ranges | {"imf_slope": (slope, slope)}, {0: 1.0}, 0.01)
        assert free.seen[:, node] == pytest.approx(held.seen[:, 0])
        assert sums[:, :, node].sum(axis=2) == pytest.approx(held.sums(inside).sum(axis=2), rel=0.01, abs=1e-9)


def test_a_clusters_binary_fraction_is_not_the_grids(sky):
    stars = sky.observe(cluster, 60_000, grid="few_binaries")
    fit = sky.fitter(stars, single=True, grid="many_binaries", **KNOWN).fit(stars, 0)
    assert medians(fit, "binary_fraction") == pytest.approx([0.2], abs=0.05)
    assert medians(fit, "mass_formed") == pytest.approx([60_000], rel=0.04)
    few, many = (
        population_weights(sky.survey(name).grid, fit.draws, fit.loga_edges, fit.history)[0]
        for name in ("few_binaries", "many_binaries")
    )
    assert many == pytest.approx(few, rel=1e-3)


def test_another_binary_fraction_gives_the_weights_of_a_grid_built_with_it(sky):
    few, many = (sky.survey(name).grid for name in ("few_binaries", "many_binaries"))
    imf = InitialMassFunction()
    assert many.stars_per_solar_mass(imf) * many.binary_factors(0.2) == pytest.approx(
        few.stars_per_solar_mass(imf), rel=1e-4
    )


def test_each_bin_of_source_density_has_its_own_completeness(sky):
    parts = [sky.observe(cluster, 20_000, noise=("binned", part), seed=part) for part in (0, 1)]
    stars = pa.concat_tables(parts)
    fit = sky.fitter(stars, single=True, noise="binned", faintest_mag={BLUE: 26.6, RED: 26.4}, **KNOWN).fit(stars, 0)
    assert len(parts[1]) < 0.7 * len(parts[0])
    assert medians(fit, "mass_formed") == pytest.approx([40_000], rel=0.06)


def test_the_catalogs_errors_serve_without_artificial_stars(sky):
    stars = sky.observe(cluster, 30_000)
    with pytest.raises(CatalogError, match="no errors in"):
        sky.fitter(stars, noise=None)
    for band in (BLUE, RED):
        stars = stars.append_column(f"{band}_flux_err", [np.hypot(10**-11.6, 0.015 * stars[f"{band}_flux"].to_numpy())])
    fitter = sky.fitter(stars, single=True, noise=None, **KNOWN)
    assert fitter.options.faintest_mag[RED] < 26.6
    assert medians(fitter.fit(stars, 0), "mass_formed", "loga") == pytest.approx([30_000, 9.5375], rel=0.06)


def test_a_fit_that_is_held_or_wrong_says_so(sky):
    stars = sky.observe(cluster, 10_000)
    held = sky.fitter(stars, single=True, loga=(9.0, 9.45), **KNOWN).fit(stars, 0)
    assert (held.status, held.at_limit[0]) == ("at_limit", "loga")
    assert sky.fitter(stars, single=True, **KNOWN | {"distance": 400}).fit(stars, 0).status == "poor_fit"


def test_a_layer_that_is_thicker_than_its_range_says_so(sky):
    stars = sky.observe(cluster, 10_000, av=lambda n, rng: 0.1 + rng.lognormal(np.log(0.6), 0.3, n))
    held = {"loga": 9.5375, "feh": -1.1, "av_layer": (0.05, 0.4), "av_sigma": 0.3, "layer_share": 1}
    fit = sky.fitter(stars, single=True, **held, **KNOWN).fit(stars, 0)
    assert (fit.status, fit.at_limit) == ("at_limit", ("av_layer",))


def test_the_default_window_ends_where_the_grid_has_every_star(sky):
    """The grid ends at 28 mag for 130 kpc, which is 26 mag for 51.75 kpc."""
    stars = sky.observe(cluster, 2000)
    with pytest.warns(CatalogWarning, match="so the window ends there"):
        fitter = sky.fitter(stars, distance=(51.75, 160))
    assert fitter.options.faintest_mag[RED] == 25.5


def test_ages_that_a_bright_window_cannot_see_add_no_mass(sky):
    def young(loga, feh):
        return (loga < 8.95) * 10**loga * np.isclose(feh, -1.1)

    stars = sky.observe(young, 3_000_000)
    fitter = sky.fitter(stars, loga_edges=(8.45, 8.95, 9.55, 10.14), faintest_mag={BLUE: 18.3}, feh=-1.1, **KNOWN)
    fit = fitter.fit(stars, 0)
    assert np.isnan([fit.history[name][:, -1] for name in ("sfr", "cumulative", "feh")]).all()
    by_bin = fit.history["sfr"][:, :2] * np.diff(10**fit.loga_edges)[:2]
    assert by_bin.sum(axis=1) == pytest.approx(fit.draws["mass_formed"])
    assert np.median(by_bin[:, 0]) == pytest.approx(3_000_000, abs=2 * by_bin[:, 0].std())
    prior = population_weights(sky.survey().grid, fit.draws, fit.loga_edges, fit.history)[0]
    assert prior.sum() == pytest.approx(1) and np.isfinite(added_up([fit])["cumulative"]).all()
    assert len(fitter.expected_stars(fit, stars, 1000)[0]) == pytest.approx(1000, rel=0.15)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"faintest_mag": {"F814W": 25}}, "limit in F814W"),
        ({"faintest_mag": {RED: 15}}, "Only 0 of"),
        ({"brightest_mag": {RED: 27}}, f"27.00 < {RED} < "),
        ({"faintest_mag": {RED: 27.8}}, f"has the stars for a window only to {RED} = 27.50"),
        ({"loga_edges": (7, 9)}, "covers only"),
        ({"feh": (-2.5, -1)}, "covers only"),
        ({"binary_fraction": 0.3}, "has no binaries"),
        ({"differential_dust": False, "av_sigma": 0.3}, "would do nothing"),
        ({"distance": 90_000}, "No model of the grid falls"),
    ],
)
def test_refusals(sky, options, message):
    stars = sky.observe(cluster, 2000)
    with pytest.raises(CatalogError, match=message):
        sky.fitter(stars, **options).fit(stars, 0)


@pytest.fixture(scope="module")
def likelihoods(sky):
    """With every node and class, and with patterns; and some points around the peak."""
    stars, rng = sky.observe(two_bursts, 40_000), np.random.default_rng(0)
    fitter = sky.fitter(stars, loga_edges=EDGES, distance=(148, 152), av_foreground=(0.08, 0.12))
    inside, model = fitter.inside(stars, 1), fitter.problem.model(fitter.problem.ranges, {0: 1.0}, 0.01)
    whole, counts = Likelihood.of(model, inside, Whole(model), map), inside.size * np.array([2, 30, 2, 65, 1]) / 100
    peak = climb(whole, np.append(np.sqrt(counts), np.zeros(7)), map)
    points, counts = peak.draw(240, 1, rng), peak.point[:5] ** 2
    patterns = Patterns.of(model, model.parameters.values(points[40:, 5:]), model.sums(inside), counts)
    return [whole, Likelihood.of(model, inside, patterns, map)], points[:40]


def test_patterns_give_the_whole_tables_likelihood(likelihoods):
    (whole, patterns), points = likelihoods
    assert patterns.table.size < whole.table.size / 3
    exact = whole.log_likelihood(points)
    visited = exact > exact.max() - 10  # the Gaussian also reaches places that no chain would
    assert visited.sum() >= 10
    assert np.std((patterns.log_likelihood(points) - exact)[visited]) < 0.5


@pytest.fixture(scope="module")
def with_bulk(likelihoods):
    (_, patterns), points = likelihoods
    return patterns.near(points.mean(axis=0), points[:20], map)


def test_a_bulk_stands_in_for_most_stars(likelihoods, with_bulk):
    (_, patterns), points = likelihoods
    assert with_bulk.n_alike.sum() < patterns.n_alike.sum() / 2
    exact = patterns.log_likelihood(points[20:])
    assert np.std((with_bulk.log_likelihood(points[20:]) - exact)[exact > exact.max() - 10]) < 0.2
    peak, found = (climb(each, points[0], map) for each in (patterns, with_bulk))
    assert found.log_posterior == pytest.approx(peak.log_posterior, abs=0.5)
    assert found.covariance.diagonal() == pytest.approx(peak.covariance.diagonal(), rel=0.4)


def test_the_gradient_is_the_posteriors(likelihoods, with_bulk):
    for plain in *likelihoods[0], with_bulk:
        likelihood = replace(plain, continuity=Continuity(np.arange(1.0, 5)))
        point, target = likelihoods[1][:1], posterior_and_gradient(likelihood, map)
        height, slope = target(point)
        differences = target(point + 0.003 * np.eye(12))[0] - target(point - 0.003 * np.eye(12))[0]
        assert height == pytest.approx(log_posterior(likelihood, point), abs=0.01)
        assert slope[0] == pytest.approx(differences / 0.006, rel=0.01, abs=0.1)


def test_the_stars_that_a_fit_expects_are_the_simulated_ones(sky):
    """The patches, the completeness and the window together, against stars that are drawn one by one."""
    stars = sky.observe(cluster, 1_000_000)
    problem = (fitter := sky.fitter(stars, single=True, loga=9.5375, feh=-1.1, **KNOWN)).problem
    model = problem.model(problem.ranges, {0: 1.0}, 0.01)
    expected = 1_000_000 / model.mass_per_star(model.parameters.values(np.zeros((1, 0))))
    assert fitter.inside(stars, 1).size == pytest.approx(expected.item(), rel=0.015)
