"""Storing, dividing, resuming and sharing population fits, with a fitter that takes no time."""

import shutil
import threading

import numpy as np
import pytest
from astropy.io import fits
from astropy.table import Table
from astropy.wcs import WCS
from command_line import run
from hypothesis import given
from hypothesis import strategies as st
from made_up.beast import fitted_database
from made_up.population import N_DRAWS, QuickFitter
from typer.testing import CliRunner

import catalogdb
from catalogdb import CatalogError, CatalogWarning
from catalogdb.analysis.populations.request import Request
from catalogdb.base.cells import SquareCells
from catalogdb.base.files import locked
from catalogdb.cli.app import app
from catalogdb.export.columns import meaning_of
from catalogdb.regions import Cone
from catalogdb.storage.asset_kinds import POPULATION_VIEWS
from catalogdb.wording import argument

CONFIG = {"grid": "phat", "noise_model": "phat"}


@pytest.fixture(scope="module")
def template(phat, tmp_path_factory):
    """The release `b15`, and then the same stars as `pixels`, with no sky positions and a column `field`."""
    db = fitted_database(phat, tmp_path_factory.mktemp("regions"))
    catalog = Table(phat.catalog)
    catalog.remove_columns(["ra", "dec"])
    catalog["field name"] = np.ma.array(["it's", "south"] * 97 + ["tiny"] * 2 + [""] * 4, mask=[0] * 196 + [1] * 4)
    db.ingest(catalog, "pixels", survey="phat")
    return db.store.root


@pytest.fixture
def db(template, tmp_path):
    return catalogdb.open(shutil.copytree(template, tmp_path / "db"))


@pytest.fixture(autouse=True)
def quick(monkeypatch):
    fitter = QuickFitter()

    def make(request, stars):
        fitter.options, fitter.single = request.options, request.single
        return fitter

    monkeypatch.setattr(Request, "fitter", make)
    return fitter


def rows(db, query):
    return db.sql(query).to_pylist()


def contents(db, name):
    return [db.sql(f"SELECT * EXCLUDE (name) FROM {view} WHERE name = '{name}'") for view in POPULATION_VIEWS]


def interrupt_after(quick, n_fits, error=KeyboardInterrupt):
    def before(stars):
        if len(quick.calls) > n_fits:
            raise error

    quick.before = before


def test_a_whole_fit_fills_the_views(db, tmp_path):
    (tmp_path / "m31.toml").write_text('grid = "phat"\nnoise_model = "phat"\n[population]\nseed = 3')
    arguments = ("--release", "b15", "--config", tmp_path / "m31.toml", "--name", "m31", "--where", "source_id < 101")
    report = run("population", "fit", db.store.root, *arguments, "--set", "population.min_ess=50")
    assert "a history from 101 of 101 stars" in report and "50.00 ± 0.68" in report and "9.00 to 10.00" in report
    assert run("population", "show", db.store.root, "m31") == report
    assert run("population", "list", db.store.root).splitlines() == report.splitlines()[:1]
    (row,) = rows(db, "FROM populations")
    assert (row["name"], row["label"], row["status"], row["feh_early_p50"]) == ("m31", None, "ok", None)
    percentiles = [row[f"av_{each}"] for each in ("p025", "p16", "p50", "p84", "p975")]
    assert percentiles == pytest.approx([49.05, 49.32, 50, 50.68, 50.95])
    stored = db.populations.open("m31")
    assert stored.asset.provenance["settings"]["population"].items() >= {"seed": 3, "min_ess": 50}.items()
    by_age = "SELECT loga_min, loga_max, {} AS sfr FROM {} GROUP BY ALL ORDER BY 1"
    medians = db.sql(by_age.format("median(sfr)", "history_samples"))["sfr"]
    np.testing.assert_allclose(db.sql(by_age.format("sfr_p50", "histories"))["sfr"], medians)
    np.testing.assert_allclose(np.median(stored.fit().history["sfr"], axis=0), medians)
    assert len(stored.samples) == N_DRAWS and "populations: m31" in str(db.status()) and db.verify() == []

    for view in POPULATION_VIEWS:
        assert [name for name in db.sql(f"FROM {view}").column_names if not meaning_of(name, view).description] == []
    run("export", db.store.root, tmp_path / "sfh.ecsv", "--release", "b15", "--view", "histories")
    assert Table.read(tmp_path / "sfh.ecsv")["sfr_p50"].unit == "solMass / yr"
    db.export(tmp_path / "row.fits", release="b15", view="populations", where="name = 'm31'")
    assert db.results("b15", view="populations", columns=["av"]).colnames == ["av_p50", "av_p16", "av_p84"]
    run("drop", db.store.root, "population", "m31", "--yes")
    assert rows(db, "SELECT name, label FROM populations") == []
    with pytest.raises(CatalogError, match="no such rows"):
        db.export(tmp_path / "none.csv", view="histories")


