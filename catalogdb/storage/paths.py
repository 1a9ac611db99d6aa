"""Where everything lives in a database. No other module spells a path."""

import re
from dataclasses import dataclass
from pathlib import Path

from catalogdb.errors import CatalogError

RELEASE_MANIFEST = "release.json"
ASSET_MANIFEST = "asset.json"
RUN_MANIFEST, PART_CHECKSUMS = "run.json", "checksums.json"  # of an unfinished asset, and of each of its parts
EMPTY_PART = "none"  # has the columns, since DuckDB refuses a pattern that matches no file
TILE_NAME = "tile-%06d.parquet"
SAFE_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_.+-]{0,99}")


def check_name(name: str) -> str:
    """Refuse a name that could not safely be a folder's."""
    if not SAFE_NAME.fullmatch(name):
        raise CatalogError(
            f"{name!r} cannot be used as a name. Use up to 100 letters, digits and _ . + -, "
            "starting with a letter or a digit."
        )
    return name


def names_in(folder: Path, prefix: str = "") -> list[str]:
    """The names of the folders `prefix<name>`. A copy such as "dr1 (2)" has no usable name, so it does not count."""
    names = (path.name.removeprefix(prefix) for path in folder.glob(f"{prefix}*") if path.is_dir())
    return sorted(filter(SAFE_NAME.fullmatch, names))


def result_file(folder: Path, number: int) -> Path:
    return folder / f"{number:06}.parquet"


def tile_file(folder: Path, number: int) -> Path:
    return folder / (TILE_NAME % number)


def receipt_of(result_file: Path) -> Path:
    return result_file.with_suffix(".json")


@dataclass(frozen=True)
class Paths:
    root: Path

    @property
    def marker(self) -> Path:
        return self.root / "store.json"

    @property
    def views(self) -> Path:
        return self.root / "views.sql"

    @property
    def configs(self) -> Path:
        return self.root / "configs.json"

    @property
    def releases(self) -> Path:
        return self.root / "stars"

    @property
    def fits(self) -> Path:
        return self.root / "fits"

    @property
    def runs(self) -> Path:
        return self.root / "runs"

    @property
    def no_run(self) -> Path:
        """An empty file among the runs, since DuckDB refuses a pattern that matches none."""
        return self.run("none")

    @property
    def cache(self) -> Path:
        return self.root / "cache"

    @property
    def staging(self) -> Path:
        return self.root / "staging"

    def download(self, key: str) -> Path:
        """An archive's replies, until they are ingested."""
        return self.cache / f"archive-{check_name(key)}"

    def release(self, name: str) -> Path:
        return self.releases / f"release={check_name(name)}"

    def results(self, config_key: str) -> Path:
        return self.fits / f"config={check_name(config_key)}"

    def next_results(self, config_key: str) -> Path:
        """Where rewritten results wait to take the place of the old ones."""
        return self.fits / f"next={check_name(config_key)}"

    def used_numbers(self, config_key: str, top: int | str) -> Path:
        """An empty file, whose name says how far the numbers of a config's dropped results ran."""
        return self.fits / f"used={check_name(config_key)}-{top}"

    def dropped(self, folder: Path) -> Path:
        """What a release's or a config's folder is called from when its drop begins until it is complete."""
        return folder.with_name(f"dropped={folder.name.partition('=')[2]}")

    @property
    def strays(self) -> Path:
        return self.root / "strays"

    def assets(self, kind: str) -> Path:
        return self.root / kind

    def asset(self, kind: str, name: str) -> Path:
        return self.assets(kind) / check_name(name)

    def all_unfinished(self, kind: str) -> Path:
        return self.root / "unfinished" / kind

    def unfinished(self, kind: str, name: str) -> Path:
        """The parts so far of an asset whose making can be resumed."""
        return self.all_unfinished(kind) / check_name(name)

    def making_lock(self, kind: str, name: str) -> Path:
        """Held by the process that is making those parts."""
        return self.lock(f"making-{kind}-{check_name(name)}")

    def lock(self, name: str) -> Path:
        return self.root / "locks" / name

    def writers_lock(self, config_key: str) -> Path:
        """Shared by fits, and exclusive to whatever rewrites or drops their results."""
        return self.lock(f"writers-{config_key}")

    def run(self, run_id: str) -> Path:
        return self.runs / f"{run_id}.json"

    def run_lock(self, run_id: str) -> Path:
        return self.lock(f"run-{run_id}")

    def relative(self, path: Path) -> str:
        return path.relative_to(self.root).as_posix()
