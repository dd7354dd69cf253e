"""Advice in an error is itself read, and means what was asked. The schedules are model-written."""

import ast
import random
import re
from functools import cache

import pytest

from fluentsched import ChainError, FluentschedError, ParseError, Scheduler

scheduler = Scheduler(":memory:", timezone="UTC")

SCHEDULES = [
    ("parse", "every tuesday at 9am until june 30"),
    ("parse", "after 5 minutes plus three hours"),
    ("parse", "daily at noon except sundays"),
    ("parse", "on the last friday of every month"),
    ("parse", "fridays at 11am"),
    ("parse", "every other week in Europe/Paris"),
    ("parse", "tomorrow at 3pm in America/Chicago"),
    ("parse", "30 4 * jun mon-fri"),
    ("parse", "0 18 * * * Asia/Tokyo"),
    ("parse", "OnCalendar=weekly"),
    ("cron", "CRON_TZ=Europe/Berlin 15 10 * * saturday"),
    ("cron", "cron(0 12 ? * MON *)"),
    ("cron", "@monthly"),
    ("every", "last thursday"),
    ("every", "15 minutes"),
    ("after", "2 hours"),
    ("at", "next wednesday 3pm"),
    ("at", "september 5"),
]
NEAR_MISSES = [
    ("parse", "every 9am until june"),
    ("parse", "daily at 9am Tokyo"),
    ("parse", "last friday at 3pm"),
    ("parse", "Mon..Fri 09:00"),
    ("parse", "5 minutes"),
    ("parse", "4 30 * * 1-5"),
    ("cron", "0 12 ? * 2 *"),
    ("cron", "TZ=UTC 0 9 * * * /usr/bin/backup"),
    ("every", "weekday at 9:30"),
    ("after", "in 5 minutes"),
    ("at", "3pm Tokyo"),
]
QUOTED = r"""'[^']*'|"[^"]*\""""
OFFER = re.compile(rf"(?:did you mean|write|give only) ((?:{QUOTED})(?: or (?:{QUOTED}))?)")
CALLS = re.compile(r"write ((?:\w+\('[^']*'\)\.?)+)")


@cache  # Working out the advice is dear.
def refusal(method, text):
    try:
        getattr(scheduler, method)(text)
    except (ParseError, ChainError) as error:
        return str(error)
    return ""


def offers(message):
    return [
        ast.literal_eval(q) for found in OFFER.findall(message) for q in re.findall(QUOTED, found)
    ]


def mendings(text, offer):
    """An offer is the whole text, or takes the place of one word."""
    words = [*re.finditer(r"[A-Za-z]+", text), *re.finditer(r"[@A-Za-z_/]+", text)]
    return [offer, *(text[: word.start()] + offer + text[word.end() :] for word in words)]


def with_a_slip(text, chance):
    word = chance.choice(list(re.finditer(r"[A-Za-z]{3,}", text)))
    at = chance.randrange(word.start(), word.end() - 1)
    one, other = text[at : at + 2]
    return (
        text[:at] + chance.choice([other + one, one, one + one + other, one + "x"]) + text[at + 2 :]
    )


def with_other_words(text, chance):
    words = text.split()
    at = chance.randrange(len(words) + 1)
    stray = ["", "", "every", "in", "at", "the", "9am", "Tokyo", "EST", "UTC+3", "*", "mon", "5"]
    words[at : at + chance.randrange(2)] = [chance.choice(stray)]
    return " ".join(filter(None, words))


def test_advice_on_a_slip_of_the_finger_gives_back_the_schedule():
    chance, advised = random.Random(1), 0
    for method, text in SCHEDULES * 5:
        slip, read = with_a_slip(text, chance), getattr(scheduler, method)
        for offer in offers(refusal(method, slip)):
            meanings = (str(read(m)) for m in mendings(slip, offer) if not refusal(method, m))
            assert str(read(text)) in meanings, (slip, offer)
            advised += 1
    assert advised > 50


def test_advice_on_stray_words_is_read_and_a_line_is_not_told_of_methods():
    chance, advised = random.Random(2), 0
    for method, text in SCHEDULES * 4 + NEAR_MISSES * 12:
        mangled = with_other_words(text, chance)
        message = refusal(method, mangled)
        for offer in offers(message):
            assert any(not refusal(method, m) for m in mendings(mangled, offer)), message
            advised += 1
        for calls in CALLS.findall(message):
            eval(f"scheduler.{calls}")
        if method == "parse":
            assert not re.search(r"\w\(\)|\w\('|dialect=", message)
    assert advised > 15


@pytest.mark.parametrize(
    ("method", "text"),
    [
        ("in_timezone", "PST"),
        ("in_timezone", "IST"),
        ("in_timezone", "Europe/Milan"),
        ("cron", "0 9 1 jux *"),
        ("cron", "0 18 * * * EST /usr/bin/backup"),
        ("after", "every 5min"),
        ("every", "in 5min"),
        ("at", "until 3pm"),
        ("parse", "biweekly"),
        ("parse", "bimonthly"),
    ],
)
def test_no_text_is_offered_that_would_mean_something_else(method, text):
    message = refusal(method, text)
    assert message
    assert not offers(message)


@pytest.mark.parametrize("text", ["now", "in 5 minutes", "5min", "3pm Europe/Paris"])
def test_an_end_gets_no_advice_about_a_start(text):
    message = refusal("until", text)
    assert message
    assert not re.search(r"\b(now|after|at|parse)\(", message)


@pytest.mark.parametrize(
    "text",
    [
        "at 9am and 5pm",
        "every 1day between 9am and 5pm",
        "cron 0 9 * * * at 9am",
        "every 1h roll following",
        "every 1h minus 1h",
        "every 1day until 2020",
        "every 1day times 99999",
        "every monday only tuesday",
        "cron 0 3 * * * between 9am and 5pm",
    ],
)
def test_a_line_that_cannot_fire_is_not_told_of_methods(text):
    chain = scheduler.parse(text)
    with pytest.raises(FluentschedError) as caught:
        chain.preview()
    assert not re.search(r"\w\(", str(caught.value))
