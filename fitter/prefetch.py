"""Asking for memory before it is needed. A star's models are scattered over far more than the cache holds."""

import numpy as np

from catalogdb.fitter.jit import inline
from catalogdb.fitter.lanes import Lanes, touch, touch_byte

_LINE_BYTES = 64


@inline
def prefetch(array: np.ndarray) -> None:
    """Start to bring a contiguous array into the cache."""
    for offset in range(0, array.size * array.itemsize, _LINE_BYTES):
        touch_byte(array, offset)


@inline
def prefetch_rows(table: np.ndarray, rows: Lanes) -> None:
    for column in range(0, table.shape[1], _LINE_BYTES // table.itemsize):
        touch(table, rows, column)
