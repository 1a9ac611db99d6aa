"""From what the user names (files, folders, HATS catalogs, tables in memory) to sources."""

import csv
import os
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa
import yaml

from catalogdb.base.text import user_path
from catalogdb.errors import CatalogError
from catalogdb.ingest.limits import MOST_COLUMNS, MOST_UNSTREAMED_BYTES
from catalogdb.ingest.readers.arrow import IN_MEMORY, read_memory, read_parquet
from catalogdb.ingest.readers.astronomy import read_fits, read_hdf5, read_votable
from catalogdb.ingest.readers.cds import read_cds, readme_of
from catalogdb.ingest.readers.json_tables import read_json
from catalogdb.ingest.readers.sexagesimal import with_joined_position
from catalogdb.ingest.readers.source import Source, is_gzip, open_bytes
from catalogdb.ingest.readers.text import read_text
from catalogdb.ingest.readers.workbook import read_workbook

CATALOG_NAME = re.compile(
    r"\.(parquet|parq|pq|csv|tsv|ecsv|tbl|ipac|fits?|vot|votable|xml|h5|hd5|hdf5|mrt|xlsx)(\.gz)?$", re.I
)
SIGNATURES = {
    "Parquet": rb"PAR1",
    "FITS": rb"SIMPLE  =",
    "HDF5": rb"\x89HDF",
    "VOTable": rb"<\?xml|<VOTABLE",
    "workbook": rb"PK\x03\x04",
    "old workbook": rb"\xd0\xcf\x11\xe0",
    "JSON": rb"""(\[\s*)?\{\s*["}]|\[\s*[\[\]]""",
    "CDS": rb"(?is)(.*[\r\n])?Byte-by-byte Description of file",
}
SIGNATURE_BYTES = 1 << 16  # a CDS table's titles and abstract come before its description
READ_WHOLE = ("VOTable", "workbook", "JSON", "CDS")


def open_sources(inputs: Any, table: str | None = None) -> list[Source]:
    """Read the headers of a path, a table in memory, or a list of either."""
    items = list(inputs) if isinstance(inputs, list | tuple) else [] if inputs is None else [inputs]
    paths = [user_path(item) for item in items if isinstance(item, str | os.PathLike)]
    files = {user_path(file): folder for folder in paths for file in _catalog_files(folder)}
    formats = {file: format_of(file) for file in files}
    _check_unstreamed_size(formats)

    with reading(IN_MEMORY):
        sources = [read_memory(item) for item in items if not isinstance(item, str | os.PathLike)]
    for file, folder in files.items():
        with reading(str(file)):
            sources += [_with_partitions(source, file, folder) for source in _read(file, formats[file], table)]
    for source in sources:
        _check_columns(source)
    return list(map(with_joined_position, sources))


@contextmanager
def reading(name: str) -> Iterator[None]:
    """Turn the many ways in which libraries reject a damaged file into one message."""
    try:
        yield
    except (FileNotFoundError, PermissionError) as error:
        raise CatalogError(f"Cannot read {name}: {error.strerror}.") from error
    except UnicodeError as error:
        raise CatalogError(f"{name} is not UTF-8 text, nor a format that ingest reads. Save it as UTF-8.") from error
    except (
        OSError,
        ValueError,
        TypeError,
        EOFError,
        LookupError,
        OverflowError,
        zlib.error,
        zipfile.BadZipFile,
        SyntaxError,  # of XML
        RecursionError,
        csv.Error,
        yaml.YAMLError,
        Warning,
        pa.ArrowException,
    ) as error:
        raise CatalogError(f"Cannot read {name}, which may be damaged or cut short: {str(error)[:400]}") from error


def _read(file: Path, kind: str, table: str | None) -> list[Source]:
    if kind == "Parquet":
        return [read_parquet(file)]
    if read_tables := {"FITS": read_fits, "VOTable": read_votable, "HDF5": read_hdf5}.get(kind):
        return read_tables(file, table)
    if kind == "JSON":
        return [read_json(file)]
    if kind == "CDS":
        return [read_cds(file)]
    return [(read_workbook if kind == "workbook" else read_text)(file, table)]


