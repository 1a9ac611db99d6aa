import json
import shutil

import duckdb
import polars as pl
import pytest
from store.surveys import BANDS, CONFIG, catalog, command, contents, results, value

import catalogdb
from catalogdb import CatalogError
from catalogdb.storage.assets import stage_asset

VIEWS = (
    "stars",
    "photometry",
    "fits",
    "draws",
    "models",
    "offsets",
    "runs",
    "pending",
    "configs",
    "releases",
    "latest",
)


def test_an_empty_database_has_every_view(tmp_path):
    db = catalogdb.init(tmp_path / "db")
    with db.connect() as connection:
        views = [name for (name,) in connection.sql("SHOW TABLES").fetchall()]
        assert {*VIEWS, "dust_tiles", "set_aside", "truth", "noise"} <= set(views)
        assert [view for view in views if connection.sql(f"FROM {view}").fetchall()] == []
    assert {"distance_p50", "logl_p975", "status"} <= set(db.sql("FROM fits").column_names)
    assert "No releases" in command("status", db).output


def test_draws_join_to_models_and_photometry_is_long(fitted):
    assert value(fitted, "SELECT count(logt) FROM draws JOIN models USING (grid, model_id)") == 60 * CONFIG["n_draws"]
    assert fitted.sql("SELECT draw FROM draws WHERE source_id = 3 ORDER BY draw")[0].to_pylist() == list(range(8))
    fluxes = fitted.sql("SELECT band, flux FROM photometry WHERE source_id = 3").to_pylist()
    expected = {band: 10 ** (-0.4 * catalog(60)[f"{band}_mag"][3].as_py()) for band in BANDS}
    assert {row["band"]: row["flux"] for row in fluxes} == pytest.approx(expected)


@pytest.mark.parametrize("folder", ["moved", "it's [a] *$db?", "release=x/config=y"])
def test_a_moved_database_works(fitted, tmp_path, folder):
    before = results(fitted)
    db = catalogdb.open(shutil.move(fitted.store.root, tmp_path / "elsewhere" / folder))
    assert results(db).equals(before)
    db.ingest(catalog(70), "two")
    assert db.fit(config=CONFIG).n_fitted == 70
    db.compact()
    db.drop("release", "two")
    assert results(db).equals(before)
    assert db.verify() == []


def test_plain_duckdb_and_polars_read_the_same(fitted):
    root, connection = fitted.store.root, duckdb.connect()
    connection.execute("SET VARIABLE catalogdb = ?", [str(root)])
    connection.execute((root / "views.sql").read_text())
    for view in VIEWS:
        query = f"FROM {view} ORDER BY ALL"
        assert connection.sql(query).to_arrow_table().equals(fitted.sql(query))

    key = value(fitted, "SELECT config_key FROM configs")
    stars = pl.scan_parquet(root / "stars/release=one/tile-*.parquet")
    joined = stars.join(pl.scan_parquet(root / f"fits/config={key}/*.parquet"), on="_star_key").sort("source_id")
    assert joined.collect()["draw_av"].to_list() == results(fitted)["draw_av"].to_pylist()


@pytest.mark.parametrize("name", ["../out", "a/b", "..", "it's", 'a"b', "a*", "", "/tmp/x", "a\n", "x" * 300])
def test_unsafe_names_are_refused(fitted, name):
    before, neighbours = contents(fitted), list(fitted.store.root.parent.iterdir())
    attempts = [
        lambda: fitted.ingest(catalog(1), name),
        lambda: fitted.fit(name, CONFIG),
        lambda: fitted.fit(config={"grid": name}),
        lambda: stage_asset(fitted.store, "dust", name).__enter__(),
        *(lambda kind=kind: fitted.drop(kind, name) for kind in ("release", "config", "grid")),
    ]
    for attempt in attempts:
        with pytest.raises(CatalogError):
            attempt()
    assert contents(fitted) == before
    assert list(fitted.store.root.parent.iterdir()) == neighbours


def test_a_config_name_is_only_ever_text(fitted):
    name = "../x'); DROP VIEW fits; --$stars"
    fitted.fit(config=CONFIG, name=name)
    assert len(fitted.sql("FROM fits WHERE config = ?", [name])) == 60
    assert fitted.diff_configs("default", name).n_changed == 0
    fitted.drop("config", name)
    assert len(results(fitted)) == 60


def test_only_a_database_of_this_format_opens(db, tmp_path):
    with pytest.raises(CatalogError, match=r"catalogdb\.init"):
        catalogdb.open(tmp_path)
    with pytest.raises(CatalogError, match="is not a database"):
        catalogdb.init(tmp_path)
    db.store.paths.marker.write_text(json.dumps({"format_version": 3}))
    with pytest.raises(CatalogError, match=r"format version 3.*Upgrade"):
        catalogdb.open(db.store.root)


def test_sql_shows_writes_and_explains(fitted, tmp_path):
    assert "logl_p975" in command("sql", fitted, "FROM fits").output
    command("sql", fitted, "SELECT source_id FROM fits ORDER BY ALL LIMIT 2", "--output", tmp_path / "out.csv")
    assert (tmp_path / "out.csv").read_text().split()[1:] == ["0", "1"]
    with pytest.raises(CatalogError, match="distance_p50"):
        fitted.sql("SELECT distance_p51 FROM fits")
    with pytest.raises(CatalogError, match="Nothing is kept"):
        fitted.sql("CREATE TABLE mine AS FROM fits")
    assert len(fitted.sql("CREATE TABLE mine AS FROM fits; FROM mine")) == 60


def test_draws_unpack_each_configs_lists_and_can_be_had_for_listed_stars(fitted):
    fitted.fit(config=CONFIG | {"n_draws": 3}, name="few", where="source_id < 20")
    fitted.fit(config=CONFIG | {"summaries_only": True}, name="none")
    fitted.fit(config=CONFIG | {"ignore_bands": ["PS_g", "PS_r", "PS_i"]}, name="unfitted")
    lists = "SELECT config, source_id, draw_av FROM fits_with_draws WHERE draw_av IS NOT NULL ORDER BY ALL"
    gathered = "SELECT config, source_id, list(av ORDER BY draw) AS draw_av FROM draws GROUP BY ALL ORDER BY ALL"
    assert fitted.sql(gathered).to_pylist() == fitted.sql(lists).to_pylist() != []
    listed = fitted.sql("WITH ids AS (SELECT unnest([3, 3, 41]) AS source_id) FROM draws_of('ids') ORDER BY ALL")
    assert listed.equals(fitted.sql("FROM draws WHERE source_id IN (3, 41) ORDER BY ALL")) and len(listed) == 8 + 3 + 8
    assert {"draws", "residuals"} <= set(fitted.sql("SHOW TABLES")["name"].to_pylist())
