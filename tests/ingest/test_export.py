"""Exports, read back with the libraries that users open them with."""

import json

import h5py
import healpy
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits, votable
from astropy.table import Table
from hypothesis import given
from hypothesis import strategies as st
from ingest.conftest import N_DRAWS, N_STARS
from plain_field import BANDS
from typer.testing import CliRunner

from catalogdb import CatalogError
from catalogdb.cli.app import app
from catalogdb.export import hats
from catalogdb.export.columns import meaning_of
from catalogdb.export.tables import write_table


def provenance_of(path):
    if path.suffix == ".parquet":
        return json.loads(pq.read_schema(path).metadata[b"catalogdb"])
    if path.suffix == ".fits":
        return json.loads(fits.getval(path, "PROVENAN", 1))
    if path.suffix == ".csv":
        return json.loads(path.with_name(f"{path.name}-metadata.json").read_text())["provenance"]
    if path.suffix == ".vot":
        return {info.name: info.value for info in votable.parse(path, verify="exception").iter_info()}
    return Table.read(path).meta


@pytest.mark.parametrize("suffix", [".parquet", ".fits", ".csv", ".ecsv", ".vot"])
def test_fits_come_back_with_their_provenance(fitted, tmp_path, suffix):
    path = tmp_path / f"fits{suffix}"
    assert fitted.export(path) == N_STARS
    expected = fitted.sql("FROM fits ORDER BY source_id")
    table = Table(pq.read_table(path).to_pydict()) if suffix == ".parquet" else Table.read(path)
    assert table.colnames == expected.column_names
    assert table["source_id"].tolist() == list(range(2**62, 2**62 + N_STARS))
    assert list(table["status"]) == expected["status"].to_pylist()
    assert table["distance_p50"].tolist()[:-1] == pytest.approx(expected["distance_p50"].to_pylist()[:-1], rel=1e-7)
    assert table["distance_p50"].tolist()[-1] is None
    assert provenance_of(path)["config_key"] == expected["config_key"][0].as_py()
    if suffix not in (".parquet", ".csv"):
        assert (table["distance_p50"].unit, table["av_mean"].unit, table["mini_p16"].unit) == ("kpc", "mag", "solMass")


@pytest.mark.parametrize("name", ["a.parquet", "a.fits", "a.ecsv", "a.vot", "a.hats"])
def test_exported_stars_are_ingested_as_the_same_stars(fitted, db, stored, tmp_path, name):
    fitted.export(tmp_path / name, view="stars")
    db.ingest(tmp_path / name, "again")
    keys = fitted.sql("SELECT _star_key::BLOB FROM _stars WHERE release = 'stars' ORDER BY source_id")[0]
    assert stored("again")["_star_key"] == keys.to_pylist()
    assert "foreign" not in stored("again")
    assert (
        json.loads(db.sql("SELECT provenance FROM releases")[0][0].as_py())["units"]["speed"].replace(" ", "") == "km/s"
    )


def test_hats_files_hold_their_own_pixels(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr(hats, "MOST_PARTITION_ROWS", 4)
    fitted.export(folder := tmp_path / "catalog", format="hats")
    partitions = Table.read(folder / "partition_info.csv")
    for order, pixel in partitions:
        rows = pq.ParquetFile(folder / f"dataset/Norder={order}/Dir=0/Npix={pixel}.parquet").read()
        assert 0 < len(rows) <= 4
        assert set(healpy.ang2pix(2**order, rows["ra"], rows["dec"], nest=True, lonlat=True)) == {pixel}
    assert pq.read_metadata(folder / "dataset/_metadata").num_rows == N_STARS
    assert f"hats_nrows={N_STARS}\n" in (folder / "hats.properties").read_text()


def test_hats_opens_the_catalog_with_its_sky_map(fitted, tmp_path):
    from hats import read_hats
    from hats.io.skymap import read_skymap
    from hats.io.validation import is_valid_catalog

    fitted.export(folder := tmp_path / "stars.hats")
    catalog, (ra, dec) = read_hats(folder), fitted.sql("SELECT ra, dec FROM fits").columns
    assert is_valid_catalog(folder, strict=True)
    for order in (3, catalog.catalog_info.skymap_order):
        pixels = healpy.ang2pix(2**order, ra, dec, nest=True, lonlat=True)
        assert np.array_equal(read_skymap(catalog, order), np.bincount(pixels, minlength=12 * 4**order))
    assert set(catalog.moc.flatten()) == set(pixels)


@given(st.dictionaries(st.integers(0, 12 * 4**10 - 1) | st.integers(0, 99), st.integers(1, 600_000), min_size=1))
def test_partitions_cover_each_pixel_once(counts):
    partitions = hats.partitions_for(np.array(list(counts)), np.array(list(counts.values())))
    members = [[pixel for pixel in counts if pixel >> 2 * (10 - order) == parent] for order, parent in partitions]
    assert sorted(pixel for pixels in members for pixel in pixels) == sorted(counts)
    assert all(0 < sum(map(counts.get, pixels)) <= hats.MOST_PARTITION_ROWS for pixels in members)


def test_brutus_results(fitted, tmp_path):
    fitted.export(tmp_path / "results.h5")
    expected = fitted.sql("FROM fits_with_draws ORDER BY source_id").to_pydict()
    with h5py.File(tmp_path / "results.h5") as file:
        assert file["labels"]["source_id"].tolist() == list(map(int, expected["source_id"]))
        for name, column in {
            "model_idx": "model_id",
            "samps_dist": "distance",
            "samps_red": "av",
            "samps_dred": "rv",
        }.items():
            assert file[name][:-1].tolist() == expected[f"draw_{column}"][:-1]
        assert file["model_idx"][-1].tolist() == [-99] * N_DRAWS
        assert file["obj_Nbands"][0] == len(BANDS) + 1
        assert file["obj_chi2min"][0] == expected["chi2_min"][0]
        assert file["mc_ess"][:].tolist() == [[ess or 0] * N_DRAWS for ess in expected["ess"]]
        assert file["ml_cov_sar"].shape == (N_STARS, N_DRAWS, 3, 3)


@pytest.mark.parametrize(
    ("arguments", "n_rows"),
    [
        (["--view", "draws"], (N_STARS - 1) * N_DRAWS),
        (["--view", "fits_with_draws", "--where", "status = 'too_few_bands' -- a comment"], 1),
        (["--view", "photometry", "--release", "older"], 1),
        (["--view", "models", "--where", "model_id < 7"], 7),
    ],
)
def test_the_command(fitted, tmp_path, arguments, n_rows):
    result = CliRunner().invoke(app, ["export", str(fitted.store.root), str(tmp_path / "a.fits"), *arguments])
    assert f"Wrote {n_rows} rows" in result.output
    assert len(Table.read(tmp_path / "a.fits")) == n_rows


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("mine.csv", {}, "already exists"),
        ("", {"format": "hats", "overwrite": True}, "holds other things"),
        ("a.xlsx", {}, "does not give a format"),
        ("nowhere/a.csv", {}, "no folder"),
        ("a.csv", {"release": "older"}, "has not been fitted"),
        ("a.csv", {"where": "colour > 1"}, "colour"),
        ("a.csv", {"where": "ra < 0"}, "no such rows"),
        ("a.h5", {"view": "stars"}, "not the view stars"),
        ("a.h5", {"view": "draws"}, "brutus's format.* not the view draws"),
        ("a.hats", {"view": "photometry"}, "needs positions"),
    ],
)
def test_a_refused_export_touches_nothing(fitted, tmp_path, name, options, message):
    (tmp_path / "mine.csv").write_text("mine")
    with pytest.raises(CatalogError, match=message):
        fitted.export(tmp_path / name, **options)
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"mine.csv": "mine"}


