"""Machine-readable tables of the journals and of CDS, whose columns a byte-by-byte description lays out."""

import re
import warnings
from fnmatch import fnmatch
from itertools import takewhile
from pathlib import Path

from catalogdb.errors import CatalogError
from catalogdb.ingest.readers.arrow import read_astropy
from catalogdb.ingest.readers.source import Source
from catalogdb.ingest.readers.text_layout import lines_of

DESCRIPTION = re.compile(r"^Byte-by-byte Description of file: *(.*)", re.IGNORECASE | re.MULTILINE)


def readme_of(path: Path) -> Path | None:
    """The ReadMe beside a table, if it describes that table, as in a folder of CDS's archive."""
    for readme in filter(Path.is_file, (path.with_name("ReadMe"), path.with_name("ReadMe.txt"))):
        patterns = " ".join(DESCRIPTION.findall(readme.read_text("latin-1"))).replace(",", " ").split()
        if any(fnmatch(path.name.removesuffix(".gz"), pattern) for pattern in patterns):
            return readme
    return None


def read_cds(path: Path) -> Source:
    from astropy.io import ascii

    if path.stem == "ReadMe":
        raise CatalogError(f"{path} only describes tables. Leave it beside them, and name one, such as table1.dat.")
    lines = [line for line in lines_of(path) if line.strip()]
    readme = None if any(map(DESCRIPTION.match, lines)) else readme_of(path)
    reader = ascii.Cds(readme and readme.read_text("latin-1"))
    reader.data.table_name = path.name.removesuffix(".gz")
    with warnings.catch_warnings(action="ignore"):
        table = reader.read(lines)
    titles = takewhile(lambda line: not DESCRIPTION.match(line), reader.header.readme.splitlines() if readme else lines)
    return read_astropy(table, str(path)).described((), "\n".join(titles))
