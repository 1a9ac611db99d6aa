"""The rows of sums and means that a spreadsheet has below its stars."""

import re
from collections.abc import Collection, Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catalogdb.ingest.cells import fitting_type, is_text, numbers
from catalogdb.ingest.readers.source import Source

LAST_ROWS = 8  # of each batch, since a reader does not say which batch is a file's last
WORDS = (
    r"(grand |sub-?)?(totals?|totale|totaal|sum|summe|suma|somme|gesamt|mean|average|avg|median|count|min(imum)?|"
    r"max(imum)?|st(an)?d(ard)?\.? ?(dev(iation)?)?)"
)
LABEL = re.compile(rf"{WORDS}(\W*| \(.*\)| of .*| stars| rows|:.*)", re.IGNORECASE)
FOOTNOTE = r"(notes?|remarks?|references?|sources?) ?[:.—].*"
LINE = re.compile(rf'\W*({WORDS}([\s:,;|"].*)?|\d+ (rows?( x \d+ columns)?|stars)\W*|{FOOTNOTE})', re.IGNORECASE)
SUBTOTAL = r"(?i)^\s*(grand |sub-?)?total\W*$"  # the only labels that count above the closing rows


def is_summary(line: str) -> bool:
    """Whether a short line of text is a summary, such as `Total: 20 stars` or psql's `(20 rows)`."""
    return bool(LINE.fullmatch(line))


def without_totals(source: Source) -> Source:
    """Types are guessed anew, since the word "Total" would have made a column of ids into text."""
    has_text = any(is_text(field.type) for field in source.schema)
    if not (source.is_text or has_text):
        return source

    def batches() -> Iterator[pa.RecordBatch]:
        return (_split(batch)[0] for batch in source.batches())

    first = next(source.batches(), None) if has_text else None
    stars, labels = _split(first) if first else (None, {})
    if stars is None or not labels:
        return replace(source, batches=batches)
    retyped = {column for column, _ in labels.values() if source.is_text}
    fields = (
        each.with_type(fitting_type(stars[each.name], pa.null())) if each.name in retyped else each
        for each in source.schema
    )
    note = (
        f"Left out as a spreadsheet's summary: the row {', '.join(dict.fromkeys(repr(s) for _, s in labels.values()))}."
    )
    return replace(source, batches=batches, schema=pa.schema(fields), notes=(*source.notes, note))


def _split(batch: pa.RecordBatch) -> tuple[pa.RecordBatch, dict[int, tuple[str, str]]]:
    """A batch without its summaries, and each one's column and label: its first cell, which no other row has."""
    labels = _subtotals(batch)
    is_below_summary = False
    for row in range(max(len(batch) - LAST_ROWS, 1), len(batch)):
        cells = ((name, batch[name][row].as_py()) for name in batch.schema.names)
        filled = [(name, cell) for name, cell in cells if cell is not None and str(cell).strip()]
        column, label = filled[0] if filled else ("", None)
        if not isinstance(label, str) or label.isdecimal() or pc.equal(batch[column], label).true_count > 1:
            continue
        # Below numbers, any words are a remark if they stand alone or follow a summary.
        is_remark = (is_below_summary or len(filled) == 1) and _is_first_word(batch[column], row, labels)
        if is_remark or LABEL.fullmatch(label.strip()):
            labels[row], is_below_summary = (column, label), True
    return (batch.filter([row not in labels for row in range(len(batch))]) if labels else batch), labels


def _subtotals(batch: pa.RecordBatch) -> dict[int, tuple[str, str]]:
    first = batch.column(0)
    if not (len(first) and is_text(first.type)) or pc.match_substring_regex(first[:1], SUBTOTAL).true_count:
        return {}
    if first.type == pa.string() and not any(letter in bytes(first.buffers()[2] or b"") for letter in b"tT"):
        return {}
    words = pc.indices_nonzero(pc.greater_equal(pc.utf8_ltrim_whitespace(first), "A"))  # faster than the pattern
    rows = words.filter(pc.match_substring_regex(first.take(words), SUBTOTAL)).to_pylist()
    return {row: (batch.schema.names[0], first[row].as_py()) for row in rows}


def _is_first_word(column: pa.Array, row: int, summaries: Collection[int]) -> bool:
    """Whether a cell is the first, but for the summaries, that is no number."""
    values, is_word = numbers(column[: row + 1])
    others = set() if is_word is None else set(np.flatnonzero(is_word)) - set(summaries)
    return others == {row} and bool(np.isfinite(values).any())
