"""The grammar in `grammar/*.peg`, and the only module that knows parsimonious."""

from __future__ import annotations

import string
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from fluentsched.errors import ParseError
from fluentsched.syntax.error_messages import unreadable

if TYPE_CHECKING:
    from parsimonious.grammar import Grammar
    from parsimonious.nodes import Node

# str.lower() can change the length of a text, and so its columns.
_PLAIN = str.maketrans(
    dict(zip(string.ascii_uppercase, string.ascii_lowercase, strict=True))
    # These come along with text that is pasted from a file or a page.
    | {"\N{BYTE ORDER MARK}": " "}
    | dict.fromkeys("\N{EN DASH}\N{NON-BREAKING HYPHEN}\N{MINUS SIGN}", "-")
)
_building = threading.Lock()


@dataclass(frozen=True, slots=True)
class Phrase:
    """A phrase is what one named rule matched, with the named rules inside it."""

    rule: str
    source: str
    start: int
    end: int
    parts: tuple[Phrase, ...]

    @property
    def text(self) -> str:
        return self.source[self.start : self.end]

    @property
    def choice(self) -> Phrase:
        """Return the alternative that matched, in a rule that is a choice of other rules."""
        return self.parts[0]

    def find_all(self, *rules: str) -> Iterator[Phrase]:
        """Yield the outermost matches of these rules, from left to right."""
        for part in self.parts:
            if part.rule in rules:
                yield part
            else:
                yield from part.find_all(*rules)

    def find(self, *rules: str) -> Phrase | None:
        return next(self.find_all(*rules), None)

    def __getitem__(self, rule: str) -> Phrase:
        """Return the match of a rule that the grammar requires here."""
        return next(self.find_all(rule))

    def replaced_by(self, text: str) -> str:
        """Return the whole source, with this text in the phrase's place."""
        return self.source[: self.start] + text + self.source[self.end :]

    def error(self, problem: str, remedy: str = "") -> ParseError:
        """Return the error for a phrase that is well formed but means nothing."""
        return unreadable(self.source, f"{problem} at column {self.start + 1}", remedy)


def match(rule: str, text: str) -> Phrase | int:
    """Return the phrase, or else the furthest index that any attempt at the rule reached."""
    from parsimonious.exceptions import ParseError as NoMatch

    try:
        node = _grammar()[rule].parse(text.translate(_PLAIN))
    except NoMatch as failure:
        return max(failure.pos, 0)
    return next(_phrases(node, text))


def matches(rule: str, text: str) -> bool:
    return isinstance(match(rule, text), Phrase)


@cache
def vocabulary() -> tuple[str, ...]:
    """Return every word that the grammar spells out."""
    words = set()
    pending = list(_grammar().values())
    while pending:
        expression = pending.pop()
        words.add(getattr(expression, "literal", ""))
        pending += (member for member in getattr(expression, "members", ()) if not member.name)
    return tuple(sorted(word for word in words if word.isalpha()))


def _phrases(node: Node, source: str) -> Iterator[Phrase]:
    parts = (phrase for child in node.children for phrase in _phrases(child, source))
    if node.expr_name:
        yield Phrase(node.expr_name, source, node.start, node.end, tuple(parts))
    else:
        yield from parts


def _grammar() -> Grammar:
    with _building:
        return _build_grammar()


@cache
def _build_grammar() -> Grammar:
    # Import it late: a program that only passes datetimes never needs a parser.
    from importlib.resources import files

    from parsimonious.grammar import Grammar

    # A wheel has the folder inside the package, and a checkout beside it.
    packaged = files("fluentsched") / "grammar"
    folder = packaged if packaged.is_dir() else Path(__file__).parents[3] / "grammar"
    sources = sorted(folder.iterdir(), key=lambda file: file.name)
    return Grammar("\n".join(s.read_text("utf-8") for s in sources if s.name.endswith(".peg")))
