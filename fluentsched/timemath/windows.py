"""Keeping to some hours of each day."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import lru_cache, partial
from itertools import count

from fluentsched.timemath.cadences import Cadence, Sweep, evenly, sweep_of
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.expression import Window
from fluentsched.timemath.zones import resolve, to_wall

# Over two years of windows, so that one which only a clock change brings a beat into is found.
_MOST_MISSED = 800
# Marks for one window: more than it can be long, even if a whole day is repeated.
_MARKS = 3 * DAY


@dataclass(slots=True)
class WindowCadence:
    """Beats a fixed time apart, which begin again at each opening."""

    window: Window
    step: int
    zone: str

    def next_after(self, instant: int) -> int:
        for opens, closes in _spans(self.window, instant, self.zone):
            beat = max(opens, instant + self.step - (instant - opens) % self.step)
            if beat <= closes:
                return beat
        raise AssertionError("the days never end")

    def intent(self, instant: int) -> int:
        day = (to_wall(instant, self.zone) - self.window.opens) // DAY + 1
        while (span := _span(self.window, day, self.zone))[0] > min(instant, span[1]):
            day -= 1
        return day * _MARKS + (min(instant, span[1]) - span[0]) // self.step * self.step

    def next_beyond(self, intent: int) -> int:
        day, into = divmod(intent, _MARKS)
        opens, closes = _span(self.window, day, self.zone)
        return self.next_after(min(opens + into, closes))

    def sweep(self) -> Sweep:
        return partial(_to_closing, partial(evenly, self.step), self.window, self.zone)


@dataclass(slots=True)
class InWindow:
    """The beats that fall in a window. The hours between windows are jumped over whole."""

    beats: Cadence
    window: Window
    zone: str

    def next_after(self, instant: int) -> int | None:
        for _ in range(_MOST_MISSED):
            if (beat := self.beats.next_after(instant)) is None:
                break
            spans = _spans(self.window, beat, self.zone)
            opens = next(opens for opens, closes in spans if closes >= beat)
            if opens <= beat:
                return beat
            instant = opens - 1
        return None

    def sweep(self) -> Sweep:
        return partial(_to_closing, sweep_of(self.beats), self.window, self.zone)


def _to_closing(sweep: Sweep, window: Window, zone: str, beat: int, until: int) -> tuple[int, int]:
    closing = next(closes for _, closes in _spans(window, beat, zone) if closes >= beat)
    return sweep(beat, min(until, closing))


def _spans(window: Window, instant: int, zone: str) -> Iterator[tuple[int, int]]:
    for day in count((to_wall(instant, zone) - window.opens) // DAY - 1):
        yield _span(window, day, zone)


@lru_cache(4_096)
def _span(window: Window, day: int, zone: str) -> tuple[int, int]:
    opens = day * DAY + window.opens
    closes = resolve(opens + (window.closes - window.opens) % DAY, zone)
    # A closing that the clocks skip comes late, but never holds up the next opening.
    return resolve(opens, zone), min(closes, resolve(opens + DAY, zone) - 1)
