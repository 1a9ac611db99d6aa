"""A made-up field in the BEAST's files, against a plain sum over those files."""

import os
import shutil
from concurrent.futures import ThreadPoolExecutor

import h5py
import numpy as np
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.table import Table
from command_line import run
from made_up.beast import N_STARS, fitted_database
from plain_resolved import (
    is_percentile,
    log_posterior,
    mean_and_spread,
    normalize,
    percentiles_in_cells,
    plain_posteriors,
)

import catalogdb
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import LEVELS, STATISTICS
from catalogdb.fitting.engines.resolved import ResolvedEngine
from catalogdb.models.resolved.beast_grid import STAR_NAMES

NAMES = STAR_NAMES | {"av": "Av", "rv": "Rv", "f_a": "f_A"}
CONFIG = {"grid": "phat", "noise_model": "phat"}
B15 = {"release": "b15", "config": "phat"}


def fits_of(db, release, config):
    return db.sql("FROM fits WHERE release = ? AND config = ? ORDER BY source_id", [release, config]).to_pylist()


def ingest(db, phat, release, observed, **columns):
    fluxes = {f"{band}_flux": column for band, column in zip(phat.bands, (observed / phat.vega).T, strict=True)}
    ids = np.arange(len(observed))
    db.ingest({"source_id": ids, "ra": 11 + ids / 1e3, "dec": 41 + ids / 1e3, **fluxes, **columns}, release)


def assert_matches_plain_sum(phat, fit, observed, covariance, prior=None):
    log_weight, chi2 = log_posterior(observed, phat.mean, covariance, phat.labels["weight"] if prior is None else prior)
    probability, log_evidence = normalize(log_weight)
    assert fit["log_evidence"] == pytest.approx(log_evidence + np.log(phat.vega[~np.isnan(observed)]).sum(), abs=2e-3)
    assert fit["chi2_min"] == pytest.approx(chi2[np.isfinite(log_weight)].min(), rel=1e-3)
    for ours, theirs in NAMES.items():
        mean, spread = mean_and_spread(phat.labels[theirs], probability)
        assert fit[f"{ours}_mean"] == pytest.approx(mean, abs=0.005 * spread + 1e-5 * abs(mean) + 1e-7)
    best, masses = phat.labels[fit["best_model_id"]], phat.labels["M_ini"]
    isochrone = masses[(phat.labels["logA"] == best["logA"]) & (phat.labels["Z"] == best["Z"])]
    step = np.abs(isochrone[isochrone != best["M_ini"]] - best["M_ini"]).min()
    for statistic, level in zip(STATISTICS[1:], LEVELS, strict=True):
        found, outward = fit[f"mini_{statistic}"], np.sign(level - 0.5)
        narrowest = np.clip(fit["mini_p50"] + (level - 0.5) * step, masses.min(), masses.max())
        assert outward * (found - narrowest) > -1e-5
        assert is_percentile(found, level, masses, probability) or (outward and found == pytest.approx(narrowest))
        expected = percentiles_in_cells([level - 1e-3, level + 1e-3], phat.labels["Av"], probability)
        assert expected[0] - 1e-6 <= fit[f"av_{statistic}"] <= expected[1] + 1e-6


@pytest.fixture(scope="module")
def plain(phat):
    return plain_posteriors(phat)


def test_every_star_matches_the_plain_sum(phat, phat_db, plain):
    rows = fits_of(phat_db, "b15", "phat")
    assert len(rows) == N_STARS
    assert {fit["status"] for fit in rows} == {"ok", "poor_fit"}
    for fit, observed in zip(rows[::20], phat.observed[::20], strict=True):
        assert_matches_plain_sum(phat, fit, observed, phat.variance)
    for fit, (models, probability) in zip(rows, plain, strict=True):
        assert probability[models == fit["best_model_id"]] == pytest.approx(probability.max(), rel=1e-3)
        for ours, theirs in NAMES.items():
            mean, spread = mean_and_spread(phat.labels[theirs][models], probability)
            assert fit[f"{ours}_mean"] == pytest.approx(mean, abs=0.005 * spread + 1e-5 * abs(mean) + 1e-7)
            assert fit[f"{ours}_best"] == pytest.approx(phat.labels[theirs][fit["best_model_id"]])


def test_draws_join_their_models(phat_db):
    (row,) = phat_db.sql("""
        SELECT count(*) AS n, bool_and(d.av = m.av AND d.rv = m.rv AND d.distance = 776) AS same
        FROM draws AS d JOIN models AS m USING (grid, model_id) WHERE release = 'b15' AND config = 'phat'
    """).to_pylist()
    assert row == {"n": N_STARS * 250, "same": True}


