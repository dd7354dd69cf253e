"""Trying an expression."""

from typing import Annotated

import typer

from fluentsched.cli import output
from fluentsched.cli.options import AsJson, Url, Zone, opened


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
        from fluentsched.cli.screens import firings as screen

        screen.show_preview(english, firings, start)
