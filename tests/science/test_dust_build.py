"""`dust build` as a job: it resumes, shares its work, reuses tiles, and makes a catalog's own prior."""

import numpy as np
import pytest
from command_line import run
from made_up.field_stars import CONFIG, brutus_grid

import catalogdb
from catalogdb.analysis.dust import build
from catalogdb.errors import CatalogError
from catalogdb.models.dust.tiles import DustMap
from catalogdb.regions import Cone
from scripts.turbulent_sky import TurbulentDust, simulate

FIELDS = {"l": 45, "b": 7}, {"l": 135, "b": -7}  # far apart, so each is a tile
FAR = Cone(135, -7, 1, galactic=True)


class Shrouded(TurbulentDust):
    def av(self, *place):
        return super().av(*place) + 1.5


@pytest.fixture(scope="module")
def db(tmp_path_factory):
    db = catalogdb.init(tmp_path_factory.mktemp("own_dust") / "db")
    db.grids.import_file(brutus_grid(tmp_path_factory.getbasetemp()), "brutus")
    dust = TurbulentDust(0)
    for name, n_stars, centre in zip(("near", "far"), (2000, 300), FIELDS, strict=True):
        simulate(db, name, n_stars, dust, CONFIG, radius_deg=0.25, depth_mag=19, **centre)
    db.ingest(
        db.sql(
            "SELECT * EXCLUDE (release, ra, dec) REPLACE (source_id + 2000 * (l > 90)::INT AS source_id) FROM stars"
        ),
        "dr1",
    )
    return db


@pytest.fixture(scope="module")
def own(db, config_file):
    db.fit("dr1", config_file)
    run("dust", "build", db.store.root, "--release", "dr1", "--name", "own", "--refit")
    return DustMap.open(db.store, "own")


@pytest.fixture
def mapped(monkeypatch):
    """The sizes of the tiles that are computed."""
    sizes, map_tile = [], build.map_tile
    monkeypatch.setattr(build, "map_tile", lambda stars, *rest: sizes.append(len(stars.av)) or map_tile(stars, *rest))
    return sizes


@pytest.fixture
def afresh(monkeypatch):
    monkeypatch.setattr(build, "_earlier_tiles", lambda maps: {})


def test_the_map_finds_turbulent_dust(db, own):
    l, b, distance, truth = db.sql("SELECT l, b, true_distance, true_av FROM stars WHERE release = 'dr1'").columns
    found = db.dust.query("own", l, b, distance)
    miss = found["av"].to_numpy() - truth.to_numpy()
    assert np.sqrt(np.mean(miss**2)) < 0.1
    assert 0.55 < np.mean(np.abs(miss) < found["av_std"].to_numpy()) < 0.85
    assert np.mean(found["reliable"].to_numpy()) > 0.95
    assert db.dust.query("own", 46, 7, 1)["av"].to_pylist() == [None]
    assert (
        len(db.sql("FROM dust_tiles WHERE name = 'own' AND held_out_av_std[60] > 0")) == own.asset.metadata["n_pixels"]
    )


def test_a_refit_halves_the_scatter_and_stays_calibrated(db, own):
    before, after = db.sql(
        """SELECT stddev(av_p50 - true_av) AS scatter, avg((true_av BETWEEN av_p16 AND av_p84)::INT) AS covered
        FROM fits JOIN stars USING (release, source_id) WHERE release = 'dr1' GROUP BY config ORDER BY config"""
    ).to_pylist()
    assert after["scatter"] < 0.5 * before["scatter"]
    assert 0.55 < after["covered"] < 0.85


def test_a_well_measured_star_with_dust_of_its_own_overrules_the_map(db, own):
    precise = {"depth_mag": 23, "brighter_than": {"PS_r": 18}, "parallax_error_mas": 0.01, "spectroscopy": True}
    simulate(db, "shrouded", 100, Shrouded(0), CONFIG, radius_deg=0.2, **precise, **FIELDS[0])
    db.dust.refit("own", "shrouded", CONFIG)
    (found,) = db.sql(
        """SELECT count(*) AS n_stars, median(av_p50 - true_av) AS bias,
            avg((true_av BETWEEN av_p025 AND av_p975)::INT) AS covered
        FROM fits JOIN stars USING (release, source_id) WHERE release = 'shrouded' AND dust_prior = 'map'"""
    ).to_pylist()
    assert found["n_stars"] > 50 and abs(found["bias"]) < 0.05 and found["covered"] > 0.85


