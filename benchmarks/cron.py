"""Cron beside cronsim and croniter: `python -m benchmarks.cron`.

The three take turns in one process, and each figure is the least CPU time of any turn.
A ratio is their time over ours, so above 1 fluentsched is the faster. Turns cover the same days,
so fluentsched has their zone offsets cached, as a worker has those of the days around now.
"""

import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import cycle, islice, product, repeat
from zoneinfo import ZoneInfo

from croniter import CroniterError, croniter
from cronsim import CronSim, CronSimError

from fluentsched import NeverFires, Scheduler
from fluentsched.syntax.parse.cron import read_cron
from fluentsched.timemath import to_instant

ORDINARY = ("* * * * *", "*/15 * * * *", "0 * * * *", "30 2 * * *", "0 9 * * 1-5", "0 0 1 * *")
RARE = ("0 0 29 2 *", "0 0 * 2 MON#5")
IMPOSSIBLE = ("0 0 31 4 *", "0 0 */31 * MON#2")
ZONES = ("UTC", "America/New_York")
TURNS = 7
TURN_SECONDS = 0.01

# Far more than any cache holds.
_PADDINGS = cycle(map("".join, product(" \t", repeat=16)))

Work = Callable[[], list[datetime]]


def main() -> None:
    print(f"{'':44}{'ours, µs':>10}{'cronsim':>10}{'croniter':>10}")
    for title, contest, rules, count in (
        ("ordinary: 100 steps", steps, ORDINARY, 100),
        ("ordinary: cron(rule).preview(5)", previews, ORDINARY, 5),
        ("ordinary: cron(rule).preview(100)", previews, ORDINARY, 100),
        ("rare: cron(rule).preview(1)", previews, RARE, 1),
        ("impossible: cron(rule).preview(1)", previews, IMPOSSIBLE, 1),
        ("text not seen before: cron(rule).preview(1)", first_sight, (ORDINARY[4], *RARE), 1),
        ("impossible, and not seen before", first_sight, IMPOSSIBLE, 1),
    ):
        print(title)
        for zone in ZONES:
            for rule in rules:
                start = datetime(2027, 1, 12, 10, tzinfo=UTC if zone == "UTC" else ZoneInfo(zone))
                ours, *theirs = race(contest(rule, start, zone, count))
                ratios = "".join(f"{other / ours:9.1f}x" for other in theirs)
                print(f"  {rule:22}{zone:20}{ours * 1e6:10.0f}{ratios}")


def steps(rule: str, start: datetime, zone: str, count: int) -> list[Callable[[], object]]:
    """From one match to the next, with the rule already read."""
    ours, origin = read_cron(rule), to_instant(start)
    simulator, iterator = CronSim(rule, start), croniter(rule, start)
    rewound = simulator.dt

    def walk_ours() -> None:
        instant = origin
        for _ in range(count):
            instant = ours.next_match(instant, zone)

    def walk_cronsim() -> None:
        simulator.dt = rewound
        for _ in range(count):
            next(simulator)

    def walk_croniter() -> None:
        iterator.set_current(start)
        for _ in range(count):
            iterator.get_next(datetime)

    return [walk_ours, walk_cronsim, walk_croniter]


def previews(rule: str, start: datetime, zone: str, count: int) -> list[Work]:
    """From text to datetimes. Only fluentsched remembers a text that it has read."""
    return _from_text(rule, repeat(""), start, zone, count)


def first_sight(rule: str, start: datetime, zone: str, count: int) -> list[Work]:
    """The same, with the rule spaced differently each time, so that it has to be parsed."""
    return _from_text(rule, _PADDINGS, start, zone, count)


def _from_text(
    rule: str, paddings: Iterator[str], start: datetime, zone: str, count: int
) -> list[Work]:
    scheduler = Scheduler(timezone=zone)

    def ours() -> list[datetime]:
        with suppress(NeverFires):
            return scheduler.cron(rule + next(paddings)).preview(count, now=start)
        return []

    def with_cronsim() -> list[datetime]:
        with suppress(CronSimError):
            return list(islice(CronSim(rule, start), count))
        return []

    def with_croniter() -> list[datetime]:
        with suppress(CroniterError):
            return list(islice(croniter(rule, start).all_next(datetime), count))
        return []

    if list(map(to_instant, ours())) != list(map(to_instant, with_cronsim())):
        raise SystemExit(f"fluentsched and cronsim disagree on {rule!r} in {zone}")
    return [ours, with_cronsim, with_croniter]


def race(contestants: list[Callable[[], object]]) -> list[float]:
    """The seconds that one call of each takes."""
    turns = [[_time(work) for work in contestants] for _ in range(TURNS)]
    return [min(times) for times in zip(*turns, strict=True)]


def _time(work: Callable[[], object]) -> float:
    calls, batch, began = 0, 1, time.process_time()
    while (spent := time.process_time() - began) < TURN_SECONDS:
        for _ in range(batch):
            work()
        calls, batch = calls + batch, 2 * batch
    return spent / calls


if __name__ == "__main__":
    main()
