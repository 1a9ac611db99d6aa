"""Sorts stars along the HEALPix curve in bounded memory: a merge sort over Arrow files.

DuckDB can sort beyond memory too, but it turns columns into rows and back, which took twice as long.
"""

import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from catalogdb.base.healpix import END_OF_SKY, OFF_SKY_BITS
from catalogdb.base.threads import map_in_threads
from catalogdb.ingest.placeless import with_places
from catalogdb.storage.tiles import key_words

RUN_BYTES = 48 << 20
RUNS_HELD = 5  # a catalog of up to this many runs is sorted once, in memory
MOST_RUNS_MERGED = 128
SAMPLE_STEP = 256
MOST_THREADS = 4
BATCH_ROWS = 32_768
END_OF_PLACES = END_OF_SKY + (1 << OFF_SKY_BITS)


@dataclass(frozen=True)
class _Run:
    """A file of sorted stars, and some of their pixels: every `SAMPLE_STEP`th, and the last."""

    path: Path
    samples: np.ndarray

    def between(self, start: int, stop: int) -> pa.RecordBatch:
        with pa.memory_map(str(self.path)) as file:
            stars = pa.ipc.open_file(file).get_batch(0)
        first, last = np.searchsorted(stars["_healpix_29"].to_numpy(), (start, stop))
        # A copy lets the file be unmapped. The system maps far more than is read, and counts it as our memory.
        return pa.concat_batches([stars.slice(first, last - first)])


class Sorter:
    """`add` batches from any thread, then read them back in the order of `_healpix_29` and `_star_key`."""

    def __init__(self, folder: Path, schema: pa.Schema) -> None:
        self.schema, self.n_stars = schema, 0
        self._folder, self._numbers, self._lock = folder, count(), threading.Lock()
        self._held: list[pa.RecordBatch] = []
        self._held_bytes, self._most_held = 0, RUNS_HELD * RUN_BYTES
        self._runs: list[_Run] = []

    def add(self, stars: pa.RecordBatch) -> None:
        stars = with_places(stars)
        with self._lock:
            self.n_stars += len(stars)
            self._held.append(stars)
            self._held_bytes += stars.nbytes
            if self._held_bytes < self._most_held:
                return
            held, self._held, self._held_bytes = self._held, [], 0
            self._most_held = RUN_BYTES
        self._runs.extend(self._written(self._sorted(held)))

    def reader(self) -> pa.RecordBatchReader:
        batches = (
            stretch.slice(start, BATCH_ROWS)
            for stretch in self._stretches()
            for start in range(0, len(stretch), BATCH_ROWS)
        )
        return pa.RecordBatchReader.from_batches(self.schema, batches)

    def _stretches(self) -> Iterator[pa.RecordBatch]:
        rest, self._held = self._sorted(self._held, MOST_THREADS), []
        if not self._runs:
            return iter([rest])
        runs = self._runs + self._written(rest)
        if len(runs) > MOST_RUNS_MERGED:
            # Each group becomes runs that lie end to end, so that any stretch of the sky is in only a few of them.
            groups = [runs[start : start + MOST_RUNS_MERGED] for start in range(0, len(runs), MOST_RUNS_MERGED)]
            runs = [run for group in groups for stretch in self._merged(group) for run in self._written(stretch)]
        return self._merged(runs)

    def _merged(self, runs: Sequence[_Run]) -> Iterator[pa.RecordBatch]:
        """The runs' stars in order, merged one span of pixels at a time. Each span has about one run's worth."""
        samples = np.sort(np.concatenate([run.samples for run in runs]))
        edges = np.unique([0, *samples[np.arange(1, len(runs)) * len(samples) // len(runs)], END_OF_PLACES])

        def stretch(bounds: tuple[int, int]) -> pa.RecordBatch:
            start, stop = bounds
            touched = (run for run in runs if run.samples[0] < stop and run.samples[-1] >= start)
            return self._sorted([run.between(start, stop) for run in touched])

        yield from map_in_threads(stretch, pairwise(edges), MOST_THREADS)
        for run in runs:
            run.path.unlink()

    def _sorted(self, batches: list[pa.RecordBatch], n_threads: int = 1) -> pa.RecordBatch:
        if not batches:
            return pa.RecordBatch.from_pylist([], self.schema)
        stars = pa.Table.from_batches(batches, self.schema)
        pixels = stars["_healpix_29"].to_numpy()
        order = np.argsort(pixels)
        if not np.diff(pixels[order]).all():  # stars that share a position
            words = key_words(stars).byteswap()  # so that they sort as their bytes do
            order = np.lexsort((words[:, 1], words[:, 0], pixels))
        # Column by column, so that each is joined and reordered while it is in the processor's cache.
        columns = stars.columns[::-1]
        del stars, batches[:]  # so that each column is freed once it is sorted
        unsorted = (columns.pop() for _ in self.schema)
        ordered = map_in_threads(lambda column: column.combine_chunks().take(order), unsorted, n_threads)
        return pa.record_batch(list(ordered), schema=self.schema)

    def _written(self, stars: pa.RecordBatch) -> list[_Run]:
        if not len(stars):
            return []
        path = self._folder / f"run-{next(self._numbers)}.arrow"
        with pa.ipc.new_file(str(path), self.schema) as writer:
            writer.write_batch(stars)
        pixels = stars["_healpix_29"].to_numpy()
        return [_Run(path, np.append(pixels[::SAMPLE_STEP], pixels[-1]))]