def test_a_single_population_has_no_history(db):
    stored = db.populations.fit("b15", name="one", single=True, region=Cone(11.2, 41.9, 0.004))
    assert 5 < stored.summary["n_stars"] < 150 and len(stored.history) == len(stored.fit().loga_edges) == 0
    with pytest.raises(CatalogError, match="has no history"):
        db.plot.history("one")


def test_the_population_table_is_no_part_of_a_stars_key(db):
    assert db.fit("b15", CONFIG | {"population": {"seed": 5}}, name="phat").n_pending == 0
    assert db.populations.fit("b15", name="a").asset.provenance["settings"]["population"]["seed"] == 5
    assert db.populations.fit("b15", CONFIG | {"population_prior": "own"}, name="own").summary["status"] == "ok"
    with pytest.raises(CatalogError, match="Did you mean 'seed'"):
        db.fit("b15", CONFIG | {"population": {"sead": 5}})


def test_regions_by_a_column(db, quick):
    def fail(stars):
        if 1 in stars["source_id"].to_pylist():
            raise ZeroDivisionError("division by zero")

    quick.before = fail
    report = str(db.populations.fit("pixels", CONFIG, name="fields", group_by="field name"))
    assert [tuple(row.values()) for row in rows(db, "SELECT label, status, n_selected, av_p50 FROM populations")] == [
        ("it's", "ok", 97, pytest.approx(96)),
        ("south", "failed", 97, None),
        ("tiny", "too_few_stars", 2, None),
    ]
    assert "ZeroDivisionError" in report and "Left out: 4 stars" in report
    with pytest.raises(CatalogError, match="name one with `label`"):
        db.populations.open("fields").fit()
    stored = db.populations.fit("pixels", CONFIG, name="sql", group_by="source_id // 16")
    assert stored.regions["label"].to_pylist() == [str(number) for number in range(13)]


@pytest.mark.parametrize(
    ("release", "side", "axes"), [("b15", {"cell_arcsec": 8}, ("ra", "dec")), ("pixels", {"cell_pixels": 150}, "xy")]
)
def test_each_star_is_in_the_nearest_cell(db, release, side, axes):
    cells = db.populations.fit(release, CONFIG, name="cells", **side).regions
    stars = db.sql("FROM stars JOIN population_stars USING (release, source_id)")
    assert cells["label"].to_pylist() == ["x0y0", "x1y0", "x0y1", "x1y1"] and len(stars) == 200
    distances = sum(np.subtract.outer(stars[axis].to_numpy(), cells[axis].to_numpy()) ** 2 for axis in axes)
    assert cells["label"].take(distances.argmin(axis=1)).to_pylist() == stars["label"].to_pylist()
    image = db.resolved.av_map(population="cells")
    np.testing.assert_allclose(image.av.ravel(), cells["av_p50"], 1e-6)
    centres = image.wcs.pixel_to_world_values(cells["cell_x"].to_numpy(), cells["cell_y"].to_numpy())
    np.testing.assert_allclose(centres, [cells[axis] for axis in axes], 1e-10)


@given(st.floats(0, 360), st.floats(-90, 90), st.floats(1, 3000), st.integers(0, 9))
def test_cells_cover_their_stars_anywhere_on_the_sky(ra, dec, side, seed):
    from astropy import units as u
    from astropy.coordinates import SkyCoord

    rng = np.random.default_rng(seed)
    stars = SkyCoord(ra, dec, unit="deg").directional_offset_by(rng.uniform(0, 7, 30), rng.random(30) * u.deg)
    positions = stars.ra.deg, stars.dec.deg
    cells = SquareCells.on_sky(lambda: [positions], side)
    numbers = cells.numbers(*positions)
    centres = SkyCoord([cells.centre(number) for number in numbers], unit="deg")
    assert numbers.min() >= 0 and stars.separation(centres).arcsec.max() <= side / np.sqrt(2)
    assert cells.numbers(np.array([ra + 180, np.nan]), np.array([-dec, 0])).tolist() == [-1, -1]


