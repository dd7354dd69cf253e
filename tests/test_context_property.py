"""Any context that `call` accepts comes back equal, for random annotations and values."""

import random
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import make_dataclass
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum, IntEnum
from itertools import count
from pathlib import Path
from typing import Any, NamedTuple, TypedDict
from uuid import UUID
from zoneinfo import ZoneInfo

import pydantic
import pytest

from fluentsched import ContextError, Scheduler
from fluentsched.testing import override

Colour = Enum("Colour", {"RED": "7", "BLUE": 1})
Size = IntEnum("Size", ["SMALL", "LARGE"])

# Many of these look alike in JSON.
LEAVES = {
    int: [0, 1, 7, -(2**70)],
    bool: [True, False],
    float: [1.0, 0.1, 1e300, float("nan"), float("inf")],
    str: ["", "7", "é\0", "2027-03-01"],
    Decimal: [Decimal(7), Decimal("9.90"), Decimal("NaN")],
    date: [date(2027, 3, 1)],
    datetime: [
        datetime(2027, 3, 1),
        datetime(2027, 3, 1, 9, 0, 0, 1, tzinfo=UTC),
        datetime(2027, 7, 1, tzinfo=ZoneInfo("Europe/Oslo")),
    ],
    time: [time(9), time(9, tzinfo=UTC)],
    timedelta: [timedelta(seconds=7), timedelta(days=999_999, microseconds=1)],
    UUID: [UUID(int=7)],
    Path: [Path("7")],
    Colour: list(Colour),
    Size: list(Size),
    Any: [None, 7, (1, [2]), {1: 2}, {"a": ()}, Decimal(7), {7}],
}


class Shapes:
    """Each method gives an annotation, and a function that makes values of it."""

    def __init__(self, seed):
        self.random, self.numbers = random.Random(seed), count()

    def leaf(self, *_):
        kind = self.random.choice(list(LEAVES))
        return kind, lambda: self.random.choice(LEAVES[kind])

    def any(self, depth):
        makers = [self.leaf, self.container, self.record, self.model, self.union]
        return self.random.choice(makers if depth else [self.leaf])(depth - 1)

    def container(self, depth):
        kind, make = self.any(depth)
        of_keys = self.random.choice([str, int, date, Colour, Decimal])

        def some():
            return [make() for _ in range(self.random.randrange(3))]

        def key():
            return self.random.choice([each for each in LEAVES[of_keys] if str(each) != "NaN"])

        return self.random.choice(
            [
                (list[kind], some),
                (tuple[kind, ...], lambda: tuple(some())),
                (Sequence[kind], lambda: self.random.choice([list, tuple])(some())),
                (dict[of_keys, kind], lambda: {key(): each for each in some()}),
                (frozenset[of_keys], lambda: frozenset([key(), key()])),
                (kind | None, lambda: self.random.choice([None, make()])),
            ]
        )

    def record(self, depth):
        kind, make = self.any(depth)
        keys, row = TypedDict("Keys", {"a": kind}), NamedTuple("Row", [("a", kind)])
        return self.random.choice([(keys, lambda: {"a": make()}), (row, lambda: row(make()))])

    def model(self, depth):
        (kind, make), name = self.any(depth), f"Model{next(self.numbers)}"
        if self.random.random() < 0.25:
            kind, make = self.union(0, self.leaf)
            options = self.random.choice([{}, {}, {"exclude": True}, {"serialization_alias": "b"}])
            model = pydantic.create_model(name, a=(kind, pydantic.Field(None, **options)))
        else:
            model = make_dataclass(name, [("a", kind)])
        return model, lambda: model(a=make())

    def union(self, depth, member=None):
        (one, make_one), (other, make_other) = ((member or self.any)(depth) for _ in range(2))
        return one | other, lambda: self.random.choice([make_one, make_other])()


@pytest.mark.parametrize("seed", range(3))
def test_any_context_that_is_accepted_comes_back_equal(seed):
    shapes, scheduler = Shapes(seed), Scheduler(timezone="UTC")
    sent, arrived = {}, {}
    with override(scheduler) as clock:
        for number in range(100):
            is_typed = number % 5
            kind, make = shapes.union(2, shapes.model) if is_typed else shapes.container(1)

            def handler(context, run):
                arrived[run.key] = context

            handler.__annotations__["context"] = kind if is_typed else Any
            scheduler.handler(name=f"h{number}")(handler)
            for _ in range(3):
                with suppress(ContextError, pydantic.ValidationError):
                    context = make() if is_typed else [make()]
                    sent[scheduler.sync.now().call(f"h{number}", context).key] = context
        clock.advance("1s")
    assert arrived == sent
    assert 150 < len(sent) < 300, "most are accepted, and some are refused"
