"""From Python 3.14, an annotation is evaluated only when something asks for it."""

import sys
import tomllib

import pytest

from tests.conftest import require
from tests.servers import find_program
from tests.usage.running import ROOT, run

PROGRAM = """
import functools
from dataclasses import dataclass, field
from datetime import date
from typing import TYPE_CHECKING

from fluentsched import Scheduler

if TYPE_CHECKING:
    from shop import Order, Trace

sync = Scheduler(":memory:").sync

@sync.around
def trace(run: Trace) -> Trace.Span:
    yield

@sync.every("1day")
def plain(order: Order | None) -> Order:
    print(order)

class Shop:
    async def method(self, order: Order): print(order)
    def __call__(self, order: Order): print(order)

handlers = {
    "plain": plain,
    "method": Shop().method,
    "object": Shop(),
    "partial": functools.partial(plain),
    "decorated": functools.wraps(plain)(lambda order: plain(order)),
}
with sync:
    for name, function in handlers.items():
        sync.handler(name)(function)
        sync.wait(sync.now().call(function, name).key)

@sync.handler
def typed(parcel: Parcel, run: Trace) -> Order:
    print(parcel.box.sent.year)

@dataclass
class Parcel:
    box: Box
    order: Order = field(init=False, default=None)

@dataclass
class Box:
    sent: date

with sync:
    sync.now().call(typed, Parcel(Box(date(2027, 1, 1)))).wait()
"""


@pytest.mark.slow
def test_an_annotation_may_name_what_only_a_type_checker_imports(tmp_path):
    require("python3.14")
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    for_it = "--python-version=3.14", "--only-binary=:all:", "--target=.", "--no-compile"
    run(sys.executable, "-m", "pip", "install", *for_it, *needed, cwd=tmp_path)
    python = find_program("python3.14")
    printed = run(python, "-c", PROGRAM, cwd=tmp_path, sees_checkout=True).stdout
    assert printed.split() == ["plain", "method", "object", "partial", "decorated", "2027"]
