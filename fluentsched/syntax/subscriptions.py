"""What a subscription asks for, as a topic and in English."""

import json
from collections.abc import Sequence
from itertools import product
from typing import NamedTuple

from fluentsched.syntax.english.phrases import describe_duration
from fluentsched.timemath.duration import SECOND, Duration


class Interest(NamedTuple):
    type: str | None = None
    entity: str | None = None
    ancestor: str | None = None
    exclude_own: bool = False
    batch: int = 1
    within: int = SECOND
    ack_limit: int | None = None

    @property
    def topic(self) -> str:
        """Return its filters as text. Stores match this exactly, so it must never change."""
        filters = _clause("", self.type), _clause("entity ", self.entity)
        return "".join(("subscribe", *filters, _clause("ancestor ", self.ancestor)))

    def explain(self) -> str:
        english = "On every event" if self.type is None else f"On every {self.type!r} event"
        if self.entity is not None:
            english += f" about {self.entity!r}"
        if self.ancestor is not None:
            english += f" under {self.ancestor!r}"
        if self.exclude_own:
            english += ", except its own"
        if (size := min(self.batch, self.ack_limit or self.batch)) > 1:
            wait = f" within {describe_duration(Duration(micros=self.within))}"
            english += f", in batches of up to {size:,}{wait if self.within else ''}"
        if self.ack_limit is not None:
            english += f", at most {self.ack_limit:,} at a time"
        return english


def topics(type: str, entity: str | None, ancestors: Sequence[str]) -> list[str]:
    """Return every topic that an event matches, so that other subscriptions cost it nothing."""
    parts = type.split(".")
    types = [_clause("", ".".join(parts[:depth]) or None) for depth in range(len(parts) + 1)]
    entities = {_clause("entity ", each) for each in (None, entity)}
    above = {_clause("ancestor ", each) for each in (None, *ancestors)}
    return list(map("".join, product(["subscribe"], types, entities, above)))


_quote = json.JSONEncoder(ensure_ascii=False).encode


def _clause(word: str, value: str | None) -> str:
    return "" if value is None else f" {word}{_quote(value)}"
