"""A stored grid for field stars: a table of models, and each band's coefficients of magnitude and reddening."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogdb.errors import CatalogError
from catalogdb.fitter import derived
from catalogdb.fitter.constants import CELL_AXES, CELL_LABELS
from catalogdb.storage.assets import Asset, StagedAsset, open_asset
from catalogdb.storage.coefficient_columns import CELLS, coefficient_columns, slope_columns
from catalogdb.storage.store import Store

MODELS = "models.parquet"
COEFFICIENTS = "coefficients.parquet"  # a row per model, and the `coefficient_columns` of each band


@dataclass(frozen=True)
class FieldGrid:
    asset: Asset

    @classmethod
    def open(cls, store: Store, name: str) -> "FieldGrid":
        asset = open_asset(store, "grids", name)
        if asset.metadata["kind"] != "field":
            raise CatalogError(f"The grid {name!r} is for resolved populations. This needs a grid of field stars.")
        return cls(asset)

    @property
    def bands(self) -> list[str]:
        return self.asset.metadata["bands"]

    @property
    def axes(self) -> list[str]:
        """The labels whose spacing enters a model's weight."""
        return self.asset.metadata["axes"]

    @property
    def default_offsets(self) -> dict[str, float]:
        """The factors on observed fluxes that go with this grid's calibration."""
        return self.asset.metadata.get("default_offsets", {})

    @property
    def is_built(self) -> bool:
        """Whether it came from a recipe, rather than a file."""
        return "calibrated" in self.asset.metadata

    @property
    def has_cells(self) -> bool:
        """Whether it has the slopes with which a fit can lie between its models."""
        return CELLS in self.asset.checksums

    def slopes(self, names: Sequence[str]) -> np.ndarray:
        """float32 (model, name, CELL_AXES), for some CELL_LABELS or bands."""
        columns = [column for name in names for column in slope_columns(name)]
        table = pq.ParquetFile(self.asset.intact_file(CELLS)).read(columns)
        return np.column_stack([table[column] for column in columns]).reshape(len(table), len(names), CELL_AXES)

    def properties(self, draws: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """The labels and derived quantities of some draws, from their `model_id`, and any `place` and DEPARTURES."""
        labels = {name: values[draws["model_id"]] for name, values in self._labels.items()}
        if "place" in draws:
            labels = derived.within_cells(labels, derived.shifts(self._label_slopes[draws["model_id"]], draws["place"]))
        return derived.properties(labels, draws)

    @cached_property
    def _labels(self) -> dict[str, np.ndarray]:
        return self.labels()

    @cached_property
    def _label_slopes(self) -> np.ndarray:
        return self.slopes(CELL_LABELS)

    def labels(self) -> dict[str, np.ndarray]:
        """Every column of the models table. `model_id` is the row number."""
        table = pq.ParquetFile(self.asset.intact_file(MODELS)).read()
        return {name: np.array(table[name]) for name in table.column_names}

    def n_parts(self, bands: Sequence[str]) -> list[int]:
        """How many fluxes add up to each band's: more than one if it leaks."""
        return [len(coefficient_columns(self.asset.metadata, band)) for band in bands]

    def columns(self, bands: Sequence[str]) -> list[str]:
        """The bands' columns in the table of coefficients."""
        return [column for band in bands for column in _band_columns(self.asset.metadata, band)]

    def by_band(self, bands: Sequence[str], rows: np.ndarray) -> np.ndarray:
        """(model, band, term) from some rows of the bands' `columns`."""
        from catalogdb.fitter.reddening import dark_coefficients

        widths = [len(self.columns([band])) for band in bands]
        if min(widths) == max(widths):
            return rows.reshape(len(rows), len(bands), widths[0])
        coefficients = dark_coefficients((len(rows), len(bands), max(widths)))
        for band, own in enumerate(np.split(rows, np.cumsum(widths)[:-1], axis=1)):
            coefficients[:, band, : widths[band]] = own
        return coefficients

    def coefficients(self, bands: Sequence[str]) -> np.ndarray:
        """float32 (model, band, term), for `fitter.reddening`."""
        if missing := [band for band in bands if band not in self.bands]:
            raise CatalogError(
                f"The grid {self.asset.name!r} lacks {', '.join(missing)}; it has {', '.join(self.bands)}. "
                "Use another grid, or leave those bands out with the `ignore_bands` setting."
            )
        columns, n_terms = self.columns(bands), max(len(self.columns([band])) for band in bands)
        file = pq.ParquetFile(self.asset.intact_file(COEFFICIENTS))
        block = np.empty((file.metadata.num_rows, len(bands), n_terms), np.float32)
        start = 0
        for batch in file.iter_batches(columns=columns):
            block[start : start + len(batch)] = self.by_band(bands, np.asarray(batch.select(columns).to_tensor()))
            start += len(batch)
        return block


def _band_columns(metadata: Mapping[str, Any], band: str) -> list[str]:
    return list(chain(*coefficient_columns(metadata, band)))


def _float_writer(path: Path, schema: pa.Schema) -> pq.ParquetWriter:
    return pq.ParquetWriter(
        path, schema, compression="zstd", use_dictionary=False, use_byte_stream_split=True, write_statistics=False
    )


class FieldGridWriter:
    """Writes a grid in pieces, so that its size does not bound its making."""

    def __init__(self, staged: StagedAsset, bands: Sequence[str], n_terms: int, n_parts: Sequence[int] = ()) -> None:
        """`n_terms` is that of a whole band. Without `n_parts`, every band is whole."""
        self._staged, self._bands = staged, list(bands)
        self._layout: dict[str, Any] = {"n_terms": n_terms}
        if n_parts:
            self._layout["n_parts"] = {band: count for band, count in zip(bands, n_parts, strict=True) if count > 1}
        self._columns = [_band_columns(self._layout, band) for band in bands]
        self._schema = pa.schema([(column, pa.float32()) for column in chain(*self._columns)])
        self._coefficients = _float_writer(staged.folder / COEFFICIENTS, self._schema)
        self._cells: pq.ParquetWriter | None = None
        self._labels: list[Mapping[str, np.ndarray]] = []

    def append_cells(self, slopes: np.ndarray) -> None:
        """Add the next models' slopes, as (model, CELL_LABELS and then bands, CELL_AXES)."""
        names = [column for name in (*CELL_LABELS, *self._bands) for column in slope_columns(name)]
        table = pa.table(list(np.ascontiguousarray(slopes.reshape(len(slopes), -1).T)), names)
        self._cells = self._cells or _float_writer(self._staged.folder / CELLS, table.schema)
        self._cells.write_table(table)

    def append(self, labels: Mapping[str, np.ndarray], coefficients: np.ndarray) -> None:
        """Add models, with their coefficients as (band, term, model)."""
        by_band = zip(np.ascontiguousarray(coefficients, np.float32), self._columns, strict=True)
        columns = [column for terms, names in by_band for column in terms[: len(names)]]
        self._coefficients.write_table(pa.table(columns, schema=self._schema))
        self._labels.append(labels)

    def publish(self, lattice: Sequence[str], metadata: Mapping[str, Any], provenance: Mapping[str, Any]) -> FieldGrid:
        """`lattice` names the labels that were stepped through."""
        for writer in filter(None, (self._coefficients, self._cells)):
            writer.close()
        # A label that only some families have is 0 in the others.
        kinds = {name: values.dtype for piece in self._labels for name, values in piece.items()}
        sizes = [len(next(iter(piece.values()))) for piece in self._labels]
        labels = {
            name: np.concatenate(
                [piece.get(name, np.zeros(size, kind)) for piece, size in zip(self._labels, sizes, strict=True)]
            )
            for name, kind in kinds.items()
        }
        n_models = len(next(iter(labels.values())))
        models = pa.table({"model_id": np.arange(n_models, dtype=np.int32), **labels})
        stepped = [*lattice, "phase", "family"]
        smooth = [name for name in models.column_names if name not in stepped]
        path = self._staged.folder / MODELS
        pq.write_table(models, path, compression="zstd", use_dictionary=stepped, use_byte_stream_split=smooth)
        facts = {
            "kind": "field",
            "bands": self._bands,
            "axes": [name for name in lattice if name in labels],
            "n_models": n_models,
            **self._layout,
        }
        return FieldGrid(self._staged.publish(facts | dict(metadata), provenance))
