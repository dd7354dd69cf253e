import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fluentsched import ChainError, ParseError, Scheduler
from fluentsched.syntax.english.cron import explain_cron
from fluentsched.syntax.format.cron import write_cron
from fluentsched.syntax.parse.cron import read_cron


@pytest.mark.parametrize(
    ("text", "stored"),
    [
        ("30 4 * * 1-5", "30 4 * * MON-FRI"),
        ("\ufeff 30\t04  * *\u00a0Monday-fri\r\n", "30 4 * * MON-FRI"),
        ("0 30 4 ? * mon-fri *", "30 4 * * MON-FRI"),
        ("*/15 */1 * * * ?", "*/15 * * * * *"),
        ("0 0 9 1 jan ? 2030", "0 0 9 1 1 * 2030"),
        ("0 9 * * fri, mon ,1", "0 9 * * MON,FRI"),
        ("0 9 * * 7", "0 9 * * SUN"),
        ("0 9 * * 0-7", "0 9 * * SUN-SAT"),
        ("0 9 * * 5-7", "0 9 * * FRI-SUN"),
        ("0 9 * * 1/2", "0 9 * * MON-SUN/2"),
        ("0 9 * * 5l,fri#3", "0 9 * * FRIL,FRI#3"),
        ("0 9 l-3,lw,15w,l * *", "0 9 15W,L,LW,L-3 * *"),
        ("0-59/15 22-2 * * *", "0/15 22-2 * * *"),
        ("5,*/10 9 * * *", "0/10,5 9 * * *"),
        ("*/10,5 9 * * *", "*/10,5 9 * * *"),
        ("@Hourly", "0 * * * *"),
        ("@daily", "0 0 * * *"),
        ("@midnight", "0 0 * * *"),
        ("@weekly", "0 0 * * SUN"),
        ("@monthly", "0 0 1 * *"),
        ("@yearly", "0 0 1 1 *"),
        ("@annually", "0 0 1 1 *"),
        (" @REBOOT\n", "@start"),
        ("@start+0", "@start"),
        ("@start + 15", "@start+15"),
    ],
)
def test_the_stored_text(text, stored):
    assert write_cron(read_cron(text)) == stored
    assert read_cron(stored) == read_cron(text)


@pytest.mark.parametrize(
    ("weekday", "quartz", "unix"),
    [
        ("1", "SUN", "MON"),
        ("7", "SAT", "SUN"),
        ("2-6", "MON-FRI", "TUE-SAT"),
        ("6L", "FRIL", "SATL"),
        ("6#3", "FRI#3", "SAT#3"),
        ("2/2", "MON-SAT/2", "TUE-SUN/2"),
    ],
)
def test_a_weekday_number_after_a_question_mark_needs_a_dialect(weekday, quartz, unix):
    text = f"0 0 9 ? * {weekday}"
    assert write_cron(read_cron(text, "Quartz")) == f"0 9 * * {quartz}"
    assert write_cron(read_cron(text, "unix")) == f"0 9 * * {unix}"
    with pytest.raises(ParseError, match=f"{quartz} with dialect='quartz' and {unix} with"):
        read_cron(text)


@pytest.mark.parametrize("dialect", ["vixie", "", 1, ["unix"]])
def test_an_unknown_dialect(dialect):
    with pytest.raises(ChainError, match="'quartz' or 'unix'"):
        read_cron("* * * * *", dialect)


def test_quartz_has_no_weekday_0():
    with pytest.raises(ParseError, match=r"Quartz weekday 0 is out of range \(1 to 7\)"):
        read_cron("0 0 9 ? * 0", "quartz")


