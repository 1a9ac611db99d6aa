import numpy as np
import pytest

from catalogdb.base.validation import load_model
from catalogdb.errors import CatalogError
from catalogdb.settings.field import FieldSettings

BULGE = {"l": 0.0, "b": 4.0, "distance": 8.0, "eep": 540}
THICK = {"l": 0.0, "b": 40.0, "distance": 2.5}
HALO = {"b": 60.0, "distance": 8.0}
MOTION = {"pmra": 30.0, "pmdec": 0.0, "pmra_error": 0.1, "pmdec_error": 0.1}

# setting: (its new value, the quantity that moves, in which direction, the star, the other settings)
EFFECTS = {
    "ignore_bands": (["2MASS_J", "2MASS_Ks"], "n_bands", -1, {}, {}),
    "error_floor_mag": (0.3, "av_p975", +1, {}, {}),
    "offsets": ("brighter_g", "av_mean", -1, {"signal": 50}, {}),
    "use_parallax": (False, "distance_p975", +1, {"parallax": 1.0, "parallax_error": 0.02}, {}),
    "use_spectroscopy": (False, "feh_mean", +1, {"feh": -1.0, "feh_error": 0.1}, {}),
    "use_proper_motions": (True, "distance_mean", -1, MOTION, {}),
    "proper_motion_outlier_fraction": (0.9, "distance_mean", +1, MOTION, {"use_proper_motions": True}),
    "galactic_prior": ("disks_halo", "feh_mean", -1, BULGE, {}),
    "known_distance_kpc": (1.0, "distance_mean", -1, {}, {}),
    "known_distance_spread_mag": (0.5, "distance_p975", +1, {}, {"known_distance_kpc": 1.2}),
    "distance_range_kpc": ((0.1, 1.0), "distance_p975", -1, {}, {}),
    "thin_disk_length_kpc": (0.7, "distance_p50", -1, {"l": 180.0}, {}),
    "thin_disk_height_kpc": (0.1, "feh_mean", -1, {}, {}),
    "thick_disk_length_kpc": (0.8, "distance_mean", +1, THICK, {}),
    "thick_disk_height_kpc": (0.3, "feh_mean", +1, {"b": 60.0, "distance": 0.6}, {"halo_fraction": 0.0}),
    "thick_disk_fraction": (0.9, "feh_mean", -1, {}, {}),
    "halo_slope": (8.0, "feh_mean", +1, HALO, {}),
    "halo_fraction": (0.9, "feh_mean", -1, {}, {}),
    "thin_disk_feh": ((0.2, 0.1), "feh_mean", +1, {}, {}),
    "thick_disk_feh": ((-1.4, 0.2), "feh_mean", -1, THICK, {}),
    "halo_feh": ((-0.5, 0.2), "feh_mean", +1, HALO, {}),
    "feh_gradient": (0.1, "feh_mean", +1, {"l": 180.0, "b": 2.0, "distance": 3.0}, {}),
    "young_disk_fraction": (1.0, "loga_mean", -1, {"b": 1.0}, {}),
    "thin_disk_age_gyr": ((12.0, 1.0), "loga_mean", +1, {"b": 3.0}, {}),
    "thick_disk_age_gyr": ((2.0, 1.0), "loga_mean", -1, THICK, {}),
    "halo_age_gyr": ((2.0, 1.0), "loga_mean", -1, HALO, {}),
    "model_errors": ((0.0, 0.1, 0.0), "logt_p975", +1, {}, {}),
    "dust_prior": ("milky_way", "av_mean", -1, {"b": 60.0, "av": 0.3}, {}),
    "bar_feh": ((-1.0, 0.2), "feh_mean", -1, BULGE, {}),
    "bar_age_gyr": ((2.0, 1.0), "loga_mean", -1, BULGE, {}),
    "imf_low_slope": (-8.0, "mini_mean", -1, {}, {"imf_break_mass": 3.0}),
    "imf_high_slope": (4.0, "mini_mean", +1, {}, {}),
    "imf_break_mass": (3.0, "mini_mean", +1, {}, {"imf_low_slope": 4.0}),
    "age_weight": (False, "logl_mean", +1, {}, {}),
    "binary_fraction": (1.0, "distance_p16", +1, {}, {"grid": "binaries", "binary_fraction": 0.0}),
    "dust_map": ("cloud", "av_mean", -1, {"distance": 0.5}, {}),
    "dust_scatter_mag": (2.0, "av_mean", +1, {"distance": 0.5}, {"dust_map": "cloud"}),
    "av_range": ((0.0, 0.5), "av_mean", -1, {}, {}),
    "rv_range": ((3.3, 8.0), "rv_mean", +1, {}, {}),
    "rv_mean": (4.0, "rv_mean", +1, {}, {}),
    "rv_spread": (0.6, "rv_p975", +1, {}, {}),
    "dim_prior": (False, "log_evidence", -1, {}, {}),
    "min_ess": (5000, "ess", +1, {}, {}),
    "precise_factor": (1, "ess", -1, {"teff": 5700.0, "teff_error": 300.0}, {}),
    "max_points": (2000, "ess", -1, {}, {}),
    "grid": ("curved", "av_mean", +1, {"av": 3.0}, {}),
}
TESTED_APART = {"use_av", "grid_offsets", "n_draws", "summaries_only", "exhaustive", "poor_fit_p_value"}
TESTED_APART |= {"reddening_map", "gaia_systematics", "interpolate"}
TESTED_APART |= {"use_seismology", "use_density", "use_angular_diameter", "use_xp"}


