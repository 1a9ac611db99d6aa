"""A selection's stars in the order of their Galactic pixels, in files from which any worker maps the rows it needs."""

import hashlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa

from catalogdb import sql
from catalogdb.analysis.groups.grouping import BATCH_ROWS
from catalogdb.analysis.groups.stars import StarFile
from catalogdb.storage.connection import explaining_errors
from catalogdb.storage.selection import Selection

SORTING_MEMORY = "1GB"  # beyond which DuckDB spills to the disk


@dataclass(frozen=True)
class SortedStars:
    """It is small, and can be sent to another machine."""

    folder: Path
    key: str  # a hash of the stars' inputs

    @classmethod
    def write(cls, selection: Selection, folder: Path) -> "SortedStars":
        selection.release.require_intact()
        inputs = ", ".join(sql.identifier(column) for column in selection.release.fit_inputs if column != "_star_key")
        query = sql.load("queries/stars_by_place", inputs=inputs, selected=selection.stars())
        keys, files = hashlib.sha256(), cls(folder, "")
        with selection.store.reading(), explaining_errors("Cannot sort the stars"), selection.connect() as connection:
            connection.execute(f"SET memory_limit = '{SORTING_MEMORY}'")
            rows = connection.sql(query).to_arrow_reader(BATCH_ROWS)
            with pa.ipc.new_file(str(files.file.path), rows.schema) as writer, files._places_path.open("wb") as places:
                for batch in rows:
                    writer.write_batch(batch)
                    places.write(batch["_galactic_29"].to_numpy().astype(np.int64).tobytes())
                    keys.update(joined_keys(batch))
        return cls(folder, keys.hexdigest())

    @property
    def file(self) -> StarFile:
        return StarFile(self.folder / "stars.arrow")

    @property
    def _places_path(self) -> Path:
        return self.folder / "places"

    def places(self) -> np.ndarray:
        return np.asarray(np.memmap(self._places_path, np.int64, "r"))

    def take(self, rows: np.ndarray) -> pa.Table:
        """Ascending rows, batch by batch, since a table's own `take` would first join all its batches."""
        batches = self.file.read().to_batches()
        starts = np.cumsum([0, *map(len, batches)])
        parts = np.split(rows, np.searchsorted(rows, starts[1:-1]))
        taken = [
            batch.take(part - start) for batch, part, start in zip(batches, parts, starts, strict=False) if len(part)
        ]
        return pa.Table.from_batches(taken).combine_chunks()


def joined_keys(stars: pa.Table | pa.RecordBatch) -> bytes:
    return b"".join(stars["_star_key"].to_pylist())
