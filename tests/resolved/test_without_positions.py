"""Catalogs that have only pixels, or no positions at all."""

import re

import numpy as np
import pytest
from astropy.table import Table
from command_line import run
from made_up.beast import fitted_database

from catalogdb.errors import CatalogError
from catalogdb.ingest import sorting
from catalogdb.regions import Cone, Healpix

POSITIONS = ["ra", "dec", "l", "b", "_healpix_29"]


@pytest.fixture(scope="module")
def db(phat, tmp_path_factory):
    """The stars of `b15` again as `pixels`, the newest release, which is sorted from several runs."""
    db = fitted_database(phat, tmp_path_factory.mktemp("pixels"))
    catalog = Table(phat.catalog)
    catalog.remove_columns([name for name in catalog.colnames if name.lower() in POSITIONS])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sorting, "RUN_BYTES", 1)
        assert "no sky positions" in str(db.ingest(catalog, "pixels", survey="phat"))
    db.fit("pixels", config_of(db))
    return db


def config_of(db):
    return db.sql("SELECT config FROM configs")[0][0].as_py()


def test_the_fits_are_those_with_positions(db):
    query = "SELECT source_id, status, av_mean FROM fits WHERE release = ? ORDER BY source_id"
    assert db.sql(query, ["pixels"]) == db.sql(query, ["b15"]) and len(db.sql(query, ["pixels"])) > 100
    assert db.sql("SELECT count(*) - count(status) FROM latest")[0][0].as_py() == len(db.sql("FROM pending")) == 0
    db.compact()
    assert db.verify() == []


@pytest.mark.parametrize("view", ["stars", "fits", "draws", "latest"])
def test_no_view_shows_a_position(db, view):
    counts = db.sql(f"SELECT count(*), count(COLUMNS({POSITIONS})) FROM {view} WHERE release = 'pixels'")
    n_rows, *n_known = (column[0].as_py() for column in counts.columns)
    assert n_rows and not any(n_known)


def test_regions_still_serve_other_releases(db):
    assert len(db.sql("FROM fits WHERE in_moc(_healpix_29, '0/0-11')")) == len(db.sql("FROM latest"))


@pytest.mark.parametrize("view", ["stars", "fits"])
def test_a_region_still_reaches_the_files_of_other_releases(db, view):
    middle = db.sql("SELECT quantile_disc(_healpix_29, 0.5) FROM stars")[0][0].as_py()
    plan = db.sql(f"EXPLAIN (FORMAT json) SELECT source_id FROM {view} WHERE _healpix_29 >= {middle}")[1][0].as_py()
    assert re.search(rf'"Filters": "\(?_healpix_29 ?>= ?{middle}', plan)


def test_exports(db, tmp_path):
    db.export(tmp_path / "fits.fits", where="x > 0")
    assert all(Table.read(tmp_path / "fits.fits")[name].mask.all() for name in POSITIONS)
    run("resolved", "export", db.store.root, tmp_path / "beast", "--where", "source_id < 3")
    stats = Table.read(tmp_path / "beast_stats.fits", 1)
    assert stats["RA"].mask.all() and stats["Name"][2].endswith(" 2")

    db.export(tmp_path / "stars.parquet", view="stars")
    db.ingest(tmp_path / "stars.parquet", "again")
    assert db.sql("SELECT count(*) FROM fits GROUP BY release")[0].unique().to_pylist() == [len(db.sql("FROM latest"))]
    db.drop("release", "again")


def test_plots(db, tmp_path):
    db.plot.report(tmp_path / "report.html")
    assert "On the sky" not in (tmp_path / "report.html").read_text()
    assert db.plot.sed(0).axes and db.plot.scatter("x", "y", color="av_p50").axes


def test_deltas_and_joins_by_id(db):
    db.join({"id": [0], "source_density": [2.0]}, "joined", parent="pixels", id_column="id")
    db.ingest(None, "fewer", parent="joined", remove=[1])
    assert db.fit("fewer", config_of(db)).n_fitted == 1
    assert db.sql("SELECT count(*) - count(status) FROM latest")[0][0].as_py() == 0
    db.drop("release", "fewer")
    db.drop("release", "joined")


def test_what_needs_the_sky_is_refused(db, phat, tmp_path):
    on_sky = {"source_id": [1], "ra": [1.0], "dec": [1.0], "PS_g_mag": [20.0]}
    for action in [
        lambda: db.fit("pixels"),
        lambda: db.fit("pixels", config_of(db), region=Cone(0, 0, 180)),
        lambda: db.export(tmp_path / "a.csv", region=Healpix(0, 0)),
        lambda: db.export(tmp_path / "a.hats"),
        lambda: db.plot.sky(),
        lambda: db.resolved.av_map(5),
        lambda: db.sql("FROM av_map('pixels', ?, 5)", [config_of(db)]),
        lambda: db.noise.density("dense", phat.bands[0]),
        lambda: db.join(on_sky, "joined", radius_arcsec=1),
    ]:
        with pytest.raises(CatalogError, match="no sky positions"):
            action()
    with pytest.raises(CatalogError, match="none in the release 'pixels'"):
        db.ingest(on_sky, "mixed", parent="pixels")


@pytest.mark.parametrize(
    ("columns", "is_accepted"),
    [
        (["HST_WFC3_F336W_mag"], True),
        (["Bessell_V_mag", "X_IMAGE", "Y_IMAGE"], True),
        (["Bessell_V_mag"], False),
        (["HST_WFC3_F336W_mag", "ra"], False),
        (["HST_WFC3_F336W_mag", "my_alpha", "my_delta"], False),
    ],
)
def test_positions_are_not_lost_by_accident(db, columns, is_accepted):
    table = {"source_id": [1]} | {name: np.array([20.0]) for name in columns}
    if not is_accepted:
        with pytest.raises(CatalogError, match="positions=False"):
            db.ingest(table, "trial", dry_run=True)
    assert db.ingest(table, "trial", positions=is_accepted, dry_run=True).n_stars == 1
