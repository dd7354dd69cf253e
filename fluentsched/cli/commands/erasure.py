"""The command that forgets someone."""

from typing import Annotated

import typer

from fluentsched.cli import output
from fluentsched.cli.options import Url, opened
from fluentsched.display.text import counted


def forget(
    key: Annotated[str | None, typer.Argument(metavar="KEY", help="This timer.")] = None,
    prefix: Annotated[
        str | None,
        typer.Option(
            metavar="TEXT",
            help="Those whose key begins with this. End it with its separator, "
            "since customer:4 also erases customer:42.",
        ),
    ] = None,
    entity: Annotated[
        str | None, typer.Option(metavar="NAME", help="The events about this entity or below it.")
    ] = None,
    url: Url = None,
) -> None:
    """Erase timers, with their failures and history, and an entity's events.

    A run that is under way is cancelled. Nothing can bring any of it back.

    Examples:
      fluentsched forget trial:42
      fluentsched forget --prefix customer:42: --entity customer-42
    """
    with opened(url) as scheduler:
        count = scheduler.sync.forget(key=key, prefix=prefix, entity=entity)
        output.say(f"Erased {counted(count, 'row')}")