def test_the_exported_files_hold_the_plain_sum(phat, phat_db, plain, tmp_path):
    run("resolved", "export", phat_db.store.root, tmp_path / "b15", "--release", "b15", "--config", "phat")
    stats = Table.read(tmp_path / "b15_stats.fits", hdu=1)
    ends = ("Best", "Exp", "p16", "p50", "p84")
    assert {f"{name}_{end}" for name in NAMES.values() for end in ends} <= set(stats.colnames)
    stored = Table(fits_of(phat_db, "b15", "phat"))
    np.testing.assert_allclose(
        [stats["Av_p84"], stats["distance_p16"] / 1e3], [stored["av_p84"], stored["distance_p16"]]
    )
    assert stats["Name"][0].startswith("b15 J0044")
    assert list(Table.read(tmp_path / "b15_stats.fits", hdu=2)["filternames"]) == phat.bands
    np.testing.assert_allclose(np.transpose([stats[band] for band in phat.bands]), phat.observed, rtol=1e-6)
    quantities = {name: phat.labels[name] for name in NAMES.values()}
    for band, flux in zip(phat.bands, phat.mean.T, strict=True):
        quantities[f"symlog{band}_wd_bias"] = np.sign(flux) * np.log10(1 + np.abs(flux) / 1e-20)
    for row, observed in zip(stats[::10], phat.observed[::10], strict=True):
        log_weight, chi2 = log_posterior(observed, phat.mean, phat.variance, phat.labels["weight"])
        probability, log_evidence = normalize(log_weight)
        expected = {"Pmax": log_weight.max(), "total_log_norm": log_evidence, "chi2min": chi2.min()}
        expected["specgrid_indx"] = phat.labels["specgrid_indx"][log_weight.argmax()]
        expected |= {f"{name}_Exp": probability @ values for name, values in quantities.items()}
        assert {name: row[name] for name in expected} == pytest.approx(expected, rel=1e-4, abs=1e-3)

    with fits.open(tmp_path / "b15_pdf1d.fits") as file:
        assert file["Av"].data.shape == (N_STARS + 1, 9)
        assert file["M_ini"].header["EXTNAME"] == "M_ini"
        np.testing.assert_array_equal(file["Av"].data[-1], np.arange(9) / 2)
        expected = [np.bincount((2 * phat.labels["Av"][m]).astype(int), p, 9) for m, p in plain]
        np.testing.assert_allclose(file["Av"].data[:-1], expected, atol=1e-4)
        for image in file[1:]:
            np.testing.assert_allclose(image.data[:-1].sum(axis=1), 1, rtol=1e-5)
    with pytest.raises(CatalogError, match="already exists"):
        phat_db.resolved.export_beast(tmp_path / "b15", **B15)


def test_posteriors_on_request(phat, phat_db, plain, tmp_path):
    models, probability = plain[7]
    options = ("--release", "b15", "--config", "phat", "--output", tmp_path / "joint.parquet")
    run("resolved", "posterior", phat_db.store.root, 7, "av", "loga", *options)
    joint = pq.read_table(tmp_path / "joint.parquet")
    for cell in joint.to_pylist():
        inside = (phat.labels["Av"][models] == cell["av"]) & (phat.labels["logA"][models] == cell["loga"])
        assert cell["probability"] == pytest.approx(probability[inside].sum(), abs=1e-4)
    assert len(joint) == 81
    assert len(phat_db.resolved.posterior("7", "mini", bins=30, **B15)) == 30
    assert phat_db.resolved.posterior(7, **B15)["probability"][0].as_py() == pytest.approx(probability.max(), rel=1e-3)
    with pytest.raises(CatalogError, match="Did you mean 'logt'"):
        phat_db.resolved.posterior(7, "logT", **B15)
    with pytest.raises(CatalogError, match="is unknown"):
        phat_db.resolved.posterior("7' OR true --", "av", **B15)


