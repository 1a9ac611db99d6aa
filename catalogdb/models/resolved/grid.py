"""A stored grid for resolved populations. Each model is one star behind one screen of dust, at that screen's distance.

Labels are stored once for each star and each screen. A model has only their numbers, its prior weight and its fluxes.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from catalogdb.base.bands import Band
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import SOLAR_TEFF_K
from catalogdb.fitter.imf import InitialMassFunction
from catalogdb.models.resolved.parquet import Columns, read_columns, read_matrix, write_pieces
from catalogdb.storage.assets import Asset, StagedAsset, open_asset
from catalogdb.storage.bands import described_bands
from catalogdb.storage.store import Store

MODELS, STARS, DUST = "models.parquet", "stars.parquet", "dust.parquet"
STAR_QUANTITIES = ("mini", "mact", "loga", "z", "feh", "logl", "logt", "logg", "radius")
DUST_QUANTITIES = ("distance", "av", "rv", "f_a", "rv_a")
MAX_MODELS = 1_000_000_000
MAX_BANDS = 32


@dataclass(frozen=True)
class ResolvedGrid:
    asset: Asset

    @classmethod
    def open(cls, store: Store, name: str) -> "ResolvedGrid":
        asset = open_asset(store, "grids", name)
        if asset.metadata["kind"] != "resolved":
            raise CatalogError(f"The grid {name!r} is for field stars. This needs a grid for resolved populations.")
        return cls(asset)

    @property
    def bands(self) -> list[str]:
        return self.asset.metadata["bands"]

    @property
    def n_models(self) -> int:
        return self.asset.metadata["n_models"]

    def band(self, name: str) -> Band:
        return described_bands(self.asset)[name]

    def zero_points(self, bands: Sequence[str]) -> np.ndarray:
        """The F_λ of magnitude 0, in erg s⁻¹ cm⁻² Å⁻¹."""
        return np.array([self.asset.metadata["zero_points_flam"][band] for band in bands])

    @cached_property
    def stars(self) -> dict[str, np.ndarray]:
        """A binary has its primary's labels, and its mass ratio as `q`. Single stars have 0."""
        stars = read_columns(self.asset.intact_file(STARS))
        return {"q": np.zeros(len(stars["mini"]))} | stars

    @cached_property
    def dust(self) -> dict[str, np.ndarray]:
        return read_columns(self.asset.intact_file(DUST))

    @cached_property
    def mass_cells(self) -> tuple[np.ndarray, np.ndarray]:
        """The least and the greatest initial mass that each star stands for."""
        from catalogdb.models.resolved.derived_weights import mass_cells

        return (self.stars["mini_min"], self.stars["mini_max"]) if "mini_min" in self.stars else mass_cells(self.stars)

    def stars_per_solar_mass(self, imf: InitialMassFunction) -> np.ndarray:
        """The systems that each row of `stars` stands for, per solar mass formed at its age and metallicity.

        That mass is of all primaries from 0.1 to 150 solar masses, living or dead, in the grid or not, and of their
        companions. `imf` is the primaries'.
        """
        return self._shares * imf.stars_per_solar_mass(*self.mass_cells)

    @property
    def binary_fraction(self) -> float:
        """Imported grids, and those of 0.1.0, have no binaries."""
        return self.asset.provenance.get("recipe", {}).get("binary_fraction", 0.0)

    @property
    def faintest_mag(self) -> dict[str, float]:
        """By band. The grid lacks stars that are fainter than all of these, at its least distance and without dust."""
        return self.asset.provenance.get("recipe", {}).get("faintest_mag", {})

    def binary_factors(self, fraction: float) -> np.ndarray:
        """How each star's `stars_per_solar_mass` would change, were this the grid's `binary_fraction`."""
        own, is_single = self.binary_fraction, self.stars["q"] == 0
        if fraction == own:
            return np.ones(len(is_single))
        share = np.maximum(self._shares * (1 + own / 2), 1e-30)  # of the systems in the star's cell
        changed = np.where(is_single, 1 - (1 - share) * fraction / own, share * fraction / own)
        return changed.clip(0) / share * (2 + own) / (2 + fraction)

    @cached_property
    def _shares(self) -> np.ndarray | float:
        """What the binaries make of each star's count, which is the same under any IMF."""
        if "stars_per_solar_mass" not in self.stars:
            return 1.0
        alone = InitialMassFunction().stars_per_solar_mass(*self.mass_cells)
        return self.stars["stars_per_solar_mass"] / alone.clip(1e-300)

    def screen_weights(self) -> np.ndarray:
        """The prior probability of each screen of dust, which is a row of `dust`."""
        from catalogdb.models.resolved.derived_weights import screen_factors

        if "screen_weight" in self.dust:
            return self.dust["screen_weight"].copy()
        return screen_factors(self.weights(), self.places(), len(self.dust["av"]))

    def require(self, bands: Sequence[str], remedy: str) -> None:
        if missing := [band for band in bands if band not in self.bands]:
            lack = f"The grid {self.asset.name!r} lacks {', '.join(missing)}; it has {', '.join(self.bands)}."
            raise CatalogError(f"{lack} {remedy}")

    def fluxes(self, bands: Sequence[str]) -> np.ndarray:
        """(model, band), as 10^(-0.4 m)."""
        return read_matrix(self.asset.intact_file(MODELS), [f"{band}_flux" for band in bands])

    def places(self) -> np.ndarray:
        """(model, 2): each model's row among the stars, and among the screens."""
        return read_matrix(self.asset.intact_file(MODELS), ["star_id", "dust_id"], np.uint32)

    def weights(self) -> np.ndarray:
        return read_matrix(self.asset.intact_file(MODELS), ["weight"])[:, 0]

    def labels(
        self, places: np.ndarray, names: Sequence[str] = STAR_QUANTITIES + DUST_QUANTITIES
    ) -> dict[str, np.ndarray]:
        """The labels of the models at these places, (..., 2)."""
        return {
            name: self.dust[name][places[..., 1]] if name in self.dust else self.stars[name][places[..., 0]]
            for name in names
        }


