"""A database that 0.1.0 wrote opens whole. write_format_1.py made it."""

import json

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

import catalogdb

SUPERSEDED = "802c8f13caa90b3e"  # the key of the fit that lost the name "default"


def in_order(table):
    """Columns as lists, with the rows sorted on whatever is not floating point, and then on the rest."""
    flat = [field for field in table.schema if not pa.types.is_nested(field.type)]
    keys = [(field.name, "ascending") for field in sorted(flat, key=lambda field: pa.types.is_floating(field.type))]
    return table.sort_by(keys).to_pydict()


def assert_views_unchanged(db, folder):
    saved = sorted(folder.glob("*.parquet"))
    assert len(saved) == 26
    for path in saved:
        expected = pq.read_table(path)
        if "config" in expected.column_names and path.stem not in ("configs", "runs"):
            expected = expected.filter(pc.field("config") != SUPERSEDED)
        found = db.sql(f"FROM {path.stem}").select(expected.column_names)
        assert [str(kind).partition("<")[0] for kind in found.schema.types] == [
            str(kind).partition("<")[0] for kind in expected.schema.types
        ]
        if path.stem == "residuals":  # computed when queried, so the last bit is the processor's
            assert in_order(found) == {name: pytest.approx(cells) for name, cells in in_order(expected).items()}
        else:
            assert in_order(found) == in_order(expected), path.stem
    moved = pq.read_table(folder / "fits.parquet").filter(pc.field("config") == SUPERSEDED)
    assert len(moved) > 0 and in_order(db.sql("FROM superseded_fits").select(moved.column_names)) == in_order(moved)


def test_every_view_has_the_rows_that_it_had(unpacked):
    db = catalogdb.open(unpacked / "db")
    assert_views_unchanged(db, unpacked / "views")
    assert db.verify() == []


def test_its_dust_map_answers_exports_and_is_a_prior(unpacked):
    db = catalogdb.open(unpacked / "db")
    (pixel,) = db.sql("FROM dust_tiles WHERE name = 'map'").to_pylist()
    assert pixel["held_out_av_mean"] is None
    db.dust.export("map", unpacked / "map.h5")
    db.dust.import_file(unpacked / "map.h5", "copy")
    for name in ("map", "copy"):
        (av,) = db.dust.query(name, 90, 20, 10 ** (pixel["distance_moduli"][72] / 5 - 2))["av"].to_pylist()
        assert av == pytest.approx(pixel["av_mean"][72], abs=1e-5) and av > 0.5
    assert db.plot.dust_sky("map", 2).axes[0].images[0].get_array().count() > 0
    db.fit("dr1", {"grid": "field", "dust_map": "map"}, name="again")
    assert len(db.sql("FROM fits WHERE config = 'again' AND dust_prior = 'map'")) > 30


def test_its_stars_make_a_new_map(unpacked):
    db = catalogdb.open(unpacked / "db")
    assert db.dust.build("dr2", {"grid": "field"}, name="new").asset.metadata["n_stars"] > 30


def test_its_resolved_fits_stay_until_they_are_refitted_to_the_same_means(unpacked):
    db = catalogdb.open(unpacked / "db")
    query = (
        "SELECT av_mean, loga_mean, chi2_min FROM {} WHERE release = 'galaxy' AND n_detected IS {} ORDER BY source_id"
    )
    before = db.sql(query.format("fits", "NULL"))
    assert db.fit("galaxy", "resolved").n_pending == len(before) == 12
    assert db.sql(query.format("superseded_fits", "NULL")) == before
    for old, new in zip(before.columns, db.sql(query.format("fits", "NOT NULL")).columns, strict=True):
        assert new.to_pylist() == pytest.approx(old.to_pylist(), rel=1e-3, abs=1e-4)


def test_its_field_fits_stay_until_they_are_refitted_with_todays_galaxy(unpacked, tmp_path):
    db = catalogdb.open(unpacked / "db")
    chosen = "WHERE release = 'dr2' AND config = 'default'"
    [[star, old_key]] = (
        row.values()
        for row in db.sql(f"SELECT min(source_id), min(config_key) FROM fits {chosen} AND status = 'ok'").to_pylist()
    )
    assert db.plot.corner(star, "dr2", "default", quantities=["distance", "teff"]).axes
    assert db.sql(f"SELECT count(teff) = count(*) FROM draws {chosen}")[0].to_pylist() == [True]

    report = db.fit("dr2", "default")
    assert report.n_pending > 0 and report.renamed_keys == (old_key,)
    [settings] = db.sql("SELECT settings FROM configs WHERE config_key = ?", [report.config_key])[0].to_pylist()
    assert json.loads(settings)["thin_disk_feh"] is None


def test_its_cluster_fit_is_reported_drawn_and_exported(unpacked, tmp_path):
    db = catalogdb.open(unpacked / "db")
    cluster = db.clusters.open("cluster")
    assert "The errors are statistical" in str(cluster) and len(cluster.members) == cluster.summary["n_stars"]
    assert db.sql("SELECT label, status FROM clusters").to_pylist() == [{"label": None, "status": "ok"}]
    blue, red = (column.removesuffix("_mag") for column in cluster.isochrone().column_names[1:3])
    assert len(db.plot.cmd(blue, red, cluster="cluster").axes[0].lines) == 1
    db.export(tmp_path / "samples.parquet", release="members", view="cluster_samples")
    assert pq.read_table(tmp_path / "samples.parquet")["loga"] == cluster.samples["loga"]


def test_it_can_be_compacted_and_added_to(unpacked):
    db = catalogdb.open(unpacked / "db")
    assert db.store.format_version == 1
    db.compact()
    assert db.store.format_version == 2
    assert_views_unchanged(db, unpacked / "views")
    db.ingest(None, "dr3", parent="dr2", remove=[0])
    assert db.sql("SELECT count(*) AS n, count(status) AS fitted FROM latest").to_pylist()[0]["n"] == 39
    db.drop("release", "dr1")
    assert db.verify() == []
