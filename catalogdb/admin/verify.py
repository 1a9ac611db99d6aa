"""Holds every file against its checksum, and mends what can be mended without losing a good result."""

from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypedDict

import duckdb

from catalogdb.admin.drop import finish_drops, unfinished_drops
from catalogdb.admin.findings import Finding, Problem, missing_or_damaged, problem
from catalogdb.admin.verify_results import check_results
from catalogdb.base.files import checksum
from catalogdb.base.scratch import sweep
from catalogdb.base.threads import map_in_threads
from catalogdb.errors import CatalogError, Damaged
from catalogdb.storage import cache
from catalogdb.storage.asset_kinds import ASSET_KINDS
from catalogdb.storage.assets import asset_names, open_asset
from catalogdb.storage.configs import Config, list_configs, unlisted_keys
from catalogdb.storage.manifests import Count, Timestamp, read_manifest
from catalogdb.storage.paths import ASSET_MANIFEST, EMPTY_PART, RELEASE_MANIFEST
from catalogdb.storage.releases import open_release, release_names
from catalogdb.storage.store import Store
from catalogdb.storage.unfinished import Unfinished, discard_unfinished, unfinished_names
from catalogdb.storage.views import standalone_script
from catalogdb.wording import call

REINGEST = "Restore it, or ingest the release again under a new name and then drop this one. Results are kept."
RESTORE = "Restore it, or copy it from a new database into which the same source has been imported."
RELIST = "Restore it. Or delete it and run each fit again with its settings, which finds its results without refitting."
UNLISTED = "A fit with its settings lists it again without refitting, and {drop} deletes it."
DISCARD = "{repair} removes it; no result depends on it."
REFIT = "{repair} removes it, and the same fit then makes it again."
REWRITE = "Do not run it. {repair} writes it again."
REPLACE = "Do not run it. {verify} replaces it, in a copy of the database that can be written to."
RECREATE = "{repair} makes it again."
FINISH = "{repair} completes it."
HEADINGS = ("-- Written by catalogdb", "-- The views and macros of this catalogdb")  # of views.sql, now and in 0.1.0
MOST_THREADS = 16


class _Checksum(NamedTuple):
    path: Path
    expected: str | None  # None for a manifest that cannot be read
    remedy: str

    def check(self) -> Finding | None:
        with suppress(OSError):
            if checksum(self.path) == self.expected:
                return None
        return missing_or_damaged(self.path, self.remedy)


class _RunRecord(TypedDict, total=False):
    """The columns of the view `runs` that are not text."""

    started_at: Timestamp
    n_pending: Count
    n_fitted: Count
    n_failed: Count
    seconds: float
    threads: Count
    algorithm_version: Count
    versions: dict[str, str]


def verify(store: Store, repair: bool = False) -> list[Problem]:
    with store.reading():
        configs, findings = _register(store)
        checksums = [*_releases(store), *_assets(store, configs)]
        findings += filter(None, map_in_threads(_Checksum.check, checksums, MOST_THREADS))
        findings += _unfinished(store)
        try:
            of_views = list(_views(store))
        except CatalogError:  # the fault has been found, or else a config does not suit its assets
            of_views = [] if findings else [missing_or_damaged(store.paths.configs, RELIST)]
        for key in sorted({config.key for config in configs}):
            findings += check_results(store, key)
        findings += [*_runs(store), *_caches(store), *_drops(store), *of_views]
    if not repair:
        return [finding.problem for finding in findings]
    sweep(store.paths.staging)
    mended = set()
    for mend in dict.fromkeys(finding.mend for finding in findings if finding.mend):
        with suppress(Damaged):  # by a file that is among the findings
            mend()
            mended.add(mend)
    return [replace(finding.problem, repaired=finding.mend in mended) for finding in findings]


