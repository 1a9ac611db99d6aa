"""What a noise model learns from its artificial stars in all bands together: who is recovered, and with what errors."""

import numpy as np
import pytest
from scipy import special, stats

import catalogdb
from catalogdb.base.bands import get_band
from catalogdb.fitter.resolved import artificial_stars
from catalogdb.fitter.resolved.noise import CatalogErrors, NoiseCurves
from catalogdb.fitter.resolved.tested_noise import NoiseWithTests
from catalogdb.models.noise.ast_files import read_tests
from catalogdb.models.noise.model import NoiseModel
from catalogdb.models.resolved.calibration import HST_BANDS

SKY = 1e-11
BANDS = ["HST_ACS_WFC_F606W", "HST_ACS_WFC_F814W"]
REAL_TESTS = {
    "ast/NGC1978_F555W_F814W.matchfake": ["HST_ACS_WFC_F555W", "HST_ACS_WFC_F814W"],
    "match/crater.fake.dat": BANDS,
}


def noise_of(tests, n_needed=2):
    curves = [*map(artificial_stars.band_curve, tests.injected.T, tests.measured.T)]
    return NoiseWithTests(curves, None, np.zeros((len(curves),) * 2), n_needed, tests)


def inputs(rng, n_tests, n_bands=2):
    return 10 ** (-0.4 * (rng.uniform(21, 29, (n_tests, 1)) + rng.uniform(-1, 1, (n_tests, n_bands))))


def recovered(noise, flux):
    return noise.recovered(np.arange(len(flux)), flux)


def components(noise, flux):
    return noise.components(np.arange(len(flux)), flux)


def ranks(mixture, measured):
    return sum(share[:, None] * special.ndtr((measured - each.mean) / each.sigma) for share, each in mixture)


def log_likelihood(mixture, measured):
    """In two correlated bands."""
    terms = []
    for share, each in mixture:
        (x, y), r = ((measured - each.mean) / each.sigma).T, each.correlation[:, 0]
        terms.append(np.log(share) + each.log_height() - (x * x + y * y - 2 * r * x * y) / (2 - 2 * r * r))
    return special.logsumexp(terms, axis=0)


def by_combined_signal(flux):
    """A tenth of the stars fall on bad pixels, and the others are found in the bands' stack."""
    return 0.9 * special.ndtr(np.linalg.norm(flux, axis=1) / SKY - 6)


@pytest.mark.parametrize(("n_tests", "n_bands", "tolerance"), [(30_000, 2, 0.012), (500, 6, 0.05)])
def test_completeness_follows_a_selection_in_all_bands_together(n_tests, n_bands, tolerance):
    rng = np.random.default_rng(0)
    flux, others = inputs(rng, n_tests, n_bands), inputs(rng, 5000, n_bands)
    found = rng.random(n_tests) < by_combined_signal(flux)
    noise = noise_of(artificial_stars.Tests.of(flux, np.where(found[:, None], rng.normal(flux, SKY), np.nan)))
    error = np.abs(recovered(noise, others) - by_combined_signal(others)).mean()
    assert error < tolerance
    assert error < np.abs(NoiseCurves.recovered(noise, None, others) - by_combined_signal(others)).mean()

    bright, red, faint = np.full((3, n_bands), [[1e-4], [1e-9], [1e-14]])
    red[0] = 1e-16  # far beyond the tests' colours, in a band that the selection does not need
    np.testing.assert_allclose(recovered(noise, np.array([bright, red])), 0.9, atol=4 * tolerance)
    assert recovered(noise, np.array([faint, 0 * faint])).tolist() == [0, 0]
    assert np.abs(np.diff(recovered(noise, np.geomspace(faint, bright, 5000)))).max() < 0.02


def test_a_star_needs_enough_of_the_bands_that_observed_it():
    rng = np.random.default_rng(0)
    flux = inputs(rng, 20_000, 3)
    measured, covered = rng.normal(flux, SKY), np.ones(flux.shape, bool)
    covered[::2, 2] = flux[::2, 2] < 0
    tests = artificial_stars.Tests.of(flux, np.where(measured > 4 * SKY, measured, np.nan), covered)
    stars = np.array([[1e-9, 1e-9, 1e-9], [1e-9, 1e-9, 1e-13], [1e-9, 1e-13, 1e-13]])
    np.testing.assert_allclose(recovered(noise_of(tests), stars), [1, 1, 0], atol=0.03)
    np.testing.assert_allclose(recovered(noise_of(tests, 3), stars[::2]), [1, 0], atol=0.03)


def test_the_mixture_finds_a_tail_of_blends_and_invents_none():
    rng = np.random.default_rng(0)
    flux = inputs(rng, 20_000)
    core = flux + np.hypot(SKY, 0.01 * flux) * rng.multivariate_normal([0, 0], [[1, 0.3], [0.3, 1]], len(flux))
    ((_, alone),) = components(noise_of(artificial_stars.Tests.of(flux, core)), flux)
    np.testing.assert_allclose(np.median(alone.sigma / np.hypot(SKY, 0.01 * flux), axis=0), 1, atol=0.03)

    light = np.hypot(SKY, 0.01 * flux) * rng.multivariate_normal([6, 6], [[25, 20], [20, 25]], len(flux))
    blended = core + light * (rng.random((len(flux), 1)) < 0.1)
    blended[::5, 0] = np.nan
    noise = noise_of(artificial_stars.Tests.of(flux[::2], blended[::2]), n_needed=1)
    (core_share, first), (tail_share, second) = mixture = components(noise, flux[1::2])
    np.testing.assert_allclose(core_share + tail_share, 1)
    assert tail_share.mean() == pytest.approx(0.1, abs=0.015)
    assert (first.correlation.mean(), second.correlation.mean()) == pytest.approx((0.3, 0.78), abs=0.05)
    assert stats.kstest(ranks(mixture, blended[1::2])[:, 1], "uniform").statistic < 0.02
    for _, each in components(noise, np.array([[0, 0], [1, 1e-20], [1, 1]], np.float32)):
        assert np.isfinite(each.log_height()).all()


