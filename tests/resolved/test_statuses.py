"""What a resolved fit says of stars that it cannot explain, cannot see, or pins to the grid's edge."""

import numpy as np
import pytest
from made_up.beast import SKY_RATE, observe

from catalogdb.errors import CatalogError

CONFIG = {"grid": "phat", "noise_model": "phat"}


def fitted(db, name, bands, rates, config=CONFIG, errors=None):
    ids = np.arange(len(rates))
    columns = {f"{band}_flux": column for band, column in zip(bands, np.transpose(rates), strict=True)}
    columns |= {f"{band}_flux_err": np.full(len(ids), error) for band, error in zip(bands, errors or (), strict=False)}
    db.ingest({"source_id": ids, "ra": 11 + ids / 1e3, "dec": 41 + ids / 1e3, **columns}, name)
    db.fit(name, config, name=name)
    return db.sql("FROM fits WHERE release = ? AND config = ? ORDER BY source_id", [name, name]).to_pylist()


@pytest.fixture(scope="module")
def rates(phat):
    return phat.seds / phat.vega


@pytest.mark.parametrize("chosen", [[2], [2, 3], [2, 3, 5], [0, 1, 2, 3, 4, 5]], ids=len)
def test_any_number_of_bands_is_fitted_and_tested(phat, phat_db, rates, chosen):
    rng = np.random.default_rng(0)
    visible = np.flatnonzero(rates[:, 2] > 10 * SKY_RATE[2])
    observed = observe(rates[rng.choice(visible, 300)], rng)[:, chosen]
    observed[0] = 1e-3 / 1000.0 ** np.arange(len(chosen))
    absurd, *real = fitted(phat_db, f"bands{len(chosen)}", [phat.bands[band] for band in chosen], observed)
    assert (absurd["status"], absurd["p_value"]) == ("poor_fit", 0)
    assert np.mean([fit["status"] == "ok" for fit in real]) > 0.98
    assert np.mean([fit["p_value"] < 0.05 for fit in real]) < 0.1


def test_detections_are_counted(phat, phat_db, rates):
    giant = rates[np.argmax((rates[:, 2:] > 20 * SKY_RATE[2:]).all(axis=1) & (rates[:, :2] < SKY_RATE[:2]).all(axis=1))]
    rows = fitted(phat_db, "seen", phat.bands, [giant, SKY_RATE * [1, -1, 2, 1, 0.1, 1]])
    assert [(fit["status"], fit["n_bands"], fit["n_detected"]) for fit in rows] == [("ok", 6, 4), ("undetected", 6, 0)]
    assert phat_db.resolved.posterior(1, "av", release="seen")["probability"].to_numpy().sum() == pytest.approx(1)
    for option, n_stars in (("", [1]), (", min_detected := 5", [])):
        assert phat_db.sql(f"FROM av_map('seen', 'seen', 5{option})")["n_stars"].to_pylist() == n_stars
    (with_own_errors,) = fitted(phat_db, "own", phat.bands, [giant], errors=list(giant / [4, 3, 4, 4, 4, 4]))
    assert with_own_errors["n_detected"] == 5


def test_a_star_of_one_model_has_its_cells_as_intervals_and_its_edge_flagged(phat, phat_db, rates):
    labels = phat.labels
    models = [
        np.flatnonzero((labels["Av"] == av) & (labels["logA"] == 7.4) & (labels["logT"] > 4.2))[3] for av in (0, 2, 4)
    ]
    config = {"grid": "phat", "error_floor_mag": 0.001}
    rows = fitted(phat_db, "precise", phat.bands, rates[models], config, [1e-16] * 6)
    found = [[fit[f"av_{statistic}"] for statistic in ("p16", "p50", "p84")] for fit in rows]
    np.testing.assert_allclose(found, [[0, 0, 0.17], [1.83, 2, 2.17], [3.83, 4, 4]], atol=1e-3)
    for fit in rows:
        assert (fit["loga_p84"] - fit["loga_p16"], fit["n_detected"]) == (pytest.approx(0.68 * 0.4, abs=1e-3), 6)
        assert all(fit[f"{name}_p16"] < fit[f"{name}_p84"] for name in ("mini", "logt", "logg", "z", "rv"))
        assert fit["distance_p16"] == fit["distance_p84"] == 776
    edges = phat_db.sql("SELECT edges FROM edges WHERE release = 'precise' AND config = release ORDER BY source_id")[
        0
    ].to_pylist()
    assert edges == [[], [], ["av_max"]]


def test_offsets_restore_the_fluxes(phat, phat_db):
    true, bands = phat.observed[:20] / phat.vega, phat.bands
    phat_db.offsets.add({bands[2]: 1.25, bands[3]: 1.5}, "stored")
    config = CONFIG | {"offsets": "stored", "band_offsets": {bands[3]: 0.5}}
    plain = fitted(phat_db, "calibrated", bands, true)
    restored = fitted(phat_db, "miscalibrated", bands, true / [1, 1, 1.25, 0.5, 1, 1], config)
    np.testing.assert_allclose(*([fit["chi2_min"] for fit in rows] for rows in (plain, restored)), rtol=1e-3)
    query = "SELECT residual_sigma FROM residuals WHERE release = ? AND config = release ORDER BY source_id, band"
    np.testing.assert_allclose(*(phat_db.sql(query, [name])[0] for name in ("calibrated", "miscalibrated")), atol=1e-3)


def test_a_fit_needs_a_band(phat, phat_db):
    with pytest.raises(CatalogError, match="no band"):
        phat_db.fit("b15", CONFIG | {"ignore_bands": phat.bands}, name="none")
