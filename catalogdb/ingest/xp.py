"""Reading the samples of XP spectra into their stored form."""

import warnings
from collections.abc import Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import xxhash

from catalogdb.base.xp import XP_COLUMNS, XP_FLUX, XP_UNIT
from catalogdb.errors import CatalogError
from catalogdb.fitter.xp.bands import WAVELENGTH_NM, ZERO_POINT, is_usable, magnitudes
from catalogdb.ingest.cells import is_list, numbers
from catalogdb.ingest.rows import HUGE, Rows

N_SAMPLES = len(WAVELENGTH_NM)
SAMPLING = f"Gaia DR3's {N_SAMPLES} samples, from 336 to 1,020 nm in steps of 2, which GaiaXPy makes by default"
SPECTRUM_TYPE = pa.list_(pa.float32())
_PLAUSIBLE_MAG = (-2.0, 25.0)  # of the median flux
_RP_SAMPLES, _RP_COLUMN = (WAVELENGTH_NM > 640) & (WAVELENGTH_NM < 900), "Gaia_RP_DR3_flux"
_RP_ZERO_POINT = 1.3e-11  # W m⁻² nm⁻¹
_MOST_MISMATCH = 3.0  # of a spectrum with RP: the reddest giants reach 2, and a mistaken unit makes 10 or more
_MOST_LONE_MISMATCH = 6.0  # of one or two stars, which may just be odd


def arrays_of(column: pa.Array) -> pa.LargeListArray:
    """Lists as they are, and text such as "[1, 2]" or "(1 2)" as lists of words."""
    if is_list(column.type):
        return column.cast(pa.large_list(column.type.value_type))
    text = pc.utf8_trim(column.cast(pa.string()), ' \t\r\n"[](){}')
    words = pc.split_pattern_regex(pc.if_else(pc.equal(text, ""), None, text), r"\s*[,;]\s*|\s+")
    return words.cast(pa.large_list(pa.string()))


