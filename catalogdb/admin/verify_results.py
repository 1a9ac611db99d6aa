"""Checks one config's results: each file against its receipt, and that no star appears twice."""

from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

import pyarrow as pa

from catalogdb import sql
from catalogdb.admin.findings import Finding, missing_or_damaged, problem
from catalogdb.base.files import publish
from catalogdb.base.threads import map_in_threads
from catalogdb.errors import Damaged
from catalogdb.storage.configs import update_configs
from catalogdb.storage.connection import bare_connection
from catalogdb.storage.paths import receipt_of, result_file
from catalogdb.storage.receipts import describe, read_receipt, write_receipt
from catalogdb.storage.result_files import Listing, read_record, remember_top
from catalogdb.storage.results import row_groups
from catalogdb.storage.rewriting import move_strays, rewriting, without_writers
from catalogdb.storage.store import Store

REFIT = "{repair} makes its stars pending again."
RENEW = "Its results are whole, and {repair} writes it again."
MOVE = "No query reads it. {repair} moves it to the folder strays/."
THIN = "Its stars count twice until {repair} removes the repeats."
MOST_THREADS = 16


def check_results(store: Store, key: str) -> Iterator[Finding]:
    folder = store.paths.results(key)
    listing = Listing.of(folder)
    paths = [result_file(folder, number) for number in sorted({*listing.results, *listing.receipts}) or [0]]
    culprits = dict(zip(paths, map_in_threads(_culprit, paths, MOST_THREADS), strict=True))
    lost = [path for path in paths if culprits[path] == path]
    whole = [path for path in paths if culprits[path] != path]

    strays = [*listing.strays, *(path for path in listing.records if not _is_readable_record(path))]
    move = partial(move_strays, store, strays)
    yield from (Finding(problem(path, "stray", MOVE), move) for path in strays)
    for path in whole:
        if culprits[path]:
            yield missing_or_damaged(receipt_of(path), RENEW, partial(_renew_receipt, store, path))
    discard = partial(_discard, store, key, lost)
    yield from (missing_or_damaged(path, REFIT, discard) for path in lost)
    repeats = _repeats(whole)
    thin = partial(_remove_repeats, store, key, repeats)
    yield from (Finding(problem(path, "a repeat of other results", THIN), thin) for path in repeats)


def _culprit(path: Path) -> Path | None:
    """The file or its receipt, whichever is at fault. Without a receipt to go by, every row must decode."""
    try:
        found, receipt = describe(path), read_receipt(path)
        if receipt == found:
            return None
        # A receipt of format 1 has no seal. But damage to a file changes its whole checksum, and not a few digits.
        if receipt and sum(a == b for a, b in zip(receipt.checksum, found.checksum, strict=False)) < 32:
            return path
        for rows in row_groups(path):
            rows.validate(full=True)
    except (PermissionError, MemoryError):  # no fault of the file's
        raise
    except (OSError, ValueError, KeyError, pa.ArrowException):
        return path
    return receipt_of(path) if receipt_of(path).exists() else None


def _is_readable_record(path: Path) -> bool:
    with suppress(Damaged):
        return read_record(path) is not None
    return False


def _repeats(paths: list[Path]) -> dict[Path, pa.ChunkedArray]:
    """The files that hold repeats, each with those of its keys that a later one holds too."""
    if not paths:
        return {}
    query = sql.load("queries/repeated_results", files=", ".join(map(sql.path_literal, paths)))
    with bare_connection() as connection:
        repeats = connection.sql(query).to_arrow_table()
    return {
        paths[index]: pa.chunked_array([keys.values])
        for index, keys in zip(repeats["file"].to_pylist(), repeats["keys"], strict=True)
    }


def _renew_receipt(store: Store, path: Path) -> None:
    with store.staging() as folder:
        store.upgrade()
        write_receipt(folder / path.name, describe(path))
        publish(receipt_of(folder / path.name), receipt_of(path))


def _discard(store: Store, key: str, paths: list[Path]) -> None:
    folder = store.paths.results(key)
    with without_writers(store, [key]):
        if set(Listing.of(folder).results) - {int(path.stem) for path in paths}:
            with rewriting(store, key) as rewrite:
                for path in paths:
                    rewrite.remove(path.name)
        else:  # without a file, the views would have no columns; the next fit starts the config afresh
            update_configs(store, lambda configs: [config for config in configs if config.key != key])
            if folder.exists():
                remember_top(store, key)
                store.remove(folder)


def _remove_repeats(store: Store, key: str, repeats: dict[Path, pa.ChunkedArray]) -> None:
    with without_writers(store, [key]), rewriting(store, key) as rewrite:
        for path, keys in repeats.items():
            rewrite.merge([path.name], dropping=keys)
