"""JSON, as archives and data frames write tables."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import pyarrow as pa

from catalogdb.errors import CatalogError
from catalogdb.ingest.readers.source import Source, batch_rows, keyword_lines, open_bytes
from catalogdb.ingest.readers.text import text_source
from catalogdb.ingest.readers.text_layout import NUMBER, Layout

Keys = tuple[str, ...]
NEEDS_PARENT = re.compile(r"(?i)(e_)?(mag|magnitude|flux)?_?(err|error|sigma|unc|uncertainty)?|unit")
RECORD_BREAK = re.compile(r"(?<=\})[ \t]*[\r\n]\s*(?=\{)")
ROW_KEYS = ("data", "rows", "results", "records")
COLUMN_KEYS = ("metadata", "info", "fields", "columns")  # of TAP, MAST's two services, and DaCHS and pandas
# Numbers stay as they are written. polars would round a 64-bit id to the type of the other numbers in its row.
AS_WRITTEN: dict[str, Any] = dict.fromkeys(("parse_int", "parse_float", "parse_constant"), str)


def read_json(path: Path) -> Source:
    with open_bytes(path) as stream:
        text = stream.read().decode("utf-8-sig")
    if RECORD_BREAK.search(text):  # JSON Lines
        text = f"[{RECORD_BREAK.sub(',', text)}]"
    document = json.loads(text, **AS_WRITTEN)
    columns, cells, about = _table_in(path, _usual_shape(document))
    arrays = [_array(values) for values in cells]
    layout = Layout([each | {"datatype": ""} for each in columns], 0, header_text=about)
    return text_source(path, layout, lambda names: iter(pa.table(arrays, names).to_batches(batch_rows(len(names)))))


def _usual_shape(document: Any) -> Any:
    """Unwrap the table. A lone record, a mapping of records, or rows below a row of names also become a table."""
    if _all_are(list, document) and len(document) > 1 and _are_names(document[0]):
        return {"columns": document[0], "data": document[1:]}
    if isinstance(document, dict) and isinstance(document.get("data"), dict):
        return _usual_shape(document["data"])
    if not isinstance(document, dict) or any(isinstance(part, list) for part in document.values()):
        return document
    nested = [part for part in document.values() if isinstance(part, dict)]
    if len(wrapped := list(filter(_holds_rows, nested))) == 1:
        return _usual_shape(wrapped[0])
    if nested and len(nested) == len(document):  # pandas's columns by label, unless the inner keys are the columns
        is_records = all({"ra", "raj2000", "ra_icrs"} & set(map(str.lower, chain(*_flat(part)))) for part in nested)
        return [{"index": name} | record for name, record in document.items()] if is_records else document
    return [document] if len(document) > 2 else document


def _holds_rows(part: Any) -> bool:
    """Whether a mapping has a table in it, at any depth."""
    return isinstance(part, dict) and any(
        (isinstance(each, list) and (key in ROW_KEYS or (each and _all_are(dict, each)))) or _holds_rows(each)
        for key, each in part.items()
    )


def _flat(record: dict[str, Any], above: Keys = ()) -> dict[Keys, Any]:
    """Each cell of a nested record, by the keys that lead to it."""
    cells: dict[Keys, Any] = {}
    for key, cell in record.items():
        cells |= _flat(cell, (*above, key)) if isinstance(cell, dict) else {(*above, key): cell}
    return cells


def _names_of(paths: list[Keys]) -> list[str]:
    """The fewest last keys that tell a column from the others: `ra` of position.ra, but `J_mag` of J.mag."""
    paths = [path[:-1] if len(path) > 1 and path[-1] == "value" else path for path in paths]
    endings = Counter(path[start:] for path in paths for start in range(len(path)))

    def name_of(path: Keys) -> str:
        shortest_first = (path[start:] for start in reversed(range(len(path))))
        fitting = (end for end in shortest_first if endings[end] == 1 and not NEEDS_PARENT.fullmatch("_".join(end)))
        return "_".join(next(fitting, path))

    return list(map(name_of, paths))


def _table_in(path: Path, document: Any) -> tuple[list[dict[str, Any]], list[Sequence[Any]], str]:
    """What is said of each column, each column's cells, and what is said of the whole."""
    parts = {key.lower(): part for key, part in document.items()} if isinstance(document, dict) else {"data": document}
    listed: list[Any] = next((parts[key] for key in COLUMN_KEYS if isinstance(parts.get(key), list)), [])
    columns = [{"name": "unnamed"} | each if isinstance(each, dict) else {"name": each} for each in listed]
    tables = [parts[key] for key in ROW_KEYS if isinstance(parts.get(key), list)]
    tables = tables or [part for part in parts.values() if part and _all_are(dict, part)]
    about = keyword_lines({key: part for key, part in parts.items() if isinstance(part, str)})
    if len(tables) == 1 and _all_are(dict, rows := tables[0]):
        rows = list(map(_flat, rows))
        found = dict.fromkeys(path for row in rows for path in row)
        parents = {path[:end] for path in found for end in range(1, len(path))}  # null in a row that lacks them
        paths = [path for path in found if path not in parents or any(row.get(path) for row in rows)]
        names = _names_of(paths)
        described = {column.get("name"): column for column in columns}
        columns = [described.get(name, {"name": name}) for name in names]
        for column, (*parent, key) in zip(columns, paths, strict=True):
            if parent and key in ("value", "error"):  # beside which may stand their unit
                unit, *others = {row.get((*parent, "unit")) for row in rows} - {None} or {column.get("unit")}
                if others:
                    raise CatalogError(f"{path} gives {column['name']!r} in several units. Convert them to one.")
                column["unit"] = unit
        return columns, [[row.get(path) for row in rows] for path in paths], about
    if len(tables) == 1 and columns and _all_are(list, rows := tables[0]):
        for number, row in enumerate(rows):
            if len(row) != len(columns):
                raise CatalogError(f"{path}: row {number} has {len(row)} cells for {len(columns)} columns. Mend it.")
        return columns, list(zip(*rows, strict=True)), about
    if not tables and _all_are(dict, [*parts.values()]):  # pandas's default: each column maps labels to cells
        labels = dict.fromkeys(label for column in document.values() for label in column)
        document = {name: [column.get(label) for label in labels] for name, column in document.items()}
    lists = {name: part for name, part in document.items() if not isinstance(part, str)} if not tables else {}
    if lists and _all_are(list, [*lists.values()]):
        return [{"name": name} for name in lists], list(lists.values()), about
    raise CatalogError(
        f'{path} is JSON, but not one table. Give a list of records, a list for each column, or rows under "data" '
        'with their columns under "metadata", as a TAP service does.'
    )


def _are_names(cells: list[Any]) -> bool:
    return all(isinstance(cell, str) and not NUMBER.fullmatch(cell) for cell in cells)


def _all_are(kind: type, items: Any) -> bool:
    return isinstance(items, list) and all(isinstance(item, kind) for item in items)


def _array(values: Sequence[Any]) -> pa.Array:
    """Text, or lists of numbers."""
    if any(isinstance(value, list) for value in values):
        try:
            return pa.array(values, pa.list_(pa.string())).cast(pa.list_(pa.float64()))
        except pa.ArrowException:
            pass
    return pa.array([cell if cell is None or isinstance(cell, str) else json.dumps(cell) for cell in values], "string")