def test_missing_bands_are_marginalized(phat, phat_db, tmp_path):
    observed = phat.observed[:5].copy()
    observed[0, 0] = observed[1, :2] = observed[2, 4:] = observed[3, 3] = observed[4, :3] = np.nan
    ingest(phat_db, phat, "gaps", observed)
    phat_db.fit("gaps", CONFIG, name="gaps")
    rows = fits_of(phat_db, "gaps", "gaps")
    for fit, star in zip(rows[:4], observed, strict=False):
        assert_matches_plain_sum(phat, fit, star, phat.variance)
    assert (rows[4]["status"], rows[4]["n_bands"], rows[4]["av_mean"]) == ("too_few_bands", 3, None)

    (path,) = phat_db.resolved.export_beast(tmp_path / "gaps", release="gaps", config="gaps", pdf1d=False)
    stats = fits.getdata(path, 1)
    assert stats["Pmax_indx"].tolist() == [*(fit["best_model_id"] for fit in rows[:4]), -1]
    log_weight, _ = log_posterior(observed[1], phat.mean, phat.variance, phat.labels["weight"])
    assert stats["Pmax"][1] == pytest.approx(log_weight.max(), abs=1e-3)


def test_an_exhaustive_fit_finds_nothing_more(phat, phat_db, monkeypatch):
    """Faint stars too. A careless search shows that `exhaustive` does not search."""
    ingest(phat_db, phat, "faint", np.concatenate([phat.observed, phat.observed / 3, phat.observed / 6]))
    phat_db.fit("faint", CONFIG, name="searched")
    monkeypatch.setattr("catalogdb.models.population.TOLERANCE", 0.1)
    phat_db.fit("faint", CONFIG | {"exhaustive": True}, name="scanned")
    phat_db.fit("faint", CONFIG | {"n_draws": 7}, name="careless")
    searched, scanned, careless = (
        [f["log_evidence"] for f in fits_of(phat_db, "faint", name)] for name in ("searched", "scanned", "careless")
    )
    np.testing.assert_allclose(searched, scanned, atol=1e-4)
    assert np.max(np.subtract(scanned, careless)) > 1e-4


def test_percentile_error_sets_how_much_is_sampled(phat, phat_db):
    ingest(phat_db, phat, "broad", phat.observed[:40] / 6)
    for name, error in (("whole", 0), ("rough", 0.1)):
        phat_db.fit("broad", CONFIG | {"percentile_error": error}, name=name)
    whole, rough = (Table(fits_of(phat_db, "broad", name)) for name in ("whole", "rough"))
    assert 1e-3 < np.abs(whole["log_evidence"] - rough["log_evidence"]).max() < 0.3
    for column in ("status", "best_model_id", "chi2_min"):
        np.testing.assert_array_equal(whole[column], rough[column])
    summed_again = [phat_db.resolved.posterior(3, release="broad", config=name) for name in ("whole", "rough")]
    assert summed_again[0] == summed_again[1]

    scans = [CONFIG | {"exhaustive": True, "percentile_error": error} for error in (0, 0.1)]
    assert len({phat_db.fit("broad", scan, name="scan", where="source_id = 0").config_key for scan in scans}) == 1


def test_dust_free_fluxes_pass_from_import_to_export(phat, tmp_path):
    """In a grid of one dust curve, which has no f_A, and of two distances."""
    labels, name = Table(phat.labels[phat.labels["f_A"] == 1]), f"log{phat.bands[2]}_nd"
    del labels["f_A"]
    labels["distance"][labels["Av"] > 0.5] *= 2
    labels[name] = labels["logL"] - 10 - 2 * np.log10(labels["distance"])
    with h5py.File(tmp_path / "grid.hd5", "w") as file:
        file.update(grid=labels.as_array(), seds=phat.seds[phat.labels["f_A"] == 1], lamb=np.arange(3e3, 9e3, 1e3))
        file["grid"].attrs["filters"] = " ".join(phat.bands)
    db = catalogdb.init(tmp_path / "db")
    db.grids.import_file(tmp_path / "grid.hd5", "grid", phat.vega_file)
    db.ingest(phat.catalog[:20], "b15", survey="phat")
    db.fit(config={"grid": "grid"})
    stats = fits.getdata(db.resolved.export_beast(tmp_path / "b15")[0], 1)
    np.testing.assert_allclose(stats[f"{name}_Best"], labels[name][stats["Pmax_indx"]])
    np.testing.assert_array_equal(stats["distance_Best"], labels["distance"][stats["Pmax_indx"]])
    np.testing.assert_allclose(stats["f_A_Exp"], 1)


