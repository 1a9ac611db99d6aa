"""A batch of a source's rows, from which rules take numbers and flags."""

import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catalogdb.errors import CatalogError
from catalogdb.ingest.cells import is_list, numbers
from catalogdb.ingest.column_map import BandRule, Flags, Rule
from catalogdb.ingest.header import split_reference
from catalogdb.ingest.readers.source import Source
from catalogdb.ingest.units import tidy_unit

# What catalogs write for "not measured", whatever the quantity.
SENTINELS = np.array([-99, -99.9, -99.99, -99.999, -999, -999.9, -999.99, -9999, -99999, 99.99, 99.999], np.float32)
HUGE = 1e19  # NumPy and astropy fill masked values with 1e20


class Rows:
    """A batch of a file's rows. Reading it records which rows to set aside and why, and counts each value's outcome."""

    def __init__(self, source: Source, batch: pa.RecordBatch) -> None:
        self.source, self.batch = source, batch
        self.names = batch.schema.names
        self.faults: list[tuple[str, str, np.ndarray]] = []  # the reason, the column, and which rows
        self.counts: Counter[tuple[str, str]] = Counter()  # (band or quantity, outcome) -> values

    def __len__(self) -> int:
        return len(self.batch)

    def where(self, reference: str) -> str:
        return f"{self.source.name}: column {reference!r}"

    def cells(self, reference: str) -> pa.Array:
        """A column, or one element of its arrays."""
        name, index = split_reference(reference, self.names)
        return self.batch[name] if index is None else _elements(self.batch[name], index, self.where(name))

    def numbers(self, reference: str) -> np.ndarray:
        """Float64, with NaN for null. A row that holds other text is set aside."""
        values, unreadable = numbers(self.cells(reference))
        if unreadable is not None:
            self.set_aside("not a number", reference, unreadable)
        return values

    def values(self, reference: str, missing: tuple[float, ...]) -> np.ndarray:
        """Like `numbers`, with NaN for sentinels and huge values too."""
        values = self.numbers(reference)
        if not missing and not (np.abs(values) >= 99).any():
            return values
        # Sentinels are compared in single precision, in which many files hold them.
        is_sentinel = np.isin(values.astype(np.float32), np.r_[SENTINELS, np.array(missing, np.float32)])
        return np.where(is_sentinel | (np.abs(values) > HUGE), np.nan, values)

    def errors(self, rule: Rule) -> np.ndarray:
        """The errors as given, or from inverse variances. Only a null is NaN: any other non-error is infinite."""
        if rule.error_column is None:
            return np.full(len(self), rule.error or np.nan, np.float64)
        given = self.numbers(rule.error_column)
        if rule.other_error:  # the mean size of the two sides, or else the one that is given
            lower, upper = (np.abs(self.values(side, rule.missing)) for side in (rule.error_column, rule.other_error))
            given = np.where(lower > 0, np.where(upper > 0, (lower + upper) / 2, lower), upper)
        errors = given**-0.5 if rule.ivar else 1 / given if isinstance(rule, BandRule) and rule.snr else given
        usable = (errors > 0) & (errors < HUGE)
        if rule.missing or (given >= 99).any():
            usable &= ~np.isin(given.astype(np.float32), np.array([99.99, 99.999, *rule.missing], np.float32))
        faulty = ~usable & ~np.isnan(given)
        return np.where(faulty, np.inf, errors) if faulty.any() else errors

    def units(self, rule: Rule) -> tuple[str | None, str | None]:
        """The units of a value and of its error. A rule's unit overrides the file's."""
        declared = [
            tidy_unit(self.source.units.get(split_reference(reference, self.names)[0]))
            for reference in (rule.column, rule.error if isinstance(rule.error, str) else rule.column)
        ]
        unit = tidy_unit(rule.unit) or declared[0]
        return unit, (declared[1] or unit) if unit == declared[0] else unit

    def flagged(self, flags: Flags) -> np.ndarray:
        raised = np.zeros(len(self), bool)
        for reference, values in flags.items():
            text = pc.utf8_trim_whitespace(self.cells(reference).cast(pa.string()))
            matches = pc.match_substring_regex(text, f"^({'|'.join(map(_pattern, values))})$", ignore_case=True)
            raised |= pc.fill_null(matches, False).to_numpy(zero_copy_only=False)
        return raised

    def count(self, name: str, outcome: str, which: np.ndarray) -> None:
        self.counts[name, outcome] += int(np.count_nonzero(which))

    def set_aside(self, reason: str, reference: str, which: np.ndarray) -> None:
        if which.any():
            self.faults.append((reason, reference, which))


def _elements(column: pa.Array, index: int, where: str) -> pa.Array:
    """One element of each array, counted from the end if negative. It is null where the array is too short."""
    if not is_list(column.type):
        raise CatalogError(f"{where} holds no arrays, so it has no element [{index}].")
    lists = column.cast(pa.large_list(column.type.value_type))
    lengths = pc.fill_null(pc.list_value_length(lists), 0).to_numpy()
    places = np.where(index < 0, lengths + index, index)
    absent = (places < 0) | (places >= lengths)
    if absent.all() and lengths.any():
        raise CatalogError(f"{where} has no element [{index}]. Its {lengths.max()} elements count from 0.")
    return lists.values.take(pa.array(lists.offsets.to_numpy()[:-1] + places, mask=absent))


def _pattern(flag: object) -> str:
    """A flag's value as a regular expression. ? stands for any one character."""
    if isinstance(flag, bool):
        return "true|t|1" if flag else "false|f|0"
    return ".".join(map(re.escape, str(flag).split("?")))
