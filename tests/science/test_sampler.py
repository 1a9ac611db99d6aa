import numpy as np
import pytest
from scipy.stats import norm

from catalogdb.fitter.science.sampler import N_PARTICLES, sample_posterior


def two_peaks(points):
    """A narrow peak that holds a quarter of the mass, and a wide one."""
    narrow, wide = norm.logpdf(points, 0.2, 0.01).sum(axis=1), norm.logpdf(points, 0.7, 0.04).sum(axis=1)
    return np.logaddexp(narrow + np.log(0.25), wide + np.log(0.75))


def test_a_gaussian_comes_back_with_its_evidence():
    widths = np.array([0.001, 0.01, 0.1, 0.003, 0.03])
    posterior = sample_posterior(lambda unit: unit, lambda points: norm.logpdf(points, 0.5, widths).sum(axis=1), 5)
    assert posterior.log_evidence == pytest.approx(0, abs=0.6)
    assert np.abs(posterior.samples.mean(axis=0) - 0.5) / widths == pytest.approx(0, abs=0.2)
    assert posterior.samples.std(axis=0) == pytest.approx(widths, rel=0.15)


def test_two_peaks_keep_their_shares():
    samples = sample_posterior(lambda unit: unit, two_peaks, 2, n_scouts=4096).samples
    assert np.mean(samples[:, 0] < 0.4) == pytest.approx(0.25, abs=0.1)


def test_threads_do_not_change_the_samples():
    one, three = (sample_posterior(lambda unit: unit, two_peaks, 2, threads).samples for threads in (1, 3))
    assert (one == three).all()


@pytest.mark.parametrize("seed", range(8))
def test_a_posterior_pressed_against_its_prior_is_the_same_for_any_seed(seed):
    """Each parameter is exponential from a face of the cube. A swarm that lags stops short of the faces."""
    rates = np.random.default_rng(seed).permutation(np.geomspace(30, 3000, 9))
    posterior = sample_posterior(lambda unit: unit, lambda points: np.sum(np.log(rates) - rates * points, axis=1), 9)
    assert posterior.samples.mean(axis=0) * rates == pytest.approx(1, abs=0.3)


def test_a_swarm_that_lags_is_replaced_by_a_larger_one():
    """In 40 dimensions the first swarm's ln evidence is about 75 too low."""
    rates = np.geomspace(30, 3000, 40)
    posterior = sample_posterior(lambda unit: unit, lambda points: np.sum(np.log(rates) - rates * points, axis=1), 40)
    assert posterior.log_evidence > -12 and len(posterior.samples) == N_PARTICLES
    assert posterior.samples.mean(axis=0) * rates == pytest.approx(1, abs=0.3)
