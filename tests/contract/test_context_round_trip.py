"""A context arrives as it was given, or `call` refuses it."""

import io
import json
import re
from dataclasses import dataclass, field
from datetime import date, datetime
from decimal import Decimal
from typing import Any, Generic, Literal, TypedDict, TypeVar
from zoneinfo import ZoneInfo

import pytest
from pydantic import BaseModel, Field, SecretStr, field_validator

from fluentsched import ChainError, ContextError, Fail

T = TypeVar("T")


@dataclass
class Charge:
    cents: int


@dataclass
class Refund:
    cents: int


@dataclass
class Batch:
    steps: list[Charge | Refund]


@dataclass
class Box(Generic[T]):
    value: T


@dataclass
class Price(Box[Decimal]):
    pass


class Line(TypedDict):
    price: Decimal


@dataclass
class Counted:
    seen: int = field(default=0, init=False)

    def once(self):
        self.seen += 1
        return self


class Aliased(BaseModel):
    dry_run: bool = Field(False, serialization_alias="dryRun")
    amount: int = Field(0, validation_alias="amountCents")
    discount: int = Field(0, exclude=True)
    keys: frozenset[SecretStr] = frozenset()


class Item(BaseModel):
    price: int


class SaleItem(Item):
    discount: int


class Cart(BaseModel):
    item: Item


class Cents(BaseModel):
    amount: int

    @field_validator("amount")
    @classmethod
    def to_cents(cls, amount):
        return amount * 100


@dataclass
class And:
    args: "list[And | Or | str]"
    op: Literal["and"] = "and"


@dataclass
class Or:
    args: "list[And | Or | str]"
    op: Literal["or"] = "or"


@pytest.fixture
def handle(scheduler):
    """Register a handler named `h` with an annotation, and return what it gets."""

    def handle(annotation):
        given = []

        async def h(context):
            given.append(context)

        h.__annotations__["context"] = annotation
        scheduler.handler(h)
        return given

    return handle