def format_of(file: Path) -> str:
    with reading(str(file)), open_bytes(file) as stream:
        start = stream.read(SIGNATURE_BYTES).removeprefix(b"\xef\xbb\xbf")
    if not start:
        raise CatalogError(f"{file} is empty.")
    kind = next((kind for kind, signature in SIGNATURES.items() if re.match(signature, start.lstrip())), None)
    if kind == "old workbook" or (kind == "workbook" and not _is_xlsx(file)):
        raise CatalogError(f"{file} is an archive, or a workbook of another kind. Unpack it, or save it as .xlsx.")
    return kind or ("CDS" if readme_of(file) else "text")


def _is_xlsx(file: Path) -> bool:
    with reading(str(file)), zipfile.ZipFile(file) as archive:
        return "xl/workbook.xml" in archive.namelist()


def _catalog_files(path: Path) -> list[Path]:
    if not path.exists():
        raise CatalogError(f"There is no file or folder {path}.")
    if not path.is_dir():
        return [path]
    if (collection := path / "collection.properties").exists():  # its other tables are margins and indexes
        primary = re.search(r"^hats_primary_table_url\s*=\s*(.+)$", collection.read_text("utf-8"), re.MULTILINE)
        if primary:
            return _catalog_files(path / Path(primary[1].strip()).name)
    everything = path.glob("dataset/Norder=*/**/*") if _is_hats(path) else path.rglob("*")
    files = [
        file
        for file in sorted(everything)
        if CATALOG_NAME.search(file.name)
        and file.is_file()
        and not any(part.startswith((".", "_")) for part in file.relative_to(path).parts)
    ]
    if not files:
        raise CatalogError(f"The folder {path} holds no catalog files. Name the files themselves.")
    return files


def _is_hats(folder: Path) -> bool:
    return any(folder.glob("dataset/Norder=*"))


def _with_partitions(source: Source, file: Path, folder: Path) -> Source:
    """The folders of a partitioned data set, such as `field=3`, stand for columns."""
    pairs = dict(part.split("=", 1) for part in file.relative_to(folder).parts[:-1] if "=" in part)
    values = {key: unquote(value) for key, value in pairs.items() if key not in source.schema.names}
    if not values or "Norder" in pairs:
        return source

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in source.batches():
            for key, value in values.items():
                batch = batch.append_column(key, pa.repeat(value, len(batch)))
            yield batch

    return replace(source, schema=pa.schema([*source.schema, *((key, pa.string()) for key in values)]), batches=batches)


def _check_unstreamed_size(formats: dict[Path, str]) -> None:
    total = 0
    for file, kind in formats.items():
        if kind in READ_WHOLE or (kind == "FITS" and is_gzip(file)):
            total += _unpacked_size(file, MOST_UNSTREAMED_BYTES - total + 1)
            if total > MOST_UNSTREAMED_BYTES:
                raise CatalogError(
                    f"{file}: VOTables, JSON, workbooks, CDS tables and compressed FITS files are read whole, so one "
                    f"ingest takes at most {MOST_UNSTREAMED_BYTES // 10**6} MB of them. Use plain FITS, Parquet or CSV."
                )


def _unpacked_size(file: Path, enough: int) -> int:
    if zipfile.is_zipfile(file):
        with reading(str(file)), zipfile.ZipFile(file) as archive:
            return sum(member.file_size for member in archive.infolist())
    if not is_gzip(file):
        return file.stat().st_size
    with reading(str(file)), open_bytes(file) as stream:
        return stream.seek(enough)


def _check_columns(source: Source) -> None:
    if len(source.schema) > MOST_COLUMNS:
        raise CatalogError(f"{source.name} has {len(source.schema):,} columns. The limit is {MOST_COLUMNS:,}.")
    if repeated := [name for name, count in Counter(source.schema.names).items() if count > 1]:
        raise CatalogError(f"{source.name} has more than one column named {repeated[0]!r}. Rename one.")
