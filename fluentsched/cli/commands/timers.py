"""The commands that list, set, change and remove timers."""

import sys
from collections.abc import Callable
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any

import typer

from fluentsched.choices import IfExists, IfMissed, Kind, State
from fluentsched.cli import output
from fluentsched.cli.lists import Everything, Limit, Pages, write_row
from fluentsched.cli.options import (
    AsJson,
    Contains,
    DryRun,
    HandlerOption,
    IfVersion,
    Prefix,
    Url,
    Zone,
    opened,
    read_json,
)
from fluentsched.cli.output import BadInput, Failure
from fluentsched.display.health import is_served
from fluentsched.display.text import counted, dated, relative
from fluentsched.display.timers import forecast, pause_of, waiting_runs

if TYPE_CHECKING:
    from fluentsched import Timer


_SHOWN_IN_DETAIL = 5
_SHOWN_ONCE_RESUMED = 3

KeyArgument = Annotated[str, typer.Argument(metavar="KEY", help="A key, as ls shows it.")]

_KEYS = typer.Argument(metavar="KEY", help="Keys, as ls shows them.")
KeyArguments = Annotated[list[str], _KEYS]
OptionalKeyArguments = Annotated[list[str] | None, _KEYS]

Skip = Annotated[
    bool | None,
    typer.Option(
        "--skip/--no-skip",
        help="Whether firings that fall in the pause never run, or count as missed.",
        show_default=False,
    ),
]