def test_the_tests_are_kept_and_can_be_queried(tmp_path):
    rng = np.random.default_rng(0)
    injected, difference = rng.uniform(22, 26, (4000, 2)), rng.normal(0, 0.05, (4000, 2))
    difference[::4, 0] = difference[1::4, 1] = 9.999
    np.savetxt(tmp_path / "fake.dat", np.hstack([injected, difference]), "%.3f")
    db = catalogdb.init(tmp_path / "db")
    model = NoiseModel(db.noise.build(tmp_path / "fake.dat", "a", bands=BANDS, error_floor_mag=0.05))
    rows = db.sql("SELECT count(DISTINCT test), count(flux) FROM artificial_stars GROUP BY band")
    assert np.transpose(rows.columns).tolist() == [[4000, 3000]] * 2
    np.testing.assert_allclose(model.tests(0, BANDS[::-1]).inputs, 10 ** (-0.4 * injected[:, ::-1]), rtol=1e-3)

    flux = 10 ** (-0.4 * injected)
    assert recovered(model.part(0, BANDS), flux).mean() == pytest.approx(0.5, abs=0.01)
    assert recovered(model.part(0, BANDS, min_bands=1), flux).mean() > 0.99
    assert recovered(model.part(0, BANDS[:1]), flux[:, :1]).mean() == pytest.approx(0.75, abs=0.01)
    ((_, floored),) = components(model.part(0, BANDS), flux)
    assert np.median(floored.sigma / flux) == pytest.approx(0.921 * np.hypot(0.05, 0.05), rel=0.03)


def test_noise_without_simultaneous_tests_has_stand_ins(phat, phat_db, built_db):
    flux = (phat.seds / phat.vega)[:500]
    for noise in (
        NoiseModel.open(db.store, name).part(0, phat.bands) for db, name in [(phat_db, "phat"), (built_db, "b15")]
    ):
        fourth_best = np.sort(noise.completeness(np.arange(500), flux))[:, 2]
        np.testing.assert_allclose(recovered(noise, flux), fourth_best)
        np.testing.assert_allclose(sum(share for share, _ in components(noise, flux)), 1)
    assert (recovered(CatalogErrors(), flux) == 1).all()
    assert len(components(CatalogErrors(), flux)) == 1


@pytest.mark.parametrize("file", REAL_TESTS)
def test_half_of_the_real_tests_predict_the_other_half(shared, file):
    tests = read_tests(shared / "data" / file, [*map(get_band, REAL_TESTS[file])]).tests.without_chance_matches()
    is_even = np.arange(len(tests.inputs)) % 2 == 0
    noise, held_out = noise_of(tests.take(is_even)), tests.take(~is_even)
    chance, listed = recovered(noise, held_out.inputs), held_out.is_listed(2)
    assert chance.mean() == pytest.approx(listed.mean(), abs=0.005)
    for order in (held_out.inputs[:, 0], held_out.inputs[:, 0] / held_out.inputs[:, 1]):
        for rows in np.array_split(np.argsort(order), 8):
            assert chance[rows].mean() == pytest.approx(listed[rows].mean(), abs=0.015)

    flux, measured = held_out.inputs[listed], held_out.measured[listed]
    mixture = components(noise, flux)
    for sigmas, tolerance in ((1, 0.025), (2, 0.006), (3, 0.002)):
        within = np.abs(special.ndtri(ranks(mixture, measured))) < sigmas
        np.testing.assert_allclose(within.mean(axis=0), special.erf(sigmas / np.sqrt(2)), atol=tolerance)
    core = [(np.ones(len(flux)), mixture[0][1])]
    assert log_likelihood(mixture, measured).mean() > log_likelihood(core, measured).mean() + 1


def test_brick_15s_few_tests_give_a_joint_completeness(shared):
    tests = read_tests(shared / "data/phat/fake_stars_b15_27_all.hd5", [*map(get_band, HST_BANDS)]).tests
    tests, fold = tests.without_chance_matches(), np.arange(len(tests.inputs)) % 10
    chance, listed = [], []
    for left_out in range(10):
        held_out = tests.take((fold == left_out) & tests.is_simultaneous)
        chance += [*recovered(noise_of(tests.take(fold != left_out), 4), held_out.inputs)]
        listed += [*held_out.is_listed(4)]
    assert np.mean(chance) == pytest.approx(np.mean(listed), abs=0.01)
    assert np.mean(np.subtract(chance, listed) ** 2) < 0.55 * np.var(listed)
    shares = [share for share, _ in components(noise_of(tests, 4), held_out.inputs)]
    assert len(shares) > 1 and np.ptp(shares, axis=1).max() < 0.01, "tails, but no trend with brightness"
