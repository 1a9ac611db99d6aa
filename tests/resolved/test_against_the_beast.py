"""PHAT's Brick 15 against the BEAST's own fit of it, with the same grid and noise model."""

import numpy as np
import pytest
from astropy.table import Table
from made_up.beast import THEIR_NAMES, fitted_database, read_field
from plain_resolved import mean_and_spread, plain_posteriors


@pytest.fixture(scope="module")
def brick(shared):
    folder = shared / "data" / "phat"
    names = ("phat_seds.grid.hd5", "phat_noisemodel.grid.hd5", "vega.hd5", "b15_4band_det_27_A.fits")
    return read_field(*(folder / name for name in names), stats=Table.read(folder / "phat_stats.fits", hdu=1))


@pytest.fixture(scope="module")
def db(brick, tmp_path_factory):
    return fitted_database(brick, tmp_path_factory.mktemp("brick"))


@pytest.fixture(scope="module")
def plain(brick):
    return plain_posteriors(brick)


def test_the_plain_sum_is_the_beasts(brick, plain):
    for name in THEIR_NAMES.values():
        means = [probability @ brick.labels[name][models] for models, probability in plain]
        np.testing.assert_allclose(means, brick.stats[f"{name}_Exp"], rtol=1e-13, atol=1e-13)


def test_every_star_matches_the_beast(brick, db, plain):
    rows = db.sql("FROM fits ORDER BY source_id").to_pylist()
    assert len(rows) == 269
    for fit, stats, (models, probability) in zip(rows, brick.stats, plain, strict=True):
        assert fit["status"] in ("ok", "poor_fit")
        assert fit["n_detected"] >= 4  # as the catalog was selected
        for ours, theirs in THEIR_NAMES.items():
            expected, (_, spread) = stats[f"{theirs}_Exp"], mean_and_spread(brick.labels[theirs][models], probability)
            assert abs(fit[f"{ours}_mean"] - expected) <= 0.01 * spread + 0.001 * abs(expected)
            if stats["Av_Best"] > 0 or ours not in ("rv", "f_a"):
                assert fit[f"{ours}_best"] == pytest.approx(stats[f"{theirs}_Best"])
        assert fit["best_model_id"] == stats["Pmax_indx"] or stats["Av_Best"] == 0


def test_the_exported_statistics_are_the_beasts(brick, db, tmp_path):
    stats = Table.read(db.resolved.export_beast(tmp_path / "b15", pdf1d=False)[0], hdu=1)
    assert set(brick.stats.colnames) - {"row"} <= set(stats.colnames)
    for name in (
        "Pmax",
        "total_log_norm",
        "chi2min",
        "specgrid_indx",
        *(n for n in brick.stats.colnames if "_Exp" in n),
    ):
        np.testing.assert_allclose(stats[name], brick.stats[name], rtol=1e-4, atol=1e-3, err_msg=name)


def test_real_artificial_stars_make_a_noise_model(shared, brick, db):
    noise = db.noise.build(shared / "data/phat/fake_stars_b15_27_all.hd5", "tests", grid="phat")
    assert (noise.metadata["bands"], noise.metadata["n_tests"]) == (brick.bands, 521)
