import shutil

import numpy as np
import pyarrow as pa
import pytest
from store.surveys import CONFIG, catalog, command, contents, flip_a_bit, result_files, results, value

import catalogdb
from catalogdb import CatalogError
from catalogdb.base.files import locked


def truncate(path):
    path.write_bytes(path.read_bytes()[:100])


def test_status_counts_and_estimates(db):
    db.ingest(catalog(40), "one")
    assert db.status().progress[0].config is None
    db.fit(config=CONFIG, where="source_id < 10")
    (progress,) = db.status().progress
    assert (progress.n_stars, progress.n_ok, progress.n_pending, progress.n_running) == (40, 10, 30, 0)
    assert progress.seconds_left == pytest.approx(3 * value(db, "SELECT seconds FROM runs"))
    assert db.status().disk_bytes["fits"] >= sum(path.stat().st_size for path in result_files(db))
    assert command("status", db).output.splitlines()[1].split()[:4] == ["one", "default", "40", "10"]


@pytest.mark.parametrize("harm", [flip_a_bit, truncate, lambda path: path.unlink()])
def test_verify_names_harmed_results_and_repair_makes_them_pending(fragmented, harm):
    before, path = results(fragmented), result_files(fragmented)[-1]
    assert command("verify", fragmented).exit_code == 0
    harm(path)
    harmed = contents(fragmented)
    outcome = command("verify", fragmented)
    assert outcome.exit_code == 1
    assert str(path) in outcome.output
    assert contents(fragmented) == harmed

    assert command("verify", fragmented, "--repair").exit_code == 0
    assert 0 < value(fragmented, "SELECT count(*) FROM pending") == fragmented.fit(config=CONFIG).n_fitted < 100
    assert results(fragmented).equals(before)
    assert fragmented.verify() == []


def test_repair_recovers_from_the_loss_of_a_whole_config(fitted):
    before = results(fitted)
    shutil.rmtree(fitted.store.paths.fits)
    assert [problem.repaired for problem in fitted.verify(repair=True)] == [True]
    fitted.fit(config=CONFIG)
    assert results(fitted).equals(before)


@pytest.mark.parametrize("pattern", ["stars/*/tile-*", "stars/*/release.json", "grids/*/models.*", "grids/*/asset.*"])
def test_verify_names_what_it_cannot_repair(fitted, pattern):
    path = next(fitted.store.root.glob(pattern))
    truncate(path)
    assert [(found.path, found.fault, found.repaired) for found in fitted.verify(True)] == [(path, "damaged", False)]


def test_a_stray_tile_is_not_read_and_a_lost_one_is_not_passed_over(fragmented):
    tile = max(fragmented.store.root.glob("stars/*/tile-*"))
    shutil.copy(tile, tile.with_stem(f"{tile.stem} (copy)"))
    assert value(fragmented, "SELECT count(*) FROM fits") == 100
    tile.unlink()
    for attempt in (lambda: fragmented.sql("FROM fits"), lambda: fragmented.ingest(catalog(1), "two", parent="one")):
        with pytest.raises(CatalogError, match=f"(?s){tile.name}.*db.verify"):
            attempt()


def test_compaction_keeps_every_row(fragmented):
    before, n_files = results(fragmented), len(result_files(fragmented))
    with fragmented.connect() as opened_earlier:
        done = fragmented.compact()
        assert opened_earlier.sql("SELECT count(*) FROM fits").fetchall() == [(100,)]
    assert (done.n_files_before, done.n_files_after) == (n_files, 1) != (1, 1)
    assert results(fragmented).equals(before)
    assert fragmented.verify() == []
    fragmented.ingest(pa.concat_tables([catalog(100), catalog(1, seed=3, source_id=[100])]), "two")
    assert fragmented.fit(config=CONFIG).n_fitted == 1


def test_compaction_refuses_beside_a_fit_a_long_query_or_damage(fragmented, monkeypatch):
    monkeypatch.setattr("catalogdb.storage.store.PATIENCE_SECONDS", 0)
    before, key = contents(fragmented), value(fragmented, "SELECT config_key FROM configs")
    with locked(fragmented.store.paths.writers_lock(key), shared=True), pytest.raises(CatalogError, match="A fit"):
        fragmented.compact()
    with fragmented.query("FROM fits"), pytest.raises(CatalogError, match="A query"):
        fragmented.compact()
    assert contents(fragmented) == before
    flip_a_bit(result_files(fragmented)[-1])
    with pytest.raises(CatalogError, match="verify"):
        fragmented.compact()


