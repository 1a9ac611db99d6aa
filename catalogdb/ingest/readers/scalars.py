"""A mapping of scalars, which is one star."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from catalogdb.base.xp import XP_COLUMNS
from catalogdb.errors import CatalogError


def as_columns(values: Mapping[str, Any]) -> Mapping[str, Any]:
    """Scalars become columns of one row, and astropy's quantities keep their units. Columns stay as they are.

    Beside scalars, a spectrum's samples are the one star's.
    """
    scalars = [name for name, value in values.items() if _is_scalar(value)]
    if not scalars:
        return values
    if columns := [name for name in values if name not in (*scalars, *XP_COLUMNS)]:
        raise CatalogError(
            f"{scalars[0]!r} is one value, but {columns[0]!r} is a column. "
            "Give one value for each name, which is one star, or a column for each."
        )
    return {name: _column(value) for name, value in values.items()}


def _is_scalar(value: Any) -> bool:
    return isinstance(value, str | bytes) or getattr(value, "ndim", None) == 0 or not hasattr(value, "__iter__")


def _column(value: Any) -> Any:
    if value is None or np.ma.is_masked(value):
        return np.ma.masked_all(1)
    return np.asanyarray(value)[None] if isinstance(value, np.ndarray | np.generic) else [value]
