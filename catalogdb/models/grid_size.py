"""Counts the models that a recipe would make, without making them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from catalogdb.base.display import Readable, size
from catalogdb.base.validation import load_model
from catalogdb.fitter.constants import CELL_AXES, CELL_LABELS, MOST_FIELD_MODELS
from catalogdb.fitter.reddening import PART_COEFFICIENTS
from catalogdb.models.field.build import FieldModels
from catalogdb.models.field.recipe import FieldRecipe
from catalogdb.models.resolved.build import count_screens, load_physics
from catalogdb.models.resolved.recipe import ResolvedRecipe
from catalogdb.models.resolved.size import excess, fit_bytes
from catalogdb.models.resolved.star_axis import star_layers

FIELD_LABELS = 12


@dataclass(frozen=True, repr=False)
class GridSize(Readable):
    """What a dry run found. `excess` says why the grid would be refused, and is empty if it would not be."""

    kind: str
    n_models: int
    memory_bytes: int
    excess: str
    details: str

    def _parts(self) -> Iterator[str]:
        yield f"The recipe makes {self.n_models:,} {self.kind} models: {self.details}."
        holder = "Their first fit needs" if self.kind == "resolved" else "Their tables take"
        yield f"{holder} about {size(self.memory_bytes)} of memory."
        yield self.excess and f"That is too many. {self.excess}"
        yield "Nothing was stored."


def resolved_size(path: Path) -> GridSize:
    recipe = load_model(ResolvedRecipe, path)
    physics = load_physics(recipe, path)
    n_screens, n_bands = count_screens(recipe), len(physics.passbands)
    n_stars = sum(len(layer.weight) for layer in star_layers(recipe, physics))
    n_models, details = n_stars * n_screens, f"{n_stars:,} stars behind each of {n_screens:,} screens of dust"
    return GridSize("resolved", n_models, fit_bytes(n_models, n_bands), excess(n_models, n_bands), details)


def field_size(path: Path) -> GridSize:
    models = FieldModels(load_model(FieldRecipe, path).anchored(path.parent))

    def count(feh: float) -> int:
        total = 0
        for cells in models.cells(feh):
            members = (models.corrected(stars) for stars in (cells.primaries, cells.companions) if stars)
            total += int(np.all([models.atmospheres.mix(stars).covered for stars in members], axis=0).sum())
        return total

    n_models = count(models.feh[len(models.feh) // 2]) * len(models.feh)
    if n_models > MOST_FIELD_MODELS:
        why = f"A fit takes at most {MOST_FIELD_MODELS:,}. Use larger steps."
        details = f"an estimate from the middle one of {len(models.feh):,} metallicities"
    else:
        n_models, why = sum(map(count, models.feh)), ""
        details = f"at {len(models.feh):,} values of [Fe/H]"
    n_parts = models.forward.n_parts
    n_numbers = PART_COEFFICIENTS * sum(n_parts) + CELL_AXES * (len(n_parts) + len(CELL_LABELS)) + FIELD_LABELS
    return GridSize("field", n_models, 4 * int(n_numbers) * n_models, why, details)
