"""The commands that stay up: workers, and the admin page."""

import gc
import os
from typing import Annotated

import typer

from fluentsched.cli import logs
from fluentsched.cli.options import Url, Zone, current_host
from fluentsched.cli.output import BadInput

_MOST_WORKERS = 256
_TOKEN_VARIABLE = "FLUENTSCHED_ADMIN_TOKEN"


def _even_if_empty(token: str | None) -> str | None:
    """Typer takes an empty variable for an unset one, which would leave the page open."""
    return os.environ.get(_TOKEN_VARIABLE) if token is None else token


AdminToken = Annotated[
    str | None,
    typer.Option(
        metavar="SECRET",
        envvar=_TOKEN_VARIABLE,
        callback=_even_if_empty,
        help="What the page asks for. Required unless HOST is loopback.",
    ),
]
ReadOnlyOption = Annotated[bool, typer.Option("--read-only", help="The page can change nothing.")]
LogFormat = Annotated[
    logs.Format, typer.Option(metavar="WORD", case_sensitive=False, help="text or json.")
]
LogLevel = Annotated[
    logs.Level,
    typer.Option(metavar="WORD", case_sensitive=False, help="debug, info, warning or error."),
]


def run(
    names: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="TARGET",
            help="app.py, pkg.module:scheduler or :shards, a .toml or .noth job file, or a folder.",
        ),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=1,
            max=_MOST_WORKERS,
            help="Run this many processes, and restart any that ends.",
        ),
    ] = None,
    once: Annotated[bool, typer.Option("--once", help="Run what is due, and exit.")] = False,
    budget: Annotated[
        str | None, typer.Option(metavar="DURATION", help="How long --once may take, as in 50s.")
    ] = None,
    address: Annotated[
        str | None, typer.Option("--admin", metavar="[HOST:]PORT", help="Serve the admin page too.")
    ] = None,
    token: AdminToken = None,
    read_only: ReadOnlyOption = False,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
    url: Url = None,
) -> None:
    """Run the timers of applications and job files.

    On SIGTERM or Ctrl-C, runs that are under way get 30 seconds to end. A second signal ends them
    at once.

    Examples:
      fluentsched run app.py --admin 8080
      fluentsched run shop.timers:scheduler --workers 4 --log-format json
      fluentsched run app.py --once --budget 50s
      fluentsched run /etc/jobs --url /var/lib/jobs.db
    """
    from fluentsched.cli import service, supervisor, targets

    gc.enable()
    if host := current_host.get():
        names = [host.target, *(names or ())]
    if not names:
        raise BadInput("say what to run, as in `fluentsched run app.py`")
    chosen = targets.classify(names)
    if address is None and read_only:
        raise BadInput("--read-only is for the admin page; add --admin PORT")
    if once and (workers or address):
        raise BadInput("--once is one process that soon exits, so it takes no --workers or --admin")
    if budget is not None and not once:
        raise BadInput("--budget is for a worker that runs what is due and exits; add --once")
    admin_socket = None if address is None else service.bind_page(address, token, read_only)
    settings = service.WorkerSettings(
        chosen,
        url,
        admin_socket,
        log_format,
        log_level,
        is_shared=(workers or 1) > 1,
        once=once,
        budget=budget,
    )
    if workers is None:
        service.work(settings)
    else:
        supervisor.supervise(settings, workers)


def admin(
    address: Annotated[
        str, typer.Argument(metavar="[HOST:]PORT", help="HOST is 127.0.0.1 by default.")
    ] = "8080",
    zone: Zone = None,
    token: AdminToken = None,
    read_only: ReadOnlyOption = False,
    log_format: LogFormat = "text",
    log_level: LogLevel = "info",
    url: Url = None,
) -> None:
    """Serve the admin page, /healthz and /metrics, with no worker.

    Examples:
      fluentsched admin --timezone Europe/Paris
      FLUENTSCHED_ADMIN_TOKEN=... fluentsched admin 0.0.0.0:8080 --read-only
    """
    from fluentsched.cli import service

    gc.enable()
    with logs.captured(logs.FORMATTERS[log_format], log_level):
        service.serve_page_alone(service.bind_page(address, token, read_only), url, zone)
