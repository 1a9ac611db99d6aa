"""A fit from start to finish."""

from contextlib import ExitStack
from dataclasses import dataclass, replace

from catalogdb import sql
from catalogdb.base.display import Readable
from catalogdb.base.files import locked
from catalogdb.base.progress import progress_bar
from catalogdb.base.threads import usable_cores
from catalogdb.errors import CatalogError
from catalogdb.fitter.constants import FITTED_STATUSES, STATUSES
from catalogdb.fitting import dask_tasks
from catalogdb.fitting.pending import PendingQuery, Span, pending_query
from catalogdb.fitting.plan import Plan
from catalogdb.fitting.runs import Run
from catalogdb.fitting.workers import Crew, Tally, fit_stars
from catalogdb.storage.configs import Config, configs_of, finish_config_drops, list_configs
from catalogdb.storage.naming import register
from catalogdb.storage.results import start_log
from catalogdb.storage.rewriting import forget, without_writers
from catalogdb.storage.selection import Selection
from catalogdb.wording import argument

MAX_THREADS = 1024


@dataclass(frozen=True)
class Execution:
    """Where a fit runs. None of this changes a result."""

    threads: int | None = None
    scheduler: str | None = None
    progress: bool = False

    def __post_init__(self) -> None:
        if self.threads is not None and not 1 <= self.threads <= MAX_THREADS:
            raise CatalogError(f"The number of threads must be between 1 and {MAX_THREADS}, not {self.threads}.")
        if self.threads is not None and self.scheduler is not None:
            raise CatalogError("With a scheduler, the workers set the threads: use `dask worker --nthreads`.")


@dataclass(frozen=True, repr=False)
class FitReport(Readable):
    """What a call of `fit` did. Stars with the same inputs share a fit, and count once."""

    release: str
    config: str
    config_key: str
    n_pending: int
    statuses: dict[str, int]  # how many of the stored results have each
    seconds: float
    error: str | None  # the first exception that a star caused
    renamed_keys: tuple[str, ...]  # the key of the release's results that this fit superseded, if any
    n_sharing: int  # further stars, which have the inputs of a pending one
    selection_is_empty: bool

    @property
    def n_fitted(self) -> int:
        """The results stored, whatever their status."""
        return sum(self.statuses.values())

    @property
    def n_failed(self) -> int:
        return self.statuses["failed"]

    def _parts(self) -> list[str]:
        which = f"release {self.release} with config {self.config}"
        counts = {status: count for status, count in self.statuses.items() if count and status in FITTED_STATUSES}
        done = f"Fitted {sum(counts.values()):,} stars of {which} in {self.seconds:.1f} s"
        done += f": {', '.join(f'{count:,} {status}' for status, count in counts.items())}." if counts else "."
        lines = [done if self.n_pending else f"Nothing pending in {which}: fitted 0 stars."]
        if n_short := self.statuses["too_few_bands"]:
            lines.append(f"Could not fit {n_short:,} (too_few_bands). `join` adds another survey's measurements.")
        if self.selection_is_empty:
            lines.append("No star of the release meets the selection.")
        if self.n_sharing:
            lines.append(f"Stars with the same inputs share a fit, which covers {self.n_sharing:,} more.")
        if self.n_fitted < self.n_pending:
            lines.append(f"Other processes fitted the remaining {self.n_pending - self.n_fitted:,}.")
        if self.n_failed:
            lines.append(
                f"{self.n_failed:,} failed{f' ({self.error})' if self.error else ''}. "
                f"See {argument('retry_failed', True)}."
            )
        lines += [
            f"Its earlier results under that name are now in superseded_fits, as config {key}."
            for key in self.renamed_keys
        ]
        return lines


def fit(plan: Plan, selection: Selection, execution: Execution, retry_failed: bool = False) -> FitReport:
    """Fit the stars that are selected and have no result. Whatever can be refused is, before any change."""
    store, config, selection = plan.store, plan.config, _with_earlier_fits(selection, plan)
    is_empty = selection.is_empty()
    with ExitStack() as stack:
        client = stack.enter_context(dask_tasks.dask_client(execution.scheduler)) if execution.scheduler else None
        if retry_failed:
            _forget_failures(plan, selection)
        stack.enter_context(locked(store.paths.writers_lock(config.key), shared=True))
        store.finish_swaps()
        finish_config_drops(store)
        query = stack.enter_context(pending_query(plan, selection))
        counts, n_stars = query.count()
        n_pending = sum(counts.values())
        show = stack.enter_context(progress_bar(n_pending, execution.progress and n_pending > 0))
        _rehearse(plan, query, list(counts))
        superseded = register(store, config, selection.release.name)

        threads = sum(client.nthreads().values()) if client else execution.threads or usable_cores()
        run = Run(plan, selection, n_pending, threads)
        stack.enter_context(run.recorded())

        def tick() -> None:
            show(run.tally.n_seen)
            run.save_if_due()

        if client:
            spans = dask_tasks.split(counts, threads)
            for counted in dask_tasks.run_tasks(client, dask_tasks.fit_span, (plan, selection), spans, tick):
                run.tally.add(counted)
        else:
            Crew(plan, query, threads, run.tally).run(list(counts), tick)
    tally = run.tally
    return FitReport(
        release=selection.release.name,
        config=config.name,
        config_key=config.key,
        n_pending=n_pending,
        statuses={status: tally.statuses[status] for status in STATUSES},
        seconds=run.seconds,
        error=tally.error,
        renamed_keys=(superseded.key,) if superseded and _has_results(selection, superseded) else (),
        n_sharing=n_stars - n_pending,
        selection_is_empty=is_empty,
    )


def _rehearse(plan: Plan, query: PendingQuery, spans: list[Span]) -> None:
    """Try one star, so that the engine compiles once and refuses early. Its result gives a new log its columns."""
    is_new = not query.log.folder.exists()
    if spans or is_new:
        star = query.read(spans[0] if spans else Span(query.release.tiles[0], 0, 0, 0), limit=1).stars
        schema = fit_stars(plan.engine(), star, Tally()).schema
        if is_new:
            start_log(plan.store, plan.config.key, schema)


def _with_earlier_fits(selection: Selection, plan: Plan) -> Selection:
    """A condition on `fits` reads the last config fitted other than this one, so that a resumed fit selects alike."""
    others = [c for c in configs_of(selection.release, list_configs(plan.store)) if c.key != plan.config.key]
    return replace(selection, config=others[-1]) if others else selection


def _has_results(selection: Selection, config: Config) -> bool:
    fitted = Selection(selection.store, selection.release, config)
    return len(fitted.table(f"SELECT 1 FROM {fitted.rows} WHERE status IS NOT NULL LIMIT 1")) > 0


def _forget_failures(plan: Plan, selection: Selection) -> None:
    with without_writers(plan.store, [plan.config.key]):
        forget(plan.store, plan.config.key, sql.load("queries/failed_among", stars=selection.stars()))
