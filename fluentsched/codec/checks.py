"""Checks on the plain values that come from users: names, choices, counts and error texts."""

from fluentsched.errors import ChainError
from fluentsched.runtime.causes import shortened

MAX_NAME_BYTES = 512
_LONGEST_ERROR = 8_000


def check_name(name: object, what: str) -> str:
    if not isinstance(name, str):
        raise ChainError(f"{_one(what)} is a string, not {type(name).__name__}: {name!r:.60}")
    if not name:
        raise ChainError(f"{_one(what)} cannot be empty")
    try:
        size = len(name[: MAX_NAME_BYTES + 1].encode())
    except UnicodeEncodeError:
        raise ChainError(f"the {what} {name!r:.60} has half of a surrogate pair") from None
    if size > MAX_NAME_BYTES:
        raise ChainError(f"{_one(what)} has at most {MAX_NAME_BYTES} bytes: {name[:40]!r}...")
    if "\0" in name:
        raise ChainError(f"the {what} {name!r:.60} has a NUL character")
    return name


def check_choice(value: object, choices: tuple[str, ...], what: str) -> None:
    if value not in choices:
        raise ChainError(f"{what} is one of {', '.join(map(repr, choices))}, not {value!r:.60}")


def check_count(value: object, what: str, *, least: int, most: int = 2**31 - 1) -> int:
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise ChainError(f"{what} is a whole number from {least} to {most:,}, not {value!r:.60}")
    return value


def storable(text: str) -> str:
    """Both ends of an error's text, in characters that every store can hold."""
    text = shortened(text, _LONGEST_ERROR)
    return text.replace("\0", "\\0").encode(errors="backslashreplace").decode()


def _one(what: str) -> str:
    return f"{'an' if what[0] in 'aeiou' else 'a'} {what}"
