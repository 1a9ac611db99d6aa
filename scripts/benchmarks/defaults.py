"""What a user gets with no settings, beside version 0.1.0 if $OLD_PYTHON has that. The two take turns."""

import os
import shutil
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

import pyarrow.parquet as pq

import catalogdb
from scripts.benchmarks.field import REAL_FIELDS, many_like
from scripts.benchmarks.harness import ROOT, SHARED, Cost, Size, Timing, median_cost, time_process

PYTHONS = [Path(python) for python in (sys.executable, os.environ.get("OLD_PYTHON")) if python]

Trial = Callable[[Path, Path], Cost]  # from the command `catalogdb` and an empty folder


def run(scratch: Path, size: Size) -> Iterator[Timing]:
    n_stars, n_runs = (100_000, 3) if size == "large" else (1000, 1)
    db = catalogdb.init(scratch / "db")
    db.ingest(SHARED / "data" / REAL_FIELDS["orion"], "orion", columns=ROOT / "examples/orion_columns.toml")

    def last_of(count: int, *steps: tuple[object, ...]) -> Trial:
        """The cost of the last step, in a new database of so many of Orion's stars."""
        pq.write_table(many_like(db, "orion", count), catalog := scratch / f"{count}.parquet")

        def trial(command: Path, folder: Path) -> Cost:
            every_step = [("init",), ("ingest", catalog, "--release", "orion"), *steps]
            return [time_process(command, verb, folder / "db", *rest) for verb, *rest in every_step][-1]

        return trial

    def compare(case: str, count: int, trial: Trial, n_runs: int = n_runs) -> Timing:
        rounds = [[_in_new_folder(trial, python, scratch) for python in PYTHONS] for _ in range(n_runs)]
        ours, *old = map(median_cost, zip(*rounds, strict=True))
        return Timing(case, "command", count, ours, *(("0.1.0", old[0].seconds) if old else ()))

    yield compare("the first demo on a machine", 1, _first_demo)
    compare("warming the caches", 1, first_fit := last_of(200, ("fit",)), 1)
    yield compare("a second database's first fit", 200, first_fit)
    yield compare("Orion", n_stars, last_of(n_stars, ("fit", "--where", "source_id < 10"), ("fit",)))
    report = ("report", scratch / "trial/report.html")
    yield compare("report", 10 * n_stars, last_of(10 * n_stars, ("fit",), report), 1)


def _first_demo(command: Path, folder: Path) -> Cost:
    caches = (f"{variable}={folder / variable}" for variable in ("NUMBA_CACHE_DIR", "CATALOGDB_CACHE_DIR"))
    return time_process("env", *caches, command, "demo", folder / "demo")


def _in_new_folder(trial: Trial, python: Path, scratch: Path) -> Cost:
    (folder := scratch / "trial").mkdir()
    cost = trial(python.with_name("catalogdb"), folder)
    shutil.rmtree(folder)
    return cost
