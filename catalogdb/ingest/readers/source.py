"""A table to be ingested, whatever its format."""

import codecs
import gzip
import re
from collections import ChainMap
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

CELLS_PER_BATCH = 1_000_000
UTF8 = "utf-8-sig"  # with or without a byte order mark


@dataclass(frozen=True)
class Source:
    """`batches` can be called again and again. A text file's batches hold text, which `schema` says how to read."""

    name: str
    schema: pa.Schema
    batches: Callable[[], Iterator[pa.RecordBatch]]
    units: Mapping[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    is_text: bool = False
    ucds: Mapping[str, str] = field(default_factory=dict)  # such as pos.eq.ra;meta.main
    descriptions: Mapping[str, str] = field(default_factory=dict)
    header_text: str = ""  # what the file says of the table as a whole: titles, comments, keywords, the query

    def described(self, columns: Iterable[Mapping[str, Any]], header_text: str = "") -> "Source":
        """A copy with the `unit`, `ucd` and `description` that a file gives for each column `name`."""
        # astropy keeps a UCD in `meta`, which it may write as a list of pairs.
        given = [ChainMap(dict(each), *_listed(each.get("meta") or {})) for each in columns]
        units, ucds, descriptions = (
            {column["name"]: str(column[key]).strip() for column in given if column.get(key)}
            for key in ("unit", "ucd", "description")
        )
        return replace(
            self,
            units={**self.units, **units},
            ucds={**self.ucds, **ucds},
            descriptions={**self.descriptions, **descriptions},
            header_text=f"{self.header_text}\n{header_text}".strip(),
        )


def _listed(item: Any) -> list[Any]:
    return item if isinstance(item, list) else [item]


def is_of_old_equinox(source: Source, column: str) -> bool:
    """Whether a coordinate is of 1950 or 1900, by its name or description, and so must not pass for ICRS."""
    first = re.search(r"(?<!\d)(19[05]0|2000)(?!\d)|ICRS", f"{column} {source.descriptions.get(column, '')}")
    return bool(first and first[0].startswith("19"))


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def open_bytes(path: Path) -> Any:
    return gzip.open(path) if is_gzip(path) else path.open("rb")


def encoding_of(path: Path) -> str:
    """Besides UTF-8, Excel saves "Unicode text" as UTF-16, and on Windows its CSV as cp1252."""
    with open_bytes(path) as stream:
        start = stream.read(1 << 20)
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "cp1252" if "\ufffd" in start.decode(errors="replace")[:-1] and b"\0" not in start else UTF8


def batch_rows(n_columns: int) -> int:
    return max(CELLS_PER_BATCH // max(n_columns, 16), 2_048)


def distinct_names(names: list[str]) -> list[str]:
    """CDS XMatch puts the uploaded columns before the survey's, though their names be the same."""
    is_xmatch = "angdist" in map(str.lower, names)
    return [f"{name}_uploaded" if is_xmatch and name in names[n + 1 :] else name for n, name in enumerate(names)]


def sliced_source(
    name: str, n_rows: int, read: Callable[[slice], Mapping[str, np.ndarray]], units: Mapping[str, str]
) -> Source:
    """A source over anything that gives NumPy columns for a range of rows."""
    schema = batch_from_numpy(read(slice(0, 1))).schema
    step = batch_rows(len(schema))

    def batches() -> Iterator[pa.RecordBatch]:
        return (batch_from_numpy(read(slice(start, start + step))) for start in range(0, n_rows, step))

    return Source(name, schema, batches, units)


def batch_from_numpy(columns: Mapping[str, np.ndarray]) -> pa.RecordBatch:
    return with_masks_applied(pa.record_batch({name: arrow_array(values) for name, values in columns.items()}))


def with_masks_applied(batch: pa.RecordBatch) -> pa.RecordBatch:
    """astropy saves a masked column `x` to HDF5 and Parquet as the two columns `x` and `x.mask`."""
    for name in batch.schema.names:
        mask = f"{name}.mask"
        if mask in batch.schema.names and batch[mask].type == pa.bool_():
            hidden = batch[mask].to_numpy(zero_copy_only=False)
            values = batch[name].take(pa.array(np.arange(len(batch)), mask=hidden))
            batch = batch.set_column(batch.schema.get_field_index(name), name, values).drop_columns([mask])
    return batch


def with_astropy_header(source: Source, yaml_lines: list[str]) -> Source:
    """Add the units and descriptions from the YAML header that astropy writes into HDF5 and Parquet files."""
    from astropy.table.meta import get_header_from_yaml

    header = get_header_from_yaml(yaml_lines)
    return source.described(header["datatype"], keyword_lines(header.get("meta") or {}))


def keyword_lines(keywords: Mapping[Any, Any]) -> str:
    return "\n".join(f"{key} = {value}" for key, value in keywords.items() if not str(key).startswith("__"))


def arrow_array(column: np.ndarray) -> pa.Array:
    """Masked values become nulls, bytes become text, and an array in each row becomes a list."""
    if column.ndim > 1:
        return pa.FixedSizeListArray.from_arrays(arrow_array(column.ravel()), int(np.prod(column.shape[1:])))
    mask = np.ma.getmaskarray(column) if np.ma.is_masked(column) else None
    values = np.asarray(column)
    if values.dtype.kind == "O" and len(values) and isinstance(values[0], np.ndarray):
        return pa.array([row.tolist() for row in values], mask=mask)
    if values.dtype.kind == "O":
        values = np.array([cell.decode() if isinstance(cell, bytes) else str(cell) for cell in values], dtype=str)
    if values.dtype.kind in "SU":
        text = np.strings.strip(values)
        return pa.array(text, mask=(np.strings.str_len(text) == 0) | np.ma.getmaskarray(column)).cast(pa.string())
    native = np.float32 if values.dtype == np.float16 else values.dtype.newbyteorder("=")
    return pa.array(np.ascontiguousarray(values, dtype=native), mask=mask)
