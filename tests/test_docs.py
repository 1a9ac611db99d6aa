"""Runs each page's examples from top to bottom, in a folder that holds only `examples/`.

`sh` blocks are catalogdb commands, `sql` blocks query the page's first database, `python` blocks share one namespace,
and a `toml` block that starts with `# NAME.toml` is that file. Other blocks are only shown. A page whose examples
"continue from" a guide starts with what the guide left. The Gaia archive is made up.
"""

import contextlib
import re
import shlex
import shutil
from functools import cache
from pathlib import Path

import pytest
from command_line import run

import catalogdb
from scripts.write_references import pages

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
GUIDES = [ROOT / f"docs/{name}.md" for name in ("star", "gaia-field", "surveys", "galaxy")]
BLOCK = re.compile(r"^```(sh|sql|python|toml)\n(.*?)^```", re.DOTALL | re.MULTILINE)
CONTINUES = re.compile(r"examples\s+continue\s+from\s+\[[^]]+\]\((\S+\.md)\)")
# The only files that an example may need from outside the clone: those whose source the manual gives.
REAL_FILES = re.findall(r"`(\S+)`", "".join(re.findall(r"^\| `.*?\|", (ROOT / "docs/real-data.md").read_text(), re.M)))


def run_examples(page, database=None, shared=None):
    """In the working directory. `shared` gives the folder of the real files, or skips the rest."""
    namespace = {}
    for language, text in BLOCK.findall(page.read_text()):
        for name in (name for name in REAL_FILES if name in text and not Path(name).exists()):
            Path(name).symlink_to(next((shared() / "data").rglob(name)))
        if language == "sh":
            for line in text.replace("\\\n", " ").splitlines():
                if words := shlex.split(line, comments=True):
                    assert words[0] == "catalogdb", f"{line!r} belongs in a console block"
                    run(*words[1:])
                    database = database or (words[2] if words[1] == "init" else None)
        elif language == "sql":
            run("sql", database, "--", text)
        elif language == "python":
            exec(text, namespace)
        elif name := re.match(r"# (\S+\.toml)\n", text):
            Path(name[1]).write_text(text)
    return database


@pytest.fixture(scope="module")
def after(tmp_path_factory):
    """The folder that a guide leaves, and its database. A guide may need no real file."""

    @cache
    def run_guide(guide):
        folder = tmp_path_factory.mktemp(guide.stem)
        (folder / "examples").symlink_to(ROOT / "examples")
        with contextlib.chdir(folder):
            return folder, run_examples(guide)

    return run_guide


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=lambda page: page.stem)
def test_examples_run(page, after, archive, tmp_path, monkeypatch, request):
    if page in GUIDES:
        after(page)
        return
    database = None
    if guide := CONTINUES.search(page.read_text()):
        folder, database = after(page.parent / guide[1])
        shutil.copytree(folder, tmp_path, symlinks=True, dirs_exist_ok=True)
    else:
        (tmp_path / "examples").symlink_to(ROOT / "examples")
    monkeypatch.chdir(tmp_path)
    run_examples(page, database, lambda: request.getfixturevalue("shared"))


def test_the_guides_find_what_they_say(after):
    def rows(guide, query):
        folder, database = after(guide)
        return catalogdb.open(folder / database).sql(query).to_pylist()

    field, galaxy = GUIDES[1], GUIDES[3]
    (cloud,) = rows(field, "SELECT distance_p50, av_p50 FROM dust_clouds")
    assert list(cloud.values()) == pytest.approx([0.41, 0.6], rel=0.1)
    (cluster,) = rows(field, "SELECT n_members, age_gyr_p50, distance_p50 FROM clusters")
    assert list(cluster.values()) == pytest.approx([150, 1.0, 0.8], rel=0.15)
    assert rows(galaxy, "SELECT arg_max(loga_min, sfr_p50) AS loga FROM histories") == [{"loga": 8.5}]
    assert "Dalcanton et al. 2015" in run("cite", Path(*after(galaxy)), "--population", "whole")


def anchors(page):
    headings = re.findall(r"^#+ (.+)", re.sub(r"^```.*?^```", "", page.read_text(), flags=re.S | re.M), re.M)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists() and (not anchor or anchor in anchors(target)), f"{file}#{anchor}"


def test_the_readme_lists_every_page():
    assert [page.name for page in PAGES[1:] if f"(docs/{page.name})" not in PAGES[0].read_text()] == []


def test_references_are_current():
    stale = [path.name for path, text in pages().items() if path.read_text() != text]
    assert stale == [], "run `python -m scripts.write_references`"
