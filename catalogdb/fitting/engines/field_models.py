"""A stored grid as the tree that the field engine searches. Each part is built once and cached."""

from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import cache, cached_property
from typing import TYPE_CHECKING

import numpy as np

from catalogdb.base.bands import known_bands
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import CELL_LABELS, MOST_FIELD_MODELS
from catalogdb.fitter.field.model_prior import ModelPrior
from catalogdb.fitter.field.models import (
    Arrangement,
    Geometry,
    Models,
    arrange,
    band_layout,
    build_forks,
    build_geometry,
    build_predictions,
    build_spectra,
    sum_weights,
)
from catalogdb.fitter.lanes import MOST_GATHERED
from catalogdb.fitter.measurements import PREDICTED
from catalogdb.fitter.tree import Tree
from catalogdb.models.field.grid import FieldGrid
from catalogdb.storage.cache import cached_arrays

if TYPE_CHECKING:
    from catalogdb.fitter.xp.likelihood import Landmarks

_REFERENCE_UM = (0.4, 2.5)  # the tree suits the bands from g to Ks, which nearly every catalog has
_MOST_REFERENCE_BANDS = 12


class ModelTables:
    """`version` is the algorithm's, so that a tree of an older one is never used."""

    def __init__(self, grid: FieldGrid, interpolate: bool, version: int) -> None:
        if (n_models := grid.asset.metadata["n_models"]) > MOST_FIELD_MODELS:
            raise CatalogError(
                f"The grid {grid.asset.name!r} has {n_models:,} models, and a field-star fit takes "
                f"{MOST_FIELD_MODELS:,} at most. Build one with larger steps."
            )
        self._grid, self._has_cells, self._version = grid, interpolate and grid.has_cells, version
        self._labels = cache(grid.labels)

    def models(self, bands: Sequence[str], prior: ModelPrior) -> Models:
        """Without the predictions, which most catalogs never need."""
        grid = self._grid

        def build_weights() -> dict[str, np.ndarray]:
            weights = prior.weights(self._labels(), grid.axes)
            if not weights.sum() > 0:
                raise CatalogError(f"The priors give no weight to any model of {grid.asset.name!r}. Widen them.")
            by_row = sum_weights(self._arrangement().tree, weights)
            return {"weights": by_row, "forks": build_forks(geometry.links, by_row)}

        def build_tables() -> dict[str, np.ndarray]:
            coefficients, slopes = grid.coefficients(bands), self._slopes([*CELL_LABELS, *bands])
            return build_geometry(self._arrangement(), coefficients, slopes, self._labels(), layout)._asdict()

        layout = band_layout(grid.asset.metadata["n_terms"], grid.n_parts(bands))
        most_rows = 2 * grid.asset.metadata["n_models"]  # a tree has fewer nodes than models
        if most_rows * layout.columns[-1] > MOST_GATHERED:
            raise CatalogError(
                f"The grid {grid.asset.name!r} has too many models for a fit in {len(bands)} bands. "
                "Build one with larger steps, or list some bands in `ignore_bands`."
            )
        geometry = Geometry(**self._cached(["geometry", bands], build_tables))
        weighed = self._cached(["weights and forks", asdict(prior)], build_weights)
        self._labels.cache_clear()
        return Models(geometry, weighed["weights"], weighed["forks"], layout, predictions=geometry.links[:0])

    @cached_property
    def predictions(self) -> np.ndarray:
        def build() -> dict[str, np.ndarray]:
            return {
                "table": build_predictions(self._arrangement().tree, self._grid.labels(), self._slopes(CELL_LABELS))
            }

        return self._cached(["predictions", list(PREDICTED)], build)["table"]

    @cached_property
    def spectra(self) -> tuple[np.ndarray, "Landmarks"]:
        """The models' XP spectra. They follow from the labels, so no grid holds them until a star has one."""
        from catalogdb.fitter.xp.likelihood import Landmarks, usual_factor
        from catalogdb.models.field.xp import SpectralModels
        from catalogdb.models.stellar.xp import calibration_digest, load_xp_calibration

        def build() -> dict[str, np.ndarray]:
            labels, models = self._grid.labels(), SpectralModels()
            if lacking := {"logt", "logg", "logl", "feh"} - labels.keys():
                raise CatalogError(
                    f"The stars have XP spectra, but the grid {self._grid.asset.name!r} has no {min(lacking)}. "
                    "Use another grid, or set use_xp = false."
                )
            components, slopes = models.components(labels, self._slopes(CELL_LABELS))
            table = build_spectra(self._arrangement(), components, slopes, usual_factor(load_xp_calibration()))
            return {"table": table} | models.landmarks(labels)._asdict()

        arrays = self._cached(["spectra", calibration_digest()], build)
        return arrays["table"], Landmarks(*(arrays[name] for name in Landmarks._fields))

    def _arrangement(self) -> Arrangement:
        def build() -> dict[str, np.ndarray]:
            bands = _reference_bands(self._grid)
            tree, gray_tint, slopes = arrange(self._grid.coefficients(bands), self._slopes(bands), self._labels())
            return tree._asdict() | {"gray_tint": gray_tint, "slopes": slopes}

        arrays = self._cached(["tree"], build)
        return Arrangement(Tree(*(arrays[name] for name in Tree._fields)), arrays["gray_tint"], arrays["slopes"])

    def _slopes(self, names: Sequence[str]) -> np.ndarray:
        if self._has_cells:
            return self._grid.slopes(names)
        return np.zeros((self._grid.asset.metadata["n_models"], len(names), 0), np.float32)

    def _cached(self, key: list[object], build: Callable[[], dict[str, np.ndarray]]) -> dict[str, np.ndarray]:
        return cached_arrays(self._grid.asset, [*key, self._version, self._has_cells], build)


def _reference_bands(grid: FieldGrid) -> list[str]:
    pivots = {name: known_bands()[name].pivot_um for name in grid.bands if name in known_bands()}
    usual = sorted(
        (name for name in pivots if _REFERENCE_UM[0] < pivots[name] < _REFERENCE_UM[1]), key=pivots.__getitem__
    )
    bands = usual if len(usual) >= 4 else grid.bands
    return [bands[index] for index in np.unique(np.linspace(0, len(bands) - 1, _MOST_REFERENCE_BANDS).astype(int))]
