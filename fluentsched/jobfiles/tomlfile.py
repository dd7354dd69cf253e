"""A TOML job file: what its keys mean, and how one is edited."""

import json
import re
import tomllib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path
from typing import Any
from uuid import uuid4

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable, Table

from fluentsched import Calendar, Chain, FluentschedError, NeverFires, Scheduler, Subscription
from fluentsched.jobfiles.model import (
    Invalid,
    Job,
    JobFile,
    ShellCommand,
    decode,
    names_a_zone,
    names_one_of,
    unknown,
)
from fluentsched.jobfiles.shell import check_context_fits, read_interpreter

_BOM = "\ufeff"
_KEY = r"""(?:[\w-]+|"(?:[^"\\]|\\.)*"|'[^']*')"""

MOST_JOBS = 1_000


_Kinds = Mapping[str, type]

_FILE: _Kinds = {"timezone": str, "dbus": str, "jobs": dict, "calendars": dict}
_CALENDAR: _Kinds = {"base": str, "closed": object, "opened": object, "weekend": str}
_LIMITS: _Kinds = {"timeout": str, "retries": int, "concurrency": int}
_FILTERS: _Kinds = {"entity": str, "ancestor": str, "exclude_own": bool}
_STEPS: _Kinds = {"if_missed": str, "jitter": str, "priority": int}
_GOING_WITH: Mapping[str, _Kinds] = {
    "when": {**_STEPS, "lane": str, "width": int},
    "event": {**_FILTERS, "batch": int, "within": str, "ack_limit": int},
    "shell": {**_LIMITS, "cwd": str, "interpreter": str, "env": dict},
    "handler": {},
}
_JOB: _Kinds = {
    **dict.fromkeys(_GOING_WITH, str),
    **{key: kind for kinds in _GOING_WITH.values() for key, kind in kinds.items()},
    "context": object,
    "enabled": bool,
    "description": str,
}
_KIND_NAMES = {str: "text in quotes", int: "a whole number", bool: "true or false", dict: "a table"}


class TomlText:
    """It holds a file's values, finds the line of each, and edits one and spares the rest."""

    def __init__(self, content: bytes) -> None:
        text = decode(content, "utf-8", "save the file in that encoding, as TOML requires")
        self._bom = _BOM if text.startswith(_BOM) else ""
        self._text = text.removeprefix(_BOM)
        try:
            self.values = tomllib.loads(self._text)
        except (ValueError, RecursionError) as error:
            place = re.search(r"at line (\d+)", str(error))
            line = int(place[1]) if place else self._text.rstrip().count("\n") + 1
            raise Invalid(f"this is not TOML: {error}", line) from None

    def line_of(self, *keys: str) -> int | None:
        return _line_of(self._text, keys)

    def with_enabled(self, job: str, enabled: bool) -> bytes:
        expected = tomllib.loads(self._text)
        if expected["jobs"][job].get("enabled", True) == enabled:
            return (self._bom + self._text).encode()
        expected["jobs"][job]["enabled"] = enabled
        try:
            text = self._switched(job, enabled)
            if tomllib.loads(text) == expected:
                return (self._bom + text).encode()
        except (TOMLKitError, ValueError):
            pass
        raise Invalid("cannot set 'enabled' in a table of this form", self.line_of("jobs", job))

    def _switched(self, job: str, enabled: bool) -> str:
        document: Any = tomlkit.parse(self._text)
        table = document["jobs"][job]
        plain = next(key for key in table if not isinstance(table[key], Mapping))
        first = self.line_of("jobs", job, plain)
        if "enabled" in table or isinstance(table, InlineTable) or first is None:
            table["enabled"] = enabled
            return tomlkit.dumps(document)
        # tomlkit would add it below the comment that introduces the next job.
        lines = self._text.split("\n")
        lead = re.match(rf"\s*(?:{_KEY}\s*\.\s*)*", lines[first - 1])
        end = "\r" if "\r\n" in self._text else ""
        lines.insert(first - 1, f"{lead[0] if lead else ''}enabled = {str(enabled).lower()}{end}")
        return "\n".join(lines)


