"""The ways in which catalogs spell one column: VizieR's conventions, and what software and typists make of them."""

import re
from collections.abc import Collection, Mapping

ERROR_SPELLINGS = ["{}_error", "{}_err", "e_{}", "{}err", "{}error", "err_{}", "error_{}", "e{}", "{}_e"]
ERROR_SPELLINGS += ["{}_unc", "{}_uncertainty", "{}_sigma", "{}_sig", "sigma_{}", "sig_{}"]
# The lower and the upper error: of VizieR, of the Exoplanet Archive, and as people type them.
ERROR_SIDES = [("e_{}", "E_{}"), ("e {}", "E {}"), ("{}_err2", "{}_err1"), ("{}err2", "{}err1"), ("{}_errm", "{}_errp")]
ERROR_SIDES += [
    (f"{{}}_{word}_{lower}", f"{{}}_{word}_{upper}")
    for word in ("err", "error")
    for lower, upper in (("lo", "hi"), ("low", "high"), ("lower", "upper"), ("minus", "plus"))
]
BARE_FILTER = re.compile(r"(e_)?[A-Za-z]{1,2}mag")  # VizieR's style: it names no survey, and gmag is not Gmag
MAGNITUDE = re.compile(
    r"(?P<filter>[a-z]{1,4}\d?|k_s|g_[br]p)[_ -]?mag(nitude)?|mag[_ -]?(?P<last>[a-z]{1,3}\d?)", re.I
)

# Filters that are the same in either case, as VizieR spells them.
CASELESS = {name.lower(): name for name in ("J", "H", "K", "Ks", "B", "V", "BT", "VT", "BP", "RP", "FUV", "NUV")}
CASELESS |= {f"w{n}": f"W{n}" for n in range(1, 5)} | {"k_s": "Ks", "gaia": "G"}
CASELESS |= {f"{start}{name.lower()}": name for start in ("g", "g_") for name in ("BP", "RP")}
# A lone letter could be anything, but a whole set is photometry.
SETS = (("J", "H", "K"), ("J", "H", "Ks"), ("G", "BP", "RP"), ("G", "G_BP", "G_RP"), ("G", "BP-RP"), ("W1", "W2"))
OF_GAIA = re.compile(r"gaia_?(g|bp|rp)(?:_?mag)?|(g|bp|rp)_?(?:mag_)?gaia")
WISE_MICRONS = {"3_4": "W1", "4_6": "W2", "12": "W3", "22": "W4"}
INFRARED_UCD = re.compile(r"phot\.mag;em\.ir\.([jhk])(;meta\.main)?", re.I)


def folded(name: str) -> str:
    return re.sub(r"[\s-]+", "_", name.strip().lower())


def plain(name: str) -> str:
    """Without punctuation, since `[Fe/H]` comes out of astropy as `__Fe_H_` and out of R as `X.Fe.H.`."""
    return re.sub(r"[\W_]+", "_", name.lower()).strip("_")


def magnitude_aliases(names: Collection[str], ucds: Mapping[str, str]) -> dict[str, str]:
    """VizieR's name for each magnitude that a file spells in another way: `Jmag` for `J_MAG`."""
    plain_names = {plain(name): name for name in names}
    # Beside `Jmag`, VizieR means an absolute magnitude by `VMAG`.
    capitals_are_absolute = any(name.endswith("mag") for name in names)
    written = {
        name: match["filter"] or match["last"]
        for name in names
        if (match := MAGNITUDE.fullmatch(name)) and not (capitals_are_absolute and name.endswith("MAG"))
    }
    aliases: dict[str, str] = {}
    for name, letters in written.items():
        if found := _filter_of(name, letters, written, plain_names):
            aliases.setdefault(f"{found}mag", name)
    more: dict[str, str] = {}
    for members in SETS:
        if all(plain(member) in plain_names for member in members):
            more |= {CASELESS.get(plain(each), each): plain_names[plain(each)] for each in members if "-" not in each}
    if "V" in names and {"B", "I"} & set(names) and not {"L", "W"} & set(names):  # L and B are angles, UVW a velocity
        more |= {band: band for band in ("UBVRI" if "I" in names else "UBV") if band in names}
    if {*"ugriz", "err_u"} <= set(names):  # SkyServer's
        more |= {band: band for band in "ugriz"}
    if more.get("G") == "g" and "r" in names:
        del more["G"]
    if "W1" in more:
        more |= {band: plain_names[plain(band)] for band in ("W3", "W4") if plain(band) in plain_names}
    of_gaia = filter(None, map(OF_GAIA.fullmatch, plain_names))
    more |= {(match[1] or match[2]).upper(): plain_names[match[0]] for match in of_gaia}
    if "3_4" in plain_names or "4_6" in plain_names:
        more |= {band: plain_names[microns] for microns, band in WISE_MICRONS.items() if microns in plain_names}
    by_ucd = [(match[1].upper(), name) for name in names if (match := INFRARED_UCD.fullmatch(ucds.get(name, "")))]
    for band, name in by_ucd:
        is_only_one = [each for each, _ in by_ucd].count(band) == 1
        if is_only_one and name not in written and not re.search(r"_m(_|$)|mag\d|aper|abs|0", name, re.I):
            more.setdefault(band, name)
    return {f"{band}mag": name for band, name in more.items()} | aliases


def _filter_of(name: str, letters: str, written: Mapping[str, str], plain_names: Collection[str]) -> str | None:
    """Where the case says nothing, a filter is known by the company it keeps."""
    company = {each.lower() for each in written.values()}
    lower = letters.lower()
    if lower == "rp" and company & {"up", "gp", "ip", "zp"} and (letters == "rp" or name.isupper()):
        return "rp"  # SDSS's PSF magnitude
    is_stromgren = "V" in written.values() or ("y" in written.values() and "g" not in company)
    is_skymapper = {"u", "v", "g"} <= company and "b" not in company
    if letters in ("u", "v", "b") and (is_stromgren or is_skymapper):
        return letters  # not Johnson's
    if lower in CASELESS:
        return CASELESS[lower]
    if letters.isupper() and not name.isupper():
        return letters
    has_case = any(each != each.lower() and not column.isupper() for column, each in written.items())
    if lower == "g" and not has_case and not company & {"r", "i", "z", "gaia"}:
        near_gaia = company & {"bp", "rp"} or any(re.search("gaia|ruwe|bp_?rp", each) for each in plain_names)
        return "G" if near_gaia and not any(each.startswith("phot_g_") for each in plain_names) else "g"
    if lower in ("u", "r", "i") and not has_case and "v" in company and not company & {"g", "z"}:
        return lower.upper()
    return lower
