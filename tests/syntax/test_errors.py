from contextlib import suppress
from datetime import UTC, datetime, time, timedelta, timezone

import pendulum
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fluentsched.errors import ChainError, NeverFires, ParseError
from fluentsched.syntax import read_duration, read_expression, read_instant
from fluentsched.timemath import series, to_datetime
from tests.cases.driver import build, walk
from tests.timemath.strategies import quick

WEST = timezone(timedelta(hours=-5))


def test_a_message_has_the_text_the_column_what_was_expected_and_a_spelling():
    with pytest.raises(ParseError) as caught:
        read_duration("5mni")
    assert str(caught.value) == (
        "cannot read '5mni': unexpected 'mni' at column 2, "
        "expected a unit such as 's', 'min', 'h' or 'days'; did you mean 'min'?"
    )


@pytest.mark.parametrize(
    ("step", "value", "cause"),
    [
        ("after", "", "unexpected end at column 1, expected a number"),
        ("after", "5", "unexpected end at column 2, expected a unit"),
        ("after", "1h30", "unexpected end at column 5, expected a unit"),
        ("after", "5 Secounds", "did you mean 'seconds'?"),
        ("after", "5\x1b[0m", r"'5\x1b[0m': unexpected '\x1b' at column 2"),
        ("after", "\N{ARABIC-INDIC DIGIT FIVE}min", "at column 1"),
        ("after", "-5min", "minus()"),
        ("after", "1h 1.5days", "a fraction of a calendar unit at column 4"),
        ("after", "tuesday", "that is a moment, for at() or on()"),
        ("after", "9" * 999 + "s", "more than 10,000 years"),
        ("after", "1s" * 501, "1,002 characters"),
        ("after", 5, "a number has no unit"),
        ("after", None, "expected a duration"),
        ("after", timedelta(seconds=-1), "negative"),
        ("after", timedelta.max, "more than 10,000 years"),
        ("after", pendulum.duration(days=1.5), "a fraction of a calendar unit"),
        ("at", "9", "'am' or 'pm'"),
        ("at", "3.30pm", "moments look like '9:05'"),
        ("at", "0930", "as in '09:30'"),
        ("at", "25:00", "hours out of range at column 1; expected 0 to 23"),
        ("at", "13pm", "expected 1 to 12"),
        ("at", "3:60", "minutes out of range at column 3"),
        ("at", "5min", "that is a duration"),
        ("at", "9:00Z", "an offset without a full date at column 5"),
        ("at", "9999-12-31T23:00-05:00", "outside the years 1 to 9999"),
        ("at", datetime.max.replace(tzinfo=WEST), "outside the years 1 to 9999"),
        ("at", time(9, tzinfo=UTC), "in_timezone()"),
        ("at", ["noon"], "expected a moment"),
        ("on", "next tusday", "at column 6, expected a weekday; did you mean 'tuesday'?"),
        ("on", "feb/30", "does not exist"),
        ("on", "june 0", "does not exist"),
        ("on", "0000-01-01", "does not exist"),
        ("on", "24/01", "the month comes before the day"),
        ("on", "03/04/2027", "'March 4, 2027' or 'April 3, 2027'"),
        ("every", "tusday", "did you mean 'tuesday'?"),
        ("every", "32nd", "expected 1 to 31"),
        ("every", "6th friday", "expected 1 to 5"),
        ("every", "2nd day", "write '2days' for an interval"),
        ("after", "last friday", "that is a day pattern, for every()"),
        ("after", "in 5 minutes", "drop 'in' and give only '5 minutes'"),
        ("every", "Every tuesday", "drop 'Every' and give only 'tuesday'"),
        ("at", "at 3pm", "drop 'at' and give only '3pm'"),
        ("at", "in 5 minutes", "write after('5 minutes')"),
        ("at", "every 5min", "that is a whole chain, for parse()"),
        ("at", "now", "use now()"),
        ("after", "Now", "use now()"),
        ("every", "9am", "write every('1day').at('9am')"),
        ("every", "weekday at 9:30", "write every('weekday').at('9:30')"),
        ("every", "mon 9am", "write every('monday').at('9am')"),
        ("at", "3pm EST", "in_timezone("),
        ("at", "2027-06-30 15:00 pdt", "in_timezone("),
        ("at", "3pm in Tokyo", "in_timezone("),
        ("until", "noon Europe/Paris", "in_timezone("),
        ("at", "3pm tusday", "did you mean 'tuesday'?"),
        ("at", "3pm agust", "did you mean 'august'?"),
        ("excluding", "feb/30", "does not exist"),
        ("excluding", "2027(2/27-29)", "does not exist"),
        ("excluding", "2027(2/9-3)", "runs backwards"),
        ("excluding", "2027", "a whole year"),
        ("excluding", "weeknd", "did you mean 'weekend'?"),
        ("excluding", datetime(2027, 1, 1), "give its date()"),
        ("excluding", [5], "expected a day"),
        ("in_timezone", "Europe/Pari", "did you mean 'Europe/Paris'?"),
        ("in_timezone", "new york", "did you mean 'America/New_York'?"),
        ("in_timezone", "localtime", "unknown time zone"),
        ("in_timezone", WEST, "has no name"),
    ],
    ids=lambda value: ascii(value)[:24],
)
def test_a_refusal_names_its_cause_on_one_short_line(step, value, cause):
    with pytest.raises(ParseError) as caught:
        build([(step, value)])
    message = str(caught.value)
    assert cause in message
    assert message.isprintable()
    assert len(message) < 300


