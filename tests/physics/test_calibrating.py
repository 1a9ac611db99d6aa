"""The script that fits the corrections, on stars simulated from known ones."""

import tomllib
import zlib
from dataclasses import replace

import numpy as np
import pytest

from catalogdb.models.stellar.bundled import CALIBRATION, load_calibration
from scripts import calibrate_models
from scripts.calibration import models
from scripts.calibration.parameters import Parameters
from scripts.calibration.sample import BANDS, GAIA, MEASURED, TWO_MASS, is_set_aside, photometry


def test_the_rule_that_sets_stars_aside():
    ids = np.array([24570756281835392, 1163359, 6083508398090631808, *range(100)])
    assert is_set_aside(ids, 5).tolist() == [zlib.crc32(b"%d" % one) % 5 == 0 for one in ids]


def test_the_bundled_calibration_is_one_that_the_script_writes():
    calibration = load_calibration()
    assert calibrate_models.as_toml(calibration) == CALIBRATION.read_text("utf-8")
    bundled, fresh = (
        tomllib.loads(calibrate_models.as_toml(one)) for one in (calibration, Parameters(calibration.alpha).calibration)
    )
    for kind in ("temperature", "spectrum"):
        for ours, theirs in zip(bundled[kind]["terms"], fresh[kind]["terms"], strict=True):
            assert ours | {"values": None} == theirs | {"values": None}


def test_a_known_cooling_and_offset_are_recovered(monkeypatch):
    monkeypatch.setattr(models, "FEH", np.array([-0.05, 0, 0.05]))
    monkeypatch.setattr(calibrate_models, "ROUNDS", 4)
    alpha = load_calibration().alpha
    truth = Parameters(alpha).calibration
    first, *others = truth.temperature.terms
    cooling = replace(first, values=np.array([-0.012] * 6 + [-0.006, 0]))
    sky = models.Models(replace(truth, temperature=replace(truth.temperature, terms=[cooling, *others])))

    rng = np.random.default_rng(0)
    weight = sky.prior(0) * (sky.primaries["mini"] > 0.3) * (sky.primaries["mini"] < 1) * (sky.primaries["loga"] > 9)
    seen = sky.predicted[rng.choice(len(weight), 200, p=weight / weight.sum())]
    seen[:, BANDS.index("2MASS_H")] += 0.04
    errors = dict.fromkeys((*GAIA, *TWO_MASS), 0.01) | {"logt": 0.004, "feh": 0.03}
    sample = photometry("simulated", {}, np.ones(len(seen)), binary_fraction=0)
    for name, error in errors.items():
        sample.know(name, rng.normal(seen[:, MEASURED.index(name)], error), error)
    sample.know_ages()

    found = calibrate_models.calibrate([sample], alpha).calibration
    assert found.temperature.terms[0].values[4:] == pytest.approx(cooling.values[4:], abs=0.003)
    assert 2.5 * np.log10(found.offsets["2MASS_H"] / found.offsets["2MASS_J"]) == pytest.approx(0.04, abs=0.015)
