"""XP spectra in each of their layouts."""

import sys

import numpy as np
import pyarrow as pa
import pytest
from astropy import units as u
from astropy.io import fits, votable
from astropy.table import Table, vstack

import catalogdb
from catalogdb import CatalogError
from catalogdb.fitter.xp.bands import WAVELENGTH_NM

IDS = [30343944744320, 5853498713190525696, 7]
FLUX = (1e-15 * np.linspace(1, 2, 343) * [[1], [1.1], [1.2]]).astype(np.float32)
GAIA = {
    "source_id": IDS,
    "ra": [1.0, 2, 3],
    "dec": [4.0, 5, 6],
    "Gaia_RP_DR3_mag": [9.7] * 3,
    "Gaia_RP_DR3_mag_err": [0.01] * 3,
}
NATIVE = {"xp_flux": FLUX.tolist(), "xp_flux_err": (FLUX / 64).tolist()}


@pytest.fixture
def db(tmp_path):
    db = catalogdb.init(tmp_path / "db")
    db.ingest(pa.table(GAIA), "gaia")
    return db


def stored(db, release, column="xp_flux"):
    return db.sql(f"SELECT {column} FROM stars WHERE release = ? ORDER BY ra", [release])[0].to_pylist()


def keys(db, release):
    scan = catalogdb.storage.releases.open_release(db.store, release).scan
    return db.sql(f"SELECT _star_key::VARCHAR FROM {scan} ORDER BY ra")[0].to_pylist()


def as_text(values, brackets="[]"):
    return '"' + brackets[0] + ", ".join(f"{value:.9E}" for value in values) + brackets[1] + '"'


def write_raw(path):
    """As the archive's RAW structure and its bulk files."""
    if path.suffix == ".csv":
        rows = (
            f"{id_},1.0,2.0,{as_text(own, '()')},{as_text(own / 64)}" for id_, own in zip(IDS[:2], FLUX, strict=False)
        )
        path.write_text("\n".join(["source_id,ra,dec,flux,flux_error", *rows, ""]))
    else:
        table = Table({"source_id": IDS[:2], "flux": FLUX[:2], "flux_error": FLUX[:2] / 64})
        table["flux"].unit = table["flux_error"].unit = "W / (m2 nm)"
        table.write(path, format={".xml": "votable", ".ecsv": "ascii.ecsv"}.get(path.suffix))


@pytest.mark.parametrize("suffix", ["csv", "ecsv", "fits", "xml"])
def test_a_join_adds_the_archives_spectra_by_id(db, tmp_path, suffix):
    write_raw(path := tmp_path / f"XP_SAMPLED_RAW.{suffix}")
    assert db.join(path, "both", id_column="source_id").values["xp_flux"] == {"measured": 2}
    assert stored(db, "both") == [*FLUX[:2].tolist(), None]
    db.ingest(pa.table(GAIA | {name: [*own[:2], None] for name, own in NATIVE.items()}), "direct")
    assert keys(db, "both") == keys(db, "direct")
    assert [old == new for old, new in zip(keys(db, "gaia"), keys(db, "both"), strict=True)] == [False, False, True]


def test_files_of_single_stars(db, tmp_path):
    (folder := tmp_path / "spectra").mkdir()
    for id_, flux, suffix in zip(IDS, FLUX, ("fits", "csv"), strict=False):
        table = Table({"wavelength": WAVELENGTH_NM.astype(float), "flux": flux, "flux_error": flux / 64})
        if suffix == "csv":
            table["source_id"] = id_
        table.write(folder / f"XP_SAMPLED-Gaia DR3 {id_}.{suffix}")
    db.join(folder, "both", id_column="source_id")
    assert stored(db, "both") == [*FLUX[:2].tolist(), None]
    nameless = (folder / f"XP_SAMPLED-Gaia DR3 {IDS[0]}.fits").rename(tmp_path / "star.fits")
    with pytest.raises(CatalogError, match="not its star's id"):
        db.join(nameless, "other", id_column="source_id")


def one_star(row):
    return Table({"wavelength": WAVELENGTH_NM.astype(float), "flux": FLUX[row], "flux_error": FLUX[row] / 64})


