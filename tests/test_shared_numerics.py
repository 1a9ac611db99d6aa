import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_ndtr

from catalogdb.fitter import lane_math
from catalogdb.fitter.constants import LEVELS
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.fitter.lanes import WIDTH, gather, greatest, lane_bits, load, store, total
from catalogdb.fitter.resampling import resample
from catalogdb.fitter.summaries import Histograms, summarize, weigh
from catalogdb.fitter.tree import build_tree

seeds = st.integers(0, 2**32)


@pytest.mark.parametrize(
    ("fast", "plain", "x", "tolerance"),
    [
        (lane_math.exp, np.exp, np.linspace(-59, 59, 4096), {"rtol": 1e-5}),
        (lane_math.log, np.log, np.geomspace(1e-36, 1e36, 4096), {"atol": 2e-5}),
        (lane_math.log_normal_cdf, log_ndtr, np.linspace(-30, 30, 4096), {"atol": 0.003}),
    ],
)
def test_lane_functions_match_the_library(fast, plain, x, tolerance):
    @numba.njit
    def apply(values):
        for start in range(0, len(values), WIDTH):
            store(values, start, fast(load(values, start)))
        return values

    x = x.astype(np.float32)
    np.testing.assert_allclose(apply(x.copy()), plain(x.astype(float)), **tolerance)


def test_gather_and_reductions():
    @numba.njit
    def pick(table, rows, out):
        columns = gather(table, load(rows, 0), 3)
        for column in range(4):
            store(out[column], 0, columns[column])
        return total(columns[0]), greatest(columns[1]), lane_bits(columns[2] > 0.5)

    rng = np.random.default_rng(0)
    table, rows, out = rng.random((50, 9), np.float32), rng.integers(50, size=WIDTH), np.zeros((4, WIDTH), np.float32)
    summed, largest, bits = pick(table, rows.astype(np.float32), out)
    np.testing.assert_array_equal(out, table[rows, 3:7].T)
    assert (summed, largest) == pytest.approx((out[0].sum(), out[1].max()))
    assert bits == sum(1 << lane for lane in np.flatnonzero(out[2] > 0.5))


@numba.njit
def summarize_from_python(values, weights, space, statistics):
    weigh(weights, space)
    summarize(values, weights, space, statistics)
    return statistics


@numba.njit
def resample_from_python(weights, seed, chosen):
    resample(weights, seed, np.zeros(len(weights) + 1), chosen)
    return chosen


SHAPES = {
    "normal": lambda rng, count: rng.normal(3, 1, count),
    "skewed": lambda rng, count: rng.lognormal(0, 3, count),
    "a narrow peak with far outliers": lambda rng, count: rng.normal(3, np.where(rng.random(count) < 0.9, 1e-4, 10)),
    "two narrow peaks": lambda rng, count: rng.normal(rng.choice([0, 8], count), 0.001),
}


@pytest.mark.parametrize("shape", SHAPES)
@given(seed=seeds, blocks=st.integers(1, 120))
def test_percentiles_are_those_of_a_sort_to_within_a_bin(shape, seed, blocks):
    rng, count = np.random.default_rng(seed), blocks * WIDTH
    values, weights = np.float32([SHAPES[shape](rng, count), rng.random(count) ** 2])
    found = summarize_from_python(values, weights, Histograms.for_points(count), np.zeros(6, np.float32))
    assert found[0] == pytest.approx(np.average(values, weights=weights), rel=1e-4, abs=1e-5)
    levels, slack = np.array(LEVELS), np.array([0.013, 0.03, 0.04, 0.03, 0.013])
    low, high = np.quantile(values, [levels - slack, levels + slack], weights=weights, method="inverted_cdf")
    bin_width = np.ptp(values) / 250
    assert (np.diff(found[1:]) >= 0).all() and values.min() <= found[1] and found[-1] <= values.max()
    assert ((low - bin_width <= found[1:]) & (found[1:] <= high + bin_width)).all()
    if count > 500:  # where no value has a bin to itself
        assert np.abs((values < found[1:, None]) @ weights / weights.sum() - levels).max() < 0.025


@given(seeds, st.integers(20, 120))
def test_percentiles_of_a_coarse_label_are_exact(seed, blocks):
    rng, count = np.random.default_rng(seed), blocks * WIDTH
    values, weights = np.float32([rng.choice([-1.3, -0.3, 0.1, 0.2], count), rng.random(count)])
    found = summarize_from_python(values, weights, Histograms.for_points(count), np.zeros(6, np.float32))
    np.testing.assert_array_equal(found[1:], np.quantile(values, LEVELS, weights=weights, method="inverted_cdf"))


@given(seeds, st.integers(1, 300))
def test_resampling_gives_each_point_its_share(seed, count):
    weights = np.random.default_rng(seed).random(count) ** 4
    chosen = resample_from_python(weights, np.uint64(seed), np.zeros(250, np.int64))
    assert np.abs(np.bincount(chosen, minlength=count) - 250 * weights / weights.sum()).max() < 1


@given(seeds, st.integers(1, 3000), st.integers(2, 16), st.integers(1, 20))
def test_tree_nodes_hold_exactly_their_points(seed, count, fanout, leaf_size):
    features = np.random.default_rng(seed).normal(size=(count, 3)).round(seed % 3)  # rounding makes duplicates
    tree = build_tree(features, fanout, leaf_size)
    assert sorted(tree.order) == list(range(count))
    assert (tree.stop - tree.start)[tree.n_children == 0].max() <= leaf_size
    ordered = features[tree.order]
    expected = [ordered[start:stop].sum(axis=0) for start, stop in zip(tree.start, tree.stop, strict=True)]
    np.testing.assert_allclose(tree.reduce(np.add, ordered), expected, atol=1e-9)


def test_kroupa_slopes():
    density = InitialMassFunction().density(np.array([0.1, 0.5, 2.0]))
    assert density == pytest.approx([0.2**-1.3, 1, 4**-2.3])
