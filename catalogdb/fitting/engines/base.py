"""What an engine is, and how its arrays become a table of results."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np
import pyarrow as pa

from catalogdb.base.arrow import nullable
from catalogdb.fitter.constants import STATISTICS
from catalogdb.fitting.engines.checks import Catalog
from catalogdb.settings.base import Settings
from catalogdb.storage.store import Store


class Engine(Protocol):
    ALGORITHM_VERSION: ClassVar[int]  # part of the config key: raise it when results change

    def __init__(self, store: Store, settings: Any, bands: Sequence[str]) -> None:
        """Load what the fit needs, refusing settings and bands that cannot work. `settings.grid` is never None."""

    @staticmethod
    def check(catalog: Catalog, settings: Any) -> None:
        """Refuse stars that these settings cannot fit."""

    def fit(self, stars: pa.Table, seeds: np.ndarray) -> pa.Table:
        """One row of results for each star, in order. Thread-safe. No stars give no rows, with the same columns."""


@dataclass(frozen=True)
class Posteriors:
    """An engine's arrays, star first. A star whose evidence or χ² is not finite has failed."""

    n_bands: np.ndarray
    is_constrained: np.ndarray  # by enough measurements to be fitted
    is_detected: np.ndarray
    chi2_min: np.ndarray
    degrees_of_freedom: np.ndarray
    log_evidence: np.ndarray
    ess: np.ndarray
    summaries: Mapping[str, np.ndarray]  # quantity -> (star, STATISTICS)
    draws: Mapping[str, np.ndarray]  # "model_id", "distance", "av", "rv" and any DEPARTURES -> (star, draw)
    extras: Mapping[str, np.ndarray] = field(default_factory=dict)  # column -> (star,)
    texts: Mapping[str, np.ndarray] = field(default_factory=dict)  # the same, of strings


def result_table(posteriors: Posteriors, settings: Settings) -> pa.Table:
    """Give each star its status and p-value, and turn whatever is unknown into NULL."""
    fitted = posteriors.is_constrained & np.isfinite(posteriors.log_evidence) & np.isfinite(posteriors.chi2_min)
    p_value = chi2_survival(np.where(fitted, posteriors.chi2_min, 0), posteriors.degrees_of_freedom)
    faults = {
        "too_few_bands": ~posteriors.is_constrained,
        "failed": ~fitted,
        "poor_fit": p_value < settings.poor_fit_p_value,
        "undetected": ~posteriors.is_detected,
    }
    first_fault = np.argmax([*faults.values(), np.ones_like(fitted)], axis=0)
    status = pa.array([*faults, "ok"]).take(first_fault)
    numbers = {
        "chi2_min": posteriors.chi2_min,
        "p_value": p_value,
        "log_evidence": posteriors.log_evidence,
        "ess": posteriors.ess,
    }
    for quantity, summary in posteriors.summaries.items():
        numbers |= {f"{quantity}_{statistic}": summary[:, index] for index, statistic in enumerate(STATISTICS)}
    numbers |= posteriors.extras

    columns = {"status": status, "n_bands": pa.array(posteriors.n_bands.astype(np.int16))}
    columns |= {name: nullable(values, np.isfinite(values) & fitted) for name, values in numbers.items()}
    columns |= {name: pa.array(values, pa.string(), mask=~fitted) for name, values in posteriors.texts.items()}
    if not settings.summaries_only:
        columns |= {f"draw_{name}": _lists(draws, fitted) for name, draws in posteriors.draws.items()}
    return pa.table(columns)


def chi2_survival(chi2: np.ndarray, degrees_of_freedom: np.ndarray) -> np.ndarray:
    """P(χ² > chi2) for whole degrees of freedom, and NaN for none.

    Uses the recurrence Q(a + 1, x) = Q(a, x) + x^a e^-x / Γ(a + 1), upward from Q(0, x) = 0 or Q(1/2, x) = erfc √x.
    """
    x = np.maximum(chi2.astype(np.float64) / 2, 1e-300)
    odd = degrees_of_freedom % 2 == 1
    survival = np.where(odd, [math.erfc(root) for root in np.sqrt(x).tolist()], 0.0)
    order = np.where(odd, 0.5, 0.0)
    term = np.exp(order * np.log(x) - x) / np.where(odd, math.gamma(1.5), 1.0)
    for step in range(int(degrees_of_freedom.max(initial=0)) // 2):
        survival += np.where(step < degrees_of_freedom // 2, term, 0.0)
        term *= x / (order + step + 1)
    return np.where(degrees_of_freedom > 0, np.minimum(survival, 1.0), np.nan)


def _lists(draws: np.ndarray, fitted: np.ndarray) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(fitted) * draws.shape[1]]).astype(np.int32)
    values = (draws if fitted.all() else draws[fitted]).ravel()
    if values.dtype.kind in "iu":
        elements = pa.array(values.astype(np.int32, copy=False))
    else:
        values = values.astype(np.float32, copy=False)
        elements = nullable(values, np.isfinite(values))
    return pa.ListArray.from_arrays(pa.array(offsets), elements, mask=pa.array(~fitted))
