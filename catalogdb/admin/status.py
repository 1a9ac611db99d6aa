"""How far each release has got with each config, and what the database holds."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb

from catalogdb import sql
from catalogdb.base.display import Cells, Part, Readable, duration, size
from catalogdb.base.files import is_locked
from catalogdb.fitter.constants import STATUSES
from catalogdb.storage.asset_kinds import ASSET_KINDS
from catalogdb.storage.assets import asset_names
from catalogdb.storage.connection import connect, explaining_errors
from catalogdb.storage.releases import Release, list_releases
from catalogdb.storage.store import Store
from catalogdb.storage.stretches import SkyFiles, stretches
from catalogdb.storage.unfinished import list_unfinished
from catalogdb.wording import call


@dataclass(frozen=True)
class Progress:
    """One release under one config, which is None if the release has not been fitted."""

    release: str
    config: str | None
    n_stars: int
    n_ok: int
    n_poor_fit: int
    n_undetected: int
    n_too_few_bands: int
    n_failed: int
    n_pending: int
    n_running: int  # calls of `fit` that are alive now
    seconds_left: float | None  # at the pace of those calls, or else of the latest one
    superseded: bool

    def cells(self) -> list[str]:
        counts = (self.n_stars, *(getattr(self, f"n_{name}") for name in STATUSES), self.n_pending)
        left = duration(self.seconds_left) if self.seconds_left else "-"
        left += f" ({self.n_running} running)" if self.n_running else ""
        config = (self.config or "-") + " (superseded)" * self.superseded
        return [self.release, config, *(f"{count:,}" for count in counts), left]


@dataclass(frozen=True)
class GroupProgress:
    """A fit of many groups of stars that has not ended."""

    kind: str
    name: str
    n_done: int
    n_groups: int
    is_running: bool

    def __str__(self) -> str:
        state = "is running" if self.is_running else "has stopped, and resumes if it is run again"
        return f"The {ASSET_KINDS[self.kind].noun} {self.name} {state}: {self.n_done:,} of {self.n_groups:,} done."


@dataclass(frozen=True, repr=False)
class Status(Readable):
    progress: list[Progress]
    assets: dict[str, list[str]]  # kind -> names
    disk_bytes: dict[str, int]  # folder -> size
    unfinished: list[GroupProgress]

    def _parts(self) -> Iterator[Part]:
        if self.progress:
            header = ["release", "config", "stars", *STATUSES, "pending", "time left"]
            yield Cells([row.cells() for row in self.progress], header, n_text_columns=2)
        else:
            yield f"No releases yet. Next: {call('ingest')}."
        yield from (f"{kind}: {', '.join(names)}" for kind, names in self.assets.items())
        yield from map(str, self.unfinished)
        parts = ", ".join(f"{folder} {size(n_bytes)}" for folder, n_bytes in self.disk_bytes.items())
        yield f"disk: {size(sum(self.disk_bytes.values()))}{f' ({parts})' if parts else ''}"


def status(store: Store) -> Status:
    run_ids = (path.stem for path in store.paths.runs.glob("*.json"))
    alive = [run_id for run_id in run_ids if is_locked(store.paths.run_lock(run_id))]
    query = sql.load("queries/status", alive=sql.literal(alive))
    with store.reading(), explaining_errors(), connect(store, query) as connection:
        progress = list(_progress(store, connection, connection.execute(query).fetchall()))
    assets: dict[str, list[str]] = {kind: names for kind in ASSET_KINDS if (names := asset_names(store, kind))}
    unfinished = [
        GroupProgress(kind, run.name, len(run.done()), run.n_parts, is_locked(store.paths.making_lock(kind, run.name)))
        for kind in ASSET_KINDS
        for run in list_unfinished(store, kind)
    ]
    return Status(progress, assets, _disk_bytes(store.root), unfinished)


def _progress(store: Store, connection: duckdb.DuckDBPyConnection, rows: list[tuple[Any, ...]]) -> Iterator[Progress]:
    releases = {release.name: release for release in list_releases(store)}
    names_by_key = defaultdict(set)
    for name, _, key, *_ in rows:
        names_by_key[key].add(name)
    counts = {
        key: _count_statuses(connection, [releases[name] for name in names], SkyFiles.of_results(store, key))
        for key, names in names_by_key.items()
        if key
    }
    for name, config, key, superseded, n_running, rate in rows:
        release, done = releases[name], counts[key][name] if key else Counter()
        if done or not superseded:
            n_pending = 0 if superseded else release.n_stars - done.total()
            yield Progress(
                release=name,
                config=config,
                n_stars=release.n_stars,
                **{f"n_{status}": done[status] for status in STATUSES},
                n_pending=n_pending,
                n_running=n_running,
                seconds_left=n_pending / rate if rate else None,
                superseded=superseded,
            )


def _count_statuses(
    connection: duckdb.DuckDBPyConnection, releases: list[Release], results: SkyFiles
) -> dict[str, Counter[str]]:
    """By release. They share their results, which are read once for all of them."""
    counts: list[Counter[str]] = [Counter() for _ in releases]
    for stretch in filter(results.overlapping, stretches(*releases)):
        scans = (SkyFiles.of_stars(release).scan(stretch) for release in releases)
        stars = " UNION ALL ".join(f"SELECT {n} AS release, _star_key FROM {scan}" for n, scan in enumerate(scans))
        query = sql.load("queries/count_statuses", stars=stars, results=results.scan(stretch))
        for number, status, count in connection.execute(query).fetchall():
            counts[number][status] += count
    return {release.name: count for release, count in zip(releases, counts, strict=True)}


def _disk_bytes(root: Path) -> dict[str, int]:
    sizes = {folder.name: _bytes_in(folder) for folder in sorted(root.iterdir()) if not folder.is_symlink()}
    return {name: n_bytes for name, n_bytes in sizes.items() if n_bytes}


def _bytes_in(folder: Path | os.DirEntry[str]) -> int:
    total = 0
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):  # staged files come and go
                total += _bytes_in(entry) if entry.is_dir(follow_symlinks=False) else entry.stat().st_size
    return total
