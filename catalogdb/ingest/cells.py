"""Giving cells their types: text to numbers, and unlike files to one schema."""

from contextlib import suppress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

NO_VALUE = ["", "-", "--", "---", "—", "–", "...", "…", "?", "#n/a", "n/a", "n.a.", "na", "nan", "none", "null"]
NO_VALUE += ["masked", "<na>", "indef", "\\nodata", "\\n"]  # of astropy, pandas, IRAF, AASTeX and MySQL
FLOAT = r"^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"
THOUSANDS = r"^[-+−]?\d{1,3}((,\d{3})+\.\d*|(,\d{3}){2,})$"  # 1,234 alone could be a decimal
FIRST_CELLS = 16
TEXT_TYPES = [pa.null(), pa.bool_(), pa.int64(), pa.float64(), pa.string()]


class Misfit(Exception):
    """A value does not fit the type that was guessed for its column from the first rows."""


def is_text(kind: pa.DataType) -> bool:
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def plain_type(kind: pa.DataType) -> pa.DataType:
    """One spelling for the types that Arrow has several of."""
    if pa.types.is_dictionary(kind):
        return plain_type(kind.value_type)
    if is_list(kind):
        return pa.list_(plain_type(kind.value_type))
    return pa.string() if is_text(kind) else pa.float32() if pa.types.is_float16(kind) else kind


def common_type(first: pa.DataType, second: pa.DataType) -> pa.DataType:
    """A type that holds the values of both."""
    with suppress(pa.ArrowException):
        schemas = [pa.schema([("column", kind)]) for kind in (first, second)]
        return pa.unify_schemas(schemas, promote_options="permissive").field(0).type
    return pa.string()


def fitting_type(column: pa.Array, at_least: pa.DataType) -> pa.DataType:
    """The narrowest type, from `at_least` on, that loses nothing of a column."""
    if is_list(column.type):
        return column.type
    wider = TEXT_TYPES[2:] if pa.types.is_integer(at_least) else TEXT_TYPES if at_least == pa.null() else []
    for kind in (at_least, *wider):
        with suppress(Misfit):
            converted(column[:FIRST_CELLS], kind)  # most types fail at once, and failing is slow
            return converted(column, kind).type
        # Digits that are no integer, for their leading zeros or their length, are a label and no measurement.
        if kind == pa.int64() and (not is_text(column.type) or all_match(_tidied(column), r"^[-+]?\d+$")):
            break
    return pa.string()


def converted(column: pa.Array, kind: pa.DataType) -> pa.Array:
    """A column in another type, with null for NaN. Raises `Misfit` where that would lose something."""
    try:
        if is_text(column.type) and not is_text(kind):
            with suppress(pa.ArrowException, Misfit):
                return converted(_cast_text(column, kind), kind)
            column = _cast_text(_tidied(column), kind)
        column = column.cast(kind)
    except pa.ArrowException as error:
        raise Misfit from error
    has_nan = pa.types.is_floating(kind) and (is_nan := pc.is_nan(column)).true_count
    return pc.if_else(is_nan, None, column) if has_nan else column


def trimmed(column: pa.Array, null: str = "") -> pa.Array:
    """Text without the blanks that pad it in a text file, and null if nothing else is there."""
    is_ascii = bytes(column.buffers()[-1] or b"").isascii()  # which is trimmed four times as fast
    text = pc.ascii_trim_whitespace(column) if is_ascii else pc.utf8_trim_whitespace(column)
    is_null = pc.is_in(text, pa.array(["", null])) if null else pc.equal(text, "")
    return pc.if_else(is_null, None, text) if is_null.true_count else text


def numbers(column: pa.Array) -> tuple[np.ndarray, np.ndarray | None]:
    """A column as float64 with NaN for null, and the cells that hold some other text, if there are any."""
    with suppress(pa.ArrowException):
        return column.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False), None
    text = _tidied(column)
    with suppress(pa.ArrowException):  # far quicker than the pattern
        return text.cast(pa.float64()).to_numpy(zero_copy_only=False), None
    readable = pc.fill_null(pc.match_substring_regex(text, FLOAT), True).to_numpy(zero_copy_only=False)
    values = pc.if_else(readable, text, None).cast(pa.float64()).to_numpy(zero_copy_only=False)
    return values, None if readable.all() else ~readable


def _cast_text(text: pa.Array, kind: pa.DataType) -> pa.Array:
    if text.null_count == len(text):
        return pa.nulls(len(text), kind)
    if kind == pa.null() or (kind == pa.bool_() and not all_match(text, "^(?i)(true|false)$")):
        raise Misfit
    if pa.types.is_integer(kind) and pc.not_equal(text.filter(pc.starts_with(text, "0")), "0").true_count:
        raise Misfit
    return text.cast(kind)


def all_match(text: pa.Array, pattern: str) -> bool:
    return pc.match_substring_regex(text, pattern).false_count == 0


def _tidied(text: pa.Array) -> pa.Array:
    """Numbers without their padding, quotes, plus signs and typographic minus signs. Words for "none" become null."""
    text = pc.utf8_lower(pc.utf8_trim(text.cast(pa.string()), " \t\xa0\"'="))
    text = pc.if_else(pc.is_in(text, pa.array(NO_VALUE)), None, text)
    if (raw := bytes(text.buffers()[2] or b"")) and (b"," in raw or b"d" in raw or not raw.isascii()):
        text = pc.if_else(pc.match_substring_regex(text, THOUSANDS), pc.replace_substring(text, ",", ""), text)
        text = pc.replace_substring_regex(text, "[−–]", "-")
        text = pc.replace_substring_regex(text, r"^([-+]?\d*\.\d*)d([-+]?\d+)$", r"\1e\2")  # Fortran's exponents
    return pc.utf8_ltrim(text, "+")
