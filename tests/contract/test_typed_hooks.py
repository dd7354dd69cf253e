from dataclasses import dataclass

from fluentsched import Fail


@dataclass
class Invoice:
    customer: int


async def test_a_hook_gets_the_typed_context_or_else_what_was_stored(scheduler, clock):
    heard = []

    @scheduler.handler
    async def bill():
        raise Fail("card closed")

    @scheduler.on_failure
    async def tell(run, context: Invoice):
        heard.append(context)

    await scheduler.after("1s").call(bill, Invoice(7))
    await scheduler.after("2s").call(bill, {"client": 7})
    await clock.advance("1min", raise_errors=False)
    assert heard == [Invoice(7), {"client": 7}]
