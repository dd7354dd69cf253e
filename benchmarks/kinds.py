"""The kinds of timer. The real kind is a repeat for each customer, with its own start, zone and
random key, among many handlers.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from functools import cache
from hashlib import blake2b
from typing import TYPE_CHECKING, NamedTuple
from zoneinfo import ZoneInfo

if TYPE_CHECKING:  # A peer's process does not load fluentsched.
    from fluentsched import Chain, Scheduler

MANY_HANDLERS = 50
ZONES = (
    "Africa/Johannesburg",
    "Africa/Lagos",
    "America/Chicago",
    "America/Denver",
    "America/Los_Angeles",
    "America/Mexico_City",
    "America/New_York",
    "America/Sao_Paulo",
    "America/Toronto",
    "Asia/Dubai",
    "Asia/Kolkata",
    "Asia/Shanghai",
    "Asia/Singapore",
    "Asia/Tokyo",
    "Australia/Sydney",
    "Europe/Berlin",
    "Europe/Istanbul",
    "Europe/London",
    "Europe/Paris",
    "Pacific/Auckland",
)
WEEKDAYS = ("MO", "TU", "WE", "TH", "FR", "SA", "SU")
HOUR = 3_600
SPACING_MILLISECONDS = 25


class Customer(NamedTuple):
    number: int
    key: str
    zone: str
    start: datetime  # In the customer's zone.
    now: datetime


def customers(numbers: Iterable[int], now: datetime) -> Iterator[Customer]:
    """Each started 7 to 26 days before `now`, and at a time of day that is hours away from it.

    So every repeat has a firing that is due, and no other comes while it is measured.
    """
    for number in numbers:
        digest = blake2b(number.to_bytes(8), digest_size=16).digest()
        dice, place = divmod(int.from_bytes(digest), len(ZONES))
        seconds, days = divmod(dice, 19)
        ago = timedelta(days=7 + days, seconds=2 * HOUR + seconds % (19 * HOUR))
        start = (now - ago).replace(microsecond=0).astimezone(_zone(ZONES[place]))
        yield Customer(number, f"user:{digest.hex()}", ZONES[place], start, now)


@dataclass(frozen=True)
class Kind:
    chain: Callable[[Scheduler, Customer], Chain]
    repeats: bool = True
    handlers: int = MANY_HANDLERS  # How many the timers are spread over.
    batch: int = 20_000  # How many are set at one instant, by one `call_many`.

    def handler(self, customer: Customer) -> str:
        return handler_name(customer.number % self.handlers)


def handler_name(index: int) -> str:
    return f"note_{index}" if index else "note"


def _monthly(scheduler: Scheduler, customer: Customer) -> Chain:
    return _own(scheduler.on(customer.start.replace(tzinfo=None)).every("1month"), customer)


def _cron(scheduler: Scheduler, customer: Customer) -> Chain:
    start = customer.start
    rule = f"{start.minute} {start.hour} {start.day} * *"
    return _own(scheduler.starting(start.date()).cron(rule), customer)


def _business(scheduler: Scheduler, customer: Customer) -> Chain:
    start = customer.start
    if customer.number % 2:
        chain = scheduler.on(start.replace(tzinfo=None)).every("1month").roll("preceding")
    else:
        chain = scheduler.starting(start.date()).every("business day").at(f"{start:%H:%M}")
    return _own(chain.in_calendar("US"), customer)


def _rrule(scheduler: Scheduler, customer: Customer) -> Chain:
    start = customer.start
    weekday = WEEKDAYS[start.weekday()]
    if customer.number % 2:
        rule = f"FREQ=MONTHLY;BYDAY={-1 if start.day > 28 else (start.day + 6) // 7}{weekday}"
    else:
        rule = f"FREQ=WEEKLY;INTERVAL=2;BYDAY={weekday}"
    return _own(scheduler.on(start.replace(tzinfo=None)).rrule(rule), customer)


def _month_end(scheduler: Scheduler, customer: Customer) -> Chain:
    return _since_yesterday(scheduler, customer.now, customer.zone).with_key(customer.key)


def _often(scheduler: Scheduler, customer: Customer) -> Chain:
    """`*/5`, shifted so that the next firing is at least four minutes away."""
    return _own(scheduler.cron(f"{customer.now.minute % 5}-59/5 * * * *"), customer)


def _counted(scheduler: Scheduler, customer: Customer) -> Chain:
    return _often(scheduler, customer).times(10_000)


def _fast(scheduler: Scheduler, customer: Customer) -> Chain:
    return _own(scheduler.every("10ms"), customer)


def _plain(scheduler: Scheduler, _: Customer) -> Chain:
    return _now(scheduler)


def _in_lane(scheduler: Scheduler, _: Customer) -> Chain:
    return _now(scheduler).in_lane("the lane")


def _random_key(scheduler: Scheduler, customer: Customer) -> Chain:
    return _now(scheduler).with_key(customer.key)


def _spaced(scheduler: Scheduler, customer: Customer) -> Chain:
    """They come due one by one, beginning when a worker has had time to start."""
    return scheduler.after(f"{3_000 + SPACING_MILLISECONDS * customer.number}ms")


def _own(chain: Chain, customer: Customer) -> Chain:
    return chain.in_timezone(customer.zone).with_key(customer.key)


@cache
def _now(scheduler: Scheduler) -> Chain:
    return scheduler.now()


@cache
def _since_yesterday(scheduler: Scheduler, now: datetime, zone: str) -> Chain:
    start = (now - timedelta(days=1)).astimezone(_zone(zone))
    return scheduler.on(f"{start:%Y-%m-%d %H:%M}").every("1month").in_timezone(zone)


_zone = cache(ZoneInfo)

MONTHLY = Kind(_monthly)
CRON = Kind(_cron)
BUSINESS = Kind(_business)
RRULE = Kind(_rrule)
MONTH_END = Kind(_month_end, handlers=1)
OFTEN = Kind(_often, handlers=1, batch=1)
COUNTED = Kind(_counted, handlers=1, batch=1)
FAST = Kind(_fast, handlers=1)
PLAIN = Kind(_plain, repeats=False, handlers=1)
IN_LANE = Kind(_in_lane, repeats=False, handlers=1)
RANDOM_KEY = Kind(_random_key, repeats=False, handlers=1)
SPACED = Kind(_spaced, repeats=False, handlers=1)
