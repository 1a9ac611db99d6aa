"""Where a text table's header is, and how its lines divide into cells."""

import csv
import re
from collections.abc import Iterable, Iterator
from io import TextIOWrapper
from itertools import islice, pairwise, product, takewhile, tee
from pathlib import Path
from statistics import mode
from typing import Any, NamedTuple

import numpy as np
import yaml

from catalogdb.errors import CatalogError
from catalogdb.ingest.limits import LONGEST_LINE_BYTES, MOST_BLANK_BYTES, MOST_BLANK_LINES, MOST_LINES_ABOVE_HEADER
from catalogdb.ingest.readers.astronomy import choose_table
from catalogdb.ingest.readers.source import encoding_of, open_bytes

BLOCK_BYTES = LONGEST_LINE_BYTES
PROBED = BLOCK_BYTES // 16  # a block with no blank line in so many characters is worth reading
SAMPLE_LINES = 200
BLANK = re.compile(r'\n[ \t,;|"]*(?=\n|\Z)')
UNFILLED = re.compile(r'[ "]*([#\\]|% )|[-=+:|,;"\s\x1a]*$')  # a comment, a rule or an empty row
COMMON_UNITS = {"deg", "degree", "degrees", "rad", "radian", "h", "hours", "mag", "mas", "mas/yr", "arcsec", "dex"}
WITH_UNIT = re.compile(r"(?P<name>.+?)\s*[\[(](?!\w+/(H|Fe)\b|g[\])]|[BJ]\d{4}|ICRS)(?P<unit>[^\W\d][^\[\]()]*)[\])]")
NUMBER = re.compile(r"^\s*[-+−–]?(\d[\d.,: ]*|[.,]\d+)([eEdD][-+]?\d+)?\s*$")
MEASURED = re.compile(r"(?i)_?(ra(?![nh])|r$|l$|glon|alpha|parallax|plx|pm)|.*mag$")
POSITION = re.compile(r"(?i)[#'_]*(ra|glon|alpha)_?(j2000|icrs|deg|h)?(\W|$)")
VIZIER_COLUMN = re.compile(r"(?m)^#Column\s+(?P<name>\S+)\s+\S+[ \t]*(?P<description>.*?)\s*(\[ucd=(?P<ucd>.*)\])?\s*$")


class Layout(NamedTuple):
    columns: list[dict[str, Any]]  # as `Source.described` takes them, and with any declared type and `null`
    skip: int  # lines above the first row
    delimiter: str = " "  # a blank stands for any run of blanks and tabs
    edges: tuple[int, ...] = ()  # the places between columns of fixed widths
    header_text: str = ""
    until: str = ""  # how the next table starts
    notes: tuple[str, ...] = ()


def blocks_of(path: Path, skip: int = 0, until: str = "") -> Iterator[str]:
    """Runs of whole lines, within the limits on text. A small gzip can hold gigabytes of blank lines."""
    n_blank = n_blank_bytes = 0
    with TextIOWrapper(open_bytes(path), encoding_of(path)) as file:
        next(islice(file, skip, skip), None)
        lines = iter(lambda: file.readline(LONGEST_LINE_BYTES), "")
        while block := file.read(BLOCK_BYTES) + next(lines, ""):
            if len(block) - block.rfind("\n", 0, BLOCK_BYTES) > LONGEST_LINE_BYTES:
                raise CatalogError(f"{path} has a line of over {LONGEST_LINE_BYTES:,} characters, which is the limit.")
            is_open = '"' in block and np.count_nonzero(np.frombuffer(block.encode(), np.uint8) == ord('"')) % 2
            for line in islice(lines, SAMPLE_LINES if is_open else 0):
                block += line  # to the end of a quoted cell that holds line breaks
                if line.count('"') % 2:
                    break
            blank = BLANK.findall(block, 0, len(block) - 1) if BLANK.search("\n" + block[:PROBED]) else []
            n_blank, n_blank_bytes = n_blank + len(blank), n_blank_bytes + sum(map(len, blank))
            if n_blank > MOST_BLANK_LINES or n_blank_bytes > MOST_BLANK_BYTES:
                most = f"{MOST_BLANK_LINES:,} such lines, or {MOST_BLANK_BYTES // 10**6} MB of them. Remove them."
                raise CatalogError(f"{path} has lines that are blank or hold only delimiters. The limit is {most}")
            yield block.partition(until)[0] if until else block
            if until and until in block:
                return


def lines_of(path: Path, skip: int = 0, until: str = "") -> Iterator[str]:
    return (line for block in blocks_of(path, skip, until) for line in block.removesuffix("\n").split("\n"))


