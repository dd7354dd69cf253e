"""Chains that would mislead are refused, and what is offered instead is right."""

import re
from datetime import date, timedelta

import pytest

from fluentsched import ChainError, ParseError, Scheduler
from fluentsched.syntax import read_expression

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
scheduler = Scheduler(":memory:", timezone="UTC")


def days(line, count=4):
    return [each.date() for each in scheduler.parse(line).preview(count, now="2027-01-12")]


@pytest.mark.parametrize(
    ("line", "refusal"),
    [
        (
            "every last day at 6pm roll following only mar,jun,sep,dec",
            "cron 0 0 L 3,6,9,12",
        ),
        ("every 1st roll preceding excluding jan", "roll modified preceding"),
        ("cron 0 9 L * * only dec roll following", "roll modified following"),
        ("every weekday at 9am in calendar US", "only business day"),
        ("cron 0 9 * * * in calendar NYSE", "only business day"),
        ("every 1h between 9am and 4pm in calendar NYSE", "only business day"),
        ("after 5 days in calendar US", "roll following"),
        ("every 31st roll preceding", "every last day roll preceding"),
        ("every 25th roll preceding minus 2 business days", "plus 1day minus 3 business days"),
        ("every 25th roll following plus 2 business days", "minus 1day plus 3 business days"),
        ("every 25th roll following minus 2 days", "before 'roll'"),
        ("every 1day at 9am minus 10min", "time of day would drift"),
        ("every 1week at 9am plus 1h", "time of day would drift"),
        ("every other friday minus 2days", "weekday would drift"),
        ("every last day only mar plus 1day", "'only' looks"),
    ],
)
def test_a_misleading_chain_is_refused(line, refusal):
    with pytest.raises(ChainError, match=refusal):
        days(line)


@pytest.mark.parametrize(
    "line",
    [
        "every 30th",
        "at 9am minus 10min every 1day",
        "at 9am every 23h50min",
        "on friday minus 2days every 2weeks",
        "every 30th or last day roll preceding",
        "every saturday roll following excluding aug",
        "cron 0 0 L 3,6,9,12 * roll following",
        "every 2weeks minus 2 days",
        "every 15th roll following only mar,jun,sep,dec",
        "every last day roll preceding only mar,jun,sep,dec",
        "every last day roll modified following only mar,jun,sep,dec",
        "every 1quarter minus 1day roll following in calendar US",
        "every 25th roll following minus 2 business days",
        "every 25th minus 2 business days roll preceding",
        "every weekday only business day in calendar US",
        "every 1month plus 2 business days in calendar US",
        "after 5 business days in calendar US",
        "on last business day in calendar US",
    ],
)
def test_a_sound_chain_is_quiet(line):
    assert days(line)
    assert "even on" not in scheduler.parse(line).explain()


def test_methods_are_held_to_their_order_too():
    with pytest.raises(ChainError, match="before 'roll'"):
        scheduler.every("25th").roll("preceding").minus("2 business days")


async def test_an_idle_calendar_is_refused_wherever_a_timer_is_set():
    own = Scheduler(":memory:", timezone="UTC")
    own.handler(name="bill")(lambda: None)
    chain = own.every("weekday").in_calendar("US")
    with pytest.raises(ChainError, match="only business day"):
        chain(days)
    await own.every("1h").with_key("k").call("bill")
    for setting in chain.call("bill"), chain.reschedule("k"):
        with pytest.raises(ChainError, match="only business day"):
            await setting
    assert [timer.expression for timer in await own.timers()] == ["every 1h"]


@pytest.mark.parametrize(
    ("line", "dropped"),
    [
        ("every day except fridays in august", "08-06 08-13 08-20 08-27"),
        ("daily but not on the last friday in dec-jan, aug", "01-29 08-27 12-31"),
        ("daily except 1st and 3rd monday in may", "05-03 05-17"),
        ("daily except dec 25 except the 1st and 15th during march", "03-01 03-15 12-25"),
    ],
)
def test_days_in_some_months_are_dropped_only_in_those(line, dropped):
    year = {date(2027, 1, 13) + timedelta(count) for count in range(353)}
    for text in line, str(scheduler.parse(line)):
        assert " ".join(f"{day:%m-%d}" for day in sorted(year - {*days(text, 353)})) == dropped


def test_numbers_that_are_joined_by_and_count_the_same_days():
    assert str(scheduler.parse("daily except 1st and 3rd monday")).endswith(
        "1st monday, 3rd monday"
    )


def test_days_in_some_months_are_said_so():
    chain = scheduler.every("weekday").excluding("fridays in august")
    assert "except on Fridays in August" in chain.explain()


@pytest.mark.parametrize(
    "line",
    [
        "every day except dec 25 and fridays in august",
        "every day in a week",
        "each second friday at 9am",
        "every second business day",
    ],
)
def test_what_has_two_readings_is_refused(line):
    with pytest.raises(ParseError, match="unclear"):
        scheduler.parse(line)


def test_the_offer_counts_back_from_the_rolled_payday():
    paydays = days("every 25th roll preceding", 40)
    expected = [day - timedelta(4 if day.weekday() < 2 else 2) for day in paydays]
    assert days("every 25th plus 1day minus 3 business days", 40) == expected


@pytest.mark.parametrize(
    ("said", "plain"),
    [
        ("every last business day of the quarter", "every last business day only mar,jun,sep,dec"),
        ("every last business day of the year at 6pm", "every last business day only dec at 6pm"),
        ("on the first monday of each quarter", "every first monday only jan,apr,jul,oct"),
        ("every 2nd day of the year", "every 2nd only jan"),
    ],
)
def test_a_day_of_the_quarter_or_year_is_the_calendars(said, plain):
    assert str(scheduler.parse(said)) == str(scheduler.parse(plain))


