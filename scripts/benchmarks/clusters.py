"""Fits the real open clusters with one command, and holds the results against the published ones.

    python -m scripts.benchmarks.clusters ../shared/data/truth/clusters.parquet [--database FOLDER]

A scatter is 1.4826 times the median absolute deviation; the standard deviation follows it. A published age is covered
if it lies in the 68% interval, once that is widened by the published age's own error.
"""

import argparse
import os
import tempfile
from pathlib import Path

import numpy as np

import catalogdb
from catalogdb.database import Database
from catalogdb.sql import literal
from scripts.benchmarks.harness import Cost, time_command
from scripts.calibration.sample import is_set_aside
from scripts.calibration.stars import ONE_IN

MISSES = """
    SELECT label, loga_p50 - true_loga AS loga, av_p50 - true_av AS av, distance_p50 / true_distance - 1 AS distance,
        abs(loga_p50 - true_loga) <= sqrt(
            (if(loga_p50 > true_loga, loga_p16, loga_p84) - loga_p50) ^ 2 + true_loga_error ^ 2
        ) AS is_covered
    FROM clusters JOIN (SELECT DISTINCT cluster AS label, COLUMNS('^true_') FROM stars) USING (label)
    WHERE name = $name AND status = 'ok'
"""


def misses(db: Database, name: str) -> dict[str, np.ndarray]:
    table = db.sql(MISSES, {"name": name})
    return {column: table[column].to_numpy() for column in table.column_names}


def scatter(values: np.ndarray) -> float:
    return 1.4826 * float(np.median(np.abs(values - np.median(values))))


def report(found: dict[str, np.ndarray]) -> None:
    aside = is_set_aside(found["label"], ONE_IN)
    print("| Clusters | log age | A_V | Distance | Ages covered |")
    for kind, chosen in {"set aside": aside, "others": ~aside, "in all": aside | ~aside}.items():
        cells = [
            f"{np.median(values):+{form}} ± {scatter(values):{form}} ({values.std():{form}})".replace("-", "−")
            for name, form in (("loga", ".2f"), ("av", ".3f"), ("distance", ".1%"))
            for values in [found[name][chosen]]
        ]
        print(f"| {chosen.sum()} {kind} |", " | ".join(cells), f"| {found['is_covered'][chosen].mean():.0%} |")


def time_catalog(db: Database, catalog: Path, one_in: int = 1) -> tuple[int, Cost, float]:
    """Store the fit "all". It gives the number of clusters, the command's cost, and its CPU seconds."""
    db.ingest(catalog, "catalog")
    labels = db.sql("SELECT DISTINCT cluster FROM stars ORDER BY 1")[0].to_pylist()[::one_in]
    db.clusters.fit(name="warm_up", where=f"cluster = {literal(labels[0])}")  # builds the grid and compiles the kernels
    options = ("--name", "all", "--group-by", "cluster", "--where", f"cluster IN ({', '.join(map(literal, labels))})")
    before, cost, after = os.times(), time_command("cluster", "fit", db.store.root, *options), os.times()
    return (
        len(labels),
        cost,
        after.children_user + after.children_system - before.children_user - before.children_system,
    )


def main(catalog: Path, folder: Path) -> None:
    db = catalogdb.init(folder)
    count, cost, cpu_seconds = time_catalog(db, catalog)
    print(f"{count} clusters: {cost.seconds / count:.2f} s each, and {cpu_seconds / count:.2f} s of CPU time.")
    report(misses(db, "all"))


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("catalog", type=Path)
    parser.add_argument("--database", type=Path, help="Keep the database in this folder.")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        main(arguments.catalog, arguments.database or Path(scratch) / "db")
