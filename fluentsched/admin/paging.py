"""Numbered pages. The API's own bookmark is an object, which no address can carry."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from fluentsched.admin.answers import Fields, Refusal

T = TypeVar("T")
Reader = Callable[..., Awaitable[list[T]]]

PAGE_SIZE = 50
LAST_PAGE = 100
_STRIDE = 500


@dataclass(frozen=True)
class Page(Generic[T]):
    items: list[T]
    number: int
    has_more: bool

    @property
    def is_deepest(self) -> bool:
        return self.number == LAST_PAGE


async def read_page(query: Fields, read: Reader[T]) -> Page[T]:
    number = _number(query.get("page") or "1")
    after, to_skip = None, (number - 1) * PAGE_SIZE
    while to_skip:
        if not (skipped := await read(limit=min(to_skip, _STRIDE), after=after)):
            return Page([], number, has_more=False)
        after, to_skip = skipped[-1], to_skip - len(skipped)
    items = await read(limit=PAGE_SIZE + 1, after=after)
    return Page(items[:PAGE_SIZE], number, has_more=len(items) > PAGE_SIZE)


def _number(text: str) -> int:
    if not (text.isdecimal() and len(text) < 10 and 1 <= int(text) <= LAST_PAGE):
        raise Refusal(400, f"A page is a number from 1 to {LAST_PAGE}, not {text!r:.40}.")
    return int(text)
