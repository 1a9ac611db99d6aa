"""Maps from and for dustmaps, through its own classes on small made-up files; and pictures of maps."""

import sys

import h5py
import healpy
import numpy as np
import pytest
from astropy.coordinates import SkyCoord
from astropy.io import fits
from astropy.units import deg, kpc
from command_line import run
from made_up.bayestar import CENTRE

import catalogdb
from catalogdb.errors import CatalogError
from catalogdb.fitter.reddening import reddened_magnitudes
from catalogdb.models.dust.exchange import known
from catalogdb.models.dust.reddening import bundled_av
from catalogdb.models.field.grid import FieldGrid

pytestmark = pytest.mark.filterwarnings("ignore:Configuration file not found", "ignore:invalid escape sequence")


@pytest.fixture
def db(tmp_path):
    return catalogdb.init(tmp_path / "db")


@pytest.fixture
def dustmaps():
    return pytest.importorskip("dustmaps")


def at(db, name, l, b, distances):
    found = db.dust.query(name, l, b, distances)
    return [found[column].to_pylist() for column in ("av", "av_std", "reliable")]


def test_dustmaps_opens_an_export_and_sampling_that_gives_the_map_back(mock_sky, db, dustmaps, tmp_path):
    from dustmaps.bayestar import BayestarQuery

    run("dust", "export", mock_sky.store.root, "mock", path := tmp_path / "ours.h5")
    distances = np.array([0.03, 0.4, 1.3, 50])
    av, spread, reliable = at(mock_sky, "mock", CENTRE["l"], CENTRE["b"], distances)
    places = SkyCoord(np.full(4, CENTRE["l"]) * deg, np.full(4, CENTRE["b"]) * deg, distances * kpc, frame="galactic")
    samples, flags = BayestarQuery(path)(places, mode="samples", return_flags=True)
    assert 3.14 * samples.mean(axis=1) == pytest.approx(av, abs=1e-5) and av[2] > 0.1
    assert 3.14 * samples.std(axis=1) == pytest.approx(spread, abs=1e-5)
    assert flags["reliable_dist"].tolist() == reliable

    db.dust.import_file(path, "file")
    assert at(db, "file", CENTRE["l"], CENTRE["b"], distances)[0] == pytest.approx(av, abs=1e-5)
    db.dust.import_query(BayestarQuery(path), "sampled", order=6)
    l, b = healpy.pix2ang(64, healpy.ang2pix(64, CENTRE["l"], CENTRE["b"], lonlat=True), lonlat=True)
    for ours, theirs in zip(at(db, "sampled", l, b, distances), at(mock_sky, "mock", l, b, distances), strict=True):
        assert ours == pytest.approx(theirs, abs=1e-5)
    with pytest.raises(CatalogError, match="already exists"):
        mock_sky.dust.export("mock", path)


def test_edenhofer_is_integrated_and_ends_at_its_edge(db, dustmaps, tmp_path):
    from dustmaps.edenhofer2023 import Edenhofer2023Query

    edges = np.geomspace(69, 1250, 400)
    mean = fits.ImageHDU(np.full((399, 48), 2e-4), fits.Header({"NSIDE": 2, "ORDERING": "NEST"}), name="MEAN")
    radii = {"radial pixel centers": (edges[1:] + edges[:-1]) / 2, "radial pixel boundaries": edges}
    tables = [fits.BinTableHDU.from_columns([fits.Column(name, "D", array=values)]) for name, values in radii.items()]
    fits.HDUList([fits.PrimaryHDU(), mean, *tables]).writeto(path := tmp_path / "map.fits")
    run("dust", "import-query", db.store.root, "edenhofer2023", "--name", "local", "--file", path, "--order", 2)
    av, _, reliable = at(db, "local", 10, 20, [0.03, 0.569, 1.069, 1.5])
    assert av[:3] == pytest.approx([0, 2.8 * 0.1, 2.8 * 0.2], abs=0.005)
    assert reliable == [True, True, True, False]
    with pytest.raises(CatalogError, match="integrated=True"):
        db.dust.import_query(Edenhofer2023Query(path), "density")


