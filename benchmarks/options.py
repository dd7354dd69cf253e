"""Command-line options that the benchmarks have in common."""

import math
from argparse import ArgumentParser, ArgumentTypeError
from collections.abc import Iterable, Sequence

from benchmarks.stores import TITLES


def common_parser(program: str, description: str | None) -> ArgumentParser:
    parser = ArgumentParser(f"python -m {program}", description=description)
    add_choice(parser, "--store", TITLES)
    parser.add_argument("--rounds", type=count, default=3, help="default: 3")
    return parser


def add_choice(
    parser: ArgumentParser, option: str, choices: Iterable[str], but: Sequence[str] = ()
) -> None:
    names = list(dict.fromkeys(choices))
    text = f"any of {', '.join(names)}; default: all{' but ' if but else ''}{', '.join(but)}"
    default = [name for name in names if name not in but]
    parser.add_argument(
        option, nargs="+", choices=names, default=default, metavar="NAME", help=text
    )


def amount(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"must be above zero, not {text}")
    return float(text)


def count(text: str) -> int:
    amount(text)
    return int(text)
