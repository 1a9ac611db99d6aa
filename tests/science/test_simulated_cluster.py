"""`cluster fit`, on stars drawn from a bundled isochrone."""

import numpy as np
import pytest
from command_line import run
from made_up.field_stars import BANDS, CONFIG, cluster_catalog
from scipy import stats

from catalogdb.analysis.clusters.fit import ClusterFitter
from catalogdb.analysis.clusters.tables import at_limit
from catalogdb.errors import CatalogError
from catalogdb.fitter.science.cluster_prior import ClusterPrior
from catalogdb.storage.asset_kinds import CLUSTER_VIEWS

TRUTH = {"age_gyr": 2.5, "feh": -0.1, "distance": 0.9, "av": 0.4}
OTHER_TRUTH = {"age_gyr": 1.0, "feh": 0.0, "distance": 0.5, "av": 1.2}
PLAIN = {"grid": "plain", "galactic_prior": "disks_halo"}


@pytest.fixture(scope="module")
def db(mock_sky, tmp_path_factory):
    """With the release `cluster`, and a grid `plain` of the models that it was drawn from."""
    recipe = tmp_path_factory.mktemp("cluster") / "plain.toml"
    recipe.write_text(f"bands = {list(BANDS)}\nfeh = [-0.5, -0.25, 0, 0.25]\nsmf = 0\ncalibrated = false")
    mock_sky.grids.build(recipe, "plain")
    mock_sky.ingest(cluster_catalog(**TRUTH), "cluster")
    return mock_sky


@pytest.fixture(scope="module")
def cluster(db):
    return db.clusters.fit("cluster", PLAIN)


def test_the_truth_comes_back(db, cluster):
    print(cluster)
    (row,) = db.sql("FROM clusters WHERE name = 'cluster'").to_pylist()
    # The least errors are the models' own. These stars follow the models exactly, so they come back within 1.5 σ.
    errors = {"age_gyr": (0.35, 0.5), "feh": (0.05, 0.09), "distance": (0.005, 0.02), "av": (0.04, 0.06)}
    for name, (least, widest) in errors.items():
        error = (row[f"{name}_p84"] - row[f"{name}_p16"]) / 2
        assert least < error < widest, name
        assert row[f"{name}_p50"] == pytest.approx(TRUTH[name], abs=1.5 * error)
    assert (row["label"], row["status"], row["at_limit"]) == (None, "ok", [])
    assert "strained" not in str(cluster) and "barely" not in str(cluster)
    assert cluster.asset.provenance["prior"]["loga"] == pytest.approx([6.5, 10.15])


def test_members_and_binaries_are_told_from_the_rest(db, cluster):
    stars = db.sql("""SELECT p_member, p_binary, is_member, ratio
        FROM cluster_members JOIN stars USING (release, source_id) WHERE name = 'cluster'""")
    p_member, p_binary, is_member, ratio = (column.to_numpy() for column in stars.columns)
    assert np.mean(p_member[is_member] > 0.9) > 0.97 and p_member[~is_member].max() < 0.1
    assert np.median(p_binary[is_member & (ratio == 0)]) < 0.3
    assert np.median(p_binary[ratio > 0.7]) > 0.95


def test_the_diagram_lays_the_isochrone_through_the_single_stars(db, cluster):
    [line] = db.plot.cmd("PS_g", "PS_i", "cluster", cluster="cluster").axes[0].lines
    model_color, model_i = (values[:40][::-1] for values in line.get_data())
    stars = db.sql("""SELECT magnitude(PS_g_flux) - magnitude(PS_i_flux) AS color, magnitude(PS_i_flux) AS i FROM stars
        WHERE release = 'cluster' AND is_member AND ratio = 0 AND color BETWEEN 1 AND 2 AND i > 14""")
    assert len(stars) > 30
    assert np.median(np.interp(stars["color"], model_color, model_i) - stars["i"]) == pytest.approx(0, abs=0.04)


def test_the_command_reports_a_range_that_excludes_the_answer(db, tmp_path):
    (tmp_path / "plain.toml").write_text('grid = "plain"')
    options = ("--release", "cluster", "--config", tmp_path / "plain.toml", "--where", "source_id % 5 = 0")
    assert "only a bound" in run("cluster", "fit", db.store.root, "--name", "poor", *options, "--feh", -0.6, -0.3)
    summary = db.clusters.open("poor").summary
    assert "feh" in summary["at_limit"] and summary["n_selected"] == 44


def test_members_with_no_turn_off_give_a_wide_age(db):
    dwarfs = db.clusters.fit("cluster", PLAIN, name="dwarfs", where="magnitude(PS_r_flux) > 16.8")
    row = dwarfs.summary
    # The lower end rests on six samples, and lies anywhere from 0.1 to 0.9 Gyr from seed to seed.
    assert 2 * row["age_gyr_p025"] < TRUTH["age_gyr"] < row["age_gyr_p975"] / 2 and "barely date" in str(dwarfs)