@lru_cache(maxsize=32)
def _line_of(text: str, keys: tuple[str, ...]) -> int | None:
    """Parsers keep no positions, so plant a mark at the key and see where it is written out."""
    mark = uuid4().hex
    try:
        document = tomlkit.parse(text)
        _plant(document, keys, mark)
    except TOMLKitError:
        return None
    before, found, _ = tomlkit.dumps(document).partition(mark)
    return before.count("\n") + 1 if found else None


def _plant(parent: Any, keys: tuple[str, ...], mark: str) -> None:
    key, *rest = keys
    item = parent[key]
    if isinstance(item, list) and item and isinstance(item[0], Table):
        item = item[0]
    if isinstance(item, Table) and not rest and not item.is_super_table():
        item.comment(mark)
    elif isinstance(item, Mapping) and item and not isinstance(item, InlineTable):
        _plant(item, tuple(rest) or (next(iter(item)),), mark)
    else:
        parent[key] = mark


class _Table:
    """These values know their place in the file."""

    def __init__(self, text: TomlText, place: tuple[str, ...], values: dict[str, Any]) -> None:
        self.text, self.place, self.values = text, place, values

    def child(self, key: str) -> "_Table":
        return _Table(self.text, (*self.place, key), self.values.get(key, {}))

    def only(self, kinds: _Kinds) -> dict[str, Any]:
        return {key: value for key, value in self.values.items() if key in kinds}

    def fault(self, cause: str, *key: str) -> Invalid:
        return Invalid(cause, self.text.line_of(*self.place, *key))

    def check(self, kinds: _Kinds) -> None:
        for key, value in self.values.items():
            if key not in kinds:
                raise self.fault(unknown("key", key, kinds), key)
            if kinds[key] not in (object, type(value)):
                raise self.fault(f"{key!r} takes {_KIND_NAMES[kinds[key]]}, not {value!r:.60}", key)
            if isinstance(value, str) and "\0" in value and key != "context":
                raise self.fault(f"{key!r} has a NUL character", key)

    def choose(self, one: str, other: str) -> str:
        """Return which of two keys it has. It must have nothing that goes with the other."""
        if (one in self.values) == (other in self.values):
            raise self.fault(f"job {self.place[-1]!r:.60} needs either {one!r} or {other!r}")
        chosen, unused = (one, other) if one in self.values else (other, one)
        for key in self.only(_GOING_WITH[unused]):
            remedy = "; set it where the handler is registered" if key in _LIMITS else ""
            raise self.fault(f"{key!r} goes with {unused!r}, not with {chosen!r}{remedy}", key)
        return chosen

    @contextmanager
    def blaming(self, *key: str) -> Iterator[None]:
        try:
            yield
        except (FluentschedError, ValueError) as error:
            raise self.fault(str(error), *key) from None


def read(scheduler: Scheduler, path: Path, content: bytes) -> JobFile:
    text = TomlText(content)
    file = _Table(text, (), text.values)
    file.check(_FILE)
    if (zone := file.values.get("timezone")) is not None:
        with file.blaming("timezone"):
            scheduler.in_timezone(zone)
    tables = file.child("jobs")
    if len(tables.values) > MOST_JOBS:
        raise Invalid(f"a file has at most {MOST_JOBS:,} jobs")
    tables.check(dict.fromkeys(tables.values, dict))
    trial = Scheduler(":memory:", timezone=scheduler.timezone)
    calendars = _calendars(trial, file.child("calendars"))
    jobs = {name: _job(scheduler, tables.child(name), zone, path) for name in tables.values}
    for name, job in jobs.items():
        if isinstance(job.when, Chain):
            with tables.child(name).blaming("when"):
                _check_fires(job.when, trial, calendars)
    return JobFile(content, jobs, text.with_enabled, _bus(file), calendars=calendars)


def _calendars(trial: Scheduler, tables: _Table) -> tuple[Calendar, ...]:
    """Set the calendars in a scratch store, so that an invalid file changes nothing."""
    tables.check(dict.fromkeys(tables.values, dict))
    calendars = []
    for name in tables.values:
        table = tables.child(name)
        table.check(_CALENDAR)
        with table.blaming():
            calendars.append(trial.sync.set_calendar(name, **table.values))
    return tuple(calendars)


