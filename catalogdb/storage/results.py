"""The results under one config key: a log of numbered files, in which no star appears twice.

A writer commits by hard-linking a finished file to the next number. The link fails if a rival took the number, and
the writer then drops the stars that the rival holds and tries the next. No lock is involved, so a killed writer
blocks nobody. Each file gets a receipt afterwards, with its checksum and its stretch of sky.
"""

import threading
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from catalogdb.base.files import link, publish, sync
from catalogdb.storage.paths import receipt_of, result_file
from catalogdb.storage.receipts import describe, recall, write_receipt
from catalogdb.storage.releases import SkyFile
from catalogdb.storage.result_files import Listing, top_before_drop, write_record
from catalogdb.storage.store import Store

ROW_GROUP_ROWS = 8192
ROW_GROUP_BYTES = 32 << 20


class ResultWriter:
    """Streams results into a file that is not yet committed."""

    def __init__(self, path: Path, schema: pa.Schema) -> None:
        # Byte-stream-split applies to a list only through the path of its elements.
        split = [field.name for field in schema if pa.types.is_floating(field.type)]
        split += [f"{field.name}.list.element" for field in schema if pa.types.is_list(field.type)]
        self.path = path
        self._held: list[pa.Table] = []
        self._writer = pq.ParquetWriter(
            path,
            schema,
            compression="zstd",
            compression_level=1,
            use_dictionary=["status"],
            use_byte_stream_split=split,
            write_statistics=[field.name for field in schema if not pa.types.is_list(field.type)],
            write_batch_size=65_536,
            store_schema=False,
        )
        self._n_held = self._bytes_held = 0
        self._syncer = ThreadPoolExecutor(1)  # sends row groups to the disk meanwhile, so that closing waits for little
        self._syncs: list[Future[None]] = []

    def append(self, results: pa.Table) -> None:
        self._held.append(results)
        self._n_held += len(results)
        self._bytes_held += results.get_total_buffer_size()
        if self._n_held >= ROW_GROUP_ROWS or self._bytes_held >= ROW_GROUP_BYTES:
            self._flush()
            if not self._syncs or self._syncs[-1].done():
                self._syncs.append(self._syncer.submit(sync, self.path))

    def close(self) -> SkyFile:
        self._flush()
        self._writer.close()
        self._syncer.shutdown()
        for earlier in self._syncs:
            earlier.result()  # the system reports a failed write only once
        sync(self.path)
        return describe(self.path)

    def _flush(self) -> None:
        if self._n_held:
            self._writer.write_table(pa.concat_tables(self._held))
        self._held, self._n_held, self._bytes_held = [], 0, 0


class ResultLog:
    """One process's view of the log. Its threads may share it, provided that they fit different stars."""

    def __init__(self, store: Store, config_key: str) -> None:
        self.folder = store.paths.results(config_key)
        self._lock = threading.RLock()
        self._own: set[int] = set()
        # A listing may miss a file that arrives during it and yet show a later one, so a second follows.
        self.top = Listing.of(self.folder).top or top_before_drop(store, config_key)
        numbers = Listing.of(self.folder).results
        self._files = {number: self._describe(number) for number in numbers if number <= self.top}

    @property
    def files(self) -> list[SkyFile]:
        with self._lock:
            return list(self._files.values())

    def covering(self, first: int, last: int) -> tuple[list[Path], int]:
        """The files that may hold stars of a stretch of sky, and the number up to which that answer is complete."""
        with self._lock:
            self._catch_up()
            return [self.folder / file.name for file in self.files if file.overlaps(first, last)], self.top

    def without_rivals(self, rows: pa.Table, since: int) -> pa.Table:
        """Drop the stars that other processes have committed after number `since`."""
        span = pc.min_max(rows["_healpix_29"]).as_py()
        rivals = self._rivals(span["min"], span["max"], since)
        return without_keys(rows, read_keys(rivals)) if rivals else rows

    def commit(self, writer: ResultWriter, since: int) -> Counter[str]:
        """Publish a writer's rows, which were pending when the log stood at `since`. Counts those kept, by status."""
        path, file = writer.path, writer.close()
        with self._lock:
            while file.n_rows:
                rivals = self._rivals(file.first, file.last, since)
                since = self.top
                if rivals:
                    file = _remove_in_place(path, read_keys(rivals))
                if file.n_rows and self._link(path, file):
                    break
        statuses = pq.ParquetFile(path).read(["status"], use_threads=False)["status"].value_counts()
        path.unlink()
        return Counter({row["values"]: row["counts"] for row in statuses.to_pylist()})

    def _link(self, path: Path, file: SkyFile) -> bool:
        target = result_file(self.folder, self.top + 1)
        try:
            link(path, target)
        except FileExistsError:
            return False
        self.top += 1
        self._own.add(self.top)
        self._files[self.top] = file = replace(file, name=target.name)
        write_receipt(path, file)
        publish(receipt_of(path), receipt_of(target))  # syncs the folder, and so the link too
        return True

    def _rivals(self, first: int, last: int, since: int) -> list[Path]:
        with self._lock:
            self._catch_up()
            files = (self._files[number] for number in range(since + 1, self.top + 1) if number not in self._own)
            return [self.folder / file.name for file in files if file.overlaps(first, last)]

    def _catch_up(self) -> None:
        while result_file(self.folder, self.top + 1).exists():
            self._files[self.top + 1] = self._describe(self.top + 1)
            self.top += 1

    def _describe(self, number: int) -> SkyFile:
        return recall(result_file(self.folder, number))


def start_log(store: Store, config_key: str, schema: pa.Schema) -> None:
    """Make the log's folder, unless it exists. File zero has no rows; it gives the views their columns.

    The numbers of an earlier log that was dropped are retired from the start.
    """
    with store.staging() as folder, suppress(FileExistsError):
        writer = ResultWriter(result_file(folder, 0), schema)
        write_receipt(writer.path, writer.close())
        if top := top_before_drop(store, config_key):
            write_record(folder, top, [(1, top)])
        publish(folder, store.paths.results(config_key))


def row_groups(path: Path) -> Iterator[pa.Table]:
    with pq.ParquetFile(path) as file:
        for group in range(file.num_row_groups):
            yield file.read_row_group(group)


def without_keys(rows: pa.Table, keys: pa.ChunkedArray) -> pa.Table:
    found = pc.is_in(rows["_star_key"].cast(pa.binary(16)), keys.cast(pa.binary(16)).combine_chunks())
    return rows.filter(pc.invert(found))


def read_keys(paths: list[Path]) -> pa.ChunkedArray:
    return pa.concat_tables(pq.ParquetFile(path).read(["_star_key"]) for path in paths)["_star_key"]


def _remove_in_place(path: Path, keys: pa.ChunkedArray) -> SkyFile:
    own_keys = pq.ParquetFile(path).read(["_star_key"])
    if len(without_keys(own_keys, keys)) == len(own_keys):
        return describe(path)
    original = path.rename(path.with_suffix(".original"))
    writer = ResultWriter(path, pq.read_schema(original))
    for rows in row_groups(original):
        writer.append(without_keys(rows, keys))
    original.unlink()
    return writer.close()
