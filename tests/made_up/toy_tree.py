"""A small tree for the resolved kernels, with what a plain sum over its models needs."""

import numpy as np
import pytest
from plain_resolved import is_percentile, log_posterior, mean_and_spread, normalize

from catalogdb.fitter.constants import LEVELS
from catalogdb.fitter.resolved.fit import Fitter, Photometry
from catalogdb.fitter.resolved.gaussians import Gaussians
from catalogdb.fitter.resolved.ordering import box_order
from catalogdb.fitter.resolved.quantities import Axis
from catalogdb.fitter.resolved.search import TOLERANCE
from catalogdb.fitter.resolved.tree import LEAF_SIZE, Tree, pack_leaves, pad, stack_boxes, sum_weights

N_STARS, N_SCREENS = 300, 20


class Toy:
    """Models on a curved sheet in flux, each with its own errors and correlations, in the order of their tree."""

    def __init__(self, n_models, n_bands, noise, seed=0, tolerance=TOLERANCE, independent=0.5):
        self.rng = rng = np.random.default_rng(seed)
        flux = 1e-10 * np.exp(rng.normal(size=(n_models, 3)) @ rng.normal(0.4, 0.4, (3, n_bands)))
        self.flux = flux = flux[box_order(np.log(flux).astype(np.float32), LEAF_SIZE)]
        sigma = np.hypot(2e-11, 0.05 * flux) * rng.uniform(0.8, 1.25, flux.shape)
        factor = (rng.normal(size=(n_bands, 2)) + 0.3 * rng.normal(size=(n_models, n_bands, 2))) * (noise == "full")
        matrices = factor @ factor.swapaxes(1, 2) + independent * np.eye(n_bands)
        scale = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
        matrices /= scale[:, :, None] * scale[:, None, :]
        self.error = np.full(n_bands, 3e-11) if noise == "catalog" else None
        self.covariance = matrices * sigma[:, :, None] * sigma[:, None, :]
        if noise == "catalog":
            self.covariance, sigma = np.tile(self.error**2, (n_models, 1)), np.ones_like(sigma)
        self.prior = np.exp(rng.normal(0, 2, n_models)) * (np.arange(n_models) % 7 != 3)
        self.places = rng.integers((N_STARS, N_SCREENS), size=(n_models, 2), dtype=np.uint32)
        self.labels = rng.normal(size=(N_STARS, 2)), rng.normal(size=(N_SCREENS, 1))

        lower = matrices[:, *np.tril_indices(n_bands * (noise == "full"), -1)]
        gaussians = Gaussians(*(pad(rows, LEAF_SIZE) for rows in (flux, sigma, lower)))
        blocks, boxes = pack_leaves(gaussians)
        tree = Tree(blocks, *stack_boxes(boxes), pad(self.places, LEAF_SIZE))
        with np.errstate(divide="ignore"):
            weights = sum_weights(np.log(pad(self.prior / self.prior.sum(), LEAF_SIZE, 0)) + gaussians.log_height())
        self.fitter = Fitter(tree, weights, *map(Axis.of, self.labels), tolerance)

    def observe(self, n_stars, missing=0.0, outlying=0.1):
        flux = self.flux[self.rng.integers(len(self.flux), size=n_stars)]
        flux = flux * (1 + outlying * self.rng.normal(size=flux.shape)) + 2e-11 * self.rng.normal(size=flux.shape)
        lost = self.rng.random(flux.shape) < missing
        lost[np.arange(n_stars), self.rng.integers(flux.shape[1], size=n_stars)] = False
        return np.where(lost, np.nan, flux)

    def photometry(self, observed):
        return Photometry.of(observed, None if self.error is None else np.broadcast_to(self.error, observed.shape))

    def check(self, observed, slack=1e-3):
        photometry = self.photometry(observed)
        fits = self.fitter.fit(photometry, np.arange(len(observed)), 10)
        for row, (tally, constant) in enumerate(zip(fits.tally, photometry.log_constant(), strict=True)):
            log_weight, chi2 = log_posterior(observed[row], self.flux, self.covariance, self.prior)
            probability, log_evidence = normalize(log_weight)
            rounding = slack + 1e-5 * chi2[log_weight.argmax()]
            assert tally["log_best"] + np.log(tally["mass"]) + constant == pytest.approx(log_evidence, abs=rounding)
            assert log_weight[tally["best_slot"]] == pytest.approx(log_weight.max(), abs=rounding)
            assert tally["chi2_min"] == pytest.approx(chi2[self.prior > 0].min(), rel=1e-4, abs=1e-4)
            assert fits.ess[row] == pytest.approx(1 / np.sum(probability**2), rel=5 * rounding)
            assert (probability[fits.draw_slots[row]] > 0).all()
            summaries = (*fits.star_summary[row], *fits.dust_summary[row])
            columns = (*self.labels[0][self.places[:, 0]].T, *self.labels[1][self.places[:, 1]].T)
            for summary, values in zip(summaries, columns, strict=True):
                assert summary[0] == pytest.approx(mean_and_spread(values, probability)[0], abs=3 * rounding)
                assert all(map(lambda p, q: is_percentile(p, q, values, probability, rounding), summary[1:], LEVELS))
