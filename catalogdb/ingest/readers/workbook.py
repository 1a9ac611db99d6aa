"""Excel workbooks."""

import warnings
from functools import cache
from pathlib import Path
from typing import Any

import pyarrow as pa

from catalogdb.ingest.readers.astronomy import choose_table
from catalogdb.ingest.readers.source import Source, batch_rows
from catalogdb.ingest.readers.text import Batches, only_stars, text_source, without_headers
from catalogdb.ingest.readers.text_layout import SAMPLE_LINES, count_numbers, header_layout


def read_workbook(path: Path, table: str | None) -> Source:
    """A sheet's cells are taken as text, so that titles, units and empty rows are understood as in a CSV file."""
    import openpyxl
    import polars as pl

    @cache
    def sheet(title: str) -> pl.DataFrame:
        # The default engine rounds numbers to nine decimals when it makes text of them, and hides a rounded id.
        options: dict[str, Any] = {"has_header": False, "infer_schema_length": 0, "raise_if_empty": False}
        return pl.read_excel(path.read_bytes(), engine="openpyxl", sheet_name=title, **options)

    def head(title: str) -> dict[int, list[str]]:
        rows = enumerate(sheet(title).head(SAMPLE_LINES).rows(), 1)
        return {number: [" ".join((cell or "").split()) for cell in row] for number, row in rows}

    with warnings.catch_warnings(action="ignore"), path.open("rb") as file:
        titles = [each.title for each in openpyxl.load_workbook(file, read_only=True).worksheets]
        tabular = (n for n, title in enumerate(titles) if any(count_numbers(row) > 1 for row in head(title).values()))
        chosen, notes = choose_table(path, titles, table, 0 if table else next(tabular, 0))  # past sheets of remarks
        frame = sheet(titles[chosen])
    layout = header_layout(path, head(titles[chosen]), frame.width)
    frame = frame[layout.skip :]
    lines = frame.select(pl.concat_str(pl.all(), separator=" ", ignore_nulls=True).str.replace_all("\n", " "))
    kept = without_headers(path, "\n".join(lines.to_series()), layout).split("\n") if len(frame) else []
    cells = frame.filter(pl.Series(kept, dtype=pl.String) != "").to_arrow()
    cells = cells.cast(pa.schema(dict.fromkeys(frame.columns, pa.string())))

    def read(names: list[str]) -> Batches:
        return (only_stars(batch.columns, names) for batch in cells.to_batches(batch_rows(frame.width)))

    return text_source(path, layout._replace(notes=(*notes, *layout.notes)), read)
