"""The same stars give the same stored rows, whatever file they come in."""

import gzip

import h5py
import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from astropy.io import fits
from astropy.io.ascii import masked
from astropy.table import MaskedColumn, QTable, Table

from catalogdb import CatalogError
from catalogdb.ingest.readers import files, source, text_layout

pytestmark = pytest.mark.filterwarnings("ignore:.*(Implicitly generating an ID|cannot be written)")


def as_astropy(stars):
    return Table(
        {
            name: MaskedColumn([value or 0.0 for value in values], mask=[value is None for value in values])
            if None in values
            else values
            for name, values in stars.to_pydict().items()
        }
    )


def as_text(stars, delimiter=",", null=""):
    rows = [stars.column_names, *(row.values() for row in stars.to_pylist())]
    return "".join(delimiter.join(null if cell is None else str(cell) for cell in row) + "\n" for row in rows)


@pytest.fixture
def expected(db, stars, stored):
    db.ingest(stars, "arrow")
    return stored("arrow")


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.fits", {}),
        ("a.fits.gz", {}),
        ("a.ecsv", {}),
        ("a.csv", {}),
        ("a.vot", {"format": "votable"}),
        ("b.vot", {"format": "votable", "tabledata_format": "binary2"}),
        ("a.tbl", {"format": "ipac"}),
        ("a.txt", {"format": "ascii.fixed_width_two_line", "fill_values": [(masked, "nan")]}),
        ("a.h5", {"path": "data", "serialize_meta": True}),
        ("a.parquet", {}),
    ],
)
def test_files_that_astropy_writes(db, stars, stored, expected, tmp_path, name, options):
    table = as_astropy(stars)
    table.write(tmp_path / name, **options)
    db.ingest(tmp_path / name, "file")
    assert stored("file") == expected


@pytest.mark.parametrize("convert", [pl.from_arrow, as_astropy, pa.Table.to_pydict, pa.Table.to_reader])
def test_tables_in_memory(db, stars, stored, expected, convert):
    db.ingest(convert(stars), "memory")
    assert stored("memory") == expected


SAVED_OTHERWISE = {
    "semicolons": lambda stars: as_text(stars, ";"),
    "decimal commas": lambda stars: as_text(stars, ";").replace(".", ","),
    "tabs": lambda stars: as_text(stars, "\t"),
    "bars": lambda stars: as_text(stars, "|"),
    "padded": lambda stars: as_text(stars, " , "),
    "aligned, with a commented header": lambda stars: "# my stars\n# " + as_text(stars, "   ", "nan"),
    "windows": lambda stars: "\ufeff" + as_text(stars).replace("\n", "\r\n"),
    "title": lambda stars: "Stars of 2024, version 2\n\n" + as_text(stars),
    "spreadsheet title": lambda stars: "Stars,,,,,,,,,\n,,,,,,,,,\n" + as_text(stars) + ",,,,,,,,,\n",
    "comments and blank lines": lambda stars: as_text(stars).replace("\n", "\n\n# checked\n"),
    "a row commented out": lambda stars: as_text(stars) + "#" + as_text(stars).splitlines()[1],
    "blanks and quotes": lambda stars: as_text(stars, " ", '""'),
    "words for null": lambda stars: as_text(stars, null="NULL"),
    "minus signs": lambda stars: as_text(stars).replace("-", "−"),
    "closing delimiter": lambda stars: as_text(stars).replace("\n", ",\n"),
    "upper case": lambda stars: as_text(stars.rename_columns([*map(str.upper, stars.column_names[:-1]), "note"])),
    "units row": lambda stars: as_text(stars).replace("\n", "\n,deg,deg,mas,mas,mag,mag,mag,mag,\n", 1),
    "units in the header": lambda stars: as_text(stars).replace(",ra,", ",ra [deg],"),
    "a total with fewer cells": lambda stars: as_text(stars) + "Total: 4 stars\n",
    "psql's count": lambda stars: as_text(stars, " | ") + "(4 rows)\n",
    "subtotals": lambda stars: (
        as_text(stars).replace("bright\n", "bright\nSubtotal,1,2,,,,,,,\n") + "Total,1,2,,,,,,,\n"
    ),
    "rows below a total": lambda stars: as_text(stars) + "Mean,1,2,,,,,,,\nN,4,4,,,,,,,\n",
    "a footnote": lambda stars: as_text(stars) + "From Smith (2020),,,,,,,,,\n",
    "two files joined": lambda stars: as_text(stars[:2]) + as_text(stars[2:]),
}


