"""The command that publishes an event."""

from itertools import accumulate, product
from typing import TYPE_CHECKING, Annotated

import typer

from fluentsched.cli import output
from fluentsched.cli.options import AsJson, Url, opened, read_json

if TYPE_CHECKING:
    from fluentsched import Event, Scheduler, Timer


_MOST_CHECKED = 1_000  # Publishing must stay quick however many subscriptions there are.


def publish(
    type: Annotated[str, typer.Argument(metavar="TYPE", help="Such as order.paid.")],
    data: Annotated[str | None, typer.Option(metavar="JSON", help="What it carries.")] = None,
    entity: Annotated[str | None, typer.Option(metavar="ID", help="What it is about.")] = None,
    ancestors: Annotated[
        list[str] | None,
        typer.Option("--ancestor", metavar="ID", help="What the entity is under. Repeatable."),
    ] = None,
    status: Annotated[str | None, typer.Option(metavar="TEXT", help="Such as UPDATED.")] = None,
    source: Annotated[str | None, typer.Option(metavar="NAME", help="Who sends it.")] = None,
    dedupe: Annotated[
        str | None, typer.Option(metavar="TEXT", help="Drop it if this was seen in the last hour.")
    ] = None,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Send an event to the subscriptions that match it.

    Examples:
      fluentsched publish order.paid --entity 1001 --data '{"total": 25}'
    """
    carried = read_json(data, "--data")
    with opened(url) as scheduler:
        # Read first, since a subscription may end itself on this very event.
        subscriptions = scheduler.sync.timers(
            kind="subscription", limit=0 if as_json else _MOST_CHECKED
        )
        event = scheduler.sync.publish(
            type,
            carried,
            entity=entity,
            ancestors=ancestors or (),
            status=status,
            source=source,
            dedupe=dedupe,
        )
    if as_json:
        output.write_json(event)
    elif event is None:
        output.say(f"Dropped: {dedupe!r} was seen in the last hour")
    elif _is_unheard(scheduler, event, subscriptions):
        output.say(f"Dropped: no subscription matches this {event.type} event")
    else:
        output.say(f"Published {event.type} as {event.id}")


def _is_unheard(scheduler: "Scheduler", event: "Event", subscriptions: "list[Timer]") -> bool:
    types = accumulate(event.type.split("."), "{}.{}".format)
    filters = product([None, *types], [None, event.entity], [None, *event.ancestors])
    matching = {str(scheduler.subscribe(t, entity=e, ancestor=a)) for t, e, a in filters}
    is_all = len(subscriptions) < _MOST_CHECKED
    return is_all and matching.isdisjoint(each.expression for each in subscriptions)
