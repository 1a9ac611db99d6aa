"""The machine-readable table of the AAS journals and the CDS: fixed-width ASCII under a byte-by-byte description."""

import re
import textwrap
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catalogdb.errors import CatalogError
from catalogdb.export.columns import Meaning
from catalogdb.export.stream import Stream
from catalogdb.wording import argument

MOST_ROWS, LONGEST_LINE = 200_000, 4000  # the widths depend on every row, so the table is held in memory
PAGE_WIDTH = 80
SINGLE_DIGITS, DOUBLE_DIGITS = 7, 11  # significant digits; 11 hold a position to 0.04 mas
_EXPONENT_WIDTH = 6  # what a sign, a point and a power of ten add to the digits
_ROWS_AT_ONCE = 8192


@dataclass(frozen=True)
class _Column:
    label: str
    cells: pa.Array  # text, and null where unknown
    letter: str  # Fortran's: A, I, F or E
    decimals: int | None = None

    @property
    def width(self) -> int:
        return max(pc.max(pc.binary_length(self.cells)).as_py() or 1, (self.decimals or -1) + 2)

    @property
    def format(self) -> str:
        return f"{self.letter}{self.width}" + ("" if self.decimals is None else f".{self.decimals}")


def write_mrt(stream: Stream, path: Path) -> None:
    table = stream.whole("A machine-readable table", MOST_ROWS, "or write FITS, which journals and the CDS also take")
    columns = [_column(label, values) for label, values in zip(_labels(table.column_names), table.columns, strict=True)]
    widths = [column.width for column in columns]
    if (length := sum(widths) + len(widths) - 1) > LONGEST_LINE:
        raise CatalogError(
            f"A line of a machine-readable table holds at most {LONGEST_LINE:,} characters, and these need {length:,}. "
            f"Choose fewer columns with {argument('columns')}, or in the query."
        )
    header = [
        *("Title:", "Authors:", "Table:", "=" * PAGE_WIDTH),
        f"Byte-by-byte Description of file: {_ascii(path.name)}",
        *_description(columns, [stream.meanings[name] for name in table.column_names]),
        *(["Note (G1): How this table was made."] if stream.provenance else []),
        *(f"    {line}" for line in stream.notes()),
        *(["-" * PAGE_WIDTH] if stream.provenance else []),
    ]
    with path.open("w", encoding="ascii", newline="\n") as file:
        file.writelines(f"{line}\n" for line in header)
        for start in range(0, len(table), _ROWS_AT_ONCE):
            padded = (
                (pc.ascii_rpad if column.letter == "A" else pc.ascii_lpad)(
                    column.cells.slice(start, _ROWS_AT_ONCE).fill_null(""), width
                )
                for column, width in zip(columns, widths, strict=True)
            )
            lines = pc.binary_join_element_wise(*padded, " ")
            if pc.any(pc.match_substring_regex(lines, r"^(-{6,}|={7,}) *$")).as_py():
                raise CatalogError("A row of dashes alone would be read as the end of the header. Add another column.")
            file.writelines(f"{line}\n" for line in lines.to_pylist())


def _ascii(text: str) -> str:
    return re.sub(r"[\x00-\x1f\x7f]", " ", text).encode("ascii", "backslashreplace").decode()


def _labels(names: Sequence[str]) -> list[str]:
    labels = [_ascii(name).replace(" ", "_") or "_" for name in names]
    if repeated := [label for label in labels if labels.count(label) > 1]:
        raise CatalogError(f"Labels have no spaces, so two columns would be named {repeated[0]!r}. Rename one with AS.")
    return labels


def _column(label: str, values: pa.ChunkedArray) -> _Column:
    if pa.types.is_floating(values.type):
        return _floats(label, values.to_numpy(), DOUBLE_DIGITS if values.type == pa.float64() else SINGLE_DIGITS)
    if pa.types.is_string(values.type):
        return _Column(label, pa.array([_ascii(text) if text else None for text in values.to_pylist()], "string"), "A")
    numbers = values.cast(pa.int8()) if pa.types.is_boolean(values.type) else values
    return _Column(label, numbers.cast(pa.string()).combine_chunks(), "I")


def _floats(label: str, values: np.ndarray, digits: int) -> _Column:
    """The fewest decimals that keep each value's significant digits, or powers of ten if those are shorter."""
    is_known = np.isfinite(values)
    sizes = np.abs(values[is_known & (values != 0)]).astype(float)
    letter, decimals = "E", digits - 1
    if sizes.max(initial=0) < 10.0**digits:
        before_point = len(f"{sizes.max(initial=0):.0f}")
        for tried in range(1, digits + _EXPONENT_WIDTH - before_point - 1):
            if (np.abs(sizes.round(tried) - sizes) <= sizes * 10.0 ** (0.5 - digits)).all():
                letter, decimals = "F", tried
                break
    cells = [f"{value:.{decimals}{letter}}" for value in values.tolist()]
    return _Column(label, pa.array(cells, pa.string(), mask=~is_known), letter, decimals)


def _description(columns: Sequence[_Column], meanings: Sequence[Meaning]) -> Iterator[str]:
    rows, start = [("    Bytes", "Format", "Units", "Label", "Explanations")], 1
    for column, meaning in zip(columns, meanings, strict=True):
        end, unit = start + column.width - 1, _cds_unit(meaning.unit)
        explanation = (meaning.description or column.label) + (f", in {meaning.unit}" if unit is None else "")
        # A leading ? says that cells may be blank, so a label that starts like one is quoted.
        explanation = f'"{explanation}"' if explanation.startswith(("?", "[")) else explanation
        span = f"{start:4d}-{end:4d}" if end > start else f"{end:9d}"
        rows.append(
            (span, column.format, unit or "---", column.label, "? " * bool(column.cells.null_count) + explanation)
        )
        start = end + 2
    widths = [max(len(row[index]) for row in rows) for index in range(4)]
    yield "-" * PAGE_WIDTH
    for row in rows:
        lead = " ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=False)) + " "
        yield lead + f"\n{' ' * (len(lead) + 1)}".join(_wrapped(_ascii(row[-1]), PAGE_WIDTH - len(lead) - 1))
        if row is rows[0]:
            yield "-" * PAGE_WIDTH
    yield "-" * PAGE_WIDTH


def _wrapped(text: str, width: int) -> list[str]:
    """No line starts with a digit, which readers would take for the next column's bytes."""
    tied = re.sub(r" +(?=\d)", "\0", text)
    lines = textwrap.wrap(tied, max(width, 30), break_long_words=False, break_on_hyphens=False)
    return [line.replace("\0", " ") for line in lines]


def _cds_unit(unit: str) -> str | None:
    """A unit in the CDS's notation, or None if that cannot express it."""
    from astropy.units import Unit

    try:
        return Unit(unit).to_string("cds") if unit else ""
    except (ValueError, TypeError):
        return None
