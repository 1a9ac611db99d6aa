"""Who is to be cited for each ingredient of a fit, and the list that a user sees."""

import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from fnmatch import fnmatchcase
from functools import cache
from pathlib import Path

from catalogdb.base.display import Cells, Part, Readable
from catalogdb.citations.papers import Paper, papers
from catalogdb.version import __version__

SOFTWARE = "The catalogdb developers"


@dataclass(frozen=True)
class Credit:
    role: str
    what: str
    papers: tuple[Paper, ...] = ()  # none, if its authors are not known


@cache
def credit_table() -> dict[str, dict[str, list[str]]]:
    return tomllib.loads(Path(__file__).with_name("credits.toml").read_text("utf-8"))


def credit(role: str, name: str, otherwise: str | None = None) -> Credit:
    """The entry of credits.toml for a name. If there is none, it has no papers, and is described as `otherwise`."""
    for pattern, (what, *keys) in credit_table()[role].items():
        if fnmatchcase(name, pattern):
            return Credit(role, what, tuple(papers()[key] for key in keys))
    return Credit(role, otherwise or name)


@dataclass(frozen=True, repr=False)
class Citations(Readable):
    """What a fit used, and the papers to cite for it."""

    subject: str
    credits: tuple[Credit, ...]

    @property
    def papers(self) -> list[Paper]:
        """Each once, by author and year."""
        return sorted({paper for each in self.credits for paper in each.papers}, key=lambda paper: paper.key)

    def bibcodes(self) -> str:
        """One on each line, for ADS to export in full. Comments name what has none."""
        lines = [paper.bibcode or f"# No bibcode is known for {paper}" for paper in self.papers]
        return "\n".join([*lines, *self._unknown("#")])

    def bibtex(self) -> str:
        """Entries without titles, which `bibcodes` can get from ADS. Comments name what has no entry."""
        software = f"@misc{{catalogdb,\n  author = {{{{{SOFTWARE}}}}},\n  title = {{catalogdb {__version__}}},\n}}"
        return "\n\n".join([software, *(paper.bibtex() for paper in self.papers), *self._unknown("%")])

    def _unknown(self, mark: str) -> Iterator[str]:
        for each in self.credits:
            if not each.papers:
                # A file's name may hold a line break, or the @ with which BibTeX starts an entry even in a comment.
                what = " ".join(each.what.replace("@", " at ").split())
                yield f"{mark} Cite its own source: {each.role}, {what}"

    def _parts(self) -> Iterator[Part]:
        yield f"For {self.subject}, cite catalogdb {__version__} ({SOFTWARE}) and these:"
        rows = [(each.role, each.what, "; ".join(map(str, each.papers)) or "Its own source") for each in self.credits]
        yield Cells(rows, n_text_columns=3, indent="  ")
        yield "Also acknowledge the surveys whose measurements were fitted."
