"""α enhancement and the empirical corrections: what they change, what they keep, and how they end."""

from dataclasses import replace

import numpy as np
import pytest
from made_up.stellar_files import write_isochrone

import catalogdb
from catalogdb.analysis.clusters import lattice
from catalogdb.fitter.physics.alpha import AlphaTrend
from catalogdb.fitter.physics.corrections import SpectrumCorrection, TemperatureCorrection, Term
from catalogdb.fitter.physics.photometry import library_fluxes
from catalogdb.fitter.physics.stars import Phase, Stars
from catalogdb.models.field.build import FieldModels
from catalogdb.models.field.grid import FieldGrid
from catalogdb.models.field.recipe import FieldRecipe
from catalogdb.models.stellar.bundled import ALPHA_RESPONSE, load_calibration, load_library, load_tracks

BANDS = ("Gaia_BP_DR3", "Gaia_G_DR3", "Gaia_RP_DR3", "2MASS_J", "2MASS_H", "2MASS_Ks", "WISE_W1", "WISE_W3", "WISE_W4")
COOLING = Term("dwarfs", np.array([-2, -1]), np.array([0.0, 1]), np.array([3000, 4000, 6000]), np.array([-0.02, -0.01]))


def stars(teff, logg, feh=0.0, phase=Phase.MAIN_SEQUENCE):
    return Stars.of(
        mini=1, eep=350, feh=feh, loga=9, logt=np.log10(np.atleast_1d(teff)), logl=0, logg=logg, phase=phase
    )


def magnitudes(calibrated):
    """A function from stars to (star, band), as a survey would measure them."""
    models = FieldModels(FieldRecipe(bands=BANDS, calibrated=calibrated))
    fluxes = library_fluxes(models.atmospheres, models.physics.passbands)[:, 0]
    offsets = [models.calibration.offsets[band] for band in BANDS] if calibrated else 1
    return lambda stars: -2.5 * np.log10(models.atmospheres.mix(stars)(fluxes) / offsets)


@pytest.fixture(scope="module")
def corrected():
    return magnitudes(calibrated=True)


@pytest.fixture(scope="module")
def uncorrected():
    return magnitudes(calibrated=False)


def test_a_term_is_constant_below_its_nodes_and_fades_with_heat_and_metals():
    before = stars([2500, 3000, 4000, 6000, 9000, 4000, 4000], 4.7, np.array([0, 0, 0, 0, 0, -1.5, -2.5]))
    after = TemperatureCorrection([COOLING])(before)
    shift = after["logt"] - before["logt"]
    assert shift == pytest.approx([-0.02, -0.02, -0.01, 0, 0, -0.005, 0])
    assert after["logg"] - before["logg"] == pytest.approx(4 * shift)  # the same mass and luminosity
    assert (after["logl"] == before["logl"]).all()


def test_giants_and_dwarfs_share_a_subgiant_and_a_contracting_star_is_a_dwarf():
    some = stars([4000] * 4, np.array([2, 3.75, 4.6, 3]), phase=np.array([2, 2, 0, Phase.PRE_MAIN_SEQUENCE]))
    for kind, shares in {"dwarfs": [0, 0.5, 1, 1], "giants": [1, 0.5, 0, 0], "all": [1, 1, 1, 1]}.items():
        assert replace(COOLING, stars=kind).basis(some)[:, 1] == pytest.approx(shares)


def test_a_reshaped_spectrum_keeps_its_total_flux():
    library, tilt = load_library("phoenix"), replace(COOLING, values=np.array([[0.2, 0], [0.2, 0]]))
    reshaped = SpectrumCorrection(np.array([4000, 20_000]), [tilt])(library)
    widths = np.gradient(library.wavelength_aa)
    assert reshaped.shapes @ widths == pytest.approx(library.shapes @ widths, rel=1e-4)
    cool_dwarfs = (library.logt < np.log10(4000)) & (library.logg > 4.1) & (library.feh >= -1)
    blue, red = (reshaped.shapes / library.shapes)[cool_dwarfs][
        :, np.searchsorted(library.wavelength_aa, [3900, 3e4])
    ].T
    assert blue / red == pytest.approx(10**-0.08, rel=1e-4)


def test_an_enhanced_star_evolves_as_a_scaled_solar_one_with_more_iron():
    trend, tracks = AlphaTrend(np.array([-1.0, 0]), np.array([0.4, 0])), load_tracks("mist")
    assert trend.equivalent_metallicity(np.array([-2, 0, 0.3])) == pytest.approx([-1.707, 0, 0.3], abs=0.001)
    assert trend.equivalent_metallicity(trend.tracks(tracks).feh) == pytest.approx(tracks.feh, abs=0.001)


