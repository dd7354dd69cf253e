"""The plain steps of ISO 8601's repeats and App Engine's schedules, which stand in sentences."""

from fluentsched.syntax.error_messages import quote
from fluentsched.syntax.format.days import ordinal
from fluentsched.syntax.parse.peg import Phrase

_MINUTES_IN_A_DAY = 24 * 60


def iso_repeat(clause: Phrase) -> str:
    steps = [f"every {clause['iso_duration'].text}"]
    if start := clause.find("iso_start"):
        steps.append("at " + "-".join(part.text for part in start["iso_date"].parts))
        if clock := start.find("iso_time"):
            steps[-1] += "T" + ":".join(part.text for part in clock.parts)
        # Days and months are counted on the start's own clocks, whatever the scheduler's zone.
        if offset := start.find("offset"):
            steps[-1] += offset.text
            steps.append(f"in {offset.text if offset.find('hours') else 'UTC'}")
    if count := clause.find("firing_count"):
        steps.append(f"times {count.text}")
    return " ".join(steps)


def synchronized(clause: Phrase) -> str:
    minutes = int(clause["synchronized_count"].text) * (60 if clause.find("hour") else 1)
    if minutes == _MINUTES_IN_A_DAY:
        return "every 1day at 00:00"
    if not minutes or _MINUTES_IN_A_DAY % minutes:
        remedy = f"write {quote(clause.replaced_by(f'every {minutes}min'))}"
        raise clause.error("an interval that does not divide the day", remedy)
    return f"every {minutes}min between 00:00 and 23:59"


def days_of_months(clause: Phrase) -> str:
    """Each number counts each day of the week: "1st,3rd mon,wed" is four days."""
    nths = [
        ordinal(int(part.text)) if part.rule == "listed_number" else part.text
        for part in clause.find_all("listed_number", "listed_nth")
    ]
    kinds = [part.text for part in clause.find_all("counted_day", "said_days")]
    if nths and kinds:
        days = ", ".join(f"{nth} {kind} of the month" for nth in nths for kind in kinds)
    else:
        days = ", ".join(nths or kinds) or "mon-sun"
    days = "monday" if days.lower() == "mon" else days
    months = clause.find("listed_months")
    return f"every {days} only {months.text}" if months else f"every {days}"
