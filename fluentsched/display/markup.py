"""Building HTML. Whatever is not `Html` already is text, and is escaped."""

from collections.abc import Mapping
from functools import cache
from html import escape
from importlib.resources import files

from fluentsched.display.text import line, lines

# Notebooks typeset what stands between dollar signs. These stop MathJax 2, and 3 and later.
_NO_MATH = "tex2jax_ignore mathjax_ignore"


class Html(str):
    """Markup that is safe as it is."""


def tag(name: str, *children: str, kind: str = "") -> Html:
    """An element, of the CSS class `kind`."""
    inside = "".join(
        child if isinstance(child, Html) else escape(line(child)) for child in children
    )
    attribute = f' class="{escape(kind)}"' if kind else ""
    return Html(f"<{name}{attribute}>{inside}</{name}>")


def view(*children: str) -> str:
    """One whole output of a cell."""
    return str(tag("div", tag("style", _style()), *children, kind=f"fluentsched {_NO_MATH}"))


def card(title: str, *children: str, status: str = "") -> str:
    heading = tag("div", tag("strong", title), " ", badge(status) if status else "", kind="fs-head")
    return view(tag("div", heading, *children, kind="fs-card"))


def badge(status: str) -> Html:
    return tag("span", status.replace("_", " "), kind=f"fs-badge fs-{status}")


def note(*children: str) -> Html:
    return tag("div", *children, kind="fs-note")


def facts(values: Mapping[str, str | None]) -> Html:
    """Labelled values, without those that are empty."""
    rows = (tag("tr", tag("th", name), tag("td", value)) for name, value in values.items() if value)
    return tag("table", *rows, kind="fs-facts")


def preformatted(text: str) -> Html:
    return tag("pre", Html(escape(lines(text))))


@cache
def _style() -> Html:
    # Every output carries a copy, so it goes without its comments and indentation.
    rows = files(__package__).joinpath("style.css").read_text("utf-8").splitlines()
    return Html("".join(row.strip() for row in rows if not row.startswith("/*")))
