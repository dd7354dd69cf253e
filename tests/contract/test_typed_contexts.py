"""Dataclasses and pydantic models as contexts. Every annotation in this file is text."""

from __future__ import annotations

import functools
import subprocess
import sys
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal, NamedTuple, NewType, TypedDict
from uuid import UUID

import pendulum
import pydantic
import pytest

from fluentsched import ContextError

if TYPE_CHECKING:
    from fractions import Fraction

Customer = NewType("Customer", int)


class Plan(Enum):
    FREE = 0
    PAID = 1


class Point(NamedTuple):
    x: int
    on: date


class Keys(TypedDict):
    id: int


@dataclass
class Invoice:
    customer: Customer
    amount: Decimal
    due: date
    lines: list[Invoice] = field(default_factory=list)

    def __post_init__(self):
        if self.amount < 0:
            raise ValueError("an amount cannot be negative")


class Order(pydantic.BaseModel, strict=True):
    order_id: int = pydantic.Field(alias="orderId")
    placed: datetime
    amounts: list[Decimal]


@dataclass(frozen=True, slots=True, kw_only=True)
class Everything:
    at: datetime
    local: pendulum.DateTime
    opens: time
    span: timedelta
    id: UUID
    file: Path
    plan: Plan
    point: Point
    pair: tuple[int, Decimal]
    tags: frozenset[str]
    by_day: dict[date, tuple[Decimal, ...]]
    by_id: dict[int, Invoice | None]
    either: Decimal | str
    mode: Literal["a", "b"]
    ratio: Annotated[float, "note"]
    keys: Keys
    anything: Any
    order: Order
    derived: int = field(init=False, default=3)


@dataclass
class Unreadable:
    share: Fraction


INVOICE = Invoice(7, Decimal("9.90"), date(2027, 3, 1))
STORED = {"customer": 7, "amount": "9.90", "due": "2027-03-01", "lines": []}
ORDER = Order(orderId=1, placed=datetime(2027, 1, 1, tzinfo=UTC), amounts=[Decimal("1.10")])
EVERYTHING = Everything(
    at=datetime(2027, 1, 1, 9, 30),
    local=pendulum.datetime(2027, 7, 1, tz="Europe/Paris"),
    opens=time(9),
    span=timedelta(days=2, microseconds=5),
    id=UUID(int=5),
    file=Path("a/b"),
    plan=Plan.FREE,
    point=Point(1, date(2027, 1, 1)),
    pair=(1, Decimal("2.0")),
    tags=frozenset("abc"),
    by_day={date(2027, 1, 1): (Decimal(1), Decimal(2))},
    by_id={-1: None, 2: replace(INVOICE, lines=[INVOICE])},
    either="7",
    mode="b",
    ratio=2,
    keys={"id": 1},
    anything=[{"a": None}],
    order=ORDER,
)


@pytest.fixture
def deliver(scheduler, clock):
    """What a handler that is annotated so is given or, if it fails, its error."""

    async def deliver(annotation, context, *, is_known=True):
        given = []

        def handler(context):
            given.append(context)

        handler.__annotations__["context"] = annotation
        scheduler.expect_handler(name := f"h{len(scheduler.handler_names)}")
        if is_known:
            scheduler.handler(name=name)(handler)
        timer = await scheduler.after("1s").call(name, context)
        if not is_known:
            scheduler.handler(name=name)(handler)
        await clock.advance("1h", raise_errors=False)
        [run] = await scheduler.history(timer.key)
        if run.outcome == "succeeded":
            return given[0]
        assert (given, (await scheduler.get(timer.key)).context) == ([], timer.context)
        return run.error.splitlines()[-1]

    return deliver


async def test_a_model_is_stored_as_plain_json_and_rebuilt(scheduler, deliver):
    for context in INVOICE, ORDER, EVERYTHING:
        assert await deliver(type(context), context) == context
    assert await deliver("Invoice | None", STORED) == INVOICE
    assert await deliver("'Invoice | None'", None) is None
    assert await deliver("Order | Invoice", INVOICE) == INVOICE
    assert (await scheduler.after("1h").call("h0", INVOICE)).context == STORED


async def test_a_repeating_timers_key_comes_from_the_json(scheduler, runs):
    timers = [await scheduler.every("1h").call("note", each) for each in (INVOICE, STORED)]
    assert timers[0].key == timers[1].key


