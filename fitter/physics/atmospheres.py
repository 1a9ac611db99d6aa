"""Libraries of model spectra, and the mix of their spectra that makes each star's."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array, vstack

from catalogdb.fitter.physics.interpolation import Ragged, neighbours
from catalogdb.fitter.physics.stars import Phase, Stars

STEFAN_BOLTZMANN = 5.670374e-5  # erg s⁻¹ cm⁻² K⁻⁴
SOLAR_FLUX_AT_KPC = 3.828e33 / (4 * np.pi * 3.0856776e21**2)  # erg s⁻¹ cm⁻²
# A star this far beyond a library's gravities or metallicities, one usual step, may take the spectrum at the edge.
REACH_DEX = 0.5
ON_EDGE_DEX = 1e-5
CORNERS = 8


@dataclass(frozen=True, eq=False)
class Library:
    """Spectra in order of (feh, logt, logg). Each metallicity has its own temperatures, each with its gravities.

    `shapes` is (spectrum, wavelength): the surface F_λ over σ Teff⁴, per Å. It varies far more slowly than F_λ does.
    """

    name: str
    wavelength_aa: np.ndarray
    feh: np.ndarray
    logt: np.ndarray
    logg: np.ndarray
    shapes: np.ndarray

    @classmethod
    def of(cls, name: str, wavelength_aa: np.ndarray, labels: np.ndarray, surface_flux: np.ndarray) -> "Library":
        """From rows of (feh, logt, logg) in any order, and their F_λ in erg s⁻¹ cm⁻² Å⁻¹."""
        labels, first = np.unique(labels.astype(float).round(6), axis=0, return_index=True)
        feh, logt, logg = labels.T
        shapes = surface_flux[first] / (STEFAN_BOLTZMANN * 10 ** (4 * logt[:, None]))
        return cls(name, wavelength_aa.astype(float), feh, logt, logg, shapes.astype(np.float32))

    @property
    def stars(self) -> Stars:
        """The spectra's labels, as stars of one solar luminosity."""
        unknown = dict.fromkeys(("mini", "eep", "loga"), np.nan)
        return Stars.of(feh=self.feh, logt=self.logt, logg=self.logg, logl=0, phase=Phase.MAIN_SEQUENCE, **unknown)

    def reshaped(self, factor: np.ndarray) -> "Library":
        """The spectra times a factor (spectrum, wavelength), each scaled back to the total flux that it had."""
        shapes, widths = self.shapes * factor, np.gradient(self.wavelength_aa).astype(np.float32)
        shapes *= ((self.shapes @ widths) / (shapes @ widths))[:, None]
        return replace(self, shapes=shapes)

    def interpolate(self, per_spectrum: np.ndarray, stars: Stars) -> np.ndarray:
        """Rows of a table at the stars' labels, held at the library's edges."""
        rows, weights, _ = self.corners(stars)
        pointers = np.arange(len(stars) + 1) * CORNERS
        shape = len(stars), len(per_spectrum)
        return csr_array((weights.ravel().astype(per_spectrum.dtype), rows.ravel(), pointers), shape) @ per_spectrum

    @cached_property
    def _levels(self) -> list[Ragged]:
        """The metallicities, the temperatures of each, and the gravities of each of those."""
        new_feh = np.diff(self.feh, prepend=-np.inf) != 0
        new_logt = new_feh | (np.diff(self.logt, prepend=-np.inf) != 0)
        return [
            Ragged(np.zeros(new_feh.sum(), np.intp), self.feh[new_feh]),
            Ragged(np.cumsum(new_feh)[new_logt] - 1, self.logt[new_logt]),
            Ragged(np.cumsum(new_logt) - 1, self.logg),
        ]

    def corners(self, stars: Stars, gravity_reach_dex: float = REACH_DEX) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Each star's eight spectra and their weights, and how far in dex it lies outside: infinitely, out of reach."""
        reaches = {"feh": REACH_DEX, "logt": 0, "logg": gravity_reach_dex}
        rows, weights = np.zeros((1, len(stars)), np.intp), np.ones((1, len(stars)))
        outside = np.zeros(len(stars))
        for level, (label, reach) in zip(self._levels, reaches.items(), strict=True):
            excess = level.excess(rows, stars[label]).max(axis=0)
            excess[excess > reach + ON_EDGE_DEX] = np.inf
            outside = np.maximum(outside, np.where(excess > ON_EDGE_DEX, excess, 0))
            below, above, share = neighbours(level.position(rows, stars[label]))
            rows, weights = np.concatenate([below, above]), np.concatenate([weights * (1 - share), weights * share])
        return rows.T, weights.T, outside


@dataclass(frozen=True, eq=False)
class Mix:
    """`matrix` (star, spectrum) times any quantity that is linear in the spectra gives the stars' own, at 1 kpc.

    A star that no library reaches is not `covered`, and its row is zero. One that is `held` took a library's edge.
    """

    matrix: csr_array
    covered: np.ndarray
    held: np.ndarray

    @classmethod
    def concatenate(cls, parts: Sequence["Mix"]) -> "Mix":
        covered, held = np.hstack([part.covered for part in parts]), np.hstack([part.held for part in parts])
        return cls(vstack([part.matrix for part in parts], "csr"), covered, held)

    def take(self, keep: np.ndarray) -> "Mix":
        return self if keep.all() else Mix(self.matrix[keep], self.covered[keep], self.held[keep])

    def __call__(self, per_spectrum: np.ndarray) -> np.ndarray:
        flat = self.matrix @ per_spectrum.reshape(len(per_spectrum), -1)
        return flat.reshape(len(flat), *per_spectrum.shape[1:])


@dataclass(frozen=True, eq=False)
class Atmospheres:
    """Libraries by priority. Their spectra are numbered one library after another."""

    libraries: Sequence[Library]
    gravity_reach_dex: float = REACH_DEX

    def mix(self, stars: Stars) -> Mix:
        """Give each star to the first library that holds it or, failing that, to the nearest within reach."""
        rows, weights = np.zeros((len(stars), CORNERS), np.int32), np.zeros((len(stars), CORNERS), np.float32)
        outside = np.full(len(stars), np.inf)
        first_row = 0
        for library in self.libraries:
            in_range = np.abs(stars["logt"].clip(library.logt.min(), library.logt.max()) - stars["logt"]) <= ON_EDGE_DEX
            waiting = np.flatnonzero((outside > 0) & in_range)
            own_rows, own_weights, distance = library.corners(stars.take(waiting), self.gravity_reach_dex)
            nearer = distance < outside[waiting]
            won = waiting[nearer]
            rows[won], outside[won] = own_rows[nearer] + first_row, distance[nearer]
            weights[won] = own_weights[nearer] * 10 ** stars["logl"][won, None]
            first_row += len(library.shapes)
        pointers = np.arange(len(stars) + 1, dtype=np.int32) * CORNERS
        matrix = csr_array((weights.ravel(), rows.ravel(), pointers), shape=(len(stars), first_row))
        return Mix(matrix, covered=np.isfinite(outside), held=np.isfinite(outside) & (outside > 0))
