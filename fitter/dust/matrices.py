"""Small matrices in single precision. BLAS would start threads of its own, and its last digits vary with them."""

import math

import numpy as np

from catalogdb.fitter.jit import inline, kernel
from catalogdb.fitter.lanes import WIDTH, load, splat, store


def single(values: np.ndarray) -> np.ndarray:
    return np.ascontiguousarray(values, np.float32)


@kernel
def product(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """left @ right, whose rows and columns must number multiples of 4 and of WIDTH."""
    result = np.empty((len(left), right.shape[1]), np.float32)
    for row in range(0, len(left), 4):
        for first in range(0, right.shape[1], WIDTH):
            a, b, c, d = splat(0), splat(0), splat(0), splat(0)
            for inner in range(len(right)):
                values = load(right[inner], first)
                a, b = a + left[row, inner] * values, b + left[row + 1, inner] * values
                c, d = c + left[row + 2, inner] * values, d + left[row + 3, inner] * values
            store(result[row], first, a)
            store(result[row + 1], first, b)
            store(result[row + 2], first, c)
            store(result[row + 3], first, d)
    return result


@inline
def add_multiple(target: np.ndarray, factor: float, source: np.ndarray, start: int, stop: int) -> None:
    """Over the whole lanes that hold [start, stop)."""
    for first in range(start - start % WIDTH, stop, WIDTH):
        store(target, first, load(target, first) + factor * load(source, first))


@kernel
def whitener(covariance: np.ndarray) -> np.ndarray:
    """The inverse W of the Cholesky factor, so that WᵀW is the inverse of the covariance."""
    size = len(covariance)
    upper, result = covariance.copy(), np.zeros((size, size), np.float32)
    for row in range(size):
        result[row, row] = 1
        for earlier in range(row):
            factor = -upper[earlier, row]
            add_multiple(upper[row], factor, upper[earlier], row, size)
            add_multiple(result[row], factor, result[earlier], 0, earlier + 1)
        scale = np.float32(1 / math.sqrt(upper[row, row]))
        for column in range(size):
            upper[row, column] *= scale
            result[row, column] *= scale
    return result


@inline
def dot(first: np.ndarray, second: np.ndarray) -> float:
    result = 0.0
    for index in range(len(first)):
        result += first[index] * second[index]
    return result
