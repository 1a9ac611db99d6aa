"""The example of docs/populations.md, against Weisz et al. (2016)."""

import pytest

import catalogdb

BANDS = ["HST_ACS_WFC_F606W", "HST_ACS_WFC_F814W"]
RECIPE = f"""kind = "resolved"
bands = {BANDS}
distance = [120, 175]
loga = {{ start = 9.5, stop = 10.1, step = 0.05 }}
feh = {{ start = -2.2, stop = -1.0, step = 0.2 }}
av = [0, 0.3]
faintest_mag = {{ HST_ACS_WFC_F814W = 28.5 }}
"""


def test_crater_has_its_published_age_metallicity_and_distance(shared, tmp_path):
    db = catalogdb.init(tmp_path / "db")
    db.ingest(shared / "data/match/crater.phot.dat", "crater", survey="match", bands=BANDS)
    (tmp_path / "recipe.toml").write_text(RECIPE)
    db.grids.build(tmp_path / "recipe.toml", "old")
    db.noise.build(shared / "data/match/crater.fake.dat", name="crater", bands=BANDS)
    options = {"av_foreground": 0.07, "faintest_mag": {BANDS[0]: 26.5}}
    config = {"grid": "old", "noise_model": "crater", "population": options}
    found = db.populations.fit(config=config, name="crater", single=True).summary
    assert found["status"] == "ok"
    assert 10 ** (found["loga_p50"] - 9) == pytest.approx(7.5, abs=1)
    assert found["feh_p50"] == pytest.approx(-1.65, abs=0.3)
    assert found["distance_p50"] == pytest.approx(145, abs=7)