def of_length(lists: pa.LargeListArray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """(row, element), with NaN for whatever is no number and for the lists of other lengths; and every length."""
    lengths = pc.fill_null(pc.list_value_length(lists), 0).to_numpy()
    values = np.full((len(lists), size), np.nan)
    values[lengths == size] = numbers(pc.list_flatten(lists.filter(lengths == size)))[0].reshape(-1, size)
    return values, lengths


def as_lists(values: np.ndarray) -> pa.Array:
    """Stored spectra from (star, sample). A star without a sample has none."""
    is_known = ~np.isnan(values).all(axis=1)
    offsets = np.append(0, np.cumsum(is_known) * N_SAMPLES).astype(np.int32)
    flat = pa.array(values[is_known].astype(np.float32).ravel(), from_pandas=True)
    return pa.ListArray.from_arrays(offsets, flat, mask=pa.array(~is_known))


def samples(spectra: pa.Array | pa.ChunkedArray) -> np.ndarray:
    """(star, sample) from stored spectra, with NaN for a NULL spectrum or sample."""
    known = pc.list_flatten(spectra).to_numpy(zero_copy_only=False).reshape(-1, N_SAMPLES)
    if not spectra.null_count:
        return known
    values = np.full((len(spectra), N_SAMPLES), np.nan, np.float32)
    values[spectra.is_valid().to_numpy(zero_copy_only=False)] = known
    return values


def read_spectra(rows: Rows) -> dict[str, pa.Array]:
    """A row whose spectrum has another sampling is set aside."""
    columns = []
    for name in XP_COLUMNS:
        values, lengths = of_length(arrays_of(rows.batch[name]), N_SAMPLES)
        is_odd = (lengths > 0) & (lengths != N_SAMPLES)
        if is_odd.sum() > (len(rows) > 1) and N_SAMPLES not in lengths:
            raise CatalogError(f"{rows.where(name)} has {lengths[is_odd][0]} values for a star. Give {SAMPLING}.")
        rows.set_aside(f"{name} does not have {N_SAMPLES} values", "", is_odd)
        values *= _to_stored_unit(rows, name)
        columns.append(np.where(abs(values) < HUGE, values, np.nan))
    flux, error = columns
    is_unknown = np.isnan(flux) | ~(error > 0)
    is_lost = np.count_nonzero(~is_unknown, axis=1) == 0
    rows.count(XP_FLUX, "without errors above 0", is_lost & ~np.isnan(flux).all(axis=1))
    rows.count(XP_FLUX, "too noisy or broken to fit", ~is_lost & ~is_usable(magnitudes(flux, error)[0]))
    return {name: as_lists(np.where(is_unknown, np.nan, own)) for name, own in zip(XP_COLUMNS, columns, strict=True)}


def key_inputs(stars: Mapping[str, pa.Array] | pa.RecordBatch) -> dict[str, np.ndarray]:
    """For `star_keys`: 53 bits of a hash of each column's samples, as a number."""
    inputs = {}
    for name in XP_COLUMNS:
        values = np.nan_to_num(samples(stars[name])).astype("<f4") + np.float32(0)
        inputs[name] = np.array([xxhash.xxh3_64_intdigest(row) >> 11 if row.any() else np.nan for row in values], float)
    return inputs


def contradicts_rp(stars: pa.Table, flux: np.ndarray) -> np.ndarray:
    """Which spectra (star, sample) cannot be the light that the stars' RP measured."""
    ratio = _over_rp(stars, _level(flux))
    return (ratio > _MOST_MISMATCH) | (ratio < 1 / _MOST_MISMATCH)


def check_spectrum_scale(stars: pa.RecordBatch, where: str) -> None:
    """Refuse spectra that are plainly in another unit, by their brightness or by the stars' own RP."""
    level = _level(samples(stars[XP_FLUX]))
    remedy = f"Give {' and '.join(XP_COLUMNS)} in {XP_UNIT}, and not normalized, or state their unit in the file."
    if (level > 0).any():
        typical = np.median(level[level > 0])
        if not _PLAUSIBLE_MAG[0] < -2.5 * np.log10(typical / ZERO_POINT) < _PLAUSIBLE_MAG[1]:
            raise CatalogError(f"{where}: the spectra's typical flux is {typical:.2g}, which no star has. {remedy}")
    ratios = _over_rp(stars, level)
    if len(ratios := ratios[~np.isnan(ratios)]):
        most = _MOST_MISMATCH if len(ratios) > 2 else _MOST_LONE_MISMATCH
        ratio = np.median(ratios) if len(ratios) > 2 else ratios[abs(np.log(ratios)).argmin()]
        if not 1 / most < ratio < most:
            raise CatalogError(f"{where}: the spectra hold {ratio:.3g} times the light of the stars' RP. {remedy}")


def _level(flux: np.ndarray) -> np.ndarray:
    """The mean of the known samples within RP, or 0."""
    red = flux[:, _RP_SAMPLES]
    return np.nansum(red, axis=1, dtype=float) / np.maximum(np.count_nonzero(~np.isnan(red), axis=1), 1)


def _over_rp(stars: pa.RecordBatch | pa.Table, level: np.ndarray) -> np.ndarray:
    """NaN unless both are positive."""
    rp = numbers(stars[_RP_COLUMN])[0] if _RP_COLUMN in stars.schema.names else np.zeros(len(stars))
    return level / np.where((level > 0) & (rp > 0), rp, np.nan) / _RP_ZERO_POINT


def unit_factor(stated: str | None, wanted: str) -> float | None:
    """1 if no unit is stated, and None if it is of another kind."""
    if not stated:
        return 1.0
    from astropy import units

    for style in ("generic", "cds", "vounit"):
        with warnings.catch_warnings(action="ignore"):
            unit = units.Unit(stated.replace("'", ""), format=style, parse_strict="silent")
        if unit.is_equivalent(wanted):
            return unit.to(wanted)
    return None


def _to_stored_unit(rows: Rows, name: str) -> float:
    stated = rows.source.units.get(name) or rows.source.units.get(XP_FLUX)
    if factor := unit_factor(stated, XP_UNIT):
        return factor
    raise CatalogError(f"{rows.where(name)} is in {stated}. Give spectra as a flux per wavelength, such as {XP_UNIT}.")
