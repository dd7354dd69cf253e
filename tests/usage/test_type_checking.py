"""A type checker refuses the wrong context for a handler, and only that."""

import re
import subprocess
import sys

import pytest

from tests.usage.running import ROOT

PROGRAM = """
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypedDict, assert_type

from fluentsched import Event, Run, Scheduler, Timer

scheduler = Scheduler()

@dataclass
class Invoice:
    customer: int

class Keys(TypedDict):
    id: int

@scheduler.handler(retry_on=(OSError,), keep_result=True)
async def bill(context: Invoice, db: int) -> None: ...
@scheduler.every("1h")
def second(run: Run, order: Invoice) -> None: ...
def after_provided(db: int, context: Invoice) -> None: ...
def by_keyword(*, ctx: Invoice) -> None: ...
def untyped(context: dict[str, Any]) -> None: ...
def keyed(context: Keys) -> None: ...
def bare() -> None: ...
def others(events: list[Event], run: Run, unschedule: Callable[[], bool]) -> None: ...

async def main(invoice: Invoice) -> None:
    now, orders = scheduler.now(), scheduler.subscribe("order")
    assert_type(await now.call(bill, invoice, connection=None), Timer)
    assert_type(scheduler.sync.now().call(handler=bill, context=invoice), Timer)
    await now.call(second, invoice)
    await now.call(after_provided, invoice)
    await now.call(by_keyword, invoice)
    await now.call(untyped, {"a": 1, "b": "c"})
    await now.call(keyed, {"id": 1})
    await now.call(keyed, Keys(id=1))
    await now.call(bare)
    await now.call(bare, 3)
    await orders.call(others, {"a": 1})
    await now.call("bill")
    await now.call("bill", 3)

    await now.call(bill, {"customer": 7})  # refused
    await now.call(second, 3)  # refused
    await now.call(after_provided, "7")  # refused
    await now.call(by_keyword, 3)  # refused
    await now.call(untyped, invoice)  # refused
    await now.call(keyed, invoice)  # refused
    await orders.call(bill, 3)  # refused
    scheduler.sync.now().call(bill, 3)  # refused
    scheduler.sync.subscribe().call(bill, 3)  # refused
"""


@pytest.mark.slow
def test_call_is_generic(tmp_path):
    (program := tmp_path / "program.py").write_text(PROGRAM)
    command = sys.executable, "-m", "mypy", "--strict", program
    report = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False).stdout
    refused = {n for n, line in enumerate(PROGRAM.splitlines(), 1) if line.endswith("# refused")}
    assert set(map(int, re.findall(r"program\.py:(\d+): error", report))) == refused, report