def test_every_setting_has_a_test():
    assert set(FieldSettings.model_fields) == set(EFFECTS) | TESTED_APART


@pytest.mark.parametrize("setting", EFFECTS)
def test_setting_moves_the_posterior(toy, setting):
    value, quantity, direction, observation, others = EFFECTS[setting]
    stars, others = [toy.star(**observation)] * 4, {"min_ess": 2000, "dust_prior": "uniform"} | others
    before, after = ([fit[quantity] for fit in toy.fit(stars, **s)] for s in (others, others | {setting: value}))
    assert direction * (np.mean(after) - np.mean(before)) > 4 * np.std(before) + 0.01


def test_measured_extinction_can_be_left_out(toy):
    star = toy.star() | {"av": 0.3, "av_error": 0.02}
    assert toy.fit([star])[0]["av_p50"] == pytest.approx(0.3, abs=0.02)
    assert toy.fit([star], use_av=False) == toy.fit([toy.star()])


def test_a_grid_brings_its_own_offsets(toy):
    assert toy.fit([toy.star()], grid="with_offsets") == toy.fit([toy.star()], offsets="brighter_g")
    assert toy.fit([toy.star()], grid="with_offsets", grid_offsets=False) == toy.fit([toy.star()])


def test_default_floors_are_optical_and_infrared(toy):
    floors = {"PS_g": 0.02, "PS_r": 0.02, "PS_i": 0.02, "PS_z": 0.02, "2MASS_J": 0.03, "2MASS_Ks": 0.03}
    star = toy.star(signal=500)
    assert toy.fit([star]) == toy.fit([star], error_floor_mag=floors) != toy.fit([star], error_floor_mag=0.02)


def test_draws_and_flags_follow_their_settings(toy):
    assert len(toy.fit([toy.star()], n_draws=7)[0]["draw_av"]) == 7
    assert "draw_av" not in toy.fit([toy.star()], summaries_only=True)[0]
    assert toy.fit([toy.star()], poor_fit_p_value=1)[0]["status"] == "poor_fit"


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"rv_men": 3}, "Did you mean 'rv_mean'"),
        ({"av_range": [2, 1]}, "av_range.*upper limit"),
        ({"rv_range": [4, 5]}, "rv_mean = 3.32 lies outside"),
        ({"known_distance_kpc": 780}, "widen that range"),
        ({"galactic_prior": "flat", "use_proper_motions": True}, "needs a Galactic prior"),
        ({"error_floor_mag": -1}, "error_floor_mag"),
    ],
)
def test_bad_settings_are_explained(settings, message):
    with pytest.raises(CatalogError, match=message):
        load_model(FieldSettings, settings)


def test_no_band_is_dropped_in_silence(toy):
    with pytest.raises(CatalogError, match="lacks WISE_W1"):
        toy.fit([toy.star()], bands=["PS_g", "PS_r", "PS_i", "PS_z", "WISE_W1"])
    bare = {
        name: [value] for name, value in toy.star(source_id=1).items() if name[0] != "_" and name != "PS_r_flux_err"
    }
    toy.db.ingest(bare, "bare")
    with pytest.raises(CatalogError, match="no errors in PS_r"):
        toy.db.fit("bare", {"grid": "toy"})
    with pytest.raises(CatalogError, match="unknown band 'ps_gg'"):
        toy.fit([toy.star()], ignore_bands=["ps_gg"])


def test_proper_motions_are_not_ignored_in_silence(toy):
    toy.db.simulate("still", 5, {"grid": "toy"})
    with pytest.raises(CatalogError, match="no pmra and pmdec"):
        toy.db.fit("still", {"grid": "toy", "use_proper_motions": True})


@pytest.mark.parametrize(("av_range", "prior"), [((0.5, 0.6), "milky_way"), ((0.5, 0.59), "uniform")])
def test_the_dust_prior_needs_a_tenth_of_a_magnitude(toy, av_range, prior):
    assert toy.fit([toy.star(av=0.55)], av_range=av_range)[0]["dust_prior"] == prior


def test_a_table_too_large_for_the_kernels_offsets_is_refused(toy, monkeypatch):
    monkeypatch.setattr("catalogdb.fitting.engines.field_models.MOST_GATHERED", 1000)
    stars = toy.db.simulate("too_many", 1, {"grid": "toy"})
    with pytest.raises(CatalogError, match="too many models for a fit in"):
        toy.db.fit(stars.name, {"grid": "toy", "min_ess": 77}, name="too_many")