async def test_other_annotations_get_plain_json(deliver):
    for annotation in "dict[str, int]", "Keys", "Any", "int", None:
        assert await deliver(annotation, INVOICE) == STORED, annotation
    for context in INVOICE, STORED:
        assert await deliver("Invoice | dict", context) == context


async def test_an_annotation_that_cannot_be_evaluated_takes_only_json(deliver):
    for annotation in "Fraction", "1 +", "1 / 0", "Invoice | Fraction":
        assert await deliver(annotation, STORED) == STORED
        with pytest.raises(ContextError, match="'context' cannot be evaluated"):
            await deliver(annotation, INVOICE)


async def test_what_does_not_fit_fails_at_once_and_names_the_field(scheduler, deliver):
    assert await deliver(Everything, EVERYTHING) == EVERYTHING
    everything = (await scheduler.after("1y").call("h0", EVERYTHING)).context
    for annotation, context, words in [
        (Invoice, STORED | {"amount": "lots"}, "context.amount should be Decimal, not 'lots'"),
        (Invoice, STORED | {"customer": "7"}, "context.customer should be int, not '7'"),
        (Invoice, STORED | {"customer": True}, "context.customer should be int, not True"),
        (Invoice, STORED | {"due": None}, "context.due should be date, not None"),
        (Invoice, STORED | {"lines": [{"customer": 1}]}, "context.lines[0].amount is missing"),
        (Invoice, STORED | {"total": 1}, "context.total is not a field of Invoice"),
        (Invoice, STORED | {"amount": -1}, "context is refused by Invoice: an amount cannot be"),
        (Invoice, None, "context should be Invoice, not None"),
        (
            Order,
            {"orderId": 1, "amounts": ["x"]},
            "context.placed: Field required; context.amounts.0",
        ),
        (Everything, everything | {"mode": "c"}, "context.mode should be one of ('a', 'b')"),
        (Everything, everything | {"pair": [1]}, "context.pair should have 2 items, not 1"),
        (Unreadable, {"share": 1}, "context.share cannot be rebuilt, as its annotation in"),
    ]:
        with pytest.raises(ContextError) as refusal:
            await deliver(annotation, context)
        assert words in str(refusal.value)
        error = await deliver(annotation, context, is_known=False)
        assert f"does not fit its annotation: {words}" in error


async def test_a_model_that_cannot_be_stored_is_refused(scheduler, runs):
    class Login(pydantic.BaseModel):
        password: pydantic.SecretStr

    looped = replace(INVOICE, lines=[])
    looped.lines.append(looped)
    for context, words in [
        (replace(INVOICE, customer=b"7"), r"context\['customer'\] is of type bytes"),
        (looped, "context contains itself"),
        (Login(password="sesame"), r"context\.password is a secret"),
        (Invoice, "context is of type type"),
        ({"invoice": INVOICE}, r"context\['invoice'\] is of type Invoice"),
    ]:
        with pytest.raises(ContextError, match=words):
            await scheduler.now().call("note", context)
    assert await scheduler.timers() == []


async def test_every_kind_of_handler_and_a_local_class(scheduler, clock):
    given = []

    @dataclass
    class Local:
        id: int

    class Shop:
        async def method(self, invoice: Invoice, run: Fraction):
            given.append(invoice)

        def __call__(self, run, *, ctx: Invoice):
            given.append(ctx)

    async def local(context: Local):
        given.append(context)

    @scheduler.around
    def wrapper(run, context):
        assert isinstance(context, dict)
        yield

    scheduler.handler(local)
    method = Shop().method
    hidden = functools.wraps(method)(lambda *arguments: method(*arguments))
    for place, function in enumerate([method, Shop(), functools.partial(method), hidden]):
        scheduler.handler(name=f"h{place}")(function)
        await scheduler.now().call(f"h{place}", INVOICE)
    scheduler.provide("db", dict)
    await scheduler.after("1s").call(local, Local(1))
    await clock.advance("1s")
    assert given == [*[INVOICE] * 4, Local(1)]


def test_pydantic_is_not_imported():
    program = "import sys, fluentsched.sync; sys.exit('pydantic' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program], check=False).returncode == 0


async def test_a_hook_hears_of_a_context_that_does_not_fit(scheduler, clock):
    heard = []
    await scheduler.after("1s").call("bill", {"customer": 7})

    @scheduler.handler(name="bill")
    def bill(context: Invoice): ...

    @scheduler.on_failure
    def page(run, context):
        heard.append((run.attempt, context))

    await clock.advance("1h", raise_errors=False)
    assert heard == [(1, {"customer": 7})]