@pytest.mark.parametrize(
    ("text", "error", "cause"),
    [
        ("", ParseError, "unexpected end at column 1"),
        ("evry 5min", ParseError, "did you mean 'every'"),
        ("after 5min plsu 3s", ParseError, "column 12.*did you mean 'plus'"),
        ("every 1h in Paris", ParseError, "column 13; did you mean 'Europe/Paris'"),
        ("every 9am", ParseError, "write 'every 1day at 9am'"),
        ("every 1day at 3pm EST", ParseError, "a zone follows 'in'"),
        (b"now", ParseError, "expected text"),
        ("at 3pm at 4pm", ChainError, "'at 16:00' contradicts 'at 15:00'"),
        ("once at 9am every 1h", ChainError, "once and repeat"),
        ("* * * *", ParseError, "it has 4 fields"),
        ("0 24 * * *", ParseError, "midnight is hour 0"),
        ("4 30 * * 1-5", ParseError, "did you mean '30 4"),
        ("every 1h cron * * * * *", ChainError, "one 'every'"),
        ("every 1h times 0", ChainError, "from 1 to"),
        ("every 1h times 2 times 3", ChainError, "one 'times'"),
        ("every 1h until june until july", ChainError, "one 'until'"),
        ("at 9am plus 1h every friday", ChainError, "cannot be moved"),
        ("every friday" + " plus 1month" * 5, ChainError, "at most 4"),
        ("now cron @start", ChainError, "takes no start"),
        ("plus 0s cron @start", ChainError, "takes no start"),
        ("@start plus 5s", ChainError, "takes no start"),
        ("@reboot times 1", ChainError, "takes no start"),
    ],
)
def test_refused_chains(text, error, cause):
    with pytest.raises(error, match=cause):
        read_expression(text)


@pytest.mark.parametrize("value", ["3pm", "tomorrow", "june 13", time(9)])
def test_an_instant_needs_a_year(value):
    with pytest.raises(ParseError, match="with its year"):
        read_instant(value, "UTC")


_pieces = st.sampled_from(
    ["0", "1", "31", "0001", "9999", "9" * 30, "-", "/", ":", ".", " ", "y", "d", "h", "pm", "feb"]
)
_clauses = st.tuples(
    st.sampled_from(["after", "at", "every", "plus", "minus"]),
    st.lists(_pieces, min_size=1, max_size=5).map("".join)
    | st.sampled_from(["9999y", "3000000d", "80000000h", "0001-01-01", "9999-12-31 23:59"]),
).map(" ".join)


@quick
@given(st.lists(_clauses, min_size=1, max_size=3), st.sampled_from(["Etc/GMT+12", "Etc/GMT-14"]))
def test_no_other_exception_escapes(clauses, zone):
    with suppress(ParseError, ChainError, NeverFires):
        for instant in walk(series(read_expression(" ".join(clauses)), 0, zone), 3):
            to_datetime(instant, zone)