@pytest.mark.parametrize("way", SAVED_OTHERWISE)
def test_text_as_people_save_it(db, stars, stored, expected, tmp_path, way):
    (tmp_path / "stars.csv").write_bytes(SAVED_OTHERWISE[way](stars).encode())
    assert db.ingest(tmp_path / "stars.csv", "text").n_set_aside == 0
    assert stored("text") == expected


@pytest.mark.parametrize(("encoding", "delimiter"), [("utf-16", "\t"), ("cp1252", ";")])
def test_the_encodings_that_excel_writes(db, stars, stored, tmp_path, encoding, delimiter):
    (tmp_path / "a.txt").write_bytes(as_text(stars, delimiter).replace("Muller", '"Müller; b"').encode(encoding))
    db.ingest(tmp_path / "a.txt", "a")
    assert stored("a")["note"] == ["bright", "red", "Müller; b", "plain"]


def test_several_files_and_gzip(db, stars, stored, expected, tmp_path):
    (tmp_path / "a.tsv.gz").write_bytes(gzip.compress(as_text(stars[:2], "\t").encode()))
    pq.write_table(stars[2:], tmp_path / "b.parquet")
    db.ingest([tmp_path / "a.tsv.gz", tmp_path / "b.parquet"], "mixed")
    assert stored("mixed") == expected


def test_a_partitioned_folder_keeps_its_partition_column(db, stars, stored, expected, tmp_path):
    pq.write_to_dataset(stars, tmp_path / "set [1]", partition_cols=["note"])
    db.ingest(tmp_path / "set [1]", "folder")
    assert stored("folder") == expected


def test_a_hats_collection_is_read_without_its_margins(db, stars, stored, expected, tmp_path):
    for table in ("main", "main_margin"):
        (folder := tmp_path / "hats" / table / "dataset/Norder=0/Dir=0").mkdir(parents=True)
        pq.write_table(stars.append_column("_healpix_29", pa.array([0] * 4)), folder / "Npix=4.parquet")
        pq.write_table(stars, folder.parents[1] / "data_thumbnail.parquet")
    (tmp_path / "hats/collection.properties").write_text("#HATS\nhats_primary_table_url=main\n")
    db.ingest(tmp_path / "hats", "hats")
    assert stored("hats") == expected


def test_hdf5_groups_and_the_choice_of_table(db, stars, stored, expected, tmp_path):
    with h5py.File(path := tmp_path / "a.h5", "w") as file:
        for name, values in stars.to_pydict().items():
            file[f"stars/{name}"] = [np.nan if value is None else value for value in values]
        file["stars/parallax"].attrs["unit"] = "mas"
        file["log"] = np.zeros(3, [("time", float)])
    with pytest.raises(CatalogError, match=r"`table` one of: /log, /stars"):
        db.ingest(path, "groups")
    db.ingest(path, "groups", table="stars")
    assert stored("groups") == expected


def test_a_later_fits_extension_is_mentioned_and_can_be_chosen(db, stars, tmp_path):
    hdus = [fits.BinTableHDU(as_astropy(part), name=name) for name, part in (("A", stars[:1]), ("B", stars[1:]))]
    fits.HDUList([fits.PrimaryHDU(), *hdus]).writeto(path := tmp_path / "two.fits")
    assert "holds 2 tables" in db.ingest(path, "first").notes[0]
    assert db.ingest(path, "second", table="B").n_stars == 3


@pytest.mark.parametrize("name", ["a.fits", "a.ecsv", "a.vot", "a.h5", "a.parquet", "a.tbl", None])
def test_declared_units_are_honoured(db, stars, stored, expected, tmp_path, name):
    table = QTable(as_astropy(stars[:2]).filled(np.nan))
    for column, unit, factor in (
        ("parallax", "arcsec", 1e-3),
        ("parallax_error", "uarcsec", 1e3),
        ("ra", "rad", np.pi / 180),
    ):
        table[column] = table[column] * factor
        table[column].unit = unit
    if name:
        options = {
            "a.vot": {"format": "votable"},
            "a.tbl": {"format": "ipac"},
            "a.h5": {"path": "x", "serialize_meta": True},
        }
        Table(table).write(tmp_path / name, **options.get(name, {}))
    db.ingest(tmp_path / name if name else table, "units")
    for column in ("parallax", "parallax_error", "ra"):
        assert stored("units")[column] == pytest.approx(expected[column][:2], rel=1e-12)


def test_sexagesimal_positions(ingested):
    found = ingested({"ra": ["01:30:00", "23 59 59.9"], "dec": ["-00:30:00", "+10 06 36"], "PS_g_mag": [15, 15]})
    assert found["ra"] == pytest.approx([22.5, 360 - 1.5 / 3600])
    assert found["dec"] == pytest.approx([-0.5, 10.11])


