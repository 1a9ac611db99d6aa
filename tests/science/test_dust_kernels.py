"""The numerics of a built map, against plain references, and on draws that are made up."""

import numpy as np
import pytest
from scipy.stats import norm

from catalogdb.analysis.dust.tiling import BLOCK_STARS, PIXEL_STARS, TILE_STARS, Tile, tiles_of
from catalogdb.base.sky import sky_columns, unit_vectors
from catalogdb.fitter.dust import kriging, regional
from catalogdb.fitter.dust.matrices import product, single, whitener
from catalogdb.fitter.dust.readings import Draws, read_stars
from catalogdb.fitter.dust.tile import MODULI, Stars, map_tile


def test_matrices_agree_with_numpy():
    left, right = np.random.default_rng(0).normal(size=(2, 48, 48))
    assert product(single(left[:8, :5]), single(right[:5, :32])) == pytest.approx(
        left[:8, :5] @ right[:5, :32], abs=1e-5
    )
    covariance = left @ left.T + np.eye(48)
    assert whitener(single(covariance)) == pytest.approx(np.linalg.inv(np.linalg.cholesky(covariance)), abs=1e-5)


@pytest.mark.parametrize("blur", [0.5, 1.5])
def test_a_normal_likelihood_is_read_as_it_is_and_an_outlier_says_nothing(blur):
    av = norm.ppf((np.arange(2000) + 0.5) / 2000, [[1.2], [6]], 0.2)
    draws = Draws(single(np.full(av.shape, 2.25)), single(av), single(av.std(axis=1)))
    readings = read_stars(draws, single(np.full(16, 1)), single(np.full(16, 0.1**2)), blur)
    assert readings.shares[0, 2:4] == pytest.approx([0.75, 0.25], abs=1e-4)
    assert (readings.slope / readings.curvature)[0] == pytest.approx(0.2, abs=1e-3)
    assert readings.noise[0] == pytest.approx(0.2**2, rel=0.03)
    assert readings.noise[1] > 1000


def test_the_steps_are_sampled_from_their_posterior():
    prior, slope = np.log([0.05, 0.2, 0.1]), np.array([6.0, 4.0, -2.0])
    information, rng = np.array([[20.0, 8.0, 3.0], [8.0, 10.0, 3.0], [3.0, 3.0, 4.0]]), np.random.default_rng(0)
    in_cavity = [np.full(400_000, 2)]  # the start
    for _ in prior:
        in_cavity.append((rng.random(400_000) < np.exp(regional.LOG_CHANCES[in_cavity[-1], 1])).astype(int))
    densities = regional.CAVITY_DENSITY ** np.column_stack(in_cavity[1:])
    steps = densities * np.exp(rng.normal(prior, regional.LOG_SPREAD, densities.shape))
    weights = np.exp(steps @ slope - 0.5 * np.sum(steps @ information * steps, axis=1))
    chain = regional.Chain(np.exp(prior), np.zeros(3, np.int64), slope.copy(), information, prior)
    samples = regional._sample_steps(chain, np.uint64(1), 100_000)
    assert samples.mean(axis=0) == pytest.approx(np.average(steps, axis=0, weights=weights), rel=0.04)
    assert np.log(samples).mean(axis=0) == pytest.approx(np.average(np.log(steps), axis=0, weights=weights), abs=0.05)