def rows_of(lines: Iterable[str], delimiter: str) -> dict[int, list[str]]:
    """The cells of each row, by the number of its last line, since a quoted cell may hold line breaks."""
    lines = (line.replace('"', "") if line.startswith("#") and line.count('"') % 2 else line for line in lines)
    lines = (line.strip().replace("\t", " ") + "\n" if delimiter == " " else line + "\n" for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    return {reader.line_num: [cell.strip(" \t") for cell in row] for row in reader}  # noqa: B035


def count_numbers(cells: list[str]) -> int:
    return sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def find_layout(path: Path, table: str | None, skip: int = 0, until: str = "") -> Layout:
    lines, ahead = tee(islice(lines_of(path, skip, until), MOST_LINES_ABOVE_HEADER))
    if not (filled := list(islice((n for n, line in enumerate(ahead) if not UNFILLED.match(line)), SAMPLE_LINES))):
        raise CatalogError(f"{path} has no table in its first {MOST_LINES_ABOVE_HEADER:,} lines.")
    head = list(islice(lines, filled[-1] + 1))
    above, first = "\n".join(head[: filled[0]]), head[filled[0]]
    if "# %ECSV" in above:
        return _ecsv_layout(path, above, first)
    if re.search(r"(?m)^#Column([\t,;]|$)", above):
        return _vizier_layout(path, table)
    is_ipac = first.startswith("|") and not any(head[n].startswith("|") for n in filled[4:] or filled[-1:])
    is_sextractor = re.search(r"(?m)^# +1 +\w.*(\n+# +\d+ +\w.*)+\s*\Z", above) and count_numbers(first.split())
    return _astropy_layout(head, filled, is_ipac) if is_ipac or is_sextractor else _plain_layout(path, head)


def _ecsv_layout(path: Path, above: str, heading: str) -> Layout:
    header = yaml.load("\n".join(re.findall(r"(?m)^# (?!%)(.*)", above)), getattr(yaml, "CBaseLoader", yaml.BaseLoader))
    delimiter, declared = header.get("delimiter", " "), {column["name"]: column for column in header["datatype"]}
    if set(names := rows_of([heading], delimiter)[1]) != set(declared):
        raise CatalogError(f"{path}: the names {heading[:60]!r} are not those of its ECSV header. Mend them.")
    return Layout([declared[name] for name in names], above.count("\n") + 2, delimiter, (), str(header.get("meta", "")))


def _vizier_layout(path: Path, table: str | None) -> Layout:
    """Each table of a VizieR download is a plain one, below comments that describe its columns."""
    outline = "".join(each if "\n#" in f"\n{each}" else "." + "\n" * each.count("\n") for each in blocks_of(path))
    runs = [run for run in re.finditer(r"(?m)(^#.*\n+)+", outline) if "#Column" in run[0]]
    chosen, notes = choose_table(path, [["", *re.findall(r"#Name:\s*(\S+)", run[0])][-1] for run in runs], table)
    layout = find_layout(path, None, start := outline.count("\n", 0, runs[chosen].end()), "#Column")
    said = {match["name"]: match.groupdict() for match in VIZIER_COLUMN.finditer(runs[chosen][0])}
    columns = [said.get(each["name"], {}) | each for each in layout.columns]
    about = re.sub(r"(?m)^#(Column|-).*", "", runs[chosen][0])  # #- is the request
    return Layout(columns, start + layout.skip, layout.delimiter, (), about, "#Column", notes)


def _astropy_layout(head: list[str], filled: list[int], is_ipac: bool) -> Layout:
    """astropy reads IPAC's and SExtractor's headers. It would read their rows only whole, so those stream here."""
    from astropy.io import ascii

    reader = ascii.Ipac() if is_ipac else ascii.SExtractor()
    reader.data.fill_values = []  # where the header lists each column's word for null
    reader.header.get_cols([line for line in head if line.strip()])
    nulls = {name: null for null, _, name in reader.data.fill_values}
    columns = [vars(each) | {"null": nulls.get(each.name, "")} for each in reader.header.cols]
    skip = max((n + 1 for n in filled if head[n].startswith("|")), default=filled[0])
    edges = tuple(each["end"] for each in columns[:-1] if is_ipac)
    return Layout(columns, skip, edges=edges, header_text="\n".join(head[: filled[0]]))


def _plain_layout(path: Path, head: list[str]) -> Layout:
    """The delimiter is the one that cuts the most rows alike. Only blanks must cut them exactly alike."""
    head = [re.sub(rf" (?=[\[(]({'|'.join(COMMON_UNITS)}|K|J2000)[\])])", "\xa0", line) for line in head]  # as one word
    lines = [re.sub(r'^\s*(?:#|% )[# ]*("?)', r"\1#", line) for line in head]

    def agreement(delimiter: str) -> tuple[int, int, bool, int, str]:
        widths = [len(row) for row in rows_of(lines, delimiter).values() if not UNFILLED.match("".join(row))]
        width = mode([each for each in reversed(widths) if each > 1] or [0])
        n_like = sum(each == width or (delimiter != " " and each > max(width / 2, 1)) for each in widths)
        return n_like, widths.count(width), delimiter != " ", max(width, 1), delimiter

    *_, width, delimiter = max(map(agreement, ",\t;| "), key=lambda score: score[:4])
    rows = rows_of(lines, delimiter)  # numpy.savetxt takes its header as typed, whatever divides its rows
    rows |= {n: re.split(r"[, \t]+", row[0]) for n, row in rows.items() if len(row) == 1 and row[0].startswith("#")}
    layout = header_layout(path, rows, width, is_exact=delimiter == " ")._replace(delimiter=delimiter)
    body = {n: row for n, row in rows.items() if n > layout.skip and count_numbers(row) > 1 and row[0][:1] != "#"}
    headings, sample = head[: layout.skip][-3:], [head[n - 1] for n in body]  # the names, their units, or a rule
    # R and pandas give their row names no heading. Then the first measurement stands one place to the right.
    place = next((n for n, each in enumerate(layout.columns) if MEASURED.match(each["name"])), 0)
    decimals = {n for row in body.values() for n, cell in enumerate(row) if re.search(r"\d[.,:]\d", cell)}
    has_spaced_names = bool(place) and delimiter == " " and any(re.match(r" *\d*[^\W\d]\S* \S", s) for s in sample)
    if delimiter == " " and sample and (first := re.match(r" *(\S+) .*\S  ", sample[0])):  # aligned, so perhaps headed
        has_spaced_names |= any(0 <= each.find(layout.columns[0]["name"]) < first.end(1) for each in headings)
    if width > len(layout.columns) and decimals & {place, place + 1} == {place + 1} and not has_spaced_names:
        layout = layout._replace(columns=[{"name": "row_name"}, *layout.columns])
    for upper, lower in pairwise(headings):  # where only some columns have a unit, it stands under their name
        for name, unit in product(re.finditer(r"[^ #]+", upper), re.finditer(r"[\w/]+", lower)):
            if unit[0] in COMMON_UNITS and unit.start() < name.end() and name.start() < unit.end():
                next((each for each in layout.columns if each["name"] == name[0]), {}).setdefault("unit", unit[0])
    if delimiter != " " or all(len(row) == len(layout.columns) for row in body.values()):
        return layout
    # Blanks within cells, or blank cells. Each gap of a heading may hold a stretch that is blank in every row.
    for heading in reversed(headings):
        start = "^|" if layout.columns[0]["name"] == "row_name" else ""
        gaps = [gap.span() for gap in re.finditer(rf"({start}(?<=[^\s#%])) +(?=\S)", heading)]
        ink = "".join(" " if all(row[n : n + 1] in " " for row in sample) else "x" for n in range(len(heading)))
        widest = [max(re.compile(" *").finditer(ink, *gap), key=lambda stretch: len(stretch[0])) for gap in gaps]
        if len(gaps) + 1 == len(layout.columns) and all(stretch[0] for stretch in widest):
            # Later rows may have longer cells, which grow away from the side on which their column lines up.
            return layout._replace(edges=tuple(s.start() if s.start() == s.pos else s.end() - 1 for s in widest))
    return layout


def header_layout(path: Path, rows: dict[int, list[str]], width: int, is_exact: bool = False) -> Layout:
    """The rows begin where the numbers do. Above them, the header is the wide line that looks most like one."""
    filled = [end for end, row in rows.items() if not UNFILLED.match("".join(row))]
    placed = [end for end, row in rows.items() if any(map(POSITION.match, row)) and not count_numbers(row)]
    titled = min({*placed} & {*filled[:3]}, default=0)  # a title above the names may hold numbers
    starts = (end for end in filled if end > titled and len(rows[end]) > width / 2 and count_numbers(rows[end]) >= 2)
    first_row = next(starts, min(filled, default=0) + 1)
    above = {end: row if re.search(r"\w", "".join(row)) else [] for end, row in rows.items() if end < first_row}

    def merit(end: int) -> tuple[bool, bool, bool, int, int]:
        is_wide = len(above[end]) == width or (not is_exact and len(above[end]) >= max(width - 1, 2))
        return is_wide and end in placed, is_wide, end in filled, min(len(set(above[end]) - {""}), width), end

    if not (header := max(above, key=merit, default=0)) or len(above[header]) <= width / 2:
        raise CatalogError(f"{path} has no line that names each of its {width} columns. Put one above the first row.")
    columns, notes = list(map(_column_of, above[header])), []
    below = list(takewhile(lambda end: not count_numbers(above[end]), (end for end in above if end > header)))
    for end in (end for end in below if len(above[end]) == len(columns) or not is_exact):
        has_units = {cell.strip("#[]()").lower() for cell in above[end]} & COMMON_UNITS
        if has_units and (len(above[end]) > width / 2 or end in filled):
            for column, cell in zip(columns, above[end], strict=False):
                column["unit"] = cell.lstrip("#")
        elif end in filled:
            notes.append(f"Line {end} of {path.name} has no numbers, and was taken as part of the header.")
    titles = "\n".join(" ".join(row) for end, row in above.items() if end < header)
    return Layout(columns, max(below, default=header), notes=tuple(notes), header_text=titles)


def _column_of(cell: str) -> dict[str, str]:
    """`parallax [mas]` and `ra (deg)` declare a unit. `E [Fe/H]`, `log (g)` and `RA (B1950)` do not."""
    match = WITH_UNIT.fullmatch(cell := re.sub(r"\s", " ", re.sub(r"^'(.*)'$", r"\1", cell.lstrip("# ").rstrip(","))))
    return match.groupdict() if match and (" " in cell or match["unit"] in COMMON_UNITS) else {"name": cell}