def write_combined(path):
    """A table for each star, with its id in the table's header."""
    if path.suffix == ".fits":
        tables = [Table(one_star(row), meta={"SOURCEID": id_}) for row, id_ in enumerate(IDS)]
        return fits.HDUList([fits.PrimaryHDU(), *map(fits.table_to_hdu, tables)]).writeto(path)
    document = votable.tree.VOTableFile()
    document.resources.append(resource := votable.tree.Resource())
    for row, id_ in enumerate(IDS):
        resource.tables.append(table := votable.tree.TableElement.from_table(document, one_star(row)))
        table.params.append(votable.tree.Param(document, name="source_id", datatype="long", value=id_))
    return document.to_xml(str(path))


@pytest.mark.parametrize("suffix", ["xml", "fits"])
def test_a_file_with_a_table_for_each_star(db, tmp_path, suffix):
    write_combined(path := tmp_path / f"XP_SAMPLED_COMBINED.{suffix}")
    db.join(path, "all", id_column="source_id")
    assert stored(db, "all") == FLUX.tolist()
    db.join(path, "second", id_column="source_id", parent="gaia", table="2")
    assert stored(db, "second") == [None, FLUX[1].tolist(), None]


def test_rows_for_each_wavelength_in_any_order_and_unit(db):
    rows = vstack([one_star(row) for row in range(3)])
    rows["gaia"], rows["wavelength"] = np.repeat(IDS, 343), rows["wavelength"] * 10 * u.AA
    rows.rename_columns(["wavelength", "flux", "flux_error"], ["lambda", "Flux", "e_Flux"])
    db.join(rows[np.random.default_rng(0).permutation(np.arange(1, len(rows)))], "both", id_column="gaia")
    assert stored(db, "both") == [[None, *FLUX[0, 1:].tolist()], *FLUX[1:].tolist()]
    with pytest.raises(CatalogError, match=f"more than one spectrum for the id {IDS[1]}"):
        db.join(vstack([rows, rows[400:401]]), "bad", id_column="gaia")


def test_other_samplings_are_refused(db):
    shifted = one_star(0)
    shifted["wavelength"], shifted["source_id"] = WAVELENGTH_NM + 1, IDS[0]
    raw = {"source_id": IDS, "flux": FLUX, "flux_error": FLUX / 64}
    for other in (shifted, raw | {"wavelength": np.tile(WAVELENGTH_NM + 1, (3, 1))}, raw | {"flux": FLUX[:, :300]}):
        with pytest.raises(CatalogError, match=r"no XP spectra.*343 samples"):
            db.join(other, "bad", id_column="source_id")


def test_dicts_of_arrays_and_of_one_star(db):
    columns = GAIA | {"xp_flux": FLUX, "xp_flux_err": FLUX / 64}
    db.ingest(columns, "all")
    db.ingest({name: values[1] for name, values in columns.items()}, "one")
    assert stored(db, "all") == FLUX.tolist() and stored(db, "one") == [FLUX[1].tolist()]


def test_the_report_counts_the_spectra_that_no_fit_will_use(db):
    report = db.ingest(GAIA | {"xp_flux": FLUX, "xp_flux_err": FLUX * [[0], [1], [0.01]]}, "poor")
    assert report.values["xp_flux"] == {"measured": 2, "without errors above 0": 1, "too noisy or broken to fit": 1}


def test_later_joins_and_deltas_keep_spectra_and_their_keys(db):
    db.ingest(pa.table(GAIA | NATIVE), "one")
    db.join(pa.table({"source_id": IDS[:1], "teff": [5000.0], "teff_error": [50.0]}), "two", id_column="source_id")
    assert keys(db, "two")[1:] == keys(db, "one")[1:]
    db.join(
        pa.table({"source_id": IDS, "xp_flux": (2 * FLUX).tolist(), "xp_flux_err": NATIVE["xp_flux_err"]}),
        "three",
        id_column="source_id",
    )
    db.ingest(pa.table(GAIA | NATIVE | {"xp_flux_err": (FLUX / 32).tolist()})[2:], "four", parent="three")
    assert stored(db, "four") == FLUX.tolist()
    assert [old == new for old, new in zip(keys(db, "one"), keys(db, "four"), strict=True)] == [False, True, False]