def test_pixels_with_and_without_their_stars_are_those_of_a_dense_solve():
    rng, n_stars, n_nodes = np.random.default_rng(0), 32, 16
    points, centres = rng.normal(0, 0.3, (3, n_stars)), rng.normal(0, 0.3, (3, 2))
    nodes, pixel = rng.integers(n_nodes, size=n_stars), np.r_[0, 1, 0, 0, np.full(n_stars - 4, -1)]
    mean, doubt = np.linspace(0.1, 2, n_nodes), 1e-3 * np.minimum.outer(*[np.arange(1, n_nodes + 1)] * 2)
    profile = regional.Profile(mean, single(doubt))
    model = kriging.Departures.of(kriging.USUAL, profile, np.geomspace(0.2, 3, n_nodes))
    misses, noise = rng.normal(0, 0.3, n_stars), rng.uniform(0.01, 0.1, n_stars)
    window = kriging.Window(single(points), single(np.eye(n_nodes)[nodes]), single(misses), single(noise), profile, 1.0)
    found = kriging.predict(window, model, single(centres), single([0, 0]), pixel)

    def correlation(first, second):
        return np.exp(-(np.linalg.norm(first[:, :, None] - second[:, None], axis=0) ** model.exponent))

    pairs = np.ix_(nodes, nodes)
    among = correlation(points, points) * model.covariance[pairs] + doubt[pairs] + np.diag(noise + model.scatter[nodes])
    for index in range(2):
        links = correlation(points, centres)[:, [index]] * model.covariance[nodes] + doubt[nodes]
        for layer, used in ((0, pixel > -2), (2, pixel != index)):
            weights = np.linalg.solve(among[np.ix_(used, used)], links[used])
            variance = np.diag(model.covariance + doubt) + model.scatter - np.sum(weights * links[used], axis=0)
            assert found[layer, index] == pytest.approx(mean + misses[used] @ weights, abs=1e-3)
            assert found[layer + 1, index] == pytest.approx(variance, rel=0.01)


def places_of(l, b):
    return sky_columns(l % 360, b, galactic=True)["_galactic_29"]


@pytest.mark.parametrize(("l", "b"), [(0, 0), (45, 41.8), (200, 88)])  # where base pixels meet, and near the pole
def test_cells_follow_the_density_and_hold_each_star_once(l, b):
    rng = np.random.default_rng(0)
    offsets = np.hstack([rng.normal(0, 0.02, (2, 20_000)), rng.uniform(-1, 1, (2, 3000)), np.full((2, 200), 0.5)])
    places = np.sort(places_of(l + offsets[0], b + offsets[1]))
    cells = tiles_of(places)
    assert cells.counts(places).sum() == len(places) and cells.counts(places).max() <= TILE_STARS
    tiles = [Tile.of(cells[number : number + 1], places) for number in range(len(cells))]
    counts = np.concatenate([tile.pixels.counts(places) for tile in tiles])
    orders = np.concatenate([tile.pixels.order for tile in tiles])
    assert counts.sum() == len(places) and counts[orders < 16].max() <= PIXEL_STARS
    assert orders.max() - orders.min() >= 5 and orders.min() >= 5
    for tile in tiles:
        own = tile.pixels.holding(places[tile.rows])
        assert np.bincount(tile.layout.block[own[own >= 0]]).max() <= BLOCK_STARS
        assert (own < 0).any() or len(tiles) == 1


class Field:
    """Stars with normal errors of 0.2 mag in A_V and 0.15 in modulus."""

    def __init__(self, dust, n_stars=2500):
        rng = np.random.default_rng(0)
        l, b = rng.uniform(44.5, 45.5, n_stars), rng.uniform(8.5, 9.5, n_stars)  # within one tile
        order = np.argsort(places_of(l, b))
        l, b, places = l[order], b[order], places_of(l, b)[order]
        self.modulus = rng.uniform(7, 13, n_stars)
        self.av = dust(l - 45, b - 9, self.modulus)
        self.tile = Tile.of(tiles_of(places), places)
        moduli, av = (
            rng.normal(rng.normal(truth, error)[:, None], error, (n_stars, 128))
            for truth, error in ((self.modulus, 0.15), (self.av, 0.2))
        )
        self.stars = Stars(np.column_stack(unit_vectors(l, b)), self.tile.pixels.holding(places), moduli, av)

    def at_stars(self, av=None):
        """(4, star)"""
        stars = self.stars if av is None else self.stars._replace(av=av)
        self.profiles = map_tile(stars, self.tile.layout, 0, seed=0).profiles
        rows = list(zip(self.modulus, stars.pixel, strict=True))
        return np.array(
            [[np.interp(modulus, MODULI, layer[pixel]) for modulus, pixel in rows] for layer in self.profiles]
        )


