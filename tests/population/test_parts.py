"""The numerical parts of a population fit, each against a plain reference."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import chdtrc
from scipy.stats import lognorm, multivariate_normal, t

from catalogdb.fitter.lanes import WIDTH
from catalogdb.fitter.population import shares
from catalogdb.fitter.population.class_sums import LOST_SHARE, Crowd, Models, ModelWeights, class_sums
from catalogdb.fitter.population.contaminants import Contaminants
from catalogdb.fitter.population.continuity import Continuity
from catalogdb.fitter.population.forms import History, default_age_edges, halved
from catalogdb.fitter.population.hamiltonian import N_CHAINS, effective_size, sample
from catalogdb.fitter.population.lattice import LAYER_AV, Ticks
from catalogdb.fitter.population.patches import Patches, Resolution
from catalogdb.fitter.population.window import Window
from catalogdb.fitter.resolved.gaussians import Gaussians
from catalogdb.fitter.resolved.ordering import box_order


def random_gaussians(n, n_bands, rng):
    factors = rng.normal(size=(n, n_bands, n_bands + 2))
    covariance = factors @ factors.swapaxes(1, 2) * 0.02
    sigma = np.sqrt(covariance.diagonal(axis1=1, axis2=2))
    correlation = (covariance / sigma[:, None] / sigma[:, :, None])[:, *np.tril_indices(n_bands, -1)]
    mean = np.sort(rng.uniform(0, 20, n))[:, None] + rng.normal(0, 0.3, (n, n_bands))
    return Gaussians(mean, sigma, correlation), covariance


@given(st.floats(-3, 30), st.floats(0.001, 5), st.floats(0, 1))
def test_a_lattice_keeps_a_values_mean_and_blurs_it_the_same_everywhere(low, width, along):
    ticks, value = Ticks.covering(low, low + width, 0.05), low + along * width
    weights = shares.point_shares(ticks.nodes, np.array(value))
    assert len(ticks.nodes) <= 9
    assert weights.sum() == pytest.approx(1)
    assert weights @ ticks.nodes == pytest.approx(value, abs=1e-9)
    assert weights @ (ticks.nodes - value) ** 2 == pytest.approx(ticks.step**2 / 4)


@given(st.floats(0, 1), st.floats(0.05, 1), st.floats(0.2, 0.5))
def test_the_layers_shares_are_those_of_a_log_normal(foreground, median, sigma):
    weights = shares.log_normal_shares(LAYER_AV, *map(np.array, (foreground, median, sigma)))
    av = foreground + lognorm(sigma, scale=median).ppf((np.arange(20_000) + 0.5) / 20_000)
    assert weights == pytest.approx([np.interp(av, LAYER_AV, one).mean() for one in np.eye(len(LAYER_AV))], abs=1e-4)


@given(st.floats(-3, 1), st.floats(0.02, 0.5))
def test_metallicities_beyond_the_grid_go_to_its_ends(mean, sigma):
    nodes = np.array([-2, -1.7, -1, -0.9, 0])
    feh = np.random.default_rng(0).normal(mean, sigma, 100_000)
    weights = shares.normal_shares(nodes, np.array(mean), np.array(sigma))
    assert weights == pytest.approx([np.interp(feh, nodes, one).mean() for one in np.eye(5)], abs=0.005)


@pytest.mark.parametrize("edges", [None, (7.3, 8.02, 9.555, 10.1)])
def test_each_age_bin_holds_all_of_its_mass(edges):
    loga = np.arange(7, 10.11, 0.05)
    form = History(edges or tuple(halved(default_age_edges(loga), loga)), (0.0,), ())
    members = form.members(loga, np.zeros(len(loga)))
    assert np.bincount(members.stellar_class, members.share) == pytest.approx(np.ones(form.shape[0]))


def test_continuity_is_students_t_near_equal_rates_and_levels_off():
    prior, ratios = Continuity(np.array([2.0, 1.0, 0.0])), np.array([1, 1.2, 1.5, 1e9])
    counts = np.column_stack([np.full(4, 1e6), 2e6 / ratios, [0, 5, 50, 500], np.ones(4)])
    found, student = prior.at(counts)[0], t(2, scale=0.3).logpdf(np.log10(ratios[:3]))
    assert found == pytest.approx([*(student - student[0]), np.log(1 / 11)], abs=0.02)


def test_the_curvature_of_continuity_is_exact_at_equal_rates():
    prior, counts = Continuity(np.array([2.0, 1.0, 4.0])), np.array([[20.0, 40, 10, 3]])
    differences = prior.at(counts - 1e-4 * np.eye(4))[1] - prior.at(counts + 1e-4 * np.eye(4))[1]
    assert prior.curvature(counts[0]) == pytest.approx(differences / 2e-4, abs=1e-7)


def test_the_gradient_of_continuity():
    prior, counts = Continuity(np.array([2.0, 1.0, 3.0, 0.0])), np.array([[3.0, 40, 0.5, 7, 2]])
    differences = prior.at(counts + 1e-5 * np.eye(5))[0] - prior.at(counts - 1e-5 * np.eye(5))[0]
    assert prior.at(counts)[1][0] == pytest.approx(differences / 2e-5, abs=1e-6)


@pytest.mark.parametrize(("n_bands", "missing"), [(1, []), (4, []), (4, [0]), (4, [1, 2])])
def test_class_sums_are_the_plain_sums_but_for_the_far_tails(n_bands, missing):
    rng = np.random.default_rng(0)
    gaussians, covariance = random_gaussians(2041, n_bands, rng)
    weight, tilt, classes = rng.random(2041), rng.random((2041, 1)), rng.integers(5, size=2041)
    flux = gaussians.sample(rng)[::50].repeat(7, axis=0)  # more than one group
    flux = flux[np.argsort(flux[:, -1])]
    flux[:, missing] = np.nan
    models = Models.of(gaussians, ModelWeights(np.log(weight), tilt, classes, np.ones(2041)))
    sums = class_sums(Crowd.of(flux, np.zeros(len(flux))), models.slackened(np.full(5, -30)), 5)

    for star, (found, tilted) in zip(flux, np.moveaxis(sums, 2, 0), strict=False):
        seen = np.isfinite(star)
        residual, matrices = (star - gaussians.mean)[:, seen], covariance[:, seen][:, :, seen]
        chi2 = np.sum(residual * np.linalg.solve(matrices, residual[..., None])[..., 0], axis=1)
        density = np.exp(-chi2 / 2) / np.sqrt(np.linalg.det(2 * np.pi * matrices))
        near = weight * density * (chdtrc(seen.sum(), chi2) > LOST_SHARE)
        assert found == pytest.approx(np.bincount(classes, near), rel=1e-4)
        assert tilted == pytest.approx(np.bincount(classes, near * tilt[:, 0]), rel=1e-4)
        assert found.sum() == pytest.approx(weight @ density, rel=0.005)


@pytest.mark.parametrize("n_bands", [2, 4, 6])
def test_slight_terms_are_left_out_and_take_few_stars_with_them(n_bands):
    rng = np.random.default_rng(0)
    gaussians, _ = random_gaussians(2000, n_bands, rng)
    weight = rng.lognormal(0, 4, 2000)
    models = Models.of(gaussians, ModelWeights(np.log(weight), np.empty((2000, 0)), np.zeros(2000, int), np.ones(2000)))
    flux = gaussians.take(rng.choice(2000, 4096, p=weight / weight.sum())).sample(rng)
    flux = flux[box_order(flux.astype(np.float32), WIDTH)]
    crowd = Crowd.of(flux, -Contaminants.of(flux, np.ones(n_bands)).log_density(flux))
    kept, every = (class_sums(crowd, each, 1) for each in (models, models.slackened(np.full(1, -30))))
    assert 0 < np.mean(1 - kept[every > 0] / every[every > 0]) < 3 * LOST_SHARE


def test_the_chance_of_falling_in_the_window():
    gaussians, covariance = random_gaussians(300, 3, np.random.default_rng(1))
    gaussians.mean[:] = gaussians.mean / 10
    window = Window(np.array([0.8, -np.inf, 0.9]), np.array([np.inf, np.inf, 1.5]))
    plain = [
        multivariate_normal(mean[::2], matrix[::2, ::2]).cdf([10, 1.5], lower_limit=[0.8, 0.9])
        for mean, matrix in zip(gaussians.mean, covariance, strict=True)
    ]
    assert np.std(window.chance(gaussians) - plain) < 0.01
    assert window.chance(gaussians).sum() == pytest.approx(sum(plain), rel=0.003)


def test_the_contaminants_density_is_that_of_their_draws():
    rng = np.random.default_rng(2)
    contaminants = Contaminants.of(rng.lognormal(1, 1, (500, 1)) * rng.lognormal(0, 0.3, (500, 2)) - [0, 3], np.ones(2))
    flux = contaminants.sample(100_000, rng)
    in_box = ((flux > 1) & (flux < 6)).all(axis=1)
    assert np.mean(in_box / np.exp(contaminants.log_density(flux))) == pytest.approx(25, rel=0.03)
    assert contaminants.correlation[0, 1] > 0.6
    flux[:, 1] = np.nan
    in_span = (flux[:, 0] > 1) & (flux[:, 0] < 6)
    assert np.mean(in_span / np.exp(contaminants.log_density(flux))) == pytest.approx(5, rel=0.03)


@given(st.integers(0, 100), st.floats(1, 4))
def test_merging_keeps_each_classs_weight_mean_and_covariance(seed, coarseness):
    rng = np.random.default_rng(seed)
    flux, spread = rng.lognormal(0, 0.3, (500, 2)), np.tile([0.01, 0.002, 0.02], (500, 1))
    models = Patches(rng.integers(3, size=500), rng.random(500), rng.random(500), flux, spread)
    merged = models.merged(Resolution(coarseness, np.full(2, 0.1), np.zeros(2)))

    def moments(patches):
        a, b = patches.flux.T
        columns = [1, a, b, *(np.array([a * a, a * b, b * b]) * (1 + patches.spread.T)), patches.log_mass]
        return np.array([np.bincount(patches.stellar_class, patches.weight * column) for column in columns])

    assert len(merged) < 200
    assert moments(merged) == pytest.approx(moments(models))


def test_chains_sample_a_gaussian_that_a_wall_cuts():
    rng, covariance = np.random.default_rng(3), np.array([[1, -9.0, 0], [-9, 100, 0.3], [0, 0.3, 0.01]])
    precision, mean = np.linalg.inv(covariance), np.array([0.3, 2, 0])

    def target(points):
        slope = (mean - points) @ precision
        return np.sum(slope * (points - mean), axis=1) / 2, slope

    chains = sample(target, (np.ones((N_CHAINS, 3)), np.eye(3)), 2, (lambda points: points, 2000), rng)
    plain = rng.multivariate_normal(mean, covariance, 200_000)
    plain = plain[(plain[:, :2] > 0).all(axis=1)]
    errors = np.percentile(chains.points, [16, 50, 84], axis=0) - np.percentile(plain, [16, 50, 84], axis=0)
    assert chains.ess >= 2000
    assert np.abs(errors / plain.std(axis=0)).max() < 0.12


def test_chains_that_disagree_have_few_effective_draws():
    series = np.random.default_rng(4).normal(size=(64, 16, 1))
    assert effective_size(series) > 700
    assert effective_size(series + np.arange(16)[:, None] % 2 * 3) < 50
