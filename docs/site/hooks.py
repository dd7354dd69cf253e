"""Makes links that work in the repository work on the site too.

The README becomes the home page, and the changelog and the benchmarks' README pages. Each other
file or folder outside docs/ that a page links to becomes a page that shows it. In the reference,
each table of names is followed by their signatures and docstrings.
"""

import json
import os
import re
from pathlib import Path

from mkdocs.structure.files import File, InclusionLevel

ROOT = Path(__file__).resolve().parents[2]
DOCS = ROOT / "docs"
PAGES_OUTSIDE = {
    ROOT / "README.md": "index.md",
    ROOT / "CHANGELOG.md": "changelog.md",
    ROOT / "benchmarks/README.md": "benchmarks.md",
}
LINK = re.compile(r"(?<=\]\()(?!\w+:)[^)#\s]+")
SHOWN = {".py", ".toml", ".peg", ".html", ".ini", ".ipynb"}
NAME = re.compile(r"^\| \[`([\w.]+)`\]", re.M)
TABLE_OF_NAMES = re.compile(r"^\| name \|.*\n(?:\|.*\n?)+", re.M)
WITH_INIT = {"merge_init_into_class": True}
OWN_ONLY = {"inherited_members": False}
OPTIONS = {
    "Scheduler": WITH_INIT | OWN_ONLY,
    "SyncScheduler": {"members": ["aio"]},
    "Retry": WITH_INIT | {"members": False},
    "testing.FakeClock": WITH_INIT | OWN_ONLY | {"members": ["now", "advance", "jump"]},
    "jobfiles.JobFiles": WITH_INIT,
    "dbus.DBus": WITH_INIT | {"members": False},
}


def on_files(files, config):
    for path, name in PAGES_OUTSIDE.items():
        files.append(File.generated(config, name, abs_src_path=str(path)))
    pages = [Path(file.abs_src_path) for file in files.documentation_pages()]
    linked = {target(page, link) for page in pages for link in LINK.findall(read(page))}
    for path in sorted(linked):
        if path.exists() and place(path).startswith("source/"):
            files.append(
                File.generated(
                    config, place(path), content=listing(path), inclusion=InclusionLevel.NOT_IN_NAV
                )
            )


def on_page_markdown(markdown, page, **_):
    if page.file.abs_src_path is None:  # A listing.
        return markdown
    source = Path(page.file.abs_src_path)
    if source.name == "reference.md":
        markdown = TABLE_OF_NAMES.sub(with_docstrings, markdown)
    return LINK.sub(lambda link: place(target(source, link[0])), markdown)


def with_docstrings(table):
    return table[0] + "".join(
        f"\n::: fluentsched.{name}\n    options: {json.dumps(OPTIONS.get(name, {}))}\n"
        for name in NAME.findall(table[0])
    )


def target(page, link):
    return Path(os.path.normpath(page.parent / link))


def place(path):
    """Where a path of the repository is among the site's sources."""
    if path in PAGES_OUTSIDE:
        return PAGES_OUTSIDE[path]
    if path.is_relative_to(DOCS):
        return path.relative_to(DOCS).as_posix()
    return f"source/{path.relative_to(ROOT).as_posix()}.md"


def listing(path):
    inside = [file for file in sorted(path.rglob("*")) if file.suffix in SHOWN and read(file)]
    parts = [f"## `{file.relative_to(path)}`\n\n{shown(file)}" for file in inside]
    head = f"---\nsearch: {{exclude: true}}\n---\n# {path.relative_to(ROOT).as_posix()}"
    return "\n\n".join([head, *(parts if path.is_dir() else [shown(path)])])


def shown(file):
    if file.suffix != ".ipynb":
        return fenced(read(file), file.suffix.removeprefix("."))
    cells = [
        (cell["cell_type"], "".join(cell["source"])) for cell in json.loads(read(file))["cells"]
    ]
    return "\n\n".join(fenced(text, "py") if kind == "code" else text for kind, text in cells)


def fenced(text, language):
    return f"````{language}\n{text.rstrip()}\n````"


def read(file):
    return file.read_text("utf-8")