def haze(x, y, modulus):
    return 0.5 * 10 ** (modulus / 5 - 2) * (1 + 0.4 * np.sin(9 * x) * np.cos(7 * y))


def cloud(x, y, modulus):
    return (modulus > 9.3) * (0.6 + np.exp(-(x**2 + y**2) / 0.08))


@pytest.mark.parametrize("dust", [haze, cloud])
def test_diffuse_dust_and_a_thin_cloud_are_both_mapped(dust):
    field = Field(dust)
    mean, spread, held_out, held_out_spread = field.at_stars()
    clear = np.abs(field.modulus - 9.3) > 0.15
    for av, error in ((mean, spread), (held_out, held_out_spread)):
        assert np.sqrt(np.mean((av - field.av)[clear] ** 2)) < 0.1
        assert np.mean(np.abs(av - field.av) < 2 * error) > 0.93
    assert (np.diff(field.profiles[::2]) > -1e-5).all() and field.profiles.min() >= 0
    rise = np.diff(field.profiles[0].mean(axis=0)[(MODULI >= 9) & (MODULI <= 9.625)]).sum()
    assert rise == pytest.approx(0.85 if dust is cloud else 0.1, abs=0.1)


def test_a_few_stars_show_that_there_is_no_dust_before_a_cloud():
    field = Field(lambda x, y, modulus: 1.0 * (modulus > 10.5), n_stars=100)
    *_, held_out, spread = field.at_stars()
    in_front = (field.modulus > 9) & (field.modulus < 10)  # where the disk would have 0.5 mag
    assert np.median(held_out[in_front]) < min(0.04, 1.5 * np.median(spread[in_front]))


@pytest.mark.parametrize("case", ["clear", "deep", "one distance", "very near", "very far", "one place", "outliers"])
def test_awkward_fields_give_a_sound_map(case):
    field = Field(lambda x, y, modulus: {"clear": 0, "deep": 15}.get(case, 1) * (1 + x), n_stars=600)
    stars, is_odd = field.stars, np.arange(600) % 20 == 0
    if case == "deep":  # and precise
        stars = stars._replace(av=field.av[:, None] + 0.05 * (stars.av - field.av[:, None]))
    elif case == "outliers":
        stars = stars._replace(av=stars.av + 8 * is_odd[:, None])
    elif case == "one place":
        stars = stars._replace(direction=stars.direction[0] + 0 * stars.direction)
    elif case != "clear":
        stars = stars._replace(modulus=0 * stars.modulus + {"very near": 1, "very far": 24}.get(case, 10))
    mean, spread, *held_out = map_tile(stars, field.tile.layout, 0, seed=0).profiles
    assert np.isfinite([mean, spread, *held_out]).all() and spread.min() > 0
    nodes = stars.pixel, np.searchsorted(MODULI, np.median(stars.modulus, axis=1)).clip(max=len(MODULI) - 1)
    assert np.mean(np.abs(mean[nodes] - field.av) < 3 * spread[nodes] + 0.02) > 0.9


def test_a_star_moves_its_pixel_but_not_its_own_prior():
    field = Field(haze)
    moved = np.random.default_rng(1).random(len(field.av)) < 0.1  # at random, so that all have like neighbours
    before, after = (field.at_stars(field.stars.av + shift * moved[:, None]) for shift in (-0.2, 0.2))
    change = (after - before)[:, moved].mean(axis=1) - (after - before)[:, ~moved].mean(axis=1)
    assert change[0] > 0.02
    assert abs(change[2]) < 0.2 * change[0]
