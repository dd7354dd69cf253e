"""What to show of a firing's progress: a bar if it has `done` and `total`, or else its JSON."""

import json
from typing import Any, NamedTuple

from fluentsched.display.text import line

_LONGEST_LABEL = 200


class Progress(NamedTuple):
    label: str
    percent: int | None = None
    """How full its bar is, if it has one. It is 100 only when all is done."""


def progress_of(value: Any) -> Progress | None:
    match value:
        case None:
            return None
        case {"done": int() | float() as done, "total": int() | float() as total} if (
            0 <= done < 2**63 and 0 < total < 2**63
        ):
            percent = 100 if done >= total else min(int(done * 100 / total), 99)
            return Progress(f"{round(done, 2):,} of {round(total, 2):,} ({percent}%)", percent)
    return Progress(line(json.dumps(value, ensure_ascii=False), _LONGEST_LABEL))
