"""Samples of broad posteriors against a plain sum."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up.toy_tree import Toy
from plain_resolved import log_posterior, normalize, percentile_error

from catalogdb.fitter.constants import LEVELS
from catalogdb.fitter.resolved.quantities import Axis
from catalogdb.fitter.resolved.tree import LEAF_SIZE, pad

N_ROWS = 200


@cache
def broad(noise, n_models=100_000):
    """Labels that follow brightness and colour, so that a leaf's models are alike and a sample has to be even."""
    toy = Toy(n_models, 3, noise)
    ranks = [np.argsort(np.argsort(values)) for values in (toy.flux[:, 0], toy.flux[:, 1] / toy.flux[:, 2])]
    toy.places = (np.transpose(ranks) * N_ROWS // n_models).astype(np.uint32)
    axis = Axis.of(np.arange(N_ROWS, dtype=float)[:, None])
    tree = toy.fitter.tree._replace(places=pad(np.ascontiguousarray(toy.places), LEAF_SIZE))
    toy.fitter = replace(toy.fitter, tree=tree, stars=axis, dust=axis)
    return toy


def sample(toy, observed, error, n_draws=1):
    """With a seed of its own for each row."""
    return replace(toy.fitter, percentile_error=error).fit(toy.photometry(observed), np.arange(len(observed)), n_draws)


def plain(toy, star):
    log_weight, chi2 = log_posterior(star, toy.flux, toy.covariance, toy.prior)
    return *normalize(log_weight), chi2[toy.prior > 0].min()


def errors(toy, fits, probability):
    """Of each fit's worst percentile."""
    rows, marginals = np.arange(N_ROWS), [np.bincount(column, probability, N_ROWS) for column in toy.places.T]
    return [
        max(percentile_error(s[0, 1:], np.array(LEVELS), rows, m) for s, m in zip(both, marginals, strict=True))
        for both in zip(fits.star_summary, fits.dust_summary, strict=True)
    ]


@pytest.mark.parametrize("star", [[4e-11, 5e-11, 6e-11], [np.nan, 7e-11, 4e-11]])
@pytest.mark.parametrize("noise", ["diagonal", "full", "catalog"])
def test_samples_keep_to_the_error_asked_for_and_have_no_bias(noise, star):
    toy, star = broad(noise), np.array(star)
    probability, log_evidence, chi2_min = plain(toy, star)
    observed = np.tile(star, (200, 1))
    for error in (0.07, 0.04):
        fits = sample(toy, observed, error, n_draws=50)
        assert np.isfinite(fits.tally["sample_size"]).all()
        assert np.quantile(errors(toy, fits, probability), 0.95) < error
        assert (fits.tally["best_slot"] == probability.argmax()).all()
        np.testing.assert_allclose(fits.tally["chi2_min"], chi2_min, rtol=1e-3, atol=1e-6)

        log_best = fits.tally["log_best"] + toy.photometry(observed).log_constant()
        ratio = fits.tally["mass"] * np.exp(log_best - log_evidence)
        assert ratio.mean() == pytest.approx(1, abs=0.01)
        assert ratio.std() < 2 * error
        assert np.mean(1 / fits.ess) == pytest.approx(np.sum(probability**2), rel=0.03)
        drawn = np.bincount(toy.places[fits.draw_slots.ravel(), 0], minlength=N_ROWS) / fits.draw_slots.size
        assert np.abs(np.cumsum(drawn - np.bincount(toy.places[:, 0], probability))).max() < 0.015


def test_the_work_follows_the_accuracy_and_not_the_number_of_models():
    observed = np.tile([4e-11, 5e-11, 6e-11], (20, 1))
    whole, fine, rough = (
        [sample(broad("diagonal", n), observed, error).tally["n_leaves"].mean() for n in (100_000, 400_000)]
        for error in (0, 0.04, 0.08)
    )
    assert whole[1] > 3 * whole[0]
    assert max(fine) < 1 / 0.04**2 < whole[0]
    assert max(rough) < 1 / 0.08**2


def test_a_narrow_posterior_is_summed_whole():
    toy = broad("diagonal")
    observed = toy.flux[toy.flux.sum(axis=1).argsort()[-300::30]]
    for sampled, whole in zip(sample(toy, observed, 0.025), sample(toy, observed, 0), strict=True):
        np.testing.assert_array_equal(sampled, whole)


def test_a_sample_depends_on_the_star_and_its_seed_alone():
    toy = broad("full")
    fitter, photometry = replace(toy.fitter, percentile_error=0.08), toy.photometry(toy.observe(12, 0.2) / 3)
    whole, some = fitter.fit(photometry, np.arange(12), 20), np.array([9, 2, 5])
    assert np.isfinite(whole.tally["sample_size"][some]).all()
    for all_rows, few_rows in zip(whole, fitter.fit(photometry.take(some), some, 20), strict=True):
        np.testing.assert_array_equal(all_rows[some], few_rows)


@given(st.integers(900, 5000), st.floats(0.05, 0.3), st.sampled_from(["diagonal", "full"]), st.sampled_from([0.1, 3]))
def test_any_budget_finds_the_records_and_draws_only_models_with_weight(n_models, error, noise, outlying):
    toy = Toy(n_models, 4, noise)
    observed = toy.observe(4, missing=0.3, outlying=outlying)
    sampled = sample(toy, observed, error, n_draws=100)
    whole = replace(toy.fitter, tolerance=0.0).fit(toy.photometry(observed), np.arange(4), 1)
    for name in ("best_slot", "chi2_slot"):
        np.testing.assert_array_equal(sampled.tally[name], whole.tally[name])
    assert (toy.prior[sampled.draw_slots] > 0).all()
    assert np.abs(np.log(sampled.tally["mass"] / whole.tally["mass"])).max() < 4 * error
