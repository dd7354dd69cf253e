"""Numbered pages. The API's own bookmark is an object, which no address can carry."""

import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from fluentsched.admin.answers import Fields, Refusal

T = TypeVar("T")
Reader = Callable[..., Awaitable[list[T]]]

PAGE_SIZE = 50
LAST_PAGE = 100
# Rows are made into objects on the loop, which may be a worker's, and many that are alive at once
# bring on full garbage collections.
_STRIDE = 100
_SEARCH_SECONDS = 3


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    number: int
    has_more: bool
    is_cut_short: bool = False
    """Whether a search ran out of time, so that more may match."""

    @property
    def is_deepest(self) -> bool:
        return self.number == LAST_PAGE


async def read_page(query: Fields, read: Reader[T]) -> Page[T]:
    number = _number(query.get("page") or "1")
    deadline = time.monotonic() + _SEARCH_SECONDS
    items: list[T] = []
    after, to_skip = None, (number - 1) * PAGE_SIZE
    while limit := min(to_skip + PAGE_SIZE + 1 - len(items), _STRIDE):
        found = await read(limit=limit, after=after)
        items += found[to_skip:]
        to_skip = max(to_skip - len(found), 0)
        if len(found) == limit:
            after = found[-1]
        elif (after := getattr(found, "stopped_at", None)) is None:
            break
        elif time.monotonic() > deadline:
            return Page(items, number, has_more=False, is_cut_short=True)
    return Page(items[:PAGE_SIZE], number, has_more=len(items) > PAGE_SIZE)


def _number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= LAST_PAGE):
        raise Refusal(400, f"A page is a number from 1 to {LAST_PAGE}, not {text!r:.40}.")
    return int(text)
