"""How a continuous parameter, or a distribution, is shared among the nodes of an axis.

Every function takes parameters of any shape, and adds the nodes as a last axis whose shares sum to 1.
"""

import numpy as np
from scipy.special import ndtr


def point_shares(nodes: np.ndarray, value: np.ndarray) -> np.ndarray:
    """A quadratic B-spline over the three nearest nodes.

    Its mean is the value, and its variance is a quarter of a squared step wherever the value lies. Linear shares would
    be sharpest at the nodes, and so would draw a fit to them.
    """
    place = np.interp(value, nodes, np.arange(len(nodes)))[..., None]
    gap = np.abs(place - np.arange(-1, len(nodes) + 1))
    shares = np.where(gap < 0.5, 0.75 - gap**2, np.maximum(1.5 - gap, 0) ** 2 / 2)
    shares[..., 1] += shares[..., 0]
    shares[..., -2] += shares[..., -1]
    return shares[..., 1:-1]


def _linear_shares(nodes: np.ndarray, mean_excess: np.ndarray) -> np.ndarray:
    """Split each value between the nodes on either side, which keeps the mean. `mean_excess` is E max(x - node, 0)."""
    beyond = -np.diff(mean_excess) / np.diff(nodes)
    return np.maximum(-np.diff(beyond, prepend=1, append=0), 0)


def exact_shares(nodes: np.ndarray, value: np.ndarray) -> np.ndarray:
    return _linear_shares(nodes, np.maximum(value[..., None] - nodes, 0))


def normal_shares(nodes: np.ndarray, mean: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    z = (mean[..., None] - nodes) / sigma[..., None]
    return _linear_shares(nodes, sigma[..., None] * (z * ndtr(z) + np.exp(-z * z / 2) / np.sqrt(2 * np.pi)))


def log_normal_shares(nodes: np.ndarray, offset: np.ndarray, median: np.ndarray, sigma: np.ndarray) -> np.ndarray:
    """Of an offset plus a log-normal, whose `sigma` is in the natural logarithm."""
    above, median, sigma = nodes - offset[..., None], median[..., None], sigma[..., None]
    z = np.log(median / np.maximum(above, 1e-30)) / sigma
    return _linear_shares(nodes, median * np.exp(sigma**2 / 2) * ndtr(z + sigma) - above * ndtr(z))
