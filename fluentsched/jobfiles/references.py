"""`${name}` and `$%name%` in a `.noth` file.

A value is never pasted into a command. Each reference becomes the shell's own expansion, quoted
to suit its place, so a mistake about the place could garble a value but not run it.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from fluentsched import Event
from fluentsched.jobfiles.model import Invalid, unknown
from fluentsched.jobfiles.shell import NOTIFICATION_NAMES, is_shell, notification_variables

PATTERN = re.compile(r"\$\{(ewf_\w+)\}|\$%(ewf_\w+)%")

_ANYWHERE = rf"(?P<reference>{PATTERN.pattern})|\\.|\$\(|[`\"]"
_IN_QUOTES = re.compile(rf"{_ANYWHERE}|.", re.S)
_OUTSIDE = re.compile(
    rf"{_ANYWHERE}|'[^']*'|(?<![^\s;&|(])#[^\n]*|<<<|[<>]&|\|\|"
    r"""|<<-?[ \t]*(?P<quote>['"\\]?)(?P<word>[A-Za-z_][\w.-]*)(?:(?=['"])(?P=quote))?|.""",
    re.S,
)
_PRINTS = re.compile(r"\s*((then|else|do|\{)\s+)*(echo|printf)\s")
_SHELL = r"(a|ba|c|da|fi|k|mk|rba|tc|ya|z)?sh(\s+[-+]\S*o\s+\w+|\s+(?![-+]\S*o\s+\w)[-+]\S*)*"
"""This matches a shell and its options, of which only `-o` takes a word."""
_EVALUATES = re.compile(rf"(^|[\s/])(eval|trap|ssh|({_SHELL}|su(\s+\S+)*)\s+-\w*c)\s")
_RUNS_ITS_INPUT = re.compile(
    rf"\s*((then|else|do|\{{|sudo|env|exec)\s+)*(\S*/)?({_SHELL}|ssh(\s+-\S+)*\s+[^\s<>]+)"
    r"\s*(\d?[<>#].*)?"
)


def check(text: str) -> None:
    for found in PATTERN.finditer(text):
        if _name(found) not in NOTIFICATION_NAMES:
            raise Invalid(unknown("variable", _name(found), NOTIFICATION_NAMES))


def filled(variables: dict[str, str], events: list[Event]) -> dict[str, str]:
    """A workflow's variables are data and never code, so here values are pasted in."""
    values = notification_variables(events)
    return {
        name: PATTERN.sub(lambda found: values[_name(found)], text)
        for name, text in variables.items()
    }


def as_expansions(script: str, interpreter: Sequence[str]) -> str:
    check(script)
    if (found := PATTERN.search(script)) and not is_shell(interpreter):
        raise _refusal(found, "in a script that is not a shell's")
    return _Rewriter(script).rewrite() if found else script


@dataclass
class _Level:
    """A level is the script, or a subshell or command substitution in it."""

    closer: str
    command: str = ""
    """This is the current command, as far as it has been read."""
    in_quotes: bool = False
    is_piped: bool = False
    reference: re.Match[str] | None = None
    """This is a reference in the current pipeline."""
    runs_its_input: bool = False
    """It is true if that pipeline has a shell with no script."""


class _Rewriter:
    def __init__(self, script: str) -> None:
        self._script = script
        self._at = 0
        self._levels = [_Level("")]
        self._documents: list[re.Match[str]] = []
        """These here-documents begin after this line."""

    def rewrite(self) -> str:
        pieces = []
        while token := self._next():
            self._at = token.end()
            pieces.append(self._rewritten(token))
        self._end_command(";")
        return "".join(pieces)

    def _next(self) -> re.Match[str] | None:
        tokens = _IN_QUOTES if self._levels[-1].in_quotes else _OUTSIDE
        return tokens.match(self._script, self._at)

    def _rewritten(self, token: re.Match[str]) -> str:
        text, level = token[0], self._levels[-1]
        if token["reference"]:
            return self._expanded(text, "" if level.in_quotes else '"')
        if text == '"':
            level.in_quotes = not level.in_quotes
            level.command += text
        elif text == level.closer and not level.in_quotes:
            self._end_command(text)
            self._levels.pop()
        elif text in ("$(", "`") or (text == "(" and not level.in_quotes):
            self._levels.append(_Level("`" if text == "`" else ")"))
        elif level.in_quotes or text == "\\\n":
            pass
        elif text in ("\n", ";", "&", "|", "||"):
            return text + self._end_command(text)
        elif token["word"]:
            self._documents.append(token)
        elif text.startswith("'"):
            level.command += "''"
            return self._single_quoted(text)
        else:
            level.command += text
        return text

    def _end_command(self, separator: str) -> str:
        """End the current command, and return the here-documents that follow."""
        level = self._levels[-1]
        command, level.command = level.command, ""
        level.runs_its_input |= bool(_RUNS_ITS_INPUT.fullmatch(command))
        documents = self._here_documents() if separator == "\n" else ""
        if level.reference and level.runs_its_input:
            raise _refusal(level.reference, "in what a shell reads as its script")
        level.is_piped = separator == "|" or (level.is_piped and not command.strip())
        if not (level.is_piped or self._documents):
            level.reference, level.runs_its_input = None, False
        return documents

    def _single_quoted(self, text: str) -> str:
        if PATTERN.fullmatch(text[1:-1]):
            return self._expanded(text[1:-1], '"')
        # Such text is often a program, for awk, python or another shell.
        if (found := PATTERN.search(text)) and not _PRINTS.match(self._levels[-1].command):
            raise _refusal(found, "amid other text in single quotes")
        return self._expanded(text, "'\"")

    def _here_documents(self) -> str:
        bodies = []
        for opening in self._documents:
            ending = re.compile(rf"^\t*{re.escape(opening['word'])}$|\Z", re.M)
            last = ending.search(self._script, self._at)
            body = self._script[self._at : last.end() if last else None]
            if opening["quote"] and (found := PATTERN.search(body)):
                raise _refusal(found, "in a quoted here-document")
            self._at += len(body)
            bodies.append(self._expanded(body, ""))
        self._documents.clear()
        return "".join(bodies)

    def _expanded(self, text: str, quotes: str) -> str:
        def expansion(found: re.Match[str]) -> str:
            for level in self._levels:
                if _EVALUATES.search(level.command):
                    raise _refusal(found, "in a command that runs its arguments as code")
                level.reference = found
            return f"{quotes}${{{_name(found)}}}{quotes[::-1]}"

        return PATTERN.sub(expansion, text)


def _name(found: re.Match[str]) -> str:
    return found[1] or found[2]


def _refusal(found: re.Match[str], place: str) -> Invalid:
    return Invalid(
        f"{found[0]} cannot stand {place}, where an event could become code; "
        f"read the environment variable {_name(found)} instead"
    )
