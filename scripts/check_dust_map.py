"""Measures `dust build` and its refit: python -m scripts.check_dust_map {simulated,killed,real} FOLDER [--stars N]

`simulated` puts stars behind turbulent dust, 10,000 to a square degree. `killed` then builds that map again, with a
kill and on Dask. `real` takes Orion, M67 and the Kepler giants from ../shared. The database stays in FOLDER, and a
second run goes on from what is there.
"""

import argparse
import resource
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pyarrow as pa
from scipy.spatial import KDTree

import catalogdb
from catalogdb.analysis.dust.build import LEAST_AV
from catalogdb.analysis.ensemble import Ensemble, draws_of, is_ok
from catalogdb.base.sky import modulus_of, unit_vectors
from catalogdb.database import Database
from catalogdb.fitter.dust.tile import MODULI
from catalogdb.models.dust.tiles import DustMap
from catalogdb.regions import Cone
from catalogdb.storage.assets import has_asset, open_asset
from catalogdb.storage.selection import Selection
from scripts.benchmarks.harness import ROOT, SHARED, time_command
from scripts.benchmarks.science import M67_MEMBERS
from scripts.turbulent_sky import KOLMOGOROV, TurbulentDust, radius_deg_of, simulate

FITS = "fits JOIN stars USING (release, source_id)"
PART_STARS = 10_000  # for the independent pixels, which are slow
UNIFORM = {"dust_prior": "uniform"}


def columns(table: pa.Table) -> list[np.ndarray]:
    return [column.to_numpy() for column in table.columns]


def robust_scatter(values: np.ndarray) -> float:
    return 1.4826 * np.median(np.abs(values - np.median(values)))


def timed(label: str, *arguments: object) -> float:
    """The CPU seconds of a command, which other work on the machine hardly changes."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    cost = time_command(*arguments)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    print(f"{label}: {seconds:.0f} s of CPU, {cost.seconds:.0f} s by the clock, {cost.peak_mb:.0f} MB")
    return seconds


def report_map(db: Database, name: str, where: str) -> float:
    l, b, distance, truth = columns(db.sql(f"SELECT l, b, true_distance, true_av FROM stars WHERE {where}"))
    av, spread = columns(db.dust.query(name, l, b, distance).select(["av", "av_std"]))
    miss, spread = (av - truth)[np.isfinite(av)], spread[np.isfinite(av)]
    covered = [np.mean(np.abs(miss) < width * spread) for width in (1, 1.96)]
    print(
        f"Map {name!r}, at {len(miss):,} of {len(av):,} stars: rms {np.sqrt(np.mean(miss**2)):.4f} mag, bias "
        f"{miss.mean():+.4f}; the 68% and 95% intervals cover {covered[0]:.1%} and {covered[1]:.1%}"
    )
    return np.sqrt(np.mean(miss**2))


def report_fits(db: Database, config: str) -> None:
    for quantity, miss in (("av", "av_p50 - true_av"), ("distance", "ln(distance_p50 / true_distance)")):
        inside = (
            f"true_{quantity} BETWEEN {quantity}_p{low} AND {quantity}_p{high}"
            for low, high in (("16", "84"), ("025", "975"))
        )
        query = f"SELECT {miss}, {', '.join(inside)} FROM {FITS} WHERE config = '{config}'"
        misses, usual, wide = columns(db.sql(f"{query} AND av_p50 IS NOT NULL"))
        print(
            f"Fits {config!r}, {quantity}: rms {np.sqrt(np.mean(misses**2)):.4f}, robust {robust_scatter(misses):.4f}; "
            f"the 68% and 95% intervals cover {usual.mean():.1%} and {wide.mean():.1%}"
        )


def killed_and_on_two_workers(db: Database, options: argparse.Namespace) -> None:
    """In a copy of the database of `simulated` that has no map, whose tiles would be reused."""
    from distributed import LocalCluster

    whole = open_asset(db.store, "dust", "own")
    shutil.copytree(
        db.store.root, options.folder / "again", ignore=shutil.ignore_patterns("dust", "fits", "configs.json")
    )
    other = catalogdb.open(options.folder / "again")
    command = [Path(sys.executable).with_name("catalogdb"), "dust", "build", other.store.root, "--name", "own"]
    parts = other.store.paths.unfinished("dust", "own")
    n_before_kill = 2 * len(whole.metadata["tile_spans"]) // 9 + 1
    with subprocess.Popen([*command, "--threads", "1"]) as process:
        while process.poll() is None and len(list(parts.glob("0*"))) < n_before_kill:
            time.sleep(0.1)
        process.kill()
    n_kept = len(list(parts.glob("0*")))
    with LocalCluster(n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address="127.0.0.1:0") as cluster:
        resumed = other.dust.build(name="own", scheduler=cluster.scheduler_address).asset
    verdict = "the same" if resumed.content_hash == whole.content_hash else "DIFFERENT"
    print(f"Killed after {n_kept} of {len(resumed.metadata['tile_spans'])} tiles, resumed on two workers: {verdict}")


def simulated(db: Database, options: argparse.Namespace) -> None:
    root, sky = db.store.root, {"l": options.l, "b": options.b, "radius_deg": radius_deg_of(options.stars)}
    if not db.sql("FROM releases"):
        simulate(db, "field", options.stars, TurbulentDust(options.seed, options.slope), None, seed=options.seed, **sky)
    if not has_asset(db.store, "dust", "own"):
        db.dust.build(config={}, name="compiled", where="source_id < 100")
        fit = timed("The stars' fit", "fit", root)
        print(f"The build costs {timed('The build', 'dust', 'build', root, '--name', 'own') / fit:.2f} times the fit")
    print(open_asset(db.store, "dust", "own").metadata["n_pixels"], "pixels")
    report_map(db, "own", "true")
    part = Cone(options.l, options.b, radius_deg_of(PART_STARS), galactic=True)
    if not has_asset(db.store, "dust", "independent"):
        db.dust.build(config={}, name="independent", region=part, min_stars=20)
    ours, theirs = (report_map(db, name, part.condition()) for name in ("own", "independent"))
    print(f"The ratio of their rms errors is {ours / theirs:.2f}")
    db.fit(config=UNIFORM, name="uniform", where="source_id % 20 = 0")
    db.dust.refit("own", config={})
    for config in ("uniform", "default", "own"):
        report_fits(db, config)


def cloud_distance(db: Database, name: str) -> float:
    """Where the map, on average over the stars' directions, is halfway from its A_V at 0.25 kpc to that at 0.8."""
    l, b = columns(db.sql("SELECT l, b FROM stars WHERE release = 'orion'"))
    distances = np.geomspace(0.25, 0.8, 60)
    av = db.dust.query(name, l[:, None], b[:, None], distances)["av"].to_numpy().reshape(len(l), -1)
    av = np.nanmean(av, axis=0)
    return np.interp((av[0] + av[-1]) / 2, av, distances)