@pytest.mark.parametrize("density", [5e-4, 0.5])  # per pc, and per kpc
def test_leikes_density_is_summed_to_the_side_of_its_box(db, dustmaps, tmp_path, density):
    with h5py.File(path := tmp_path / "cube.h5", "w") as file:
        for name in ("mean", "std"):
            file.create_dataset(name, (256, 256, 256), "f2", fillvalue=density)
    db.dust.import_query("leike2019", "box", file=path, order=2)
    av, _, reliable = at(db, "box", 5, 0, [0.1, 0.25, 0.35])
    assert av[:2] == pytest.approx(np.array([0.05, 0.125]) * 1.086 / 0.818, rel=0.01)
    assert reliable == [True, True, False]


def test_marshall_keeps_its_footprint_errors_and_depth(db, dustmaps, tmp_path):
    with h5py.File(path := tmp_path / "marshall.h5", "w") as file:
        file["l"] = file["b"] = np.zeros((801, 81))
        for name, values in {"dist": [1, 5], "sigma_dist": [0, 0], "A": [0.1, 0.5], "sigma_A": [0.02, 0.02]}.items():
            file[name] = np.tile(values, (801, 81, 1))
    db.dust.import_query("marshall", "plane", file=path, order=4)
    av, spread, reliable = at(db, "plane", 30, 1, [3, 8])
    assert (av[0], spread[0]) == pytest.approx((0.3 / 0.093, 0.02 / 0.093), rel=0.01) and reliable == [True, False]
    assert at(db, "plane", [180, 30], [0, 30], 3)[0] == [None, None]


def test_a_map_without_distances_becomes_a_reddening_map(db, dustmaps, tmp_path):
    ebv = bundled_av()(*healpy.pix2ang(64, np.arange(12 * 64**2), lonlat=True)) / 3.1 * 1.2
    healpy.write_map(path := tmp_path / "lenz.fits", ebv, column_names=["EBV"], dtype=float)
    asset = db.dust.import_query("lenz2017", "hi", file=path, order=6)
    assert asset.kind == "reddening" and asset.provenance["ratio_to_bundled"] == pytest.approx(1.2, rel=0.01)


def test_a_function_that_ignores_distance_does_too(db):
    asset = db.dust.import_query(lambda at: bundled_av()(at.l.deg, at.b.deg), "sum", av_per_unit=0.9, order=6)
    assert asset.kind == "reddening" and asset.provenance["ratio_to_bundled"] == pytest.approx(0.9, rel=0.01)


@pytest.mark.parametrize("name", ["iphas", "chen2014", "decaps"])
def test_maps_of_one_patch_keep_it(db, dustmaps, tmp_path, name):
    """Each has one sightline, which rises by a unit a kpc, to 3 kpc."""
    l, b = healpy.pix2ang(8, 300, nest=True, lonlat=True)
    steps = np.geomspace(0.1, 3, 60)
    with h5py.File(path := tmp_path / "map.h5", "w") as file:
        if name == "iphas":
            kind = [("l", "f4"), ("b", "f4"), ("dist", "f4", 60), ("A0", "f4", (60, 2))]
            file["samples"] = np.array([(l, b, 1000 * steps, steps[:, None] + [-0.1, 0.1])], kind)
        elif name == "chen2014":
            file.update(dists=steps, pix_lb=[[l, b]], A_r=[steps], A_r_err=np.full((1, 60), 0.1))
        else:
            info = {"healpix_index": 300, "converged": 1, "infilled": 0, "DM_reliable_min": 5, "DM_reliable_max": 12.4}
            file.update({f"pixel_info/{key}": [value] for key, value in info.items()}, mean=[[steps]])
            file["pixel_info"].attrs.update(nside=8, n_samples=0, DM_bin_edges=5 * np.log10(steps) + 10)
    asset = db.dust.import_query(name, "patch", file=path, order=3)
    av, spread, reliable = at(db, "patch", l, b, [1.5, 4])
    factor = {"iphas": 1, "chen2014": 1 / 0.834, "decaps": 3.32}[name]
    assert (av[0], spread[0]) == pytest.approx((1.5 * factor, 0.1 * factor * (name != "decaps")), rel=0.01)
    assert reliable == [True, False] and asset.metadata["n_pixels"] == 1


