"""`dust profile`, and `dust build` with independent pixels, from photometry."""

import numpy as np
import pytest
from command_line import run
from made_up.bayestar import CENTRE
from made_up.field_stars import CONFIG

from catalogdb.errors import CatalogError
from catalogdb.models.dust.tiles import DustMap

CLOUD_KPC, CLOUD_AV = 1.0, 1.5
FIELD = CENTRE | {"depth_mag": 19}


@pytest.fixture(scope="module")
def cloudy(mock_sky):
    return mock_sky.simulate("cloudy", 6000, CONFIG, clouds=[(CLOUD_KPC, CLOUD_AV)], radius_deg=1, **FIELD).name


@pytest.fixture(scope="module")
def built(mock_sky, cloudy):
    return mock_sky.dust.build(cloudy, CONFIG, name="built", order=8, n_clouds=1, min_stars=40)


def test_the_orion_cloud_is_at_its_published_distance(sky):
    profile = sky.dust.profile("orion", {})
    print(profile)
    deepest = max(profile.clouds.to_pylist(), key=lambda cloud: cloud["av_p50"])
    assert 0.35 < deepest["distance_p50"] < 0.48
    assert (
        sky.sql("FROM dust_clouds WHERE name = 'orion'").drop_columns("name").to_pylist() == profile.clouds.to_pylist()
    )
    front, behind = sky.dust.open_profile("orion").curve([0.2, 0.7])["av_p50"].to_pylist()
    assert behind - front == pytest.approx(deepest["av_p50"], abs=0.1)


def test_two_simulated_clouds_are_told_apart(mock_sky, config_file):
    mock_sky.simulate("two", 400, CONFIG, clouds=[(0.7, 0.8), (1.8, 1.2)], **FIELD)
    run("dust", "profile", mock_sky.store.root, "--release", "two", "--config", config_file)
    profile = mock_sky.dust.open_profile("two")
    clouds = profile.clouds
    assert mock_sky.sql("FROM dust_clouds WHERE name = 'two'").drop_columns("name").to_pylist() == clouds.to_pylist()
    assert profile.curve([0.4, 1.2, 3])["av_p50"].to_pylist() == pytest.approx([0, 0.8, 2], abs=0.12)
    assert clouds["distance_p50"].to_pylist() == pytest.approx([0.7, 1.8], rel=0.1)
    assert clouds["av_p50"].to_pylist() == pytest.approx([0.8, 1.2], abs=0.12)


def test_the_stars_that_a_cloud_hides_do_not_push_it_away(mock_sky):
    survey = FIELD | {"depth_mag": 22, "brighter_than": {"PS_r": 17}}
    mock_sky.simulate("bright", 1500, CONFIG, clouds=[(CLOUD_KPC, CLOUD_AV)], **survey)
    naive, corrected = (
        mock_sky.dust.profile("bright", CONFIG, n_clouds=1, **options).clouds.to_pylist()[0]
        for options in ({"selection_slope": 0}, {})
    )
    assert corrected["distance_p025"] < CLOUD_KPC < corrected["distance_p975"]
    assert naive["distance_mean"] > corrected["distance_mean"] + 0.005


def test_a_wrong_dust_prior_leaves_no_trace(mock_sky, cloudy):
    options = {"where": "source_id < 200", "n_clouds": 1}
    flat, mapped = (
        mock_sky.dust.profile(cloudy, config, **options) for config in (CONFIG, CONFIG | {"dust_map": "mock"})
    )
    assert (flat.name, mapped.name) == ("cloudy", "cloudy-2")
    assert mapped.clouds == flat.clouds


def test_each_pixel_of_a_map_finds_the_cloud_with_calibrated_errors(mock_sky, built):
    clouds = mock_sky.sql("FROM dust_clouds WHERE name = 'built'")
    assert len(clouds) == built.asset.metadata["n_pixels"] > 50
    for quantity, truth in (("distance", CLOUD_KPC), ("av", CLOUD_AV)):
        for level, low, high in ((0.68, "p16", "p84"), (0.95, "p025", "p975")):
            low, high = (clouds[f"{quantity}_{statistic}"].to_numpy() for statistic in (low, high))
            covered = np.mean((low < truth) & (truth < high))
            print(f"{level:.0%} intervals of {quantity} cover {covered:.0%} of {len(clouds)}")
            assert covered == pytest.approx(level, abs=2.5 * np.sqrt(level * (1 - level) / len(clouds)))


def test_independent_pixels_are_no_prior_for_their_own_stars(mock_sky, built):
    with pytest.raises(CatalogError, match="cannot leave a star out"):
        mock_sky.dust.refit("built", "cloudy")


def test_a_built_map_is_a_prior_that_sharpens_other_stars(mock_sky, built):
    found = mock_sky.dust.query("built", FIELD["l"], FIELD["b"], [0.6, 1.6, 80])
    assert found["av"].to_pylist()[:2] == pytest.approx([0, CLOUD_AV], abs=0.15)
    assert found["reliable"].to_pylist() == [True, True, False]

    options = {"clouds": [(CLOUD_KPC, CLOUD_AV)], "radius_deg": 0.7, "seed": 1, "parallaxes": False}
    mock_sky.simulate("later", 300, CONFIG, **options, **FIELD)
    mock_sky.fit("later", CONFIG, name="flat")
    mock_sky.fit("later", CONFIG | {"dust_map": "built"}, name="with_map")
    flat, with_map = mock_sky.sql(
        """SELECT avg(abs(av_p50 - av)) AS miss FROM fits JOIN truth USING (release, source_id)
        WHERE release = 'later' AND config IN ('flat', 'with_map') GROUP BY config ORDER BY config"""
    )["miss"].to_pylist()
    assert with_map < 0.75 * flat


def test_a_map_of_independent_pixels_picks_its_order_and_is_the_same_on_any_threads(mock_sky, cloudy, config_file):
    one = mock_sky.dust.build(cloudy, CONFIG, name="on1", threads=1, where="source_id < 500", n_clouds=1).asset
    options = ("--release", cloudy, "--config", config_file, "--where", "source_id < 500", "--clouds", 1)
    run("dust", "build", mock_sky.store.root, "--name", "on2", "--threads", 2, *options)
    two = DustMap.open(mock_sky.store, "on2").asset
    assert one.content_hash == two.content_hash
    assert one.metadata["healpix_order"] in (5, 6)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["profile", "--where", "source_id < 5"], "too few"),
        (["profile", "--cone", "0", "80", "1"], "No star"),
        (["profile", "--clouds", "9"], "from 0 to 6"),
        (["build", "--name", "mock"], "already exists"),
        (["build", "--name", "new", "--order", "512"], "log2 of nside"),
        (["build", "--name", "new", "--order", "14", "--where", "source_id < 50"], "lower order"),
        (["build", "--name", "new", "--where", "false"], "No star"),
    ],
)
def test_bad_requests_are_refused(mock_sky, cloudy, config_file, arguments, message):
    with pytest.raises(CatalogError, match=message):
        run("dust", *arguments, mock_sky.store.root, "--release", cloudy, "--config", config_file)
    assert not mock_sky.sql("FROM dust_tiles WHERE name = 'new'")