def test_fits_take_each_pixel_without_its_own_stars(db, own):
    (pixel,) = db.sql("FROM dust_tiles WHERE name = 'own' AND av_mean != held_out_av_mean LIMIT 1").to_pylist()
    place = np.array([pixel["healpix_index"] << 2 * (29 - pixel["healpix_order"])])
    assert own.sightlines(place).av_mean[0].tolist() == pixel["held_out_av_mean"]
    assert own.sightlines(place, as_prior=False).av_mean[0].tolist() == pixel["av_mean"]


def test_independent_pixels_are_no_prior_for_their_own_stars(db):
    db.dust.build("far", CONFIG, name="pixels", order=0, n_clouds=1, max_stars=40)
    with pytest.raises(CatalogError, match="cannot leave a star out"):
        db.dust.refit("pixels", "far")


def test_the_same_command_again_does_nothing(db, own, mapped):
    assert "Nothing pending" in run("dust", "build", db.store.root, "--release", "dr1", "--name", "own", "--refit")
    assert mapped == []


def test_a_run_that_is_cut_short_resumes_on_dask_to_the_same_map(db, own, afresh, mapped, monkeypatch):
    from distributed import LocalCluster

    def one_only(*arguments):
        if mapped:
            raise OSError("the disk is full")
        return map_tile(*arguments)

    map_tile = build.map_tile
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(build, "map_tile", one_only)
        db.dust.build("dr1", name="resumed", threads=1)
    assert "resumed" in str(db.status()) and not db.sql("FROM dust_tiles WHERE name = 'resumed'")
    with pytest.raises(CatalogError, match="'resumed' is unfinished"):
        db.dust.refit("resumed", "dr1")
    with pytest.raises(CatalogError, match="unfinished dust map 'resumed' has other stars"):
        db.dust.build("dr1", name="resumed", region=FAR)
    options = {"processes": False, "n_workers": 2, "host": "127.0.0.1", "protocol": "tcp"}
    with LocalCluster(**options, dashboard_address="127.0.0.1:0") as cluster:
        resumed = db.dust.build("dr1", name="resumed", scheduler=cluster.scheduler_address)
    assert len(mapped) == len(own.asset.metadata["tile_spans"]) == 2
    assert resumed.asset.content_hash == own.asset.content_hash


def test_a_new_release_redoes_only_the_tiles_that_changed(db, own, mapped, monkeypatch):
    db.ingest(
        db.sql("SELECT * EXCLUDE (release, ra, dec) FROM stars WHERE release = 'dr1' AND source_id != 2007"), "dr2"
    )
    copied = db.dust.build("dr2", CONFIG, name="dr2").asset
    assert len(mapped) == copied.provenance["n_tiles_copied"] == 1 and mapped[0] < 300
    monkeypatch.setattr(build, "_earlier_tiles", lambda maps: {})
    assert db.dust.build("dr2", CONFIG, name="dr2_afresh").asset.content_hash == copied.content_hash


def test_other_settings_copy_nothing(db, own, mapped):
    db.dust.build("dr1", CONFIG | {"rv_mean": 3.1}, name="other", region=FAR)
    assert len(mapped) == 1


@pytest.mark.parametrize("where", ["source_id < 22", "true_distance > 3", "source_id < 40 AND true_distance < 4"])
def test_few_stars_make_a_map_with_wide_errors(db, where):
    name = f"few{len(where)}"
    db.dust.build("far", CONFIG, name=name, where=where)
    l, b, distance, truth = db.sql(
        f"SELECT l, b, true_distance, true_av FROM stars WHERE release = 'far' AND {where}"
    ).columns
    found = db.dust.query(name, l, b, distance)
    assert np.mean(np.abs(found["av"].to_numpy() - truth.to_numpy()) < 3 * found["av_std"].to_numpy()) > 0.9


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--name", "own", "--where", "l < 90"], "already exists"),
        (["--name", "a/b"], "name"),
        (["--name", "new", "--where", "source_id < 15"], "needs 20 well-fitted stars"),
        (["--name", "new", "--selection-slope", "9"], "from 0 to 2"),
        (["--name", "new", "--order", "8", "--refit"], "count twice"),
    ],
)
def test_bad_requests_are_refused(db, own, arguments, message):
    with pytest.raises(CatalogError, match=message):
        run("dust", "build", db.store.root, "--release", "dr1", *arguments)
    assert not db.store.paths.unfinished("dust", "new").exists()
