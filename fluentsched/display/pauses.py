"""What a paused timer would do if it were resumed."""

from dataclasses import replace
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from pendulum import DateTime

    from fluentsched.model import Timer


def as_resumed(timer: "Timer", now: "DateTime", *, skip: bool) -> "Timer":
    """Return a copy whose pause ends now, so that its preview has just the firings that remain."""
    return replace(timer, skipping=skip, paused_until=now)._with(timer._details)
