"""Offsets and dust profiles beside brutus on the same draws; dust maps and cluster fits."""

import subprocess
from collections.abc import Iterator
from pathlib import Path

import h5py
import numpy as np

import catalogdb
from catalogdb.analysis.ensemble import Ensemble, draws_of, is_ok
from catalogdb.analysis.offsets.calibrate import Calibrator
from catalogdb.analysis.offsets.sample import CalibrationOptions
from catalogdb.base.sky import modulus_of
from catalogdb.database import Database
from catalogdb.fitter.science.clouds import Profiles, StarDraws, fit_profile, log_likelihood
from catalogdb.fitter.science.offsets import Draws, measure_scores, newton_step
from catalogdb.models.dust.tiles import DustMap
from catalogdb.storage.selection import Selection
from scripts.benchmarks.clusters import time_catalog
from scripts.benchmarks.field import brutus_seconds_per_star
from scripts.benchmarks.harness import PEER_PYTHON, ROOT, SHARED, Size, Timing, time_call, time_command
from scripts.turbulent_sky import TurbulentDust, radius_deg_of, simulate

BRUTUS = "astro-brutus 1.2.0"
BENCH = {"grid": "bench"}
M67_MEMBERS = "abs(parallax - 1.135) < 0.15 AND sqrt((PM_RA + 10.97) ^ 2 + (PM_Dec + 2.95) ^ 2) < 0.6"


