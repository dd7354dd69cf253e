"""The commands that preview, trigger, cancel and backfill firings."""

from typing import Annotated

import typer

from fluentsched.cli import output
from fluentsched.cli.commands.timers import KeyArgument, KeyArguments, existing, for_each_key
from fluentsched.cli.options import AsJson, Url, Zone, opened
from fluentsched.display.text import counted


def preview(
    words: Annotated[
        list[str], typer.Argument(metavar="EXPRESSION", help="A chain as text, or a cron rule.")
    ],
    count: Annotated[
        int, typer.Option("--count", "-n", metavar="N", min=1, help="How many firings.")
    ] = 5,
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
      fluentsched next "every 2weeks" --now 2027-01-01 --json
    """
    text = " ".join(words)
    with opened(url if "calendar" in text.lower() else ":memory:", zone=zone) as scheduler:
        chain = scheduler.parse(text)
        firings = chain.preview(count, now)
        timezone = str(firings[0].tzinfo) if firings else scheduler.timezone
        [start] = scheduler.now().in_timezone(timezone).preview(1, now)
        english = chain.explain()
    if as_json:
        output.write_json(
            {"expression": str(chain), "english": english, "timezone": timezone, "next": firings}
        )
    else:
        from fluentsched.cli import screens

        screens.show_preview(english, firings, start)


def trigger(keys: KeyArguments, url: Url = None) -> None:
    """Have a worker run timers now.

    A series keeps its place, and a one-shot is used up.

    Examples:
      fluentsched trigger digest
    """
    with opened(url) as scheduler:
        for_each_key(keys, scheduler.sync.trigger, "Triggered")


def cancel(keys: KeyArguments, url: Url = None) -> None:
    """Stop the runs that are under way, on any worker.

    They are not retried and are no failures. A series goes on.

    Examples:
      fluentsched cancel digest
    """
    with opened(url) as scheduler:
        for_each_key(
            keys, scheduler.sync.cancel, "Cancelling", lambda key: f"no run of {key!r} is under way"
        )


def backfill(
    key: KeyArgument,
    start: Annotated[str, typer.Argument(metavar="START", help="A moment, in the timer's zone.")],
    end: Annotated[str, typer.Argument(metavar="END", help="Likewise. Both are included.")],
    url: Url = None,
) -> None:
    """Run each firing that a timer's schedule has between two moments.

    They run one at a time, oldest first, beside the series. One that has run before runs again.

    Examples:
      fluentsched backfill report 2027-03-01 2027-03-07
    """
    with opened(url) as scheduler:
        existing(scheduler.sync.get(key), key)
        count = scheduler.sync.backfill(key, start, end)
    output.say(f"Backfilling {counted(count, 'firing')} of {key}")
