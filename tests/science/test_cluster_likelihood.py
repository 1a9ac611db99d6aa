"""The cluster fit, on made-up isochrones."""

from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from catalogdb.base.sky import unit_vectors
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.science import cluster
from catalogdb.fitter.science.cluster import class_log_odds, fit_cluster, with_scale_errors
from catalogdb.fitter.science.cluster_density import GREY_SCATTER_MAG, MASS_RATIOS, RATIO_SHARES
from catalogdb.fitter.science.cluster_field import log_magnitude_density, log_parallax_density
from catalogdb.fitter.science.cluster_motions import Motions, comoving_probabilities, move_apart
from catalogdb.fitter.science.cluster_presence import is_spread_in_distance
from catalogdb.fitter.science.cluster_prior import N_NAMED, ClusterPrior, Clusters
from catalogdb.fitter.science.cluster_stars import THINNING_MAG, Candidates
from catalogdb.fitter.science.isochrones import ERROR_MASSES, MODEL_ERRORS, IsochroneLattice, isochrones_of

REDDENING = np.array([1.2, 0.85, 0.5, 0.28, 0.12])
COLOUR = np.array([1.0, 0.45, 0.0, -0.5, -0.8])
METALS = np.array([0.25, 0.0, -0.1, -0.05, 0.1])
TRUTH = Clusters(
    *(9.3, -0.1, 0.9, 0.4),
    **{"rv": 3.3, "av_spread": 0.1, "elongation": 1.0, "binary_fraction": 0.4, "stray_fraction": 0.2},
    **{"faint_strays": 0.0, "scatter_mag": 0.01, "cool_scatter_mag": 0.0, "mass_tilt": 0.0, "parallax_offset": 0.0},
    model_errors=np.zeros(len(MODEL_ERRORS)),
)
PRIOR = ClusterPrior((8.6, 10), (-1, 0.5), (0.3, 3), (0, 2), 3.3, 0.02)
ALL_KEPT_MAG = 50.0


def copies(truth, count=1):
    return Clusters.of(np.tile(np.hstack(truth), (count, 1)))


def heaviest(loga):
    return 3.0 - 1.2 * (loga - 8.6)


def absolute_magnitudes(mass, loga, feh):
    """A main sequence that turns to the red near its heaviest star."""
    evolved = (mass / heaviest(loga)) ** 8
    colour = 1.0 - 1.2 * np.log(mass) + 1.5 * evolved
    return (14.5 - 4 * np.log(mass) - evolved - 0.5 * feh)[..., None] + colour[..., None] * COLOUR + feh * METALS


