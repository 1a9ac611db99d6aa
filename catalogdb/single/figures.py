"""One star's figures. They are drawn from a database, so this makes a temporary one that borrows the models."""

import tempfile
from pathlib import Path
from typing import Any

import pyarrow as pa
from matplotlib.figure import Figure

from catalogdb.database import Database
from catalogdb.fitting.plan import Plan
from catalogdb.plots.style import set_caption
from catalogdb.single.job import Job
from catalogdb.storage.assets import open_asset
from catalogdb.storage.store import Store


class Figures:
    def __init__(self, job: Job, name: str, caption: str) -> None:
        self._job, self._name, self._caption = job, name, caption
        self._folder = tempfile.TemporaryDirectory(prefix="catalogdb-")
        self._db: Database | None = None

    def draw(self, kind: str, **options: Any) -> Figure:
        """`kind` is a method of `db.plot`."""

        def draw(plan: Plan, _engine: object) -> Figure:
            # A link leads nowhere once the per-user cache has evicted its tree.
            if self._db is None or not all(entry.exists() for entry in self._db.store.paths.cache.glob("*/*")):
                self._db = self._fitted(plan)
            figure = getattr(self._db.plot, kind)(self._name, **options)
            set_caption(figure, self._caption)  # in place of one that names the temporary release
            return figure

        return self._job.run(draw)

    def _fitted(self, plan: Plan) -> Database:
        """A temporary database with the star fitted. It has every band of the plan, so it can reuse the plan's tree."""
        store = Store.create(tempfile.mkdtemp(dir=self._folder.name))
        for kind, name in plan.settings.assets().values():
            asset = open_asset(plan.store, kind, name)
            _link(asset.folder, store.paths.asset(kind, name))
            for entry in asset.cache_folder.glob("*"):
                _link(entry, store.paths.cache / asset.content_hash / entry.name)
        unknown = {f"{band}_flux{ending}": None for band in plan.bands for ending in ("", "_err")}
        values = unknown | dict(self._job.observed.values)
        star = {name: pa.array([value], pa.float64()) for name, value in values.items()}
        db = Database(store)
        db.ingest(pa.table({"source_id": [self._name]} | star), "star", columns={"check_units": False})
        db.fit(config=plan.settings.model_dump(), threads=1)
        return db


def _link(original: Path, link: Path) -> None:
    link.parent.mkdir(parents=True, exist_ok=True)
    link.symlink_to(original)
