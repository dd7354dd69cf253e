"""The commands that preview, trigger, cancel, backfill and withdraw firings."""

from functools import partial
from typing import Annotated

import typer

from fluentsched.cli import output
from fluentsched.cli.commands.timers import (
    KeyArgument,
    KeyArguments,
    check_version,
    existing,
    for_each_key,
)
from fluentsched.cli.options import AsJson, DryRun, IfVersion, Url, Zone, opened
from fluentsched.cli.output import Failure
from fluentsched.display.text import counted

_SHOWN, _SHOWN_UNTIL = 5, 1_000


def preview(
    words: Annotated[
        list[str], typer.Argument(metavar="EXPRESSION", help="A chain as text, or a cron rule.")
    ],
    count: Annotated[
        int | None,
        typer.Option(
            "--count", "-n", metavar="N", min=1, help="How many: 5, or with --until up to 1,000."
        ),
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="MOMENT", help="None after this. A day counts whole.")
    ] = None,
    zone: Zone = None,
    now: Annotated[
        str | None, typer.Option("--now", metavar="MOMENT", help="As if it were set then.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Explain an expression, and show when it would fire.

    It reads a store only for a calendar that is kept there.

    Examples:
      fluentsched next "every 1month minus 1day at 6pm"
      fluentsched next "30 9 * * mon-fri" -n 10 --tz Europe/Paris
      fluentsched next "every 2weeks" --now 2027-01-01 --until 2027-03-31 --json
    """
    text = " ".join(words)
    with opened(url if "calendar" in text.lower() else ":memory:", zone=zone) as scheduler:
        chain = scheduler.parse(text)
        firings = chain.preview(count or (_SHOWN_UNTIL if until else _SHOWN), now, until=until)
        first = firings or chain.preview(1, now)
        timezone = str(first[0].tzinfo) if first else scheduler.timezone
        [start] = scheduler.now().in_timezone(timezone).preview(1, now)
        english = chain.explain()
    if as_json:
        output.write_json(
            {"expression": str(chain), "english": english, "timezone": timezone, "next": firings}
        )
    else:
        from fluentsched.cli import screens

        screens.show_preview(english, firings, start, has_dates=bool(first))
    if count is None and len(firings) == _SHOWN_UNTIL:
        output.remark(f"There may be more firings than these {_SHOWN_UNTIL:,}: use -n.")


def trigger(keys: KeyArguments, version: IfVersion = None, url: Url = None) -> None:
    """Have a worker run timers now.

    A series keeps its place, and a one-shot is used up.

    Examples:
      fluentsched trigger digest
    """
    check_version(keys, version)
    with opened(url) as scheduler:
        for_each_key(keys, partial(scheduler.sync.trigger, if_version=version), "Triggered")


def withdraw(key: KeyArgument, version: IfVersion = None, url: Url = None) -> None:
    """Take back the triggers, retries and backfills that have not begun.

    Examples:
      fluentsched withdraw report
    """
    with opened(url) as scheduler:
        if not (count := scheduler.sync.withdraw(key, if_version=version)):
            existing(scheduler.sync.get(key), key)
            raise Failure(f"{key!r} has no trigger, retry or backfill that has yet to begin")
    output.say(f"Withdrew {counted(count, 'run')} of {key}")


def cancel(
    keys: KeyArguments,
    run_id: Annotated[
        str | None, typer.Option("--run", metavar="ID", help="Only the run with this id.")
    ] = None,
    url: Url = None,
) -> None:
    """Stop the runs that are under way, on any worker.

    They are not retried and are no failures. A series goes on.

    Examples:
      fluentsched cancel digest
    """
    which = "" if run_id is None else f" with the id {run_id!r}"
    with opened(url) as scheduler:
        act = partial(scheduler.sync.cancel, run_id=run_id)
        for_each_key(keys, act, "Cancelling", lambda key: f"no run of {key!r}{which} is under way")


def backfill(
    key: KeyArgument,
    start: Annotated[str, typer.Argument(metavar="START", help="A moment, in the timer's zone.")],
    end: Annotated[str, typer.Argument(metavar="END", help="Likewise. Both are included.")],
    dry_run: DryRun = False,
    version: IfVersion = None,
    url: Url = None,
) -> None:
    """Run each firing that a timer's schedule has between two moments.

    They run one at a time, oldest first, beside the series. One that has run before runs again.

    Examples:
      fluentsched backfill report 2027-03-01 2027-03-07 --dry-run
    """
    with opened(url) as scheduler:
        existing(scheduler.sync.get(key), key)
        count = scheduler.sync.backfill(key, start, end, dry_run=dry_run, if_version=version)
    verb = "Would backfill" if dry_run else "Backfilling"
    output.say(f"{verb} {counted(count, 'firing')} of {key}")