def test_a_failure_halfway_keeps_the_old_file(tmp_path):
    def batches():
        yield pa.record_batch({"x": [1]})
        raise OSError("No space left on device")

    (path := tmp_path / "a.parquet").write_text("old")
    with pytest.raises(OSError, match="No space"):
        write_table(pa.RecordBatchReader.from_batches(pa.schema({"x": pa.int64()}), batches()), path, overwrite=True)
    assert {each.name: each.read_text() for each in tmp_path.iterdir()} == {"a.parquet": "old"}


@pytest.mark.parametrize("suffix", [".fits", ".vot", ".ecsv"])
def test_nulls_and_awkward_values(tmp_path, monkeypatch, suffix):
    monkeypatch.setattr("catalogdb.export.stream.BATCH_ROWS", 2)
    columns = {
        "n": [1, None, -(2**62)],
        "x": [None, 1e-300, 2.5],
        "flag": [True, False, True],
        "text": ['<a>,"&', "b", "longest text"],
    }
    write_table(pa.table(columns | {"list": [[1.5], [2.5, 3.5], [4.5]]}), path := tmp_path / f"a{suffix}")
    table = Table.read(path, character_as_bytes=False) if suffix == ".fits" else Table.read(path)
    assert {name: table[name].tolist() for name in columns} == columns
    assert (json.loads if suffix == ".ecsv" else list)(table["list"][1]) == [2.5, 3.5]
    assert write_table(pa.table(columns)[:0], path, overwrite=True) == len(Table.read(path)) == 0


def test_text_does_not_become_a_spreadsheet_formula(tmp_path):
    write_table(pa.table({"=name": ["=1+1", "@x", "-2+cmd|x", "+30 3639"], "x": [-1.5] * 4}), tmp_path / "a.csv")
    assert Table.read(tmp_path / "a.csv")["'=name"].tolist() == ["'=1+1", "'@x", "'-2+cmd|x", "+30 3639"]


def test_every_column_of_every_view_is_described(fitted):
    listed = "SELECT view_name FROM duckdb_views() WHERE NOT internal AND NOT starts_with(view_name, '_')"
    views = fitted.sql(listed)[0].to_pylist()
    columns = {(view, column) for view in views for column in fitted.sql(f"FROM {view} LIMIT 0").column_names}
    undescribed = {(view, column) for view, column in columns if not meaning_of(column, view).description}
    assert undescribed == {("stars", "speed"), ("stars", "foreign"), ("latest", "speed")}


@pytest.mark.filterwarnings("ignore:No table..len")
def test_astropy_finds_the_units_of_a_parquet_file(fitted, tmp_path):
    fitted.export(tmp_path / "a.parquet")
    assert Table.read(tmp_path / "a.parquet")["distance_p50"].unit == "kpc"


def test_no_file_is_removed_under_an_export(fitted, tmp_path, monkeypatch):
    monkeypatch.setattr("catalogdb.storage.store.PATIENCE_SECONDS", 0)
    monkeypatch.setattr("catalogdb.export.api.write_stream", lambda *_: fitted.drop("release", "older"))
    with pytest.raises(CatalogError, match="A query is reading"):
        fitted.export(tmp_path / "a.parquet")
