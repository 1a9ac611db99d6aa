"""Ids: 64-bit integers where they can be, and otherwise text. They never pass through floating point unchecked."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catalogdb.base.arrow import nullable
from catalogdb.errors import CatalogError
from catalogdb.ingest.cells import Misfit, all_match, converted, numbers, trimmed
from catalogdb.ingest.column_map import Rule
from catalogdb.ingest.rows import Rows
from catalogdb.wording import argument

ROUNDED = r"^\d(\.\d+)?[eE]\+\d+$|^\d{17,}\.0*$"  # as a spreadsheet or pandas saves a long id
IN_FULL = r"^\d\.\d{18}e\+\d\d$"  # as numpy.savetxt writes any number


def read_ids(rows: Rows, rule: Rule | None, first_row: int, kind: pa.DataType) -> pa.Array:
    """Without a rule, the rows are numbered. A row without an id is set aside."""
    if rule is None:
        return pa.array(first_row + np.arange(len(rows))).cast(kind)
    cells = rows.cells(rule.column)
    if rows.source.is_text:
        ids = _from_text(rows, rule.column, cells, kind)
    else:
        ids = converted(_from_floats(rows, rule.column, cells) if pa.types.is_floating(cells.type) else cells, kind)
    absent = pc.is_null(ids) if kind == pa.int64() else pc.fill_null(pc.equal(ids, ""), True)
    rows.set_aside("no id", rule.column, absent.to_numpy(zero_copy_only=False))
    return ids


def _from_text(rows: Rows, column: str, cells: pa.Array, kind: pa.DataType) -> pa.Array:
    if kind == pa.int64():
        with suppress(Misfit):
            return converted(cells, kind)
    if all_match(cells := trimmed(cells), IN_FULL):
        return _from_floats(rows, column, cells.cast(pa.float64())).cast(kind)
    _refuse_rounded(rows, column, cells.filter(pc.match_substring_regex(cells, ROUNDED)))
    return converted(pc.replace_substring_regex(cells, r"\.0$", ""), kind) if kind == pa.int64() else cells


def _from_floats(rows: Rows, column: str, cells: pa.Array) -> pa.Array:
    values = numbers(cells)[0]
    exact_up_to = 2**24 if cells.type == pa.float32() else 2**53
    _refuse_rounded(rows, column, cells.filter((np.abs(values) > exact_up_to) | (values % 1 > 0)))
    return nullable(values).cast(pa.int64())


def _refuse_rounded(rows: Rows, column: str, rounded: pa.Array) -> None:
    if len(rounded):
        raise CatalogError(
            f"{rows.where(column)} holds ids as floating-point numbers, such as {rounded[0]}, which lose digits. "
            f"Get the file again with ids as integers or text, or pass {argument('number_rows', True)}."
        )
