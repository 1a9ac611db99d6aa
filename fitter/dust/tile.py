"""From the draws of a tile's stars, and of those around it, to its pixels' profiles."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import isotonic_regression
from scipy.spatial import KDTree

from catalogdb.fitter.dust.kriging import Departures, Texture, Window, fit_texture, predict
from catalogdb.fitter.dust.matrices import single
from catalogdb.fitter.dust.readings import Draws, read_stars
from catalogdb.fitter.dust.regional import Profile, fit_region, prior_steps
from catalogdb.fitter.lanes import WIDTH

MODULI = np.arange(4, 19, 0.125)  # 63 pc to 60 kpc: Bayestar's
WINDOW_STARS = 192
# Stars in front are few, so a window also takes the closest on the sky from each of these nearest shares of the stars.
WINDOW_SHARES, WINDOW_COUNTS = (0.012, 0.05, 0.2, 1), (12, 12, 16, WINDOW_STARS)
CANDIDATES, PRECISE_MAG = 4, 0.12  # for each place in a window; errors under this count alike
N_FOLDS = 8  # of the blocks
N_TEXTURE_WINDOWS, N_TEXTURE_STEPS = 24, 5
BLUR = 1.5  # chosen on simulated fields: with less, the draws' own noise shows in the readings
EDGE_STARS = 2  # a profile is reliable where this many stars lie nearer, and this many farther
REACH_PER_SIDE = 0.4  # the rms distance from a square's centre


class Stars(NamedTuple):
    direction: np.ndarray  # (star, 3): a Galactic unit vector
    pixel: np.ndarray  # its row of `Layout`, or -1 outside the tile
    modulus: np.ndarray  # (star, draw)
    av: np.ndarray


class Layout(NamedTuple):
    """A tile's pixels. Those of a block, which are neighbours, share a window."""

    direction: np.ndarray  # (pixel, 3)
    side: np.ndarray  # in radians
    block: np.ndarray  # ascending from 0


class TileMap(NamedTuple):
    profiles: np.ndarray  # (4, pixel, MODULI): A_V and its spread, and the same without the pixel's own stars
    reliable_moduli: np.ndarray  # (pixel, 2)
    texture: Texture