def test_parallaxes_that_the_isochrone_cannot_follow_are_reported(db):
    catalog = cluster_catalog(**TRUTH, n_members=60, n_binaries=0, n_strangers=0)
    db.ingest(catalog | {"parallax": catalog["parallax"] + 0.25}, "shifted")
    cluster = db.clusters.fit("shifted", PLAIN, distance_kpc=(0.88, 0.92))
    assert cluster.summary["parallax_strain"] > 5 and "parallaxes are strained" in str(cluster)


def test_a_cluster_in_the_local_bubble_has_little_dust_unless_a_range_is_given(db):
    db.ingest(cluster_catalog(**TRUTH | {"distance": 0.05, "av": 0}, n_members=20, n_binaries=0, n_strangers=0), "near")
    priors = [db.clusters.fit("near", {"grid": "plain"}, av=av).asset.provenance["prior"] for av in (None, (0, 1))]
    assert [prior["av"] for prior in priors] == [pytest.approx([0, 0.05], abs=0.002), [0, 1]]


def test_proper_motions_reject_stars_that_lie_on_the_isochrone_by_chance(db):
    catalog = cluster_catalog(**TRUTH, n_members=60, n_binaries=0, n_strangers=0)
    rng, moves_apart = np.random.default_rng(0), np.arange(60) >= 45
    for axis in ("pmra", "pmdec"):
        catalog |= {
            axis: rng.normal(np.where(moves_apart, 10, -5), np.where(moves_apart, 8, 0.15)),
            f"{axis}_error": np.full(60, 0.05),
        }
    db.ingest(catalog, "moving")
    members = db.clusters.fit("moving", PLAIN).members.sort_by("source_id")
    assert np.array_equal(members["p_member"].to_numpy() < 0.5, moves_apart)
    assert np.all(db.clusters.fit("moving", PLAIN, proper_motions=False).members["p_member"].to_numpy() > 0.5)


def test_a_bare_field_is_no_cluster(db):
    db.ingest(cluster_catalog(**TRUTH, n_members=0, n_binaries=0, n_strangers=60), "bare")
    with pytest.raises(CatalogError, match=r"look like a field.*spread in distance"):
        db.clusters.fit("bare", PLAIN)
    motions = dict(zip(("pmra", "pmdec"), np.random.default_rng(0).normal(0, 6, (2, 24)), strict=True))
    motions |= {f"{axis}_error": np.full(24, 0.05) for axis in motions}
    db.ingest(cluster_catalog(**TRUTH, n_members=24, n_binaries=0, n_strangers=0) | motions, "slice")
    with pytest.raises(CatalogError, match=r"look like a field.*do not move together"):
        db.clusters.fit("slice", PLAIN)


@pytest.fixture(scope="module")
def catalog_fit(db):
    """Two clusters, a group that is too small, and two stars of no group."""
    old, young = (cluster_catalog(**truth, n_members=32, n_binaries=0, n_strangers=0) for truth in (TRUTH, OTHER_TRUTH))
    catalog = {name: np.concatenate([old[name], young[name], young[name][:5]]) for name in old}
    labels = ["old"] * 32 + ["it's young"] * 32 + ["few"] * 3 + [None] * 2
    db.ingest(catalog | {"source_id": np.arange(69), "cluster": labels}, "catalog")
    return db.clusters.fit("catalog", PLAIN, name="all", group_by="cluster")


def contents(db, name):
    return [db.sql(f"SELECT * EXCLUDE (name) FROM {view} WHERE name = '{name}'") for view in CLUSTER_VIEWS]


def test_each_group_gets_its_own_row_and_a_small_one_stops_nothing(db, catalog_fit):
    rows = {row["label"]: row for row in db.sql("FROM clusters WHERE name = 'all'").to_pylist()}
    assert [row["status"] for row in rows.values()] == ["too_few_stars", "ok", "ok"]
    for label, truth in {"old": TRUTH, "it's young": OTHER_TRUTH}.items():
        assert rows[label]["distance_p50"] == pytest.approx(truth["distance"], rel=0.04)
        assert rows[label]["age_gyr_p025"] < truth["age_gyr"] < rows[label]["age_gyr_p975"]
    assert "2 ok, 1 too_few_stars" in str(catalog_fit) and "Left out: 2 stars" in str(catalog_fit)
    assert sorted(catalog_fit.of("old").members["source_id"].to_pylist()) == list(range(32))
    assert "needs 10 stars" in run("cluster", "show", db.store.root, "all", "--label", "few")
    assert db.verify() == []


def test_one_of_many_clusters_is_drawn_and_all_are_exported(db, catalog_fit, tmp_path):
    axes = db.plot.cmd("PS_g", "PS_i", cluster="all", label="old").axes[0]
    assert (
        len(axes.lines[0].get_xdata())
        == len(catalog_fit.of("old").isochrone())
        == len(catalog_fit.of("it's young").isochrone())
    )
    assert 28 <= len(axes.collections[0].get_offsets()) <= 32
    run(
        "export",
        db.store.root,
        tmp_path / "clusters.csv",
        "--release",
        "catalog",
        "--view",
        "clusters",
        "--where",
        "name = 'all'",
    )
    assert "it's young" in (tmp_path / "clusters.csv").read_text()


