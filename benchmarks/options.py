"""Command-line options that the benchmarks have in common."""

import math
from argparse import ArgumentParser, ArgumentTypeError, RawDescriptionHelpFormatter
from collections.abc import Iterable

from benchmarks.stores import TITLES


def common_parser(program: str, description: str | None, rounds: int = 3) -> ArgumentParser:
    parser = ArgumentParser(
        f"python -m {program}", description=description, formatter_class=RawDescriptionHelpFormatter
    )
    add_choice(parser, "--store", TITLES)
    parser.add_argument("--rounds", type=count, default=rounds, help=f"default: {rounds}")
    return parser


def add_choice(parser: ArgumentParser, option: str, choices: Iterable[str]) -> None:
    names = list(dict.fromkeys(choices))
    text = f"any of {', '.join(names)}; default: all"
    parser.add_argument(option, nargs="+", choices=names, default=names, metavar="NAME", help=text)


def amount(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise ArgumentTypeError(f"must be above zero, not {text}")
    return float(text)


def count(text: str) -> int:
    amount(text)
    return int(text)
