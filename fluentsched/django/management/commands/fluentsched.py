"""`manage.py fluentsched`: the whole command line, on the project's scheduler."""

import sys
from argparse import REMAINDER, ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from fluentsched.cli import Host, main
from fluentsched.django import database, scheduler


class Command(BaseCommand):
    help = "See, steer and run the project's timers."
    requires_system_checks = ()

    def run_from_argv(self, argv: list[str]) -> None:
        """Django has heeded these two already. Every other word is ours, `--help` too."""
        djangos = ArgumentParser(add_help=False, allow_abbrev=False)
        djangos.add_argument("--settings")
        djangos.add_argument("--pythonpath")
        sys.exit(_run(argv[0], djangos.parse_known_args(argv[2:])[1]))

    def print_help(self, prog_name: str, subcommand: str) -> None:
        _run(prog_name, ["--help"])

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("args", nargs=REMAINDER)

    def handle(self, *args: str, **options: Any) -> None:
        """Run the command for `call_command`."""
        if status := _run("manage.py", list(args)):
            raise CommandError(f"fluentsched ended with status {status}", returncode=status)


def _run(program: str, arguments: list[str]) -> int:
    command = f"{Path(program).name} fluentsched"
    host = Host(command, scheduler, database.store_url(), "fluentsched.django.worker")
    return main(arguments, host=host)
