"""Text tables, streamed as batches of text. `catalogdb.ingest.cells` gives the text its types."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import reduce
from itertools import islice, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from catalogdb.base.threads import map_in_threads
from catalogdb.errors import CatalogError
from catalogdb.ingest.cells import all_match, fitting_type, is_text, trimmed
from catalogdb.ingest.readers.source import Source, distinct_names
from catalogdb.ingest.readers.text_layout import NUMBER, UNFILLED, Layout, blocks_of, find_layout, rows_of
from catalogdb.ingest.sorting import MOST_THREADS
from catalogdb.ingest.totals import is_summary

Batches = Iterator[pa.RecordBatch]
BLOCKS_PER_CUT, CUTS_PER_BATCH = 4, 4  # small cuts reuse their memory, and each batch has a fixed cost
WORD = re.compile(r"\w+")
DECLARED_TYPES = {"string": pa.string(), "char": pa.string(), "float": pa.float64(), "double": pa.float64()}
DECIMAL_COMMA = r"^(\s*[-+−–]?(?:\d+[: ]\d+[: ])?\d*),(\d+([eEdD][-+]?\d+)?\s*)$"


def read_text(path: Path, table: str | None) -> Source:
    layout = find_layout(path, table)
    cut = _cut_at_edges if layout.edges else _cut_at_delimiters

    def read(names: list[str]) -> Batches:
        def stars_of(block: str) -> pa.RecordBatch:
            return only_stars(cut(path, without_headers(path, block, layout), layout), names)

        blocks = blocks_of(path, layout.skip, layout.until)
        yield from map(stars_of, islice(blocks, 1))  # a sample needs no more
        yield from map_in_threads(stars_of, iter(lambda: "".join(islice(blocks, BLOCKS_PER_CUT)), ""), MOST_THREADS)

    return text_source(path, layout, read)


def without_headers(path: Path, block: str, layout: Layout) -> str:
    """Joined files repeat their header. Below one that differs, values would go to the wrong columns."""
    named = [each for each in layout.columns if each["name"] != "row_name"]
    own, with_units = (WORD.findall(" ".join(f"{e['name']} {e.get(key) or ''}" for e in named)) for key in ("", "unit"))
    # The second name and the longest later one serve as signs. Each test here is far quicker than the next.
    signs = {word.lower() for word in (*own[1:2], max(own[2:], key=len, default="id"))}
    signs = {word for word in signs if all(letter in block or letter.upper() in block for letter in word)}
    signs = {word for word in signs if re.search(rf"{word}\b(?<!\w{word})", block.lower())}
    for line in {line for word in signs for line in block.split("\n") if word in line.lower()}:
        words = WORD.findall(line)
        n_own = len({*map(str.lower, words)} & {*map(str.lower, own)})
        is_like = n_own > max(len(words) / 2, 2) or (n_own > 1 and len(words) in (len(own), len(with_units)))
        if _is_same(words, own) or _is_same(words, with_units):
            block = block.replace(line, "")
        elif is_like and len(re.findall(r'(?<![^\s,;|"])[-+]?[\d.]*\d(?![^\s,;|"])', line)) < 2:  # cells with numbers
            raise CatalogError(f"{path} has a second, different header, {line[:60]!r}. Give each table its own file.")
    return block


def _is_same(words: list[str], own: list[str]) -> bool:
    """In another case throughout, or in names that cannot be a band's: gmag is not Gmag."""
    found, wanted = ([w if re.fullmatch("(?i)[ugrizybvjhk](mag)?", w) else w.lower() for w in e] for e in (words, own))
    return found == wanted or any(words == list(map(case, own)) for case in (str.lower, str.upper, str.title))


def text_source(path: Path, layout: Layout, read: Callable[[list[str]], Batches]) -> Source:
    """The first batch decides the decimal mark, and the types that are not declared."""
    names = distinct_names([each["name"] or f"column{number}" for number, each in enumerate(layout.columns, 1)])
    if not (sample := next(filter(len, read(names)), None)):
        raise CatalogError(f"{path} has a header but no rows.")
    # A comma is decimal if it cannot be between thousands in some number, and more numbers have one than a point.
    cells = pa.chunked_array([each for each in sample[:500].columns if is_text(each.type)], "string").combine_chunks()
    n_with_point = pc.match_substring_regex(cells, r"^\s*[-+]?\d*\.\d+([eE][-+]?\d+)?\s*$").true_count
    with_comma = cells.filter(pc.match_substring_regex(cells, DECIMAL_COMMA))
    has_commas = len(with_comma) > n_with_point and not all_match(with_comma, r"^\s*[-+]?[1-9]\d{0,2},\d{3}\s*$")

    def with_points(batch: pa.RecordBatch) -> pa.RecordBatch:
        columns = (pc.replace_substring_regex(column, DECIMAL_COMMA, r"\1.\2") for column in batch.columns)
        return pa.record_batch(list(columns), names) if has_commas else batch

    def batches() -> Batches:
        for first in (cuts := filter(len, read(names))):
            yield with_points(pa.concat_batches([first, *islice(cuts, CUTS_PER_BATCH - 1)]))

    columns = [each | {"name": name} for each, name in zip(layout.columns, names, strict=True)]
    declared = (re.sub(r"\d", "", each.get("datatype") or each.get("raw_type", "")) for each in columns)
    types = map(fitting_type, with_points(sample).columns, (DECLARED_TYPES.get(each, pa.null()) for each in declared))
    fields = zip(names, types, layout.columns, strict=True)
    schema = pa.schema((name, kind) for name, kind, each in fields if each["name"] or kind != pa.null())
    return Source(str(path), schema, batches, notes=layout.notes, is_text=True).described(columns, layout.header_text)


