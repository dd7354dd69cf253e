"""How a timer's firings are run, and the text that stores it."""

import json
import re
from functools import lru_cache
from hashlib import blake2b
from typing import Any, NamedTuple

from fluentsched.choices import IfMissed
from fluentsched.codec.checks import check_count
from fluentsched.errors import ChainError
from fluentsched.runtime.clock import MINUTE
from fluentsched.syntax import Interest

WIDEST_LANE = 10_000
HIGHEST_PRIORITY = 100

_TRACEPARENT = re.compile("[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")


class Options(NamedTuple):
    """How firings are run. Stored as a JSON object of what differs from these defaults."""

    if_missed: IfMissed = "once"
    grace: int = MINUTE
    jitter: int = 0
    declared: bool = False
    events: Interest | None = None
    priority: int = 0
    width: int = 1
    traceparent: str | None = None
    """It names the span in which the timer was set. `stores/traces.py` relies on its being last."""

    def delay(self, generation: str, due: int) -> int:
        """A firing's jitter. It is a hash, so every worker works out the same."""
        if not self.jitter:
            return 0
        return int(digest(f"{generation}-{due}"), 16) % (self.jitter + 1)


def write_options(options: Options) -> str:
    chosen = dict(sorted(options._asdict().items() - Options._field_defaults.items()))
    if options.events:
        chosen["events"] = options.events._asdict()
    if options.traceparent:
        chosen["traceparent"] = chosen.pop("traceparent")
    return json.dumps(chosen, separators=(",", ":"))


@lru_cache(maxsize=256)
def read_options(text: str) -> Options:
    options = Options(**json.loads(text))
    terms: Any = options.events
    return options._replace(events=Interest(**terms)) if terms else options


def check_priority(level: int) -> int:
    return check_count(level, "a priority", least=-HIGHEST_PRIORITY, most=HIGHEST_PRIORITY)


def check_width(width: int) -> int:
    return check_count(width, "a lane's width", least=1, most=WIDEST_LANE)


def check_traceparent(text: object) -> str:
    if not (isinstance(text, str) and _TRACEPARENT.fullmatch(text)):
        raise ChainError(f"a traceparent is as W3C Trace Context spells it, not {text!r:.80}")
    return text


def digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=10).hexdigest()
