"""An asset that is made a part at a time, by a run that may be killed and resumed.

Each part is a folder with the same tables, and appears whole or not at all. The views show the parts so far. When the
last is there, they are merged into the asset, and this folder goes.
"""

import json
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict

from catalogdb.base.files import checksum, has_checksum, publish
from catalogdb.errors import Damaged
from catalogdb.storage.assets import has_asset
from catalogdb.storage.manifests import Count, Digest, Name, read_manifest
from catalogdb.storage.paths import EMPTY_PART, PART_CHECKSUMS, RUN_MANIFEST, names_in
from catalogdb.storage.store import Store

if TYPE_CHECKING:
    import pyarrow as pa

PARTS_AT_ONCE = 256  # in a merge
GROUP_ROWS = 65_536  # few enough that a reader of one part skips most of a file


class _Manifest(TypedDict):
    key: Digest  # of all that decides the results
    n_parts: Count
    tables: list[Name]


@dataclass(frozen=True)
class Unfinished:
    store: Store
    kind: str  # a key of ASSET_KINDS
    name: str
    key: str
    n_parts: int
    tables: list[str]

    @classmethod
    def start(
        cls, store: Store, kind: str, name: str, key: str, n_parts: int, schemas: Mapping[str, "pa.Schema"]
    ) -> "Unfinished":
        with store.staging() as folder:
            (folder / EMPTY_PART).mkdir()
            _write_part(folder / EMPTY_PART, {table: schema.empty_table() for table, schema in schemas.items()})
            manifest = _Manifest(key=key, n_parts=n_parts, tables=list(schemas))
            (folder / RUN_MANIFEST).write_text(json.dumps(manifest), "utf-8")
            store.add(folder, store.paths.unfinished(kind, name))
        return cls(store, kind, name, **manifest)

    @classmethod
    def open(cls, store: Store, kind: str, name: str) -> "Unfinished":
        return cls(store, kind, name, **read_manifest(store.paths.unfinished(kind, name) / RUN_MANIFEST, _Manifest))

    @property
    def folder(self) -> Path:
        return self.store.paths.unfinished(self.kind, self.name)

    def done(self) -> list[int]:
        """The numbers of the parts that are there."""
        return [number for number in range(self.n_parts) if self._part(number).is_dir()]

    def commit(self, number: int, tables: Mapping[str, "pa.Table"]) -> None:
        """It is safe to commit a part twice, as Dask does when a worker dies."""
        with self.store.staging(sweeping=False) as folder, suppress(FileExistsError):
            _write_part(folder, tables)
            publish(folder, self._part(number))

    def damaged_parts(self) -> Iterator[Path]:
        return (folder for folder in map(self._part, self.done()) if not self.is_intact(folder))

    def is_intact(self, part: Path) -> bool:
        with suppress(Damaged):
            checksums = read_manifest(part / PART_CHECKSUMS, dict[str, str])
            return all(has_checksum(part / f"{table}.parquet", checksums.get(table, "")) for table in self.tables)
        return False

    def read(self, number: int, table: str) -> "pa.Table":
        import pyarrow.parquet as pq

        return pq.ParquetFile(self._part(number) / f"{table}.parquet").read()

    def merge(self, into: Path) -> None:
        """Write each table as one file, with the parts in order."""
        import pyarrow as pa
        import pyarrow.parquet as pq

        for file in (f"{table}.parquet" for table in self.tables):
            with pq.ParquetWriter(into / file, pq.read_schema(self.folder / EMPTY_PART / file)) as writer:
                for start in range(0, self.n_parts, PARTS_AT_ONCE):
                    parts = map(self._part, range(start, min(start + PARTS_AT_ONCE, self.n_parts)))
                    writer.write_table(
                        pa.concat_tables(pq.ParquetFile(part / file).read() for part in parts), GROUP_ROWS
                    )

    def _part(self, number: int) -> Path:
        return self.folder / f"{number:07}"


def unfinished_names(store: Store, kind: str) -> list[str]:
    """A folder that has outlived the publishing of its asset does not count."""
    return [name for name in names_in(store.paths.all_unfinished(kind)) if not has_asset(store, kind, name)]


def list_unfinished(store: Store, kind: str) -> list[Unfinished]:
    return [Unfinished.open(store, kind, name) for name in unfinished_names(store, kind)]


def discard_unfinished(store: Store, kind: str, name: str) -> None:
    if (folder := store.paths.unfinished(kind, name)).is_dir():
        with store.without_readers():
            store.remove(folder)
        store.refresh_views()


def _write_part(folder: Path, tables: Mapping[str, "pa.Table"]) -> None:
    import pyarrow.parquet as pq

    for name, table in tables.items():
        pq.write_table(table, folder / f"{name}.parquet")
    checksums = {name: checksum(folder / f"{name}.parquet") for name in tables}
    (folder / PART_CHECKSUMS).write_text(json.dumps(checksums), "utf-8")
