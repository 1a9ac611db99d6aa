"""Compares the sampled posteriors of faint resolved stars with their whole sums, under either covariance.

    python -m scripts.check_resolved_sampling [--grid 5M] [--stars 400] [--percentile-error 0.025]

The grids, noise models and depth are the benchmark's. A star's error is the largest gap, in probability, between one
of its percentiles and the whole sum, over all 14 quantities. The check fails if that is above `percentile_error` for
more than 5% of the stars. The whole sum passes over boxes that are provably negligible, so the first few stars are also
fitted with `exhaustive`, and the check fails if their best posterior or smallest χ² differs.
"""

import argparse
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

import catalogdb
from catalogdb.fitter.constants import LEVELS
from catalogdb.fitter.resolved.fit import Fits, Fitter, Photometry
from catalogdb.fitting.engines.resolved import ResolvedEngine
from catalogdb.models.resolved.calibration import HST_BANDS
from catalogdb.settings.resolved import ResolvedSettings
from scripts.benchmarks.resolved import FAINT, RECIPES, build_grid, build_noise_models
from tests.plain_resolved import percentile_error

N_SCANNED = 40
SEED = 1  # the sampler's constants were chosen on the stars of the default seed


def worst_percentile(fitter: Fitter, photometry: Photometry, fits: Fits, row: int) -> float:
    slots, probability, _ = fitter.posterior(photometry, row)
    errors = []
    for axis, rows, summaries in zip(
        (fitter.stars, fitter.dust),
        fitter.tree.places.take(slots, axis=0).T,
        (fits.star_summary[row], fits.dust_summary[row]),
        strict=True,
    ):
        marginal = np.bincount(rows, probability, len(axis.values))
        for values, n_cells, summary in zip(axis.values.T, axis.n_cells, summaries, strict=True):
            errors.append(percentile_error(summary[1:], np.array(LEVELS), values, marginal, in_cells=n_cells > 0))
    return max(errors)


def timed_fits(fitter: Fitter, photometry: Photometry) -> tuple[Fits, float]:
    """And the processor's microseconds for each star."""
    seeds = np.arange(len(photometry.flux))
    fitter.fit(photometry.take(seeds[:1]), seeds[:1], 250)
    start = time.thread_time()
    return fitter.fit(photometry, seeds, 250), 1e6 * (time.thread_time() - start) / len(seeds)


def passes(title: str, fitter: Fitter, photometry: Photometry) -> bool:
    fits, cost = timed_fits(fitter, photometry)
    whole, whole_cost = timed_fits(replace(fitter, percentile_error=0.0), photometry)
    errors = [worst_percentile(fitter, photometry, fits, row) for row in range(len(fits.ess))]
    scanned, _ = timed_fits(replace(fitter, tolerance=0.0), photometry.take(np.arange(len(errors))[:N_SCANNED]))
    n_records = sum(np.sum(fits.tally[name][:N_SCANNED] != scanned.tally[name]) for name in ("log_best", "chi2_min"))
    lost = np.max(1 - whole.tally["mass"][:N_SCANNED] / scanned.tally["mass"])
    print(f"{title}: {cost:,.0f} µs a star, or {whole_cost:,.0f} for whole sums")
    print(f"  Against `exhaustive`: {n_records} records differ, and a whole sum lacks at most {lost:.0e}")
    for name, values in {
        "percentiles": errors,
        "ln evidence": np.log(fits.tally["mass"] / whole.tally["mass"]),
        "ln ess": np.log(fits.ess / whole.ess),
    }.items():
        median, most, worst = np.quantile(np.abs(values), [0.5, 0.95, 1])
        print(f"  Error of {name}: median {median:.4f}, 95th centile {most:.4f}, largest {worst:.4f}", flush=True)
    return bool(np.quantile(errors, 0.95) <= max(fitter.percentile_error, 1e-6)) and not n_records


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--grid", choices=RECIPES, default="5M")
    parser.add_argument("--stars", type=int, default=400)
    parser.add_argument("--percentile-error", type=float, default=ResolvedSettings().percentile_error)
    options, passed = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        db = catalogdb.init(Path(folder) / "db")
        build_grid(db, options.grid, Path(folder))
        settings = build_noise_models(db, options.grid, Path(folder))
        db.simulate("faint", options.stars, settings, brighter_than=FAINT, noise="gaussian", seed=SEED)
        for noise in ("diagonal", "full"):
            own = settings | {"noise_model": noise, "percentile_error": options.percentile_error}
            engine = ResolvedEngine(db.store, ResolvedSettings(**own), HST_BANDS)
            photometry = engine.photometry(db.sql("FROM stars ORDER BY source_id"))
            passed.append(passes(f"{options.grid} grid, {noise}", engine.population.searchable(0).fitter, photometry))
    sys.exit(not all(passed))


if __name__ == "__main__":
    main()