def test_an_interrupted_fit_resumes_to_the_same_tables(db, quick):
    def fit(name, **more):
        return db.populations.fit("b15", name=name, **{"cell_arcsec": 6} | more)

    n_cells = len(fit("straight", threads=3).regions)
    quick.calls.clear()
    interrupt_after(quick, 4)
    with pytest.raises(KeyboardInterrupt):
        fit("broken", threads=1)
    assert len(rows(db, "FROM populations WHERE name = 'broken'")) == 4 and db.verify() == []
    assert f"broken has stopped, and resumes if it is run again: 4 of {n_cells} done" in str(db.status())
    with pytest.raises(CatalogError, match="is unfinished"):
        db.plot.history("broken")
    with pytest.raises(CatalogError, match="other stars, groups or settings"):
        fit("broken", cell_arcsec=7)

    first, second = sorted(db.store.paths.unfinished("populations", "broken").glob("0*/histories.parquet"))[:2]
    first.write_bytes(b"damaged")
    assert [problem.repaired for problem in db.verify(repair=True)] == [True]
    second.unlink()
    quick.before, quick.calls = None, []
    assert "had fitted 2 of the regions" in str(fit("broken")) and len(quick.calls) == n_cells - 2
    assert contents(db, "broken") == contents(db, "straight")
    assert len({fit.asset.content_hash for fit in db.populations.list()}) == 1
    assert not any(db.store.paths.all_unfinished("populations").iterdir()) and db.verify() == []
    assert "nothing was pending" in str(fit("broken")) and len(quick.calls) == n_cells - 2
    with pytest.raises(CatalogError, match="already exists"):
        fit("broken", where="source_id > 0")


def test_an_unfinished_fit_is_dropped_unless_it_is_running(db, quick):
    interrupt_after(quick, 1, MemoryError)
    with pytest.raises(MemoryError):
        db.populations.fit("b15", name="cut", cell_arcsec=8, threads=1)
    with locked(db.store.paths.making_lock("populations", "cut")):
        assert "cut is running" in str(db.status())
        with pytest.raises(CatalogError, match="still being made"):
            db.drop("population", "cut")
    db.drop("population", "cut")
    assert rows(db, "FROM populations") == [] and db.verify() == []


def test_a_second_run_waits_for_the_first(db, quick):
    started, warned = threading.Event(), threading.Event()
    quick.before = lambda stars: (started.set(), warned.wait(30))
    first = threading.Thread(target=lambda: db.populations.fit("b15", name="twice"))
    first.start()
    assert started.wait(30)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("warnings.warn", lambda message, kind, **_: kind is CatalogWarning and warned.set())
        assert db.populations.fit("b15", name="twice").n_earlier == 1
    first.join()
    assert warned.is_set() and quick.calls == [200]


def test_dask_gives_the_same_tables_and_words_errors_for_the_caller(db, quick):
    from distributed import LocalCluster

    from catalogdb import wording
    from catalogdb.fitting.dask_tasks import _spoken

    db.populations.fit("b15", name="threads", cell_arcsec=6)
    options = {"processes": False, "n_workers": 2, "host": "127.0.0.1", "protocol": "tcp"}
    with LocalCluster(**options, dashboard_address="127.0.0.1:0") as cluster:
        arguments = ("--release", "b15", "--name", "dask", "--cell", 6, "--scheduler", cluster.scheduler_address)
        run("population", "fit", db.store.root, *arguments)
    assert contents(db, "dask") == contents(db, "threads")
    with wording.speaking(catalogdb.cli.dialect.CommandLine()):
        job = None, wording.current_dialect()
    assert _spoken("threads", lambda name, _: argument(name), job) == "--threads"


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "source_id < 3"}, "^Only 3 stars"),
        ({"where": "source_id < 0"}, "No star of the release"),
        ({"group_by": "source_id", "where": "source_id < 9"}, "None of the 9 regions could be fitted"),
        ({"group_by": "inside_brik"}, "Did you mean 'inside_brick'"),
        ({"group_by": "1; DROP VIEW stars"}, "not a SQL expression"),
        ({"group_by": "nullif(1, 1)"}, "no group to fit"),
        ({"group_by": "x", "cell_pixels": 3}, "one way at a time"),
        ({"cell_arcsec": float("nan")}, "A cell's side"),
        ({"cell_pixels": 1e-12}, "Use larger ones"),
        ({"cell_arcsec": 5, "release": "pixels"}, "no sky positions.*`cell_pixels`"),
        ({"config": {}}, "for field stars"),
        ({"name": "../up"}, "cannot be used as a name"),
    ],
)
def test_a_refusal_stores_nothing(db, options, message):
    with pytest.raises(CatalogError, match=message):
        db.populations.fit(**{"release": "b15", "config": CONFIG, "name": "no"} | options)
    assert not db.status().unfinished and not db.populations.list() and db.verify() == []


