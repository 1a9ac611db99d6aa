"""Effective wavelengths, which show where a band's photons come from for one star behind one screen of dust."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pyarrow as pa

from catalogdb.errors import CatalogError
from catalogdb.fitter.physics.photometry import library_fluxes
from catalogdb.fitter.physics.stars import Stars
from catalogdb.models.resolved.dust_law import DustLaw
from catalogdb.models.resolved.grid import ResolvedGrid
from catalogdb.models.stellar.ingredients import Ingredients
from catalogdb.models.stellar.whole import whole


def effective_wavelengths(grid: ResolvedGrid, model_ids: Sequence[int]) -> pa.Table:
    """An imported grid has no spectra, so its models take the built-in atmospheres and passbands."""
    if outside := [model for model in model_ids if not 0 <= model < grid.n_models]:
        raise CatalogError(f"The grid {grid.asset.name!r} has models 0 to {grid.n_models - 1}, and no {outside[0]}.")
    recipe = grid.asset.provenance.get("recipe", {"bands": grid.bands})
    ingredients = Ingredients.of_stored({key: value for key, value in recipe.items() if key != "tracks"})
    physics = whole(ingredients.load(Path(grid.asset.provenance.get("recipe_folder", "."))))

    law = DustLaw.of_provenance(grid.asset.provenance)
    atmospheres = law.behind_foreground(physics.atmospheres)

    rows = []
    for model, place in zip(model_ids, grid.places()[list(model_ids)], strict=True):
        labels = grid.labels(place[None])
        mix = physics.atmospheres.mix(Stars.of(**labels, eep=np.nan, phase=0))
        dust = (law.curve(labels["rv"].item(), labels["f_a"].item()), labels["av"])
        flux, moment = (mix(library_fluxes(atmospheres, physics.passbands, [dust], n)).ravel() for n in (0, 1))
        for passband, photons, weighted in zip(physics.passbands, flux, moment, strict=True):
            effective = weighted / photons if photons > 0 else None
            rows.append((model, passband.name, passband.pivot_aa, effective))
    names = ("model_id", "band", "pivot_aa", "effective_aa")
    return pa.Table.from_pylist([dict(zip(names, row, strict=True)) for row in rows])