def _register(store: Store) -> tuple[list[Config], list[Finding]]:
    try:
        configs, unlisted = list_configs(store), unlisted_keys(store)
    except Damaged:
        return [], [missing_or_damaged(store.paths.configs, RELIST)]
    if unlisted and not store.paths.configs.exists():
        return [], [missing_or_damaged(store.paths.configs, RELIST)]
    problems = (
        Problem(store.paths.results(key), "in no config", UNLISTED.format(drop=call("drop", "config", key)))
        for key in unlisted
    )
    return configs, list(map(Finding, problems))


def _releases(store: Store) -> Iterator[_Checksum]:
    for name in release_names(store):
        folder = store.paths.release(name)
        try:
            release = open_release(store, name)
        except Damaged:
            yield _Checksum(folder / RELEASE_MANIFEST, None, REINGEST)
            continue
        files = {tile.name: tile.checksum for tile in release.tiles}
        files |= {f"{table}.parquet": expected for table, expected in release.side_tables.items()}
        yield from (_Checksum(folder / file, expected, REINGEST) for file, expected in files.items())


def _assets(store: Store, configs: list[Config]) -> Iterator[_Checksum]:
    for kind in ASSET_KINDS:
        used = {config.assets[kind] for config in configs if kind in config.assets}
        for name in sorted({*asset_names(store, kind), *used}):
            folder = store.paths.asset(kind, name)
            try:
                files = open_asset(store, kind, name).checksums
            except CatalogError:
                yield _Checksum(folder / ASSET_MANIFEST, None, RESTORE)
            else:
                yield from (_Checksum(folder / file, expected, RESTORE) for file, expected in files.items())


def _unfinished(store: Store) -> Iterator[Finding]:
    for kind in ASSET_KINDS:
        for name in unfinished_names(store, kind):
            with suppress(Damaged):
                run = Unfinished.open(store, kind, name)
                if run.is_intact(run.folder / EMPTY_PART):
                    for part in run.damaged_parts():
                        yield missing_or_damaged(part, REFIT, partial(store.remove, part))
                    continue
            discard = partial(discard_unfinished, store, kind, name)
            yield missing_or_damaged(store.paths.unfinished(kind, name), REFIT, discard)


def _runs(store: Store) -> Iterator[Finding]:
    if not store.paths.no_run.exists():
        yield missing_or_damaged(store.paths.no_run, RECREATE, store.start_runs)
    for path in sorted(store.paths.runs.glob("*.json")):
        try:
            if path.stat().st_size:
                read_manifest(path, _RunRecord)
        except Damaged:
            yield missing_or_damaged(path, DISCARD, path.unlink)


def _caches(store: Store) -> Iterator[Finding]:
    """An entry without checksums is 0.1.0's, and is built again when it is next needed."""
    for entry in sorted(path.parent for path in store.paths.cache.glob(f"*/*/{cache.CHECKSUMS}")):
        if cache.is_entry(entry) and not cache.is_intact(entry, afresh=True):
            yield missing_or_damaged(entry, DISCARD, partial(store.remove, entry))


def _drops(store: Store) -> Iterator[Finding]:
    finish = partial(finish_drops, store)
    return (Finding(problem(folder, "an unfinished drop", FINISH), finish) for folder in unfinished_drops(store))


def _views(store: Store) -> Iterator[Finding]:
    """Users run views.sql, so it must be just what the manifests give."""
    expected, path = standalone_script(store), store.paths.views
    found = path.read_text("utf-8", "replace") if path.is_file() else ""
    if found != expected and _is_of_another_version(found, expected):
        try:
            store.refresh_views()
        except OSError:  # the database is read-only
            yield Finding(problem(path, "from another version, and cannot be checked", REPLACE))
    elif found != expected:
        yield missing_or_damaged(path, REWRITE, store.refresh_views)


def _is_of_another_version(script: str, ours: str) -> bool:
    """Whether it has another version's first line, and only defines things. It cannot be checked, only replaced."""
    heading = script.partition("\n")[0]
    if ours.startswith(f"{heading}\n") or not heading.startswith(HEADINGS):
        return False
    with suppress(duckdb.Error):
        return all(statement.type == duckdb.StatementType.CREATE for statement in duckdb.extract_statements(script))
    return False
