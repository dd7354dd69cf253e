"""What a store holds as lines of JSON, to move between stores. This is a stored format."""

import difflib
import json
import re
from collections.abc import Callable, Container, Iterator
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Any, get_args

from fluentsched.choices import IfMissed, Outcome
from fluentsched.codec import calendars
from fluentsched.codec.checks import check_choice, check_count, check_name, storable
from fluentsched.codec.context import to_json
from fluentsched.codec.events import check_ancestors, check_interest, write_event
from fluentsched.codec.options import Options, read_options
from fluentsched.codec.plan import Plan, Template
from fluentsched.codec.rulebook import read_stamp
from fluentsched.errors import ChainError, ParseError, StoreError
from fluentsched.stores.protocol import Exported
from fluentsched.stores.rows.exports import Backlog, Delivery, Dumped, Hold, Request
from fluentsched.stores.rows.kinds import NO_INSTANT
from fluentsched.stores.rows.reading import Failure, RunRow
from fluentsched.stores.rows.setting import NewTimer, StoredCalendar
from fluentsched.syntax import Interest, read_duration, read_expression, read_instant, read_zone
from fluentsched.timemath import Expression, to_datetime

LONGEST_LINE = 8 << 20

_TIMED_FIELDS = {
    "expression",
    "due",
    "if_missed",
    "grace",
    "jitter",
    "lane",
    "failure",
    "place",
    "spent",
}
_TIMER_FIELDS = {
    *("key", "handler", "timezone", "context", "set_at", "generation", "paused", "subscribe"),
    *_TIMED_FIELDS,
}
_EVENT_FIELDS = ("id", "timestamp", "type", "entity", "ancestors", "status", "source", "data")
_RUN_FIELDS = (
    *("id", "run_of", "handler", "timezone", "due", "attempt", "started", "finished", "outcome"),
    *("error", "worker"),
)
_PLACE = re.compile(r"-?\d{1,19}( -?\d{1,19}){1,3}")
_PURPOSES = ("trigger", "retry", "backfill")
_REQUEST_FIELDS = ("request_of", "id", "purpose", "due", "at")
_GENERATION = re.compile("[0-9a-f]{16}")


def write(row: Exported) -> list[str]:
    if isinstance(row, StoredCalendar):
        fields = asdict(calendars.snapshot(row.definition))
        return [json.dumps({"calendar": fields.pop("name")} | fields) + "\n"]
    if isinstance(row, RunRow):
        return [_write_run(row)]
    try:
        if isinstance(row, Failure | Request):
            return [_write_failure(row) if isinstance(row, Failure) else _write_request(row)]
        return [_write_timer(row)] if isinstance(row, Dumped) else list(_write_backlog(row))
    except (OverflowError, TypeError, ValueError) as error:
        raise StoreError(
            f"the timer {getattr(row, 'key', row[0])!r} is damaged: {error}"
        ) from error


def _write_timer(row: Dumped) -> str:
    options, usual = read_options(row.options), Options()
    stamp = read_stamp(row.rules or "")
    record = {
        "key": row.key,
        "handler": row.handler,
        "expression": not options.events and row.expression,
        "subscribe": options.events and _interest(options.events),
        "timezone": row.zone,
        "set_at": _instant(row.anchor),
        "due": _instant(row.due) if row.due < NO_INSTANT else None,
        "generation": row.generation,
        "if_missed": options.if_missed != usual.if_missed and options.if_missed,
        "grace": options.grace != usual.grace and _span(options.grace),
        "jitter": options.jitter and _span(options.jitter),
        "lane": row.lane,
        "paused": bool(row.paused),
        "failure": row.has_failed and (row.error or "failed"),
        "spent": bool(row.is_spent),
        # Without a calendar, the due time says enough.
        "place": stamp and stamp.calendar and [row.rules, row.place],
    }
    given = {name: value for name, value in record.items() if value}
    return json.dumps(given | {"context": json.loads(row.context)}) + "\n"


def _write_backlog(row: Backlog) -> Iterator[str]:
    for id, at, *rest in json.loads(row.events):
        event = dict(zip(_EVENT_FIELDS, (id, _instant(at), *rest), strict=True))
        yield json.dumps({"backlog_of": row.subscription} | event) + "\n"


def _write_run(row: RunRow) -> str:
    record = {"run_of": row.key, **dict(zip(_RUN_FIELDS, row[1:], strict=False))}
    instants = {name: _instant(getattr(row, name)) for name in ("due", "started", "finished")}
    result = {} if row.result is None else {"result": json.loads(row.result)}
    return json.dumps(record | instants | result) + "\n"


