"""What a store holds as lines of JSON, to move between stores. This is a stored format."""

import difflib
import json
import re
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import suppress
from dataclasses import asdict
from datetime import datetime
from typing import Any, get_args

from fluentsched.choices import IfMissed, Outcome
from fluentsched.codec import calendars
from fluentsched.codec.checks import check_choice, check_count, check_name, storable
from fluentsched.codec.context import read_context, to_json, with_names, write_plain
from fluentsched.codec.events import check_ancestors, check_interest, write_event
from fluentsched.codec.expression_text import FORMAT, upgraded
from fluentsched.codec.options import (
    Options,
    check_priority,
    check_traceparent,
    check_width,
    read_options,
)
from fluentsched.codec.places import read_checkpoint, read_place, write_checkpoint
from fluentsched.codec.plan import Plan, Template
from fluentsched.codec.rulebook import read_stamp
from fluentsched.codec.type_names import are_names
from fluentsched.errors import ChainError, NeverFires, ParseError, StoreError
from fluentsched.stores.expectations import Expectation
from fluentsched.stores.export import (
    Attempts,
    Backlog,
    Dedupe,
    Delivery,
    Exported,
    ExportedFiring,
    ExportedTimer,
    Hold,
    Note,
    Starts,
)
from fluentsched.stores.rows import NO_INSTANT, Declared, NewTimer, RunRow, StoredCalendar
from fluentsched.stores.store import dedupe_digest
from fluentsched.syntax import Interest, read_duration, read_expression, read_instant, read_zone
from fluentsched.timemath import Checkpoint, Expression, to_datetime

LONGEST_LINE = 8 << 20
CLOSING = '{"export": "ends"}\n'

_COUNTS, _FLAGS = ("attempts", "deaths", "merged"), ("begun", "forced", "limited", "cancelled")
_ATTEMPT_FIELDS = ("at", *_COUNTS, *_FLAGS, "error", "missed", "progress")
_TIMED_FIELDS = {
    *("expression", "due", "if_missed", "grace", "jitter", "lane", "failure", "place", "spent"),
    *("counted", "firing", "priority", "width", "expression_format"),
}
_TIMER_FIELDS = {
    *("key", "handler", "timezone", "context", "set_at", "generation", "paused", "subscribe"),
    *(
        "changes",
        "reached",
        "paused_at",
        "paused_until",
        "skipping",
        "declared",
        "traceparent",
        "context_types",
        *_TIMED_FIELDS,
    ),
}
_DECLARATION_FIELDS = ("declaration_of", "handler", "expression", "timezone", "options")
_EVENT_FIELDS = ("id", "timestamp", "type", "entity", "ancestors", "status", "source", "data")
_RUN_FIELDS = (
    *("id", "run_of", "handler", "timezone", "due", "attempt", "started", "finished", "outcome"),
    *("error", "worker"),
)
_PLACE = re.compile(r"-?\d{1,19}( -?\d{1,19}){1,3}")
_PURPOSES = ("trigger", "retry", "backfill", "batch", "hook")
_REQUEST_FIELDS = ("request_of", "id", "purpose", "due", "at")
_GENERATION = re.compile("[0-9a-f]{16}")


Record = dict[str, Any]


def write(row: Exported) -> list[str]:
    try:
        return [json.dumps(record) + "\n" for record in _records(row)]
    except (OverflowError, TypeError, ValueError) as error:
        name = getattr(row, "key", row[0])
        raise StoreError(f"the timer {name!r} is damaged: {error}") from error


def opening(history: int | None) -> str:
    return json.dumps({"export": "begins"} | _given(history=history and _span(history))) + "\n"


def read_frame(record: Record) -> tuple[bool, int | None]:
    """Return whether an export begins here or ends, and how long its store kept history."""
    _check_fields(record, {"export", "history"}, required=())
    check_choice(record["export"], ("begins", "ends"), "export")
    history = _read_span(record, "history") if "history" in record else None
    return record["export"] == "begins", history


