"""A results file's receipt: its rows, checksum and span of sky, which can be had without opening the file."""

import json
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from catalogdb.base.files import checksum, digest
from catalogdb.errors import Damaged
from catalogdb.storage.manifests import checked, read_manifest
from catalogdb.storage.paths import receipt_of
from catalogdb.storage.releases import SkyFile
from catalogdb.wording import call


def describe(path: Path) -> SkyFile:
    """What a file's receipt should say."""
    import pyarrow.compute as pc
    import pyarrow.parquet as pq

    with pq.ParquetFile(path) as file:
        pixels = file.read(["_healpix_29"], use_threads=False)["_healpix_29"]
    span = pc.min_max(pixels).as_py()
    return SkyFile(path.name, len(pixels), span["min"] or 0, span["max"] or 0, checksum(path))


def write_receipt(path: Path, file: SkyFile) -> None:
    """The seal tells a damaged receipt from a damaged file."""
    receipt_of(path).write_text(json.dumps(vars(file) | {"seal": digest(vars(file))}), "utf-8")


def read_receipt(path: Path) -> SkyFile | None:
    """None if it is damaged, or if the file's writer has not got that far."""
    with suppress(Damaged):
        fields = read_manifest(receipt_of(path), dict)
        seal = fields.pop("seal", None)  # format 1 has none
        file = checked(path, fields, SkyFile)
        if file.name == path.name and seal in (None, digest(fields)):
            return file
    return None


def recall(path: Path) -> SkyFile:
    """A committed file's receipt, or else what it should say. Each is read once in a process."""
    status = path.stat()
    try:
        return _recall(path, (status.st_ino, status.st_mtime_ns))
    except (ValueError, KeyError):
        raise Damaged(f"{path} is damaged. Run {call('verify')}.") from None


@lru_cache(maxsize=200_000)
def _recall(path: Path, identity: tuple[int, int]) -> SkyFile:
    return read_receipt(path) or describe(path)
