"""A chain: its English, its next firings, and a calendar of them."""

from calendar import Calendar, day_abbr, month_name
from collections.abc import Callable, Sequence
from datetime import date, datetime

from fluentsched import timemath
from fluentsched.display.markup import Html, card, note, tag
from fluentsched.errors import FluentschedError
from fluentsched.timemath import Expression, Series, series, to_datetime
from fluentsched.timemath.duration import DAY
from fluentsched.timemath.walls import start_of_day
from fluentsched.timemath.zones import resolve, to_wall

_MOST_LISTED = 6
_MOST_MONTHS = 3


def chain_card(
    english: str,
    key: str | None,
    expression: Expression,
    zone: str,
    now: int,
    find: Callable[[str | None], timemath.Calendar],
) -> str:
    named = "" if key is None else note(f"Key: {key}")
    if expression.start_delay is not None:
        return card(english, named, note("It has no dates of its own."))
    try:
        firings = series(expression, now, zone, calendar=find(expression.calendar))
        return card(english, named, *_outlook(firings, zone, now))
    except FluentschedError as problem:
        return card(english, named, note(f"It cannot be set as it is: {problem}."))


def _outlook(firings: Series, zone: str, now: int) -> list[str]:
    instants = [firings.first()]
    while len(instants) <= _MOST_LISTED and (later := firings.next_after(instants[-1])) is not None:
        instants.append(later)
    moments = [to_datetime(instant, zone) for instant in instants]
    listed = moments[:_MOST_LISTED]
    months = list(dict.fromkeys((at.year, at.month) for at in listed))[:_MOST_MONTHS]
    days = _firing_days(firings, zone, months[-1])
    today = to_datetime(now, zone).date()
    columns = [
        _listing(listed, is_whole=len(moments) == len(listed)),
        *(_month(year, month, days, today) for year, month in months),
    ]
    passed = note("The first firing is in the past, so it is due at once.")
    return [passed if instants[0] < now else "", tag("div", *columns, kind="fs-columns")]


def _firing_days(firings: Series, zone: str, last_month: tuple[int, int]) -> set[date]:
    days: set[date] = set()
    instant: int | None = firings.first()
    while instant is not None:
        day = to_datetime(instant, zone).date()
        if (day.year, day.month) > last_month:
            break
        days.add(day)
        # A day can hold millions of firings, and one is enough.
        tomorrow = resolve(start_of_day(to_wall(instant, zone)) + DAY, zone)
        instant = firings.next_after(max(instant, tomorrow - 1))
    return days


def _listing(moments: Sequence[datetime], is_whole: bool) -> Html:
    # Times are as exact as it takes to tell them apart.
    if len({at.microsecond for at in moments}) > 1:
        exactness = "milliseconds"
    else:
        exactness = "seconds" if any(at.second for at in moments) else "minutes"
    rows = (
        tag(
            "tr",
            tag("th", day_abbr[at.weekday()]),
            tag("td", f"{at.date()} {at.time().isoformat(exactness)} {at.tzname()}"),
        )
        for at in moments
    )
    title = "Next firings"
    if is_whole:
        title = "Fires once" if len(moments) == 1 else f"Fires {len(moments)} times"
    return tag("div", tag("strong", title), tag("table", *rows))


def _month(year: int, month: int, days: set[date], today: date) -> Html:
    def cell(number: int) -> Html:
        if not number:
            return tag("td")
        day = date(year, month, number)
        label = tag("u", str(number)) if day == today else str(number)
        return tag("td", tag("b", label) if day in days else label)

    heading = tag("tr", *(tag("th", name[:2]) for name in day_abbr))
    weeks = (tag("tr", *map(cell, week)) for week in Calendar().monthdayscalendar(year, month))
    title = tag("strong", f"{month_name[month]} {year}")
    return tag("div", title, tag("table", heading, *weeks), kind="fs-month")