def _records(row: Exported) -> Iterator[Record]:
    match row:
        case ExportedTimer():
            yield _write_timer(row)
        case ExportedFiring():
            if row.failed_run:
                yield _write_failure(row)
            if row.attempts:
                yield _write_request(row, row.attempts)
        case RunRow():
            yield _write_run(row)
        case Backlog(subscription, events):
            yield from ({"backlog_of": subscription} | event for event in _write_events(events))
        case StoredCalendar(_, definition):
            fields = asdict(calendars.snapshot(definition))
            yield {"calendar": fields.pop("name")} | fields
        case Declared(key, handler, expression, zone, options, lane, anchor, superseded):
            values = key, handler, expression, zone, options
            yield dict(zip(_DECLARATION_FIELDS, values, strict=True)) | _given(
                lane=lane,
                set_at=anchor < NO_INSTANT and _instant(anchor),
                superseded=json.loads(superseded),
            )
        case Dedupe(value, at):
            yield {"dedupe_sha256": value, "at": _instant(at)}
        case Starts(limiter, token, starts, started, expires):
            window = _given(started=started and _instant(started), expires=_instant(expires))
            yield {"rate_limit": limiter, "token": token, "starts": starts} | window
        case Expectation(handler, period, since):
            yield {"expectation_of": handler, "period": _span(period), "since": _instant(since)}
        case Note(name, value):
            yield {"note": name, "value": json.loads(value)}


def _given(**fields: Any) -> Record:
    return {name: value for name, value in fields.items() if value}


def _write_timer(row: ExportedTimer) -> Record:
    options, usual = read_options(row.options), Options()
    stamp, place = read_stamp(row.rules or ""), read_place(row.place)
    counted = read_checkpoint(row.checkpoint, row.generation)
    untouched = Attempts(row.due + options.delay(row.generation, row.due))
    has_changed_meaning = not options.events and upgraded(row.expression) != row.expression
    # Without a calendar, the due time mostly says enough.
    needs_place = (stamp and stamp.calendar) or (place and place.is_overtaken)
    return _given(
        key=row.key,
        handler=row.handler,
        expression=not options.events and row.expression,
        expression_format=FORMAT if has_changed_meaning else None,
        subscribe=options.events and _interest(options.events),
        timezone=row.zone,
        set_at=_instant(row.anchor),
        due=row.due < NO_INSTANT and _instant(row.due),
        generation=row.generation,
        changes=row.version,
        reached=row.reached is not None and _instant(row.reached),
        if_missed=options.if_missed != usual.if_missed and options.if_missed,
        grace=options.grace != usual.grace and _span(options.grace),
        jitter=options.jitter and _span(options.jitter),
        lane=row.lane,
        width=options.width != usual.width and options.width,
        priority=options.priority,
        declared=options.declared,
        traceparent=options.traceparent,
        paused=bool(row.paused),
        paused_at=row.paused_at is not None and _instant(row.paused_at),
        paused_until=row.paused_until is not None and _instant(row.paused_until),
        skipping=bool(row.skipping),
        failure=row.failure,
        spent=bool(row.is_spent),
        place=needs_place and [row.rules, row.place],
        counted=counted and [_instant(counted.firing), counted.left],
        firing=row.attempts and row.attempts != untouched and _write_attempts(row.attempts),
    ) | _write_context(row.context)


def _write_context(text: str) -> Record:
    context, names = read_context(text)
    return {"context": context} | _given(context_types=names)


def _read_context(record: Record, write: Callable[[Any], str] = json.dumps) -> str:
    if not are_names(names := record.get("context_types", {})):
        raise ChainError(f"context_types is not as export writes it: {names!r:.60}")
    return with_names(write(record.get("context")), names)


def _write_attempts(attempts: Sequence[Any]) -> Record:
    at, failed, deaths, merged, *flags, error, missed, progress = attempts
    passed = missed and json.loads(missed)
    values = _instant(at), failed, deaths, merged, *map(bool, flags), error, passed
    return _given(**dict(zip(_ATTEMPT_FIELDS[:-1], values, strict=True))) | _write_progress(
        progress
    )