def ls(
    prefix: Prefix = None,
    contains: Contains = None,
    handler: HandlerOption = None,
    state: Annotated[
        State | None,
        typer.Option(
            metavar="WORD", case_sensitive=False, help="scheduled, running, paused or failed."
        ),
    ] = None,
    kind: Annotated[
        Kind | None,
        typer.Option(metavar="WORD", case_sensitive=False, help="timer or subscription."),
    ] = None,
    limit: Limit = 100,
    everything: Everything = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List timers, soonest first, and subscriptions.

    A pipe gets tab-separated lines: key, handler, state, due, backlog, expression.

    Examples:
      fluentsched ls --state failed
      fluentsched ls --contains 4217
      fluentsched ls --kind subscription
      fluentsched ls --prefix trial: --all --json
    """
    with opened(url) as scheduler:
        fetch = partial(
            scheduler.sync.timers,
            prefix=prefix,
            contains=contains,
            handler=handler,
            state=state,
            kind=kind,
        )
        pages = Pages(fetch, None if everything else limit)
        if as_json:
            output.write_json_array(map(_described, chain.from_iterable(pages)))
        elif sys.stdout.isatty():
            from fluentsched.cli import screens

            screens.show_timers(pages)
        else:
            for timer in chain.from_iterable(pages):
                due = timer.due and timer.due.isoformat()
                write_row(
                    timer.key, timer.handler, timer.state, due, timer.backlog, timer.expression
                )
        pages.remark("timers", scheduler.location, is_filtered=any(fetch.keywords.values()))


def show(
    key: KeyArgument,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Show one timer, its last runs and its traceback.

    Examples:
      fluentsched show trial:42
    """
    with opened(url) as scheduler:
        timer = scheduler.sync.get(key)
        runs = scheduler.sync.history(key, limit=_SHOWN_IN_DETAIL)
        if timer is None:
            raise Failure(no_such_timer(key) + ("; `history` has its runs" if runs else ""))
        firings = timer.preview(_SHOWN_IN_DETAIL)
        if as_json:
            output.write_json(_described(timer) | {"next": firings, "history": runs})
        else:
            from fluentsched.cli import screens

            health = scheduler.sync.health(count_timers=False)
            coming = forecast(timer, health.now, _SHOWN_IN_DETAIL)
            screens.show_timer(timer, coming, runs, is_served=is_served(timer, health))


def add(
    expression: Annotated[
        str, typer.Argument(metavar="EXPRESSION", help="A chain as text, or a cron rule.")
    ],
    handler: Annotated[str, typer.Argument(metavar="HANDLER", help="The handler's name.")],
    key: Annotated[
        str | None, typer.Option("--key", metavar="KEY", help="By default, one is made.")
    ] = None,
    context: Annotated[
        str | None, typer.Option(metavar="JSON", help="What the handler is given.")
    ] = None,
    zone: Zone = None,
    if_exists: Annotated[
        IfExists,
        typer.Option(
            metavar="WORD", case_sensitive=False, help="If --key is taken: update, restart or keep."
        ),
    ] = "update",
    if_missed: Annotated[
        IfMissed,
        typer.Option(
            metavar="WORD", case_sensitive=False, help="After downtime: once, all or skip."
        ),
    ] = "once",
    jitter: Annotated[
        str, typer.Option(metavar="DURATION", help="Delay each firing by up to this.")
    ] = "0s",
    lane: Annotated[
        str | None, typer.Option(metavar="NAME", help="Run in turn with this lane's timers.")
    ] = None,
    width: Annotated[
        int, typer.Option(metavar="N", help="How many of --lane may run at once.")
    ] = 1,
    priority: Annotated[
        int, typer.Option(metavar="N", help="From -100 to 100. The higher goes first.")
    ] = 0,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Set a timer.

    Examples:
      fluentsched add "after 5min" remind --key trial:42 --context '{"user": 42}'
      fluentsched add "0 2 * * *" backup --tz Europe/Paris
    """
    data = read_json(context, "--context")
    if lane is None and width != 1:
        raise BadInput("--width is that of a lane, so it needs --lane")
    with opened(url, create=True, zone=zone) as scheduler:
        chain = scheduler.sync.parse(expression).if_missed(if_missed).jitter(jitter)
        chain = chain.priority(priority)
        if key is not None:
            chain = chain.with_key(key, if_exists)
        if lane is not None:
            chain = chain.in_lane(lane, width)
        chain.preview(1)  # One that never fires is refused before a store is made for it.
        before = None if key is None else scheduler.sync.get(key)
        timer = chain.call(handler, data)
    _report(_verb(before, timer, if_exists), timer, as_json)


def reschedule(
    key: KeyArgument,
    expression: Annotated[
        str, typer.Argument(metavar="EXPRESSION", help="A chain as text, or a cron rule.")
    ],
    dry_run: DryRun = False,
    version: IfVersion = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Give a timer a new schedule.

    It keeps its handler, context, pause, lane and history, and its zone unless one is named.
    No firing of a repeat is dropped or run twice.

    Examples:
      fluentsched reschedule digest "every monday at 9am"
      fluentsched reschedule digest "every monday at 6pm" --dry-run
    """
    with opened(url) as scheduler:
        chain = scheduler.sync.parse(expression)
        timer = existing(chain.reschedule(key, dry_run=dry_run, if_version=version), key)
        now = scheduler.sync.health(count_timers=False).now if timer.state == "paused" else None
    _report("Would reschedule" if dry_run else "Rescheduled", timer, as_json)
    if now and not as_json:
        missed, firings = forecast(timer, now, _SHOWN_ONCE_RESUMED)
        if missed:
            output.say(missed)
        for due in firings:
            output.say(f"Once resumed: {dated(due)}")


def update(
    key: KeyArgument,
    context: Annotated[
        str | None, typer.Option(metavar="JSON", help="What the handler is given from now on.")
    ] = None,
    zone: Annotated[
        str | None, typer.Option("--tz", "--timezone", metavar="ZONE", help="Its new IANA zone.")
    ] = None,
    version: IfVersion = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Change a timer's context or zone, and keep its place.

    Examples:
      fluentsched update plan:42 --context '{"plan": "pro"}'
      fluentsched update plan:42 --tz Asia/Tokyo
    """
    changes: dict[str, Any] = {} if zone is None else {"timezone": zone}
    if context is not None:
        changes["context"] = read_json(context, "--context")
    if not changes:
        raise BadInput("say what to change: give --context, --tz or both")
    with opened(url) as scheduler:
        timer = scheduler.sync.update(key, **changes, if_version=version)
    _report("Updated", existing(timer, key), as_json)


def rm(
    keys: OptionalKeyArguments = None,
    prefix: Prefix = None,
    handler: HandlerOption = None,
    version: IfVersion = None,
    url: Url = None,
) -> None:
    """Unschedule timers or subscriptions.

    A run that is under way finishes. A subscription's backlog goes with it.

    Examples:
      fluentsched rm trial:42 trial:43
      fluentsched rm --prefix survey:
    """
    check_selection(keys, prefix, handler)
    check_version(keys, version)
    with opened(url) as scheduler:
        if keys:
            for_each_key(keys, partial(scheduler.sync.unschedule, if_version=version), "Removed")
        else:
            count = scheduler.sync.unschedule_all(prefix=prefix, handler=handler)
            output.say(f"Removed {counted(count, 'timer')}")


def pause(
    keys: OptionalKeyArguments = None,
    prefix: Prefix = None,
    handler: HandlerOption = None,
    until: Annotated[
        str | None,
        typer.Option(metavar="MOMENT", help="Resume then: a date with its year, in its zone."),
    ] = None,
    skip: Skip = None,
    version: IfVersion = None,
    url: Url = None,
) -> None:
    """Hold timers until they are resumed.

    Firings that pass meanwhile count as missed, unless they are skipped.

    Examples:
      fluentsched pause digest
      fluentsched pause --prefix customer:7: --until 2099-06-01 --skip
    """
    check_selection(keys, prefix, handler)
    check_version(keys, version)
    with opened(url) as scheduler:

        def terms(key: str) -> str:
            timer = scheduler.sync.get(key)
            return f" {text}" if timer and (text := pause_of(timer)) else ""

        if keys:
            act = partial(scheduler.sync.pause, until=until, skip=skip, if_version=version)
            for_each_key(keys, act, "Paused", caveat=terms)
        else:
            count = scheduler.sync.pause_all(prefix=prefix, handler=handler, until=until, skip=skip)
            output.say(f"Paused {counted(count, 'timer')}")


def resume(
    keys: OptionalKeyArguments = None,
    prefix: Prefix = None,
    handler: HandlerOption = None,
    skip: Skip = None,
    version: IfVersion = None,
    url: Url = None,
) -> None:
    """Release paused timers.

    Firings that passed meanwhile count as missed, unless this or the pause says to skip them.

    Examples:
      fluentsched resume digest
      fluentsched resume --handler bill --skip
    """
    check_selection(keys, prefix, handler)
    check_version(keys, version)
    with opened(url) as scheduler:

        def caveat(key: str) -> str:
            timer = scheduler.sync.get(key)
            has_failed = timer is not None and timer.state == "failed"
            return ", but it has failed: `fluentsched retry` runs it again" if has_failed else ""

        if keys:
            act = partial(scheduler.sync.resume, skip=skip, if_version=version)
            for_each_key(keys, act, "Resumed", caveat=caveat)
        else:
            count = scheduler.sync.resume_all(prefix=prefix, handler=handler, skip=skip)
            output.say(f"Resumed {counted(count, 'timer')}")


def skip(
    key: KeyArgument, version: IfVersion = None, as_json: AsJson = False, url: Url = None
) -> None:
    """Leave out a repeat's next firing.

    It does not use up `times`.

    Examples:
      fluentsched skip digest
    """
    with opened(url) as scheduler:
        before = scheduler.sync.get(key)
        timer = scheduler.sync.skip(key, if_version=version)
    if timer:
        _report("Skipped a firing of", timer, as_json)
        # Once a firing has begun, `due` is that one and not the one that was skipped.
        is_next = before and before.state != "running" and not (before.retry_at or before.error)
        if is_next and before and before.due and timer.due and not as_json:
            output.say(f"Skipped: {dated(before.due)}, so it goes on from {dated(timer.due)}")
        return
    existing(before, key)
    if as_json:
        output.write_json(None)
    else:
        output.say(f"Skipped the last firing of {key}, which has ended")


def check_version(keys: list[str] | None, version: str | None) -> None:
    if version is not None and len(set(keys or ())) != 1:
        raise BadInput("a version is one timer's, so --if-version needs exactly one key")


def check_selection(keys: list[str] | None, prefix: str | None, handler: str | None) -> None:
    if keys and (prefix, handler) != (None, None):
        raise BadInput("give keys, or --prefix and --handler, but not both")
    if not (keys or prefix or handler):
        raise BadInput("say which timers: give keys, --handler, or a --prefix that is not empty")


def existing(timer: "Timer | None", key: str) -> "Timer":
    """Return the timer, or fail if the key has none."""
    if timer is None:
        raise Failure(no_such_timer(key))
    return timer


def no_such_timer(key: str) -> str:
    return f"no timer has the key {key!r}"


def for_each_key(
    keys: list[str],
    act: Callable[[str], bool],
    done: str,
    why_not: Callable[[str], str] = no_such_timer,
    caveat: Callable[[str], str] = lambda key: "",
) -> None:
    """Act on each key. Like rm(1), go on past one that is missing."""
    missed = False
    for key in dict.fromkeys(keys):
        if act(key):
            output.say(f"{done} {key}{caveat(key)}")
        else:
            output.complain(why_not(key))
            missed = True
    if missed:
        raise typer.Exit(Failure.exit_code)


def _described(timer: "Timer") -> dict[str, Any]:
    return output.fields_of(timer) | {"english": timer.explain()}


def _report(verb: str, timer: "Timer", as_json: bool) -> None:
    if as_json:
        output.write_json(_described(timer))
        return
    output.say(f"{verb} {timer.key}: {timer.explain()}")
    if timer.state in ("paused", "failed"):
        output.say(f"State: {timer.state}")
    elif timer.due:
        output.say(f"Next: {dated(timer.due)}, {relative(timer.due)}")
    if timer.requested:
        output.say(f"Also waiting: {waiting_runs(timer)}")


def _verb(before: "Timer | None", after: "Timer", if_exists: IfExists) -> str:
    if before is None:
        return "Set"
    if if_exists == "keep":
        return "Kept"
    has_its_place = (before.expression, before.due) == (after.expression, after.due)
    return "Updated" if if_exists == "update" and has_its_place else "Replaced"