def test_a_day_of_the_quarter_is_not_read_where_months_would_be_wrong():
    with pytest.raises(ParseError, match="unclear"):
        scheduler.parse("every 5th friday of the quarter")
    offer = "every quarter on last day of the month starting mar 2000"
    with pytest.raises(ParseError, match=offer):
        scheduler.parse("every last day of the quarter plus 1day")
    assert days(f"{offer} plus 1day", 2) == [date(2027, 4, 1), date(2027, 7, 1)]


@pytest.mark.parametrize(
    ("line", "offer"),
    [
        ("after 5 business days in US", "after 5 business days in calendar US"),
        ("every weekday excluding holidays", "every weekday only business day in calendar US"),
        ("every weekday in US", "every weekday in calendar US only business day"),
        ("every month end", "every last day"),
        ("every quarter end at 6pm", "every 1quarter minus 1day at 6pm"),
        ("last friday of the year", "every last friday of the year"),
        ("biweekly on friday", "every 2weeks on friday"),
        ("at(2027-03-01T09:00:00)", "at 2027-03-01T09:00:00"),
        ("OnUnitActiveSec=15min", "every 15min"),
        ("OnUnitActiveSec=1M", "every 1month"),
    ],
)
def test_advice_is_a_line_that_fires(line, offer):
    with pytest.raises(ParseError, match=re.escape(repr(offer))):
        scheduler.parse(line)
    assert days(offer)


@pytest.mark.parametrize(
    ("method", "text", "advice"),
    [
        ("parse", "every 15th roll back", "'following' or 'preceding'"),
        ("excluding", "holidays", "only('business day').in_calendar('US')"),
        ("every", "year end", "every('1year').minus('1day')"),
        ("every", "last business day of the year", "every('last business day').only('dec')"),
    ],
)
def test_advice_names_the_steps(method, text, advice):
    with pytest.raises(ParseError, match=re.escape(advice)):
        getattr(scheduler, method)(text)


def test_the_euro_settlement_calendar_is_found_by_its_own_name():
    with pytest.raises(ChainError, match="did you mean 'ECB'"):
        days("every business day in calendar TARGET2")


@pytest.mark.parametrize("hours", ["between 9am and 5pm", "from 9am to 5pm"])
@pytest.mark.parametrize("exception", ["except fridays", "but not on fridays in august"])
def test_hours_after_an_exception_may_be_its_own(hours, exception):
    with pytest.raises(ParseError, match=r"put them before .* a second timer"):
        scheduler.parse(f"every hour {exception} {hours}")
    offered = str(scheduler.parse(f"every hour {hours} {exception}"))
    assert offered.startswith("every 1h between 09:00 and 17:00 excluding friday")


@pytest.mark.parametrize(
    ("line", "firsts"),
    [
        ("every 15th starting january", ["2027-01-15 00", "2028-01-15 00"]),
        ("every quarter on the 1st", ["2027-04-01 00", "2027-02-01 00"]),
        ("quarterly on the first business day", ["2027-04-01 00", "2027-02-01 00"]),
        ("every 1quarter on last day roll following", ["2027-03-31 00", "2027-02-01 00"]),
        ("every year on the 15th", ["2027-01-15 00", "2027-12-15 00"]),
        ("every month on the 1st until 2027-12-31 at 9am", ["2027-02-01 09", "2027-02-01 00"]),
        ("monthly on the 1st until 2027-12-31 at 09:00", ["2027-02-01 09", "2027-02-01 00"]),
        ("every 16th or the next business day", ["2027-01-18 00"]),
        ("monthly on the 15th, 3 times", ["2027-01-15 00"]),
        ("this friday at 5pm", ["2027-01-15 17"]),
        ("twice a month", ["2027-01-15 00"]),
    ],
)
def test_a_refusal_offers_each_reading(line, firsts):
    def first(text):
        return f"{scheduler.parse(text).preview(1, now='2027-01-12 10:00')[0]:%F %H}"

    with pytest.raises((ChainError, ParseError)) as refusal:
        first(line)
    offers = re.findall(
        r"(?:write|as in|(?<=') or) '([^']+)'", str(refusal.value).split("; ", 1)[1]
    )
    assert [first(offer) for offer in offers] == firsts


@pytest.mark.parametrize(
    ("line", "hint"),
    [
        ("every weekday at 9am in EST", "'America/New_York'.*'UTC-5'"),
        ("monthly on the 15th on business days", "'roll following'"),
        ("every business day except holidays", "write 'every business day in calendar US'"),
        ("every half year", "'6months'"),
    ],
)
def test_a_hint_fits_the_line(line, hint):
    with pytest.raises((ChainError, ParseError), match=hint):
        days(line)


@pytest.mark.parametrize(
    "stored",
    ["every 1year on 15th", "every 1st until 2027-12-31 at 09:00", "at 09:00 every 1day in EST"],
)
def test_stored_text_is_not_doubted(stored):
    assert read_expression(stored).repeats


def test_explain_says_that_a_day_passes_over_shorter_months():
    assert "(passing over shorter months)" in scheduler.every("31st").explain()
    assert "(passing over the 30th in shorter" in scheduler.every("15th and 30th").explain()
    assert "passing" not in scheduler.parse("every month on the 31st").explain()
