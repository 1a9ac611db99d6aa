"""`cluster fit`, on real clusters."""

import numpy as np
import pytest
from scipy import stats

import catalogdb
from catalogdb.errors import CatalogError
from scripts.benchmarks.clusters import misses

MEMBERS = "abs(parallax - 1.135) < 0.15 AND sqrt((PM_RA + 10.97) ^ 2 + (PM_Dec + 2.95) ^ 2) < 0.6"


@pytest.fixture(scope="module")
def m67(sky):
    return sky.clusters.fit("m67", {}, where=MEMBERS)


def test_m67_has_its_known_age_and_distance(sky, m67):
    print(m67)
    (row,) = sky.sql("FROM clusters WHERE name = 'm67'").to_pylist()
    assert 3.3 < row["age_gyr_p50"] < 4.7
    assert 0.82 < row["distance_p50"] < 0.89
    assert row["at_limit"] == []


def test_binaries_lie_above_the_fitted_isochrone(sky, m67):
    stars = sky.sql(
        """SELECT p_binary, -2.5 * log10(PS_g_flux) AS g, -2.5 * log10(PS_i_flux) AS i
        FROM cluster_members JOIN stars USING (release, source_id)
        WHERE name = 'm67' AND p_member > 0.9 AND g - i BETWEEN 0.8 AND 2 AND i > 14"""
    )
    p_binary, g, i = (column.to_numpy() for column in stars.columns)
    dwarfs = sky.clusters.open("m67").isochrone().slice(0, 40)
    model_g, model_i = (dwarfs[f"{band}_mag"].to_numpy()[::-1] for band in ("PS_g", "PS_i"))
    excess = np.interp(g - i, model_g - model_i, model_i) - i
    assert abs(np.median(excess[p_binary < 0.3])) < 0.1
    assert np.median(excess[p_binary > 0.95]) > 0.3


def test_a_range_that_excludes_the_answer_is_reported_and_an_imported_grid_is_replaced(sky, m67):
    cluster = sky.clusters.fit("m67", {"grid": "bench"}, where=f"{MEMBERS} AND source_id % 7 = 0", feh=(-0.6, -0.2))
    assert "feh" in cluster.summary["at_limit"] and "only a bound" in str(cluster)
    assert cluster.summary["grid"] == m67.summary["grid"]


def test_open_clusters_from_gaia_alone_match_their_published_fits(shared, tmp_path):
    db = catalogdb.init(tmp_path / "db")
    db.ingest(shared / "data/truth/clusters.parquet", "catalog")
    labels = db.sql("SELECT DISTINCT cluster FROM stars ORDER BY 1")[0].to_pylist()[::20]
    db.clusters.fit(name="some", group_by="cluster", where=f"cluster IN {tuple(labels)}")
    found = misses(db, "some")
    assert sorted(found["label"]) == labels and found["is_covered"].mean() >= 0.58
    by_chance = stats.chi2.ppf(0.95, len(labels) - 1)  # six clusters measure a scatter only to a third
    for quantity, most in {"loga": 0.2, "av": 0.13, "distance": 0.04}.items():
        assert len(labels) * found[quantity].var() < by_chance * most**2, quantity
        assert abs(np.median(found[quantity])) < 1.5 * most, quantity


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"where": "source_id % 997 = 0"}, "needs 10 stars|No star"),
        ({"age_gyr": (5, 1)}, "least and a greatest"),
        ({"age_gyr": (4e9, 5e9), "where": "source_id % 31 = 0"}, "The models have age_gyr from"),
        ({"distance_kpc": (20, 30), "where": "source_id % 31 = 0"}, "No isochrone fits"),
    ],
)
def test_bad_requests_are_refused(sky, m67, options, message):
    with pytest.raises(CatalogError, match=message):
        sky.clusters.fit("m67", {}, name="refused", **options)
    assert not sky.sql("FROM clusters WHERE name = 'refused'")