@pytest.mark.parametrize("suffix", ["parquet", "fits", "csv", "ecsv", "vot"])
def test_exports_come_back_whole(db, tmp_path, suffix):
    db.ingest(pa.table(GAIA | {name: [*own[:2], None] for name, own in NATIVE.items()}), "one")
    db.export(path := tmp_path / f"stars.{suffix}", view="stars", release="one")
    db.ingest(path, "again")
    assert stored(db, "again") == stored(db, "one")


def test_stated_units_are_converted_and_wrong_ones_refused(db):
    cgs = Table(GAIA | {"xp_flux": 100 * FLUX, "xp_flux_err": FLUX})
    with pytest.raises(CatalogError, match="times the light of the stars' RP"):
        db.ingest(cgs, "bad")
    with pytest.raises(CatalogError, match="times the light of the stars' RP"):
        db.join(cgs["source_id", "xp_flux", "xp_flux_err"], "bad", id_column="source_id")
    with pytest.raises(CatalogError, match="times the light of the stars' RP"):
        db.ingest(cgs[:1], "bad")
    with pytest.raises(CatalogError, match="not normalized"):
        db.ingest(pa.table(GAIA | NATIVE | {"xp_flux": (1e15 * FLUX).tolist()}), "bad")
    cgs["xp_flux"].unit = "erg / (s cm2 Angstrom)"
    db.ingest(cgs, "good")
    assert np.array(stored(db, "good")) == pytest.approx(FLUX, rel=1e-6, abs=0)


def test_bad_spectra(db):
    odd = [FLUX[0, :100].tolist(), [None, float("nan"), *FLUX[1, 2:].tolist()], []]
    assert db.ingest(pa.table(GAIA | NATIVE | {"xp_flux": odd}), "odd").set_aside == {
        "xp_flux does not have 343 values": 1
    }
    assert stored(db, "odd") == [[None, None, *FLUX[1, 2:].tolist()], None]
    with pytest.raises(CatalogError, match="has 55 values for a star"):
        db.ingest(pa.table(GAIA | NATIVE | {"xp_flux": FLUX[:, :55].tolist()}), "bad")
    with pytest.raises(CatalogError, match="needs both"):
        db.ingest(pa.table(GAIA | {"xp_flux": NATIVE["xp_flux"]}), "bad")
    with pytest.raises(CatalogError, match="spectra and no bands"):
        db.ingest(pa.table({name: GAIA[name] for name in ("source_id", "ra", "dec")} | NATIVE), "bad")


def test_other_arrays_named_flux_stay_as_they_are(db):
    db.ingest(pa.table(GAIA | {"flux": [[1.0, 2.0]] * 3, "flux_error": [[0.1, 0.2]] * 3}), "other")
    assert stored(db, "other", "flux") == [[1, 2]] * 3


def test_coefficients_name_the_extra(db, monkeypatch):
    monkeypatch.setitem(sys.modules, "gaiaxpy", None)
    with pytest.raises(CatalogError, match=r"catalogdb\[xp\]"):
        db.join(pa.table({"source_id": IDS, "bp_coefficients": [[1.0] * 55] * 3}), "both", id_column="source_id")


def test_coefficients_give_what_gaiaxpy_does(db):
    gaiaxpy, rng = pytest.importorskip("gaiaxpy"), np.random.default_rng(0)
    columns = {"source_id": IDS}
    for band in ("bp", "rp"):
        columns[f"{band}_n_parameters"], columns[f"{band}_standard_deviation"] = [55] * 3, [1.3] * 3
        columns[f"{band}_coefficients"] = list(6e4 * np.eye(55)[0] + rng.normal(0, 1, (3, 55)))
        columns[f"{band}_coefficient_errors"] = list(rng.uniform(1, 2, (3, 55)))
        columns[f"{band}_coefficient_correlations"] = list(rng.uniform(-0.02, 0.02, (3, 1485)))
    expected, _ = gaiaxpy.calibrate(pa.table(columns).to_pandas(), save_file=False, release="dr3", disable_info=True)
    columns["rp_coefficients"][2] = None
    db.join(pa.table(columns), "both", id_column="source_id")
    for ours, theirs in (("xp_flux", "flux"), ("xp_flux_err", "flux_error")):
        *spectra, missing = stored(db, "both", ours)
        assert missing is None and np.array(spectra) == pytest.approx(np.stack(expected[theirs][:2]), rel=1e-5, abs=0)