def _check_fires(chain: Chain, trial: Scheduler, calendars: tuple[Calendar, ...]) -> None:
    if names_one_of(chain, calendars):
        chain = trial.parse(str(chain))
    elif "calendar " in str(chain):
        return  # Another file may yet set it. The job is checked again before it is stored.
    try:
        chain.preview(1)
    except NeverFires:  # One whose end has passed must not make its file invalid.
        chain.preview(1, now="2000-01-01")


def _bus(file: _Table) -> object:
    if "dbus" not in file.values:
        return None
    with file.blaming("dbus"):
        try:
            from fluentsched.dbus import DBus
        except ImportError as error:
            raise Invalid(str(error)) from None
        return DBus(file.values["dbus"])


def _job(scheduler: Scheduler, table: _Table, zone: str | None, path: Path) -> Job:
    table.check(_JOB)
    name, values = table.place[-1], table.values
    trigger = table.choose("when", "event")
    when = _chain(scheduler, table, zone) if trigger == "when" else _subscription(scheduler, table)
    with table.blaming():
        when = when.with_key(name)
    action = table.choose("shell", "handler")
    if not values[action].strip():
        raise table.fault(f"{action!r} is empty", action)
    command = _command(scheduler, table, path.parent) if action == "shell" else None
    with table.blaming("context"):
        json.dumps(values.get("context"), allow_nan=False, default=_refuse_date)
        if command:
            check_context_fits(command, values.get("context"))
    return Job(
        key=name,
        path=path,
        when=when,
        action=command or values["handler"],
        context=values.get("context"),
        enabled=values.get("enabled", True),
        options=table.only(_GOING_WITH[trigger]),
        labels=table.only({"description": str}),
        find_line=partial(table.text.line_of, *table.place),
        find_action_line=partial(table.text.line_of, *table.place, action),
    )


def _refuse_date(value: object) -> None:
    raise Invalid(f"a context is JSON, which has no dates or times; put {value} in quotes")


def _chain(scheduler: Scheduler, table: _Table, zone: str | None) -> Chain:
    with table.blaming("when"):
        chain = scheduler.parse(table.values["when"])
        if zone is not None and not names_a_zone(chain):
            chain = chain.in_timezone(zone)
    for key, value in table.only(_STEPS).items():
        with table.blaming(key):
            chain = getattr(chain, key)(value)
    lane = table.values.get("lane")
    if lane is not None:
        with table.blaming("lane"):
            chain = chain.in_lane(lane)
    if "width" in table.values:
        with table.blaming("width"):
            if lane is None:
                raise Invalid("'width' is how many of a lane run at once, so it needs 'lane'")
            chain = chain.in_lane(lane, table.values["width"])
    return chain


def _subscription(scheduler: Scheduler, table: _Table) -> Subscription:
    values, filters = table.values, table.only(_FILTERS)
    for key, value in filters.items():
        with table.blaming(key):
            scheduler.subscribe(**{key: value})
    with table.blaming("event"):
        subscription = scheduler.subscribe(values["event"], **filters)
    if "batch" in values:
        with table.blaming("batch"):
            subscription = subscription.in_batches(values["batch"])
    if "within" in values:
        with table.blaming("within"):
            if "batch" not in values:
                raise Invalid("'within' is how long to wait for a full batch, so it needs 'batch'")
            subscription = subscription.in_batches(values["batch"], values["within"])
    if "ack_limit" in values:
        with table.blaming("ack_limit"):
            subscription = subscription.ack_limit(values["ack_limit"])
    return subscription


def _command(scheduler: Scheduler, table: _Table, folder: Path) -> ShellCommand:
    limits = table.only(_LIMITS)
    for key, value in limits.items():
        with table.blaming(key):
            scheduler.handler(**{key: value})  # This only checks: nothing is decorated.
    env = table.child("env")
    env.check(dict.fromkeys(env.values, str))
    for name in env.values:
        if not (name.isascii() and name.isidentifier()):
            raise env.fault(f"{name!r:.60} cannot name an environment variable", name)
    shebang = re.match(r"\s*#!(.*)", table.values["shell"])
    with table.blaming("interpreter" if "interpreter" in table.values else "shell"):
        interpreter = read_interpreter(table.values.get("interpreter", shebang and shebang[1]))
    cwd = folder / table.values.get("cwd", "")
    return ShellCommand(table.values["shell"], cwd, interpreter, env.values, limits)