def test_the_beasts_full_covariance(phat, phat_db, tmp_path):
    sigma = np.sqrt(phat.variance)
    loading = np.linspace(-0.5, 0.9, 6) * np.linspace(0.6, 1, len(sigma))[:, None]
    covariance = (loading * sigma)[:, :, None] * (loading * sigma)[:, None, :]
    covariance[:, range(6), range(6)] = phat.variance
    inverse = np.linalg.inv(covariance)
    with h5py.File(tmp_path / "full.hd5", "w") as file:
        file.update(bias=phat.mean - phat.seds, error=sigma, completeness=np.ones(len(sigma)))
        file.update(icov_diag=inverse[:, range(6), range(6)], icov_offdiag=inverse[:, *np.triu_indices(6, 1)])
    phat_db.noise.import_file(tmp_path / "full.hd5", "phat", "full")
    observed = phat.observed[10:13].copy()
    observed[1, 2] = observed[2, [0, 5]] = np.nan
    ingest(phat_db, phat, "correlated", observed)
    phat_db.fit("correlated", {"grid": "phat", "noise_model": "full"}, name="full")
    for fit, star in zip(fits_of(phat_db, "correlated", "full"), observed, strict=True):
        assert_matches_plain_sum(phat, fit, star, covariance)

    phat_db.fit("correlated", {"grid": "phat", "noise_model": "full", "ignore_bands": phat.bands[1:2]}, name="five")
    observed[:, 1] = np.nan
    assert_matches_plain_sum(phat, fits_of(phat_db, "correlated", "five")[0], observed[0], covariance)


@pytest.mark.parametrize("floor", [0, 0.05])
def test_without_a_noise_model_the_catalogs_errors_serve(phat, phat_db, floor):
    phat_db.fit("b15", {"grid": "phat", "error_floor_mag": floor}, name=f"errors{floor}", where="source_id = 30")
    error = np.array([phat.catalog[f"{band[-5:].lower()}_raterr"][30] for band in phat.bands]) * phat.vega
    variance = np.tile(error**2 + (0.921034 * floor * phat.observed[30]) ** 2, (len(phat.seds), 1))
    unbiased = type(phat)(**vars(phat) | {"mean": phat.seds})
    assert_matches_plain_sum(unbiased, *fits_of(phat_db, "b15", f"errors{floor}"), phat.observed[30], variance)


def test_each_star_takes_the_noise_of_its_source_density(phat, phat_db, tmp_path):
    crowded = shutil.copyfile(phat.noise_file, tmp_path / "crowded.hd5")
    with h5py.File(crowded, "r+") as file:
        file["error"][...] *= 2
    phat_db.noise.import_file([phat.noise_file, crowded], "phat", "bins", [1.5])
    config = {"grid": "phat", "noise_model": "bins"}
    ingest(phat_db, phat, "dense", phat.observed[[20, 20, 20]], source_density=[1.0, 2.0, None])
    phat_db.fit("dense", config, name="bins")
    sparse, dense, unknown = fits_of(phat_db, "dense", "bins")
    assert_matches_plain_sum(phat, sparse, phat.observed[20], phat.variance)
    assert_matches_plain_sum(phat, dense, phat.observed[20], 4 * phat.variance)
    assert_matches_plain_sum(phat, unknown, phat.observed[20], 4 * phat.variance)
    with pytest.raises(CatalogError, match="need a `source_density` column"):
        phat_db.fit("b15", config, name="bins")


def test_the_beasts_name_for_source_density(phat, tmp_path):
    db, catalog = catalogdb.init(tmp_path / "db"), phat.catalog[:2].copy()
    catalog["SourceDensity"] = [0.5, 7.0]
    db.ingest(catalog, "two", survey="phat")
    assert db.sql("SELECT source_density FROM stars ORDER BY source_id")[0].to_pylist() == [0.5, 7.0]


def test_trimming(phat, phat_db, tmp_path):
    path = shutil.copyfile(phat.noise_file, tmp_path / "shallow.hd5")
    lost, untested = phat.seds[:, 2] < 1e-19, phat.labels["Av"] == 4
    with h5py.File(path, "r+") as file:
        file["completeness"][...] *= ~lost[:, None]
        file["error"][:, 0] *= np.where(untested, -1, 1)
    phat_db.noise.import_file(path, "phat", "shallow")
    config = {"grid": "phat", "noise_model": "shallow", "saturation_mag": {phat.bands[3]: 20}}
    saturated = phat.seds[:, 3] / phat.vega[3] > 1e-8
    kept = ~(lost | untested | saturated)
    counts = {row["models"]: row["count"] for row in phat_db.resolved.trimming(config).to_pylist()}
    assert (counts["kept"], counts["saturated"]) == (kept.sum(), saturated.sum())
    assert counts["of zero completeness"] == np.sum(lost & ~saturated)
    assert min(counts["saturated"], counts["of zero completeness"]) > 0
    (tmp_path / "shallow.toml").write_text(
        f'grid = "phat"\nnoise_model = "shallow"\nsaturation_mag.{phat.bands[3]} = 20'
    )
    assert f" {kept.sum()} " in run("resolved", "trimming", phat_db.store.root, tmp_path / "shallow.toml")
    phat_db.fit("b15", config, name="trimmed", where="source_id = 0")
    (fit,) = fits_of(phat_db, "b15", "trimmed")
    assert_matches_plain_sum(phat, fit, phat.observed[0], phat.variance, phat.labels["weight"] * kept)


