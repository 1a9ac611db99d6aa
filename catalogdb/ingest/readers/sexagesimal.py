"""A sexagesimal position that takes up to seven columns, `RAh` to `DEs`."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catalogdb.ingest.cells import numbers
from catalogdb.ingest.readers.source import Source, is_of_old_equinox

# R makes DE. of DE-, and astropy DE_.
PART = re.compile(r"(ra|de)c?_?(?:([hdms])(?:ours?|rs?|eg|in|ec)?|[-.]|si?gn|)")
LONE_SIGN = re.compile(r"(?i)si?gn|n/?s|[-+/±]+")  # a name that counts just before the degrees
SOUTH = r"(?i)^\s*([-−–]|s(outh)?\s*$)"
JOINED = {"RAJ2000": "pos.eq.ra;meta.main", "DEJ2000": "pos.eq.dec;meta.main"}


def with_joined_position(source: Source) -> Source:
    """The parts are joined under the names that VizieR gives them."""
    names = source.schema.names
    matches = ((PART.fullmatch(name.lower()), name) for name in sorted(names, key=len, reverse=True))
    parts = {match[1] + (match[2] or ""): name for match, name in matches if match}  # so DEd wins over DEdeg
    has_degrees = {"ra", "raj2000", "radeg", "ra_deg"} & set(map(str.lower, names))
    if has_degrees or not {"rah", "ram", "ded", "dem"} <= set(parts) or is_of_old_equinox(source, parts["rah"]):
        return source
    if LONE_SIGN.fullmatch(before := names[names.index(parts["ded"]) - 1]):
        parts.setdefault("de", before)

    def total(batch: pa.RecordBatch, *keys: str) -> np.ndarray:
        """A sign may stand before any part, as in -00 30 or 0 -30."""
        values = [numbers(batch[parts[key]])[0] for key in keys if key in parts]
        sign = np.where(np.signbit(values).any(axis=0), -1, 1)
        sign = np.where((np.abs(values[1:]) > 60).any(axis=0), np.nan, sign)  # such a row has no position
        return sign * sum(np.abs(each) / 60**place for place, each in enumerate(values))

    def joined(batch: pa.RecordBatch) -> pa.RecordBatch:
        dec = total(batch, "ded", "dem", "des")
        if "de" in parts:
            is_south = pc.fill_null(pc.match_substring_regex(batch[parts["de"]].cast("string"), SOUTH), False)
            dec = np.where(is_south.to_numpy(zero_copy_only=False), -np.abs(dec), dec)
        batch = batch.append_column("RAJ2000", pa.array(15 * total(batch, "rah", "ram", "ras"), from_pandas=True))
        return batch.append_column("DEJ2000", pa.array(dec, from_pandas=True))

    schema = pa.schema([*source.schema, *((name, pa.float64()) for name in JOINED)])
    placed = replace(source, schema=schema, batches=lambda: map(joined, source.batches()))
    return placed.described({"name": name, "unit": "deg", "ucd": ucd} for name, ucd in JOINED.items())
