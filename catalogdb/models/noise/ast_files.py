"""Readers of artificial-star tests: DOLPHOT's output, the BEAST's tables, and MATCH's fake files."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from catalogdb.base.bands import Band
from catalogdb.base.sirius import SIRIUS_OVER_VEGA
from catalogdb.errors import CatalogError
from catalogdb.fitter.resolved.artificial_stars import Tests
from catalogdb.ingest.cells import numbers
from catalogdb.ingest.cuts import Cuts
from catalogdb.ingest.dolphot import match, output
from catalogdb.ingest.dolphot.bands import BAD_FLAGS, stems_of, system_of
from catalogdb.ingest.dolphot.cameras import candidates, split_stem
from catalogdb.ingest.dolphot.number_files import NumberFile
from catalogdb.ingest.dolphot.output import NO_MAGNITUDE
from catalogdb.ingest.readers.files import open_sources, reading
from catalogdb.ingest.readers.source import Source
from catalogdb.models.noise.ast_cuts import ALREADY_CUT, judged
from catalogdb.models.resolved.calibration import vega_flux
from catalogdb.wording import argument

_PLACE_COLUMNS = (("SOURCE_DENSITY", "SOURCEDENSITY"), ("RA_J2000", "RA"), ("DEC_J2000", "DEC"))
_TABLE_HEADING = re.compile(r"_(rate|vega|abmag)\b", re.IGNORECASE)
_FAILS, _IS_OUTSIDE = "fails the cuts", "is outside the cuts"  # in lower case, as no column's name is


@dataclass(frozen=True)
class Treatment:
    """How the catalog was read, which its tests must follow."""

    cuts: str | None = None
    presets: tuple[str, ...] = ()
    columns_file: Path | None = None  # DOLPHOT's


PLAIN = Treatment()


class AstFile(NamedTuple):
    """A file's tests, and where they were made. What the file does not say is NaN."""

    name: str
    tests: Tests
    density: np.ndarray
    ra: np.ndarray
    dec: np.ndarray


def read_tests(path: Path, bands: Sequence[Band], treatment: Treatment = PLAIN) -> AstFile:
    file = _number_file(path)
    if file is None:
        parts = [_read_table(source, bands, treatment) for source in open_sources(path)]
    elif layout := output.layout_of_tests(file, treatment.columns_file):
        parts = [_read_table(output.read_tests(file, layout), bands, treatment, is_raw=True)]
    else:
        parts = [_read_match(file, [band.name for band in bands], treatment)]
    tests, places = zip(*parts, strict=True)
    return AstFile(path.name, Tests.concatenate(tests), *np.hstack(places))


def dolphot_flux(band: Band, presets: Sequence[str]) -> float:
    """The 10^(-0.4 m), in the band's own system, of a star whose VEGAMAG is 0."""
    return vega_flux(band) * (SIRIUS_OVER_VEGA[band.name] if system_of(band.name, presets) == "Sirius" else 1)


def _number_file(path: Path) -> NumberFile | None:
    """The file as bare columns of numbers, or None if it is a table that names its columns."""
    if ".matchfake" in map(str.lower, path.suffixes):
        return NumberFile.open(path)
    try:
        file = NumberFile.open(path)
    except CatalogError:  # it is no text
        return None
    return file if file.width and not any(map(_TABLE_HEADING.search, file.titles)) else None


def _flux(magnitude: np.ndarray) -> np.ndarray:
    return 10 ** (-0.4 * np.where(np.abs(magnitude) < NO_MAGNITUDE, magnitude, np.nan))


def _read_match(file: NumberFile, bands: Sequence[str], treatment: Treatment) -> tuple[Tests, np.ndarray]:
    source = match.read_tests(file, bands)
    names = [name.upper() for name in source.schema.names]
    columns = _read_numbers(source, names, treatment.cuts)
    injected, measured = np.hsplit(_flux(np.column_stack([columns[name] for name in names])), 2)
    return _after_cuts(Tests.of(injected, measured), columns)