def test_files_that_do_not_belong_are_refused(phat, tmp_path):
    db, seds, vega = catalogdb.init(tmp_path / "db"), phat.seds_file, phat.vega_file
    noise = phat.noise_file
    with pytest.raises(CatalogError, match="`vega`"):
        db.grids.import_file(seds, "phat")
    with pytest.raises(CatalogError, match="no table `sed`"):
        db.grids.import_file(seds, "phat", noise)
    with h5py.File(tmp_path / "part.hd5", "w") as part, h5py.File(seds) as whole:
        part.update(grid=phat.labels[:500], seds=phat.seds[:500], lamb=whole["lamb"][:])
        part["grid"].attrs["filters"] = " ".join(phat.bands)
    db.grids.import_file(tmp_path / "part.hd5", "part", vega)
    with pytest.raises(CatalogError, match="made for another grid"):
        db.noise.import_file(noise, "part", "noise")
    with pytest.raises(CatalogError, match=r"db\.noise\.build"):
        db.noise.import_file(phat.tests_file, "part", "noise")
    assert not db.noise.list()

    db.grids.import_file(seds, "phat", vega)
    with h5py.File(tmp_path / "rolled.hd5", "w") as rolled, h5py.File(noise) as own:
        rolled.update(
            {name: np.roll(own[name], len(phat.seds) // 4, axis=0) for name in ("bias", "error", "completeness")}
        )
    with pytest.raises(CatalogError, match="its errors do not follow"):
        db.noise.import_file(tmp_path / "rolled.hd5", "phat", "phat")
    db.noise.import_file(noise, "phat", "phat")
    ingest(db, phat, "stars", phat.observed[:2])
    with pytest.raises(CatalogError, match="made for another grid, 'phat'"):
        db.fit(config={"grid": "part", "noise_model": "phat"})
    with pytest.raises(CatalogError, match="no errors in"):
        db.fit(config={"grid": "phat"})
    ingest(db, phat, "more", phat.observed[:2], PS_g_mag=[20.0, 21.0], PS_g_mag_err=[0.1, 0.1])
    with pytest.raises(CatalogError, match="lacks PS_g"):
        db.fit(config=CONFIG)
    assert not len(db.sql("FROM configs"))


def test_a_condition_of_the_export_may_end_in_a_comment(phat_db, tmp_path):
    (path,) = phat_db.resolved.export_beast(tmp_path / "few", where="source_id < 5 -- a few", pdf1d=False, **B15)
    assert len(Table.read(path, hdu=1)) == 5


def test_a_new_version_of_the_algorithm_builds_its_own_tree(phat, tmp_path, monkeypatch):
    db = fitted_database(phat, tmp_path)
    monkeypatch.setattr(ResolvedEngine, "ALGORITHM_VERSION", ResolvedEngine.ALGORITHM_VERSION + 1)
    assert db.fit(**B15).n_fitted == N_STARS
    assert len(list(db.store.paths.cache.rglob("model_id.npy"))) == 2


@pytest.mark.parametrize("job", ["tree", "export"])
def test_trees_and_exports_keep_to_the_cores_that_they_may_use(phat, tmp_path, monkeypatch, job):
    db, sizes, start = fitted_database(phat, tmp_path), [], ThreadPoolExecutor.__init__
    monkeypatch.setattr(os, "sched_getaffinity", lambda process: {0})
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(ThreadPoolExecutor, "__init__", lambda pool, size: (sizes.append(size), start(pool, size))[1])
    if job == "tree":
        db.fit(**B15, overrides={"min_complete_bands": 2})
    else:
        db.resolved.export_beast(tmp_path / "b15", **B15)
    assert set(sizes) == {1}
