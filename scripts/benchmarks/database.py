"""The database without the kernels: start-up, the pending query, cones, diffs, and the cost of storing results.

As a script, it fits a large catalog for real: `python -m scripts.benchmarks.database 10000000`. That takes 35 GB of the
temporary folder, and is not part of the usual run.
"""

import argparse
import json
import sys
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import duckdb

import catalogdb
from catalogdb import sql
from catalogdb.database import Database
from catalogdb.storage.releases import open_release
from scripts.benchmarks.__main__ import row
from scripts.benchmarks.harness import Cost, Size, Timing, time_call, time_command, time_process
from scripts.benchmarks.large_fits import repeat_results, write_repeats

BANDS = ["PS_g", "PS_r", "PS_i", "PS_z", "PS_y", "2MASS_J", "2MASS_H", "2MASS_Ks"]
RECIPE = f"bands = {BANDS}\nmini = [0.8, 0.9, 1.0, 1.1]\nfeh = [-0.5, 0.0]\nsmf = [0.0]\neep = [202, 454]\n"
# With three bands left, no star is fitted, yet each is selected, dealt out, written and committed.
NO_KERNELS = {"grid": "tiny", "ignore_bands": BANDS[3:], "summaries_only": True}
N_SIMULATED = 1000
N_SMALL_FILES = 2000


def prepare_survey(scratch: Path, n_stars: int, keep_seed: bool = False) -> tuple[Database, Path]:
    """A database that holds only the grid "tiny", and a catalog of distinct stars all over the sky."""
    db, catalog = catalogdb.init(scratch / f"survey_{n_stars}"), scratch / f"survey_{n_stars}.parquet"
    (scratch / "tiny.toml").write_text(RECIPE)
    db.grids.build(scratch / "tiny.toml", "tiny")
    db.simulate("seed", N_SIMULATED, {"grid": "tiny"}, clouds=[(0.3, 0.5)])
    write_repeats(db, "seed", n_stars, catalog)
    if not keep_seed:
        db.drop("release", "seed")
    return db, catalog


def run(scratch: Path, size: Size) -> Iterator[Timing]:
    for n_stars in (1_000_000, 10_000_000) if size == "large" else (20_000,):
        db, catalog = prepare_survey(scratch, n_stars)
        time_command("ingest", db.store.root, catalog, "--release", "survey")
        yield from _pending(db, n_stars)
        yield from _cones(db, n_stars)
    yield from _start_up(db)
    yield from _one_star(db)
    yield from _comparisons(scratch, 1_000_000 if size == "large" else 20_000)


