"""A paper, as text and as BibTeX."""

import tomllib
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from catalogdb.base.latex import escape


@dataclass(frozen=True)
class Paper:
    key: str
    authors: str  # "A", "A & B" or "A et al."
    year: int
    journal: str | None = None
    volume: str | None = None
    page: str | None = None
    arxiv: str | None = None
    bibcode: str | None = None

    def __str__(self) -> str:
        place = (self.journal, self.volume, self.page, self.arxiv and f"arXiv:{self.arxiv}")
        return ", ".join(filter(None, (f"{self.authors} {self.year}", *place)))

    def bibtex(self) -> str:
        surnames = self.authors.removesuffix(" et al.")
        names = [f"{{{escape(name)}}}" for name in surnames.split(" & ")]
        fields = {
            "author": " and ".join(names if surnames == self.authors else [*names, "others"]),
            "year": self.year,
            "journal": self.journal and escape(self.journal),
            "volume": self.volume,
            "pages": self.page,
            "archivePrefix": self.arxiv and "arXiv",
            "eprint": self.arxiv,
            "bibcode": self.bibcode,
        }
        lines = "".join(f"  {name} = {{{value}}},\n" for name, value in fields.items() if value)
        return f"@{'article' if self.journal else 'misc'}{{{self.key},\n{lines}}}"


@cache
def papers() -> dict[str, Paper]:
    table = tomllib.loads(Path(__file__).with_name("papers.toml").read_text("utf-8"))
    return {key: Paper(key, **facts) for key, facts in table.items()}