def predicted_share(db: Database, field: str) -> float:
    """Real stars have no true A_V. So each one's own, with no prior, is held against the map without it."""
    ensemble = Ensemble.open(Selection.of(db.store, field), {}, None).with_settings(av_range=(LEAST_AV, 20))
    results = ensemble.fit(stars := ensemble.stars(100_000))
    stars, results = stars.filter(is_ok(results)), results.filter(is_ok(results))
    prior = DustMap.open(db.store, field).sightlines(stars["_galactic_29"].to_numpy())
    nodes = prior.row, np.abs(modulus_of(results["distance_p50"].to_numpy())[:, None] - MODULI).argmin(axis=1)
    av = draws_of(results, "av")
    is_within = np.abs(av.mean(axis=1) - prior.av_mean[nodes]) < np.hypot(av.std(axis=1), prior.av_std[nodes])
    return np.mean(is_within[prior.row >= 0])


def report_real_fits(db: Database, field: str, chosen: str, truth: str) -> None:
    """With no true A_V, the scatter between closest neighbours on the sky leaves out most of the real structure."""
    rows = f"FROM {FITS} WHERE release = '{field}'"
    chosen = f"source_id IN (SELECT source_id {rows} AND config = 'default' AND status = 'ok' AND {chosen})"
    for config in ("uniform", "default", field):
        values = f"stars.l, stars.b, av_p50, (av_p84 - av_p16) / 2, av_p50 - {truth}"
        l, b, av, error, miss = columns(db.sql(f"SELECT {values} {rows} AND config = '{config}' AND {chosen}"))
        directions = np.column_stack(unit_vectors(l, b))
        between = robust_scatter(av - av[KDTree(directions).query(directions, 2)[1][:, 1]]) / np.sqrt(2)
        print(
            f"{field}, {len(av)} stars, config {config}: A_V less {truth} is {np.nanmedian(miss):.3f} ± "
            f"{robust_scatter(miss[np.isfinite(miss)]):.3f}; between neighbours {between:.3f}; "
            f"errors {np.median(error):.3f}"
        )
    print(f"{field}: {predicted_share(db, field):.1%} of the stars are within 1σ of what their neighbours predict")


def real(db: Database, options: argparse.Namespace) -> None:
    fields = {
        "orion": ("Orion_l204.7_b-19.2.h5", ROOT / "examples/orion_columns.toml", "distance_p50 > 0.6", "0"),
        "m67": ("NGC_2682.fits", ROOT / "examples/m67_columns.toml", M67_MEMBERS, "0"),
        "giants": ("truth/giants.parquet", None, "true", "true_av"),
    }
    for field, (file, column_map, chosen, truth) in fields.items():
        if not has_asset(db.store, "dust", field):
            db.ingest(SHARED / "data" / file, field, columns=column_map)
            db.fit(field, UNIFORM, name="uniform")
            db.fit(field, {})
            db.dust.build(field, name=field)
        db.dust.refit(field, field)
        report_real_fits(db, field, chosen, truth)
    distances = []
    for seed in range(10):  # a star's random numbers come from its inputs, so a nudge of its place draws new ones
        name = f"seed{seed}"
        if not has_asset(db.store, "dust", name):
            nudged = f"* EXCLUDE (release, ra, dec) REPLACE (l + {seed + 1}e-7 AS l)"
            db.ingest(db.sql(f"SELECT {nudged} FROM stars WHERE release = 'orion'"), name)
            db.dust.build(name, {}, name=name)
        distances.append(cloud_distance(db, name))
    print("Orion's cloud, for ten seeds (kpc):", np.round(sorted(distances), 3))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("case", choices=["simulated", "killed", "real"])
    parser.add_argument("folder", type=Path)
    parser.add_argument("--stars", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=100, help="The method was tuned on seeds under 10.")
    parser.add_argument("--slope", type=float, default=KOLMOGOROV, help="Of the 3D spectrum of ln(density).")
    parser.add_argument("-l", type=float, default=60)
    parser.add_argument("-b", type=float, default=5)
    options = parser.parse_args()
    path = options.folder / "db"
    db = catalogdb.open(path) if path.exists() else catalogdb.init(path)
    {"simulated": simulated, "killed": killed_and_on_two_workers, "real": real}[options.case](db, options)


if __name__ == "__main__":
    main()