def test_the_divisors_are_the_models_own_extinctions(db):
    bands = ["2MASS_Ks", "PS_r", "Gaia_G_DR3", "Gaia_BP_DR3", "Gaia_RP_DR3"]
    grid = FieldGrid.open(db.store, db.grids.builtin(bands).name)
    labels = grid.labels()
    sun = np.argmin(np.hypot(np.hypot(labels["logt"] - 3.761, labels["logl"] / 10), labels["feh"] / 10))
    clear, dusty = (reddened_magnitudes(grid.coefficients(bands)[sun], av, 3.32) for av in (0.0, 1.0))
    ks, r, g, bp, rp = dusty - clear
    assert [ks, r, g, bp - rp] == pytest.approx(
        [known.KS_PER_AV, known.R_PER_AV, known.G_PER_AV, known.BP_RP_PER_AV], rel=0.02
    )


def test_every_known_map_is_a_class_of_dustmaps(dustmaps):
    for kind in known.KINDS.values():
        query_class = known.resolve_name(f"dustmaps.{kind.query_class}")
        query = query_class.__new__(query_class)
        query._integrated = True
        assert known.kind_of(query, None) is kind


def disk(places):
    x, y, _ = places.cartesian.xyz.to_value("kpc")
    return 0.2 * places.distance.kpc.clip(max=2) + (np.hypot(x, y) > 1) * (y > 0) * (np.abs(places.b.deg) < 20)


def test_bad_requests_are_refused(db, monkeypatch):
    for query, options, message in [
        ("edenhoffer", {}, "Did you mean 'edenhofer2023'"),
        (disk, {}, "unit of a function is not known"),
        (disk, {"av_per_unit": 1, "order": 512}, "log2 of nside"),
        (lambda places: np.nan * places.l.deg, {"av_per_unit": 1, "order": 1}, "no value"),
        (lambda places: 0.1, {"av_per_unit": 1}, "one value for each"),
        (type("PG2010Query", (), {})(), {}, "a correction to SFD"),
        (3, {}, "neither a query object"),
    ]:
        with pytest.raises(CatalogError, match=message):
            db.dust.import_query(query, "new", **options)
    for module in ("dustmaps", "dustmaps.marshall"):
        monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(CatalogError, match="pip install"):
        db.dust.import_query("marshall", "new")


def test_pictures_put_the_dust_where_it_is(db, mock_sky, tmp_path):
    db.dust.import_query(disk, "disk", av_per_unit=1, order=3)
    image = db.plot.dust_sky("disk", 1.5, beyond=0.5).axes[0].images[0].get_array()
    assert (image[320, 320], image[320, 960]) == pytest.approx((1.2, 0.2), abs=0.01)  # l = 90 is on the left
    mesh = db.plot.dust_slice("disk").axes[0].collections[0]
    x, y = mesh.get_coordinates()[:-1, :-1][mesh.get_array().filled(0) > 5].T
    assert np.abs(np.hypot(x, y) - 1).max() < 0.07 and y.mean() > 0.5
    assert db.plot.dust_slice("disk", l=90).axes[0].get_ylabel() == "Height (kpc)"

    run("plot", "dust-sky", mock_sky.store.root, "mock", tmp_path / "sky.png", "--distance", 1)
    run("plot", "dust-slice", mock_sky.store.root, "mock", tmp_path / "slice.png", "--b", CENTRE["b"])
    for draw, message in [
        (lambda: mock_sky.plot.dust_slice("mock", b=60), "has nothing at b = 60"),
        (lambda: mock_sky.plot.dust_slice("mock", l=1, b=1), "one longitude or one latitude"),
        (lambda: mock_sky.plot.dust_sky("mock", 1, beyond=2), "farther than"),
        (lambda: mock_sky.plot.dust_sky("mock", 300), "nowhere reliable"),
    ]:
        with pytest.raises(CatalogError, match=message):
            draw()