def test_alpha_changes_only_the_spectra_of_metal_poor_stars():
    library = load_library("phoenix")
    enhanced = load_calibration().alpha.spectra(library, load_library(ALPHA_RESPONSE))
    optical = (library.wavelength_aa > 4000) & (library.wavelength_aa < 9000)
    change = np.abs(enhanced.shapes / library.shapes - 1)[:, optical].max(axis=1)
    assert change[library.feh >= 0].max() < 1e-5
    assert change[(library.feh == -1) & (library.logt < np.log10(4500))].min() > 0.01


def test_hot_stars_take_no_correction_but_the_offsets(corrected, uncorrected):
    hot = stars([8250, 10_000, 20_000, 45_000, 69_000], 4.4)
    offsets = 2.5 * np.log10([load_calibration().offsets[band] for band in BANDS])
    assert corrected(hot) - uncorrected(hot) == pytest.approx(np.tile(offsets, (5, 1)), abs=1e-4)
    assert (load_calibration().temperature(hot).table == hot.table).all()


@pytest.mark.parametrize("feh", [-2.5, -1, 0, 0.5])
def test_corrections_stay_small_on_giants_beyond_the_calibrators(corrected, uncorrected, feh):
    giants = stars([3200, 3500, 3800, 5000, 6500], np.array([0, 0.5, 1, 1, 2]), feh, phase=2)
    assert np.abs(load_calibration().temperature(giants)["logt"] - giants["logt"]).max() < 0.02
    assert np.abs(corrected(giants) - uncorrected(giants)).max() < 0.15


@pytest.mark.parametrize("feh", [-2, -1, -0.5, 0, 0.4])
@pytest.mark.parametrize("logg", [2, 4.5])
def test_a_cooler_star_is_still_redder(corrected, feh, logg):
    sequence = load_calibration().temperature(stars(np.geomspace(3400, 10_000, 80), logg, feh, phase=2))
    bp, *_, ks = corrected(sequence)[:, :6].T
    assert (np.diff(sequence["logt"]) > 0).all() and (np.diff(bp - ks) < 0).all()


def test_the_mid_infrared_has_the_colours_of_real_dwarfs(corrected):
    """Black bodies beyond 5.5 µm gave 0.17 at 5,500 K, where stars show 0.02."""
    *_, ks, _, w3, w4 = corrected(stars([5000, 5500, 6500, 7900, 9000], 4.4)).T
    assert ks - w3 == pytest.approx(0.02, abs=0.04)
    assert ks - w4 == pytest.approx(0.04, abs=0.07)


def test_the_two_libraries_meet(uncorrected):
    cooler, hotter = uncorrected(stars([7999, 8001], 4.0))
    assert cooler == pytest.approx(hotter, abs=0.035)


@pytest.mark.parametrize("loga", [6.0, 6.3, 7.0])
def test_the_hottest_dwarfs_have_spectra(loga):
    atmospheres = FieldRecipe(bands=BANDS).load().atmospheres
    young = load_tracks("mist").isochrone(loga, 0)
    assert atmospheres.mix(young.take(young["phase"] == Phase.MAIN_SEQUENCE)).covered.all()
    assert atmospheres.mix(stars([70_000, 71_000], 4.5)).covered.tolist() == [True, False]


def test_a_users_own_tracks_are_not_enhanced(tmp_path):
    path = write_isochrone(tmp_path / "old.iso.cmd", load_tracks("mist").isochrone(10, -1.5))
    assert FieldModels(FieldRecipe(bands=BANDS, tracks=str(path), calibrated=True)).feh == pytest.approx([-1.5])


def test_a_stored_recipe_that_names_the_table_of_0_1_0_still_loads():
    recipe = FieldRecipe.of_stored({"bands": ["PS_g"], "atmospheres": ["phoenix", "ck04"]})
    assert [library.name for library in recipe.load().atmospheres.libraries[-2:]] == ["phoenix", "kurucz"]
    assert FieldRecipe(bands=["PS_g"], atmospheres="ck04").atmospheres == ("ck04models",)


def test_isochrones_make_up_for_the_offsets_of_an_earlier_calibration(tmp_path, monkeypatch):
    monkeypatch.setattr(lattice, "LOGA", np.array([9.0, 9.5]))
    (tmp_path / "recipe.toml").write_text('bands = ["PS_g", "PS_r"]\nmini = 1\nfeh = 0\nsmf = 0')
    asset = catalogdb.init(tmp_path / "db").grids.build(tmp_path / "recipe.toml", "now")
    offsets = asset.metadata["default_offsets"]
    earlier = replace(asset, metadata=asset.metadata | {"default_offsets": offsets | {"PS_g": 1.1 * offsets["PS_g"]}})
    now, then = (lattice._build(FieldGrid(one), ["PS_g", "PS_r"])["coefficients"] for one in (asset, earlier))
    assert (then - now)[:, :, 0, :, 0] == pytest.approx(-2.5 * np.log10(1.1), abs=1e-4)
    assert (then == now)[..., 1].all()
