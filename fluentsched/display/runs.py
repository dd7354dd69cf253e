"""What to say of an entry in history. A skipped one has a note where others have an error."""

from typing import TYPE_CHECKING

from fluentsched.display.text import counted, elapsed

if TYPE_CHECKING:
    from fluentsched.model import Run


def error_of(run: "Run") -> str | None:
    return None if run.outcome == "skipped" else run.error


def note_of(run: "Run") -> str:
    if run.outcome == "skipped":
        return run.error or ""
    return f"it also stands for {counted(run.missed, 'missed firing')}" if run.missed else ""


def attempt_of(run: "Run") -> str:
    return "" if run.outcome == "skipped" else str(run.attempt)


def took(run: "Run") -> str:
    return "" if run.outcome == "skipped" else elapsed(run.started, run.finished)
