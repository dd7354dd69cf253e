"""The reader of chains as people say them, which it puts into plain steps."""

from collections.abc import Callable, Sequence
from fractions import Fraction

from fluentsched.syntax.error_messages import quote
from fluentsched.syntax.parse import pasted_sentences
from fluentsched.syntax.parse.peg import Phrase

_FREQUENCIES = {
    "hourly": "1h",
    "daily": "1day",
    "weekly": "1week",
    "monthly": "1month",
    "quarterly": "1quarter",
    "yearly": "1year",
    "annually": "1year",
}
_END_MONTHS = {"quarter": ("jan,apr,jul,oct", "mar,jun,sep,dec"), "year": ("jan", "dec")}
_SURELY_IN_A_MONTH = {"day_of_week": 4, "business_day": 15, "workday": 20}
_MOVES = ("plus_step", "minus_step", "roll_step", "said_moved_day")
_SHORT_UNITS = ("millisecond", "second", "minute", "hour", "iso_clock")
_LONG_UNITS = ("month", "quarter", "year", "iso_month", "iso_year")
_ORDINALS = ("first", "second", "third", "fourth", "fifth")
_ON_A_DAY = ("said_day", "said_opening_day")

_DIGITS = "one two three four five six seven eight nine"
_TEENS = "ten eleven twelve thirteen fourteen fifteen sixteen seventeen eighteen nineteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_VALUES = dict(
    zip(f"{_DIGITS} {_TEENS} {_TENS}".split(), [*range(1, 20), *range(20, 100, 10)], strict=True)
)


def in_plain_steps(sentence: Phrase) -> str:
    """Return the line that a sentence stands for. Raise ParseError if it could stand for two."""
    clauses = [
        part.choice if part.rule == "said" else part
        for part in sentence.find_all("said", "said_opening_day", "bare_cron")
    ]
    steps = [_STEPS[clause.rule](clause) for clause in clauses]
    repeat = next((step.lower() for step in steps if step.startswith(("every ", "cron "))), "")
    for index, clause in enumerate(clauses):
        if doubt := _doubt(clause, clauses[:index], repeat):
            raise clause.error(f"an unclear {quote(clause.text)}", doubt)
        if clause.rule == "said_in_period":
            _check_unmoved(clause, sentence)
        if clause.find("listed_months") and sentence.find(*_MOVES):
            remedy = "write 'only' for 'of' to keep the days that end up in those months"
            raise clause.error("a day of some months that is then moved", remedy)
        if clause.rule in ("said_period_edge", "said_moved_day"):
            steps[index] = _edge_of_period(clause, sentence) or steps[index]
    return " ".join(sorted(steps, key=_place))


def day_and_months(phrase: Phrase) -> tuple[str, str] | None:
    """Return the months that hold a day of a quarter or year, or None if that varies."""
    day, word = phrase["said_nth"], phrase["said_nth"].find("nth_word")
    is_last = day.find("nth_last", "nth_from_last") is not None
    most = next((most for rule, most in _SURELY_IN_A_MONTH.items() if day.find(rule)), 28)
    if visit_nth(day) > most or (word and not day.find("counted_day")):
        return None
    first, last = _END_MONTHS[phrase["said_period"].text.lower()]
    return _nths(phrase), last if is_last else first


def _in_period(clause: Phrase) -> str:
    if found := day_and_months(clause):
        return "every {} only {}".format(*found)
    raise clause.error(f"an unclear {quote(clause.text)}", "name a day of a month, and the months")


def _check_unmoved(clause: Phrase, sentence: Phrase) -> None:
    """`only` would judge the moved day, which may be in another month."""
    if sentence.find("plus_step", "minus_step", "roll_step") and (found := day_and_months(clause)):
        day, months = found
        period = clause["said_period"].text
        anchored = f"every {period} on {day} starting {months[:3]} 2000"
        raise clause.error(
            f"a day of the {period} that is then moved", f"in its place, put {quote(anchored)}"
        )


def _edge_of_month(clause: Phrase) -> str:
    return "every 1st" if clause.find("said_first_day") else "every last day"


