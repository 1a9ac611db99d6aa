import os
from pathlib import Path
from unittest import mock

import pytest
from hypothesis import settings

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # each worker has one core, and spare threads spin while idle

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session")
def shared():
    """The folder of real surveys, peers' files and reference posteriors beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not folder.is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the reference data in ../shared")
    return folder


@pytest.fixture(scope="session", autouse=True)
def one_user_cache(tmp_path_factory, worker_id):
    """A per-user cache that the workers share, so each built-in grid and tree is built once, and never in the home."""
    folder = tmp_path_factory.getbasetemp()
    folder = folder if worker_id == "master" else folder.parent
    with (
        mock.patch.dict(os.environ, CATALOGDB_CACHE_DIR=str(folder / "user_cache"), CATALOGDB_CACHE_GB="20"),
        mock.patch("catalogdb.models.field.builtin.shutil", mock.Mock(copyfile=os.link)),  # which saves room
    ):
        yield


@pytest.fixture(scope="session", autouse=True)
def no_real_archive():
    """An address that is refused unread, so that no test can reach ESA's archive by default."""
    with mock.patch.dict(os.environ, CATALOGDB_ARCHIVE_URL="use the fixture `archive`"):
        yield


@pytest.fixture
def archive(monkeypatch):
    """A made-up Gaia archive on loopback, which commands use by default. Retries do not wait."""
    from made_up.gaia_archive import tables
    from tap_server import serving

    with serving(tables()) as server:
        monkeypatch.setenv("CATALOGDB_ARCHIVE_URL", server.url)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        monkeypatch.setattr("catalogdb.ingest.archive.tap.RETRY_SECONDS", (0, 0, 0))
        yield server
