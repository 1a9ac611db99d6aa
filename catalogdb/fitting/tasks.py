"""Shares a list of tasks among this machine's threads, or a Dask scheduler's workers."""

from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass
from typing import Any

from catalogdb.base.progress import progress_bar
from catalogdb.base.threads import usable_cores
from catalogdb.fitting.api import Execution
from catalogdb.fitting.dask_tasks import Item, Job, Result, dask_client, run_tasks


@dataclass(frozen=True)
class Workers:
    execution: Execution
    client: Any | None  # Dask's

    def run(self, task: Callable[[Item, Job], Result], job: Job, items: Sequence[Item]) -> list[Result]:
        """The result of `task(item, job)` for each item, in no order. Ctrl-C lets those under way end."""
        results = []
        shown = self.execution.progress and len(items) > 1
        with progress_bar(len(items), shown) as show, closing(self._results(task, job, items)) as coming:
            show(0)
            for result in coming:
                results.append(result)
                show(len(results))
        return results

    def _results(
        self, task: Callable[[Item, Job], Result], job: Job, items: Sequence[Item]
    ) -> Generator[Result, None, None]:
        if self.client:
            yield from run_tasks(self.client, task, job, items, tick=lambda: None)
        elif len(items) <= 1 and self.execution.threads != 1:  # here a lone task may use every core, and heeds Ctrl-C
            yield from (task(item, job) for item in items)
        else:
            pool = ThreadPoolExecutor(self.execution.threads or usable_cores())
            try:
                yield from (done.result() for done in as_completed([pool.submit(task, item, job) for item in items]))
            finally:
                pool.shutdown(cancel_futures=True)


@contextmanager
def open_workers(execution: Execution) -> Iterator[Workers]:
    """A scheduler that does not answer is refused here, before any work."""
    with ExitStack() as stack:
        yield Workers(execution, stack.enter_context(dask_client(execution.scheduler)) if execution.scheduler else None)
