"""The Galaxy's dust prior, and where it takes a stored map's place."""

import healpy as hp
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from plain_field import galactic_dust

from catalogdb.base.sky import unit_vectors
from catalogdb.fitter.field import dust_prior
from catalogdb.fitter.field.sightline import Sightline
from catalogdb.fitter.jit import for_python
from catalogdb.models.dust.reddening import bundled_av

AV = np.linspace(0, 20, 20_001)
tabulate_galactic_dust = for_python(dust_prior.tabulate_galactic_dust)


@given(st.floats(0, 360), st.floats(-90, 90))
def test_the_table_is_the_plain_prior_and_grows_with_distance(l, b):
    sightline, place = Sightline.over((-12, 8)), (np.array([l]), np.array([b]))
    direction = tuple(float(axis[0]) for axis in unit_vectors(*place))
    tabulate_galactic_dust(sightline, dust_prior.column_space(), direction, bundled_av()(*place)[0])
    means = sightline.dust[:, 0]
    assert np.all(np.diff(means) >= -1e-4 * means[1:])
    peaks = AV[galactic_dust(l, b, sightline.moduli[::80], AV, (0, 20)).argmax(axis=1)]
    in_range = means[::80] < 20
    assert peaks[in_range] == pytest.approx(means[::80][in_range], rel=0.03, abs=0.005)


def test_it_belongs_to_the_milky_way_alone(toy):
    def prior(**settings):
        return toy.fit([toy.star()], **settings)[0]["dust_prior"]

    assert (
        prior() == prior(known_distance_kpc=1.2) == prior(galactic_prior="flat", dust_prior="milky_way") == "milky_way"
    )
    assert (
        prior(galactic_prior="disks_halo") == prior(galactic_prior="flat") == prior(dust_prior="uniform") == "uniform"
    )
    assert prior(av_range=(0.9, 0.91)) == "uniform"


@pytest.mark.parametrize("elsewhere", ["milky_way", "uniform"])
def test_it_stands_in_where_a_map_is_unreliable(toy, elsewhere):
    stars = [toy.star(distance=kpc, av=0.3, parallax=1 / kpc, parallax_error=0.01 / kpc) for kpc in (0.1, 0.6, 4.0)]
    mapped, unmapped = (toy.fit(stars, dust_prior=elsewhere, **map) for map in ({"dust_map": "cloud"}, {}))
    assert [fit["dust_prior"] for fit in mapped] == [elsewhere, "map", elsewhere]
    for beyond in (0, 2):
        assert mapped[beyond]["log_evidence"] == pytest.approx(unmapped[beyond]["log_evidence"], abs=0.1)


def test_a_finer_map_scales_it(toy, tmp_path):
    finer = bundled_av()(*hp.pix2ang(64, np.arange(hp.nside2npix(64)), lonlat=True))
    finer[hp.query_disc(64, hp.ang2vec(30, 15, lonlat=True), 0.05)] = 1.5
    hp.write_map(tmp_path / "finer.fits", finer, coord="G", column_names=["AV"], dtype=np.float32)
    toy.db.dust.import_reddening(tmp_path / "finer.fits", "finer", av_per_unit=1)
    star = toy.star(av=1.3, signal=8, distance=3.0)
    [bundled], [scaled] = toy.fit([star]), toy.fit([star], reddening_map="finer")
    assert bundled["av_p50"] < 0.8 < 1.1 < scaled["av_p50"] < 1.6


def test_a_star_among_the_clouds_may_be_in_front_of_them_or_behind():
    """Toward Taurus, whose clouds lie at 0.13 to 0.16 kpc."""
    total_av = bundled_av()(np.array([172.0]), np.array([-15.0]))[0]
    near, among, far = galactic_dust(172, -15, 5 * np.log10([0.04, 0.16, 1.0]), AV, (0, 20)).cumsum(axis=1) * AV[1]
    assert np.interp(0.975, near, AV) < 0.1
    low, high = np.interp([0.025, 0.975], among, AV)
    assert low < 0.1 and high > 1.5
    assert np.interp(0.5, far, AV) == pytest.approx(total_av, rel=0.1)
