"""A kernel's private copy of a step may lack arguments, so no other code may be linked to it."""

import numba
import numpy as np

from catalogdb.fitter.jit import kernel
from catalogdb.fitter.summaries import Histograms, summarize, weigh


def test_a_step_serves_other_code_after_a_kernel_has_taken_it():
    def summarize_both(values, weights, space, statistics):
        weigh(weights, space)
        summarize(values, weights, space, statistics[0])
        summarize(weights, weights, space, statistics[1])
        return statistics

    values, weights = np.random.default_rng(0).random((2, 64), np.float32)
    found = [
        compiled(summarize_both)(values, weights, Histograms.for_points(64), np.zeros((2, 6), np.float32))
        for compiled in (kernel, numba.njit)
    ]
    np.testing.assert_allclose(*found, rtol=1e-5)