def fit_for_real(scratch: Path, n_stars: int) -> Iterator[Timing]:
    """At default settings. A tenth of the stars comes first, to show whether memory grows with their number."""
    db = catalogdb.init(scratch / "db")
    db.simulate("seed", 20 * N_SIMULATED, clouds=[(0.3, 0.5)])
    db.fit(where="source_id = 0")  # compiles, and builds the tree
    for count in (n_stars // 10, n_stars):
        write_repeats(db, "seed", count, scratch / "catalog.parquet")
        time_command("ingest", db.store.root, scratch / "catalog.parquet", "--release", "survey")
        yield Timing("fit", "command", count, time_command("fit", db.store.root))
        yield Timing("status", "command", count, time_command("status", db.store.root))
        yield Timing("report", "command", count, time_command("report", db.store.root, scratch / f"{count}.html"))
        db.drop("release", "survey")


def _comparisons(scratch: Path, n_stars: int) -> Iterator[Timing]:
    """Two configs, of which one is in many small files; and a second release in which a star in a hundred has moved."""
    db, catalog = prepare_survey(scratch / "comparisons", n_stars, keep_seed=True)
    root = db.store.root
    db.ingest(catalog, "survey")
    for name, min_ess, n_files in (("few", 100, 10), ("many", 200, min(N_SMALL_FILES, n_stars // 100))):
        db.fit("seed", {"grid": "tiny", "summaries_only": True, "min_ess": min_ess}, name=name)
        repeat_results(db, "seed", "survey", name, n_stars // n_files)
        yield Timing(f"status, with {n_files} more result files", "command", n_stars, time_command("status", root))
    yield Timing("diff of configs", "command", n_stars, time_command("diff", root, "--config=few", "--config=many"))
    moved = "SELECT source_id, ra, -dec AS dec, COLUMNS('parallax|_flux') FROM stars WHERE release = 'survey'"
    db.ingest(db.sql(f"{moved} AND source_id % 100 = 0"), "delta", parent="survey")
    db.fit("delta", "few")
    cost = time_command("diff", root, "--release=survey", "--release=delta", "--config=few")
    yield Timing("diff of releases", "command", n_stars, cost)


def _best(measure: Callable[[], Cost], repeats: int = 3) -> Cost:
    return min((measure() for _ in range(repeats)), key=lambda cost: cost.seconds)


def _pending(db: Database, n_stars: int) -> Iterator[Timing]:
    fit = ("fit", db.store.root, *(f"--set={name}={json.dumps(value)}" for name, value in NO_KERNELS.items()))
    time_command(*fit, "--where", "source_id = 0")  # compiles, and builds the tree
    yield Timing("fit without kernels", "command", n_stars, time_command(*fit))

    results = sql.path_literal(db.store.paths.fits, "*/*.parquet")
    anti_join = (
        f"SELECT count(*) FROM {open_release(db.store).scan} ANTI JOIN read_parquet({results}) USING (_star_key)"
    )
    baseline = ("DuckDB's anti-join", _best(lambda: time_call(lambda: duckdb.sql(anti_join).fetchall())).seconds)
    yield Timing("fit with nothing pending", "command", n_stars, time_command(*fit), *baseline)
    cost = _best(lambda: time_call(lambda: db.fit(config=NO_KERNELS)))
    yield Timing("fit with nothing pending", "python", n_stars, cost, *baseline)
    cost = time_command("sql", db.store.root, "SELECT count(*) FROM pending")
    yield Timing("the view pending", "command", n_stars, cost, *baseline)
    yield Timing("status", "command", n_stars, time_command("status", db.store.root), *baseline)


def _cones(db: Database, n_stars: int) -> Iterator[Timing]:
    """The baseline finds the same rows by testing every star."""
    for view in ("stars", "fits"):
        cone, scan = (
            f"FROM {view} WHERE {test}"
            for test in ("in_cone(ra, dec, 83, -5, 1)", "separation_deg(ra, dec, 83, -5) <= 1")
        )
        assert len(db.sql(cone)) == len(db.sql(scan))
        costs = [_best(lambda query=query: time_call(lambda: db.sql(query))) for query in (cone, scan)]
        yield Timing(f"1° cone on {view}", "python", n_stars, costs[0], "a full scan", costs[1].seconds)
        with db.connect() as connection:
            costs = [_best(partial(time_call, partial(_fetch, connection, query))) for query in (cone, scan)]
        yield Timing(f"1° cone on {view}, connected", "python", n_stars, costs[0], "a full scan", costs[1].seconds)
        costs = [_best(lambda query=query: time_command("sql", db.store.root, query)) for query in (cone, scan)]
        yield Timing(f"1° cone on {view}", "command", n_stars, costs[0], "a full scan", costs[1].seconds)


def _fetch(connection: duckdb.DuckDBPyConnection, query: str) -> None:
    connection.sql(query).to_arrow_table()


def _start_up(db: Database) -> Iterator[Timing]:
    cases = {"import typer, rich": ("--help",), "import duckdb, pyarrow, typer": ("sql", db.store.root, "SELECT 1")}
    for imports, arguments in cases.items():
        baseline = _best(lambda imports=imports: time_process(sys.executable, "-c", imports), 7)
        cost = _best(lambda arguments=arguments: time_command(*arguments), 7)
        yield Timing(f"start-up of {arguments[0]}", "command", 1, cost, imports, baseline.seconds)


def _one_star(db: Database) -> Iterator[Timing]:
    star = db.sql("SELECT source_id, ra, dec, parallax, parallax_error, COLUMNS('_flux') FROM stars LIMIT 1")
    yield Timing("fit_table, warm", "python", 1, _best(lambda: time_call(lambda: db.fit_table(star, {"grid": "tiny"}))))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Fit a large simulated catalog for real.")
    parser.add_argument("n_stars", type=int)
    with tempfile.TemporaryDirectory() as folder:
        for timing in fit_for_real(Path(folder), parser.parse_args().n_stars):
            print(" | ".join(filter(None, row(timing))), flush=True)
