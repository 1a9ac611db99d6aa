"""The kernels against a plain sum."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from made_up.toy_tree import Toy
from plain_resolved import log_posterior, normalize

from catalogdb.fitter.resolved.ordering import box_order
from catalogdb.fitter.resolved.tree import LEAF_SIZE


@pytest.mark.parametrize("missing", [0, 0.4])
@pytest.mark.parametrize("noise", ["diagonal", "full", "catalog"])
def test_the_tree_agrees_with_a_plain_sum(noise, missing):
    toy = Toy(20_000, 6, noise)
    toy.check(toy.observe(8, missing))


@pytest.mark.parametrize("noise", ["diagonal", "full"])
def test_stars_that_nothing_fits_keep_their_best_mode(noise):
    toy = Toy(20_000, 6, noise)
    toy.check(5 * toy.observe(6, outlying=1))


@given(st.integers(1, 2500), st.integers(1, 8), st.sampled_from(["diagonal", "full", "catalog"]), st.integers(0, 99))
def test_any_number_of_models_and_bands(n_models, n_bands, noise, seed):
    toy = Toy(n_models, n_bands, noise, seed)
    toy.check(toy.observe(2, missing=0.3))


def test_no_tolerance_is_exact_to_rounding():
    toy = Toy(5000, 6, "full", tolerance=0.0)
    toy.check(toy.observe(5, 0.3), slack=5e-5)


@pytest.mark.parametrize("missing", [[], [0], [1, 3]])
def test_bands_that_the_calibration_ties_closely(missing):
    toy = Toy(3000, 5, "full", independent=1e-3)
    observed = toy.flux[::500] + np.linalg.cholesky(toy.covariance[::500]) @ toy.rng.normal(size=5)
    observed[:, missing] = np.nan
    toy.check(observed)


@pytest.mark.parametrize("noise", ["diagonal", "full"])
def test_the_tree_gives_back_each_bands_sigma(noise):
    toy, slots = Toy(500, 4, noise), np.arange(3, 500, 7)
    expected = np.sqrt(toy.covariance[slots].diagonal(axis1=1, axis2=2))
    np.testing.assert_allclose(toy.fitter.tree.sigma(slots, 4), expected, rtol=1e-4)


def test_the_search_passes_over_most_models():
    toy = Toy(50_000, 6, "diagonal")
    fits = toy.fitter.fit(toy.photometry(toy.flux[toy.flux.sum(axis=1).argsort()[-2000::100]]), np.arange(20), 1)
    assert fits.tally["n_leaves"].mean() * LEAF_SIZE < 2500


def test_draws_follow_the_weights_in_any_part_of_their_list():
    toy = Toy(5000, 4, "diagonal")
    observed = toy.observe(1)
    probability, _ = normalize(log_posterior(observed[0], toy.flux, toy.covariance, toy.prior)[0])
    slots = toy.fitter.fit(toy.photometry(observed), np.array([5]), 10_000).draw_slots[0]
    assert np.abs(np.bincount(slots, minlength=5000) - 10_000 * probability).max() < 1.5
    assert np.abs(np.bincount(slots[:2000], minlength=5000).cumsum() / 2000 - probability.cumsum()).max() < 0.04


def test_a_result_depends_on_neither_batch_nor_order():
    toy = Toy(5000, 5, "full")
    photometry, seeds = toy.photometry(toy.observe(12, 0.2)), np.arange(12)
    whole, some = toy.fitter.fit(photometry, seeds, 20), np.array([9, 2, 5])
    for all_rows, few_rows in zip(whole, toy.fitter.fit(photometry.take(some), seeds[some], 20), strict=True):
        np.testing.assert_array_equal(all_rows[some], few_rows)


@pytest.mark.parametrize("noise", ["diagonal", "full"])
def test_an_absurd_flux_fails_alone(noise):
    toy = Toy(2000, 4, noise)
    observed = toy.observe(3)
    observed[1, 0] = 1e35
    assert (toy.fitter.fit(toy.photometry(observed), np.arange(3), 5).tally["mass"] > 0).tolist() == [True, False, True]


@given(st.integers(1, 3000), st.integers(0, 5))
def test_the_order_is_a_permutation_even_with_ties(n_rows, n_values):
    features = np.random.default_rng(0).integers(n_values + 1, size=(n_rows, 3)).astype(np.float32)
    moved = features.copy()
    order = box_order(moved, 16)
    np.testing.assert_array_equal(np.sort(order), np.arange(n_rows))
    np.testing.assert_array_equal(moved, features[order])
