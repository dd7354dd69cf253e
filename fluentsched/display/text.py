"""Values as short text that is safe to print, the same in a terminal, a browser and a notebook."""

import re
from datetime import UTC, datetime

from fluentsched.runtime.causes import cause, group_size

# Controls, marks that reorder or hide text, and what is no character at all, such as a byte that
# was not UTF-8. The two joiners, which emoji and Persian need, are left alone.
_UNSEEN = re.compile(
    r"[\x00-\x1f\x7f-\x9f\xad\u061c\u180e\u200b\u200e\u200f\u2028-\u202e\u2060-\u206f"
    r"\ud800-\udfff\ufeff\ufff9-\ufffb\ufffe\uffff\U000e0000-\U000e007f]"
)
# A space that cannot be seen or counted: at either end, or beside another.
_STRAY_SPACE = re.compile(r"\A | \Z| (?= )|(?<= ) ")
_LIKE_A_SPACE = re.compile(r"[^\S ]|␣")

_UNITS = (("y", 31_557_600), ("d", 86_400), ("h", 3_600), ("min", 60), ("s", 1))


def line(text: str, most: int | None = None) -> str:
    """Put text on one line of at most `most` characters, with control characters spelled out."""
    if most is not None and len(text) > most:
        text = f"{text[: most - 1]}…"
    return _UNSEEN.sub(_escape, text)


def lines(text: str) -> str:
    """Do as `line` does, but keep line ends and indentation."""
    return "\n".join(line(row.expandtabs(4)) for row in re.split("\r?\n", text))


def name(text: str) -> str:
    """Do as `line` does, and show stray spaces, so that two different keys never look alike."""
    return _STRAY_SPACE.sub("␣", _LIKE_A_SPACE.sub(_escape, line(text)))


def _escape(match: re.Match[str]) -> str:
    return ascii(match[0])[1:-1]


def headline(error: str | None) -> str:
    """Return an error's cause, and say so if that is one member of a group."""
    if not (size := group_size(error)):
        return cause(error)
    return f"{cause(error)} ({'in' if size == 1 else f'1 of {size} in'} a group)"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def duration(seconds: float) -> str:
    """Write one unit, or two where the second matters: `40 ms`, `2.5 s`, `3 h 5 min`, `12 d`."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms" if seconds >= 0.001 else "<1 ms"
    if seconds < 10:
        return f"{seconds:.2g} s"
    parts: list[tuple[int, str]] = []
    left = round(seconds)
    for unit, size in _UNITS:
        count, left = divmod(left, size)
        if count or parts:
            parts.append((count, unit))
    return " ".join(f"{n:,} {unit}" for n, unit in parts[: 2 if parts[0][0] < 10 else 1] if n)


def between(start: datetime, end: datetime) -> float:
    """Return the elapsed seconds, whatever the clocks did."""
    return end.timestamp() - start.timestamp()


def elapsed(start: datetime | None, end: datetime | None) -> str:
    return duration(between(start, end)) if start and end else ""


def relative(at: datetime, now: datetime | None = None) -> str:
    if not (seconds := round(between(now or datetime.now(UTC), at))):
        return "now"
    return f"in {duration(seconds)}" if seconds > 0 else f"{duration(-seconds)} ago"


def moment(at: datetime | None) -> str:
    return "" if at is None else f"{at.date()} {at:%H:%M:%S} {at.tzname()}"


def dated(at: datetime) -> str:
    return f"{at:%a} {moment(at)}"
