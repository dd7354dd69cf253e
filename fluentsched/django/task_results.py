"""A `TaskResult`, from a task's call as it is stored and its runs so far."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import Any, TypedDict

from django.conf import settings
from django.utils import timezone

from fluentsched import Run
from fluentsched.django.task_api import base

Status = base.TaskResultStatus

# What was raised is named on the first line after the frames that lead from the backend's own.
# In an exception group's traceback, each line has a margin.
_RAISED = re.compile(r", in _attempt\n(?:(?:  \| )?  [^|].*\n)*(?:  \| )?([\w.<>]+)")


class Call(TypedDict):
    """A task's timer has this as its context."""

    args: list[Any]
    kwargs: dict[str, Any]
    queue_name: str
    run_after: str | None
    enqueued_at: str


def task_result(task: Any, id: str, call: Call, status: Any, runs: Sequence[Run] = ()) -> Any:
    """`runs` have ended, and the oldest is first."""
    run_after = call["run_after"] and datetime.fromisoformat(call["run_after"])
    runs = [run for run in runs if run.outcome != "skipped"]
    is_finished = status in (Status.SUCCESSFUL, Status.FAILED)
    return base.TaskResult(
        task=replace(task, queue_name=call["queue_name"], run_after=run_after),
        id=id,
        status=status,
        enqueued_at=as_django_has_it(datetime.fromisoformat(call["enqueued_at"])),
        started_at=as_django_has_it(runs[0].started if runs else None),
        last_attempted_at=as_django_has_it(runs[-1].started if runs else None),
        finished_at=as_django_has_it(runs[-1].finished if runs and is_finished else None),
        args=call["args"],
        kwargs=call["kwargs"],
        backend=task.backend,
        errors=[_error(run) for run in runs if run.outcome in ("failed", "timed_out", "lost")],
        worker_ids=[run.worker for run in runs],
    )


def amend(result: Any, **fields: object) -> None:
    """A result is frozen, and its backend is meant to change it all the same."""
    for name, value in fields.items():
        object.__setattr__(result, name, value)


def as_django_has_it(moment: datetime | None) -> datetime | None:
    if moment is None:
        return None
    plain = datetime.combine((utc := moment.astimezone(UTC)).date(), utc.time(), UTC)
    return plain if settings.USE_TZ else timezone.make_naive(plain, timezone.get_default_timezone())


def _error(run: Run) -> Any:
    text = run.error or f"the run was {run.outcome}"
    name = raised[1] if (raised := _RAISED.search(text)) else "Exception"
    path = name if "." in name else f"builtins.{name}"
    return base.TaskError(exception_class_path=path, traceback=text)
