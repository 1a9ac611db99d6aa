"""Detections as a catalog counts them. A noise model's scatter holds the crowding too, and would find fewer."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from catalogdb.base.arrow import float_columns
from catalogdb.fitter.field.problem import DETECTION_SIGMA
from catalogdb.fitting.engines.base import Posteriors


def with_catalogs_detections(posteriors: Posteriors, stars: pa.Table, bands: Sequence[str]) -> Posteriors:
    """Count them again for each star that has an error of its own in every band that was fitted."""
    flux, error = (float_columns(stars, [f"{band}_{suffix}" for band in bands]) for suffix in ("flux", "flux_err"))
    has_error = np.isfinite(flux) & (error > 0)
    own = np.sum(has_error & (flux >= DETECTION_SIGMA * error), axis=1, dtype=np.int16)
    n_detected = np.where(has_error.sum(axis=1) == posteriors.n_bands, own, posteriors.extras["n_detected"])
    return replace(posteriors, is_detected=n_detected > 0, extras={**posteriors.extras, "n_detected": n_detected})
