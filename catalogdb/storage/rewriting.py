"""Removing and merging results. The new set of files takes the place of the old as a whole."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from catalogdb import sql
from catalogdb.base.files import checksum, link, locked, publish, sync, timestamp
from catalogdb.base.scratch import delete
from catalogdb.errors import CatalogError, Damaged
from catalogdb.storage.connection import connect, explaining_errors
from catalogdb.storage.paths import receipt_of, result_file
from catalogdb.storage.receipts import read_receipt, write_receipt
from catalogdb.storage.result_files import Listing, merged, write_record
from catalogdb.storage.results import ResultLog, ResultWriter, read_keys, row_groups, without_keys
from catalogdb.storage.store import Store
from catalogdb.wording import call


@contextmanager
def without_writers(store: Store, config_keys: Iterable[str]) -> Iterator[None]:
    with ExitStack() as stack:
        for key in sorted(set(config_keys)):
            try:
                stack.enter_context(locked(store.paths.writers_lock(key), wait=False))
            except BlockingIOError:
                raise CatalogError(
                    f"A fit or another change is running on config {key}. Try again when it has ended."
                ) from None
        yield


class Rewrite:
    """A staged copy of a log, made of hard links. New files get new numbers, so a name never changes its meaning."""

    def __init__(self, source: Path, folder: Path) -> None:
        self.folder, self.listing = folder, Listing.of(source)
        self.removed: list[int] = []
        self._top = self.listing.top
        paths = [result_file(source, number) for number in self.listing.results]
        for path in (*paths, *(receipt_of(result_file(source, number)) for number in self.listing.receipts)):
            link(path, folder / path.name)

    def remove(self, name: str) -> None:
        (self.folder / name).unlink(missing_ok=True)
        receipt_of(self.folder / name).unlink(missing_ok=True)
        self.removed.append(int(Path(name).stem))

    def merge(self, names: list[str], dropping: pa.ChunkedArray | None = None) -> None:
        """Replace some files by one, with each star once, and without those whose keys are in `dropping`."""
        paths = [self.folder / name for name in names]
        for path in paths:
            _refuse_damage(path)
        self._top += 1
        writer = ResultWriter(result_file(self.folder, self._top), pq.read_schema(paths[0]))
        is_first, start = _first_occurrences(read_keys(paths)), 0
        for path in paths:
            for rows in row_groups(path):
                rows, start = rows.filter(is_first[start : start + len(rows)]), start + len(rows)
                writer.append(rows if dropping is None else without_keys(rows, dropping))
            self.remove(path.name)
        write_receipt(writer.path, writer.close())

    def record_retired(self) -> None:
        ranges = merged([*self.listing.retired, *((number, number) for number in self.removed)])
        write_record(self.folder, max([self._top, *self.removed]) + 1, ranges)


@contextmanager
def rewriting(store: Store, config_key: str) -> Iterator[Rewrite]:
    """Change a log's files. The caller holds `without_writers`."""
    store.finish_swaps()
    current, waiting = store.paths.results(config_key), store.paths.next_results(config_key)
    delete(waiting)
    with store.staging() as folder, store.staging() as trash:
        rewrite = Rewrite(current, folder)
        yield rewrite
        if rewrite.removed:
            rewrite.record_retired()
            store.upgrade()
            with store.without_readers():
                move_strays(store, rewrite.listing.strays)
                publish(folder, waiting)
                current.rename(trash / current.name)
                store.finish_swaps()
                sync(store.paths.fits)
            store.refresh_views()


def move_strays(store: Store, paths: Iterable[Path]) -> None:
    """Move files that do not belong out of the way. They are not ours to delete."""
    folder = store.paths.strays / timestamp().replace(" ", "T")
    for path in filter(Path.exists, paths):
        target = folder / store.paths.relative(path)
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)


def forget(store: Store, config_key: str, condition: str) -> int:
    """Remove the results that meet a SQL condition, and count them. The caller holds `without_writers`.

    In the condition, `$first` and `$last` bound the pixels of the results at hand.
    """
    n_removed = 0
    with explaining_errors(), connect(store, condition) as connection, rewriting(store, config_key) as rewrite:
        for file in ResultLog(store, config_key).files:
            path = sql.path_literal(rewrite.folder / file.name)
            query = sql.load("queries/results_to_forget", file=path, condition=condition)
            keys = connection.sql(query, params={"first": file.first, "last": file.last}).to_arrow_table()["key"]
            if len(keys):
                rewrite.merge([file.name], dropping=keys)
                n_removed += len(keys)
    return n_removed


def _first_occurrences(keys: pa.ChunkedArray) -> np.ndarray:
    plain = keys.cast(pa.binary(16)).combine_chunks()
    return pc.index_in(plain, plain).to_numpy() == np.arange(len(plain))


def _refuse_damage(path: Path) -> None:
    """Rewriting a damaged file would give its errors a fresh checksum."""
    if (receipt := read_receipt(path)) and receipt.checksum != checksum(path):
        raise Damaged(f"The results file {path.name} is damaged. Run {call('verify')}.")
