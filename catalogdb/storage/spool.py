"""Rows that are too many for memory, kept in temporary files and read back as views."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from tempfile import gettempdir

import duckdb

from catalogdb import sql
from catalogdb.base.scratch import scratch_folder
from catalogdb.storage.connection import SPILL_PREFIX


@dataclass(frozen=True)
class Spool:
    connection: duckdb.DuckDBPyConnection
    folder: Path
    numbers: Iterator[int] = field(default_factory=count)

    def new_file(self, name: str) -> str:
        """SQL for the path of a further Parquet file of the rows called `name`."""
        return sql.literal(self.folder / f"{name}-{next(self.numbers)}.parquet")

    def view(self, name: str) -> str:
        """Make a view of that name over its files, and return the name."""
        files = sql.path_literal(self.folder, f"{name}-*.parquet")
        self.connection.execute(f"CREATE TEMP VIEW {name} AS FROM read_parquet({files}, hive_partitioning = false)")
        return name


@contextmanager
def spooling(connection: duckdb.DuckDBPyConnection) -> Iterator[Spool]:
    """The files lie where DuckDB spills, and are swept up in the same way if the process is killed."""
    with scratch_folder(Path(gettempdir()), SPILL_PREFIX) as folder:
        yield Spool(connection, folder)
