"""The API reference leaves no public name out, on the site or as plain Markdown."""

import inspect
import re
from importlib import import_module
from pkgutil import resolve_name

import pytest

from fluentsched import Chain, Scheduler, Shards, Subscription
from tests.usage.running import ROOT

PAGE = (ROOT / "docs/reference.md").read_text("utf-8")
ROWS = re.findall(r"^\| \[`([\w.]+)`\]\((.+?)\)(.*)", PAGE, re.M)
LISTED = [f"fluentsched.{name}" for name, _, _ in ROWS]
MODULES = "", ".admin", ".convert", ".dbus", ".jobfiles", ".otel", ".testing"


def public_members(thing):
    return {name: getattr(thing, name) for name in dir(thing) if not name.startswith("_")}


def test_it_lists_what_the_modules_export():
    modules = [import_module(f"fluentsched{name}") for name in MODULES]
    exported = {f"{module.__name__}.{name}" for module in modules for name in module.__all__}
    assert {name for name in LISTED if not name.startswith("fluentsched.model.")} == exported


@pytest.mark.parametrize("kind", [Scheduler, Shards, Chain, Subscription])
def test_its_tables_name_every_method(kind):
    assert [name for name in public_members(kind) if f"`{name}`" not in PAGE] == []


@pytest.mark.parametrize(("name", "link", "rest"), ROWS, ids=LISTED)
def test_a_row_links_to_its_source_and_names_a_snapshots_members(name, link, rest):
    thing = inspect.unwrap(resolve_name(f"fluentsched.{name}"))
    assert (ROOT / "docs" / link).samefile(inspect.getsourcefile(thing))
    if link.endswith("/model.py"):
        members = {*vars(thing), *inspect.get_annotations(thing)}
        assert {each for each in members if each[0] != "_"} == set(re.findall(r"`(\w+)`", rest))


def test_all_that_it_lists_has_a_docstring():
    things = {name: resolve_name(name) for name in LISTED}
    methods = {
        f"{name}.{member}": value
        for name, thing in things.items()
        for member, value in public_members(thing).items()
        if inspect.isfunction(value)
    }
    assert [name for name, thing in (things | methods).items() if not thing.__doc__] == []
