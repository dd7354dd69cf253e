"""Test code that uses timers, on the real worker and a clock that moves only when told to."""

from fluentsched.fake_clock import FakeClock
from fluentsched.overriding import SyncClock, override

__all__ = ["FakeClock", "SyncClock", "override"]