def _cut_at_delimiters(path: Path, block: str, layout: Layout) -> list[pa.Array]:
    """Arrow cuts a block whose lines are all whole rows. The csv module, which is slower, cuts any other."""
    types, delimiter = dict.fromkeys(map(str, range(len(layout.columns))), "string"), layout.delimiter
    block = block.replace("\t", " ") if delimiter == " " else block
    at_once = csv.ReadOptions(column_names=list(types), block_size=4 * len(block) + 1, use_threads=False)
    as_text = csv.ConvertOptions(column_types=types, strings_can_be_null=True, null_values=[""], check_utf8=False)
    for encode in (str.encode, _squeezed) if delimiter == " " else (str.encode,):  # to pandas, two blanks hold a cell
        with suppress(pa.ArrowInvalid):
            table = csv.read_csv(pa.py_buffer(encode(block)), at_once, csv.ParseOptions(delimiter=delimiter), as_text)
            if '"' not in block or (len(table) == block.count("\n") and (delimiter == " " or ' "' not in block)):
                columns = (each.chunk(0) for each in table.combine_chunks().columns)
                return [trimmed(each) if b" " in bytes(each.buffers()[2] or b"") else each for each in columns]
    rows = _whole_rows(path, block, delimiter, len(types))
    return [trimmed(pa.array([row[n] for row in rows], "string")) for n in range(len(types))]


def _squeezed(block: str) -> bytes:
    """With one blank between cells, and none at either end of a line."""
    codes = np.frombuffer(block.encode(), np.uint8)
    is_quoted = '"' in block and np.logical_xor.accumulate(codes == ord('"'))
    is_kept = (codes != ord(" ")) | np.r_[False, codes[:-1] > ord(" ")] | is_quoted
    return codes[is_kept].tobytes().replace(b" \n", b"\n")


def _whole_rows(path: Path, block: str, delimiter: str, width: int) -> list[list[str]]:
    """A row may lack its last empty cells, or have more. It is refused if it seems to lack or repeat any other."""
    cut = ((row, " ".join(row)) for row in rows_of(block.split("\n"), delimiter).values() if any(row))
    rows = [row for row, text in cut if len(row) == width or not (UNFILLED.match(text) or is_summary(text))]
    shapes = [{_shape(row[n]) for row in rows[:400] if len(row) == width and row[n]} for n in range(width)]
    for row in rows:
        swallowed = "".join(cell.partition("\n")[2] for cell in row if "\n" in cell)
        n_cells = len(re.findall(r" [-+]?\d", swallowed)) * 2 if delimiter == " " else swallowed.count(delimiter)
        if n_cells >= max(width - 1, 1) or swallowed.endswith("\n"):
            raise CatalogError(f"{path}: a quotation mark in the row {delimiter.join(row)[:60]!r} is not closed.")
        if (n_lacking := width - len(row)) and not "".join(row[width:]).startswith("#"):
            last = max(n for n, cell in enumerate(row) if cell)
            is_shifted = last >= width or _shape(row[last]) in shapes[max(last + n_lacking, 0)] - shapes[last]
            lacks_numbers = delimiter == " " and any(each != {None} for each in shapes[len(row) :])
            if (last and is_shifted) or lacks_numbers or (n_lacking > 0 and row is rows[-1] and block[-1] != "\n"):
                raise _misfit(path, delimiter.join(row), f"has {len(row)} cells, but the header has {width}")
        row += [""] * n_lacking
    return rows


def _shape(cell: str) -> int | None:
    """How many digits a number has before its point."""
    return len(re.split(r"\D", cell.lstrip("+-−0"))[0]) if NUMBER.match(cell) else None


def _cut_at_edges(path: Path, block: str, layout: Layout) -> list[pa.Array]:
    lines = pa.array([line for line in block.split("\n") if not UNFILLED.match(line)], "string")
    cells = [pc.utf8_slice_codeunits(lines, *pair) for pair in pairwise((0, *layout.edges, 2**30))]
    misfits = reduce(pc.or_, (pc.greater_equal(each, "!") for each in cells[1:]))  # which do not start with a blank
    if misfits.true_count or (len(lines) and block[-1] != "\n" and not cells[-1][-1].as_py()):
        raise _misfit(path, (lines.filter(misfits) or lines[-1:])[0].as_py(), "does not line up with the header")
    return [trimmed(each, column.get("null", "")) for each, column in zip(cells, layout.columns, strict=True)]


def _misfit(path: Path, line: str, fault: str) -> CatalogError:
    remedy = "The file may be cut short, or a cell may need quotes. Mend the row, or start it with # to leave it out."
    return CatalogError(f"{path}: the row {line.strip()[:60]!r} {fault}. {remedy}")


def only_stars(columns: list[pa.Array], names: list[str]) -> pa.RecordBatch:
    """Drop empty rows and comments. #DIV/0! is not a comment, nor is #12 if the first column holds names."""
    first, batch = pc.fill_null(columns[0], ""), pa.record_batch(columns, names)
    if (unwanted := pc.starts_with(first, "#")).true_count:
        name = "" if all_match(columns[0].filter(pc.invert(unwanted)), NUMBER.pattern) else r"|\d+\b.*"
        unwanted = pc.and_not(unwanted, pc.match_substring_regex(first, f"^#([A-Z/0]+[!?]|N/A{name})$"))
    is_empty = reduce(pc.and_, map(pc.is_null, columns)) if all(each.null_count for each in columns) else False
    return batch.filter(pc.invert(left_out)) if (left_out := pc.or_(unwanted, is_empty)).true_count else batch
