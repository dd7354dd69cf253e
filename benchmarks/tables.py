"""Figures and tables as Markdown that also reads well in a terminal."""

from collections.abc import Iterator, Sequence
from statistics import median

TIMES = "\N{MULTIPLICATION SIGN}"

Rows = Iterator[list[str]]
Rounds = list[dict[str, float]]


def number(value: float) -> str:
    """To three significant digits."""
    return f"{float(f'{value:.3g}'):,.0f}" if abs(value) >= 99.95 else f"{value:.3g}"


def spread(values: Sequence[float]) -> str:
    """The median, with the least and the most."""
    if len(values) == 1:
        return number(values[0])
    return f"{number(median(values))} ({number(min(values))} to {number(max(values))})"


def table(head: Sequence[str], rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(head, *rows, strict=True)]
    lines = [head, ["-" * width for width in widths], *rows]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def verdict(holds: bool) -> str:
    return "yes" if holds else "NO"


def growth_row(title: str, name: str, small: Rounds, large: Rounds, most: float) -> list[str]:
    """A figure at two sizes, their ratio, and whether that is within `most`."""
    before, after = [each[name] for each in small], [each[name] for each in large]
    ratio = median(after) / median(before)
    target = f"at most {most} {TIMES}"
    return [title, spread(before), spread(after), number(ratio), target, verdict(ratio <= most)]
