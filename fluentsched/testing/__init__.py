"""Test code that uses timers, on the real worker and a clock that moves only when told to."""

from fluentsched.testing.fake_clock import FakeClock
from fluentsched.testing.overrides import SyncClock, override

__all__ = ["FakeClock", "SyncClock", "override"]
