"""One fit for each group, shared among workers and committed as it ends. The same call resumes a killed run."""

import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

import pyarrow as pa

from catalogdb.analysis.groups.stars import Group, GroupedStars, StarFile
from catalogdb.base.files import digest, locked
from catalogdb.errors import CatalogError, CatalogWarning, Damaged
from catalogdb.fitting.dask_tasks import require_visible
from catalogdb.fitting.tasks import Workers
from catalogdb.storage.asset_kinds import ASSET_KINDS
from catalogdb.storage.assets import Asset, has_asset, name_taken, open_asset, stage_asset
from catalogdb.storage.store import Store
from catalogdb.storage.unfinished import Unfinished, discard_unfinished, unfinished_names
from catalogdb.wording import call

Tables = Mapping[str, pa.Table]  # by view
NOT_A_GROUPS_FAULT = (Damaged, OSError, MemoryError)  # these stop a run, which can then be resumed


class GroupFitter(Protocol):
    """It is sent to every worker, and shared by its threads."""

    @property
    def key(self) -> str:
        """A hash of everything but the stars that decides the results."""

    @property
    def schemas(self) -> Mapping[str, pa.Schema]: ...

    def prepare(self) -> None:
        """Load what every fit needs, refusing what cannot work. It is called before each, and does its work once."""

    def fit(self, group: Group, stars: pa.Table) -> Tables:
        """A group's rows of every table."""

    def unfitted(self, group: Group, error: Exception) -> Tables:
        """The same, for a group whose fit raised this."""


@dataclass(frozen=True)
class GroupRun:
    store: Store
    kind: str  # a key of ASSET_KINDS
    name: str
    # Given the merged tables, it adds any other files, and gives the asset's metadata and provenance.
    finish: Callable[[Path], tuple[dict[str, Any], dict[str, Any]]]
    merge: Callable[[Unfinished, Path], None] = Unfinished.merge  # writes the parts into the asset's folder

    def fit(self, fitter: GroupFitter, stars: GroupedStars, workers: Workers) -> tuple[Asset, int]:
        """The stored result, and how many of its groups earlier calls had fitted."""
        key = digest([fitter.key, stars.key])
        with self._alone():
            if has_asset(self.store, self.kind, self.name):
                asset = open_asset(self.store, self.kind, self.name)
                if asset.provenance.get("key") != key:
                    raise name_taken(self.kind, self.name)
                n_earlier = len(stars.groups)
            else:
                parts = self._parts(key, fitter, len(stars.groups))
                n_earlier = len(parts.done())
                asset = self._complete(parts, fitter, stars, workers)
            self._discard_parts()
        return asset, n_earlier

    @contextmanager
    def _alone(self) -> Iterator[None]:
        lock = self.store.paths.making_lock(self.kind, self.name)
        with ExitStack() as stack:
            try:
                stack.enter_context(locked(lock, wait=False))
            except BlockingIOError:
                message = f"Another process is making the {ASSET_KINDS[self.kind].noun} {self.name!r}. Waiting for it."
                warnings.warn(message, CatalogWarning, stacklevel=1)
                stack.enter_context(locked(lock))
            yield

    def _parts(self, key: str, fitter: GroupFitter, n_groups: int) -> Unfinished:
        """Those of an earlier call, less any that are damaged, or else a new start."""
        kind = ASSET_KINDS[self.kind]
        if self.name in unfinished_names(self.store, self.kind):
            parts = Unfinished.open(self.store, self.kind, self.name)
            if parts.key == key:
                for folder in list(parts.damaged_parts()):
                    self.store.remove(folder)
                return parts
            if parts.done():
                raise CatalogError(
                    f"The unfinished {kind.noun} {self.name!r} has other stars, groups or settings. Repeat those to "
                    f"resume it, choose another name, or remove it with {call('drop', kind.word, self.name)}."
                )
        fitter.prepare()
        discard_unfinished(self.store, self.kind, self.name)
        return Unfinished.start(self.store, self.kind, self.name, key, n_groups, fitter.schemas)

    def _complete(self, parts: Unfinished, fitter: GroupFitter, stars: GroupedStars, workers: Workers) -> Asset:
        done = set(parts.done())
        pending = [group for group in stars.groups if group.number not in done]
        pending.sort(key=lambda group: -group.n_stars)  # so that the workers end together
        try:
            workers.run(_fit_group, (fitter, stars.file, parts), pending)
        finally:
            if not parts.done():
                self._discard_parts()
        with stage_asset(self.store, self.kind, self.name) as staged:
            self.merge(parts, staged.folder)
            try:
                metadata, provenance = self.finish(staged.folder)
            except CatalogError:  # the result is not worth keeping
                self._discard_parts()
                raise
            return staged.publish(metadata, provenance | {"key": parts.key})

    def _discard_parts(self) -> None:
        with suppress(CatalogError):  # a long query is reading them; a later call or a drop removes them
            discard_unfinished(self.store, self.kind, self.name)


def _fit_group(group: Group, job: tuple[GroupFitter, StarFile, Unfinished]) -> None:
    fitter, file, parts = job
    require_visible(parts.folder, parts.store)
    fitter.prepare()
    try:
        tables = fitter.fit(group, group.among(file.read()))
    except NOT_A_GROUPS_FAULT:
        raise
    except Exception as error:
        tables = fitter.unfitted(group, error)
    parts.commit(group.number, tables)
