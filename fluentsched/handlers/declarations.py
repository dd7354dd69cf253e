"""Timers that code declares, with a chain as a decorator."""

import json
from collections.abc import Mapping
from contextlib import suppress
from itertools import chain, count
from typing import NamedTuple

from fluentsched.codec.checks import check_name
from fluentsched.codec.options import digest, write_options
from fluentsched.codec.plan import Plan
from fluentsched.errors import ChainError, NeverFires
from fluentsched.runtime.clock import DAY, HOUR
from fluentsched.stores.rows import Declared
from fluentsched.syntax import check_finished
from fluentsched.timemath import series

# These instants are long ago, on every day of the week and in every season.
_OTHER_TIMES = [step * (53 * DAY + 3 * HOUR) for step in range(8)]


class Declaration(NamedTuple):
    plan: Plan
    row: Declared


def declarations_by_key(plans: Mapping[str, list[tuple[Plan, str]]]) -> dict[str, Declaration]:
    """Turn each handler's chains, with their zones, into declarations."""
    declarations: dict[str, Declaration] = {}
    for name, chains in plans.items():
        keys = chain([name], (f"{name}#{number}" for number in count(2)))
        for plan, zone in chains:
            key = plan.key or check_name(next(keys), "key")
            if key in declarations:
                raise ChainError(f"two timers are declared with the key {key!r}")
            declarations[key] = declaration(plan, key, name, zone)
    return declarations


def declaration(plan: Plan, key: str, handler: str, zone: str) -> Declaration:
    plan = plan._replace(key=key, if_exists="update", options=plan.options._replace(declared=True))
    text, options = plan.text, write_options(plan.options)
    return Declaration(plan, Declared(key, handler, text, zone, options, plan.lane, 0, "[]"))


def check_declarable(plan: Plan, zone: str, now: int) -> None:
    """Refuse a chain that never fires, but not one that only has no firing if it starts now."""
    expression = plan.expression
    if not plan.repeats:
        raise ChainError(
            "only a repeating chain is a decorator; to run once at each start, use cron('@start')"
        )
    check_finished(expression)
    if plan.kind != "timer":
        return
    for anchor in _OTHER_TIMES:
        with suppress(NeverFires):
            series(expression, anchor, zone).first()
            return
    if expression.calendar is None:  # Only the store knows which days a named one leaves open.
        series(expression, now, zone).first()


def fingerprint(row: Declared) -> str:
    return digest(json.dumps([row.handler, row.expression, row.zone, row.options, row.lane]))
