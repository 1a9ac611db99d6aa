"""What XP spectra and white dwarfs cost, beside eight-band stars on the built-in grid. Seconds are processor time."""

import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pyarrow as pa

import catalogdb
from catalogdb.base.arrow import float_column, with_columns
from catalogdb.database import Database
from catalogdb.models.field.builtin import COMMON_BANDS
from scripts.benchmarks.field import N_SIMULATED, many_like
from scripts.benchmarks.harness import Cost, Size, Timing
from scripts.calibration.xp import library_table, xp_library

N_ROUNDS = 3
BUILT_IN, LIVING = {}, {"grid": "living"}


def run(scratch: Path, size: Size) -> Iterator[Timing]:
    n_stars = 20_000 if size == "large" else 5_000
    db = catalogdb.init(scratch / "db")
    (scratch / "living.toml").write_text(f"bands = {list(COMMON_BANDS)}\nwhite_dwarfs = false")
    db.grids.build(scratch / "living.toml", "living")
    db.simulate("simulated", N_SIMULATED, LIVING, seed=0)
    db.simulate("no_parallaxes", N_SIMULATED, LIVING, seed=0, parallaxes=False)
    ordinary = {"8 bands": "simulated", "8 bands, no parallax": "no_parallaxes"}
    for original in ordinary.values():
        db.ingest(many_like(db, original, n_stars), f"many_{original}")

    db.ingest(_stars_with_spectra(n_stars), "spectra")
    spectra, bands = _least_seconds(db, ("spectra", BUILT_IN), ("many_simulated", BUILT_IN))
    yield Timing("XP spectrum and 2MASS", "python", n_stars, Cost(spectra), "8 bands", bands)
    for name, original in ordinary.items():
        ours, without = _least_seconds(db, (f"many_{original}", BUILT_IN), (f"many_{original}", LIVING))
        yield Timing(name, "python", n_stars, Cost(ours), "no white dwarfs", without)


def _stars_with_spectra(n_stars: int) -> pa.Table:
    """Real stars of every kind, without parallaxes. Those that repeat are moved a little, so that each is fitted."""
    stars = library_table(np.random.default_rng(0).choice(xp_library(set_aside=True), n_stars))
    ids = np.arange(n_stars)
    return with_columns(stars, {"source_id": ids, "ra": (float_column(stars, "ra") + 1e-9 * ids) % 360})


def _least_seconds(db: Database, *jobs: tuple[str, dict]) -> np.ndarray:
    """Fit each release under its settings, in turns and afresh. Only the first round builds any tables."""
    seconds = np.empty((N_ROUNDS, len(jobs)))
    for turn, job in np.ndindex(seconds.shape):
        start = time.process_time()
        db.fit(*jobs[job], name="timed", threads=1)
        seconds[turn, job] = time.process_time() - start
        db.drop("config", "timed")
    return seconds.min(axis=0)