def lattice(n_points):
    ages, fehs = np.linspace(8.6, 10, 29), np.linspace(-1, 0.5, 4)
    mass = np.array([[np.geomspace(0.2, heaviest(loga), n_points)] * len(fehs) for loga in ages])
    coefficients = np.zeros((len(ages), len(fehs), 3, n_points, len(COLOUR)), np.float32)
    for i, j in np.ndindex(mass.shape[:2]):
        coefficients[i, j, 0], coefficients[i, j, 1] = absolute_magnitudes(mass[i, j], ages[i], fehs[j]), REDDENING
    return IsochroneLattice(ages, fehs, mass, coefficients, np.arange(n_points) // (n_points - 1.0))


def apparent_magnitudes(mass, ratio, truth=TRUTH):
    def flux(mass):
        return (mass > 0.2)[:, None] * 10 ** (-0.4 * absolute_magnitudes(mass.clip(0.1), truth.loga, truth.feh))

    return -2.5 * np.log10(flux(mass) + flux(mass * ratio)) + 5 * np.log10(truth.distance) + truth.av * REDDENING


def imf_weights(mass):
    return InitialMassFunction().density(mass) * np.gradient(mass)


def simulate(rng, n_members, n_field, truth=TRUTH, radius=0.003):
    """The cluster is a Plummer sphere, whose radius is that share of its distance."""
    masses, count = np.geomspace(0.5, heaviest(truth.loga), 5000), n_members + n_field
    mass = rng.choice(masses, count, p=imf_weights(masses) / imf_weights(masses).sum())
    ratio = rng.random(count) * (rng.random(count) < truth.binary_fraction)
    place = [1, 0, 0] + radius * rng.normal(size=(count, 3)) / np.sqrt(rng.chisquare(2, (count, 1))).clip(0.4)
    farther = np.linalg.norm(place, axis=1)
    direction = place / farther[:, None]
    farther[n_members:] = 10 ** rng.normal(0, 0.2, n_field)
    magnitude = apparent_magnitudes(mass, ratio, truth) + 5 * np.log10(farther)[:, None]
    magnitude = rng.normal(magnitude + rng.normal(0, truth.av_spread, (count, 1)) * REDDENING, 0.02)
    magnitude[rng.random(count) < 0.2, 0] = np.nan
    parallax = rng.normal(1 / (farther * truth.distance) + truth.parallax_offset, 0.08)
    parallax[::5] = np.nan
    errors = np.full_like(magnitude, 0.02), np.full(count, 0.08)
    return Candidates(magnitude, errors[0], parallax, errors[1], direction, np.ones(count), REDDENING), ratio


def dense_log_likelihoods(stars, truth, half_kept_mag):
    """Of each star as a member."""
    mass, distance = np.geomspace(0.2001, heaviest(truth.loga), 2000), truth.distance
    models = np.concatenate([apparent_magnitudes(mass, ratio, truth) for ratio in MASS_RATIOS])
    shares = truth.binary_fraction * RATIO_SHARES[1:]
    weights = np.outer([1 - shares.sum(), *shares], imf_weights(mass)).ravel()
    band, bright, faint = stars.window
    observed = models[:, band, None] + stats.norm.ppf(np.arange(0.01, 1, 0.02)) * truth.av_spread * REDDENING[band]
    kept, kept_stars = (1 / (1 + np.exp((m - half_kept_mag) / THINNING_MAG)) for m in (observed, stars.brightness))
    weights *= kept_stars.mean() / (weights @ np.mean(kept * (observed > bright) * (observed < faint), axis=1))
    expected = []
    for magnitude, parallax, width in zip(stars.magnitude, stars.parallax * distance, stars.width, strict=True):
        scale, known = np.hypot(0.08 * distance, width), np.isfinite(magnitude)
        gain = (width / scale) ** 2 * np.isfinite(parallax)
        nearer = 1 + gain * np.nan_to_num(parallax - 1)
        covariance = (0.02**2 + truth.scatter_mag**2) * np.eye(5) + truth.av_spread**2 * np.outer(REDDENING, REDDENING)
        covariance += GREY_SCATTER_MAG**2 + (1 - gain) * (5 / np.log(10) * width / nearer) ** 2
        gaussian = stats.multivariate_normal(magnitude[known] + 5 * np.log10(nearer), covariance[known][:, known])
        by_parallax = np.nan_to_num(stats.t.pdf(parallax, 4, 1, scale) * distance, nan=1)
        expected.append((1 - truth.stray_fraction) * by_parallax * (gaussian.pdf(models[:, known]) @ weights))
    return np.log(expected)


@pytest.mark.parametrize(
    ("distance", "radius", "av_spread", "half_kept_mag"),
    [(0.9, 0.003, 0.1, ALL_KEPT_MAG), (0.05, 0.08, 0.1, 9.0), (0.9, 0.003, 0.4, 14.0)],
)
def test_the_likelihood_matches_a_dense_sum_over_masses(distance, radius, av_spread, half_kept_mag):
    truth = TRUTH._replace(distance=distance, av_spread=av_spread)
    stars, _ = simulate(np.random.default_rng(0), 37, 0, truth, radius)
    single, binary, anything = class_log_odds(copies(truth), stars, lattice(300), half_kept_mag)[:, 0]
    assert anything == pytest.approx(np.log(np.exp(single) + np.exp(binary) + truth.stray_fraction), abs=1e-3)
    expected = dense_log_likelihoods(stars, truth, half_kept_mag)
    assert np.logaddexp(single, binary) + stars.log_field_density == pytest.approx(expected, abs=0.05)


def test_a_faint_isochrone_gains_nothing_by_scattering_its_stars_to_the_bright_ones():
    stars, _ = simulate(np.random.default_rng(0), 16, 0)
    smeared, half_kept_mag = TRUTH._replace(av=9.0, av_spread=4.5), stars.brightness.min()
    single, binary, _ = class_log_odds(copies(smeared), stars, lattice(300), half_kept_mag)[:, 0]
    found = np.logaddexp(single, binary) + stars.log_field_density
    assert -1.5 < np.median(found - dense_log_likelihoods(stars, smeared, half_kept_mag)) < 0  # a rough sum, but safe


def test_the_models_errors_move_the_stars_that_they_name():
    plain = isochrones_of(copies(TRUTH._replace(loga=8.7)), lattice(80))
    mass = plain.mass[0]
    for number, size in enumerate(MODEL_ERRORS):
        errors = np.eye(len(MODEL_ERRORS))[number]
        moved = isochrones_of(copies(TRUTH._replace(loga=8.7, model_errors=errors)), lattice(80))
        giant = mass == mass[-1]
        hot = np.interp(mass, ERROR_MASSES[-2:], (0, 1)) * ~giant
        colour = np.outer(errors[-2] * hot + errors[-1] * giant, REDDENING - REDDENING.mean())
        expected = size * (np.interp(mass, ERROR_MASSES, errors[:-3])[:, None] + errors[-3] + colour)
        assert (moved.magnitude - plain.magnitude)[0] == pytest.approx(expected, abs=1e-4)


def test_the_field_density_is_close_to_that_which_made_the_stars_gaps_and_all():
    rng, covariance = np.random.default_rng(1), np.array([[2.0, 1.5, 1.0], [1.5, 1.5, 1.0], [1.0, 1.0, 1.0]])
    magnitude = rng.multivariate_normal([15, 14, 13], covariance, 3000)
    without_first = stats.multivariate_normal([14, 13], covariance[1:, 1:]).logpdf(magnitude[:1000, 1:])
    expected = np.append(without_first, stats.multivariate_normal([15, 14, 13], covariance).logpdf(magnitude[1000:]))
    magnitude[:1000, 0] = np.nan
    found = log_magnitude_density(magnitude, np.full_like(magnitude, 0.01), REDDENING[:3], *np.full((2, 3000), np.nan))
    assert -0.15 < np.mean(found - expected) < 0.01  # less the relative entropy, which cannot be negative


def test_field_stars_are_as_bright_as_their_parallaxes_say():
    rng, covariance = np.random.default_rng(1), np.array([[2.0, 1.5], [1.5, 1.5]])
    absolute, modulus = rng.multivariate_normal([15, 14], covariance, 2000), rng.normal(0, 3, (2000, 1))
    parallax, error = 10 ** (-modulus[:, 0] / 5), np.full((2000, 2), 0.01)
    found = log_magnitude_density(absolute + modulus, error, REDDENING[:2], parallax, 0.01 * parallax)
    assert -0.2 < np.mean(found - stats.multivariate_normal([15, 14], covariance).logpdf(absolute)) < 0.01


@pytest.mark.parametrize("made_by", [stats.uniform(0.9, 0.2), stats.lognorm(0.7)], ids=["cut", "cone"])
def test_the_fields_parallaxes_follow_the_selections(made_by):
    parallax = np.append(made_by.rvs(2000, random_state=0), np.nan)
    found = log_parallax_density(parallax, np.full(2001, 0.01), np.ones(2001))
    assert found[-1] == 0 and -0.08 < np.mean(found[:-1] - made_by.logpdf(parallax[:-1])) < 0.01


def assert_recovered(fit, truth, *names):
    for name in names:
        samples = getattr(fit.samples, name)
        assert abs(samples.mean() - getattr(truth, name)) < 3 * samples.std() < 0.25, name


def test_a_cluster_comes_back_from_among_binaries_and_field_stars():
    stars, ratio = simulate(np.random.default_rng(2), 140, 100, TRUTH._replace(av_spread=0.0))
    fit = fit_cluster(stars, lattice(50), PRIOR)
    assert_recovered(fit, TRUTH, "loga", "feh", "distance", "av", "binary_fraction")
    assert fit.p_member[:140].mean() > 0.85 and fit.p_member[140:].mean() < 0.35
    assert fit.p_binary[:140][ratio[:140] > 0.8].mean() > 0.8 and fit.p_binary[:140][ratio[:140] == 0].mean() < 0.25


def test_patchy_dust_is_measured_and_keeps_the_members():
    truth = TRUTH._replace(av=1.0, av_spread=0.25)
    fit = fit_cluster(simulate(np.random.default_rng(2), 80, 0, truth)[0], lattice(50), PRIOR)
    assert_recovered(fit, truth, "loga", "distance", "av", "av_spread")
    assert fit.samples.av_spread.std() < 0.04 and np.sum(fit.p_member > 0.5) >= 78


def test_a_cluster_as_near_and_deep_as_the_hyades_keeps_its_members(monkeypatch):
    monkeypatch.setattr(cluster, "MOST_MEMBERS", 64)
    truth = TRUTH._replace(distance=0.047, av=0.02, av_spread=0.0)
    stars, _ = simulate(np.random.default_rng(4), 160, 0, truth, radius=0.1)
    fit = fit_cluster(stars, lattice(50), replace(PRIOR, distance=(0.02, 0.1)))
    assert_recovered(fit, truth, "loga", "distance")
    assert np.sum(fit.p_member > 0.5) >= 156
    assert np.median(fit.samples.elongation) * stars.radius == pytest.approx(0.1, rel=0.3)


@pytest.mark.parametrize(("n_members", "n_field"), [(0, 300), (0, 100), (15, 0), (150, 0), (100, 300)])
def test_stars_on_one_isochrone_are_a_cluster_only_if_they_crowd_at_one_distance(n_members, n_field):
    stars, _ = simulate(np.random.default_rng(1), n_members, n_field)
    assert is_spread_in_distance(copies(TRUTH), stars, lattice(50)) == (n_members == 0)


@pytest.mark.parametrize("isochrones_error", [0.005, 0.02, 0.035])
def test_strain_is_the_disagreement_over_its_error_however_much_the_prior_shrinks_the_offset(isochrones_error):
    error = np.hypot(isochrones_error, 0.02)
    gain, normal = (0.02 / error) ** 2, stats.norm.ppf((np.arange(256) + 0.5) / 256)
    offsets = gain * 1.5 * error + np.sqrt(gain) * isochrones_error * normal
    assert PRIOR.parallax_strain(offsets) == pytest.approx(1.5, rel=0.02)


def test_a_wild_star_is_no_member_and_an_empty_band_does_no_harm():
    stars, _ = simulate(np.random.default_rng(3), 40, 0)
    stars.magnitude[:, 4] = np.nan
    stars.magnitude[0, 1] += 8
    single, binary, anything = class_log_odds(copies(TRUTH), stars, lattice(80), ALL_KEPT_MAG)[:, 0]
    p_member = np.exp(np.logaddexp(single, binary) - anything)
    assert p_member[0] == 0 and np.median(p_member) > 0.9


def test_thinning_keeps_the_bright_stars_and_drops_those_that_move_apart():
    stars, _ = simulate(np.random.default_rng(5), 1000, 0)
    stars = replace(stars, p_comoving=np.arange(1000) % 2.0)
    rows = stars.kept(stars.half_kept_mag(160))
    assert len(rows) == pytest.approx(160, abs=1) and stars.p_comoving[rows].all()
    assert np.median(stars.brightness[rows]) < np.median(stars.brightness) - 0.5


def test_the_errors_of_the_models_scales_stay_within_the_prior_and_spare_what_is_fixed():
    spread = with_scale_errors(copies(TRUTH._replace(loga=8.95, av=0.0), 256), replace(PRIOR, feh=(-0.1, -0.1)))
    assert (np.median(spread.loga), spread.loga.std()) == pytest.approx((8.95, 0.1), abs=0.003)
    assert np.all(spread.feh == -0.1) and spread.av.min() >= 0 and spread.av.max() > 0.05


def test_only_an_old_cluster_may_be_far_from_the_disks_metallicity():
    unit = np.random.default_rng(0).random((40_000, N_NAMED + len(MODEL_ERRORS)))
    drawn = Clusters.of(replace(PRIOR, feh=(-2.5, 0.5), disk_feh=-0.1).from_unit_cube(unit))
    young, old = drawn.feh[drawn.loga < 9.2], drawn.feh[drawn.loga > 9.6]
    assert (young.mean(), young.std()) == pytest.approx((-0.1, 0.1), abs=0.005) and young.min() > -0.6
    assert np.mean(old < -1) == pytest.approx(0.01, abs=0.003) and stats.iqr(old) == pytest.approx(0.27, abs=0.02)


def motions_of(rng, n_members, n_field, radius_deg, spread):
    """Members share one velocity. Its radial part makes their proper motions converge."""
    count = n_members + n_field
    ra, dec = rng.normal(0, radius_deg, count) % 360, rng.normal(16, radius_deg, count)
    velocity, step = np.array([180.0, 100.0, -30.0]), 1e-7
    ahead = np.column_stack(unit_vectors(ra, dec)) + step * velocity
    east = ((np.arctan2(ahead[:, 1], ahead[:, 0]) - np.radians(ra) + np.pi) % (2 * np.pi) - np.pi) * np.cos(
        np.radians(dec)
    )
    north = np.arcsin(ahead[:, 2] / np.linalg.norm(ahead, axis=1)) - np.radians(dec)
    value = np.column_stack([east, north]) / step + rng.normal(0, np.hypot(spread, 0.05), (count, 2))
    value[n_members:] += rng.normal(10 * spread, 25 * spread, (n_field, 2))
    return Motions.of(ra, dec, np.column_stack([value, np.full((count, 2), 0.05), np.full(count, np.nan)]))


@pytest.mark.parametrize(("n_field", "radius_deg", "spread"), [(100, 0.1, 0.15), (2000, 0.1, 0.15), (200, 5, 2.0)])
def test_proper_motions_pick_out_the_stars_that_move_together(n_field, radius_deg, spread):
    motions = motions_of(np.random.default_rng(6), 100, n_field, radius_deg, spread)
    motions.value[-1] = np.nan
    probability = comoving_probabilities(motions)
    assert np.mean(probability[:100] > 0.5) > 0.9 and np.mean(probability[100:-1] > 0.5) < 0.03
    assert probability[-1] == pytest.approx(100 / (100 + n_field), rel=0.25)


@pytest.mark.parametrize(("n_members", "n_field"), [(300, 0), (0, 300), (5, 5)])
@pytest.mark.parametrize("seed", range(3))
def test_proper_motions_split_neither_a_list_of_members_nor_a_bare_field(n_members, n_field, seed):
    assert np.all(comoving_probabilities(motions_of(np.random.default_rng(seed), n_members, n_field, 1, 0.2)) == 1)


@pytest.mark.parametrize(
    ("spread", "distance_kpc", "expected"),
    [(5.0, 1.0, True), (2.5, 4.0, True), (0.2, 1.0, False), (0.8, 5.2, False), (10.0, 0.047, False)],
    ids=["disk", "far disk", "open cluster", "omega Cen", "Hyades"],
)
def test_only_a_field_moves_apart(spread, distance_kpc, expected):
    assert move_apart(motions_of(np.random.default_rng(0), 60, 0, 0.2, spread), distance_kpc) == expected
