"""Each star's likelihood, summed over the models of each class.

A model is left out only if it lies beyond a fixed χ². That does not depend on the models' weights, so the sums serve
whatever weights a population fit later gives to the classes.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtri

from catalogdb.fitter.jit import inline, kernel, step
from catalogdb.fitter.lane_math import exp
from catalogdb.fitter.lanes import WIDTH, Lanes, first_lane, lane_bits, load, splat, store
from catalogdb.fitter.resolved.fit import Photometry
from catalogdb.fitter.resolved.likelihood import Star, bound_boxes, score_models
from catalogdb.fitter.resolved.tree import BLOCKS_PER_LEAF, Tree, Weights

LOST_SHARE = 1e-4  # of any model's measurements, that lie beyond the limit
_MOST_WAITING = 16 * WIDTH
_STARS_AT_ONCE = 16  # that go down the tree together, so that a leaf is fetched once for all of them


class _Job(NamedTuple):
    stars: Photometry
    log_scale: np.ndarray  # (star,)
    limit: np.ndarray  # (star,) of χ²
    bands: tuple  # its length is part of its type, so the loops over bands unroll
    work: np.ndarray
    sums: np.ndarray


@inline
def _star(stars: Photometry, i: int) -> Star:
    return Star(stars.flux[i], stars.inverse_error[i], stars.bands[i], stars.n_observed[i])


@inline
def _chi2_in_every_band(job: _Job, i: int, models: np.ndarray) -> Lanes:
    """What `score_models` gives for a star that lacks no band, several times faster."""
    n_bands, chi2 = len(job.bands), splat(0)
    for a in range(n_bands):
        whitened = splat(0)
        for b in range(a + 1):
            residual = (job.stars.flux[i, b] - load(models, b * WIDTH)) * load(models, (n_bands + b) * WIDTH)
            whitened += residual if a == b else residual * load(models, (2 * n_bands + a * (a - 1) // 2 + b) * WIDTH)
        chi2 += whitened * whitened
    return chi2


@inline
def _add_leaf(job: _Job, i: int, tree: Tree, weights: Weights, leaf: int) -> None:
    sums = job.sums[i]
    for block in range(leaf * BLOCKS_PER_LEAF, (leaf + 1) * BLOCKS_PER_LEAF):
        if job.stars.n_observed[i] == len(job.bands):
            chi2 = _chi2_in_every_band(job, i, tree.models[block])
            log_likelihood = -0.5 * chi2
        else:
            chi2, log_likelihood = score_models(_star(job.stars, i), tree.models[block], job.work)
        near, classes = lane_bits(chi2 < job.limit[i]), tree.places[block * WIDTH :]
        store(job.work, 0, exp(load(weights.models, block * WIDTH) + log_likelihood + job.log_scale[i]))
        while near:
            lane = np.uint64(first_lane(near))
            near &= near - 1
            sums[classes[lane]] += job.work[lane]


@step
def _near_boxes(job: _Job, i: int, tree: Tree, weights: Weights, node: int) -> int:
    chi2, _ = bound_boxes(_star(job.stars, i), tree.boxes[node], job.work)
    return lane_bits((chi2 < job.limit[i]) & (load(weights.boxes[node], 0) > -np.inf))


@kernel
def _add(job: _Job, tree: Tree, weights: Weights) -> None:
    waiting, wanted = np.empty((_MOST_WAITING, 2), np.int64), np.empty(_STARS_AT_ONCE, np.int64)
    for first in range(0, len(job.sums), _STARS_AT_ONCE):
        n_stars, n_waiting = min(_STARS_AT_ONCE, len(job.sums) - first), 1
        waiting[0] = len(tree.boxes) - 1, (1 << n_stars) - 1  # a node, and a bit for each star that reaches it
        while n_waiting:
            n_waiting -= 1
            node, reaching = waiting[n_waiting, 0], waiting[n_waiting, 1]
            for k in range(n_stars):
                wanted[k] = _near_boxes(job, first + k, tree, weights, node) if reaching >> k & 1 else 0
            for lane in range(WIDTH):
                reaching = 0
                for k in range(n_stars):
                    reaching |= (wanted[k] >> lane & 1) << k
                if tree.first_child[node] < 0:
                    while reaching:
                        _add_leaf(job, first + first_lane(reaching), tree, weights, node * WIDTH + lane)
                        reaching &= reaching - 1
                elif reaching:
                    waiting[n_waiting] = tree.first_child[node] + lane, reaching
                    n_waiting += 1


def class_sums(tree: Tree, weights: Weights, stars: Photometry, log_scale: np.ndarray, n_classes: int) -> np.ndarray:
    """(star, class), each star's times its own scale. It is fastest if neighbouring stars are alike.

    The tree's `places` are the models' classes. Its Gaussians are correlated, and the stars bring no errors.
    """
    sums, work = np.zeros((len(log_scale), n_classes), np.float32), np.empty(2 * tree.models.shape[1], np.float32)
    limit = chdtri(np.arange(stars.flux.shape[1] + 1), LOST_SHARE).astype(np.float32)[stars.n_observed]
    _add(_Job(stars, log_scale.astype(np.float32), limit, tuple(range(stars.flux.shape[1])), work, sums), tree, weights)
    return sums