@pytest.mark.parametrize(
    ("ask", "message"),
    [
        (lambda db: db.clusters.open("all").summary, "is by group, so name one"),
        (lambda db: db.clusters.open("all", "olde"), "no group 'olde'.*old"),
        (lambda db: db.clusters.open("all", "few").isochrone(), "was not fitted"),
        (lambda db: db.plot.cmd("PS_g", "PS_i", "catalog", label="old"), "picks one group"),
        (lambda db: db.clusters.fit("catalog", PLAIN, name="all", group_by="cluster", av=(0, 1)), "already"),
        (lambda db: db.clusters.fit("catalog", PLAIN, name="new", group_by="clustr"), "no column 'clustr'"),
        (lambda db: db.clusters.fit("catalog", PLAIN, name="new", group_by="source_id % 9"), "None of the 9 groups"),
    ],
)
def test_bad_requests_about_groups_are_refused(db, catalog_fit, ask, message):
    with pytest.raises(CatalogError, match=message):
        ask(db)


def test_an_interrupted_run_resumes_on_dask_and_ends_with_the_same_tables(db, catalog_fit, monkeypatch, tmp_path):
    from distributed import LocalCluster

    fitted, fit = [], ClusterFitter.fit

    def fit_until_the_second(self, group, stars):
        fitted.append(group.label)
        if fitted == ["it's young", "old"]:
            raise KeyboardInterrupt
        return fit(self, group, stars)

    monkeypatch.setattr(ClusterFitter, "fit", fit_until_the_second)
    with pytest.raises(KeyboardInterrupt):
        db.clusters.fit("catalog", PLAIN, name="again", group_by="cluster", threads=1)
    assert db.sql("SELECT label FROM clusters WHERE name = 'again' AND status = 'ok'")[0].to_pylist() == ["it's young"]
    with pytest.raises(CatalogError, match="unfinished"):
        db.clusters.open("again")

    (tmp_path / "plain.toml").write_text('grid = "plain"\ngalactic_prior = "disks_halo"')
    arguments = (
        "--release",
        "catalog",
        "--config",
        tmp_path / "plain.toml",
        "--name",
        "again",
        "--group-by",
        "cluster",
    )
    options = {"processes": False, "n_workers": 2, "host": "127.0.0.1", "protocol": "tcp"}
    with LocalCluster(**options, dashboard_address="127.0.0.1:0") as workers:
        report = run("cluster", "fit", db.store.root, *arguments, "--scheduler", workers.scheduler_address)
    assert "An earlier run had fitted" in report and fitted.count("it's young") == 1
    assert contents(db, "again") == contents(db, "all")


def test_the_built_in_grid_stands_in_for_an_imported_one(db):
    ranges = {"age_gyr": (2, 3), "feh": (-0.1, -0.1), "distance_kpc": (0.7, 1.1), "av": (0, 1)}
    summary = db.clusters.fit("cluster", CONFIG, name="stand_in", where="source_id % 10 = 0", **ranges).summary
    assert summary["grid"] == db.grids.builtin(BANDS).name
    assert summary["distance_p50"] == pytest.approx(TRUTH["distance"], rel=0.1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "source_id < 9"}, "needs 10 stars"),
        ({"age_gyr": (5, 1)}, "least and a greatest"),
        ({"age_gyr": (4e9, 5e9), "where": "source_id % 11 = 0"}, "The models have age_gyr from"),
        ({"distance_kpc": (20, 30), "where": "source_id % 11 = 0"}, "No isochrone fits"),
    ],
)
def test_bad_requests_are_refused(db, options, message):
    with pytest.raises(CatalogError, match=message):
        db.clusters.fit("cluster", PLAIN, name="refused", **options)
    assert not db.sql("FROM clusters WHERE name = 'refused'")


@pytest.mark.parametrize(
    ("shape", "expected"),
    [
        (stats.expon(scale=0.02), ["feh"]),
        (stats.halfnorm(scale=0.05), ["feh"]),
        (stats.triang(0, scale=0.5), ["feh"]),
        (stats.trapezoid(0, 0.6, scale=0.3), ["feh"]),
        (stats.uniform(scale=1), ["feh"]),
        (stats.norm(0.15, 0.05), []),
    ],
    ids=["steep", "half a bell", "ramp", "shelf", "flat", "clear"],
)
def test_a_posterior_that_is_highest_at_a_limit_is_reported_on_every_seed(shape, expected):
    prior = ClusterPrior((9, 9), (-1, 0), (1, 1), (0, 0), 3.3, 0)
    assert all(at_limit({"feh": -shape.rvs(256, random_state=seed)}, prior) == expected for seed in range(100))
