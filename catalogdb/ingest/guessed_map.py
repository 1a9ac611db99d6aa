"""A column map guessed from the names in a file that is refused, for the user to check and paste."""

import json
import re
from collections.abc import Collection, Mapping

from catalogdb.ingest.column_map import Rule
from catalogdb.ingest.conventions import conventional_quantities
from catalogdb.ingest.header import Header
from catalogdb.ingest.native import native_quantity
from catalogdb.ingest.readers.source import is_of_old_equinox
from catalogdb.ingest.spellings import plain
from catalogdb.ingest.unused import PARALLAX, looks_like_photometry, values_among
from catalogdb.wording import argument

COORDINATES = {
    "ra": re.compile(r"(.+_)?(ra|r_a|alpha|right_?asc\w*)(j?2000|deg|mean|icrs)?(_.+)?"),
    "dec": re.compile(r"(.+_)?(de|decl?|delta|declination)(j?2000|deg|mean|icrs)?(_.+)?"),
}
# A word in a column's name, and the start of the bands that it suggests.
SURVEY_WORDS = {"ps1": "PS", "des": "DECam", "tmass": "2MASS", "vvv": "VISTA", "vhs": "VISTA", "sloan": "SDSS"}
USUAL_BANDS = {name: f"PS_{name}" for name in "grizy"} | {name: f"Bessell_{name}" for name in "UBVRI"}
USUAL_BANDS |= {"u": "SDSS_u", "J": "2MASS_J", "H": "2MASS_H", "K": "2MASS_Ks", "KS": "2MASS_Ks"}
USUAL_BANDS |= {name: f"Gaia_{name}_DR3" for name in ("G", "BP", "RP")} | {f"W{n}": f"WISE_W{n}" for n in range(1, 5)}
STAND_IN_ERROR_MAG, STAND_IN_ERROR_MAS = 0.05, 0.1


def guessed_map(header: Header, read: Mapping[str, Rule], known_bands: Collection[str], needs_id: bool = True) -> str:
    """The end of a refusal: what to add to the rules that are `read` already. What cannot be guessed is a comment."""
    native = {name: rule for name in ("source_id", "l", "b", "parallax") if (rule := native_quantity(header, name))}
    have = conventional_quantities(header, ()) | native | dict(read)
    taken = {name for rule in have.values() for name in (rule.column, rule.error_column)}
    values = values_among(header, (name for name in header.names if name not in taken))
    lines = ["number_rows = true"] if needs_id and "source_id" not in have else []
    for name, pattern in COORDINATES.items():
        if name not in have and not {"l", "b"} <= set(have):
            columns = [each for each in header.names if pattern.fullmatch(plain(each)) and "pm" not in plain(each)]
            lines.append(_coordinate(header, name, columns))
    if "parallax" in have and not have["parallax"].has_error:
        lines.append(_entry("parallax", "column", have["parallax"].column, None, STAND_IN_ERROR_MAS))
    elif "parallax" not in have:
        found = (name for name in values if PARALLAX.fullmatch(plain(name)) and values[name])
        lines += [_entry("parallax", "column", name, values[name], STAND_IN_ERROR_MAS) for name in found][:1]

    bands, mapped = [], set(have)
    has_u = any(_band_of(name, (), USUAL_BANDS) == "SDSS_u" for name in values)  # which Pan-STARRS lacks
    usual = USUAL_BANDS | {name: f"SDSS_{name}" for name in "griz" if has_u}
    for name in sorted(values, key=lambda name: not values[name]):
        if looks_like_photometry(header, name, known_bands) and header.holds_numbers(name):
            band, unit = _band_of(name, known_bands, usual), header.source.units.get(name, "")
            is_flux = bool(re.search("flux|_rate$", name.lower())) or "jy" in unit.lower()
            line = _entry(band or "BAND", "flux" if is_flux else "mag", name, values[name], STAND_IN_ERROR_MAG)
            if band and band not in mapped and (not is_flux or (unit and values[name])):
                mapped.add(band)
                bands.append(line)
            else:
                bands.append(f"# {line}{'  # add its unit or zero_point' if is_flux and not unit else ''}")
    if not bands and not set(have) & set(known_bands):
        bands = ['# PS_g = { mag = "COLUMN", error = "COLUMN" }']
    lines += ["[bands]  # `catalogdb bands` lists the names", *bands] if bands else []
    option = argument("columns", "columns.toml")
    advice = f"\nThis map is guessed from the names. Check it, save it as columns.toml, and add {option}:"
    return "\n".join([advice, "", *lines]) if lines else ""


def _coordinate(header: Header, name: str, columns: list[str]) -> str:
    if not (modern := [each for each in columns if not is_of_old_equinox(header.source, each)]):
        return f'# {name} = "COLUMN"{f"  # {columns[0]} must first be precessed to J2000" if columns else ""}'
    if name == "ra" and {"h", "hr", "hrs", "hour", "hours"} & set(plain(modern[0]).split("_")):
        return f'ra = {{ column = {_quoted(modern[0])}, unit = "hourangle" }}'
    return f"{name} = {_quoted(modern[0])}"


def _entry(name: str, key: str, column: str, error: str | None, stand_in: float) -> str:
    remark = "" if error else "  # no column of errors was found: put in the right one or a number"
    return f"{name} = {{ {key} = {_quoted(column)}, error = {_quoted(error) if error else stand_in} }}{remark}"


def _quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def _band_of(column: str, known_bands: Collection[str], usual: Mapping[str, str]) -> str | None:
    """The band of the one filter that a column names, in the survey that it names or else the usual one."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?i)magnitude|mag|flux|psf|mean|kron|aper|ap(?=mag)", " ", column))
    surveys = {SURVEY_WORDS.get(word.lower(), word).lower() for word in words}
    filters = [word for word in words if word in usual or word.upper() in usual]
    for band in known_bands:
        survey, *parts = band.lower().split("_")
        is_camera_filter = re.fullmatch(r"f\d{3}.*", band.lower().rpartition("_")[2])
        if (survey in surveys or is_camera_filter) and surveys & set(parts[-1:] if is_camera_filter else parts[:1]):
            return band
    return usual.get(filters[0], usual.get(filters[0].upper())) if len(filters) == 1 else None