@pytest.mark.parametrize(
    ("annotation", "context"),
    [
        (Charge | Refund, Refund(500)),
        (Batch, Batch([Refund(1), Charge(1)])),
        (Box[Decimal], Box(Decimal("9.90"))),
        (Price, Price(Decimal("9.90"))),
        (Box[Line], Box({"price": Decimal("9.90")})),
        (Box[datetime | date], Box(date(2027, 3, 1))),
        (Box[str | Decimal], Box(Decimal(7))),
        (Box[Charge | dict[str, int]], Box({"cents": 1})),
        (Box[datetime], Box(datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Oslo")))),
        (Box[datetime], Box(datetime(2027, 3, 28, 2, 30, tzinfo=ZoneInfo("Europe/Oslo")))),
        (Any, {"pair": (1, [2, ()])}),
    ],
)
async def test_it_arrives_as_given(scheduler, clock, handle, annotation, context):
    given = handle(annotation)
    await scheduler.now().call("h", context)
    await clock.advance("1s")
    assert repr(given) == repr([context])


@pytest.mark.parametrize(
    ("annotation", "context", "words"),
    [
        (Aliased, Aliased(dry_run=True), "context.dry_run is True, but would arrive as False"),
        (Aliased, Aliased(amountCents=990), "context.amount is 990, but would arrive as 0"),
        (Aliased, Aliased(discount=30), "context.discount is 30"),
        (Aliased, Aliased(keys={"sesame"}), "context.keys.0 is a secret"),
        (Cart, Cart(item=SaleItem(price=9, discount=3)), "context.item is SaleItem, but would"),
        (Cents, Cents(amount=5), "context.amount is 500, but would arrive as 50000"),
        (Counted, Counted().once(), "context.seen is 1"),
        (Charge, Refund(5), "context is Refund, but would arrive as Charge"),
        (Charge | Batch, Refund(5), "context was given as Refund"),
        (Box, Box({1: "a"}), "context.value would arrive without its key 1"),
        (Box, Box({1: "a", "1": "b"}), "context.value has two keys that are both '1'"),
    ],
)
async def test_or_it_is_refused(scheduler, handle, annotation, context, words):
    await scheduler.after("1h").with_key("k").call("h")
    handle(annotation)
    with pytest.raises(ContextError, match=re.escape(words)):
        await scheduler.now().call("h", context)
    with pytest.raises(ContextError, match=re.escape(words)):
        await scheduler.call_many([(scheduler.now(), "h", context)])
    with pytest.raises(ContextError, match=re.escape(words)):
        await scheduler.update("k", context=context)
    assert [timer.context for timer in await scheduler.timers()] == [None]


async def test_a_process_without_the_handler_names_and_checks_too(scheduler, clock, handle):
    with pytest.raises(ContextError, match="dry_run"):
        await scheduler.now().call("h", Aliased(dry_run=True))
    await scheduler.after("1s").call("h", Refund(5))
    await scheduler.after("2s").call("h", {"cents": 6})
    await scheduler.after("3s").with_key("other").call("h", Item(price=7))
    given = handle(Charge | Refund)
    await clock.advance("3s", raise_errors=False)
    assert given == [Refund(5), Charge(6)]
    assert "was given as Item" in (await scheduler.get("other")).error


async def test_the_member_outlasts_retries_failures_hooks_and_an_export(scheduler, clock):
    given, heard, keys = [], [], []

    @scheduler.handler(retries=1, rate="100/s", rate_key=keys.append)
    async def pay(context: Charge | Refund):
        given.append(context)
        raise Fail("closed") if len(given) > 1 else ConnectionError

    @scheduler.on_failure
    async def tell(run, context: Charge | Refund):
        heard.append(context)

    await scheduler.every("1d").with_key("k").call(pay, Refund(5))
    await clock.advance("25h", raise_errors=False)
    await scheduler.export(file := io.StringIO())
    lines = file.getvalue().splitlines()
    contexts = [each["context"] for each in map(json.loads, lines) if "context" in each]
    assert contexts == [{"cents": 5}] * 2
    await scheduler.unschedule("k")
    await scheduler.restore(lines)
    [failure] = await scheduler.failures()
    await scheduler.retry("k", run_id=failure.id)
    await clock.advance("1d", raise_errors=False)
    assert (given, heard) == ([Refund(5)] * 4, [Refund(5)] * 3)
    assert keys
    assert all(key == Refund(5) for key in keys)


async def test_an_edit_as_json_keeps_the_members(scheduler, clock, handle):
    given = handle(Charge | Refund | Batch)
    await scheduler.every("1h").with_key("k").call("h", Charge(1))
    for edit in Refund(2), {"cents": 3}, Batch([Charge(4), Refund(5)]):
        await scheduler.update("k", context=edit)
        await clock.advance("1h")
    with pytest.raises(ContextError, match=r"each item of context\['steps'\]"):
        await scheduler.update("k", context={"steps": [{"cents": 5}]})
    edit = {"steps": [{"cents": 4}, {"cents": 6}]}
    assert (await scheduler.update("k", context=edit)).context == edit
    await clock.advance("1h")
    batches = [Batch([Charge(4), Refund(cents)]) for cents in (5, 6)]
    assert given == [Refund(2), Refund(3), *batches]


async def test_a_refund_does_not_take_the_derived_key_of_a_charge(scheduler, handle):
    handle(Charge | Refund)
    await scheduler.every("1d").call("h", Charge(5))
    with pytest.raises(ContextError, match="with_key"):
        await scheduler.every("1d").call("h", Refund(5))


async def test_a_context_is_not_dropped_for_a_parameters_default(scheduler):
    @scheduler.handler
    def remind(user=None): ...

    await scheduler.after("1h").call(remind)
    with pytest.raises(ChainError, match="'user' keeps its default"):
        await scheduler.after("1h").call(remind, 42)


async def test_a_recursive_union_is_not_tried_in_every_combination(scheduler, clock, handle):
    rule, misfit = "x", 0
    for _ in range(45):
        rule, misfit = Or([rule]), {"args": [misfit]}
    await scheduler.after("3s").with_key("misfit").call("h", misfit)
    given = handle(And | Or)
    timer = await scheduler.after("1s").call("h", rule)
    await scheduler.after("2s").call("h", timer.context)
    with pytest.raises(ContextError, match="would not fit"):
        await scheduler.now().call("h", misfit)
    await clock.advance("3s", raise_errors=False)
    assert given == [rule, rule]
    assert "does not fit" in (await scheduler.get("misfit")).error


class Sweep(BaseModel):
    customer_id: int = Field(alias="customerId")
    dry_run: bool = Field(False, alias="dryRun")
    then: list["Sweep"] = []


@pytest.mark.parametrize(
    ("context", "refusal"),
    [
        (None, "would not fit"),
        ({"customerId": "x"}, "context.customerId"),
        ({"customerId": 1, "dry_run": True}, "context.dry_run would be ignored.*'dryRun'"),
        ({"customerId": 1, "then": [{"customerId": 2, "dry_run": True}]}, r"then\[0\].dry_run"),
    ],
)
async def test_a_plain_context_is_checked_against_the_model(scheduler, clock, context, refusal):
    got = []

    @scheduler.handler
    async def sweep(context: Sweep):
        got.append(context.dry_run)

    with pytest.raises(ContextError, match=refusal):
        await scheduler.now().call(sweep, context)
    await scheduler.now().call(sweep, {"customerId": 1, "dryRun": True, "note": "no field"})
    await clock.advance("1s")
    assert got == [True]
