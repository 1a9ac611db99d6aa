"""The threads of a fit. Each takes stars, fits them, and commits its own files, so none waits for another."""

import threading
import time
from collections import Counter
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa

from catalogdb.errors import CatalogError
from catalogdb.fitting.batches import Batch, Dealer
from catalogdb.fitting.engines.base import Engine
from catalogdb.fitting.pending import PendingQuery, Span
from catalogdb.fitting.plan import Plan
from catalogdb.storage.results import ResultLog, ResultWriter
from catalogdb.storage.tiles import key_words

COMMIT_SECONDS = 15.0  # about the most work that a crash can lose
BATCH_SECONDS = 0.25  # about the longest that Ctrl-C waits
FIRST_BATCH, LARGEST_BATCH = 4, 2048
TICK_SECONDS = 0.2


@dataclass
class Tally:
    """Counts of stars."""

    n_seen: int = 0
    statuses: Counter[str] = field(default_factory=Counter)  # of those committed
    error: str | None = None  # the first exception that a star caused

    @property
    def n_fitted(self) -> int:
        return self.statuses.total()

    @property
    def n_failed(self) -> int:
        return self.statuses["failed"]

    def add(self, other: "Tally") -> None:
        with _tallying:
            self.n_seen += other.n_seen
            self.statuses = self.statuses + other.statuses  # a new one, since other threads read it
            self.error = self.error or other.error


_tallying = threading.Lock()


def fit_stars(engine: Engine, stars: pa.Table, tally: Tally) -> pa.Table:
    """Results with their stars' positions and keys. A star that makes the engine raise is found by halving."""
    keys = key_words(stars)
    try:
        results = engine.fit(stars, keys[:, 0] ^ keys[:, 1])
    except (CatalogError, OSError, MemoryError):  # not a star's fault
        raise
    except Exception as error:
        if len(stars) == 0:
            raise
        if len(stars) > 1:
            halves = stars.slice(0, len(stars) // 2), stars.slice(len(stars) // 2)
            return pa.concat_tables(fit_stars(engine, half, tally) for half in halves)
        tally.add(Tally(error=f"{type(error).__name__}: {error}"))
        results = pa.Table.from_pylist([{"status": "failed"}], engine.fit(stars.slice(0, 0), keys[:0, 0]).schema)
    for column in ("_ra", "_dec"):
        results = results.append_column(column, stars[column[1:]])
    return results.append_column("_healpix_29", stars["_healpix_29"]).append_column("_star_key", stars["_star_key"])


@dataclass(frozen=True)
class Crew:
    """What the threads of one process share."""

    plan: Plan
    query: PendingQuery
    threads: int
    tally: Tally
    stop: threading.Event = field(default_factory=threading.Event)

    def run(self, spans: Iterable[Span], tick: Callable[[], None]) -> None:
        """Return when every pending star of the spans has a result, whichever process made it."""
        claims_path = self.plan.store.paths.lock(f"claims-{self.plan.config.key}-{self.query.release.name}")
        with claims_path.open("ab") as claims, ThreadPoolExecutor(self.threads) as pool:
            try:
                while spans:
                    engine, dealer = self.plan.engine(), Dealer(self.query, spans, claims, self.threads)
                    running = {pool.submit(self._work, engine, dealer) for _ in range(self.threads)}
                    while running:
                        done, running = wait(running, TICK_SECONDS, FIRST_EXCEPTION)
                        for future in done:
                            future.result()
                        tick()
                    if spans := dealer.contested:
                        time.sleep(TICK_SECONDS)
            finally:
                self.stop.set()  # after Ctrl-C or an error, the threads commit what they have

    def _work(self, engine: Engine, dealer: Dealer) -> None:
        size = FIRST_BATCH
        with self.plan.store.staging(sweeping=False) as folder:  # a thousand threads need not all sweep
            output = Output(folder / "results.parquet", self.query.log, dealer, self.tally)
            while not self.stop.is_set() and (batch := dealer.take(size)):
                started = time.perf_counter()
                results = fit_stars(engine, batch.stars, self.tally)
                affordable = int(len(results) * BATCH_SECONDS / (time.perf_counter() - started))
                size = max(1, min(affordable, 8 * size, LARGEST_BATCH))
                output.append(results, batch)
                if time.monotonic() > output.due:
                    output.commit()
            output.commit()


class Output:
    """A thread's results since its last commit, and the claims that it holds for them."""

    def __init__(self, path: Path, log: ResultLog, dealer: Dealer, tally: Tally) -> None:
        self._path, self._log, self._dealer, self._tally = path, log, dealer, tally
        self._reset()

    def _reset(self) -> None:
        self.due = time.monotonic() + COMMIT_SECONDS
        self._writer: ResultWriter | None = None
        self._claims: list[range] = []
        self._since = 0

    def append(self, results: pa.Table, batch: Batch) -> None:
        if self._writer is None:
            self._writer, self._since = ResultWriter(self._path, results.schema), batch.since
        self._writer.append(results)
        self._claims.append(batch.rows)
        self._tally.add(Tally(n_seen=len(results)))

    def commit(self) -> None:
        if self._writer is not None:
            self._tally.add(Tally(statuses=self._log.commit(self._writer, self._since)))
        for rows in self._claims:
            self._dealer.release(rows)
        self._reset()