def test_a_crash_in_the_middle_of_the_swap_is_mended_on_opening(fitted):
    before, key = results(fitted), value(fitted, "SELECT config_key FROM configs")
    fitted.store.paths.results(key).rename(fitted.store.paths.next_results(key))
    assert results(catalogdb.open(fitted.store.root)).equals(before)


def test_dropping_a_release_asks_and_keeps_what_another_shares(fitted):
    fitted.ingest(catalog(60).take(np.arange(20)), "two")
    shared, before = results(fitted, "two"), contents(fitted)
    assert command("drop", fitted, "release", "one", answer="n\n").exit_code == 1
    assert contents(fitted) == before
    assert command("drop", fitted, "release", "one", answer="y\n").exit_code == 0
    assert results(fitted, "two").equals(shared)
    assert value(fitted, "SELECT count(*) FROM _results") == len(shared) == 20


def test_a_grid_can_be_dropped_only_after_its_configs(fitted):
    with pytest.raises(CatalogError, match="config default"):
        fitted.drop("grid", "tiny")
    fitted.drop("config", "default")
    fitted.drop("grid", "tiny")
    assert set(fitted.status().disk_bytes) == {"runs", "stars"}
    assert "tiny" not in fitted.store.paths.views.read_text()


def test_status_by_stretches_counts_what_the_views_show(db, small_pieces):
    stars = catalog(200)
    twins = stars.slice(0, 70).set_column(0, "source_id", pa.array(np.arange(200, 270)))  # these share results
    db.ingest(pa.concat_tables([stars, twins]), "one")
    db.fit(config=CONFIG | {"poor_fit_p_value": 0.5}, where="source_id % 3 > 0 AND dec > -30")
    db.ingest(pa.concat_tables([stars.slice(100), catalog(30, seed=1)]), "two")
    counts = """SELECT release, count_if(status = 'ok'), count_if(status = 'poor_fit'),
        (SELECT count(*) FROM pending WHERE release = fits.release) FROM fits GROUP BY release ORDER BY release"""
    expected = [tuple(row.values()) for row in db.sql(counts).to_pylist()]
    assert [(row.release, row.n_ok, row.n_poor_fit, row.n_pending) for row in db.status().progress] == expected
    assert all(all(row) for row in expected)


def test_status_does_not_take_lost_results_for_pending_stars(fitted):
    shutil.rmtree(fitted.store.paths.fits)
    with pytest.raises(CatalogError, match="verify"):
        fitted.status()


@pytest.mark.parametrize("where", [None, "dec > 0 AND status = 'ok'"])
def test_a_diff_by_stretches_sums_up_the_rows_of_its_query(db, small_pieces, where):
    stars = catalog(240)
    moved = catalog(60, seed=1).slice(30)
    renamed = stars.slice(60, 10).set_column(0, "source_id", [np.arange(300, 310)])
    remeasured = stars.slice(70, 30).set_column(3, "parallax", [np.full(30, 0.8)])
    db.ingest(stars.slice(0, 200), "one")
    db.ingest(pa.concat_tables([moved, renamed, remeasured, stars.slice(100)]), "two")
    for release in ("one", "two"):
        db.fit(release, CONFIG, where="source_id % 9 > 0")
    db.fit("two", CONFIG | {"min_ess": 60}, name="other", where="source_id % 4 > 0")
    id_map = {"old": np.arange(60, 70), "new": np.arange(309, 299, -1)}
    for diff in (
        db.diff_releases("one", "two", where=where),
        db.diff_releases("one", "two", where=where, id_map=id_map),
        db.diff_configs("default", "other", where=where),
    ):
        rows = db.sql(diff.query, format="polars")
        counts = [(rows["change"] == change).sum() for change in ("added", "removed", "changed")]
        assert [diff.n_added, diff.n_removed, diff.n_changed] == counts and all(counts)
        shifts, sigmas, distance = rows["distance_shift"].abs(), rows["distance_sigmas"].abs(), diff.movements[0]
        found = distance.median_shift, distance.max_shift, distance.median_sigmas, distance.max_sigmas
        assert found == pytest.approx((shifts.median(), shifts.max(), sigmas.median(), sigmas.max()), rel=1e-6)


def test_a_tile_is_measured_by_its_own_rows_and_not_by_the_batch_that_they_were_cut_from(db, monkeypatch):
    monkeypatch.setattr("catalogdb.ingest.sorting.BATCH_ROWS", 10)
    monkeypatch.setattr("catalogdb.storage.tiles.TILE_BYTES", 60_000)  # under half of the catalog
    db.ingest(catalog(1000), "one")
    assert 2 <= len(list(db.store.root.glob("stars/*/tile-*"))) <= 4