def _read_table(
    source: Source, bands: Sequence[Band], treatment: Treatment, is_raw: bool = False
) -> tuple[Tests, np.ndarray]:
    """A test without a rate in any of the file's bands was lost. If it has some, the others did not cover its place."""
    names = [band.name for band in bands]
    inputs, outputs = _band_columns(source, names, ["IN"]), _band_columns(source, names, ["ABMAG", "RATE", "VEGA"])
    flags = [f"{name.rpartition('_')[0]}_FLAG" for name in outputs]
    rates = [name.upper() for name in source.schema.names if name.upper().endswith("_RATE")]
    wanted = [*inputs, *outputs, *rates, *flags, "CUT_FLAG", *np.ravel(_PLACE_COLUMNS)]
    columns = _read_numbers(source, wanted, treatment.cuts)
    has_rate = {name: (columns[name] != 0) & (np.abs(columns[name]) < NO_MAGNITUDE) for name in rates}
    # DOLPHOT's own output has a row for a star that it did not find, and no catalog has a star without any light.
    found = np.any([has_rate[name] & ((columns[name] > 0) | (not is_raw)) for name in rates], axis=0)

    injected = np.column_stack([_flux(columns[name]) for name in inputs])
    measured = np.column_stack([columns[name] if name in rates else _flux(columns[name]) for name in outputs])
    covered = np.ones(injected.shape, bool)
    for band, (name, flag) in enumerate(zip(outputs, flags, strict=True)):
        if (rate := f"{name.rpartition('_')[0]}_RATE") in rates:
            covered[:, band] = has_rate[rate] | ~found
            measured[~found, band] = np.nan
        if flag in columns:
            measured[np.isin(columns[flag], BAD_FLAGS), band] = np.nan
    if "CUT_FLAG" in columns:
        measured[columns["CUT_FLAG"] > 0] = np.nan
    scale = [
        10 ** (0.4 * band.ab_offset) if name.endswith("_ABMAG") else dolphot_flux(band, treatment.presets)
        for band, name in zip(bands, outputs, strict=True)
    ]
    return _after_cuts(Tests.of(injected * scale, measured * scale, covered), columns)


def _after_cuts(tests: Tests, columns: dict[str, np.ndarray]) -> tuple[Tests, np.ndarray]:
    """The tests, and their densities and positions as three rows."""
    unknown, inside = np.full(len(tests.inputs), np.nan), columns[_IS_OUTSIDE] == 0
    places = np.array([columns.get(first, columns.get(second, unknown)) for first, second in _PLACE_COLUMNS])
    passing = replace(tests, measured=np.where(columns[_FAILS][:, None], np.nan, tests.measured))
    return passing.take(inside), places[:, inside]


def _band_columns(source: Source, bands: Sequence[str], kinds: Sequence[str]) -> list[str]:
    """Each band's column, in upper case. `kinds` are the endings to look for, best first."""
    present = {name.upper() for name in source.schema.names}
    with_camera = [stem for stem in stems_of(present) if (parts := split_stem(stem)) and parts[0]]
    filters = [band.upper().rpartition("_")[2] for band in bands]
    names = []
    for band, short in zip(bands, filters, strict=True):
        prefixes = [*(stem for stem in with_camera if band in candidates(stem).values()), band.upper()]
        prefixes += [short] if filters.count(short) == 1 else []
        found = [name for kind in kinds for prefix in prefixes if (name := f"{prefix}_{kind}") in present]
        if not found:
            has = f" It has {', '.join(sorted(stems))}." if (stems := stems_of(present)) else ""
            raise CatalogError(
                f"{source.name} lacks the band {band}: it has no column "
                f"{' or '.join(f'{prefixes[-1]}_{kind}' for kind in kinds[-2:])}.{has} Name its "
                f"bands with {argument('bands')}."
            )
        names.append(found[0])
    return names


def _read_numbers(source: Source, wanted: Sequence[str], condition: str | None) -> dict[str, np.ndarray]:
    """The wanted columns that the file has, by their upper-case names, and each row's verdict under the cuts."""
    remedy = f"Give tests that have the columns of the cuts, or {argument('cuts', ALREADY_CUT)} for tests already cut."
    cuts = None if condition is None else Cuts.of(source, condition, remedy)
    pieces = {name: [np.empty(0)] for name in source.schema.names if name.upper() in wanted}
    verdicts = [np.empty((2, 0), bool)]
    with reading(source.name):
        for batch in source.batches():
            for name, column in pieces.items():
                values, unreadable = numbers(batch[name])
                if unreadable is not None:
                    raise CatalogError(f"{source.name} has {batch[name][unreadable.argmax()]} in {name}, not a number.")
                column.append(values)
            verdicts.append(np.array(judged(cuts, batch)) if cuts else np.zeros((2, len(batch)), bool))
    columns = {name.upper(): np.concatenate(column) for name, column in pieces.items()}
    return columns | dict(zip((_FAILS, _IS_OUTSIDE), np.hstack(verdicts), strict=True))
