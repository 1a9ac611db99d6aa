"""Folders for work in progress, which a later process clears away if theirs was killed.

A folder's name says which process of which machine made it. Locks cannot tell whether that process is alive, since on
some shared filesystems each machine sees only its own locks.
"""

import os
import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from catalogdb.base.files import digest

ABANDONED_SECONDS = 7 * 86_400  # another machine's folder goes only when nothing in it has changed for this long
_NAME = re.compile(r"(?P<machine>[0-9a-f]{16})(-(?P<process>[0-9]{1,9})-[0-9a-f]{8})?")


def scratch_path(parent: Path, prefix: str = "") -> Path:
    """An unused name that belongs to this process."""
    return parent / f"{prefix}{_machine()}-{os.getpid()}-{os.urandom(4).hex()}"


@contextmanager
def scratch_folder(parent: Path, prefix: str = "") -> Iterator[Path]:
    """An empty folder, which is removed afterwards unless it has been moved."""
    folder = scratch_path(parent, prefix)
    folder.mkdir()
    try:
        yield folder
    finally:
        delete(folder)


def sweep(parent: Path, prefix: str = "") -> None:
    """Delete what dead processes left."""
    machine = _machine()
    for folder in parent.glob(f"{prefix}*"):
        if owner := _NAME.fullmatch(folder.name.removeprefix(prefix)):
            is_local = owner["machine"] == machine and owner["process"]
            if not _is_alive(int(owner["process"])) if is_local else _is_abandoned(folder):
                delete(folder)


def delete(path: Path) -> None:
    """Remove a folder, a file or a link, as far as that can be done."""
    shutil.rmtree(path, ignore_errors=True)
    with suppress(OSError):
        path.unlink()


def _machine() -> str:
    """A name shared by all processes that can see each other's ids. Each container on a host has its own."""
    names = [os.uname().nodename]
    with suppress(OSError):
        names.append(str(Path("/proc/self/ns/pid").readlink()))
    with suppress(OSError):
        names.append(Path("/etc/machine-id").read_bytes().hex())
    return digest(names)


def _is_alive(process: int) -> bool:
    try:
        os.kill(process, 0)
    except OSError as error:
        return isinstance(error, PermissionError)  # it is another user's
    return True


def _is_abandoned(folder: Path) -> bool:
    def is_old(path: Path) -> bool:
        return path.lstat().st_mtime < time.time() - ABANDONED_SECONDS

    with suppress(FileNotFoundError):
        return is_old(folder) and all(map(is_old, folder.rglob("*")))
    return False