def _edge_of_period(clause: Phrase, sentence: Phrase) -> str:
    """Return the steps for the first or last day of each quarter or year, if that is the clause."""
    period = found.text.lower() if (found := clause.find("period")) else "month"
    if period == "month":
        return ""
    is_first = clause.find("said_first_day") is not None
    if not sentence.find(*_MOVES):
        return f"{_edge_of_month(clause)} only {_END_MONTHS[period][0 if is_first else 1]}"
    # `only` would judge the moved day. An interval does not, but it would count from a start.
    if sentence.find("said_start", "said_delay", *_ON_A_DAY, "now_step", "after_step", "at_step"):
        remedy = f"start on the first day of a {period}, as in 'on 2027-01-01 every 1{period}'"
        raise clause.error(
            f"a moved day of the {period} with a start", f"{remedy}, then 'plus' or 'minus'"
        )
    return f"every 1{period} {'plus 0days' if is_first else 'minus 1day'} {_move(clause)}".strip()


def _moved_day(clause: Phrase) -> str:
    monthly = clause.find("said_monthly")
    return f"{_monthly(monthly) if monthly else _edge_of_month(clause)} {_move(clause)}"


def _move(clause: Phrase) -> str:
    if (distance := clause.find("duration")) is None:
        return ""
    if distance.find(*_SHORT_UNITS, *_LONG_UNITS):
        remedy = "count days, weeks or business days, and give the time of day with 'at'"
        raise distance.error(f"an unclear {quote(distance.text)}", remedy)
    return f"{'minus' if clause.find('said_before') else 'plus'} {distance.text}"


def _place(step: str) -> tuple[bool, bool]:
    """A day joins the time before it, and `until` the time after it, so these two go last."""
    return step.lower().startswith("until"), step.startswith("at ")


def _doubt(clause: Phrase, earlier: Sequence[Phrase], repeat: str) -> str:
    rules = [each.rule for each in earlier]
    if clause.rule in rules and clause.rule not in ("said_plainly", "said_except"):
        return "a chain has one list of days and one of times, so this may need a second timer"
    is_weekday = clause.rule in _ON_A_DAY and clause.find("weekday")
    if is_weekday and repeat and "week" not in repeat:
        return "it may be the start, or the only day"
    is_a_unit = clause.rule == "said_delay" and clause.find("lone_unit")
    if is_a_unit and repeat and clause.text.lower().startswith("in"):
        return "it may be the start, or a period; for the start, put 'starting' before it"
    if clause.rule == "said_months":
        if rules[-1:] == ["said_except"]:
            return (
                "these may be the months of the exception, or of the whole; put them before "
                "'except' for the whole, or give the days in them an 'except' of their own"
            )
        is_often = repeat or "said_weekdays" in rules
        if not is_often or "year" in repeat or "quarter" in repeat:
            return "it names no day"
    is_timed = any(each.find("said_clock", "time") for each in earlier)
    if clause.rule == "said_end" and clause.find("time") and not is_timed:
        return "the time may be that of each firing, or only of the end"
    return ""


def _every(clause: Phrase) -> str:
    repeat = next(clause.find_all("day_pattern", "repeat")).text
    return f"every {'monday' if repeat.lower() == 'mon' else repeat}"


def _every_other(clause: Phrase) -> str:
    if day := clause.find("day_of_week"):
        return f"every 2weeks on {day.choice.rule}"
    return f"every 2{clause['unit'].text}"


def _every_nth(clause: Phrase) -> str:
    if day := clause.find("day_of_week"):
        return f"every {visit_number(clause['said_number'])}weeks on {day.choice.rule}"
    unit = clause["said_long_unit"].text.lower()
    interval = f"every {visit_nth(clause)}{unit}s"
    if unit == "week":
        remedy = f"write {quote(clause.replaced_by(interval))}, or name a day of the month"
        raise clause.error(f"an unclear {quote(clause.text)}", remedy)
    return interval


def _monthly(clause: Phrase) -> str:
    return f"every {_nths(clause, ' of every month')}"


