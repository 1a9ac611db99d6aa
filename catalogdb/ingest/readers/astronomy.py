"""FITS, VOTable and HDF5 files."""

import re
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from catalogdb.base.xp import ARCHIVE_COLUMNS
from catalogdb.errors import CatalogError, suggest
from catalogdb.ingest.readers.arrow import read_astropy
from catalogdb.ingest.readers.source import Source, is_gzip, keyword_lines, sliced_source, with_astropy_header
from catalogdb.wording import argument

ASTROPY_HEADER = ".__table_column_meta__"
COLUMN_KEYWORD = re.compile(r"T[A-Z]+\d+")


def choose_table(path: Path, names: Sequence[str], wanted: str | None, default: int = 0) -> tuple[int, tuple[str, ...]]:
    """The index of the table that is wanted by name or by number from 1, and a note if others were passed over."""
    if not names:
        raise CatalogError(f"{path} holds no table.")
    if wanted is None:
        read = repr(names[default]) if default else "The first"
        note = f"{path.name} holds {len(names)} tables. "
        note += f"{read} was read; {argument('table')} chooses from: {', '.join(names)}."
        return default, (note,) if len(names) > 1 else ()
    if wanted in names:
        return names.index(wanted), ()
    if wanted.isdigit() and 1 <= int(wanted) <= len(names):
        return int(wanted) - 1, ()
    raise CatalogError(f"{path} has no table {wanted!r}. {suggest(wanted, names)}")


def _choose_tables(
    path: Path, names: Sequence[str], columns: Sequence[Sequence[str]], wanted: str | None
) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    """The index, title and notes of each table to read: one, or all where each is a star's spectrum."""
    if wanted is None and len(names) > 1 and all(set(ARCHIVE_COLUMNS) <= set(own) for own in columns):
        yield from ((index, f"{path}:{index + 1}", ()) for index in range(len(names)))
    else:
        index, notes = choose_table(path, names, wanted)
        yield index, str(path), notes


def read_fits(path: Path, table: str | None) -> list[Source]:
    from astropy.io import fits

    def source_of(index: int, title: str, notes: tuple[str, ...]) -> Source:
        def read(rows: slice) -> dict[str, np.ndarray]:
            # Mapping the file anew for each batch keeps the pages of earlier ones out of memory.
            with fits.open(path) as file:
                return _fits_columns(file[index].data[rows])

        data = file[index].data
        units = {column.name: column.unit for column in data.columns if column.unit}
        reader = read if len(data) > 100_000 and not is_gzip(path) else lambda rows: _fits_columns(data[rows])
        source = replace(sliced_source(title, len(data), reader, units), notes=notes)
        return _with_fits_headers(source, file[0].header, file[index].header)

    with warnings.catch_warnings():
        warnings.filterwarnings("error", "File may have been truncated")
        with fits.open(path) as file:
            tables = [number for number, hdu in enumerate(file) if isinstance(hdu, fits.BinTableHDU | fits.TableHDU)]
            names = [file[number].name or str(number) for number in tables]
            columns = [[*file[number].header["TTYPE*"].values()] for number in tables]
            chosen = _choose_tables(path, names, columns, table)
            return [source_of(tables[index], title, notes) for index, title, notes in chosen]


def _with_fits_headers(source: Source, primary: Any, header: Any) -> Source:
    """TOPCAT describes a column in TCOMM, and VizieR in the comment of TTYPE."""
    columns = (
        {
            "name": name,
            "ucd": header.get(f"TUCD{number}") or header.get(f"TBUCD{number}"),
            "description": header.get(f"TCOMM{number}") or header.comments[f"TTYPE{number}"],
        }
        for number, name in enumerate(source.schema.names, 1)
        if f"TTYPE{number}" in header
    )
    cards = (card for card in (*primary.cards, *header.cards) if not COLUMN_KEYWORD.fullmatch(card.keyword))
    with warnings.catch_warnings(action="ignore"):  # of cards that break the standard
        return source.described(columns, "\n".join(card.image.rstrip() for card in cards))


def _fits_columns(rows: Any) -> dict[str, np.ndarray]:
    columns = {}
    for number, column in enumerate(rows.columns):
        values = np.array(rows.field(number))
        has_null = column.null is not None and values.dtype.kind in "iu"
        columns[column.name] = (
            np.ma.masked_equal(values, int(column.null) + (column.bzero or 0)) if has_null else values
        )
    return columns


