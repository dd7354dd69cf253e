"""The recipe for Sentry, with the real SDK. It patches libraries, so it gets a process."""

import json

from tests.usage.pages import examples
from tests.usage.running import ROOT, output_of

PROGRAM = """
import asyncio, json, logging
import sentry_sdk
from fluentsched import Scheduler
from fluentsched.testing import FakeClock

events = []

class Kept(sentry_sdk.Transport):
    def capture_envelope(self, envelope):
        events.extend(filter(None, [envelope.get_event()]))

sentry_sdk.init("http://key@localhost/1", transport=Kept, auto_enabling_integrations=False)
logging.basicConfig(handlers=[logging.NullHandler()])
clock = FakeClock()
scheduler = Scheduler(":memory:", clock=clock)

{recipe}

@scheduler.handler(retries=2)
async def charge(run, context):
    if run.attempt <= context:
        raise ConnectionError("the gateway is down")

async def main():
    await scheduler.start()
    for key, bad_attempts in ("recovers", 2), ("gives-up", 3):
        await scheduler.after("1s").with_key(key).call(charge, bad_attempts)
    await clock.advance("1h", raise_errors=False)
    await scheduler.stop()

asyncio.run(main())
print(json.dumps(events))
"""


def test_it_sends_one_event_for_each_failure(tmp_path):
    [recipe] = [each for each in examples(ROOT / "docs/monitoring.md") if "sentry" in each.code]
    [event] = json.loads(output_of("-c", PROGRAM.format(recipe=recipe.code), cwd=tmp_path))
    assert (event["message"], event["level"]) == ("charge failed", "error")
    assert event["tags"]["key"] == "gives-up"
    assert "ConnectionError: the gateway is down" in event["extra"]["traceback"]
