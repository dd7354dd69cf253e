"""A released worker runs the rows that it can read, and leaves the others alone."""

import json
from contextlib import suppress
from pathlib import Path

from fluentsched import FluentschedError, Scheduler
from fluentsched.testing import FakeClock
from tests.release import zone_steps as steps

NOW = "2027-01-04T00:00Z"
NEW = [
    "every business day at 9am",
    "after 1h in calendar US",
    "every 1day at 9am roll following",
    "every 1day at 9am and 5pm",
    "every 45min between 9am and noon",
    "rrule FREQ=DAILY;BYHOUR=9",
]
OLD = ["every 1day at 9am", "after 1h", "rate(20 hours)", "CRON_TZ=UTC 0 18 * * *"]


async def test_it_leaves_new_words_alone_and_runs_the_rest(url, released_worker, open_scheduler):
    old, new = await released_worker(url, now=NOW), open_scheduler(url, clock=FakeClock(NOW))
    await old.do(steps.serve)
    for text in NEW + OLD:
        await new.parse(text).with_key(text).call("note")
    before = [await new.get(text) for text in NEW]
    assert [key for key, _ in await old.do(steps.advance, "1day")] == sorted(OLD)
    assert [await new.get(text) for text in NEW] == before
    assert old.log == ""


async def test_it_reads_every_case_of_format_1_alike(released_worker):
    cases = {}
    for file in (Path(__file__).parents[1] / "cases").glob("*.jsonl"):
        for case in map(json.loads, file.read_text("utf-8").splitlines()):
            with suppress(FluentschedError):
                chain = Scheduler(":memory:", timezone=case["zone"])
                for name, *arguments in case["chain"] if "fires" in case else ():
                    dialect = [case["dialect"]] if name == "cron" and "dialect" in case else []
                    chain = getattr(chain, name)(*arguments, *dialect)
                if "fires" in case and chain._plan.format == 1:
                    zone = chain._plan.expression.zone or case["zone"]
                    firings = [each.timestamp() for each in chain.preview(3, case["now"])]
                    cases[str(chain), zone, case["now"]] = firings
    assert len(cases) > 100
    old = await released_worker(":memory:")
    assert await old.do(steps.previews, list(cases)) == list(cases.values())