def model_piece(first_id: int, places: Sequence[np.ndarray], weight: np.ndarray, fluxes: Columns) -> Columns:
    """Rows of the table of models. `places` is their stars' and screens' numbers, and `fluxes` is by band."""
    return {
        "model_id": np.arange(first_id, first_id + len(weight), dtype=np.int32),
        "star_id": places[0].astype(np.int32),
        "dust_id": places[1].astype(np.int32),
        "weight": weight.astype(np.float32),
        **{f"{band}_flux": flux.astype(np.float32) for band, flux in fluxes.items()},
    }


def publish_grid(
    staged: StagedAsset, stars: Columns, dust: Columns, metadata: Mapping[str, Any], provenance: Mapping[str, Any]
) -> ResolvedGrid:
    """Add the two axes and their derived labels to a folder that has its table of models, and publish it."""
    from catalogdb.fitter.physics.stars import feh_of_z
    from catalogdb.fitter.resolved.priors import milky_way_rv

    radius = 10 ** (stars["logl"] / 2 - 2 * (stars["logt"] - np.log10(SOLAR_TEFF_K)))
    star_ids, dust_ids = (np.arange(len(column), dtype=np.int32) for column in (radius, dust["av"]))
    rv_a = np.nan_to_num(milky_way_rv(dust["rv"], dust["f_a"]), posinf=0, neginf=0)
    feh = stars["feh"] if "feh" in stars else feh_of_z(stars["z"])
    write_pieces(staged.folder / STARS, [{"star_id": star_ids, **stars, "feh": feh, "radius": radius}])
    write_pieces(staged.folder / DUST, [{"dust_id": dust_ids, **dust, "rv_a": rv_a}])
    return ResolvedGrid(staged.publish({"kind": "resolved", **metadata}, provenance))
