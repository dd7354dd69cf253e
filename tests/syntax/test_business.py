"""The words of business schedules: their stored text, their English and their refusals."""

from datetime import date, timedelta

import pytest

from fluentsched import ChainError, NeverFires, ParseError, Scheduler
from fluentsched.codec.expression_text import read_stored
from fluentsched.syntax import read_expression

NOW = "2027-01-12 10:00"
scheduler = Scheduler(":memory:", timezone="UTC")


@pytest.mark.parametrize(
    ("typed", "stored", "english"),
    [
        (
            "after 3 Workdays at 9am",
            "after 3 business days at 09:00",
            "In 3 business days at 09:00",
        ),
        (
            "every first and last business day",
            "every last business day, 1st business day",
            "On the 1st business day and the last business day of every month at 00:00",
        ),
        (
            "every 15th and last friday",
            "every last friday, 15th",
            "On the 15th and the last Friday of every month at 00:00",
        ),
        (
            "every 1st and 3rd monday",
            "every 1st monday, 3rd monday",
            "On the 1st Monday and the 3rd Monday of every month at 00:00",
        ),
        (
            "at 9am on the 15th minus 2days",
            "at 09:00 on 15th minus 2days",
            "Once, 2 days before the 15th of the month, at 09:00",
        ),
        (
            "every other tue starting 2027-03-01",
            "on 2027-03-01 every 2weeks on tuesdays",
            "Every Tuesday of every 2nd week at 00:00, starting on March 1, 2027",
        ),
        (
            "every 1day at 5pm and 9am starting 2027-03-01",
            "on 2027-03-01 at 09:00, 17:00 every 1day",
            "Every day, starting on March 1, 2027 at 09:00 and 17:00",
        ),
        (
            "on weekdays every 15min between 9am and 4pm",
            "every 15min between 09:00 and 16:00 only weekday",
            "Every 15 minutes, between 09:00 and 16:00, only on weekdays",
        ),
        (
            "only in june cron 0 9 * * *",
            "cron 0 9 * * * only june",
            "At 09:00 every day, only in June",
        ),
        (
            "every 15th roll Preceding in calendar DE-BY",
            "every 15th roll preceding in calendar DE-BY",
            "On the 15th of every month at 00:00, moved to the previous business day "
            "if closed, by the DE-BY calendar",
        ),
        (
            "every 1h except jun-aug, feb, dec 24-26, 15th, 2027-03-01 to 2027-03-09",
            "every 1h excluding 2027-03-01 to 2027-03-09, 15th, february, "
            "june to august, december 24 to december 26",
            "Every hour, except on the 15th of the month, in February and from June to August, "
            "December 24 to December 26 and March 1, 2027 to March 9, 2027",
        ),
    ],
)
def test_words_have_one_stored_form_and_one_english(typed, stored, english):
    chain = scheduler.parse(typed)
    assert (str(chain), chain.explain()) == (stored, f"{english} (UTC)")
    assert str(scheduler.parse(stored)) == stored
    assert read_stored(stored, "UTC") == read_expression(stored)


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("at 9am on mon,wed", "at 09:00 every mon,wed"),
        ("on fridays at 9am minus 10min", "at 09:00 every friday minus 10min"),
        ("every 1month on the 4th", "every 4th"),
        ("every other tuesday", "on tuesday every 2weeks"),
        ("every 1day starting 2027-03-01", "on 2027-03-01 every 1day"),
        ("every 1h excluding 1st, 3rd monday", "every 1h excluding 1st, 3rd monday"),
    ],
)
def test_spellings_of_one_meaning_are_stored_alike(typed, stored):
    assert str(scheduler.parse(typed)) == stored


@pytest.mark.parametrize(
    ("text", "error", "cause"),
    [
        ("every 2 business days", ChainError, "no interval"),
        ("every 1week plus 1 business day", ChainError, "no interval"),
        ("every 1h roll following", ChainError, "whole days"),
        ("every friday plus 1h plus 1 business day", ChainError, "whole days"),
        ("at 9am and 5pm", ChainError, "need a repeat"),
        ("every 1day between 9am and 5pm", ChainError, "between"),
        ("every 1h between 9am and 9am", ChainError, "different times"),
        ("every 3days on tue,thu", ChainError, "whole weeks"),
        ("after 1 business day 2h", ParseError, "beside another unit"),
        ("after 10001 business days", ParseError, "10,000"),
        ("every 1h only 2027-08-15 to 2027-08-01", ParseError, "backwards"),
        ("every 1h only dec 20 to 2028-01-05", ParseError, "only one year"),
        ("every business day only weekend", NeverFires, "rules out"),
        ("every 1s only june only july", NeverFires, "rules out"),
        ("every 1h only 2020-01-01", NeverFires, "rules out"),
        ("every 24th business day", NeverFires, "no firing"),
        ("cron 0 3 * * * between 9am and 5pm", NeverFires, "outside the hours"),
    ],
)
def test_refusals(text, error, cause):
    with pytest.raises(error, match=cause):
        scheduler.parse(text).preview(now=NOW)


def test_business_days_are_no_length_of_time():
    with pytest.raises(ParseError, match="only for after"):
        scheduler.every("1h").jitter("1 business day")


def test_a_huge_list_of_dates_is_refused():
    with pytest.raises(ChainError, match=r"only\(\) takes at most"):
        scheduler.every("1h").only(date(2027, 1, 1) + timedelta(n) for n in range(10**6))


def test_a_pattern_alone_fires_once():
    [firing] = scheduler.on("last friday").at("9am").preview(now=NOW)
    assert firing.isoformat() == "2027-01-29T09:00:00+00:00"


@pytest.mark.parametrize(
    ("chain", "days"),
    [
        (scheduler.every("3months").on("31st"), "01-31 04-30 07-31"),
        (scheduler.on("29th").every("1month"), "01-29 02-28 03-29"),
        (scheduler.parse("on the 30th of every month"), "01-30 02-28 03-30"),
        (scheduler.parse("on the 31st day of each month"), "01-31 02-28 03-31"),
        (scheduler.parse("monthly on the 15th and 30th"), "01-15 01-30 02-15 02-28"),
        (scheduler.every("30th of every month"), "01-30 02-28 03-30"),
        (scheduler.every("30th or last day"), "01-30 02-28 03-30"),
        (scheduler.every("30th"), "01-30 03-30 04-30"),
        (scheduler.every("3months").on("31st day of the month"), "01-31 07-31 10-31"),
        (scheduler.on("31st").starting("2027-02-01"), "03-31"),
    ],
    ids=str,
)
def test_a_repeat_by_months_takes_the_last_day_of_those_that_are_too_short(chain, days):
    for each in chain, scheduler.parse(str(chain)):
        firings = each.preview(len(days.split()), now="2027-01-12")
        assert " ".join(f"{firing:%m-%d}" for firing in firings) == days