def test_a_late_row_widens_the_types_that_the_first_rows_suggested(db, stored, tmp_path, monkeypatch):
    monkeypatch.setattr(text_layout, "BLOCK_BYTES", 200)
    rows = [f"{n},1,2,15,1,,1,1," for n in range(99)] + ["J99,1,2,15,1.5,4583627001381815937,007,yes,"]
    (tmp_path / "a.csv").write_text("\n".join(["source_id,ra,dec,PS_g_mag,real,long,code,word,void", *rows]))
    db.ingest(tmp_path / "a.csv", "late")
    last = {name: values[-1] for name, values in stored("late").items()}
    assert [last[name] for name in ("source_id", "real", "long", "code", "word", "void")] == [
        *("J99", 1.5, 4583627001381815937, "007", "yes", None)
    ]


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        (["1.0", "2.0"], [1, 2]),
        (["1.1", "1.10"], None),
        (["12e3", "5"], None),
        (["007", "8"], None),
        (["#1", "a"], None),
    ],
)
def test_ids_in_text(db, stored, tmp_path, written, expected):
    (tmp_path / "a.csv").write_text("source_id,ra,dec,PS_g_mag\n" + "".join(f"{each},1,2,15\n" for each in written))
    db.ingest(tmp_path / "a.csv", "ids")
    assert stored("ids")["source_id"] == (expected or written)


def test_results_do_not_depend_on_the_batches(db, stored, monkeypatch, tmp_path):
    random = np.random.default_rng(0)
    columns = {name: random.uniform(1, 40, 5000) for name in ("l", "b", "PS_g_mag")}
    Table(columns).write(tmp_path / "a.fits")
    db.ingest(columns, "whole", number_rows=True)
    monkeypatch.setattr(source, "batch_rows", lambda n_columns: 333)
    db.ingest(tmp_path / "a.fits", "pieces", number_rows=True)
    assert stored("pieces") == stored("whole")


@pytest.mark.parametrize("name", ["a.fits", "a.parquet", "a.vot", "a.h5", "a.csv", "a.csv.gz", "a.tbl"])
def test_a_file_that_is_cut_short_is_refused(db, stars, tmp_path, name):
    path = tmp_path / name
    options = {"a.vot": {"format": "votable"}, "a.tbl": {"format": "ipac"}, "a.h5": {"path": "x"}}
    if name == "a.csv.gz":
        path.write_bytes(gzip.compress(as_text(stars).encode()))
    else:
        as_astropy(stars).write(path, **options.get(name, {}))
    path.write_bytes(path.read_bytes()[: -2800 if name == "a.fits" else -40])
    with pytest.raises(CatalogError, match=rf"{name}.*cut short"):
        db.ingest(path, "cut")
    assert db.sql("FROM releases").num_rows == 0


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "is empty"),
        (b"source_id,ra,dec,PS_g_mag\n", "no rows"),
        (b"1,2,3,15\n2,2,3,15\n", "no line that names"),
        (b"source_id,ra,ra,PS_g_mag\n1,2,3,15\n", "more than one column named 'ra'"),
        (bytes(range(256)), "UTF-8"),
        (b"source_id,ra,dec,PS_g_mag\n4.58363E+18,2,3,15\n", "floating-point"),
        (b"x" * 2_000_000, "limit"),
        (b'source_id,ra,dec,PS_g_mag,note\n1,2,3,15,"a\n2,2,3,15,b\n', "not closed"),
    ],
    ids=range(8),
)
def test_unusable_text_names_its_fault(db, tmp_path, content, message):
    (tmp_path / "a.csv").write_bytes(content)
    with pytest.raises(CatalogError, match=message):
        db.ingest(tmp_path / "a.csv", "bad")


def test_a_format_that_cannot_stream_has_a_limit(db, stars, tmp_path, monkeypatch):
    as_astropy(stars).write(tmp_path / "a.fits.gz")
    monkeypatch.setattr(files, "MOST_UNSTREAMED_BYTES", 5000)
    with pytest.raises(CatalogError, match="read whole"):
        db.ingest(tmp_path / "a.fits.gz", "big")


def test_aligned_blanks_with_quoted_cells_as_topcat_writes_them(db, stored, tmp_path):
    (tmp_path / "a.txt").write_text(
        "# source_id ra   dec  PS_g_mag PS_g_mag_err name\n"
        '  1         10.0 20.0 15.0     0.1          "the ""A"" star"\n'
        '  2         11.0 20.0 ""       ""           other\n'
    )
    db.ingest(tmp_path / "a.txt", "a")
    assert (stored("a")["name"], stored("a")["PS_g_flux"][1]) == (['the "A" star', "other"], None)