def _in_nth_months(clause: Phrase) -> str:
    if number := clause.find("said_number"):
        return f"every {visit_number(number)}months on {_nths(clause)}"
    return f"every 2months on {_nths(clause)}" if clause.find("said_other") else _monthly(clause)


def _frequency(clause: Phrase) -> str:
    adverb = clause["said_adverb"].text.lower()
    return f"every {'2weeks' if 'fortnight' in adverb else _FREQUENCIES[adverb]}"


def _on_the_hour(clause: Phrase) -> str:
    minutes = clause.find("minutes")
    return f"cron {minutes.text if minutes else 0} * * * *"


def _nths(clause: Phrase, ending: str = "") -> str:
    """After "every", a lone "second friday" would be unclear, and "2nd friday" is not."""
    days = []
    for day in clause.find_all("said_nth"):
        text = f"2nd{day.text[len('second') :]}" if day.find("nth_second") else day.text
        days.append(f"{text}{ending or ' of the month'}" if day.find("any_day") else text)
    text = "1st" if days[0].lower() == "first" and not days[1:] else " and ".join(days)
    return text.removesuffix(ending) + ending


def _except(clause: Phrase) -> str:
    return f"except {next(clause.find_all('days_in_months', 'day_list')).text}"


def _start(clause: Phrase) -> str:
    return "now" if clause.find("now_step") else f"starting {clause['moment'].text}"


def _filled(template: str, rule: str) -> Callable[[Phrase], str]:
    """Make a step that takes the text of each match of a rule."""
    return lambda clause: template.format(*(part.text for part in clause.find_all(rule)))


# These go by the names of their rules in the grammar.
_STEPS: dict[str, Callable[[Phrase], str]] = {
    "said_every": _every,
    "said_every_other": _every_other,
    "said_every_nth": _every_nth,
    "said_frequency": _frequency,
    "said_on_the_hour": _on_the_hour,
    "said_part_of_day": lambda _: "every 1day",
    "said_anniversary": _filled("every 1year on {}", "said_day_of_year"),
    "said_in_period": _in_period,
    "said_monthly": _monthly,
    "said_in_nth_months": _in_nth_months,
    "said_period_edge": _edge_of_month,
    "said_moved_day": _moved_day,
    "said_day_of_month": lambda clause: f"on {_nths(clause)}",
    "said_weekdays": _filled("on {}", "said_days"),
    "said_day": _filled("on {}", "which_day"),
    "said_opening_day": _filled("on {}", "which_day"),
    "said_months": _filled("only {}", "said_month_list"),
    "said_except": _except,
    "said_times": lambda clause: (
        "at " + " and ".join(t.text for t in clause.find_all("said_clock"))
    ),
    "said_window": _filled("between {} and {}", "said_clock"),
    "said_delay": _filled("after {}", "duration"),
    "said_zone": _filled("in {}", "zone_name"),
    "said_start": _start,
    "said_end": _filled("until {}", "ending"),
    "said_count": lambda clause: f"times {visit_number(clause['said_number'])}",
    "iso_repeat": pasted_sentences.iso_repeat,
    "synchronized": pasted_sentences.synchronized,
    "days_of_months": pasted_sentences.days_of_months,
    "bare_cron": lambda clause: f"cron {clause.text}",
    "said_plainly": lambda clause: clause.text,
}


def visit_nth(phrase: Phrase) -> int:
    """Return the number of an ordinal, from whichever end it counts."""
    if digits := phrase.find("day_digits"):
        return int(digits.text)
    if word := phrase.find("nth_word"):
        return 1 if word.find("nth_last") else _ORDINALS.index(word.text.lower()) + 1
    return 2  # "Next to last" and "penultimate".


def visit_number(phrase: Phrase) -> Fraction:
    if words := list(phrase.find_all("spelled_digit", "spelled_teen", "spelled_tens")):
        return Fraction(sum(_VALUES[word.text.lower()] for word in words))
    return Fraction(1, 2) if phrase.find("half") else Fraction(phrase.text)
