"""How often handlers are expected to succeed, and which of them have not."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import NamedTuple

from fluentsched.runtime.clock import DAY
from fluentsched.stores.statements import Sql, Statements, change, to_json
from fluentsched.stores.store import Store


class Expectation(NamedTuple):
    handler: str
    period: int
    since: int
    """When it was first stored. In an export it is the last success, if that is later."""


_STORED = "SELECT handler, period, since FROM fluentsched_expectations"

_COUNTED = """
SELECT handler, min(period) AS period, max(since) AS since FROM (
    SELECT handler, period, since FROM fluentsched_expectations
    UNION ALL
    SELECT handler, NULL, last_finished FROM fluentsched_tallies
    WHERE outcome = 'succeeded' AND handler IN (SELECT handler FROM fluentsched_expectations) {}
) AS starts GROUP BY handler ORDER BY handler"""

ALL = _COUNTED.format("")

_OVERWRITE = "ON CONFLICT (handler) DO UPDATE SET period = excluded.period, since = excluded.since"


def declare(store: Store, periods: Mapping[str, int | None], now: int) -> None:
    """Store what a worker's handlers expect, and drop it for those that have None."""
    stored = {row[0]: Expectation(*row) for row in store.fetch(_STORED, {})}
    dropped = [name for name in stored if name in periods and periods[name] is None]
    wanted = [
        # A `since` in the future was written under a wrong clock.
        Expectation(name, period, min(stored[name].since, now) if name in stored else now)
        for name, period in sorted(periods.items())
        if period is not None
    ]
    changed = [each for each in wanted if each != stored.get(each.handler)]
    if dropped or changed:
        store.perform("declare", partial(_revise, store.sql, dropped, changed))


def put(sql: Sql, expectations: Sequence[Expectation]) -> Statements[None]:
    yield from sql.insert("fluentsched_expectations", Expectation._fields, expectations, _OVERWRITE)


def silent(store: Store, now: int) -> tuple[str, ...]:
    """Return the handlers whose period has passed with no success."""
    # A success under a clock that was far ahead must not vouch for all the time until then.
    rows = store.scan(_COUNTED.format(f"AND last_finished <= {now + DAY:d}"))
    return tuple(handler for handler, period, since in rows if now - since >= period)


def _revise(sql: Sql, dropped: list[str], changed: list[Expectation]) -> Statements[None]:
    statement = f"DELETE FROM fluentsched_expectations WHERE handler {sql.among('handlers')}"
    yield from change(statement, {"handlers": to_json(dropped)})
    yield from put(sql, changed)