def _write_failure(row: Failure) -> str:
    record = json.loads(_write_run(RunRow(0, *row[:11])))
    more = {"context": json.loads(row.context), "generation": row.generation}
    dropped = {"dropped": row.dropped} if row.dropped else {}
    return json.dumps({"failure_of": record.pop("run_of")} | record | more | dropped) + "\n"


def _write_request(row: Request) -> str:
    values = row.key, row.run_id, _PURPOSES[row.purpose], _instant(row.due), _instant(row.at)
    record: dict[str, Any] = dict(zip(_REQUEST_FIELDS, values, strict=True))
    record["attempts"] = row.attempts
    if row.handler and row.context:
        record |= {"handler": row.handler, "timezone": row.zone, "context": json.loads(row.context)}
    return json.dumps(record) + "\n"


def read_record(line: str) -> dict[str, Any]:
    if len(line) > LONGEST_LINE:
        raise ParseError("it is over 8 MiB")
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ParseError(f"it is not JSON: {error.msg} at column {error.pos + 1}") from None
    except (RecursionError, ValueError):
        raise ParseError("its JSON is nested too deep, or has too long a number") from None
    if not isinstance(record, dict):
        raise ParseError("it is not a JSON object")
    return {name: value for name, value in record.items() if value is not None}


def read_calendar(record: dict[str, Any]) -> StoredCalendar:
    _check_fields(record, {"calendar", "base", "closed", "opened", "weekend"}, required=())
    days = record.get("closed", ()), record.get("opened", ())
    return StoredCalendar(
        *calendars.define(record["calendar"], record.get("base"), *days, record.get("weekend"))
    )


def read_timer(
    record: dict[str, Any],
    zone: str,
    now: int,
    fresh_id: str,
    find: Callable[[str | None], calendars.Resolved],
) -> tuple[NewTimer, Hold]:
    """Few fields are required, so that such lines can be written by hand."""
    if "subscribe" in record:
        _check_fields(record, _TIMER_FIELDS - _TIMED_FIELDS, required=("handler",))
        expression = Expression()
    else:
        _check_fields(record, _TIMER_FIELDS, required=("expression", "handler"))
        expression = read_expression(_text(record, "expression"))
    zone = expression.zone or read_zone(record.get("timezone", zone))
    plan = Plan(
        expression,
        check_name(record["key"], "key") if "key" in record else None,
        "restart",
        _read_options(record),
        check_name(record["lane"], "lane") if "lane" in record else None,
    ).checked()
    generation = _text(record, "generation", fresh_id)
    if not _GENERATION.fullmatch(generation):
        raise ChainError("a generation is 16 hexadecimal digits")
    anchor = _read_instant(record["set_at"], zone) if "set_at" in record else now
    handler = check_name(record["handler"], "handler name")
    template = Template(plan, zone, anchor, find(expression.calendar))
    timer = template.cast(handler, record.get("context"), generation)
    if "due" in record and timer.due < NO_INSTANT:
        due = _read_instant(record["due"], zone)
        timer = _at(timer, record, due, due + plan.options.delay(generation, due))
    failure = storable(_text(record, "failure")) or None
    return timer, Hold(timer.key, _flag(record, "paused"), failure, _flag(record, "spent"))


def _at(timer: NewTimer, record: dict[str, Any], due: int, run_at: int) -> NewTimer:
    """An export may come from other zone data, so a worker looks at it. A hand's due time stays."""
    rules, place = timer.rules, timer.place if timer.due == due else None
    stamp = read_stamp(rules or "")
    if stamp and stamp.calendar and "place" in record:
        rules, place = _read_place(record["place"], due)
    elif stamp and not stamp.calendar and "generation" in record and place is None:
        rules = ""
    return timer._replace(due=due, run_at=run_at, rules=rules, place=place)


def _read_place(value: Any, due: int) -> tuple[str, str | None]:
    match value:
        case [str(rules), None] if read_stamp(rules):
            return rules, None
        case [str(rules), str(place)] if read_stamp(rules) and _PLACE.fullmatch(place):
            return rules, place if place.startswith(f"{due} ") else None
    raise ChainError(f"place is as export wrote it, or left out, not {value!r:.60}")


def read_delivery(record: dict[str, Any], subscriptions: Container[str]) -> Delivery:
    _check_fields(record, {"backlog_of", *_EVENT_FIELDS}, required=_EVENT_FIELDS[:3])
    if (key := _text(record, "backlog_of")) not in subscriptions:
        raise ChainError(f"no earlier line has the subscription {key!r:.60}")
    at = _read_instant(record["timestamp"], "UTC")
    fields: dict[str, Any] = {name: record.get(name) for name in _EVENT_FIELDS[2:]}
    fields["ancestors"] = check_ancestors(record.get("ancestors", ()))
    return Delivery(write_event(check_name(record["id"], "id"), at, **fields), key, at)


