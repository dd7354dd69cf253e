"""What a script can see of whichever `fluentsched` command is imported, as plain data."""

import json
import sys
from contextlib import redirect_stdout, suppress
from io import StringIO
from runpy import run_module
from unittest.mock import patch

from typer.core import TyperGroup

JSON_COMMANDS = (
    ["next", "every 1h"],
    ["add", "after 1h", "note"],
    ["ls"],
    ["show", "hourly"],
    ["history"],
    ["publish", "order"],
    ["health"],
)


def run(*arguments):
    """The output of `python -m fluentsched`, run in this process."""
    with (
        patch.object(sys, "argv", ["fluentsched", *arguments]),
        patch("gc.disable"),  # The command would leave the collector off for the tests that follow.
        redirect_stdout(StringIO()) as output,
        suppress(SystemExit),
    ):
        run_module("fluentsched", run_name="__main__")
    return output.getvalue()


def parameters():
    """Each spelling of each command's options, and its arguments by position."""
    with patch.object(TyperGroup, "main", autospec=True, return_value=0) as main:
        run()
    group = main.call_args.args[0]
    found = {}
    for name, command in {"fluentsched": group, **group.commands}.items():
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        for each in command.params:
            spellings = [arguments.index(each) + 1] if each in arguments else each.opts
            found |= {f"{name} {spelling}": _terms(each) for spelling in spellings}
    return found


def _terms(parameter):
    is_many = parameter.multiple or parameter.nargs == -1
    return {
        "takes": "nothing"
        if getattr(parameter, "is_flag", False)
        else "many"
        if is_many
        else "one",
        "required": parameter.required,
        "default": json.loads(json.dumps(parameter.default, default=str)),
        "variable": parameter.envvar,
    }


def json_keys(url):
    """The path to every value that `--json` prints about a `busy_scheduler`."""
    return sorted(
        {
            path
            for words in JSON_COMMANDS
            for path in _paths(json.loads(run("--url", url, *words, "--json")), f"{words[0]} ")
        }
    )


def _paths(value, path):
    if isinstance(value, dict):
        return [found for key, each in value.items() for found in _paths(each, f"{path}.{key}")]
    if isinstance(value, list):
        return [path, *(found for each in value for found in _paths(each, f"{path}[]"))]
    return [path]