def read_votable(path: Path, table: str | None) -> list[Source]:
    from astropy.io import votable

    def source_of(index: int, title: str, notes: tuple[str, ...]) -> Source:
        source = read_astropy(tables[index].to_table(use_names_over_ids=True), title)
        params = [f"{each.name} = {each.value}" for each in (*shared_params, *_params(tables[index]))]
        return replace(source, notes=notes + cut_short).described(
            (), "\n".join(filter(None, [*lines, *params, *epochs]))
        )

    with warnings.catch_warnings(action="ignore"):
        document = votable.parse(str(path), verify="ignore")
        tables = list(document.iter_tables())
        is_cut = any(info.value == "OVERFLOW" for info in document.iter_info())
        cut_short = (f"{path.name} says that the archive cut the result short at its row limit.",) if is_cut else ()
        lines = [document.description, *(f"{each.name} = {each.description}" for each in document.resources)]
        lines += [f"{info.name} = {info.value} {info.content or ''}" for info in document.iter_info()]
        epochs = [f"epoch = {system.epoch}" for system in document.iter_coosys() if system.epoch]
        of_tables = {id(param) for each in tables for param in _params(each)}  # which say nothing of other tables
        shared_params = [param for param in _params(document) if id(param) not in of_tables]
        names = [each.name or str(number) for number, each in enumerate(tables, 1)]
        columns = [[field.name for field in each.fields] for each in tables]
        return [source_of(*chosen) for chosen in _choose_tables(path, names, columns, table)]


def _params(element: Any) -> list[Any]:
    return [each for each in element.iter_fields_and_params() if hasattr(each, "value")]


def read_hdf5(path: Path, table: str | None) -> list[Source]:
    """Every table in the file or under `table`, as with brutus's one dataset for each sky pixel."""
    import h5py

    with h5py.File(path) as file:
        layouts = _hdf5_tables(file)
        if table is not None:
            under = f"/{table.strip('/')}/"
            chosen = {name: layout for name, layout in layouts.items() if f"{name}/".startswith(under)}
            if not chosen:
                raise CatalogError(f"{path} has no table {table!r}. {suggest(table, layouts)}")
            layouts = chosen
        if not layouts:
            raise CatalogError(f"{path} holds no table: neither a compound dataset nor a group of equally long ones.")
        if len(set(layouts.values())) > 1:
            raise CatalogError(
                f"{path} holds unlike tables. Give {argument('table')} one of: {', '.join(list(layouts)[:12])}."
            )
        return [_hdf5_source(path, file[name], columns, len(layouts) > 1) for name, columns in layouts.items()]


def _hdf5_tables(group: Any) -> dict[str, tuple[str, ...]]:
    """The columns of each compound dataset, and of each group whose plain datasets are equally long."""
    import h5py

    tables: dict[str, tuple[str, ...]] = {}
    lengths = {}
    for name, member in group.items():
        if isinstance(member, h5py.Group):
            tables |= _hdf5_tables(member)
        elif member.dtype.names and member.ndim == 1:
            tables[member.name] = member.dtype.names
        elif member.ndim and not name.endswith(ASTROPY_HEADER):
            lengths[name] = len(member)
    if len(lengths) > 1 and len(set(lengths.values())) == 1:
        tables[group.name] = tuple(lengths)
    return tables


def _hdf5_source(path: Path, member: Any, columns: tuple[str, ...], one_of_many: bool) -> Source:
    import h5py

    location, compound = member.name, isinstance(member, h5py.Dataset)

    def read(rows: slice) -> dict[str, np.ndarray]:
        with h5py.File(path) as file:
            if not compound:
                return {name: file[location][name][rows] for name in columns}
            records = file[location][rows]
            return {name: records[name] for name in columns}

    units = {}
    if not compound:
        declared = {name: member[name].attrs.get("unit", member[name].attrs.get("units")) for name in columns}
        units = {name: np.asarray(unit).astype(str).item() for name, unit in declared.items() if unit is not None}
    n_rows = len(member if compound else member[columns[0]])
    source = sliced_source(f"{path}:{location}" if one_of_many else str(path), n_rows, read, units)
    source = source.described((), keyword_lines({**member.file.attrs, **member.attrs}))
    header = member.file.get(location + ASTROPY_HEADER, [])
    return with_astropy_header(source, [line.decode() for line in header]) if len(header) else source
