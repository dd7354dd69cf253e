"""The commands put together, with their help."""

import inspect
from collections.abc import Callable
from typing import Annotated, cast

import typer
from typer.core import TyperGroup, TyperOption

from fluentsched.cli import output
from fluentsched.cli.commands import (
    calendars,
    crontabs,
    erasure,
    events,
    export,
    failures,
    firings,
    history,
    store,
    timers,
    workers,
)
from fluentsched.cli.options import Url

_HELP = ["-h", "--help"]
_PANELS: dict[str, dict[str, Callable[..., None]]] = {
    "Look": {
        "next": firings.preview,
        "ls": timers.ls,
        "show": timers.show,
        "history": history.history,
        "failures": failures.failures,
        "calendars": calendars.ls,
    },
    "Change": {
        "add": timers.add,
        "rm": timers.rm,
        "forget": erasure.forget,
        "pause": timers.pause,
        "resume": timers.resume,
        "skip": timers.skip,
        "trigger": firings.trigger,
        "withdraw": firings.withdraw,
        "cancel": firings.cancel,
        "retry": failures.retry,
        "dismiss": failures.dismiss,
        "reschedule": timers.reschedule,
        "update": timers.update,
        "backfill": firings.backfill,
        "publish": events.publish,
        "set-calendar": calendars.put,
        "rm-calendar": calendars.rm,
    },
    "Operate": {
        "run": workers.run,
        "admin": workers.admin,
        "health": store.health,
        "recount": store.recount,
        "migrate": store.migrate,
        "export": export.export,
        "import": export.restore,
        "convert": crontabs.convert,
    },
}


def _print_version(is_asked: bool) -> None:
    if is_asked:
        from importlib.metadata import version

        output.write(f"fluentsched {version('fluentsched')}\n")
        raise typer.Exit


def _root(
    context: typer.Context,
    url: Url = None,
    version: Annotated[
        bool,
        typer.Option("--version", help="Show the version.", is_eager=True, callback=_print_version),
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", hidden=True)] = False,
) -> None:
    """See, steer and run durable timers.

    Examples:
      fluentsched next "every 1month minus 1day at 6pm"
      fluentsched run app.py --admin 8080
      fluentsched failures --groups
    """
    if as_json:  # It is known here only so that Typer does not suggest --version for it.
        raise output.BadInput("--json goes after the command, as in `fluentsched ls --json`")
    context.default_map = {str(context.invoked_subcommand): {"url": url}}


def _help(function: Callable[..., None]) -> tuple[str, str]:
    """Split a docstring into its prose and its examples, which go after the options."""
    prose, _, examples = str(inspect.getdoc(function)).partition("\n\nExamples:")
    paragraphs = (" ".join(paragraph.split()) for paragraph in prose.split("\n\n"))
    return "\n\n".join(paragraphs), f"[bold]Examples[/]{examples}"


def _assemble() -> TyperGroup:
    app = typer.Typer(rich_markup_mode="rich", context_settings={"help_option_names": _HELP})
    prose, examples = _help(_root)
    app.callback(help=prose, epilog=examples)(_root)
    for panel, commands in _PANELS.items():
        for name, function in commands.items():
            prose, examples = _help(function)
            app.command(name, help=prose, epilog=examples, rich_help_panel=panel)(function)
    group = cast(TyperGroup, typer.main.get_command(app))
    for each in group, *group.commands.values():
        for option in each.get_params(typer.Context(each, help_option_names=_HELP)):
            if isinstance(option, TyperOption) and option.is_flag:
                option.metavar = ""  # Typer's "<bool>" reads as if it took a value.
    return group


command = _assemble()