@pytest.mark.parametrize(
    ("text", "ending"),
    [
        ("4 30 * * 1-5", "so did you mean '30 4 * * 1-5'?"),
        ("0 4 30 * * *", "so did you mean '0 30 4 * * *'?"),
        ("40 30 * * *", "hour 30 is out of range (0 to 23) at column 4"),
        ("60 * * * * *", "second 60 is out of range (0 to 59) at column 1"),
        ("0-60 * * * *", "minute 60 is out of range (0 to 59) at column 3"),
        ("0 0 0 * *", "day 0 is out of range (1 to 31) at column 5"),
        ("0 0 32W * *", "day 32 is out of range (1 to 31) at column 5"),
        ("0 0 L-31 * *", "31 is out of range (0 to 30) at column 7"),
        ("0 0 1 13 *", "month 13 is out of range (1 to 12) at column 7"),
        ("0 0 * * 8", "weekday 8 is out of range (0 to 7) at column 9"),
        ("0 0 * * FRI#6", "6 is out of range (1 to 5) at column 13"),
        ("0 0 0 * * * 27", "year 27 is out of range (1970 to 9999) at column 13"),
        ("0 0 0 * * * 2031-2030", "write 2030-2031"),
        ("*/0 * * * *", "a step of 0 in the minute field at column 3; a step is at least 1"),
        ("0 9 * * mno", "did you mean '0 9 * * MON'?"),
        ("0 9 1 jnue *", "did you mean '0 9 1 JUNE *'?"),
        ("0 9 * * ? 2030", "so did you mean '0 0 9 * * ? 2030'?"),
        ("0 9 * * * /usr/bin/backup --all now", "give only '0 9 * * *'"),
        ("0 9 * * 1 # weekly", "give only '0 9 * * 1'"),
        ("@dialy", "did you mean '@daily'?"),
        ("@start+5min", "@start+N (whole seconds), and nothing after it"),
        ("@start+999999999999", "more than 10,000 years at column 2"),
        ("* " * 501, "over 1,000"),
    ],
)
def test_a_refusal_names_the_cause(text, ending):
    with pytest.raises(ParseError) as refusal:
        read_cron(text)
    assert str(refusal.value).endswith(ending)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "0 fields"),
        ("* * * *", "4 fields"),
        ("* * * * * * * *", "8 fields"),
        ("? * * * *", "minute field"),
        ("0 L * * *", "hour field"),
        ("0 0 mon * *", "day field"),
        ("0 0 1,,2 * *", "day field"),
        ("0 0 * fri *", "month field"),
        ("0 0 * * L", "weekday field"),
        ("0 0 * * 15W", "weekday field"),
        (5, "as text"),
        (["*"], "as text"),
    ],
)
def test_what_is_not_a_rule(text, cause):
    with pytest.raises(ParseError, match=cause):
        read_cron(text)


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.just("*") | st.text("*?/-,#@LWfri017\x1b", max_size=4), min_size=4, max_size=8))
def test_any_text_is_read_or_refused_on_one_clean_line(fields):
    try:
        outcome = write_cron(read_cron(" ".join(fields)))
    except ParseError as refusal:
        outcome = str(refusal)
    assert outcome.isprintable()


@pytest.mark.parametrize("rule", ["*/15 * * * * *", "0 9 * oct,nov mon, wed", "0 0 9 L * ? 2030"])
@pytest.mark.parametrize("rest", [" in Europe/Paris", ", until 2031", " minus 2days", " times 3"])
def test_a_rule_in_a_line_ends_at_the_next_step(rule, rest):
    parse = Scheduler().parse
    stored = write_cron(read_cron(rule))
    assert str(parse(f"cron {rule}{rest}")).startswith(f"cron {stored} {rest.strip(', ')}")


@pytest.mark.parametrize(
    ("text", "english"),
    [
        ("* * * * * *", "every second"),
        ("*/15 * * * *", "every 15 minutes"),
        ("*/45 * * * *", "every hour at 0 and 45 minutes past"),
        ("*/90 * * * *", "every hour"),
        ("1-59/2 * * * *", "every 2 minutes from 1 to 59 past the hour"),
        ("15 * * * * *", "every minute at 15 seconds past"),
        ("15 */5 * * * *", "every 5 minutes at 15 seconds past"),
        ("*/10 0-4 * * * *", "every 10 seconds during minutes 0 to 4 of the hour"),
        ("0 */2 * * *", "every 2 hours"),
        ("0 */5 * * *", "every 5 hours from 00:00 to 20:00"),
        ("0 22-2 * * *", "every hour from 22:00 to 02:00"),
        ("*/15 9-17 * * 1-5", "every 15 minutes from 09:00 to 17:45 on weekdays"),
        ("0,30 */2 * * *", "every 30 minutes during every 2nd hour from 0 to 22"),
        ("30 2 * * *", "at 02:30 every day"),
        ("0 9 * * 1-5", "at 09:00 on weekdays"),
        ("0 9,17 * * 6,0", "at 09:00 and 17:00 on weekends"),
        ("0 9 * 6-8 *", "at 09:00 every day from June to August"),
        ("0 9 * dec mon,wed", "at 09:00 on Mondays and Wednesdays in December"),
        ("0 9 1,15 * *", "at 09:00 on the 1st and the 15th of every month"),
        ("0 0 13 * 5", "at 00:00 on the 13th of every month and also on Fridays"),
        ("0 0 1-31 * 5", "at 00:00 every day"),
        ("0 0 1-7 * */7", "at 00:00 on the 1st to the 7th of every month, but only on Sundays"),
        ("0 18 LW * *", "at 18:00 on the last weekday of every month"),
        ("0 9 L-1 * *", "at 09:00 on the 2nd to last day of every month"),
        ("0 9 15W 5 *", "at 09:00 on the weekday nearest the 15th of May"),
        ("0 9 * * FRI#3", "at 09:00 on the third Friday of every month"),
        ("5 0 9 1 1 ? 2030", "at 09:00:05 on the 1st of January in 2030"),
        ("@reboot", "when each worker starts"),
        ("@start+15", "15 seconds after each worker starts"),
        ("@start+60", "1 minute after each worker starts"),
    ],
)
def test_english(text, english):
    assert explain_cron(read_cron(text)) == english