def map_tile(stars: Stars, layout: Layout, selection_slope: float, seed: int) -> TileMap:
    typical = np.median(stars.modulus, axis=1)
    nodes = _nodes(typical)
    distance_kpc = 10 ** (nodes / 5 - 2)
    place = np.interp(stars.modulus, nodes, np.arange(len(nodes))).clip(max=len(nodes) - 1.001)
    draws = Draws(single(place), single(stars.av), single(stars.av.std(axis=1)))
    block = np.where(stars.pixel < 0, -1, layout.block[stars.pixel])
    prior = prior_steps(distance_kpc, float(np.abs(stars.direction[:, 2]).mean()))
    region = fit_region(draws, prior, np.where(block < 0, -1, block % N_FOLDS), selection_slope, seed)

    whole = region.profile
    variance = single(region.scatter + whole.covariance.diagonal())
    readings = read_stars(draws, single(whole.mean), variance, BLUR)
    av = np.einsum("ij,j", readings.shares, whole.mean) + readings.slope / readings.curvature
    av += selection_slope * readings.noise.clip(max=1)  # a star is likelier to be listed if its A_V is low
    sky = _Sky(stars.direction, readings.shares, av, readings.noise, layout, typical)

    blocks = np.split(np.arange(len(layout.block)), np.flatnonzero(np.diff(layout.block)) + 1)
    members = [sky.around(pixels, np.flatnonzero(block == number)) for number, pixels in enumerate(blocks)]
    n_apart = int(np.clip(len(block) // (2 * WINDOW_STARS), 1, min(N_TEXTURE_WINDOWS, len(blocks))))
    apart = ((np.arange(n_apart) + 0.5) * len(blocks) / n_apart).astype(int)
    samples = [members[number] for number in apart] + sky.across(n_apart // 4)
    windows = [sky.window(chosen, whole) for chosen in samples]
    texture = fit_texture(windows, whole, distance_kpc, N_TEXTURE_STEPS)

    # A block's stars are left out of its mean profile, so that they count only where they can be taken out again.
    profiles = region.without + [whole] * (N_FOLDS - len(region.without))
    models = [Departures.of(texture, profile, distance_kpc) for profile in profiles]
    found, reliable = np.empty((4, len(layout.block), len(nodes)), np.float32), np.empty((len(layout.block), 2))
    for number, (pixels, chosen) in enumerate(zip(blocks, members, strict=True)):
        window = sky.window(chosen, profiles[number % N_FOLDS])
        own = np.pad(stars.pixel[chosen] - pixels[0], (0, len(window.noise) - len(chosen)), constant_values=-1)
        reach = single(REACH_PER_SIDE * layout.side[pixels] / sky.radius)
        found[:, pixels] = predict(window, models[number % N_FOLDS], sky.scaled(layout.direction[pixels]), reach, own)
        reliable[pixels] = np.sort(typical[chosen])[[EDGE_STARS - 1, -EDGE_STARS]]
    reliable[:, 0] = np.sort(typical)[EDGE_STARS - 1]
    return TileMap(_as_stored(found, nodes), reliable, texture)


def _nodes(typical: np.ndarray) -> np.ndarray:
    """A multiple of WIDTH of MODULI that span the stars. They thin out among the farthest, which are vague."""
    nearest, usual, farthest = np.searchsorted(MODULI, np.quantile(typical, [0, 0.8, 0.998]) + np.array([-0.5, 0, 0.5]))
    index = np.arange(len(MODULI))
    outside = np.maximum(nearest - index, index - farthest).clip(0)
    is_needed = (outside == 0) & ((index <= usual) | (index % 4 == 0))
    count = min(WIDTH * (is_needed.sum() // WIDTH + 1), len(MODULI) - len(MODULI) % WIDTH)
    return MODULI[np.sort(np.lexsort((outside, ~is_needed))[:count])]


def _as_stored(found: np.ndarray, nodes: np.ndarray) -> np.ndarray:
    """A_V never falls with distance. Before the first node it is in proportion to it."""
    for mean, variance in (found[:2], found[2:]):
        for row, weights in zip(mean, 1 / variance, strict=True):
            row[:] = isotonic_regression(row, weights=weights).x.clip(0)
        np.sqrt(variance, out=variance)
    place = np.interp(MODULI, nodes, np.arange(len(nodes))).clip(max=len(nodes) - 1.001)
    below, onward = place.astype(int), single(place % 1)
    profiles = found[..., below] * (1 - onward) + found[..., below + 1] * onward
    profiles[::2] *= single(np.minimum(10 ** ((MODULI - nodes[0]) / 5), 1))
    return profiles


@dataclass(frozen=True)
class _Sky:
    """The stars' readings, and the windows that are cut from them."""

    direction: np.ndarray
    shares: np.ndarray
    av: np.ndarray
    noise: np.ndarray
    layout: Layout
    modulus: np.ndarray

    @cached_property
    def centre(self) -> np.ndarray:
        return self.direction.mean(axis=0)

    @cached_property
    def radius(self) -> float:
        return float(max(np.sqrt(2 * self.direction.var(axis=0).sum()), self.layout.side.min()))

    @cached_property
    def _trees(self) -> list[tuple[np.ndarray, KDTree]]:
        nearest_first = np.argsort(self.modulus, kind="stable")
        parts = (nearest_first[: int(share * len(nearest_first)) + 1] for share in WINDOW_SHARES)
        return [(part, KDTree(self.direction[part])) for part in parts]

    def scaled(self, direction: np.ndarray) -> np.ndarray:
        return single((direction - self.centre).T / self.radius)

    def around(self, pixels: np.ndarray, own: np.ndarray) -> np.ndarray:
        """The stars of a block's window: its own, and the closest, among which a precise one counts as closer."""
        centre, chosen = self.layout.direction[pixels].mean(axis=0), [own]
        for (part, tree), count in zip(self._trees, WINDOW_COUNTS, strict=True):
            angles, found = map(np.atleast_1d, tree.query(centre, min(CANDIDATES * count, len(part))))
            chosen.append(part[found][np.argsort(angles**2 * (self.noise[part[found]] + PRECISE_MAG**2))[:count]])
        candidates = np.concatenate(chosen)
        return candidates[np.sort(np.unique(candidates, return_index=True)[1])[:WINDOW_STARS]]

    def across(self, count: int) -> list[np.ndarray]:
        """Windows of precise stars from all over the tile, which show how the dust varies on its largest scales."""
        best = np.sort(np.argsort(self.noise, kind="stable")[: count * WINDOW_STARS])
        return [best[first::count] for first in range(count)]

    def window(self, chosen: np.ndarray, profile: Profile) -> Window:
        padded = np.resize(chosen, len(chosen) + -len(chosen) % WIDTH)
        shares, av, noise = self.shares[padded], self.av[padded], self.noise[padded]
        shares[len(chosen) :], av[len(chosen) :], noise[len(chosen) :] = 0, 0, 1  # blanks, which are tied to nothing
        expected = np.einsum("ij,j", shares, profile.mean)
        # Dust varies more where there is more of it. The 0.1 mag keeps noise from deciding that on a clear sightline.
        weights = 1 / (noise + 0.3**2)
        ratio = (max(np.average(av, weights=weights), 0) + 0.1) / (np.average(expected, weights=weights) + 0.1)
        return Window(
            self.scaled(self.direction[padded]), shares, single(av - expected), single(noise), profile, float(ratio**2)
        )
