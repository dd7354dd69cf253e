"""A year of subscriptions, billed on the fake clock.

Each customer is charged at the month's end, or on the business day before. The payment provider
allows two charges a minute, is sometimes busy, and refuses a closed card. One customer takes a
break, one changes plan, and one cancels.
"""

import asyncio
import logging
from collections import Counter
from dataclasses import dataclass, field
from decimal import Decimal

from fluentsched import Fail, Retry, Run, Scheduler
from fluentsched.testing import override


@dataclass
class Subscription:
    customer: str
    price: Decimal


@dataclass
class Payments:
    """Stands in for the provider's client."""

    closed_cards: set[str] = field(default_factory=set)
    busy_replies: int = 0
    charges: dict[str, tuple[str, Decimal]] = field(default_factory=dict)

    async def charge(self, customer: str, amount: Decimal, idempotency_key: str) -> int:
        """Returns an HTTP status."""
        if self.busy_replies:
            self.busy_replies -= 1
            return 429
        if customer in self.closed_cards:
            return 402
        self.charges.setdefault(idempotency_key, (customer, amount))
        return 200


provider = Payments()
scheduler = Scheduler(timezone="America/New_York")
scheduler.provide("payments", lambda: provider)
business = scheduler.in_calendar("US").if_missed("all")
month_end = business.every("last day").at("6pm").roll("preceding")
mid_month = business.every("15th").at("6pm").roll("preceding")


@scheduler.handler(rate="2/min")
async def bill(context: Subscription, run: Run, payments: Payments) -> None:
    # run.id is the same for every attempt at one month's bill, so none can charge twice.
    status = await payments.charge(context.customer, context.price, idempotency_key=run.id)
    if status == 429:
        raise Retry(after="10min", count=False)
    if status == 402:
        raise Fail("the card is closed")


@scheduler.on_failure(handler=bill)
async def ask_for_another_card(run: Run, context: Subscription) -> None:
    print(f"{run.due:%b %d}: asking {context.customer} for another card")


async def main() -> None:
    async with override(scheduler, now="2027-01-12") as clock:
        for customer, price in ("acme", "49.00"), ("bolt", "9.90"), ("cove", "19.50"):
            subscription = Subscription(customer, Decimal(price))
            await month_end.with_key(f"billing:{customer}").call(bill, subscription)
        await clock.advance("3months")

        provider.busy_replies = 1
        provider.closed_cards.add("bolt")
        await clock.advance("2months", raise_errors=False)

        provider.closed_cards.remove("bolt")
        retried = await scheduler.retry_all(prefix="billing:bolt", every_failure=True)
        print(f"{clock.now():%b %d}: bolt has a new card, and {retried} bills to pay")

        # The summer's bills are never sent, and the pause ends by itself.
        await scheduler.pause("billing:cove", until="2027-09-01", skip=True)

        # No worker runs as June ends, so acme changes plan with a bill overdue. That bill is
        # still owed, at the price that the timer had when it was rescheduled.
        await clock.advance("18days")
        await scheduler.stop()
        await clock.jump("1day")
        await mid_month.reschedule("billing:acme")
        await scheduler.update("billing:acme", context=Subscription("acme", Decimal("99.00")))
        await scheduler.start()
        await clock.advance("3months")

        await scheduler.unschedule("billing:bolt")
        await clock.advance("3months")

        for (customer, price), count in sorted(Counter(provider.charges.values()).items()):
            print(f"{customer}: {count} charges of ${price}")
        print("open failures:", (await scheduler.health()).failures)


if __name__ == "__main__":
    logging.disable(logging.ERROR)  # Or each failure's traceback would be printed too.
    asyncio.run(main())
