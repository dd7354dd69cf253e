"""The writer of a recurrence as one line. Stores keep and compare it: it must not change."""

from collections.abc import Iterator

from fluentsched.syntax.names import WEEKDAYS
from fluentsched.timemath.rrule import Recurrence, Rule, RuleTime, RuleWeekday
from fluentsched.timemath.walls import to_naive

DAY_CODES = tuple(name[:2].upper() for name in WEEKDAYS)


def write_rrule(recurrence: Recurrence) -> str:
    """Write the lines of RFC 5545, with spaces between them."""
    rule, start, zone, added, removed = recurrence
    lines = [] if start is None else [write_dates("DTSTART", [start], zone)]
    lines.append(f"RRULE:{';'.join(_parts(rule))}")
    for name, rule_times in (("RDATE", added), ("EXDATE", removed)):
        for kind in sorted({rule_time.kind for rule_time in rule_times}):
            lines.append(
                write_dates(name, sorted(each for each in rule_times if each.kind == kind))
            )
    return " ".join(lines)


def write_dates(name: str, rule_times: list[RuleTime], zone: str | None = None) -> str:
    """Write a line with times of one kind."""
    value = ";VALUE=DATE" if rule_times[0].kind == "date" else ""
    tzid = "" if zone is None else f';TZID="{zone}"' if ":" in zone else f";TZID={zone}"
    return f"{name}{value}{tzid}:{','.join(map(write_rule_time, rule_times))}"


def write_rule_time(rule_time: RuleTime) -> str:
    text = (
        to_naive(rule_time.micros).isoformat(timespec="seconds").replace("-", "").replace(":", "")
    )
    return {"date": text.partition("T")[0], "local": text, "utc": f"{text}Z"}[rule_time.kind]


def _parts(rule: Rule) -> Iterator[str]:
    yield f"FREQ={rule.freq.name}"
    if rule.interval != 1:
        yield f"INTERVAL={rule.interval}"
    if rule.wkst:
        yield f"WKST={DAY_CODES[rule.wkst]}"
    for name, values in rule._asdict().items():
        if name.startswith("by") and values:
            yield f"{name.upper()}={','.join(map(_write_value, values))}"
    if rule.limit is not None:
        yield f"COUNT={rule.limit}"
    if rule.until is not None:
        yield f"UNTIL={write_rule_time(rule.until)}"


def _write_value(value: int | RuleWeekday) -> str:
    return str(value) if isinstance(value, int) else f"{value.nth or ''}{DAY_CODES[value.weekday]}"