def read_run(record: dict[str, Any], position: int) -> RunRow:
    _check_fields(
        record, {*_RUN_FIELDS, "result"}, required=tuple(n for n in _RUN_FIELDS if n != "error")
    )
    check_choice(record["outcome"], get_args(Outcome), "outcome")
    zone = read_zone(record["timezone"])
    return RunRow(
        position,
        run_id=check_name(record["id"], "id"),
        key=check_name(record["run_of"], "key"),
        handler=check_name(record["handler"], "handler name"),
        zone=zone,
        due=_read_instant(record["due"], zone),
        attempt=check_count(record["attempt"], "attempt", least=0),
        started=_read_instant(record["started"], zone),
        finished=_read_instant(record["finished"], zone),
        outcome=record["outcome"],
        error=storable(_text(record, "error")) or None,
        worker=check_name(record["worker"], "worker"),
        result=to_json(record["result"], "result") if "result" in record else None,
    )


def read_failure(record: dict[str, Any]) -> Failure:
    context = json.dumps(record.pop("context", None))
    generation = record.pop("generation", None)
    dropped = record.pop("dropped", None)
    record["run_of"] = record.pop("failure_of")
    return Failure._make(
        (
            *read_run(record, 0)[1:12],
            context,
            None if generation is None else check_name(generation, "generation"),
            None if dropped is None else check_count(dropped, "dropped", least=0),
        )
    )


def read_request(record: dict[str, Any]) -> Request:
    known = {*_REQUEST_FIELDS, "attempts", "handler", "timezone", "context"}
    _check_fields(record, known, required=_REQUEST_FIELDS)
    check_choice(record["purpose"], _PURPOSES, "purpose")
    key, zone = check_name(record["request_of"], "key"), read_zone(record.get("timezone", "UTC"))
    handler = check_name(record["handler"], "handler name") if "handler" in record else None
    return Request(
        key,
        check_name(record["id"], "id"),
        _PURPOSES.index(record["purpose"]),
        due=_read_instant(record["due"], zone),
        at=_read_instant(record["at"], zone),
        attempts=check_count(record.get("attempts", 0), "attempts", least=0),
        handler=handler,
        zone=zone,
        context=handler and json.dumps(record.get("context")),
    )


def _flag(record: dict[str, Any], name: str) -> int:
    if not isinstance(value := record.get(name, False), bool):
        raise ChainError(f"{name} is true or false, not {value!r:.60}")
    return int(value)


def _check_fields(record: dict[str, Any], known: set[str], required: tuple[str, ...]) -> None:
    for name in sorted(record.keys() - known):
        close = difflib.get_close_matches(name[:60], known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"use {', '.join(sorted(known))}"
        raise ChainError(f"unknown field {name!r:.60}; {hint}")
    for name in required:
        if name not in record:
            raise ChainError(f"it has no {name!r}")


def _read_options(record: dict[str, Any]) -> Options:
    spans = {"grace", "jitter"} & record.keys()
    chosen: dict[str, Any] = {name: _read_span(record, name) for name in spans}
    if "if_missed" in record:
        check_choice(record["if_missed"], get_args(IfMissed), "if_missed")
        chosen["if_missed"] = record["if_missed"]
    if "subscribe" in record:
        chosen["events"] = _read_interest(record["subscribe"])
    return Options(**chosen)


def _interest(interest: Interest) -> dict[str, Any]:
    return interest._asdict() | {"within": _span(interest.within)}


def _read_interest(terms: Any) -> Interest:
    if not isinstance(terms, dict):
        raise ChainError(f"subscribe is a JSON object, not {terms!r:.60}")
    _check_fields(terms, set(Interest._fields), required=())
    if "within" in terms:
        terms["within"] = _read_span(terms, "within")
    return check_interest(Interest(**terms))


def _text(record: dict[str, Any], name: str, default: str = "") -> str:
    value = record.get(name, default)
    if not isinstance(value, str):
        raise ChainError(f"{name} is a string, not {value!r:.60}")
    return value


def _read_span(record: dict[str, Any], name: str) -> int:
    if not isinstance(value := record[name], str):
        raise ChainError(f"{name} is a duration such as '90s', not {value!r:.60}")
    return read_duration(value).nominal_micros


def _instant(instant: int) -> str:
    return to_datetime(instant, "UTC").isoformat()


def _read_instant(value: Any, zone: str) -> int:
    with suppress(TypeError, ValueError):  # Far quicker than the grammar, for what we wrote.
        value = datetime.fromisoformat(value)
    return read_instant(value, zone)


def _span(micros: int) -> str:
    seconds, fraction = divmod(micros, 1_000_000)
    return f"{seconds}.{fraction:06}".rstrip("0").rstrip(".") + "s"
