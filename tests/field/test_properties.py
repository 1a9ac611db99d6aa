import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_field import BANDS
from scipy import stats

from catalogdb.fitter.reddening import reddened_magnitudes

observations = st.fixed_dictionaries(
    {
        "distance": st.floats(0.05, 30),
        "av": st.floats(0, 8),
        "signal": st.floats(3, 3000),
        "l": st.floats(0, 360),
        "b": st.floats(-90, 90),
        "mini": st.floats(0.3, 2.5),
        "eep": st.floats(210, 580),
        "seed": st.integers(0, 1000),
    }
)


@given(st.lists(observations, min_size=2, max_size=5))
def test_a_result_depends_on_its_star_alone(toy, observed):
    stars, seeds = [toy.star(**observation) for observation in observed], np.arange(len(observed), dtype=np.uint64)
    together = toy.fit(stars, seeds=seeds, dust_map="cloud")
    assert toy.fit(stars[::-1], BANDS[::-1], seeds[::-1], dust_map="cloud") == together[::-1]
    assert toy.fit(stars[-1:], seeds=seeds[-1:], dust_map="cloud") == together[-1:]


def test_a_band_that_a_star_lacks_changes_nothing(toy):
    star = toy.star(PS_i_flux=None)
    assert toy.fit([star]) == toy.fit([star], [band for band in BANDS if band != "PS_i"])


@given(observations)
def test_summaries_draws_and_best_point_agree(toy, observation):
    star = toy.star(**observation, parallax=1 / observation["distance"], parallax_error=0.2)
    dust_prior = "milky_way" if observation["distance"] > 0.06 else "uniform"  # the Galaxy has no nearer clouds
    [fit] = toy.fit([star], error_floor_mag=0, dust_prior=dust_prior)
    for quantity, (low, high) in {"distance": (0.001, 400), "av": (0, 20), "rv": (1, 8)}.items():
        draws = np.array(fit[f"draw_{quantity}"])
        assert len(draws) == 250 and low <= draws.min() and draws.max() <= high
        p84, rounding = fit[f"{quantity}_p84"], (fit[f"{quantity}_p84"] - fit[f"{quantity}_p16"]) / 64
        assert np.mean(draws <= p84 - rounding) < 0.94 and np.mean(draws <= p84 + rounding) > 0.74

    magnitudes = reddened_magnitudes(toy.models("toy")[1][fit["best_model_id"]], fit["best_av"], fit["best_rv"])
    flux, error = (np.array([star[f"{band}_{end}"] for band in BANDS]) for end in ("flux", "flux_err"))
    chi2 = np.sum(((10 ** (-0.4 * magnitudes) / fit["best_distance"] ** 2 - flux) / error) ** 2)
    chi2 += ((1 / fit["best_distance"] - star["parallax"]) / 0.2) ** 2
    assert fit["chi2_min"] == pytest.approx(chi2, abs=0.1)
    assert fit["p_value"] == pytest.approx(stats.chi2.sf(fit["chi2_min"], len(BANDS) + 1 - 3))


def test_the_best_point_brings_no_cloud_within_60_pc(toy):
    """The prior denies this star its dust, so its points lie far off. Moving one back must not make the fit `ok`."""
    observation = {"distance": 0.0568, "av": 6.57, "signal": 2630, "l": 303.8, "b": -13.7, "mini": 2.46, "eep": 570}
    stars = [toy.star(**observation, seed=seed, parallax=1 / 0.0568, parallax_error=0.2) for seed in range(100)]
    for fit in toy.fit(stars, error_floor_mag=0):
        assert fit["status"] == "poor_fit" or fit["distance_p50"] == pytest.approx(0.0568, rel=0.1)


@given(
    st.lists(st.floats(-1e30, 1e30), min_size=6, max_size=6), st.lists(st.floats(1e-30, 1e30), min_size=7, max_size=7)
)
def test_absurd_numbers_give_a_row_and_spare_the_next_star(toy, fluxes, errors):
    absurd = toy.star(parallax=fluxes[0], parallax_error=errors[-1])
    for band, flux, error in zip(BANDS, fluxes, errors, strict=False):
        absurd |= {f"{band}_flux": flux, f"{band}_flux_err": error}
    first, second = toy.fit([absurd, toy.star()])
    assert first["status"] != "too_few_bands"
    assert second == toy.fit([toy.star()] * 2)[1]


def test_a_star_that_is_not_fitted_has_no_numbers(toy):
    outlier = toy.star(signal=100)
    outlier["PS_i_flux"] *= 2
    three_bands = toy.star(PS_g_flux=None, PS_r_flux=None, PS_i_flux=None)
    fits = toy.fit([toy.star(), outlier, three_bands])
    assert [fit["status"] for fit in fits] == ["ok", "poor_fit", "too_few_bands"]
    assert {name for name, value in fits[2].items() if value is not None} == {"status", "n_bands"}


def test_one_flux_without_an_error_is_a_missing_band(toy):
    assert toy.fit([toy.star(PS_r_flux_err=None)]) == toy.fit([toy.star(PS_r_flux=None)])


def test_a_star_whose_parallax_denies_the_known_distance_is_a_poor_fit(toy):
    star = toy.star(distance=1.2, parallax=1 / 1.2, parallax_error=0.02)
    fits = (toy.fit([star], known_distance_kpc=kpc, known_distance_spread_mag=0.01)[0] for kpc in (1.2, 1.0))
    assert [fit["status"] for fit in fits] == ["ok", "poor_fit"]


def test_a_model_without_prior_weight_is_never_drawn(toy):
    labels, coefficients = toy.models("binaries")
    binary = np.flatnonzero(labels["smf"] == 0.9)[100]
    flux = 10 ** (-0.4 * reddened_magnitudes(coefficients[binary], 0.5, 3.3))
    star = toy.star(parallax=1.0, parallax_error=1e-3)
    for band, value in zip(BANDS, flux, strict=True):
        star |= {f"{band}_flux": value, f"{band}_flux_err": value / 1000}
    [fit] = toy.fit([star], grid="binaries", binary_fraction=0, error_floor_mag=0)
    assert fit["status"] == "poor_fit" and not labels["smf"][fit["draw_model_id"]].any()