def _write_progress(text: str | None) -> Record:
    return {} if text is None else {"progress": json.loads(text)}


def _read_progress(record: Record) -> str | None:
    return None if (value := record.get("progress")) is None else to_json(value, "progress")


def _write_events(text: str) -> list[Record]:
    events = ((id, _instant(at), *rest) for id, at, *rest in json.loads(text))
    return [dict(zip(_EVENT_FIELDS, event, strict=True)) for event in events]


def _write_run(row: RunRow) -> Record:
    record = {"run_of": row.key, **dict(zip(_RUN_FIELDS, row[1:], strict=False))}
    instants = {name: _instant(getattr(row, name)) for name in ("due", "started", "finished")}
    result = {} if row.result is None else {"result": json.loads(row.result)}
    return record | instants | result | _given(missed=row.missed)


def _write_failure(row: ExportedFiring) -> Record:
    zone, attempt, started, finished, outcome, worker = json.loads(row.failed_run or "")
    named = row.run_id, row.key, row.handler or "", zone, row.due
    run = _write_run(RunRow(0, *named, attempt, started, finished, outcome, row.failure, worker))
    own = {"shares_context": True} if row.context is None else _write_context(row.context)
    return (
        {"failure_of": run.pop("run_of")}
        | run
        | own
        | _write_progress(row.progress)
        | _given(
            generation=row.generation,
            purpose=row.purpose != "retry" and row.purpose,
            events=row.events and _write_events(row.events),
        )
    )


def _write_request(row: ExportedFiring, attempts: Sequence[Any]) -> Record:
    record: Record = {"request_of": row.key, "id": row.run_id, "purpose": row.purpose}
    record |= {"due": _instant(row.due)} | _write_attempts(attempts)
    if row.context is not None:
        record |= {"handler": row.handler, "timezone": row.zone} | _write_context(row.context)
    events = row.events and not row.failed_run and _write_events(row.events)
    return record | _given(generation=row.generation, events=events)


def read_record(line: str) -> dict[str, Any]:
    if len(line) > LONGEST_LINE:
        raise ParseError("it is over 8 MiB")
    try:
        record = json.loads(line)
    except json.JSONDecodeError as error:
        raise ParseError(
            f"it is not JSON: {error.msg.removesuffix(' at')} at column {error.pos + 1}"
        ) from None
    except (RecursionError, ValueError):
        raise ParseError("its JSON is nested too deep, or has too long a number") from None
    if not isinstance(record, dict):
        raise ParseError("it is not a JSON object")
    return {name: value for name, value in record.items() if value is not None}


def read_calendar(record: Record) -> StoredCalendar:
    _check_fields(record, {"calendar", "base", "closed", "opened", "weekend"}, required=())
    days = record.get("closed", ()), record.get("opened", ())
    return StoredCalendar(
        *calendars.define(record["calendar"], record.get("base"), *days, record.get("weekend"))
    )


