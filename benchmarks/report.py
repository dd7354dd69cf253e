"""The tables that a run prints."""

from collections.abc import Iterator
from statistics import median

from benchmarks.measures import UNITS, Result
from benchmarks.stores import TITLES
from benchmarks.systems import FLOOR
from benchmarks.tables import TIMES, number, spread, table, verdict
from benchmarks.targets import Entry, Target, each_target
from benchmarks.workloads import WORKLOADS

Results = dict[Entry, dict[int, Result | None]]
"""By the number of the round. None stands for a measurement that failed."""

NAMES = {"apscheduler": "APScheduler 3", "awa-pg": "awa", "dbos": "DBOS", FLOOR: "bare loop"}
NO_PEER = """\
APScheduler keeps a cron or interval job for each customer. DBOS keeps cron schedules too, but sets
none in the past, so it has no backlog to run. The periodic tasks of the other peers are declared in
code. No peer has business days, rolls or rrules. huey delivers at most once."""


def name_of(system: str) -> str:
    return NAMES.get(system, system)


def figures(results: Results, entry: Entry, name: str) -> dict[int, float]:
    return {turn: each.figures[name] for turn, each in results[entry].items() if each}


def is_sound(results: Results, entry: Entry) -> bool:
    return all(each and each.confirmed == each.timers for each in results[entry].values())


def summary(result: Result) -> str:
    text = ", ".join(f"{number(value)} {UNITS[name]}" for name, value in result.figures.items())
    if result.confirmed != result.timers:
        text += f"; ONLY {result.confirmed:,} OF {result.timers:,} CONFIRMED"
    return text


def report(results: Results) -> str:
    sections = (
        (
            "All figures. A confirmed timer was found in the store, or ran exactly once and, if it"
            f"\nrepeats, is stored for its next firing.\n{NO_PEER}",
            ("store", "workload", "system", "figure", "others", "confirmed"),
            _all_figures(results),
        ),
        (
            "Targets. A ratio is of two figures of the same round.",
            ("store", "workload", "target", "measured", "holds"),
            _targets(results),
        ),
    )
    return "\n\n".join(
        f"{title}\n\n{table(head, rows)}"
        for title, head, lines in sections
        if (rows := list(lines))
    )


def _targets(results: Results) -> Iterator[list[str]]:
    for target, sides in each_target():
        if not all(results.get(side) for side in sides):
            continue
        values = _values(*(figures(results, side, target.figure) for side in sides))
        if values and all(is_sound(results, side) for side in sides):
            holds = verdict(target.is_met_by(median(values)))
        else:
            holds = "UNCONFIRMED"
        title, measured = WORKLOADS[target.workload].title, spread(values) if values else ""
        yield [TITLES[sides[0].store], title, _aim(target), measured, holds]


def _values(ours: dict[int, float], other: dict[int, float] | None = None) -> list[float]:
    """Ratios go round by round. A long workload's one figure is set against each of the other's."""
    if other is None:
        return list(ours.values())
    if len(ours) == 1:
        return [value / each for value in ours.values() for each in other.values()]
    return [value / other[turn] for turn, value in ours.items() if turn in other]


def _aim(target: Target) -> str:
    bound = f"{'at least' if target.figure == 'rate' else 'at most'} {number(target.bound)}"
    if not (target.peer or target.over):
        return f"{bound} {UNITS[target.figure]}"
    names = target.peer and name_of(target.peer), target.over and WORKLOADS[target.over].title
    other = " ".join(filter(None, names))
    return f"{'' if target.figure == 'rate' else f'{target.figure} '}{bound} {TIMES} {other}"


def _all_figures(results: Results) -> Iterator[list[str]]:
    for entry, rounds in results.items():
        if not rounds:
            continue
        where = [TITLES[entry.store], WORKLOADS[entry.workload].title, name_of(entry.system)]
        if not (done := list(filter(None, rounds.values()))):
            yield [*where, "FAILED", "", ""]
            continue
        values = {name: [each.figures[name] for each in done] for name in done[0].figures}
        main, *others = values
        confirmed, timers = sum(each.confirmed for each in done), sum(each.timers for each in done)
        yield [
            *where,
            f"{spread(values[main])} {UNITS[main]}",
            ", ".join(f"{number(median(values[name]))} {UNITS[name]}" for name in others),
            f"{confirmed:,} of {timers:,}" + ("" if len(done) == len(rounds) else "; some FAILED"),
        ]
