"""Cuts the sky into stretches of the HEALPix curve, so that a whole release can be read in the memory of one tile.

A star and its results have the same pixel, so they meet in one stretch, and only the files that overlap it are opened.
"""

import glob
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from catalogdb import sql
from catalogdb.errors import Damaged
from catalogdb.storage.paths import result_file
from catalogdb.storage.receipts import recall
from catalogdb.storage.releases import Release, SkyFile
from catalogdb.storage.result_files import Listing
from catalogdb.storage.store import Store
from catalogdb.wording import call


@dataclass(frozen=True)
class SkyFiles:
    """The tiles of a release, or the results under a config's key."""

    folder: Path
    files: Sequence[SkyFile]

    @classmethod
    def of_stars(cls, release: Release) -> "SkyFiles":
        return cls(release.folder, release.tiles)

    @classmethod
    def of_results(cls, store: Store, config_key: str) -> "SkyFiles":
        """Those committed so far. They stay in place only while the caller holds `store.reading`."""
        folder = store.paths.results(config_key)
        if not (numbers := Listing.of(folder).results):
            raise Damaged(f"The results in {folder} are missing. Run {call('verify')}.")
        return cls(folder, [recall(result_file(folder, number)) for number in numbers])

    def overlapping(self, stretch: range) -> list[SkyFile]:
        return [file for file in self.files if file.overlaps(stretch.start, stretch.stop - 1)]

    def scan(self, stretch: range) -> str:
        """A SQL subquery with the rows in a stretch. If no file has any, the first one gives it its columns."""
        folder = glob.escape(str(self.folder))  # the files' own names hold no wildcards
        paths = [f"{folder}/{file.name}" for file in self.overlapping(stretch) or self.files[:1]]
        return sql.load(
            "queries/stretch_rows", files=sql.literal(paths), start=stretch.start, stop=stretch.stop
        ).strip()


def stretches(*releases: Release) -> list[range]:
    """Ranges of `_healpix_29` that hold every star of some releases. In each, at most one tile of a release starts."""
    tiles = sorted((tile.first, tile.last, release.name) for release in releases for tile in release.tiles)
    starts, started = [tiles[0][0]], set[str]()
    for first, _, name in tiles:
        if name in started and first > starts[-1]:
            starts.append(first)
            started.clear()
        started.add(name)
    return list(map(range, starts, [*starts[1:], max(last for _, last, _ in tiles) + 1]))