def run(scratch: Path, size: Size) -> Iterator[Timing]:
    n_stars, n_pixels = (20_000, 4_214_070) if size == "large" else (1000, 50_000)
    db = catalogdb.init(scratch / "db")
    db.grids.import_file(SHARED / "data/bench_grid.h5", "bench")
    survey = {"clouds": [(1.0, 1.5)], "depth_mag": 19, "parallax_error_mas": 0.03, "radius_deg": 1}
    db.simulate("field", n_stars, BENCH, offsets={"PS_g": 1.03, "2MASS_J": 0.97}, **survey)
    db.fit("field", BENCH, name="bench", where="source_id < 10")  # builds the tree, and makes this the default config
    yield from _offsets(db, scratch)
    yield from _profile(db, scratch, min(n_stars // 4, 2000))
    yield from _own_map(scratch, 10 * n_stars if size == "large" else n_stars)
    yield from _published_map(db, scratch, n_pixels, n_stars=5 * n_stars)
    yield from _cluster(db, M67_MEMBERS if size == "large" else f"{M67_MEMBERS} AND source_id % 7 = 0")
    yield from _cluster_catalog(scratch, one_in=1 if size == "large" else 20)


def _brutus_seconds(task: str, scratch: Path, **arrays: np.ndarray) -> float:
    np.savez(scratch / "arrays.npz", **arrays)
    peer = Path(__file__).with_name("brutus_science_peer.py")
    subprocess.run([PEER_PYTHON, "-I", peer, task, scratch / "arrays.npz", scratch / "seconds"], check=True)
    return float((scratch / "seconds").read_text())


def _offsets(db: Database, scratch: Path) -> Iterator[Timing]:
    """One pass is what `photometric_offsets` does: from draws to offsets and their bootstrap errors."""
    calibrator = Calibrator(Ensemble.open(Selection.of(db.store), None, None), CalibrationOptions((), 5.0, 20_000))
    results = calibrator.ensemble.fit(calibrator.stars)
    used = is_ok(results)
    stars = calibrator.measured._make(values[used] for values in calibrator.measured)
    draws = Draws(*(draws_of(results.filter(used), name) for name in Draws._fields))
    n_stars, n_bands = stars.flux.shape

    def one_pass() -> None:
        scores = measure_scores(stars, draws, calibrator.coefficients)
        newton_step(scores, calibrator.weights[used], np.zeros(n_bands), np.ones(n_bands, bool))

    one_pass()
    peer = _brutus_seconds(
        "offsets",
        scratch,
        phot=stars.flux,
        err=stars.flux_precision**-0.5,
        mask=np.ones(stars.flux.shape, bool),
        models=calibrator.coefficients,
        idxs=draws.model_id,
        reds=draws.av,
        dreds=draws.rv,
        dists=draws.distance,
    )
    yield Timing("offsets, one pass on the same draws", "python", n_stars, time_call(one_pass), BRUTUS, peer)

    case = "offsets to convergence, with the stars' refits"
    one_round = peer + len(calibrator.stars) * brutus_seconds_per_star(db, "field", 20, scratch)
    baseline = f"{BRUTUS}, as many passes and refits", one_round * db.offsets.calibrate(name="warm").n_rounds
    command = time_command("offsets", "calibrate", db.store.root, "--name", "by_command")
    yield Timing(case, "command", n_stars, command, *baseline)
    yield Timing(case, "python", n_stars, time_call(lambda: db.offsets.calibrate(name="by_python")), *baseline)


def _profile(db: Database, scratch: Path, n_stars: int) -> Iterator[Timing]:
    where = f"source_id < {n_stars}"
    ensemble = Ensemble.open(Selection.of(db.store, where=where), None, None)
    results = ensemble.fit(ensemble.stars(n_stars))
    results = results.filter(is_ok(results))
    modulus, av = modulus_of(draws_of(results, "distance")), draws_of(results, "av")
    draws = StarDraws.of(modulus, av)
    fit = fit_profile(draws, 1)
    profiles = Profiles(*(np.repeat(values, 4, axis=0) for values in fit.samples))
    count = len(profiles.cloud_av)
    peer = _brutus_seconds("likelihood", scratch, dsamps=modulus, rsamps=av)
    cost = time_call(lambda: log_likelihood(profiles, draws))  # with no drift, as brutus has none
    yield Timing(f"profile likelihood of {len(av):,} stars, same draws", "python", count, cost, BRUTUS, peer * count)
    few = _brutus_seconds("likelihood", scratch, dsamps=modulus[:, :25], rsamps=av[:, :25]) * count
    yield Timing("the same likelihood", "python", count, cost, f"{BRUTUS}, on its default of 25 draws in 250", few)

    case = "dust profile, one cloud, with the stars' fits"
    baseline = f"{BRUTUS}, as many likelihoods on 250 draws, and no fits", peer * fit.n_evaluations
    db.dust.profile(where=where, n_clouds=1)  # compiles what the command needs
    command = time_command("dust", "profile", db.store.root, "--where", where, "--clouds", 1)
    yield Timing(case, "command", n_stars, command, *baseline)
    yield Timing(case, "python", n_stars, time_call(lambda: db.dust.profile(where=where, n_clouds=1)), *baseline)


def _own_map(scratch: Path, n_stars: int) -> Iterator[Timing]:
    db = catalogdb.init(scratch / "own_map")
    simulate(db, "field", n_stars, TurbulentDust(0), None, l=60, b=5, radius_deg=radius_deg_of(n_stars))
    db.dust.build(name="compiled", where="source_id < 100")
    baseline = "`fit` of the same stars", time_command("fit", db.store.root).seconds
    command = time_command("dust", "build", db.store.root, "--name", "by_command")
    yield Timing("dust build", "command", n_stars, command, *baseline)
    db.drop("dust", "by_command")  # or its tiles would be copied
    yield Timing("dust build", "python", n_stars, time_call(lambda: db.dust.build(name="by_python")), *baseline)
    unchanged = time_command("dust", "build", db.store.root, "--name", "copied")
    yield Timing("dust build, where no tile has changed", "command", n_stars, unchanged, *baseline)
    yield Timing("refit with that map", "python", n_stars, time_call(lambda: db.dust.refit("copied")), *baseline)


def _published_map(db: Database, scratch: Path, n_pixels: int, n_stars: int) -> Iterator[Timing]:
    path = scratch / "bayestar.h5"
    _write_bayestar(path, n_pixels)

    def read_samples() -> None:
        with h5py.File(path) as file:
            for start in range(0, n_pixels, 16_384):
                file["samples"][start : start + 16_384]

    baseline = "h5py, reading the samples", time_call(read_samples).seconds
    command = time_command("dust", "import", db.store.root, path, "--name", "published")
    yield Timing("dust import", "command", n_pixels, command, *baseline)
    path.unlink()
    dust_map = DustMap.open(db.store, "published")
    stars = np.random.default_rng(0).integers(0, n_pixels << 38, n_stars)
    for case in ("dust look-ups over the whole map, cold cache", "dust look-ups over the whole map"):
        yield Timing(case, "python", n_stars, time_call(lambda: dust_map.sightlines(stars)))


def _write_bayestar(path: Path, n_pixels: int) -> None:
    """A compressed file in the official layout, whose profiles rise in a few steps, as the real ones do."""
    rng, fields = (
        np.random.default_rng(0),
        ("nside", "healpix_index", "converged", "DM_reliable_min", "DM_reliable_max"),
    )
    info = np.rec.fromarrays(np.broadcast_arrays(1024, np.arange(n_pixels), 1, 5.0, 15.0), names=fields)
    shape = (4096, 5, 120)
    block = np.round(np.cumsum(rng.exponential(0.05, shape) * (rng.random(shape) < 0.1), axis=2), 2).astype(np.float32)
    with h5py.File(path, "w") as file:
        file["pixel_info"] = info
        file["pixel_info"].attrs["DM_bin_edges"] = np.arange(4, 19, 0.125)
        samples = file.create_dataset("samples", (n_pixels, *shape[1:]), "f4", chunks=shape, compression=1)
        for start in range(0, n_pixels, len(block)):
            samples[start : start + len(block)] = block[: n_pixels - start]


def _cluster(db: Database, where: str) -> Iterator[Timing]:
    db.ingest(SHARED / "data/NGC_2682.fits", "m67", columns=ROOT / "examples/m67_columns.toml")
    n_stars = db.clusters.fit("m67", {}, where=where).summary["n_stars"]  # builds the grid and its isochrones
    db.fit("m67", {}, where="false")
    yield Timing("cluster fit", "command", n_stars, time_command("cluster", "fit", db.store.root, "--where", where))
    yield Timing("cluster fit", "python", n_stars, time_call(lambda: db.clusters.fit(where=where)))


def _cluster_catalog(scratch: Path, one_in: int) -> Iterator[Timing]:
    db = catalogdb.init(scratch / "clusters")
    count, cost, _ = time_catalog(db, SHARED / "data/truth/clusters.parquet", one_in)
    yield Timing("cluster fit by group, a cluster", "command", count, cost)
