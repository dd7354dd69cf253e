"""The cost of finding a firing, for each form of schedule: `python -m benchmarks.firings`.

Each figure is the least CPU time, of several turns, for a step through 100 firings in a row: from
the start, and from ten years later. `mark` is the cost of `Series.intent`.
"""

import time
from collections.abc import Callable
from datetime import date

import holidays

from fluentsched.syntax import read_expression, read_instant
from fluentsched.timemath import BusinessCalendar, series
from fluentsched.timemath.calendars import Year
from fluentsched.timemath.duration import DAY

ZONE = "America/New_York"
FORMS = (
    "every 1day at 9am",
    "every business day at 9am",
    "every 3rd business day at 9am",
    "every 1st,15th at 9am",
    "every 15th at 9am roll following",
    "every 1month minus 1day at 6pm roll modified preceding",
    "every 1day at 9am roll following",
    "every last day at 6pm minus 3 business days",
    "cron 0 9 * * FRI plus 2 business days",
    "every 2weeks on tue,thu at 9am and 5:30pm",
    "every 3months on last friday",
    "every 3days at 9am and 5pm",
    "every 1day at 9am only jun-aug",
    "every 15min between 9:30am and 4pm only business day",
    "cron 0 * * * * between 9am and 5pm",
    "FREQ=DAILY;COUNT=9999 at 9am",
    "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU,TH EXDATE:20270126",
    "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2;COUNT=999",
    "FREQ=MINUTELY;INTERVAL=17;BYHOUR=9,10;COUNT=999999",
    "FREQ=MONTHLY;BYMONTHDAY=15 at 9am roll following",
)
STEPS = 100
TURNS = 7


def main() -> None:
    calendar = BusinessCalendar(base=market_holidays)
    anchor = read_instant("2027-01-12 10:00", ZONE)
    print(f"{'µs':58}{'at first':>10}{'10 years on':>13}{'mark':>8}")
    for text in FORMS:
        firings = series(read_expression(text), anchor, ZONE, calendar=calendar)
        early, late = (walk(firings.next_after, anchor + days * DAY) for days in (0, 3_653))
        first, later = cost(firings.next_after, early), cost(firings.next_after, late)
        print(f"{text:58}{first:10.0f}{later:13.0f}{cost(firings.intent, early):8.0f}")


def market_holidays(year: int) -> Year:
    closed: list[date] = list(holidays.financial_holidays("NYSE", years=year))
    return Year(closed)


def walk(next_after: Callable[[int], int | None], instant: int) -> list[int]:
    instants: list[int] = []
    while len(instants) < STEPS and (following := next_after(instant)) is not None:
        instants.append(instant := following)
    return instants


def cost(step: Callable[[int], object], instants: list[int]) -> float:
    turns = []
    for _ in range(TURNS):
        began = time.process_time()
        for instant in instants:
            step(instant)
        turns.append(time.process_time() - began)
    return min(turns) / len(instants) * 1e6


if __name__ == "__main__":
    main()
