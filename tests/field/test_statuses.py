"""What can be fitted, and what a status says of it."""

import numpy as np
import pytest
from plain_field import BANDS

from catalogdb.settings.field import FieldSettings

SPECTRUM = {"teff": 5700.0, "teff_error": 100.0, "logg": 4.3, "logg_error": 0.1, "feh": -0.2, "feh_error": 0.1}
PARALLAX = {"parallax": 1 / 1.2, "parallax_error": 0.02}


def only(*bands):
    return {f"{band}_flux": None for band in BANDS if band not in bands}


@pytest.mark.parametrize(
    ("columns", "settings", "status"),
    [
        (only("PS_g", "PS_r", "PS_i"), {}, "too_few_bands"),
        (only("PS_g", "PS_r", "PS_i") | PARALLAX, {}, "ok"),
        (only("PS_g", "PS_r", "PS_i") | PARALLAX, {"use_parallax": False}, "too_few_bands"),
        (only("PS_g", "PS_r", "PS_i"), {"known_distance_kpc": 1.2}, "ok"),
        (only("2MASS_J") | SPECTRUM, {}, "ok"),
        (only() | SPECTRUM | PARALLAX, {}, "too_few_bands"),
    ],
)
def test_constraints_count_rather_than_bands(toy, columns, settings, status):
    assert toy.fit([toy.star(**columns)], **settings)[0]["status"] == status


@pytest.mark.parametrize("wrong", [{"logg": 2.5}, {"teff": 9000.0}, {"feh": 1.5}, {"av": 4.0, "av_error": 0.1}])
def test_every_measurement_is_tested(toy, wrong):
    star = toy.star(signal=50) | PARALLAX | SPECTRUM
    assert [fit["status"] for fit in toy.fit([star, star | wrong])] == ["ok", "poor_fit"]


def noise(toy, count):
    stars, random = [toy.star(signal=1) for _ in range(count)], np.random.default_rng(0)
    return [star | {f"{band}_flux": random.normal(0, star[f"{band}_flux_err"]) for band in BANDS} for star in stars]


def test_noise_is_undetected_and_well_sampled(toy):
    fits = toy.fit(noise(toy, 100))
    assert sum(fit["status"] == "undetected" for fit in fits) >= 98
    assert min(fit["ess"] for fit in fits) >= FieldSettings().min_ess


def test_fit_counts_each_status(toy):
    outlier = toy.star(signal=100)
    outlier["PS_i_flux"] *= 2
    stars = [*(toy.star(seed=seed) for seed in range(3)), outlier, *noise(toy, 2), toy.star(**only("PS_g"))]
    table = {name: [star[name] for star in stars] for name in stars[0] if name[0] != "_"}
    toy.db.ingest(table | {"source_id": list(range(7))}, "mixed")
    report = toy.db.fit("mixed", {"grid": "toy"})
    assert report.statuses == {"ok": 3, "poor_fit": 1, "undetected": 2, "too_few_bands": 1, "failed": 0}
    first, second = str(report).splitlines()
    assert first.startswith("Fitted 6 stars") and first.endswith(": 3 ok, 1 poor_fit, 2 undetected.")
    assert second.startswith("Could not fit 1 (too_few_bands)")
    [progress] = (row for row in toy.db.status().progress if row.release == "mixed" and row.config)
    assert (progress.n_ok, progress.n_undetected, progress.n_pending) == (3, 2, 0)
