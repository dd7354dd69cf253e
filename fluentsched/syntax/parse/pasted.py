"""Reading what `cron` is given: a rule, or what another scheduler writes around or for one."""

from functools import lru_cache
from typing import NamedTuple

from fluentsched.errors import ChainError
from fluentsched.syntax.error_messages import quote
from fluentsched.syntax.limits import CACHE_SIZE
from fluentsched.syntax.parse.cron import checked_text, read_dialect, read_plain_cron, visit_cron
from fluentsched.syntax.parse.durations import visit_duration
from fluentsched.syntax.parse.parser import parse, unquoted
from fluentsched.syntax.parse.peg import Phrase
from fluentsched.syntax.parse.systemd import visit_event
from fluentsched.syntax.parse.zones import visit_zone
from fluentsched.timemath.cron import CronRule, OnStart
from fluentsched.timemath.duration import Duration

# The forms that say whose they are, by the names of their rules in the grammar.
_OWN_DIALECTS = {"aws_rule": "aws", "on_calendar": "systemd"}


class Pasted(NamedTuple):
    repeat: CronRule | OnStart | Duration
    zone: str | None


def read_pasted(text: str, dialect: str | None = None) -> Pasted:
    """The repeat that a text stands for, and its zone. Raises ParseError or ChainError."""
    return _read_text(checked_text(text), read_dialect(dialect))


@lru_cache(CACHE_SIZE)
def _read_text(text: str, dialect: str | None) -> Pasted:
    if dialect is None and (rule := read_plain_cron(text)):
        return Pasted(rule, None)
    text = unquoted(text)
    phrase = parse("pasted_text", text)
    if form := phrase.find(*_OWN_DIALECTS):
        own = _OWN_DIALECTS[form.rule]
        if dialect not in (None, own):
            raise ChainError(f"{quote(text)} is in the dialect {own!r}, not {dialect!r}")
        dialect = own
    if dialect == "systemd":
        event = parse("systemd_text", text)
        return Pasted(visit_event(event), _visit_zones(event))
    if interval := phrase.find("duration"):
        return Pasted(visit_duration(interval), _visit_zones(phrase))
    return Pasted(visit_cron(phrase, dialect), _visit_zones(phrase))


def _visit_zones(phrase: Phrase) -> str | None:
    zones = {visit_zone(name) for name in phrase.find_all("zone_name")}
    if len(zones) > 1:
        raise ChainError(f"{quote(phrase.source)} names two time zones")
    return next(iter(zones), None)