def test_the_map_puts_each_star_in_its_cell(db, tmp_path):
    arguments = ("--release", "b15", "--cell", 2.5, "--disk", "--poor-fits")
    assert "typical error is 1.36" in run("resolved", "av-map", db.store.root, tmp_path / "av.fits", *arguments)
    stars = Table(rows(db, "SELECT source_id, ra, dec FROM stars WHERE release = 'b15'"))
    with fits.open(tmp_path / "av.fits") as file:
        wcs, av, is_fitted = WCS(file[0].header), file[0].data, file["STATUS"].data.ravel() == 0
        cell = np.ravel_multi_index(wcs.world_to_array_index_values(stars["ra"], stars["dec"]), av.shape)
        counts, sums = np.bincount(cell, minlength=av.size), np.bincount(cell, stars["source_id"], av.size)
        assert (is_fitted == (counts >= 5)).all() and 0 < is_fitted.mean() < 1
        np.testing.assert_array_equal(file["NSTARS"].data.ravel(), counts * is_fitted)
        np.testing.assert_allclose(av.ravel(), 2 * sums / np.where(is_fitted, counts, np.nan), 1e-5)
        np.testing.assert_allclose(file["P84"].data - file["P16"].data, 2 * file["ERROR"].data, 1e-4)
        shown = db.plot.av_map(2.5, "b15", disk=True).axes[0].images[0].get_array()
        np.testing.assert_array_equal(shown.filled(np.nan), av)


def test_a_map_from_a_stored_fit_has_its_stars(db, quick, tmp_path):
    db.populations.fit("pixels", CONFIG, name="half", where="source_id < 100")
    quick.calls.clear()
    assert db.resolved.av_map(population="half", cell_pixels=150).n_stars.sum() == sum(quick.calls) == 100
    run("plot", "av-map", db.store.root, tmp_path / "av.png", "--population", "half", "--cell-pixels", 150)
    refusal = CliRunner().invoke(app, ["resolved", "av-map", str(db.store.root), str(tmp_path / "av.png")]).exception
    assert "`catalogdb plot av-map`" in str(refusal)
    with pytest.raises(CatalogError, match=r"db\.plot\.av_map"):
        db.resolved.av_map(population="half", cell_pixels=150).write(tmp_path / "av.jpg")
    db.drop("release", "pixels")
    db.ingest({"source_id": 1, "HST_WFC3_F336W_mag": 20.0}, "pixels")
    with pytest.raises(CatalogError, match="has been replaced"):
        db.resolved.av_map(population="half")


def test_the_history_of_regions_is_their_sum(db, tmp_path):
    stored = db.populations.fit("b15", name="cells", cell_arcsec=8)
    rate, share, _ = db.plot.history("cells").axes
    total = sum(fit.history["sfr"].mean(axis=0) for fit in stored.fits().values())
    np.testing.assert_allclose(rate.lines[0].get_ydata()[::2], total, 0.05)
    np.testing.assert_allclose(np.interp([0.01, 0.1, 1, 10], *share.lines[0].get_data()), [1, 0.8, 0.5, 0], atol=0.02)
    own = stored.history.filter(np.array(stored.history["label"]) == "x1y0")
    np.testing.assert_allclose(db.plot.history("cells", label="x1y0").axes[2].lines[0].get_ydata()[::2], own["feh_p50"])
    run("plot", "history", db.store.root, "cells", tmp_path / "history.png", "--linear")
    with pytest.raises(CatalogError, match="has no region 'x9y9'"):
        db.plot.history("cells", label="x9y9")
