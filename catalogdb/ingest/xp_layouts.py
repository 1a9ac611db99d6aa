"""The layouts in which Gaia's XP spectra come. Each becomes a source with the columns `xp_flux` and `xp_flux_err`."""

import re
from collections.abc import Callable, Collection, Iterator
from dataclasses import replace
from pathlib import Path
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from catalogdb.base.xp import ARCHIVE_COLUMNS, XP_COLUMNS, XP_ERROR, XP_FLUX
from catalogdb.errors import CatalogError
from catalogdb.fitter.xp.bands import WAVELENGTH_NM
from catalogdb.ingest.cells import is_list, is_text, numbers
from catalogdb.ingest.header import Header
from catalogdb.ingest.readers.files import reading
from catalogdb.ingest.readers.source import Source
from catalogdb.ingest.xp import N_SAMPLES, SAMPLING, SPECTRUM_TYPE, arrays_of, as_lists, of_length, unit_factor

_ARCHIVE = ARCHIVE_COLUMNS[1:]
_PHOTOMETERS = ("bp", "rp")
_N_COEFFICIENTS = 55
_CORRELATIONS = _N_COEFFICIENTS * (_N_COEFFICIENTS - 1) // 2
_DESIGNATION = re.compile(r"Gaia[ _]DR3[ _](\d+)")
_ID_KEYWORD = re.compile(r"^source_?id\s*=\s*'?(\d+)", re.IGNORECASE | re.MULTILINE)
_DR3_SOLUTION = 4545469030156206081
_ROWS_AT_ONCE = 1024  # GaiaXPy holds two matrices for each star


def with_spectra(source: Source, left_alone: Collection[str], id_names: Collection[str] = ()) -> Source:
    """The source itself if it has no spectra, or if the user keeps or drops their columns.

    `id_names` are what the user calls the column of ids.
    """
    header = Header(source).without(left_alone)
    flux, error = header.find(XP_FLUX), header.find(XP_ERROR) or header.find("xp_flux_error")
    if flux and error:
        return _renamed(source, flux, error)
    if flux or error:
        raise CatalogError(f"{source.name} has {flux or error}, but a spectrum needs both {XP_FLUX} and {XP_ERROR}.")
    if header.find("bp_coefficients") or header.find("bp_coeff_0"):
        return _calibrated(source, header)
    wavelength, flux, error = _sampled_columns(header)
    if not (flux and error) or (first := _first_batch(source)) is None:
        return source
    id_column = next(filter(None, map(header.find, (*id_names, "source_id", "Source"))), None)
    if id_column and N_SAMPLES in _lengths(first[flux]):
        if wavelength and N_SAMPLES in _lengths(first[wavelength]):
            listed = of_length(arrays_of(first[wavelength][:100]), N_SAMPLES)[0]
            if (_sample_numbers(source, wavelength, listed[~np.isnan(listed)]) < 0).any():
                return source
        return _renamed(source, flux, error)
    if wavelength and not is_list(first[wavelength].type):
        places = _sample_numbers(source, wavelength, numbers(first[wavelength])[0])
        if (places >= 0).all() and len(np.unique(places)) > N_SAMPLES // 2:
            return _gathered(source, id_column, [wavelength, flux, error])
    return source


def has_other_spectra(header: Header) -> bool:
    """Whether what `with_spectra` left as it was looks like spectra all the same."""
    wavelength, flux, error = _sampled_columns(header)
    return bool(flux and error and (wavelength or not header.holds_numbers(flux)))


def _sampled_columns(header: Header) -> tuple[str | None, str | None, str | None]:
    """The columns of the wavelength, the flux and its error, as the archive or VizieR names them."""
    flux, error = map(header.find, _ARCHIVE)
    if not (flux and (error := error or header.find("e_flux"))):
        return None, None, None
    return header.find("wavelength") or header.find("lambda"), flux, error


def _sample_numbers(source: Source, column: str, wavelengths: np.ndarray) -> np.ndarray:
    """Each wavelength's index in Gaia's sampling, or -1."""
    nm = wavelengths * (unit_factor(source.units.get(column), "nm") or 1)
    nearest = np.searchsorted(WAVELENGTH_NM, nm - 1).clip(max=N_SAMPLES - 1)
    return np.where(abs(WAVELENGTH_NM[nearest] - nm) < 0.01, nearest, -1)


def _first_batch(source: Source) -> pa.RecordBatch | None:
    with reading(source.name):
        return next(source.batches(), None)


def _lengths(column: pa.Array) -> np.ndarray:
    return np.diff(arrays_of(column[:100]).offsets) if is_list(column.type) or is_text(column.type) else np.zeros(0)


def _replaced(source: Source, gone: Collection[str], batches: Callable[[], Iterator[pa.RecordBatch]]) -> Source:
    kept = [field for field in source.schema if field.name not in gone]
    return replace(source, schema=pa.schema([*kept, *((name, SPECTRUM_TYPE) for name in XP_COLUMNS)]), batches=batches)


def _with_columns(batch: pa.RecordBatch, gone: Collection[str], flux: pa.Array, error: pa.Array) -> pa.RecordBatch:
    return batch.drop_columns(list(gone)).append_column(XP_FLUX, flux).append_column(XP_ERROR, error)


def _with_units(source: Source, flux: str, error: str) -> Source:
    units = {name: unit for name, unit in source.units.items() if name not in (flux, error)}
    return replace(
        source,
        units=units
        | {new: source.units[old] for new, old in zip(XP_COLUMNS, (flux, error), strict=True) if old in source.units},
    )