def read_timer(
    record: Record,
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
        expression = read_expression(_read_expression_text(record))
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
    calendar, due = find(expression.calendar), _optional_instant(record, "due", zone)
    was_stored = "generation" in record
    try:
        template = Template(plan, zone, anchor, calendar, was_stored=was_stored)
    except NeverFires:
        if due is None or not was_stored:
            raise
        # Its rules have changed since.
        template = Template(plan, zone, anchor, calendar, due, was_stored=True)
    timer = template.cast(handler, _read_context(record, write_plain), generation)
    if due is not None and timer.kind == "timer":
        timer = _at(timer, record, due, due + plan.options.delay(generation, due))
    attempts = None
    if "firing" in record:
        _check_fields(firing := _object(record, "firing"), set(_ATTEMPT_FIELDS), required=("at",))
        attempts = _read_attempts(firing, zone)
    failure = storable(_text(record, "failure")) or None
    paused = _flag(record, "paused")
    since, until = (_optional_instant(record, name, zone) for name in ("paused_at", "paused_until"))
    pause = since, until, _flag(record, "skipping")
    if any(pause) and not paused:
        raise ChainError('paused_at, paused_until and skipping need "paused": true')
    changes = check_count(record.get("changes", 0), "changes", least=0)
    reached = _optional_instant(record, "reached", zone)
    return timer, Hold(
        timer.key, paused, *pause, changes, reached, failure, _flag(record, "spent"), attempts
    )


def _read_expression_text(record: Record) -> str:
    """An export names its format only where an earlier one would mean something else."""
    text, given = _text(record, "expression"), record.get("expression_format")
    if given not in (None, FORMAT):
        raise ChainError(f"expression_format is {FORMAT}, or left out, not {given!r:.60}")
    return upgraded(text) if "generation" in record and given is None else text


def _at(timer: NewTimer, record: Record, due: int, ready_at: int) -> NewTimer:
    """An export may come from other zone data, so a worker looks at it. A hand's due time stays."""
    rules, place = timer.rules, timer.place if timer.due == due else None
    stamp = read_stamp(rules or "")
    if "place" in record:
        exported, place = _read_place(record["place"], due)
        rules = rules and (exported or "")
    elif stamp and not stamp.calendar and "generation" in record and place is None:
        rules = ""
    counted = write_checkpoint(_read_counted(record.get("counted")), timer.generation)
    counted = counted or timer.checkpoint
    return timer._replace(due=due, ready_at=ready_at, rules=rules, place=place, checkpoint=counted)


def _read_counted(value: Any) -> Checkpoint | None:
    match value:
        case None:
            return None
        case [str(firing), int(left)] if left >= 0:
            return Checkpoint(_read_instant(firing, "UTC"), left)
    raise ChainError(f"counted is as export wrote it, or left out, not {value!r:.60}")


def _read_place(value: Any, due: int) -> tuple[str | None, str | None]:
    match value:
        case [str() | None as rules, None] if not rules or read_stamp(rules):
            return rules, None
        case [str() | None as rules, str(place)] if _PLACE.fullmatch(place):
            if not rules or read_stamp(rules):
                return rules, place if place.startswith(f"{due} ") else None
    raise ChainError(f"place is as export wrote it, or left out, not {value!r:.60}")


def _read_attempts(record: Record, zone: str) -> tuple[Any, ...]:
    """Return the fields of an `Attempts`."""
    failed, deaths, merged = (check_count(record.get(name, 0), name, least=0) for name in _COUNTS)
    begun, *flags = (_flag(record, name) for name in _FLAGS)
    at, error = _read_instant(record["at"], zone), storable(_text(record, "error")) or None
    has_begun = int(bool(begun or failed or deaths))
    missed, progress = _read_missed(record.get("missed")), _read_progress(record)
    return at, failed, deaths, merged, has_begun, *flags, error, missed, progress


def _read_missed(value: Any) -> str | None:
    match value:
        case None:
            return None
        case [int(), int(first), str()] if abs(first) < NO_INSTANT:
            return json.dumps(value)
    raise ChainError(f"missed is as export wrote it, or left out, not {value!r:.60}")


def read_delivery(record: Record, subscriptions: Container[str]) -> Delivery:
    if (key := _text(record, "backlog_of")) not in subscriptions:
        raise ChainError(f"no earlier line has the subscription {key!r:.60}")
    del record["backlog_of"]
    text, at = _read_event(record)
    return Delivery(text, key, at)


def _read_event(record: Record) -> tuple[str, int]:
    _check_fields(record, set(_EVENT_FIELDS), required=_EVENT_FIELDS[:3])
    at = _read_instant(record["timestamp"], "UTC")
    fields: dict[str, Any] = {name: record.get(name) for name in _EVENT_FIELDS[2:]}
    fields["ancestors"] = check_ancestors(record.get("ancestors", ()))
    return write_event(check_name(record["id"], "id"), at, **fields), at


def _read_batch(events: Any) -> tuple[str | None, int | None]:
    """Return a batch's events as they are stored, and their number."""
    if events is None:
        return None, None
    if not (isinstance(events, list) and all(isinstance(each, dict) for each in events)):
        raise ChainError(f"events is a list of JSON objects, not {events!r:.60}")
    return f"[{','.join(_read_event(each)[0] for each in events)}]", len(events)


def read_run(record: Record) -> RunRow:
    _check_fields(
        record, {*_RUN_FIELDS, "result", "missed"}, required=(*_RUN_FIELDS[:-2], "worker")
    )
    check_choice(record["outcome"], get_args(Outcome), "outcome")
    zone = read_zone(record["timezone"])
    return RunRow(
        position=0,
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
        worker=check_name(record["worker"], "worker") if record["worker"] else "",
        result=to_json(record["result"], "result") if "result" in record else None,
        missed=check_count(record.get("missed", 0), "missed", least=0, most=NO_INSTANT),
    )


def read_failure(record: Record) -> ExportedFiring:
    context: str | None = _read_context(record)
    if _flag(record, "shares_context"):
        context = None
    purpose, generation = record.pop("purpose", "retry"), _read_generation(record)
    check_choice(purpose, _PURPOSES, "purpose")
    events, size = _read_batch(record.pop("events", None))
    record["run_of"] = record.pop("failure_of")
    unused = "generation", "context", "context_types", "shares_context", "dropped", "progress"
    run = read_run({name: value for name, value in record.items() if name not in unused})
    ending = [run.zone, run.attempt, run.started, run.finished, run.outcome, run.worker]
    own = run.handler, None if context is None else run.zone, context
    failure = run.finished, json.dumps(ending), run.error
    return ExportedFiring(
        run.key, run.run_id, purpose, generation, run.due, *own, events, size, *failure, None
    )._replace(progress=_read_progress(record))


def read_request(record: Record) -> ExportedFiring:
    others = "handler", "timezone", "context", "context_types", "generation", "events"
    _check_fields(record, {*_REQUEST_FIELDS, *_ATTEMPT_FIELDS, *others}, required=_REQUEST_FIELDS)
    check_choice(record["purpose"], _PURPOSES, "purpose")
    zone = read_zone(record.get("timezone", "UTC"))
    handler = check_name(record["handler"], "handler name") if "handler" in record else None
    return ExportedFiring(
        check_name(record["request_of"], "key"),
        check_name(record["id"], "id"),
        record["purpose"],
        _read_generation(record),
        _read_instant(record["due"], zone),
        handler,
        handler and zone,
        handler and _read_context(record),
        *_read_batch(record.get("events")),
        failed_at=None,
        failed_run=None,
        failure=None,
        attempts=_read_attempts(record, zone),
    )


def read_declaration(record: Record) -> Declared:
    known = {*_DECLARATION_FIELDS, "lane", "set_at", "superseded"}
    _check_fields(record, known, required=_DECLARATION_FIELDS)
    if not isinstance(superseded := record.get("superseded", []), list):
        raise ChainError(f"superseded is a list, not {superseded!r:.60}")
    anchor = _optional_instant(record, "set_at")
    return Declared(
        check_name(record["declaration_of"], "key"),
        check_name(record["handler"], "handler name"),
        _text(record, "expression"),
        read_zone(record["timezone"]),
        _text(record, "options"),
        check_name(record["lane"], "lane") if "lane" in record else None,
        NO_INSTANT if anchor is None else anchor,
        json.dumps(superseded),
    )


def read_dedupe(record: Record) -> Dedupe:
    _check_fields(record, {"dedupe", "at"}, required=("at",))
    value = check_name(record["dedupe"], "dedupe value")
    return Dedupe(dedupe_digest(value), _read_instant(record["at"], "UTC"))


def read_dedupe_digest(record: Record) -> Dedupe:
    _check_fields(record, {"dedupe_sha256", "at"}, required=("at",))
    digest = check_name(record["dedupe_sha256"], "digest")
    if len(digest) != 64 or digest.strip("0123456789abcdef"):
        raise ChainError(f"dedupe_sha256 is 64 lowercase hex digits, not {digest!r:.70}")
    return Dedupe(digest, _read_instant(record["at"], "UTC"))


def read_starts(record: Record) -> Starts:
    required = "rate_limit", "token", "starts", "expires"
    _check_fields(record, {*required, "started"}, required)
    return Starts(
        check_name(record["rate_limit"], "rate limit"),
        check_name(record["token"], "token"),
        check_count(record["starts"], "starts", least=1),
        _optional_instant(record, "started"),
        _read_instant(record["expires"], "UTC"),
    )


def read_expectation(record: Record) -> Expectation:
    _check_fields(record, {"expectation_of", "period", "since"}, required=("period", "since"))
    return Expectation(
        check_name(record["expectation_of"], "handler name"),
        _read_span(record, "period"),
        _read_instant(record["since"], "UTC"),
    )


def read_note(record: Record) -> Note:
    _check_fields(record, {"note", "value"}, required=("value",))
    return Note(check_name(record["note"], "note's name"), json.dumps(record["value"]))


def _read_generation(record: Record) -> str | None:
    return check_name(record["generation"], "generation") if "generation" in record else None


def _flag(record: Record, name: str) -> int:
    if not isinstance(value := record.get(name, False), bool):
        raise ChainError(f"{name} is true or false, not {value!r:.60}")
    return int(value)


def _check_fields(record: Record, known: set[str], required: tuple[str, ...]) -> None:
    for name in sorted(record.keys() - known):
        close = difflib.get_close_matches(name[:60], known, n=1)
        hint = f"did you mean {close[0]!r}?" if close else f"use {', '.join(sorted(known))}"
        raise ChainError(f"unknown field {name!r:.60}; {hint}")
    for name in required:
        if name not in record:
            raise ChainError(f"it has no {name!r}")


def _read_options(record: Record) -> Options:
    spans = {"grace", "jitter"} & record.keys()
    chosen: dict[str, Any] = {name: _read_span(record, name) for name in spans}
    if "if_missed" in record:
        check_choice(record["if_missed"], get_args(IfMissed), "if_missed")
        chosen["if_missed"] = record["if_missed"]
    chosen["declared"] = bool(_flag(record, "declared"))
    chosen["priority"] = check_priority(record.get("priority", 0))
    chosen["width"] = check_width(record.get("width", 1))
    if "traceparent" in record:
        chosen["traceparent"] = check_traceparent(record["traceparent"])
    if "subscribe" in record:
        chosen["events"] = _read_interest(_object(record, "subscribe"))
    return Options(**chosen)


def _interest(interest: Interest) -> dict[str, Any]:
    return interest._asdict() | {"within": _span(interest.within)}


def _read_interest(terms: Record) -> Interest:
    _check_fields(terms, set(Interest._fields), required=())
    if "within" in terms:
        terms["within"] = _read_span(terms, "within")
    return check_interest(Interest(**terms))


def _text(record: Record, name: str, default: str = "") -> str:
    value = record.get(name, default)
    if not isinstance(value, str):
        raise ChainError(f"{name} is a string, not {value!r:.60}")
    return value


def _object(record: Record, name: str) -> Record:
    if not isinstance(value := record[name], dict):
        raise ChainError(f"{name} is a JSON object, not {value!r:.60}")
    return value


def _read_span(record: Record, name: str) -> int:
    if not isinstance(value := record[name], str):
        raise ChainError(f"{name} is a duration such as '90s', not {value!r:.60}")
    return read_duration(value).nominal_micros


def _instant(instant: int) -> str:
    return to_datetime(instant, "UTC").isoformat()


def _read_instant(value: Any, zone: str) -> int:
    with suppress(TypeError, ValueError):  # Far quicker than the grammar, for what we wrote.
        value = datetime.fromisoformat(value)
    return read_instant(value, zone)


def _optional_instant(record: Record, name: str, zone: str = "UTC") -> int | None:
    return _read_instant(record[name], zone) if name in record else None


def _span(micros: int) -> str:
    seconds, fraction = divmod(micros, 1_000_000)
    return f"{seconds}.{fraction:06}".rstrip("0").rstrip(".") + "s"
