"""Which of the files in a config's folder are its results.

Only files named by a plain number count, so that a copy such as "000001 2.parquet" does not. A number is never used
twice, and whatever merges or removes files leaves a record of their numbers. If a backup brings them back, they stay
retired.
"""

import json
import re
from bisect import bisect_right
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from catalogdb.errors import Damaged
from catalogdb.sql import literal
from catalogdb.storage.manifests import Count, read_manifest
from catalogdb.storage.paths import result_file
from catalogdb.storage.store import Store

Ranges = list[tuple[int, int]]  # (first, last), ascending and apart

_NAME = re.compile(r"([0-9]{6}|[1-9][0-9]{6,11})\.(parquet|json|retired)")


@dataclass(frozen=True)
class Listing:
    """A config's folder at one moment."""

    top: int  # the highest number ever used
    results: list[int]
    receipts: list[int]
    records: list[Path]  # of retired numbers
    retired: Ranges
    strays: list[Path]

    @classmethod
    def of(cls, folder: Path) -> "Listing":
        names = [path.name for path in folder.glob("*") if not path.name.startswith(".")]
        numbers = {name: int(match[1]) for name in names if (match := _NAME.fullmatch(name))}
        records = [name for name in numbers if name.endswith(".retired")]
        retired = merged(span for name in records for span in _readable_record(folder / name))
        live = {name: number for name, number in numbers.items() if not _is_within(number, retired)}
        results, receipts = (sorted(live[name] for name in live if name.endswith(end)) for end in (".parquet", ".json"))
        strays = sorted(folder / name for name in names if name not in live and name not in records)
        top = max(numbers.values(), default=0)
        return cls(top, results, receipts, [folder / name for name in records], retired, strays)


def write_record(folder: Path, number: int, retired: Ranges) -> None:
    result_file(folder, number).with_suffix(".retired").write_text(json.dumps(retired), "utf-8")


def read_record(path: Path) -> Ranges:
    return read_manifest(path, list[tuple[Count, Count]])


def remember_top(store: Store, config_key: str) -> None:
    """Before a log is deleted, so that a later one under its key can number on from it. An empty file needs no room."""
    if top := Listing.of(store.paths.results(config_key)).top:
        with suppress(OSError):
            store.paths.used_numbers(config_key, top).touch()


def top_before_drop(store: Store, config_key: str) -> int:
    """The highest number that a deleted log has used."""
    pattern = store.paths.used_numbers(config_key, "*")
    numbers = (path.name.rpartition("-")[2] for path in pattern.parent.glob(pattern.name))
    return max((int(number) for number in numbers if re.fullmatch("[0-9]{1,11}", number)), default=0)


def merged(spans: Iterable[tuple[int, int]]) -> Ranges:
    ranges: Ranges = []
    for first, last in sorted(spans):
        if ranges and first <= ranges[-1][1] + 1:
            ranges[-1] = ranges[-1][0], max(last, ranges[-1][1])
        else:
            ranges.append((first, last))
    return ranges


def scan_results(store: Store, config_key: str) -> str:
    """SQL that reads a config's results, among them those that are committed later."""
    folder = store.paths.results(config_key)
    listing = Listing.of(folder)
    widths = sorted({max(len(str(number)), 6) for number in listing.results} or {6})
    patterns = [f"{store.paths.relative(folder)}/{'[0-9]' * width}.parquet" for width in widths]
    scan = f"_result_files({literal(patterns)})"
    return f"_unretired_files({literal(patterns)}, {literal(listing.retired)})" if listing.retired else scan


def _readable_record(path: Path) -> Ranges:
    """A damaged record matters only if its files come back, and `verify` reports both."""
    with suppress(Damaged):
        return read_record(path)
    return []


def _is_within(number: int, ranges: Ranges) -> bool:
    place = bisect_right(ranges, number, key=lambda span: span[0])
    return place > 0 and number <= ranges[place - 1][1]