def _renamed(source: Source, flux: str, error: str) -> Source:
    def batches() -> Iterator[pa.RecordBatch]:
        return (_with_columns(batch, (flux, error), batch[flux], batch[error]) for batch in source.batches())

    return _with_units(_replaced(source, (flux, error), batches), flux, error)


def _gathered(source: Source, id_column: str | None, sampled: list[str]) -> Source:
    """A row for each star and wavelength, in any order. A table of one star may have its id in its header or name."""
    header, name = source.header_text, unquote(Path(source.name).name)
    named = _ID_KEYWORD.search(header) or _DESIGNATION.search(f"{name}\n{header}")
    if not id_column and not named:
        raise CatalogError(
            f"{source.name} holds a spectrum, but not its star's id. Add a column source_id, "
            "or keep the archive's name for the file, as in 'XP_SAMPLED-Gaia DR3 30343944744320.fits'."
        )

    def batches() -> Iterator[pa.RecordBatch]:
        rows = pa.concat_batches(list(source.batches()))
        if named and not id_column:
            rows = rows.append_column("source_id", pa.repeat(pa.scalar(int(named[1]), pa.int64()), len(rows)))
        ids = rows[id_column or "source_id"]
        star = pc.index_in(ids, pc.unique(ids)).to_numpy().astype(np.int64)
        wavelength, *measured = (numbers(rows[name])[0] for name in sampled)
        place = _sample_numbers(source, sampled[0], wavelength)
        if len(odd := np.flatnonzero(place < 0)):
            raise CatalogError(f"{source.name}: row {odd[0]} is at {wavelength[odd[0]]:g}. Give {SAMPLING}.")
        if (counts := np.bincount(star * N_SAMPLES + place)).max() > 1:
            twice = ids[np.argmax(star == counts.argmax() // N_SAMPLES)]
            raise CatalogError(f"{source.name} has more than one spectrum for the id {twice}. Give each its own id.")
        spectra = np.full((2, star.max() + 1, N_SAMPLES), np.nan)
        spectra[:, star, place] = measured
        yield _with_columns(rows.take(np.unique(star, return_index=True)[1]), sampled, *map(as_lists, spectra))

    schema = source.schema if id_column else source.schema.append(pa.field("source_id", pa.int64()))
    return _with_units(_replaced(replace(source, schema=schema), sampled, batches), *sampled[1:])


def _calibrated(source: Source, header: Header) -> Source:
    """Coefficients, as the archive's arrays or as a column for each. Without correlations, they are independent."""
    try:
        import gaiaxpy
    except ImportError:
        raise CatalogError(
            f"{source.name} holds XP coefficients, and GaiaXPy turns those into spectra: pip install 'catalogdb[xp]'."
        ) from None
    import pandas as pd

    def columns(array: str, each: str) -> list[str]:
        if header.find("bp_coefficients"):
            return [header.require(array, "GaiaXPy")]
        return [header.require(f"{each}_{index}", "GaiaXPy") for index in range(_N_COEFFICIENTS)]

    wanted = {}
    for band in _PHOTOMETERS:
        wanted[f"{band}_coefficients"] = columns(f"{band}_coefficients", f"{band}_coeff")
        wanted[f"{band}_coefficient_errors"] = columns(f"{band}_coefficient_errors", f"e_{band}_coeff")
        wanted[f"{band}_coefficient_correlations"] = [*filter(None, [header.find(f"{band}_coefficient_correlations")])]
    gone = [name for names in wanted.values() for name in names]

    def matrix(batch: pa.RecordBatch, role: str) -> np.ndarray:
        size, names = _CORRELATIONS if role.endswith("correlations") else _N_COEFFICIENTS, wanted[role]
        if len(names) != 1:
            return (
                np.column_stack([numbers(batch[name])[0] for name in names]) if names else np.zeros((len(batch), size))
            )
        values, lengths = of_length(arrays_of(batch[names[0]]), size)
        if lengths.any() and size not in lengths:
            raise CatalogError(f"{source.name}: {names[0]} has {lengths.max()} values, and Gaia DR3's has {size}.")
        return values

    def spectra(batch: pa.RecordBatch) -> list[pa.Array]:
        arrays = {role: matrix(batch, role) for role in wanted}
        is_whole = np.all([np.isfinite(values).all(axis=1) for values in arrays.values()], axis=0)
        samples = np.full((2, len(batch), N_SAMPLES), np.nan)
        if is_whole.any():
            frame = pd.DataFrame({role: list(values[is_whole]) for role, values in arrays.items()})
            frame["source_id"], frame["solution_id"] = frame.index, _DR3_SOLUTION
            # GaiaXPy divides the errors by the standard deviation, and multiplies by it again.
            for band in _PHOTOMETERS:
                frame[f"{band}_n_parameters"], frame[f"{band}_standard_deviation"] = _N_COEFFICIENTS, 1.0
            result, _ = gaiaxpy.calibrate(frame, save_file=False, release="dr3", disable_info=True)
            samples[:, is_whole] = [np.stack(result[name]) for name in _ARCHIVE]
        return [*map(as_lists, samples)]

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in source.batches():
            for start in range(0, len(batch), _ROWS_AT_ONCE):
                piece = batch.slice(start, _ROWS_AT_ONCE)
                yield _with_columns(piece, gone, *spectra(piece))

    note = f"GaiaXPy {gaiaxpy.__version__} made {XP_FLUX} from the coefficients, as those of Gaia DR3."
    if not all(wanted.values()):
        note += " They have no correlations, so the spectra's errors are approximate."
    return replace(_replaced(source, gone, batches), notes=(*source.notes, note))
