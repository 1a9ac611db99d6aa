"""Parquet files, and tables in memory."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from catalogdb.errors import CatalogError
from catalogdb.ingest.readers.scalars import as_columns
from catalogdb.ingest.readers.source import (
    Source,
    arrow_array,
    batch_rows,
    keyword_lines,
    sliced_source,
    with_astropy_header,
    with_masks_applied,
)

IN_MEMORY = "the table"
COLUMN_LISTS = ("pandas", "table_meta_yaml", "table::")  # metadata that say nothing of the table as a whole


def read_parquet(path: Path) -> Source:
    def batches() -> Iterator[pa.RecordBatch]:
        with pq.ParquetFile(path, pre_buffer=False, buffer_size=1 << 18) as file:
            yield from map(with_masks_applied, file.iter_batches(batch_rows(len(stored)), use_threads=False))

    with pq.ParquetFile(path) as file:
        stored = file.schema_arrow
    schema = with_masks_applied(pa.RecordBatch.from_pylist([], stored)).schema
    source = _with_metadata(Source(str(path), schema, batches), stored)
    header = (stored.metadata or {}).get(b"table_meta_yaml")
    return with_astropy_header(source, header.decode().splitlines()) if header else source


def read_memory(table: Any) -> Source:
    """An astropy, Arrow, polars or pandas table, a structured array, or a mapping of columns or of scalars."""
    if isinstance(table, Mapping):
        table = as_columns(table)
    if hasattr(table, "colnames") or (isinstance(table, np.ndarray) and table.dtype.names):
        return read_astropy(table, IN_MEMORY)
    if not (isinstance(table, Mapping) or hasattr(table, "__arrow_c_stream__")):
        raise CatalogError(
            f"Cannot ingest the type {type(table).__name__}. Give paths, or an Arrow, polars or astropy table."
        )
    if hasattr(table, "to_arrow"):  # polars would otherwise hand over types that Arrow cannot sort
        table = table.to_arrow()
    arrow = pa.table({name: _with_lists(own) for name, own in table.items()} if isinstance(table, Mapping) else table)
    rows = batch_rows(arrow.num_columns)
    units = {}
    if isinstance(table, Mapping):  # of astropy's columns or quantities, perhaps
        units = {name: str(column.unit) for name, column in table.items() if getattr(column, "unit", None)}
    return _with_metadata(Source(IN_MEMORY, arrow.schema, lambda: iter(arrow.to_batches(rows)), units), arrow.schema)


def _with_lists(column: Any) -> Any:
    """Arrow takes NumPy's arrays only in one dimension."""
    return arrow_array(column) if isinstance(column, np.ndarray) and column.ndim > 1 else column


def read_astropy(table: Any, name: str) -> Source:
    from astropy.table import Table

    table = Table(table, copy=False)  # a QTable's quantities become plain columns
    if mixins := [column for column in table.colnames if not isinstance(table[column], np.ndarray)]:
        raise CatalogError(
            f"{name}: column {mixins[0]!r} holds objects. Turn it into plain columns of numbers or text."
        )
    source = sliced_source(name, len(table), lambda rows: {key: table[key].data[rows] for key in table.colnames}, {})
    columns = (
        {"name": column.name, "unit": str(column.unit or ""), "description": column.description, "meta": column.meta}
        for column in table.itercols()
    )
    return source.described(columns, keyword_lines(table.meta))


def _with_metadata(source: Source, schema: pa.Schema) -> Source:
    def decoded(metadata: Mapping[bytes, bytes] | None) -> dict[str, str]:
        return {key.decode(errors="replace"): text.decode(errors="replace") for key, text in (metadata or {}).items()}

    keywords = {key: text for key, text in decoded(schema.metadata).items() if not key.startswith(COLUMN_LISTS)}
    columns = (decoded(field.metadata) | {"name": field.name, "meta": ""} for field in schema)
    return source.described(columns, keyword_lines(keywords))
