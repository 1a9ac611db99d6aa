"""The isochrones of resolved grids: no living star is missing, the pulsing AGB is there, and so is PARSEC."""

import numpy as np
import pytest

import catalogdb
from catalogdb.fitter.physics.field_sampling import of_mass
from catalogdb.fitter.physics.photometry import library_fluxes
from catalogdb.fitter.physics.stars import Phase, Stars
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.models.stellar.bundled import load_tracks
from catalogdb.models.stellar.ingredients import Ingredients
from catalogdb.models.stellar.tracks import read_evolution
from catalogdb.models.stellar.whole import whole

BANDS = ["HST_WFC3_F275W", "HST_ACS_WFC_F814W"]
RANGES = {"mist": (-3, 0.5), "parsec": (-2.19, 0.3)}


def physics_of(tracks):
    return whole(Ingredients(bands=BANDS, tracks=tracks).load())


@pytest.mark.parametrize("tracks", RANGES)
def test_every_living_star_has_a_spectrum_at_any_age_and_metallicity(tracks):
    physics, ages = physics_of(tracks), np.linspace(6, 10.2, 61)
    for feh in np.linspace(*RANGES[tracks], 12):
        isochrones = physics.evolution.isochrones(ages, feh)
        assert physics.atmospheres.mix(Stars.concatenate(isochrones)).covered.all()
        for loga, points in zip(ages, isochrones, strict=True):
            assert points["mini"][0] < 0.103
            assert 0 < np.diff(np.log(points["mini"])).min() <= np.diff(np.log(points["mini"])).max() < 0.3
            assert points["phase"][-1] >= Phase.EARLY_AGB or points["mini"][-1] > 149.9
            assert points["phase"][-1] == Phase.PULSING_AGB or loga < 8.1
        heaviest = np.array([min(points["mini"][-1], 149) for points in isochrones])
        assert (np.diff(heaviest) <= 0).all()


@pytest.mark.parametrize("tracks", RANGES)
def test_a_young_grid_s_cells_cover_its_masses(tracks, tmp_path):
    keys = f"bands = {BANDS}\ntracks = '{tracks}'\ndistance = 50\nloga = 6.6\nz = 0.003\nav = 0"
    (tmp_path / "young.toml").write_text(f'kind = "resolved"\n{keys}')
    grid = ResolvedGrid(catalogdb.init(tmp_path / "db").grids.build(tmp_path / "young.toml", "young"))
    lightest, heaviest = (edge[grid.stars["q"] == 0] for edge in grid.mass_cells)
    np.testing.assert_allclose(lightest[1:], heaviest[:-1])
    assert lightest[0] == pytest.approx(0.1, rel=1e-3)
    assert 60 < heaviest[-1] < 85
    assert (grid.fluxes(BANDS) > 0).all()


def test_the_hottest_stars_fade_as_the_tail_of_a_black_body_does():
    physics, logt = physics_of("mist"), np.log10([69_999, 70_001, 150_000, 300_000])
    stars = Stars.of(mini=50, eep=700, feh=-0.2, loga=6.6, logt=logt, logl=6, logg=5.5, phase=3)
    flux = physics.atmospheres.mix(stars)(library_fluxes(physics.atmospheres, physics.passbands)[:, 0, 1])
    assert flux[1] == pytest.approx(flux[0], rel=1e-3)
    assert flux[3] / flux[2] == pytest.approx(2**-3, rel=0.06)


@pytest.mark.parametrize("tracks", RANGES)
def test_the_pulsing_agb_lasts_a_few_million_years_above_the_red_giants_tip(tracks):
    evolution = physics_of(tracks).evolution
    points, older = evolution.isochrones([9.0, 9.05], -0.4)
    pulsing = points.take(points["phase"] == Phase.PULSING_AGB)
    years = np.ptp(pulsing["mini"]) * (10**9.05 - 10**9) / (points["mini"][-1] - older["mini"][-1])
    assert 1e6 < years < 5e6
    assert 3.7 < pulsing["logl"].max() < 4.2


def test_the_mist_tracks_are_otherwise_those_of_field_stars():
    own, plain = physics_of("mist").evolution.isochrone(9.3, -0.6), load_tracks("mist").isochrone(9.3, -0.6)
    np.testing.assert_array_equal(own.table[own["phase"] < Phase.PULSING_AGB], plain.table[plain["eep"] < 808])


def test_parsec_agrees_with_a_download(shared):
    theirs = read_evolution([shared / "data/parsec_cmd38.dat"]).members[0]
    dwarfs = theirs.take((theirs["phase"] <= Phase.MAIN_SEQUENCE) & (theirs["mini"] > 0.3))
    ours = physics_of("parsec").evolution.isochrone(theirs["loga"][0], theirs["feh"][0])
    assert ours["mini"][-1] == pytest.approx(theirs["mini"][-1], rel=0.01)
    for name, tolerance in {"logt": 0.003, "logl": 0.015}.items():
        assert np.median(np.abs(of_mass(ours, dwarfs["mini"])[name] - dwarfs[name])) < tolerance


def test_parsec_keeps_to_its_range_and_its_own_metallicity_scale():
    evolution = physics_of("parsec").evolution
    assert evolution.feh_of_z(0.016396) == pytest.approx(0.05, abs=1e-3)
    assert evolution.z_of_feh(-1.45) == pytest.approx(0.00055082, rel=1e-3)
    assert [evolution.isochrone(*place) for place in ((5.9, 0), (10.3, 0), (9, 0.4), (9, -2.3))] == [None] * 4


def test_parsec_makes_a_field_grid(tmp_path):
    (tmp_path / "field.toml").write_text('bands = ["PS_g"]\ntracks = "parsec"\nfeh = 0\nloga = [9.6, 9.7]\nsmf = 0')
    db = catalogdb.init(tmp_path / "db")
    db.grids.build(tmp_path / "field.toml", "parsec")
    [sun] = db.sql("FROM models ORDER BY abs(mini - 1) LIMIT 1").to_pylist()
    assert 10 ** sun["logt"] == pytest.approx(5800, abs=120)
