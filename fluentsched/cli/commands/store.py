"""The commands that look after a whole store, for probes and deploys."""

from typing import Annotated

import typer

from fluentsched import StoreError
from fluentsched.cli import output
from fluentsched.cli.options import AsJson, Url, explained, is_no_store, opened, read_seconds
from fluentsched.cli.output import BadInput, Failure
from fluentsched.display.health import SUSPECTS, holdup, is_behind, problems
from fluentsched.display.text import counted


def health(
    max_late: Annotated[
        str, typer.Option(metavar="DURATION", help="How overdue a timer may be, as in 90s.")
    ] = "1min",
    no_worker: Annotated[
        bool, typer.Option("--no-worker", help="Expect no live worker, as with `run --once`.")
    ] = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """Check the store and its workers.

    The exit status is 1 if no worker is running, a timer is overdue or was written under a wrong
    clock, a handler has gone its expect_success without one, or the store cannot be read.

    Examples:
      fluentsched health --max-late 5min
    """
    with opened(url) as scheduler:
        allowed = read_seconds(scheduler, max_late, "--max-late")
        try:
            found = scheduler.sync.health()
            most = SUSPECTS if is_behind(found) and not as_json else 0
            subscriptions = scheduler.sync.timers(
                state="scheduled", kind="subscription", limit=most
            )
            suspects = scheduler.sync.upcoming(most) + subscriptions
        except StoreError as error:
            if as_json:
                output.write_json({"healthy": False, "problems": [str(error)]})
            raise Failure(explained(error)) from None
    causes = problems(found, allowed, needs_worker=not no_worker)
    if as_json:
        output.write_json({"healthy": not causes, "problems": causes} | output.fields_of(found))
    else:
        from fluentsched.cli import screens

        screens.show_health(found, causes, holdup(found, suspects), scheduler.location)
    if causes:
        raise typer.Exit(Failure.exit_code)


def recount(as_json: AsJson = False, url: Url = None) -> None:
    """Count again from now the timers that a wrong clock left far ahead.

    These are the ones that `health` names. Make sure first that the clock is right now.

    Examples:
      fluentsched recount
    """
    with opened(url) as scheduler:
        keys = scheduler.sync.recount()
    if as_json:
        output.write_json(keys)
    else:
        output.say(f"Counted {counted(len(keys), 'timer')} again from now")


def migrate(
    target: Annotated[
        str | None,
        typer.Argument(
            metavar="TARGET", help="app.py or pkg.module:shards, whose stores replace --url."
        ),
    ] = None,
    sql: Annotated[
        bool, typer.Option("--sql", help="Print the script for a new store, and change nothing.")
    ] = False,
    since: Annotated[
        int, typer.Option(metavar="VERSION", help="With --sql, upgrade from this schema version.")
    ] = 0,
    url: Url = None,
) -> None:
    """Create the store, or bring it up to date.

    Examples:
      fluentsched migrate --url postgresql://shop@localhost/shop
      fluentsched migrate app.py
      fluentsched migrate --sql > fluentsched.sql
      fluentsched migrate --sql --since 1 > upgrade.sql
    """
    if since and not sql:
        raise BadInput("--since goes with --sql; without it, the store's own version counts")
    if target is not None:
        if sql or url is not None:
            raise BadInput("a target names its own stores, so it takes no --url or --sql")
        return _migrate_target(target)
    try:
        with opened(url) as scheduler:
            if sql:
                output.write(scheduler.migration_sql(since).rstrip() + "\n")
                return None
            version = scheduler.sync.migrate()
    except StoreError as error:
        if not is_no_store(error):
            raise
        with opened(url, create=True) as scheduler:
            version = scheduler.sync.migrate()
    return _say_migrated(scheduler.location, version)


def _migrate_target(word: str) -> None:
    from fluentsched import Shards
    from fluentsched.cli import targets

    if not (programs := targets.classify([word]).programs):
        raise BadInput(f"{word} is no program; name a store with --url")
    loaded = targets.load(programs[0])
    try:
        if isinstance(loaded, Shards):
            for name, version in loaded.sync.migrate().items():
                _say_migrated(f"shard {name!r} at {loaded[name].location}", version)
        else:
            _say_migrated(loaded.location, loaded.sync.migrate())
    finally:
        loaded.sync.stop()


def _say_migrated(store: str, version: int | None) -> None:
    if version is None:
        output.say(f"{store} was already up to date")
    elif version == 0:
        output.say(f"Created {store}")
    else:
        output.say(f"Upgraded {store} from schema {version}")
