"""Asynchronous jobs on a TAP service, through pyvo, which outlast a failing network and a killed process."""

import time
import warnings
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa
import requests
from pyvo.dal import AsyncTAPJob, DALQueryError

from catalogdb.errors import CatalogError
from catalogdb.ingest.readers.source import batch_from_numpy

RETRY_SECONDS = (1, 3, 10, 30, 60)  # the pauses after a request's first failure, its second, ...
RETRIES_AT_FIRST = 2  # a service that has never answered more likely has a wrong address
JOB_TRIES = 3
SILENCE_SECONDS = 120  # on one connection
JOB_SECONDS = 3 * 3600
FIRST_POLL_SECONDS, LONGEST_POLL_SECONDS, REMINDER_SECONDS = 0.25, 10, 30
LONGEST_RETRY_AFTER_SECONDS = 300

Result = TypeVar("Result")


class JobFailed(Exception):
    """The archive's job has failed or been lost, so it must be submitted again."""


class Session(requests.Session):
    """pyvo would wait for ever on some requests."""

    def request(self, *arguments: Any, **options: Any) -> requests.Response:
        options["timeout"] = SILENCE_SECONDS
        return super().request(*arguments, **options)


class Service:
    def __init__(self, url: str, say: Callable[[str], None]) -> None:
        self.url, self.say = url, say
        self._session = Session()
        self._has_answered = False

    def run(self, query: str, most_rows: int, bookmark: Path) -> pa.Table:
        """The reply, which the service may have cut short. `bookmark` holds the job's address while it runs."""
        for n_tries in range(1, JOB_TRIES + 1):
            job = None
            try:
                job = self._bookmarked(bookmark) or self._submit(query, most_rows, bookmark)
                reply = self._finish(job)
            except JobFailed as failure:
                self._discard(job, bookmark)
                if n_tries == JOB_TRIES:
                    raise CatalogError(
                        f"A query failed {JOB_TRIES} times at {self.url}: {failure}\n"
                        "Try again later. A mirror needs the tables of ESA's archive, under the same names."
                    ) from None
                self._pause(f"A job failed: {failure}", RETRY_SECONDS[n_tries - 1])
            else:
                self._discard(job, bookmark)
                break
        return reply

    def _bookmarked(self, bookmark: Path) -> AsyncTAPJob | None:
        if address := bookmark.exists() and bookmark.read_text("utf-8", "replace"):
            with suppress(JobFailed):
                return self._request(lambda: AsyncTAPJob(address, session=self._session))
        return None

    def _submit(self, query: str, most_rows: int, bookmark: Path) -> AsyncTAPJob:
        job = self._request(
            lambda: AsyncTAPJob.create(self.url, query, maxrec=most_rows, session=self._session), has_job=False
        )
        bookmark.write_text(job.url, "utf-8")
        return job

    def _finish(self, job: AsyncTAPJob) -> pa.Table:
        def advance() -> str:
            if (phase := job.phase) == "PENDING":
                phase = job.run().phase
            job.raise_if_error()
            return phase

        started = reminded = time.monotonic()
        pause = FIRST_POLL_SECONDS
        while (phase := self._request(advance)) != "COMPLETED":
            now = time.monotonic()
            if phase == "ARCHIVED":
                raise JobFailed("its result has been deleted.")
            if now - started > JOB_SECONDS:
                raise CatalogError(f"A job at {self.url} is still {phase} after {JOB_SECONDS / 3600:g} h. Try later.")
            if now - reminded > REMINDER_SECONDS:
                self.say(f"The job is {phase.lower()}, after {now - started:.0f} s.")
                reminded = now
            time.sleep(pause)
            pause = min(1.5 * pause, LONGEST_POLL_SECONDS)
        # The archive gives some columns an ID in capitals, so go by their names.
        table = self._request(lambda: job.fetch_result().resultstable.to_table(use_names_over_ids=True))
        return pa.table(batch_from_numpy({name.lower(): table[name].data for name in table.colnames}))

    def _discard(self, job: AsyncTAPJob | None, bookmark: Path) -> None:
        """The service clears away in time a job that cannot be deleted now."""
        bookmark.unlink(missing_ok=True)
        if job is not None:
            with suppress(Exception):
                job.delete()

    def _request(self, send: Callable[[], Result], has_job: bool = True) -> Result:
        """Repeat a request for as long as its failure may pass."""
        pauses = list(RETRY_SECONDS if self._has_answered else RETRY_SECONDS[:RETRIES_AT_FIRST])
        while True:
            try:
                with warnings.catch_warnings(action="ignore"):
                    result = send()
            except DALQueryError as error:
                raise JobFailed(_brief(error)) from None
            except Exception as error:  # a broken reply fails in pyvo, urllib3 or astropy, each in its own ways
                status = getattr(error, "code", None) or 0
                is_refusal = status in range(400, 500) and status not in (408, 429)
                if is_refusal and (has_job or self._has_answered):
                    raise JobFailed(_brief(error)) from None
                if is_refusal or not pauses:
                    raise CatalogError(
                        f"No usable answer came from {self.url}: {_brief(error)}\n"
                        "Check the network and that this is the address of a TAP service, or try again later."
                    ) from None
                asked = min(getattr(error, "retry_after_seconds", None) or 0, LONGEST_RETRY_AFTER_SECONDS)
                self._pause(f"A request failed: {_brief(error)}", max(pauses.pop(0), asked))
            else:
                self._has_answered = True
                return result

    def _pause(self, cause: str, seconds: float) -> None:
        self.say(f"{cause} Trying again in {seconds:g} s.")
        time.sleep(seconds)


def _brief(error: BaseException) -> str:
    """An error's message in one line. For a failed connection, the innermost cause says the most."""
    inner: BaseException | None = error
    while inner is not None:
        if isinstance(inner, OSError) and inner.strerror:
            error = inner
        inner = inner.__cause__ or inner.__context__
    text = " ".join(str(getattr(error, "strerror", None) or error).split()) or type(error).__name__
    return (text if len(text) < 400 else f"{text[:150]} ... {text[-250:]}").rstrip(".") + "."
