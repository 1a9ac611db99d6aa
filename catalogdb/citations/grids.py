"""The credits for a grid, from the recipe or the file that it was made from."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from catalogdb.citations.credits import Credit, credit
from catalogdb.models.field.recipe import FieldRecipe
from catalogdb.models.resolved.dust_law import FOREGROUND_CURVE, MIXTURE, DustLaw
from catalogdb.storage.assets import Asset
from catalogdb.storage.bands import described_bands

_REDDEST_CURVE_UM = 3.3  # where the curves other than G23 end, and G23 continues them
_OWN_ZERO_POINTS = ("Gaia_G_DR3", "Gaia_BP_DR3", "Gaia_RP_DR3", "2MASS_J", "2MASS_H", "2MASS_Ks")  # not CALSPEC's


def grid_credits(grid: Asset, bands: Sequence[str]) -> Iterator[Credit]:
    """`bands` are those that were fitted."""
    if not (recipe := grid.provenance.get("recipe")):
        file = Path(grid.provenance.get("file", grid.name)).name
        yield credit("Grid", file, f"The tracks, atmospheres, passbands and dust of {file}")
        return
    for role, key in {"Tracks": "tracks", "Atmospheres": "atmospheres"}.items():
        yield from (credit(role, Path(name).name) for name in recipe[key])
    if grid.metadata["kind"] == "field":
        yield from _field_extras(recipe)
    yield from _passbands(grid, bands)
    yield from _extinction(grid, bands)


def _field_extras(stored: Mapping[str, Any]) -> Iterator[Credit]:
    if "white_dwarfs" not in stored:  # 0.1.0 built it, with none of these
        return
    recipe = FieldRecipe.of_stored(stored)
    if recipe.has_ultracool and min(recipe.mini or [0]) < 0.1:
        yield credit("Tracks", "ultracool")
    if recipe.has_white_dwarfs:
        yield from (credit("White dwarfs", part) for part in ("cooling", "masses", "hydrogen", "helium"))
    if recipe.is_calibrated:
        yield from (credit("Calibration", part) for part in ("alpha", "stars"))


def _passbands(grid: Asset, bands: Sequence[str]) -> Iterator[Credit]:
    own = grid.provenance["recipe"].get("curves", {})
    found = {band: Credit("Passbands", band) if band in own else credit("Passbands", band) for band in bands}
    yield from (each for each in found.values() if each.papers)
    if others := [band for band, each in found.items() if not each.papers]:
        yield Credit("Passbands", ", ".join(others))
    described = described_bands(grid)
    if any(described[band].system == "Vega" and band not in _OWN_ZERO_POINTS for band in bands):
        yield credit("Passbands", "vega")


def _extinction(grid: Asset, bands: Sequence[str]) -> Iterator[Credit]:
    law, described = DustLaw.of_provenance(grid.provenance), described_bands(grid)
    is_all_milky_way = law.dust_curve == MIXTURE and set(grid.provenance["recipe"]["f_a"]) == {1}
    yield credit("Extinction", "F99" if is_all_milky_way else law.dust_curve)
    if law.foreground_av:
        yield credit("Extinction", FOREGROUND_CURVE)
    if law.dust_curve != "G23" and any(described[band].pivot_um > _REDDEST_CURVE_UM for band in bands):
        yield credit("Extinction", "infrared")
    yield credit("Extinction", "package")
