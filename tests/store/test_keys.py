"""Stored fits are found by their keys, so a key changes when results would, and only then."""

import numpy as np
import pyarrow as pa
import pytest
from pydantic import create_model
from store.surveys import CONFIG, catalog, results

from catalogdb import CatalogError
from catalogdb.base.files import digest
from catalogdb.fitting.engines.field import FieldEngine
from catalogdb.fitting.engines.resolved import ResolvedEngine
from catalogdb.ingest.star_key import star_keys
from catalogdb.settings.field import FieldSettings
from catalogdb.settings.keys import config_key
from catalogdb.settings.resolved import ResolvedSettings
from catalogdb.storage.releases import OPTIONAL_INPUTS, open_release

GRID = {"grid": "0123456789abcdef"}


def test_config_keys_are_pinned():
    assert config_key("field", 2, FieldSettings(min_ess=400), GRID) == "38ddffbcfee3c97f"
    assert config_key("resolved", 1, ResolvedSettings(n_draws=50), GRID) == "c9aff7002547aa82"


@pytest.mark.parametrize(
    ("engine", "settings", "version", "defaults"),
    [(FieldEngine, FieldSettings, 3, "4b492777eb610c51"), (ResolvedEngine, ResolvedSettings, 3, "b748db84680be4e8")],
)
def test_defaults_change_only_with_the_algorithms_version(engine, settings, version, defaults):
    """After adding a setting that changes no result, pin the new defaults. After changing one, raise the version."""
    assert (engine.ALGORITHM_VERSION, digest(settings().model_dump(mode="json"))) == (version, defaults)


def test_a_new_setting_changes_the_key_only_when_it_is_used():
    later = create_model("Later", __base__=FieldSettings, use_seismology=(bool, False))
    assert config_key("field", 1, later(), GRID) == config_key("field", 1, FieldSettings(), GRID)
    assert config_key("field", 1, later(use_seismology=True), GRID) != config_key("field", 1, later(), GRID)


@pytest.mark.parametrize(
    ("base", "idle"),
    [
        ({}, {"dust_scatter_mag": 1, "proper_motion_outlier_fraction": 0.5, "known_distance_spread_mag": 1}),
        ({"summaries_only": True}, {"n_draws": 99}),
        ({"ignore_bands": ["PS_y", "2MASS_J"]}, {"ignore_bands": ["2MASS_J", "PS_y", "PS_y"]}),
        ({"galactic_prior": "disks_halo"}, {"bar_feh": [-1, 0.1], "bar_age_gyr": [2, 1]}),
        ({"galactic_prior": "flat"}, {"thin_disk_height_kpc": 1, "halo_feh": [0, 1], "thick_disk_fraction": 0.5}),
        ({"known_distance_kpc": 1}, {"thin_disk_feh": [-1, 0.1]}),
        ({"known_distance_kpc": 1, "dust_prior": "uniform"}, {"galactic_prior": "disks_halo"}),
        ({}, {"dust_prior": "milky_way", "thin_disk_feh": [0, 0.2], "feh_gradient": -0.065}),
    ],
)
def test_a_setting_without_effect_changes_neither_results_nor_key(fitted, base, idle):
    assert fitted.fit_table(catalog(5), CONFIG | base) == fitted.fit_table(catalog(5), CONFIG | base | idle)
    first = fitted.fit(config=CONFIG | base, name="first", where="source_id < 2")
    second = fitted.fit(config=CONFIG | base | idle, name="second", where="source_id < 2")
    assert (second.config_key, second.n_pending) == (first.config_key, 0)


def test_a_kind_of_measurement_that_a_star_lacks_leaves_its_key():
    inputs = {"ra": np.array([10.0]), "dec": np.array([20.0]), "PS_g_flux": np.array([1e-6])}
    assert star_keys(inputs)[0].as_py().hex() == "be896d09c9e300c53f8ab331154b7288"
    assert star_keys(inputs | {"numax": np.array([np.nan])}) == star_keys(inputs)


def test_a_users_column_does_not_become_an_input_when_its_name_becomes_a_measurements(db, monkeypatch):
    db.ingest(catalog(20, vsini=np.arange(20.0)), "one")
    db.fit(config=CONFIG)
    monkeypatch.setattr("catalogdb.storage.new_release.OPTIONAL_INPUTS", (*OPTIONAL_INPUTS, "vsini"))
    db.join(pa.table({"id": [3], "teff": [5800.0], "teff_error": [100.0]}), "two", id_column="id")
    assert ["vsini" in open_release(db.store, name).fit_inputs for name in ("one", "two")] == [False, False]
    assert db.fit(config=CONFIG).n_pending == 1
    assert len(results(db, "two")) == 20


def test_a_measurement_is_not_merged_into_a_parents_ordinary_column(db):
    db.ingest(catalog(5), "one")
    db.join(pa.table({"id": [3], "teff": [5800.0], "teff_error": [100.0]}), "two", id_column="id")
    manifest = db.store.paths.release("two") / "release.json"
    head, inputs = manifest.read_text().split('"optional_inputs"')
    manifest.write_text(head + '"optional_inputs"' + inputs.replace('"teff",', "", 1))
    with pytest.raises(CatalogError, match="ordinary column in the release 'two'"):
        db.ingest(catalog(1, teff=[5000.0], teff_error=[50.0]), "three", parent="two")
