"""Runs a fit on dask.distributed. Workers read and commit on the shared filesystem; only counts come back."""

import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from catalogdb.base.files import locked
from catalogdb.errors import CatalogError
from catalogdb.fitting.pending import Span, pending_query
from catalogdb.fitting.plan import Plan
from catalogdb.fitting.workers import TICK_SECONDS, Crew, Tally
from catalogdb.storage.selection import Selection
from catalogdb.storage.store import Store
from catalogdb.wording import Dialect, argument, current_dialect, speaking

Item = TypeVar("Item")
Job = TypeVar("Job")
Result = TypeVar("Result")

SMALLEST_TASK, LARGEST_TASK = 64, 32_768  # pending stars
TASKS_PER_THREAD = 4
FEWEST_THREADS = 4  # to plan for, since workers may still be waiting in a batch queue


@contextmanager
def dask_client(address: str) -> Iterator[Any]:
    try:
        from distributed import Client
    except ImportError:
        raise CatalogError(
            f"{argument('scheduler')} needs Dask. Install it with `pip install 'catalogdb[dask]'`."
        ) from None
    try:
        client = Client(address, set_as_default=False)
    except (OSError, ValueError) as error:
        raise CatalogError(f"No Dask scheduler answers at {address} ({error}). Start one: `dask scheduler`.") from None
    with client:
        yield client


def split(counts: Mapping[Span, int], threads: int) -> list[Span]:
    """Cut tiles into tasks, so that even one dense tile keeps every worker busy."""
    wanted = sum(counts.values()) // (TASKS_PER_THREAD * max(threads, FEWEST_THREADS))
    size = min(max(wanted, SMALLEST_TASK), LARGEST_TASK)
    tasks = []
    for span, count in counts.items():
        edges = np.linspace(span.start, span.stop, -(-count // size) + 1).astype(int).tolist()
        tasks += [replace(span, start=start, stop=stop) for start, stop in pairwise(edges)]
    return tasks


def fit_span(span: Span, job: tuple[Plan, Selection]) -> Tally:
    """One task. It is safe to run twice, as Dask does when a worker dies."""
    plan, selection = job
    require_visible(plan.store.paths.results(plan.config.key), plan.store)
    tally = Tally()
    with locked(plan.store.paths.writers_lock(plan.config.key), shared=True), pending_query(plan, selection) as query:
        Crew(plan, query, 1, tally).run([span], tick=lambda: None)
    return tally


def run_tasks(
    client: Any, task: Callable[[Item, Job], Result], job: Job, items: Sequence[Item], tick: Callable[[], None]
) -> Iterator[Result]:
    """The result of `task(item, job)` for each item, as they come. Errors are worded as this process words them."""
    from distributed import KilledWorker, as_completed

    shared_job = client.submit(tuple, (job, current_dialect()), pure=False)  # sent once, and remade if its worker dies
    tasks = as_completed(client.map(_spoken, items, task=task, shared_job=shared_job, pure=False), loop=client.loop)
    while not tasks.is_empty():
        time.sleep(TICK_SECONDS / 4)
        for future in tasks.next_batch(block=False):
            try:
                yield future.result()
            except (KilledWorker, CancelledError) as error:
                raise CatalogError(f"Dask gave up on a task ({error}). Run the command again to resume.") from None
        tick()


def require_visible(folder: Path, store: Store) -> None:
    """Refuse to go on, on a worker that does not see a folder which the run has made."""
    if not folder.is_dir():
        raise CatalogError(f"A Dask worker cannot see {store.root}. Every worker needs it at that same path.")


def _spoken(item: Item, task: Callable[[Item, Job], Result], shared_job: tuple[Job, Dialect]) -> Result:
    job, dialect = shared_job
    with speaking(dialect):
        return task(item, job)
