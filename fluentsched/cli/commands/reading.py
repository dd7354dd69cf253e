"""Commands that read timers and runs."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from typing import TYPE_CHECKING, Annotated, Any, Generic, TypeVar

import typer

from fluentsched.choices import Kind, Outcome, State
from fluentsched.cli import output
from fluentsched.cli.options import AsJson, Handler, Prefix, Url, opened
from fluentsched.cli.output import Failure
from fluentsched.display.outlook import outlook
from fluentsched.display.text import headline, line
from fluentsched.display.verdict import is_served

if TYPE_CHECKING:
    from fluentsched import Timer

T = TypeVar("T")

_PAGE = 500
_SHOWN_IN_DETAIL = 5

Limit = Annotated[int, typer.Option("--limit", "-n", metavar="N", min=1, help="At most this many.")]
Everything = Annotated[bool, typer.Option("--all", "-a", help="With no limit.")]


def ls(
    prefix: Prefix = None,
    handler: Handler = None,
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
      fluentsched ls --kind subscription
      fluentsched ls --prefix trial: --all --json
    """
    with opened(url) as scheduler:
        fetch = partial(
            scheduler.sync.timers, prefix=prefix, handler=handler, state=state, kind=kind
        )
        pages = _Pages(fetch, None if everything else limit)
        if as_json:
            output.write_json_array(map(described, chain.from_iterable(pages)))
        elif sys.stdout.isatty():
            from fluentsched.cli.screens import lists

            lists.show_timers(pages)
        else:
            for timer in chain.from_iterable(pages):
                due = timer.due and timer.due.isoformat()
                _write_row(
                    timer.key, timer.handler, timer.state, due, timer.backlog, timer.expression
                )
        pages.remark("timers", scheduler.location, is_filtered=any(fetch.keywords.values()))


def history(
    key: Annotated[str | None, typer.Argument(metavar="KEY", help="Only this timer's.")] = None,
    handler: Handler = None,
    outcome: Annotated[
        Outcome | None,
        typer.Option(
            metavar="WORD",
            case_sensitive=False,
            help="succeeded, failed, timed_out, lost or skipped.",
        ),
    ] = None,
    limit: Limit = 100,
    everything: Everything = False,
    as_json: AsJson = False,
    url: Url = None,
) -> None:
    """List the runs that have ended, newest first.

    A pipe gets tab-separated lines: key, handler, outcome, started, attempt, error.

    Examples:
      fluentsched history --outcome failed
      fluentsched history trial:42 --json
    """
    with opened(url) as scheduler:
        fetch = partial(scheduler.sync.history, key=key, handler=handler, outcome=outcome)
        pages = _Pages(fetch, None if everything else limit)
        if as_json:
            output.write_json_array(chain.from_iterable(pages))
        elif sys.stdout.isatty():
            from fluentsched.cli.screens import lists

            lists.show_runs(pages)
        else:
            for run in chain.from_iterable(pages):
                started, error = run.started and run.started.isoformat(), headline(run.error)
                _write_row(run.key, run.handler, run.outcome, started, run.attempt, error)
        pages.remark("runs", scheduler.location, is_filtered=any(fetch.keywords.values()))


def show(
    key: Annotated[str, typer.Argument(metavar="KEY", help="A key, as ls shows it.")],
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
            output.write_json(described(timer) | {"next": firings, "history": runs})
        else:
            from fluentsched.cli.screens import detail

            health = scheduler.sync.health()
            coming = outlook(timer, health.now, _SHOWN_IN_DETAIL)
            detail.show_timer(timer, coming, runs, is_served=is_served(timer, health))


def described(timer: "Timer") -> dict[str, Any]:
    return output.fields_of(timer) | {"english": timer.explain()}


def no_such_timer(key: str) -> str:
    return f"no timer has the key {key!r}"


class _Pages(Generic[T]):
    """Reads as it is iterated, so that a list of any length takes the memory of one page."""

    def __init__(self, fetch: Callable[..., list[T]], limit: int | None) -> None:
        self._fetch = fetch
        self._limit = limit or sys.maxsize
        self._count = 0
        self._has_more = True

    def __iter__(self) -> Iterator[list[T]]:
        last = None
        while self._has_more and (size := min(_PAGE, self._limit - self._count)):
            found = self._fetch(limit=size + 1, after=last)
            self._has_more = len(found) > size
            if page := found[:size]:
                self._count += len(page)
                last = page[-1]
                yield page

    def remark(self, noun: str, location: str, *, is_filtered: bool) -> None:
        if self._has_more:
            output.remark(f"There are more {noun} than these {self._count:,}: use --all or -n.")
        elif not self._count and sys.stdout.isatty():
            output.remark(f"No {'such ' if is_filtered else ''}{noun} in {location}")


def _write_row(*cells: object) -> None:
    texts = ("" if cell is None else line(str(cell)) for cell in cells)
    output.write("\t".join(texts) + "\n")
