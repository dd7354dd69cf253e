"""Values as the page spells them."""

import json
import math
import re
from collections.abc import Callable
from datetime import datetime
from hashlib import blake2s

from markupsafe import Markup, escape

from fluentsched.display.text import (
    counted,
    duration,
    elapsed,
    headline,
    line,
    lines,
    name,
    relative,
)
from fluentsched.model import Histogram

_LONGEST_GIST = 300
_CARETS = re.compile(r"(?m)^[ |]+[~^]+\n")


def harmless(value: object) -> object:
    """Everything that a template prints passes through here, before it is escaped as HTML."""
    return value if isinstance(value, Markup) else lines(str(value))


def stamp(moment: datetime) -> str:
    return f"{moment.strftime('%a')} {moment.day} {moment.strftime('%b %Y, %H:%M:%S %Z')}"


def mean(histogram: Histogram) -> float | None:
    count = histogram.under[math.inf]
    return histogram.total / count if count else None


def number(count: int) -> str:
    return f"{count:,}"


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def gist(error: str | None) -> str:
    return line(headline(error), _LONGEST_GIST)


def traceback(error: str) -> Markup:
    """With its lines of carets marked, for a narrow screen to leave out."""
    return Markup(_CARETS.sub(r'<span class="carets">\g<0></span>', str(escape(lines(error)))))


def pretty(context: object) -> str:
    """JSON that has nothing unseen in it, and so can be edited and sent back."""
    text = json.dumps(context, indent=2, ensure_ascii=False)
    unseen = {each for each in set(text) if not each.isprintable()} - {"\n"}
    return text.translate({ord(each): json.dumps(each)[1:-1] for each in unseen})


def identity(*parts: object) -> str:
    """What lets the browser tell a row from its neighbours between two updates."""
    return blake2s(ascii(parts).encode(), digest_size=8).hexdigest()


FILTERS: dict[str, Callable[..., object]] = {
    function.__name__: function
    for function in (
        counted, duration, elapsed, gist, identity, line, mean, name, number, pretty,
        relative, sentence, stamp, traceback,
    )
}  # fmt: skip
